//! The inner loops of a matrix product: one panel of weights times one or two vectors of tokens.

use super::formats::Format;
use super::simd::{MAX_LANES, SharedRow, Simd, Square};

/// The most vectors of tokens in a tile. With three, AVX2 runs out of registers and is half as fast.
pub(super) const TILE_VECTORS: usize = 2;
const CACHE_LINE: usize = 64;

/// Fetches bytes into the cache, spread evenly over the steps of some other work.
pub(super) struct Prefetcher {
    next: *const u8,
    lines_a_step: usize,
}

impl Prefetcher {
    pub(super) fn new(bytes: &[u8], steps: usize) -> Self {
        Self {
            next: bytes.as_ptr(),
            lines_a_step: bytes.len().div_ceil(CACHE_LINE).div_ceil(steps),
        }
    }

    #[inline(always)]
    pub(super) fn step(&mut self, simd: impl Simd) {
        for _ in 0..self.lines_a_step {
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
    /// Weights to fetch from memory meanwhile.
    pub(super) ahead: &'a [u8],
    pub(super) outputs: &'a [SharedRow],
    pub(super) first_row: usize,
}

impl<S: Simd> Tile<'_, S> {
    /// Takes `ALL` or `HALF` of the panel's rows at a time, so that there are enough sums to hide an
    /// instruction's latency, and few enough for the registers.
    pub(super) fn compute_in_shape<F: Format<S>, const ALL: usize, const HALF: usize>(&self) {
        let vectors = self.inputs.len() / self.panel.len();
        if self.outputs.len() <= S::LANES / 2 {
            self.compute_few::<F>();
        } else if vectors == 1 {
            self.compute::<F, ALL, 1>();
        } else {
            self.compute::<F, HALF, TILE_VECTORS>();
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
