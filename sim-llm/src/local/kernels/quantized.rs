//! Decodes the common GGUF types of quantized weights into small integers, without loss.
//! ggml-common.h defines their blocks.

use super::decoder::WeightDecoder;
use super::formats::{IntegerFormat, NumberFormat};
use super::simd::Simd;

/// Defines a type's decoder. Its body reads one group from the bytes of the block that holds it,
/// and gives the integers, then their scale and their minimum.
macro_rules! decoder {
    ($(#[$doc:meta])* $name:ident: $bytes:literal bytes hold $groups:literal x IntegerFormat<$group:literal, $has_min:literal>,
     |$simd:ident, $block:ident, $index:pat_param| $body:block) => {
        $(#[$doc])*
        pub(super) struct $name;

        impl<S: Simd> WeightDecoder<S> for $name {
            type Format = IntegerFormat<$group, $has_min>;

            #[inline(always)]
            fn decode(&self, $simd: S, weights: &[u8], row: usize, panel: &mut [f32]) {
                let stride = <Self::Format as NumberFormat<S>>::STRIDE * S::LANES;
                let blocks = weights.as_chunks::<$bytes>().0.iter();
                for ($block, panel) in blocks.zip(panel.chunks_exact_mut($groups * stride)) {
                    for index in 0..$groups {
                        let $index = index;
                        let (values, scale_and_minimum) = $body;
                        Self::Format::write_row::<S>(&mut panel[index * stride..][..stride], row, values, scale_and_minimum);
                    }
                }
            }
        }
    };
}

#[inline(always)]
fn half_at(simd: impl Simd, block: &[u8], offset: usize) -> f32 {
    simd.widen(u16::from_le_bytes([block[offset], block[offset + 1]]))
}

#[inline(always)]
fn integers<const GROUP: usize>(value: impl Fn(usize) -> u8, zero: u8) -> [i8; GROUP] {
    let mut integers = [0; GROUP];
    for (offset, integer) in integers.iter_mut().enumerate() {
        *integer = value(offset).wrapping_sub(zero) as i8;
    }
    integers
}

/// Returns the low halves of 16 bytes, and then their high halves.
#[inline(always)]
fn nibbles(bytes: &[u8]) -> [u8; 32] {
    let mut nibbles = [0; 32];
    for (offset, byte) in bytes[..16].iter().enumerate() {
        (nibbles[offset], nibbles[offset + 16]) = (byte & 15, byte >> 4);
    }
    nibbles
}

/// Returns a group's scale and minimum in Q4_K and Q5_K, which pack a 6-bit factor for each into 12
/// bytes.
#[inline(always)]
fn scale_and_min(simd: impl Simd, block: &[u8], index: usize) -> [f32; 2] {
    let packed = &block[4..16];
    let (scale, min) = match index {
        ..4 => (packed[index] & 63, packed[index + 4] & 63),
        _ => (
            (packed[index + 4] & 15) | (packed[index - 4] >> 6 << 4),
            (packed[index + 4] >> 4) | (packed[index] >> 6 << 4),
        ),
    };
    [half_at(simd, block, 0) * f32::from(scale), -half_at(simd, block, 2) * f32::from(min)]
}

decoder! {
    Q8_0: 34 bytes hold 1 x IntegerFormat<32, false>, |simd, block, _| {
        (integers(|offset| block[2 + offset], 0), [half_at(simd, block, 0), 0.0])
    }
}

decoder! {
    Q4_0: 18 bytes hold 1 x IntegerFormat<32, false>, |simd, block, _| {
        let low = nibbles(&block[2..]);
        (integers(|offset| low[offset], 8), [half_at(simd, block, 0), 0.0])
    }
}

decoder! {
    Q5_0: 22 bytes hold 1 x IntegerFormat<32, false>, |simd, block, _| {
        let low = nibbles(&block[6..]);
        let high = u32::from_le_bytes([block[2], block[3], block[4], block[5]]);
        let value = |offset: usize| low[offset] | if high & (1 << offset) == 0 { 0 } else { 16 };
        (integers(value, 16), [half_at(simd, block, 0), 0.0])
    }
}

decoder! {
    Q4K: 144 bytes hold 8 x IntegerFormat<32, true>, |simd, block, index| {
        let low = &block[16 + index / 2 * 32..][..32];
        (integers(|offset| (low[offset] >> (index % 2 * 4)) & 15, 0), scale_and_min(simd, block, index))
    }
}

decoder! {
    Q5K: 176 bytes hold 8 x IntegerFormat<32, true>, |simd, block, index| {
        let high = &block[16..48];
        let low = &block[48 + index / 2 * 32..][..32];
        let value = |offset: usize| ((low[offset] >> (index % 2 * 4)) & 15) | (((high[offset] >> index) & 1) << 4);
        (integers(value, 0), scale_and_min(simd, block, index))
    }
}

decoder! {
    Q6K: 210 bytes hold 16 x IntegerFormat<16, false>, |simd, block, index| {
        let half = index / 8;
        let place = index % 8;
        let low = &block[half * 64 + place % 4 * 16..][..16];
        let high = &block[128 + half * 32 + place % 2 * 16..][..16];
        let value = |offset: usize| ((low[offset] >> (place / 4 * 4)) & 15) | (((high[offset] >> (place / 2 * 2)) & 3) << 4);
        (integers(value, 32), [half_at(simd, block, 208) * f32::from(block[192 + index] as i8), 0.0])
    }
}
