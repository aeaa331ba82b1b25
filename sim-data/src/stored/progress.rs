//! The snapshot's sections for how far a run has come, and for what its summary has counted. The
//! live types in `sim-runner`, which have the same fields, explain them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::tables::digest::Digest;
use sim_core::Section;

#[derive(Default, Serialize, Deserialize)]
pub struct RunSection {
    /// The number of legs that have begun.
    pub legs: usize,
    pub seed: u64,
    pub digest: Digest,
    pub minds_lost_at: Option<u32>,
}

impl Section for RunSection {
    const NAME: &str = "run";
    const VERSION: u32 = 1;
}

#[derive(Default, Serialize, Deserialize)]
pub struct TallySection {
    /// This is no longer used, and is stored empty.
    pub missing_from_pilot: Vec<String>,
    pub calls: u64,
    pub tokens: u64,
    pub is_shared: bool,
    pub treated: BTreeMap<String, usize>,
    pub events: BTreeMap<String, u64>,
    pub metrics: Vec<StoredMetricTally>,
    pub questions: Vec<StoredQuestionTally>,
    pub focal_decisions: (u64, u64),
    pub scripted: BTreeMap<String, u64>,
    pub unjudged: BTreeMap<String, u64>,
    pub conversations: u64,
    pub turns: u64,
    pub voiced_turns: u64,
    pub could_voice: bool,
    pub stories: BTreeMap<String, (u64, u64)>,
    pub dialogues: Vec<StoredDialogue>,
}

impl Section for TallySection {
    const NAME: &str = "tally";
    const VERSION: u32 = 1;
}

/// The tick of each metric's latest value, by the metric's name.
#[derive(Default, Serialize, Deserialize)]
pub struct MetricTicksSection(pub BTreeMap<String, u32>);

impl Section for MetricTicksSection {
    const NAME: &str = "metric_ticks";
    const VERSION: u32 = 1;
}

#[derive(Default, Serialize, Deserialize)]
pub struct HealthSection {
    pub stuck: BTreeMap<(String, String), (u64, u64)>,
    pub picks: Vec<Vec<(u64, u64)>>,
    pub repeats: (u64, u64),
    pub latest_lines: Vec<String>,
}

impl Section for HealthSection {
    const NAME: &str = "health";
    const VERSION: u32 = 1;
}

#[derive(Default, Serialize, Deserialize)]
pub struct StoredMetricTally {
    pub name: String,
    pub first: Option<f64>,
    pub last: Option<f64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct StoredQuestionTally {
    pub name: String,
    pub decisions: u64,
    pub sources: Vec<(StoredSource, u64)>,
    pub audits: u64,
    pub student_error: Option<f64>,
    pub average_error: Option<f64>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum StoredSource {
    Model,
    Student,
    Rules,
    External,
    Fit,
}

#[derive(Default, Serialize, Deserialize)]
pub struct StoredDialogue {
    pub tick: u32,
    pub conversation: u64,
    pub turns: Vec<StoredTurn>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct StoredTurn {
    pub speaker: String,
    pub r#move: String,
    pub text: String,
}
