//! Defines the number formats that a matrix product is computed in: how each packs its inputs, and
//! how it multiplies them by a panel of weights.
//!
//! Rows are cut into *groups* of values. For each group, packed inputs have a vector for each word,
//! with one token in each lane. A *panel* is as many rows of weights as a vector has lanes. For
//! each group it has every row's words, then every row's scale, then every row's minimum.

use super::simd::Simd;

/// The range that a group of zeros is scaled by, so that nothing is divided by zero.
const SMALLEST_RANGE: f32 = 1e-30;

pub(super) trait NumberFormat<S: Simd> {
    /// The number of values in a group.
    const GROUP: usize = 32;
    /// The number of words that hold a group's values.
    const WORDS: usize;
    /// The number of words in a whole group, including the trailer that follows its values.
    const STRIDE: usize = Self::WORDS;

    /// Packs one group of inputs, given a vector for each of its values.
    fn pack(simd: S, values: &[S::Vector], packed: &mut [f32]);

    /// Adds one group's products to `sums`, for the panel's rows from `first_row`.
    fn accumulate<const ROWS: usize, const VECTORS: usize>(
        simd: S,
        panel: &[f32],
        first_row: usize,
        inputs: [&[f32]; VECTORS],
        sums: &mut [[S::Vector; VECTORS]; ROWS],
    );

    /// Adds one group's products to `sum` for a single token, with a row of the panel in each lane.
    /// The arithmetic is the same as in [`accumulate`](Self::accumulate). `words` holds the group's
    /// weights in that layout, and `input` is the packed inputs from the token's lane on.
    fn accumulate_one(
        simd: S,
        words: &[S::Vector],
        panel: &[f32],
        input: &[f32],
        sum: S::Vector,
    ) -> S::Vector;
}

/// Applies `step` to the sum, with each of the `words` and the token's words in order.
#[inline(always)]
fn fold_words<S: Simd>(
    simd: S,
    words: &[S::Vector],
    input: &[f32],
    mut sum: S::Vector,
    step: impl Fn(S, S::Vector, S::Vector, S::Vector) -> S::Vector,
) -> S::Vector {
    for (word, &weights) in words.iter().enumerate() {
        sum = step(simd, sum, weights, simd.splat(input[word * S::LANES]));
    }
    sum
}

/// Applies `step` to each sum, with each of its row's words and its tokens' words in order.
#[inline(always)]
fn for_each_word<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    words: usize,
    weights: &[f32],
    inputs: [&[f32]; VECTORS],
    sums: &mut [[S::Vector; VECTORS]; ROWS],
    step: impl Fn(S, S::Vector, S::Vector, S::Vector) -> S::Vector,
) {
    let weights = &weights[..ROWS * words];
    for word in 0..words {
        let mut tokens = [simd.splat(0.0); VECTORS];
        for vector in 0..VECTORS {
            tokens[vector] = simd.load(&inputs[vector][word * S::LANES..]);
        }
        for row in 0..ROWS {
            let weight = simd.splat(weights[row * words + word]);
            for vector in 0..VECTORS {
                sums[row][vector] = step(simd, sums[row][vector], weight, tokens[vector]);
            }
        }
    }
}

/// 32-bit floats, which any weights can be widened to.
pub(super) struct FloatFormat;

impl<S: Simd> NumberFormat<S> for FloatFormat {
    const WORDS: usize = 32;

    #[inline(always)]
    fn pack(simd: S, values: &[S::Vector], packed: &mut [f32]) {
        for (&value, word) in values.iter().zip(packed.chunks_exact_mut(S::LANES)) {
            simd.store(value, word);
        }
    }

    #[inline(always)]
    fn accumulate<const ROWS: usize, const VECTORS: usize>(
        simd: S,
        panel: &[f32],
        first_row: usize,
        inputs: [&[f32]; VECTORS],
        sums: &mut [[S::Vector; VECTORS]; ROWS],
    ) {
        for_each_word(simd, 32, &panel[first_row * 32..], inputs, sums, S::dot_floats);
    }

    #[inline(always)]
    fn accumulate_one(
        simd: S,
        words: &[S::Vector],
        _: &[f32],
        input: &[f32],
        sum: S::Vector,
    ) -> S::Vector {
        fold_words(simd, words, input, sum, S::dot_floats)
    }
}

/// Pairs of BF16 numbers, whose products are summed in 32 bits.
pub(super) struct Bf16Format;

impl<S: Simd> NumberFormat<S> for Bf16Format {
    const WORDS: usize = 16;

    #[inline(always)]
    fn pack(simd: S, values: &[S::Vector], packed: &mut [f32]) {
        for (pair, word) in values.chunks_exact(2).zip(packed.chunks_exact_mut(S::LANES)) {
            let mut both = simd.splat(0.0);
            for (&value, shift) in pair.iter().zip([0, 16]) {
                // This rounds to the nearest BF16 number, with ties going to the even one.
                let is_odd = simd.and(simd.shift_right(value, 16), simd.splat_bits(1));
                let rounding_bias = simd.add_integers(is_odd, simd.splat_bits(0x7fff));
                let rounded = simd.shift_right(simd.add_integers(value, rounding_bias), 16);
                both = simd.add_integers(both, simd.shift_left(rounded, shift));
            }
            simd.store(both, word);
        }
    }

    #[inline(always)]
    fn accumulate<const ROWS: usize, const VECTORS: usize>(
        simd: S,
        panel: &[f32],
        first_row: usize,
        inputs: [&[f32]; VECTORS],
        sums: &mut [[S::Vector; VECTORS]; ROWS],
    ) {
        for_each_word(simd, 16, &panel[first_row * 16..], inputs, sums, S::dot_bf16);
    }

    #[inline(always)]
    fn accumulate_one(
        simd: S,
        words: &[S::Vector],
        _: &[f32],
        input: &[f32],
        sum: S::Vector,
    ) -> S::Vector {
        fold_words(simd, words, input, sum, S::dot_bf16)
    }
}

/// Small integers with a scale for each group. With `HAS_MIN`, a group of weights also has a
/// minimum to add. Inputs are rounded to 8 bits, and a group's products are summed exactly.
///
/// The trailer of a group of inputs has its scale, the correction for [`Simd::WEIGHT_BIAS`], and
/// the sum that a minimum multiplies.
pub(super) struct IntegerFormat<const GROUP: usize, const HAS_MIN: bool>;

impl<const GROUP: usize, const HAS_MIN: bool> IntegerFormat<GROUP, HAS_MIN> {
    /// Writes one row's weights into a group of a panel.
    #[inline(always)]
    pub(super) fn write_row<S: Simd>(
        panel: &mut [f32],
        row: usize,
        values: [i8; GROUP],
        [scale, min]: [f32; 2],
    ) {
        let words = GROUP / S::INTEGERS;
        let slot = panel[row * words..][..words].as_mut_ptr();
        let mut bytes = [0u8; GROUP];
        let mut shorts = [0i16; GROUP];
        for index in 0..GROUP {
            shorts[index] = i16::from(values[index]) + S::WEIGHT_BIAS;
            bytes[index] = shorts[index] as u8;
        }
        // SAFETY: the array that is written is `words` words long, and any bits are a float.
        unsafe {
            match S::INTEGERS {
                4 => slot.cast::<[u8; GROUP]>().write(bytes),
                _ => slot.cast::<[i16; GROUP]>().write(shorts),
            }
        }
        panel[words * S::LANES + row] = scale;
        if HAS_MIN {
            panel[(words + 1) * S::LANES + row] = min;
        }
    }
}

impl<S: Simd, const GROUP: usize, const HAS_MIN: bool> NumberFormat<S>
    for IntegerFormat<GROUP, HAS_MIN>
{
    const GROUP: usize = GROUP;
    const WORDS: usize = GROUP / S::INTEGERS;
    const STRIDE: usize = GROUP / S::INTEGERS + 2 + HAS_MIN as usize;

    #[inline(always)]
    fn pack(simd: S, values: &[S::Vector], packed: &mut [f32]) {
        let (words, trailer) = packed.split_at_mut(GROUP / S::INTEGERS * S::LANES);
        let mut largest = simd.splat(SMALLEST_RANGE);
        // This is zero unless a value is not finite. Such a value must reach the results.
        let mut nan_marker = simd.splat(0.0);
        for &value in values {
            largest = simd.max(largest, simd.and(value, simd.splat_bits(0x7fff_ffff)));
            nan_marker = simd.mul_add(value, simd.splat(0.0), nan_marker);
        }
        let inverse = simd.div(simd.splat(127.0), largest);
        let bits = 32 / S::INTEGERS as u32;
        let mut total = simd.splat(0.0);
        for (values, word) in values.chunks_exact(S::INTEGERS).zip(words.chunks_exact_mut(S::LANES))
        {
            let mut integers = simd.splat(0.0);
            for (slot, &value) in values.iter().enumerate() {
                let integer = simd.to_integers(simd.mul(value, inverse));
                total = simd.add_integers(total, integer);
                let field = simd.and(integer, simd.splat_bits((1 << bits) - 1));
                integers = simd.add_integers(integers, simd.shift_left(field, slot as u32 * bits));
            }
            simd.store(integers, word);
        }
        let total = simd.to_floats(total);
        simd.store(simd.add(simd.div(largest, simd.splat(127.0)), nan_marker), trailer);
        let correction = simd.to_integers(simd.mul(total, simd.splat(-f32::from(S::WEIGHT_BIAS))));
        simd.store(correction, &mut trailer[S::LANES..]);
        if HAS_MIN {
            simd.store(total, &mut trailer[2 * S::LANES..]);
        }
    }

    #[inline(always)]
    fn accumulate<const ROWS: usize, const VECTORS: usize>(
        simd: S,
        panel: &[f32],
        first_row: usize,
        inputs: [&[f32]; VECTORS],
        sums: &mut [[S::Vector; VECTORS]; ROWS],
    ) {
        let words = GROUP / S::INTEGERS;
        let trailer_start = words * S::LANES;
        let mut corrections = [simd.splat(0.0); VECTORS];
        if S::WEIGHT_BIAS != 0 {
            for vector in 0..VECTORS {
                corrections[vector] = simd.load(&inputs[vector][trailer_start + S::LANES..]);
            }
        }
        let mut dots = [corrections; ROWS];
        for_each_word(simd, words, &panel[first_row * words..], inputs, &mut dots, S::dot_integers);
        let trailer = &panel[trailer_start + first_row..][..S::LANES + ROWS];
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                let mut dot = simd.mul(simd.to_floats(dots[row][vector]), simd.splat(trailer[row]));
                if HAS_MIN {
                    let total = simd.load(&inputs[vector][trailer_start + 2 * S::LANES..]);
                    dot = simd.mul_add(total, simd.splat(trailer[S::LANES + row]), dot);
                }
                let scale = simd.load(&inputs[vector][trailer_start..]);
                sums[row][vector] = simd.mul_add(dot, scale, sums[row][vector]);
            }
        }
    }

    #[inline(always)]
    fn accumulate_one(
        simd: S,
        words: &[S::Vector],
        panel: &[f32],
        input: &[f32],
        sum: S::Vector,
    ) -> S::Vector {
        let trailer_start = words.len() * S::LANES;
        let dot = fold_words(
            simd,
            words,
            input,
            simd.splat(input[trailer_start + S::LANES]),
            S::dot_integers,
        );
        let mut dot = simd.mul(simd.to_floats(dot), simd.load(&panel[trailer_start..]));
        if HAS_MIN {
            let total = simd.splat(input[trailer_start + 2 * S::LANES]);
            dot = simd.mul_add(total, simd.load(&panel[trailer_start + S::LANES..]), dot);
        }
        simd.mul_add(dot, simd.splat(input[trailer_start]), sum)
    }
}

/// Splits an input into a part that [`IntegerFormat`] holds exactly, and the rest.
pub(super) fn split_at_8_bits(input: &[f32], group: usize) -> [Vec<f32>; 2] {
    let mut coarse = input.to_vec();
    for values in coarse.chunks_mut(group) {
        let step =
            values.iter().fold(SMALLEST_RANGE, |largest, value| value.abs().max(largest)) / 127.0;
        values.iter_mut().for_each(|value| *value = (*value / step).round_ties_even() * step);
    }
    let rest = input.iter().zip(&coarse).map(|(value, coarse)| value - coarse).collect();
    [coarse, rest]
}
