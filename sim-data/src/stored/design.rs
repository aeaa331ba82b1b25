//! An experiment's `design.json`. JSON describes itself, so a new key needs only a default.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::model_record::ModelRecord;

#[derive(Default, Serialize, Deserialize)]
pub struct StoredDesign {
    /// An experiment keeps its format, and its runs have the same one.
    pub format: u32,
    /// The version that prepared the experiment.
    pub populace: String,
    pub name: String,
    pub warm_up: u32,
    pub ticks: u32,
    pub first_seed: u64,
    pub seeds: u32,
    /// The fingerprint of the world that the arms share.
    pub shared: String,
    pub arms: Vec<StoredArm>,
    pub warm_up_models: Vec<String>,
    pub models: Vec<ModelRecord>,
    pub outcomes: Vec<StoredOutcome>,
    pub teaching: Option<StoredTeaching>,
    pub warnings: Vec<String>,
}

impl StoredDesign {
    pub const FORMAT: u32 = 2;
}

#[derive(Default, Serialize, Deserialize)]
pub struct StoredArm {
    pub folder: String,
    /// The arm's name in the experiment's file, if the file has arms.
    pub arm: Option<String>,
    /// The value of each swept key.
    pub point: Vec<(String, serde_json::Value)>,
    pub baseline_index: usize,
    pub fingerprint: String,
    pub models: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct StoredOutcome {
    pub name: String,
    pub metric: String,
    pub statistic: StoredStatistic,
    pub from: u32,
    pub to: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StoredStatistic {
    Last,
    Mean,
    Sum,
    Min,
    Max,
}

#[derive(Default, Serialize, Deserialize)]
pub struct StoredTeaching {
    pub budget: Option<u64>,
    /// The number of students of each question. An experiment that 0.1.0 began has 0 for its one.
    #[serde(default)]
    pub replicates: usize,
    pub tokens: u64,
    pub taught: BTreeSet<String>,
    pub warnings: Vec<String>,
}

/// The outcomes of the runs that were done again with their students corrected by their audits.
#[derive(Serialize, Deserialize)]
pub struct StoredCorrections {
    /// The outcomes and the runs' digests that the values were computed for.
    pub inputs: Vec<String>,
    /// Each outcome's value, by the run's folder.
    pub values: BTreeMap<String, Vec<Option<f64>>>,
}
