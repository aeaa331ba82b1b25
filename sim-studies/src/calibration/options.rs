//! Describes what a calibration should fit, and how.

use std::path::PathBuf;

use serde::Serialize;

/// The settings of a calibration to human data.
pub struct CalibrationOptions {
    /// The path of a file of targets, or the name of a built-in one.
    pub targets: String,
    pub method: CalibrationMethod,
    /// The world is changed and run again at most this many times.
    pub rounds: usize,
    /// The world is fitted on this many seeds, starting with the spec's. It is tested on as many
    /// seeds after those.
    pub seeds: u32,
    /// The model that drafts sentences for personas. The default is the world's model.
    pub writer: Option<String>,
    /// The new world's file.
    pub out: PathBuf,
}

/// The part of a world that a calibration changes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CalibrationMethod {
    BaseRates,
    Personas,
}
