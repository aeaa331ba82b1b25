//! Multiplies a matrix of weights by many tokens' vectors.
//!
//! Weights are read in place from the model's file, so processes share one copy of them. A task
//! decodes a few rows into a panel, and multiplies that by a block of tokens that fits in the
//! cache.

use std::cell::Cell;

use rayon::prelude::*;

use super::decoder::{ToFloatsFn, WeightDecoder};
use super::formats::NumberFormat;
use super::simd::{MAX_LANES, SharedRow, Simd, with_scratch};
use super::tile::{Prefetcher, TILE_VECTORS, Tile};
use super::{floats, quantized};

/// The most bytes of packed inputs in one block, so that the block stays in the L2 cache.
const BLOCK_BYTES: usize = 600 << 10;
/// The fewest vectors of tokens that make it worth decoding the weights again, for another block.
const MIN_BLOCK_VECTORS: usize = 8;
/// The most panels that a thread takes at once. A small number keeps a slow thread from holding up
/// the rest.
const MAX_PANELS_PER_TASK: usize = 4;

thread_local! {
    static INPUTS: Cell<Vec<f32>> = const { Cell::new(Vec::new()) };
    static PANEL: Cell<Vec<f32>> = const { Cell::new(Vec::new()) };
}

/// The way in which a matrix's rows are stored.
#[derive(Clone, Copy)]
pub(crate) enum WeightEncoding<'a> {
    F32,
    F16,
    Bf16,
    Q8_0,
    Q5_0,
    Q4_0,
    Q6K,
    Q5K,
    Q4K,
    /// Any other encoding, which the given function decodes.
    Other(ToFloatsFn<'a>),
}

impl WeightEncoding<'_> {
    /// Returns the number of inputs that share a scale, if these weights need inputs rounded to 8
    /// bits.
    pub(super) fn rounded_group(self) -> Option<usize> {
        match self {
            Self::Q8_0 | Self::Q5_0 | Self::Q4_0 | Self::Q5K | Self::Q4K => Some(32),
            Self::Q6K => Some(16),
            Self::F32 | Self::F16 | Self::Bf16 | Self::Other(_) => None,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct WeightMatrix<'a> {
    pub(crate) encoding: WeightEncoding<'a>,
    pub(crate) bytes: &'a [u8],
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    pub(crate) row_bytes: usize,
    /// The bytes from the start of one row to the start of the next.
    pub(crate) stride: usize,
}

pub(super) fn multiply<S: Simd>(
    simd: S,
    weights: &WeightMatrix,
    inputs: &[&[f32]],
    outputs: &mut [&mut [f32]],
) {
    assert!(inputs.len() == outputs.len() && inputs.iter().all(|row| row.len() == weights.columns));
    assert!(outputs.iter().all(|row| row.len() == weights.rows));
    let outputs: Vec<SharedRow> = outputs.iter_mut().map(|row| SharedRow::new(row)).collect();
    let product = MatrixProduct { simd, weights, inputs, outputs: &outputs };
    match weights.encoding {
        WeightEncoding::F32 => product.compute(floats::F32),
        WeightEncoding::F16 => product.compute(floats::F16),
        WeightEncoding::Bf16 if const { S::HAS_BF16 } => product.compute(floats::Bf16),
        WeightEncoding::Bf16 => product.compute(floats::WidenedBf16),
        WeightEncoding::Q8_0 => product.compute(quantized::Q8_0),
        WeightEncoding::Q5_0 => product.compute(quantized::Q5_0),
        WeightEncoding::Q4_0 => product.compute(quantized::Q4_0),
        WeightEncoding::Q6K => product.compute(quantized::Q6K),
        WeightEncoding::Q5K => product.compute(quantized::Q5K),
        WeightEncoding::Q4K => product.compute(quantized::Q4K),
        WeightEncoding::Other(to_floats) => {
            product.compute(floats::CallbackDecoder { to_floats, columns: weights.columns })
        }
    }
}

struct MatrixProduct<'a, S> {
    simd: S,
    weights: &'a WeightMatrix<'a>,
    inputs: &'a [&'a [f32]],
    outputs: &'a [SharedRow],
}

impl<S: Simd> MatrixProduct<'_, S> {
    fn compute<D: WeightDecoder<S>>(&self, decoder: D) {
        let decode = |first_row: usize, panel: &mut [f32]| {
            let WeightMatrix { bytes, rows, row_bytes, stride, .. } = *self.weights;
            let (first_half, _) = self.halves_of_next_panel(first_row);
            let mut prefetcher = Prefetcher::new(first_half, S::LANES);
            self.simd.enabled(
                #[inline(always)]
                || {
                    for row in 0..S::LANES.min(rows - first_row) {
                        let weights = &bytes[(first_row + row) * stride..][..row_bytes];
                        prefetcher.step(self.simd);
                        decoder.decode(self.simd, weights, row, panel);
                    }
                },
            );
        };
        self.compute_in::<D::Format>(&decode);
    }

    /// Returns the weights that the thread will probably need next. It prefetches one half while it
    /// decodes and the other while it multiplies, so that the memory is never idle.
    fn halves_of_next_panel(&self, first_row: usize) -> (&[u8], &[u8]) {
        let WeightMatrix { bytes, stride, .. } = *self.weights;
        let rest = bytes.get((first_row + S::LANES) * stride..).unwrap_or_default();
        let panel = &rest[..rest.len().min(S::LANES * stride)];
        panel.split_at(panel.len() / 2)
    }

    /// Computes the product in format `F`. `decode` fills a panel, given the panel's first row.
    fn compute_in<F: NumberFormat<S>>(&self, decode: &(dyn Fn(usize, &mut [f32]) + Sync)) {
        // A panel has as many words as one vector of tokens.
        let words = self.weights.columns.div_ceil(F::GROUP) * F::STRIDE * S::LANES;
        let vectors = self.inputs.len().div_ceil(S::LANES);
        let blocks = (vectors * words * size_of::<f32>()).div_ceil(BLOCK_BYTES).max(1);
        // With one block for each thread, tokens stay in that thread's cache between operations.
        let blocks = blocks.next_multiple_of(
            rayon::current_num_threads().min(vectors.div_ceil(MIN_BLOCK_VECTORS)).max(1),
        );
        let block_vectors = vectors.div_ceil(blocks).max(1).next_multiple_of(TILE_VECTORS);
        let panels = self.weights.rows.div_ceil(S::LANES);
        with_scratch(&INPUTS, vectors * words, |packed| {
            (packed.par_chunks_mut(words).zip(self.inputs.par_chunks(S::LANES)))
                .for_each(|(packed, tokens)| pack::<S, F>(self.simd, tokens, packed));
            let packed = &*packed;
            let tasks = (0..vectors.div_ceil(block_vectors) * panels).into_par_iter();
            tasks.with_max_len(MAX_PANELS_PER_TASK).for_each(|task| {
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

    fn multiply_panel<F: NumberFormat<S>>(
        &self,
        panel: &[f32],
        first_row: usize,
        block: &[f32],
        outputs: &[SharedRow],
    ) {
        let simd = self.simd;
        let (_, second_half) = self.halves_of_next_panel(first_row);
        let tiles = block.chunks(TILE_VECTORS * panel.len());
        let share = second_half.len().div_ceil(tiles.len());
        for (index, (inputs, outputs)) in
            tiles.zip(outputs.chunks(TILE_VECTORS * S::LANES)).enumerate()
        {
            let prefetch_bytes = second_half.get(index * share..).unwrap_or_default();
            let prefetch_bytes = &prefetch_bytes[..prefetch_bytes.len().min(share)];
            let tile = Tile { simd, panel, inputs, prefetch_bytes, outputs, first_row };
            if const { S::LANES == MAX_LANES } {
                tile.compute_in_shape::<F, 16, 8>();
            } else {
                tile.compute_in_shape::<F, 8, 4>();
            }
        }
    }
}

/// Packs up to one vector's worth of tokens, with a token in each lane.
fn pack<S: Simd, F: NumberFormat<S>>(simd: S, tokens: &[&[f32]], packed: &mut [f32]) {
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
