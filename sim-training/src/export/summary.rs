//! What a finished export reports to its caller.

use serde::Serialize;

use super::omissions::LeftOut;
use super::signal::Signal;

/// A summary of a dataset that has been written.
#[derive(Debug, Serialize)]
pub struct ExportedDataset {
    pub out: String,
    pub format: &'static str,
    /// The number of rows in the train split.
    pub train: u64,
    /// The number of rows in the test split.
    pub test: u64,
    /// The share of a trajectory's decisions that the model answered, averaged over the rows.
    pub model_share: Option<f64>,
    /// The rewards that end periods, which are the rarest of each run.
    pub period_rewards: Vec<String>,
    pub signal: Signal,
    /// How many decisions were left out, and why.
    pub left_out: Vec<LeftOut>,
    pub notes: Vec<String>,
}
