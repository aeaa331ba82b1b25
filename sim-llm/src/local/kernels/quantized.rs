//! Reads the common GGUF types of quantized weights as small integers, with nothing lost.
//! ggml-common.h defines their blocks.

use super::formats::{Format, Integers};
use super::matmul::Decoder;
use super::simd::Simd;

/// Defines a type's decoder. Its body reads one group from the bytes of the block that holds it, and
/// gives the integers, then their scale and their minimum.
macro_rules! decoder {
    ($(#[$doc:meta])* $name:ident: $bytes:literal bytes hold $groups:literal x Integers<$group:literal, $has_min:literal>,
     |$simd:ident, $block:ident, $index:pat_param| $body:block) => {
        $(#[$doc])*
        pub(super) struct $name;

        impl<S: Simd> Decoder<S> for $name {
            type Format = Integers<$group, $has_min>;

            #[inline(always)]
            fn decode(&self, $simd: S, weights: &[u8], row: usize, panel: &mut [f32]) {
                let stride = <Self::Format as Format<S>>::STRIDE * S::LANES;
                let blocks = weights.as_chunks::<$bytes>().0.iter();
                for ($block, panel) in blocks.zip(panel.chunks_exact_mut($groups * stride)) {
                    for index in 0..$groups {
                        let $index = index;
                        let (values, numbers) = $body;
                        Self::Format::put::<S>(&mut panel[index * stride..][..stride], row, values, numbers);
                    }
                }
            }
        }
    };
}

#[inline(always)]
fn half_at(simd: impl Simd, block: &[u8], at: usize) -> f32 {
    simd.widen(u16::from_le_bytes([block[at], block[at + 1]]))
}

#[inline(always)]
fn integers<const GROUP: usize>(value: impl Fn(usize) -> u8, zero: u8) -> [i8; GROUP] {
    let mut integers = [0; GROUP];
    for (at, integer) in integers.iter_mut().enumerate() {
        *integer = value(at).wrapping_sub(zero) as i8;
    }
    integers
}

/// Gives the low halves of 16 bytes, and then their high halves.
#[inline(always)]
fn nibbles(bytes: &[u8]) -> [u8; 32] {
    let mut nibbles = [0; 32];
    for (at, byte) in bytes[..16].iter().enumerate() {
        (nibbles[at], nibbles[at + 16]) = (byte & 15, byte >> 4);
    }
    nibbles
}

/// Gives a group's scale and minimum in Q4_K and Q5_K, which pack a 6-bit factor for each into 12 bytes.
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
    Q8_0: 34 bytes hold 1 x Integers<32, false>, |simd, block, _| {
        (integers(|at| block[2 + at], 0), [half_at(simd, block, 0), 0.0])
    }
}

decoder! {
    Q4_0: 18 bytes hold 1 x Integers<32, false>, |simd, block, _| {
        let low = nibbles(&block[2..]);
        (integers(|at| low[at], 8), [half_at(simd, block, 0), 0.0])
    }
}

decoder! {
    Q5_0: 22 bytes hold 1 x Integers<32, false>, |simd, block, _| {
        let low = nibbles(&block[6..]);
        let high = u32::from_le_bytes([block[2], block[3], block[4], block[5]]);
        let value = |at: usize| low[at] | if high & (1 << at) == 0 { 0 } else { 16 };
        (integers(value, 16), [half_at(simd, block, 0), 0.0])
    }
}

decoder! {
    Q4K: 144 bytes hold 8 x Integers<32, true>, |simd, block, index| {
        let low = &block[16 + index / 2 * 32..][..32];
        (integers(|at| (low[at] >> (index % 2 * 4)) & 15, 0), scale_and_min(simd, block, index))
    }
}

decoder! {
    Q5K: 176 bytes hold 8 x Integers<32, true>, |simd, block, index| {
        let (high, low) = (&block[16..48], &block[48 + index / 2 * 32..][..32]);
        let value = |at: usize| ((low[at] >> (index % 2 * 4)) & 15) | (((high[at] >> index) & 1) << 4);
        (integers(value, 0), scale_and_min(simd, block, index))
    }
}

decoder! {
    Q6K: 210 bytes hold 16 x Integers<16, false>, |simd, block, index| {
        let (half, place) = (index / 8, index % 8);
        let low = &block[half * 64 + place % 4 * 16..][..16];
        let high = &block[128 + half * 32 + place % 2 * 16..][..16];
        let value = |at: usize| ((low[at] >> (place / 4 * 4)) & 15) | (((high[at] >> (place / 2 * 2)) & 3) << 4);
        (integers(value, 32), [half_at(simd, block, 208) * f32::from(block[192 + index] as i8), 0.0])
    }
}
