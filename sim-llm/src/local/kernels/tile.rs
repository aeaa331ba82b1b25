//! Runs the inner loops of a matrix product: one panel of weights times one or two vectors of
//! tokens.

use super::formats::NumberFormat;
use super::simd::{MAX_LANES, SharedRow, Simd, VectorSquare};

/// The most vectors of tokens in a tile. With three, AVX2 runs out of registers and is half as
/// fast.
pub(super) const TILE_VECTORS: usize = 2;
const CACHE_LINE: usize = 64;

/// Fetches bytes into the cache, spread evenly over the steps of some other work.
pub(super) struct Prefetcher {
    next: *const u8,
    lines_per_step: usize,
}

impl Prefetcher {
    pub(super) fn new(bytes: &[u8], steps: usize) -> Self {
        Self {
            next: bytes.as_ptr(),
            lines_per_step: bytes.len().div_ceil(CACHE_LINE).div_ceil(steps),
        }
    }

    #[inline(always)]
    pub(super) fn step(&mut self, simd: impl Simd) {
        for _ in 0..self.lines_per_step {
            simd.prefetch(self.next);
            self.next = self.next.wrapping_add(CACHE_LINE);
        }
    }
}

/// A panel's product with one or two vectors of tokens.
pub(super) struct Tile<'a, S> {
    pub(super) simd: S,
    pub(super) panel: &'a [f32],
    pub(super) inputs: &'a [f32],
    /// The weights to prefetch while this tile is computed.
    pub(super) prefetch_bytes: &'a [u8],
    pub(super) outputs: &'a [SharedRow],
    pub(super) first_row: usize,
}

impl<S: Simd> Tile<'_, S> {
    /// Computes the product on `ALL` or `HALF` of the panel's rows at a time. That gives enough
    /// sums to hide an instruction's latency, and few enough to fit in the registers.
    pub(super) fn compute_in_shape<F: NumberFormat<S>, const ALL: usize, const HALF: usize>(&self) {
        let vectors = self.inputs.len() / self.panel.len();
        if self.outputs.len() <= S::LANES / 2 {
            self.compute_for_few_tokens::<F>();
        } else if vectors == 1 {
            self.compute::<F, ALL, 1>();
        } else {
            self.compute::<F, HALF, TILE_VECTORS>();
        }
    }

    /// Computes the product with the panel's rows in the lanes, since a few tokens would leave most
    /// lanes empty.
    fn compute_for_few_tokens<F: NumberFormat<S>>(&self) {
        let Self { simd, panel, inputs, prefetch_bytes, outputs, first_row } = *self;
        let mut prefetcher = Prefetcher::new(prefetch_bytes, panel.len() / (F::STRIDE * S::LANES));
        simd.enabled(
            #[inline(always)]
            || {
                let count = outputs.len().min(S::LANES / 2);
                let stride = F::STRIDE * S::LANES;
                let mut sums = [simd.splat(0.0); MAX_LANES / 2];
                for (weights, inputs) in panel.chunks_exact(stride).zip(inputs.chunks_exact(stride))
                {
                    prefetcher.step(simd);
                    let mut words = [simd.splat(0.0); 32];
                    for part in 0..F::WORDS.div_ceil(S::LANES) {
                        // A row may be shorter than a vector. What is read past its end goes
                        // unused.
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
                    // SAFETY: `multiply` holds the outputs, and only this tile has these rows of
                    // these tokens.
                    simd.store_some(results, unsafe { output.part(first_row, S::LANES) });
                }
            },
        );
    }

    /// Computes the product with a token in each lane, on `ROWS` of the panel's rows at a time.
    fn compute<F: NumberFormat<S>, const ROWS: usize, const VECTORS: usize>(&self) {
        let Self { simd, panel, inputs, prefetch_bytes, outputs, first_row } = *self;
        let mut prefetcher = Prefetcher::new(prefetch_bytes, panel.len() / (F::STRIDE * ROWS));
        simd.enabled(
            #[inline(always)]
            || {
                let stride = F::STRIDE * S::LANES;
                let mut squares: [VectorSquare<S>; VECTORS] =
                    [[simd.splat(0.0); MAX_LANES]; VECTORS];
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
                        // SAFETY: `multiply` holds the outputs, and only this tile has these rows
                        // of these tokens.
                        simd.store_some(results, unsafe { output.part(first_row, S::LANES) });
                    }
                }
            },
        );
    }
}
