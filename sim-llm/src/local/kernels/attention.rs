//! Attention over a prefix tree. Each query meets only the cache cells that its mask leaves
//! visible, so a token costs the same in a large tree as in a small one.
//!
//! A *chunk* is a vector of queries for one key head: consecutive tokens, each with the query heads
//! that share that key head. A cell that only other lanes can see adds an exact zero. So a query's
//! result depends only on its own cells, and on their order in the cache.

use std::cell::Cell;

use rayon::prelude::*;

use super::simd::{MAX_LANES, SharedRow, Simd, with_scratch};

/// Minus infinity in F16, which hides a cell.
const HIDDEN: u16 = 0xfc00;
/// The cells whose scores are summed side by side.
const CELLS: usize = 8;

thread_local! {
    static SCRATCH: Cell<Vec<f32>> = const { Cell::new(Vec::new()) };
}

/// A vector for each head of each token or cell.
pub(crate) struct Heads<'a, T> {
    pub(crate) values: &'a [T],
    pub(crate) heads: usize,
    pub(crate) width: usize,
    pub(crate) token_stride: usize,
    pub(crate) head_stride: usize,
}

impl<T> Heads<'_, T> {
    #[inline(always)]
    fn get(&self, token: usize, head: usize) -> &[T] {
        &self.values[token * self.token_stride + head * self.head_stride..][..self.width]
    }
}

/// What each chunk can see. Every layer with the same mask shares it.
pub(crate) struct Visibility {
    chunks: Vec<Visible>,
    tokens: usize,
    /// The query heads for each key head.
    group: usize,
}

#[derive(Default)]
struct Visible {
    /// The cells that any lane can see, in order.
    cells: Vec<usize>,
    /// A vector of the mask's biases for each of those.
    biases: Vec<f32>,
}

impl Visibility {
    pub(super) fn new<S: Simd>(simd: S, mask: &[&[u16]], group: usize) -> Self {
        let queries = mask.len() * group;
        let chunk = |index: usize| {
            let lanes = index * S::LANES..queries.min((index + 1) * S::LANES);
            let mut is_seen = vec![false; mask[0].len()];
            for row in &mask[lanes.start / group..=(lanes.end - 1) / group] {
                is_seen.iter_mut().zip(*row).for_each(|(seen, &bias)| *seen |= bias != HIDDEN);
            }
            let rows: Vec<&[u16]> = lanes.map(|query| mask[query / group]).collect();
            let mut visible = Visible::default();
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

pub(crate) struct Attention<'a> {
    pub(crate) queries: Heads<'a, f32>,
    /// Keys and values are F16.
    pub(crate) keys: Heads<'a, u16>,
    pub(crate) values: Heads<'a, u16>,
    pub(crate) visibility: &'a Visibility,
    pub(crate) scale: f32,
    /// The bound that scores are squeezed within, as in Gemma 2.
    pub(crate) soft_cap: Option<f32>,
    /// Each head's factor for the mask's biases, which is 1 without ALiBi.
    pub(crate) slopes: &'a [f32],
    /// Each head's score for a cell that has no value, as in gpt-oss.
    pub(crate) sinks: Option<&'a [f32]>,
}

impl Attention<'_> {
    pub(super) fn compute<S: Simd>(&self, simd: S, output: &mut [f32]) {
        let Visibility { chunks, tokens, group } = self.visibility;
        assert_eq!(output.len(), tokens * self.queries.heads * self.values.width);
        assert_eq!(self.queries.heads, group * self.keys.heads);
        let output = &SharedRow::new(output);
        (0..self.keys.heads * chunks.len()).into_par_iter().with_max_len(8).for_each(|task| {
            let (key_head, index) = (task / chunks.len(), task % chunks.len());
            let lanes: Vec<(usize, usize)> = (index * S::LANES..tokens * group)
                .take(S::LANES)
                .map(|query| (query / group, key_head * group + query % group))
                .collect();
            let chunk = Chunk { simd, attention: self, visible: &chunks[index], key_head, lanes };
            let width = self.keys.width.next_multiple_of(S::LANES);
            let cells = chunk.visible.cells.len().next_multiple_of(CELLS);
            let words = width * (S::LANES + CELLS) + 2 * cells * S::LANES;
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

struct Chunk<'a, S> {
    simd: S,
    attention: &'a Attention<'a>,
    visible: &'a Visible,
    key_head: usize,
    /// Each lane's token and query head.
    lanes: Vec<(usize, usize)>,
}

impl<S: Simd> Chunk<'_, S> {
    /// Writes a vector of each visible cell's products with the queries. `width` is that of a key, in
    /// whole vectors.
    #[inline(always)]
    fn score(&self, width: usize, scratch: &mut [f32], scores: &mut [f32]) {
        let Self { simd, attention, .. } = *self;
        let (queries, keys) = scratch.split_at_mut(width * S::LANES);
        let keys = &mut keys[..width * CELLS];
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
        let batches = self.visible.cells.chunks(CELLS);
        for (cells, scores) in batches.zip(scores.chunks_exact_mut(CELLS * S::LANES)) {
            for (place, &cell) in cells.iter().enumerate() {
                let key = attention.keys.get(cell, self.key_head);
                for (part, keys) in keys.chunks_exact_mut(CELLS * S::LANES).enumerate() {
                    let floats = simd.load_halves_padded(key, part * S::LANES);
                    simd.store(floats, &mut keys[place * S::LANES..]);
                }
            }
            let mut sums = [simd.splat(0.0); CELLS];
            let parts = queries.chunks_exact(S::LANES * S::LANES);
            for (queries, keys) in parts.zip(keys.chunks_exact(CELLS * S::LANES)) {
                for column in 0..S::LANES {
                    let query = simd.load(&queries[column * S::LANES..]);
                    for (place, sum) in sums.iter_mut().enumerate() {
                        *sum =
                            simd.mul_add(simd.splat(keys[place * S::LANES + column]), query, *sum);
                    }
                }
            }
            for (place, sum) in sums.into_iter().enumerate() {
                simd.store(sum, &mut scores[place * S::LANES..]);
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
        let mut top = simd.max(simd.splat(f32::MIN), sinks);
        let biases = visible.biases.chunks_exact(S::LANES);
        for (place, biases) in scores.chunks_exact_mut(S::LANES).zip(biases) {
            let mut score = simd.load(place);
            if let Some(cap) = attention.soft_cap {
                // cap × tanh(x) is 2 cap / (1 + exp(−2x)) − cap. The bound keeps `exp` in its range.
                let doubled = simd.max(simd.splat(-80.0), simd.mul(score, simd.splat(2.0 / cap)));
                let decay = simd.exp(simd.sub(simd.splat(0.0), doubled));
                let shifted = simd.div(simd.splat(2.0 * cap), simd.add(decay, simd.splat(1.0)));
                score = simd.sub(shifted, simd.splat(cap));
            }
            score = simd.mul_add(simd.load(biases), slopes, score);
            top = simd.max(top, score);
            simd.store(score, place);
        }
        let mut totals = simd.exp(simd.sub(sinks, top));
        for place in scores.chunks_exact_mut(S::LANES) {
            let share = simd.exp(simd.sub(simd.load(place), top));
            totals = simd.add(totals, share);
            simd.store(share, place);
        }
        // A query that sees nothing gives zeros.
        simd.max(simd.splat(f32::MIN_POSITIVE), totals)
    }

    fn by_head(&self, numbers: &[f32]) -> [f32; MAX_LANES] {
        std::array::from_fn(|lane| self.lanes.get(lane).map_or(1.0, |&(_, head)| numbers[head]))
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
        let Self { simd, attention: Attention { queries, values, .. }, visible, .. } = *self;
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
                let place = (token * queries.heads + head) * values.width + start;
                // SAFETY: `compute` holds the output, and only this chunk has this head of this token.
                simd.store_some(mean, unsafe {
                    output.part(place, S::LANES.min(values.width - start))
                });
            }
        }
    }
}
