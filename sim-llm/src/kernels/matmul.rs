//! The product of a matrix of weights and many tokens' vectors.
//!
//! Weights are read where they lie in the model's file, so processes share one copy of them. A task
//! decodes a few rows into a panel, and multiplies that by a block of tokens that fits in the cache.

use std::cell::Cell;

use rayon::prelude::*;

use super::formats::{Bf16Pairs, Floats, Format};
use super::quantized;
use super::simd::{MAX_LANES, SharedRow, Simd, Square, with_scratch};

/// The most bytes of packed inputs that a panel meets at once, so that they stay in the L2 cache.
const BLOCK_BYTES: usize = 600 << 10;
/// The most panels that a thread takes at once. A small number keeps a slow thread from holding up the rest.
const PANELS_IN_A_TASK: usize = 4;
const CACHE_LINE: usize = 64;

thread_local! {
    static INPUTS: Cell<Vec<f32>> = const { Cell::new(Vec::new()) };
    static PANEL: Cell<Vec<f32>> = const { Cell::new(Vec::new()) };
    static ROW: Cell<Vec<f32>> = const { Cell::new(Vec::new()) };
}

/// A function that turns a row of weights into floats.
pub(crate) type ToFloats<'a> = &'a (dyn Fn(&[u8], &mut [f32]) + Sync);

/// How a matrix's rows are stored.
#[derive(Clone, Copy)]
pub(crate) enum Encoding<'a> {
    F32,
    F16,
    Bf16,
    Q8_0,
    Q5_0,
    Q4_0,
    Q6K,
    Q5K,
    Q4K,
    Other(ToFloats<'a>),
}

#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a> {
    pub(crate) encoding: Encoding<'a>,
    pub(crate) bytes: &'a [u8],
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    pub(crate) row_bytes: usize,
    /// The bytes from the start of one row to the start of the next.
    pub(crate) stride: usize,
}

/// Reads one encoding of weights into panels.
pub(super) trait Decoder<S: Simd>: Sync {
    type Format: Format<S>;

    /// Writes the `weights` of one row as the panel's `row`, with zeros to the end of the last group.
    fn decode(&self, simd: S, weights: &[u8], row: usize, panel: &mut [f32]);
}

pub(super) fn multiply<S: Simd>(
    simd: S,
    weights: &Matrix,
    inputs: &[&[f32]],
    outputs: &mut [&mut [f32]],
) {
    assert!(inputs.len() == outputs.len() && inputs.iter().all(|row| row.len() == weights.columns));
    assert!(outputs.iter().all(|row| row.len() == weights.rows));
    let outputs: Vec<SharedRow> = outputs.iter_mut().map(|row| SharedRow::new(row)).collect();
    let product = Product { simd, weights, inputs, outputs: &outputs };
    match weights.encoding {
        Encoding::F32 => product.compute(F32),
        Encoding::F16 => product.compute(F16),
        Encoding::Bf16 if const { S::HAS_BF16 } => product.compute(Bf16),
        Encoding::Bf16 => product.compute(WidenedBf16),
        Encoding::Q8_0 => product.compute(quantized::Q8_0),
        Encoding::Q5_0 => product.compute(quantized::Q5_0),
        Encoding::Q4_0 => product.compute(quantized::Q4_0),
        Encoding::Q6K => product.compute(quantized::Q6K),
        Encoding::Q5K => product.compute(quantized::Q5K),
        Encoding::Q4K => product.compute(quantized::Q4K),
        Encoding::Other(to_floats) => product.compute(Other(to_floats, weights.columns)),
    }
}

struct Product<'a, S> {
    simd: S,
    weights: &'a Matrix<'a>,
    inputs: &'a [&'a [f32]],
    outputs: &'a [SharedRow],
}

impl<S: Simd> Product<'_, S> {
    fn compute<D: Decoder<S>>(&self, decoder: D) {
        let decode = |first_row: usize, panel: &mut [f32]| {
            let Matrix { bytes, rows, row_bytes, stride, .. } = *self.weights;
            self.simd.enabled(
                #[inline(always)]
                || {
                    for row in 0..S::LANES.min(rows - first_row) {
                        let weights = &bytes[(first_row + row) * stride..][..row_bytes];
                        decoder.decode(self.simd, weights, row, panel);
                    }
                },
            );
        };
        self.compute_in::<D::Format>(&decode);
    }

    /// `decode` fills a panel with the rows from the one that it is given.
    fn compute_in<F: Format<S>>(&self, decode: &(dyn Fn(usize, &mut [f32]) + Sync)) {
        // A panel has as many words as one vector of tokens.
        let words = self.weights.columns.div_ceil(F::GROUP) * F::STRIDE * S::LANES;
        let vectors = self.inputs.len().div_ceil(S::LANES);
        let blocks = (vectors * words * size_of::<f32>()).div_ceil(BLOCK_BYTES).max(1);
        let block_vectors = vectors.div_ceil(blocks).max(1).next_multiple_of(F::VECTORS);
        let panels = self.weights.rows.div_ceil(S::LANES);
        with_scratch(&INPUTS, vectors * words, |packed| {
            (packed.par_chunks_mut(words).zip(self.inputs.par_chunks(S::LANES)))
                .for_each(|(packed, tokens)| pack::<S, F>(self.simd, tokens, packed));
            let packed = &*packed;
            let tasks = (0..vectors.div_ceil(block_vectors) * panels).into_par_iter();
            tasks.with_max_len(PANELS_IN_A_TASK).for_each(|task| {
                let first_vector = task / panels * block_vectors;
                let last_vector = vectors.min(first_vector + block_vectors);
                let first_row = task % panels * S::LANES;
                with_scratch(&PANEL, words, |panel| {
                    decode(first_row, panel);
                    let block = &packed[first_vector * words..last_vector * words];
                    let outputs = &self.outputs[first_vector * S::LANES..];
                    self.multiply_panel::<F>(panel, first_row, block, outputs);
                });
            });
        });
    }

    fn multiply_panel<F: Format<S>>(
        &self,
        panel: &[f32],
        first_row: usize,
        block: &[f32],
        outputs: &[SharedRow],
    ) {
        let (simd, Matrix { bytes, stride, .. }) = (self.simd, *self.weights);
        let tiles = block.chunks(F::VECTORS * panel.len());
        let next_panel = bytes.get((first_row + S::LANES) * stride..).unwrap_or_default();
        let next_panel = &next_panel[..next_panel.len().min(S::LANES * stride)];
        let share = next_panel.len().div_ceil(tiles.len());
        for (index, (inputs, outputs)) in
            tiles.zip(outputs.chunks(F::VECTORS * S::LANES)).enumerate()
        {
            let ahead = next_panel.get(index * share..).unwrap_or_default();
            let ahead = &ahead[..ahead.len().min(share)];
            let tile = Tile { simd, panel, inputs, ahead, outputs, first_row };
            // Each shape has enough sums to hide an instruction's latency, and fits in the registers.
            match (const { S::LANES == MAX_LANES }, inputs.len() / panel.len()) {
                (true, 1) => tile.compute::<F, 16, 1>(),
                (true, 2) => tile.compute::<F, 8, 2>(),
                (true, _) => tile.compute::<F, 8, 3>(),
                (false, 1) => tile.compute::<F, 8, 1>(),
                (false, 2) => tile.compute::<F, 4, 2>(),
                (false, _) => tile.compute::<F, 4, 3>(),
            }
        }
    }
}

fn pack<S: Simd, F: Format<S>>(simd: S, tokens: &[&[f32]], packed: &mut [f32]) {
    simd.enabled(
        #[inline(always)]
        || {
            for (group, packed) in packed.chunks_exact_mut(F::STRIDE * S::LANES).enumerate() {
                let mut values = [simd.splat(0.0); 32];
                let values = &mut values[..F::GROUP];
                for (part, values) in values.chunks_exact_mut(S::LANES).enumerate() {
                    let columns = simd.load_columns(tokens, group * F::GROUP + part * S::LANES);
                    values.copy_from_slice(&columns[..S::LANES]);
                }
                F::pack(simd, values, packed);
            }
        },
    );
}

/// A panel's product with a few vectors of tokens.
struct Tile<'a, S> {
    simd: S,
    panel: &'a [f32],
    inputs: &'a [f32],
    /// Weights to fetch from memory meanwhile, since the thread will probably need them next.
    ahead: &'a [u8],
    outputs: &'a [SharedRow],
    first_row: usize,
}

impl<S: Simd> Tile<'_, S> {
    /// Works on `ROWS` of the panel's rows at a time.
    fn compute<F: Format<S>, const ROWS: usize, const VECTORS: usize>(&self) {
        let Self { simd, panel, inputs, ahead, outputs, first_row } = *self;
        let stride = F::STRIDE * S::LANES;
        let groups = panel.len() / stride;
        let lines = ahead.len().div_ceil(CACHE_LINE).div_ceil(groups * S::LANES / ROWS);
        simd.enabled(
            #[inline(always)]
            || {
                let mut next_line = ahead.as_ptr();
                let mut squares: [Square<S>; VECTORS] = [[simd.splat(0.0); MAX_LANES]; VECTORS];
                for part in 0..S::LANES / ROWS {
                    let mut sums = [[simd.splat(0.0); VECTORS]; ROWS];
                    for (group, weights) in panel.chunks_exact(stride).enumerate() {
                        for _ in 0..lines {
                            simd.prefetch(next_line);
                            next_line = next_line.wrapping_add(CACHE_LINE);
                        }
                        let mut tokens: [&[f32]; VECTORS] = [&[]; VECTORS];
                        for (vector, tokens) in tokens.iter_mut().enumerate() {
                            *tokens = &inputs[vector * panel.len() + group * stride..][..stride];
                        }
                        F::accumulate(simd, weights, part * ROWS, tokens, &mut sums);
                    }
                    for row in 0..ROWS {
                        for vector in 0..VECTORS {
                            squares[vector][part * ROWS + row] = sums[row][vector];
                        }
                    }
                }
                for (square, outputs) in squares.iter_mut().zip(outputs.chunks(S::LANES)) {
                    simd.transpose(square);
                    for (&results, output) in square.iter().zip(outputs) {
                        // SAFETY: `multiply` holds the outputs, and only this tile has these rows of these tokens.
                        simd.store_some(results, unsafe { output.part(first_row, S::LANES) });
                    }
                }
            },
        );
    }
}

/// Has `write` fill each group of a panel's `row`, which is `words` long, from 32 values of `SIZE` bytes.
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
        struct $name;

        impl<S: Simd> Decoder<S> for $name {
            type Format = $format;

            #[inline(always)]
            fn decode(&self, $simd: S, weights: &[u8], row: usize, panel: &mut [f32]) {
                let words = <$format as Format<S>>::WORDS;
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
    F32: 4 bytes as Floats, |_, values, words| {
        for (word, &bytes) in words.iter_mut().zip(values) {
            *word = f32::from_le_bytes(bytes);
        }
    }
}

plain_decoder! {
    F16: 2 bytes as Floats, |simd, values, words| {
        let halves = values.map(u16::from_le_bytes);
        for (halves, words) in halves.chunks_exact(S::LANES).zip(words.chunks_exact_mut(S::LANES)) {
            simd.store(simd.load_halves(halves), words);
        }
    }
}

plain_decoder! {
    WidenedBf16: 2 bytes as Floats, |_, values, words| {
        for (word, &bytes) in words.iter_mut().zip(values) {
            *word = f32::from_bits(u32::from(u16::from_le_bytes(bytes)) << 16);
        }
    }
}

plain_decoder! {
    Bf16: 2 bytes as Bf16Pairs, |_, values, words| {
        for (word, &bytes) in words.iter_mut().zip(values.as_flattened().as_chunks().0) {
            *word = f32::from_le_bytes(bytes);
        }
    }
}

/// Weights that the caller's function reads, with the length of their rows.
struct Other<'a>(ToFloats<'a>, usize);

impl<S: Simd> Decoder<S> for Other<'_> {
    type Format = Floats;

    fn decode(&self, _: S, weights: &[u8], row: usize, panel: &mut [f32]) {
        let Self(to_floats, columns) = *self;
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
