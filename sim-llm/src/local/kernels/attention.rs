//! Computes attention over a prefix tree. Each query reads only the cache cells that its mask
//! leaves visible, so a token costs the same in a large tree as in a small one.
//!
//! A *chunk* is a vector of queries for one key head: consecutive tokens, each with the query heads
//! that share that key head. A cell that only other lanes can see adds an exact zero. So a query's
//! result depends only on its own cells, and on their order in the cache.

use std::cell::Cell;

use rayon::prelude::*;

use super::simd::{MAX_LANES, SharedRow, Simd, with_scratch};

/// Minus infinity in F16, which hides a cell.
const HIDDEN: u16 = 0xfc00;
/// The number of cells whose scores are summed side by side.
const CELLS_PER_BATCH: usize = 8;

thread_local! {
    static SCRATCH: Cell<Vec<f32>> = const { Cell::new(Vec::new()) };
}

/// A strided view with one vector for each head of each token or cell.
pub(crate) struct HeadVectors<'a, T> {
    pub(crate) values: &'a [T],
    pub(crate) heads: usize,
    pub(crate) width: usize,
    pub(crate) token_stride: usize,
    pub(crate) head_stride: usize,
}

impl<T> HeadVectors<'_, T> {
    #[inline(always)]
    fn get(&self, token: usize, head: usize) -> &[T] {
        &self.values[token * self.token_stride + head * self.head_stride..][..self.width]
    }
}

/// The cells that each chunk can see. All the layers with the same mask share this.
pub(crate) struct MaskVisibility {
    chunks: Vec<VisibleCells>,
    tokens: usize,
    /// The number of query heads for each key head.
    group: usize,
}

#[derive(Default)]
struct VisibleCells {
    /// The cells that any lane can see, in order.
    cells: Vec<usize>,
    /// The mask's biases, with one vector for each of those cells.
    biases: Vec<f32>,
}

impl MaskVisibility {
    pub(super) fn new<S: Simd>(simd: S, mask: &[&[u16]], group: usize) -> Self {
        let queries = mask.len() * group;
        let chunk = |index: usize| {
            let lanes = index * S::LANES..queries.min((index + 1) * S::LANES);
            let mut is_seen = vec![false; mask[0].len()];
            for row in &mask[lanes.start / group..=(lanes.end - 1) / group] {
                is_seen.iter_mut().zip(*row).for_each(|(seen, &bias)| *seen |= bias != HIDDEN);
            }
            let rows: Vec<&[u16]> = lanes.map(|query| mask[query / group]).collect();
            let mut visible = VisibleCells::default();
            for cell in (0..is_seen.len()).filter(|&cell| is_seen[cell]) {
                let bias = |lane: usize| simd.widen(rows.get(lane).map_or(HIDDEN, |row| row[cell]));
                visible.biases.extend((0..S::LANES).map(bias));
                visible.cells.push(cell);
            }
            visible
        };
        let chunks = (0..queries.div_ceil(S::LANES)).into_par_iter().map(chunk).collect();
        Self { chunks, tokens: mask.len(), group }
    }
}

/// The inputs of one attention operation.
pub(crate) struct AttentionInputs<'a> {
    pub(crate) queries: HeadVectors<'a, f32>,
    /// The keys and values hold the bits of F16 numbers.
    pub(crate) keys: HeadVectors<'a, u16>,
    pub(crate) values: HeadVectors<'a, u16>,
    pub(crate) visibility: &'a MaskVisibility,
    pub(crate) scale: f32,
    /// The bound that scores are smoothly limited to, as in Gemma 2.
    pub(crate) soft_cap: Option<f32>,
    /// Each head's factor for the mask's biases, which is 1 without ALiBi.
    pub(crate) slopes: &'a [f32],
    /// Each head's score for a cell that has no value, as in gpt-oss.
    pub(crate) sinks: Option<&'a [f32]>,
}

impl AttentionInputs<'_> {
    pub(super) fn compute<S: Simd>(&self, simd: S, output: &mut [f32]) {
        let MaskVisibility { chunks, tokens, group } = self.visibility;
        assert_eq!(output.len(), tokens * self.queries.heads * self.values.width);
        assert_eq!(self.queries.heads, group * self.keys.heads);
        let output = &SharedRow::new(output);
        (0..self.keys.heads * chunks.len()).into_par_iter().with_max_len(8).for_each(|task| {
            let key_head = task / chunks.len();
            let index = task % chunks.len();
            let lanes: Vec<(usize, usize)> = (index * S::LANES..tokens * group)
                .take(S::LANES)
                .map(|query| (query / group, key_head * group + query % group))
                .collect();
            let chunk =
                QueryChunk { simd, attention: self, visible: &chunks[index], key_head, lanes };
            let width = self.keys.width.next_multiple_of(S::LANES);
            let cells = chunk.visible.cells.len().next_multiple_of(CELLS_PER_BATCH);
            let words = width * (S::LANES + CELLS_PER_BATCH) + 2 * cells * S::LANES;
            with_scratch(&SCRATCH, words, |scratch| {
                let (scores, rest) = scratch.split_at_mut(cells * S::LANES);
                simd.enabled(
                    #[inline(always)]
                    || {
                        chunk.score(width, rest, scores);
                        let totals = chunk.exponentiate(scores);
                        chunk.mix_values(scores, totals, rest, *output);
                    },
                );
            });
        });
    }
}

struct QueryChunk<'a, S> {
    simd: S,
    attention: &'a AttentionInputs<'a>,
    visible: &'a VisibleCells,
    key_head: usize,
    /// Each lane's token and query head.
    lanes: Vec<(usize, usize)>,
}

impl<S: Simd> QueryChunk<'_, S> {
    /// Writes a vector of each visible cell's products with the queries. `width` is that of a key,
    /// in whole vectors.
    #[inline(always)]
    fn score(&self, width: usize, scratch: &mut [f32], scores: &mut [f32]) {
        let Self { simd, attention, .. } = *self;
        let (queries, keys) = scratch.split_at_mut(width * S::LANES);
        let keys = &mut keys[..width * CELLS_PER_BATCH];
        let mut rows: [&[f32]; MAX_LANES] = [&[]; MAX_LANES];
        for (row, &(token, head)) in rows.iter_mut().zip(&self.lanes) {
            *row = attention.queries.get(token, head);
        }
        for (part, queries) in queries.chunks_exact_mut(S::LANES * S::LANES).enumerate() {
            let columns = simd.load_columns(&rows[..self.lanes.len()], part * S::LANES);
            for (column, query) in columns.into_iter().zip(queries.chunks_exact_mut(S::LANES)) {
                simd.store(simd.mul(column, simd.splat(attention.scale)), query);
            }
        }
        let batches = self.visible.cells.chunks(CELLS_PER_BATCH);
        for (cells, scores) in batches.zip(scores.chunks_exact_mut(CELLS_PER_BATCH * S::LANES)) {
            for (slot, &cell) in cells.iter().enumerate() {
                let key = attention.keys.get(cell, self.key_head);
                for (part, keys) in keys.chunks_exact_mut(CELLS_PER_BATCH * S::LANES).enumerate() {
                    let floats = simd.load_halves_padded(key, part * S::LANES);
                    simd.store(floats, &mut keys[slot * S::LANES..]);
                }
            }
            let mut sums = [simd.splat(0.0); CELLS_PER_BATCH];
            let parts = queries.chunks_exact(S::LANES * S::LANES);
            for (queries, keys) in parts.zip(keys.chunks_exact(CELLS_PER_BATCH * S::LANES)) {
                for column in 0..S::LANES {
                    let query = simd.load(&queries[column * S::LANES..]);
                    for (slot, sum) in sums.iter_mut().enumerate() {
                        *sum =
                            simd.mul_add(simd.splat(keys[slot * S::LANES + column]), query, *sum);
                    }
                }
            }
            for (slot, sum) in sums.into_iter().enumerate() {
                simd.store(sum, &mut scores[slot * S::LANES..]);
            }
        }
    }

    /// Turns the scores into the numerators of their softmax, and returns its denominators.
    #[inline(always)]
    fn exponentiate(&self, scores: &mut [f32]) -> S::Vector {
        let Self { simd, attention, visible, .. } = *self;
        let scores = &mut scores[..visible.biases.len()];
        let slopes = simd.load(&self.by_head(attention.slopes));
        let sinks = attention.sinks.map(|sinks| self.by_head(sinks));
        let sinks = simd.load(&sinks.unwrap_or([f32::NEG_INFINITY; MAX_LANES]));
        let mut maximum = simd.max(simd.splat(f32::MIN), sinks);
        let biases = visible.biases.chunks_exact(S::LANES);
        for (slot, biases) in scores.chunks_exact_mut(S::LANES).zip(biases) {
            let mut score = simd.load(slot);
            if let Some(cap) = attention.soft_cap {
                // cap × tanh(x) is 2 cap / (1 + exp(−2x)) − cap. The bound keeps `exp` in its
                // range.
                let doubled = simd.max(simd.splat(-80.0), simd.mul(score, simd.splat(2.0 / cap)));
                let decay = simd.exp(simd.sub(simd.splat(0.0), doubled));
                let shifted = simd.div(simd.splat(2.0 * cap), simd.add(decay, simd.splat(1.0)));
                score = simd.sub(shifted, simd.splat(cap));
            }
            score = simd.mul_add(simd.load(biases), slopes, score);
            maximum = simd.max(maximum, score);
            simd.store(score, slot);
        }
        let mut totals = simd.exp(simd.sub(sinks, maximum));
        for slot in scores.chunks_exact_mut(S::LANES) {
            let share = simd.exp(simd.sub(simd.load(slot), maximum));
            totals = simd.add(totals, share);
            simd.store(share, slot);
        }
        // A query that sees nothing gives zeros.
        simd.max(simd.splat(f32::MIN_POSITIVE), totals)
    }

    /// Gives each lane the value of its query head.
    fn by_head(&self, per_head: &[f32]) -> [f32; MAX_LANES] {
        std::array::from_fn(|lane| self.lanes.get(lane).map_or(1.0, |&(_, head)| per_head[head]))
    }

    /// Writes each query's mean of the values, weighted by its `shares`.
    #[inline(always)]
    fn mix_values(
        &self,
        shares: &[f32],
        totals: S::Vector,
        scratch: &mut [f32],
        output: SharedRow,
    ) {
        let Self { simd, attention: AttentionInputs { queries, values, .. }, visible, .. } = *self;
        let floats = &mut scratch[..visible.cells.len() * S::LANES];
        let inverses = simd.div(simd.splat(1.0), totals);
        for start in (0..values.width).step_by(S::LANES) {
            for (&cell, floats) in visible.cells.iter().zip(floats.chunks_exact_mut(S::LANES)) {
                simd.store(simd.load_halves_padded(values.get(cell, self.key_head), start), floats);
            }
            let mut sums = [simd.splat(0.0); MAX_LANES];
            for (floats, shares) in floats.chunks_exact(S::LANES).zip(shares.chunks_exact(S::LANES))
            {
                let shares = simd.load(shares);
                for column in 0..S::LANES {
                    sums[column] = simd.mul_add(simd.splat(floats[column]), shares, sums[column]);
                }
            }
            let mut means = [simd.splat(0.0); MAX_LANES];
            for column in 0..S::LANES {
                means[column] = simd.mul(sums[column], inverses);
            }
            simd.transpose(&mut means);
            for (&mean, &(token, head)) in means.iter().zip(&self.lanes) {
                let offset = (token * queries.heads + head) * values.width + start;
                // SAFETY: `compute` holds the output, and only this chunk has this head of this
                // token.
                simd.store_some(mean, unsafe {
                    output.part(offset, S::LANES.min(values.width - start))
                });
            }
        }
    }
}
