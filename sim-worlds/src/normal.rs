//! The one way to draw from a normal distribution.

use rand::RngExt;
use rand_distr::StandardNormal;
use sim_core::RngStream;

/// Where the ziggurat's tail begins.
const TAIL: f64 = 3.654;

/// The tail is drawn with the system's logarithm, whose last bits differ between platforms. So they
/// are dropped.
#[inline]
pub(crate) fn standard(stream: &mut RngStream) -> f64 {
    let score: f64 = stream.sample(StandardNormal);
    if score.abs() > TAIL { (score as f32).into() } else { score }
}
