//! Decodes weights that are floats, or that the caller can turn into floats, into panels.

use std::cell::Cell;

use super::decoder::{ToFloatsFn, WeightDecoder};
use super::formats::{Bf16Format, FloatFormat, NumberFormat};
use super::simd::{Simd, with_scratch};

thread_local! {
    static ROW: Cell<Vec<f32>> = const { Cell::new(Vec::new()) };
}

/// Calls `write` to fill each group of a panel's `row` from 32 values of `SIZE` bytes. A group is
/// `words` long.
#[inline(always)]
fn decode_plain<S: Simd, const SIZE: usize>(
    weights: &[u8],
    row: usize,
    words: usize,
    panel: &mut [f32],
    write: impl Fn(&[[u8; SIZE]; 32], &mut [f32]),
) {
    let (whole, rest) = weights.as_chunks::<SIZE>().0.as_chunks::<32>();
    for (values, group) in whole.iter().zip(panel.chunks_exact_mut(words * S::LANES)) {
        write(values, &mut group[row * words..][..words]);
    }
    if !rest.is_empty() {
        let mut values = [[0; SIZE]; 32];
        values[..rest.len()].copy_from_slice(rest);
        write(&values, &mut panel[(whole.len() * S::LANES + row) * words..][..words]);
    }
}

/// Defines the decoder of weights that each take `$size` bytes.
macro_rules! plain_decoder {
    ($name:ident: $size:literal bytes as $format:ty, |$simd:pat_param, $values:ident, $words:ident| $body:block) => {
        pub(super) struct $name;

        impl<S: Simd> WeightDecoder<S> for $name {
            type Format = $format;

            #[inline(always)]
            fn decode(&self, $simd: S, weights: &[u8], row: usize, panel: &mut [f32]) {
                let words = <$format as NumberFormat<S>>::WORDS;
                decode_plain::<S, $size>(
                    weights,
                    row,
                    words,
                    panel,
                    #[inline(always)]
                    |$values, $words| $body,
                );
            }
        }
    };
}

plain_decoder! {
    F32: 4 bytes as FloatFormat, |_, values, words| {
        for (word, &bytes) in words.iter_mut().zip(values) {
            *word = f32::from_le_bytes(bytes);
        }
    }
}

plain_decoder! {
    F16: 2 bytes as FloatFormat, |simd, values, words| {
        let halves = values.map(u16::from_le_bytes);
        for (halves, words) in halves.chunks_exact(S::LANES).zip(words.chunks_exact_mut(S::LANES)) {
            simd.store(simd.load_halves(halves), words);
        }
    }
}

plain_decoder! {
    WidenedBf16: 2 bytes as FloatFormat, |_, values, words| {
        for (word, &bytes) in words.iter_mut().zip(values) {
            *word = f32::from_bits(u32::from(u16::from_le_bytes(bytes)) << 16);
        }
    }
}

plain_decoder! {
    Bf16: 2 bytes as Bf16Format, |_, values, words| {
        for (word, &bytes) in words.iter_mut().zip(values.as_flattened().as_chunks().0) {
            *word = f32::from_le_bytes(bytes);
        }
    }
}

/// Decodes rows of `columns` weights with the caller's function.
pub(super) struct CallbackDecoder<'a> {
    pub(super) to_floats: ToFloatsFn<'a>,
    pub(super) columns: usize,
}

impl<S: Simd> WeightDecoder<S> for CallbackDecoder<'_> {
    type Format = FloatFormat;

    fn decode(&self, _: S, weights: &[u8], row: usize, panel: &mut [f32]) {
        let Self { to_floats, columns } = *self;
        with_scratch(&ROW, columns.next_multiple_of(32), |values| {
            to_floats(weights, &mut values[..columns]);
            values[columns..].fill(0.0);
            for (values, group) in
                values.chunks_exact(32).zip(panel.chunks_exact_mut(32 * S::LANES))
            {
                group[row * 32..][..32].copy_from_slice(values);
            }
        });
    }
}
