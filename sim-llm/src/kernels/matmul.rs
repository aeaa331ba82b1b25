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
/// The fewest vectors of tokens that are worth decoding the weights once more for.
const FEWEST_VECTORS: usize = 8;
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

impl Encoding<'_> {
    /// Gives the number of inputs that share a scale, if they are rounded to 8 bits for these weights.
    pub(super) fn rounded_group(self) -> Option<usize> {
        match self {
            Self::Q8_0 | Self::Q5_0 | Self::Q4_0 | Self::Q5K | Self::Q4K => Some(32),
            Self::Q6K => Some(16),
            Self::F32 | Self::F16 | Self::Bf16 | Self::Other(_) => None,
        }
    }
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
            let mut prefetcher = Prefetcher::new(self.halves_of_next_panel(first_row).0, S::LANES);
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

    /// Gives the weights that the thread will probably need next. It fetches one half while it decodes
    /// and the other while it multiplies, so that the memory is never idle.
    fn halves_of_next_panel(&self, first_row: usize) -> (&[u8], &[u8]) {
        let Matrix { bytes, stride, .. } = *self.weights;
        let rest = bytes.get((first_row + S::LANES) * stride..).unwrap_or_default();
        let panel = &rest[..rest.len().min(S::LANES * stride)];
        panel.split_at(panel.len() / 2)
    }

    /// `decode` fills a panel with the rows from the one that it is given.
    fn compute_in<F: Format<S>>(&self, decode: &(dyn Fn(usize, &mut [f32]) + Sync)) {
        // A panel has as many words as one vector of tokens.
        let words = self.weights.columns.div_ceil(F::GROUP) * F::STRIDE * S::LANES;
        let vectors = self.inputs.len().div_ceil(S::LANES);
        let blocks = (vectors * words * size_of::<f32>()).div_ceil(BLOCK_BYTES).max(1);
        // With a block each, threads keep their tokens from one operation to the next.
        let blocks = blocks.next_multiple_of(
            rayon::current_num_threads().min(vectors.div_ceil(FEWEST_VECTORS)).max(1),
        );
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
        let (simd, next_panel) = (self.simd, self.halves_of_next_panel(first_row).1);
        let tiles = block.chunks(F::VECTORS * panel.len());
        let share = next_panel.len().div_ceil(tiles.len());
        for (index, (inputs, outputs)) in
            tiles.zip(outputs.chunks(F::VECTORS * S::LANES)).enumerate()
        {
            let ahead = next_panel.get(index * share..).unwrap_or_default();
            let ahead = &ahead[..ahead.len().min(share)];
            let tile = Tile { simd, panel, inputs, ahead, outputs, first_row };
            if const { S::LANES == MAX_LANES } {
                tile.compute_in_shape::<F, 16, 8>();
            } else {
                tile.compute_in_shape::<F, 8, 4>();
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

/// Fetches bytes into the cache, spread evenly over the steps of some other work.
struct Prefetcher {
    next: *const u8,
    lines_a_step: usize,
}

impl Prefetcher {
    fn new(bytes: &[u8], steps: usize) -> Self {
        Self {
            next: bytes.as_ptr(),
            lines_a_step: bytes.len().div_ceil(CACHE_LINE).div_ceil(steps),
        }
    }

    #[inline(always)]
    fn step(&mut self, simd: impl Simd) {
        for _ in 0..self.lines_a_step {
            simd.prefetch(self.next);
            self.next = self.next.wrapping_add(CACHE_LINE);
        }
    }
}

/// A panel's product with a few vectors of tokens.
struct Tile<'a, S> {
    simd: S,
    panel: &'a [f32],
    inputs: &'a [f32],
    /// Weights to fetch from memory meanwhile.
    ahead: &'a [u8],
    outputs: &'a [SharedRow],
    first_row: usize,
}

impl<S: Simd> Tile<'_, S> {
    /// Takes `ALL` or `HALF` of the panel's rows at a time, so that there are enough sums to hide an
    /// instruction's latency, and few enough for the registers.
    fn compute_in_shape<F: Format<S>, const ALL: usize, const HALF: usize>(&self) {
        let vectors = self.inputs.len() / self.panel.len();
        if self.outputs.len() <= S::LANES / 2 {
            self.compute_few::<F>();
        } else if vectors == 1 {
            self.compute::<F, ALL, 1>();
        } else if vectors == 2 {
            self.compute::<F, HALF, 2>();
        } else if const { F::VECTORS == 3 } {
            self.compute::<F, HALF, 3>();
        }
    }

    /// Puts the panel's rows in the lanes, since the tokens would leave most of them empty.
    fn compute_few<F: Format<S>>(&self) {
        let Self { simd, panel, inputs, ahead, outputs, first_row } = *self;
        let mut prefetcher = Prefetcher::new(ahead, panel.len() / (F::STRIDE * S::LANES));
        simd.enabled(
            #[inline(always)]
            || {
                let (count, stride) = (outputs.len().min(S::LANES / 2), F::STRIDE * S::LANES);
                let mut sums = [simd.splat(0.0); MAX_LANES / 2];
                for (weights, inputs) in panel.chunks_exact(stride).zip(inputs.chunks_exact(stride))
                {
                    prefetcher.step(simd);
                    let mut words = [simd.splat(0.0); 32];
                    for part in 0..F::WORDS.div_ceil(S::LANES) {
                        // A row may be shorter than a vector. What is read past its end goes unused.
                        let mut square = [simd.splat(0.0); MAX_LANES];
                        for (row, vector) in square.iter_mut().enumerate().take(S::LANES) {
                            *vector = simd.load(&weights[row * F::WORDS + part * S::LANES..]);
                        }
                        simd.transpose(&mut square);
                        words[part * S::LANES..][..S::LANES].copy_from_slice(&square[..S::LANES]);
                    }
                    for (token, sum) in sums.iter_mut().enumerate().take(count) {
                        *sum = F::accumulate_one(
                            simd,
                            &words[..F::WORDS],
                            weights,
                            &inputs[token..],
                            *sum,
                        );
                    }
                }
                for (results, output) in sums.into_iter().zip(outputs) {
                    // SAFETY: `multiply` holds the outputs, and only this tile has these rows of these tokens.
                    simd.store_some(results, unsafe { output.part(first_row, S::LANES) });
                }
            },
        );
    }

    /// Works on `ROWS` of the panel's rows at a time.
    fn compute<F: Format<S>, const ROWS: usize, const VECTORS: usize>(&self) {
        let Self { simd, panel, inputs, ahead, outputs, first_row } = *self;
        let mut prefetcher = Prefetcher::new(ahead, panel.len() / (F::STRIDE * ROWS));
        simd.enabled(
            #[inline(always)]
            || {
                let stride = F::STRIDE * S::LANES;
                let mut squares: [Square<S>; VECTORS] = [[simd.splat(0.0); MAX_LANES]; VECTORS];
                for part in 0..S::LANES / ROWS {
                    let mut sums = [[simd.splat(0.0); VECTORS]; ROWS];
                    for (group, weights) in panel.chunks_exact(stride).enumerate() {
                        prefetcher.step(simd);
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
