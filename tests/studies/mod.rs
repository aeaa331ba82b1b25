//! These tests cover interviews, surveys, experiments, screening, steering and fitting to people.

mod calibrate;
mod fitting;
mod interviews_and_surveys;
mod screen;
#[cfg(feature = "llama")]
mod steering;
mod voicing;
