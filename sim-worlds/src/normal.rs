//! Draws from the standard normal distribution, with the same result on every platform.

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

/// The tail of the ziggurat algorithm begins at this value.
const TAIL: f64 = 3.654;

/// Draws a standard normal value. The tail is drawn with the system's logarithm, whose last bits
/// differ between platforms, so a value from the tail is rounded to an `f32`.
#[inline]
pub(crate) fn standard(stream: &mut impl Rng) -> f64 {
    let score: f64 = stream.sample(StandardNormal);
    if score.abs() > TAIL { (score as f32).into() } else { score }
}
