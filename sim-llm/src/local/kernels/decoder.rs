//! Defines how a matrix product reads one encoding of weights.

use super::formats::NumberFormat;
use super::simd::Simd;

/// A function that turns a row of weights into floats.
pub(crate) type ToFloatsFn<'a> = &'a (dyn Fn(&[u8], &mut [f32]) + Sync);

/// Reads one encoding of weights into panels.
pub(super) trait WeightDecoder<S: Simd>: Sync {
    type Format: NumberFormat<S>;

    /// Writes one row of `weights` into the panel at `row`, and pads the last group with zeros.
    fn decode(&self, simd: S, weights: &[u8], row: usize, panel: &mut [f32]);
}
