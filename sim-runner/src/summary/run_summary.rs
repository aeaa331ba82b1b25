//! The summary of a run, as commands print it and as `--json` returns it.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use sim_core::Source;
use sim_data::{Digest, Manifest, RunStatus, ServerRecord};

/// The outcome of a run: its settings, its counts and its warnings.
#[derive(Debug, Serialize)]
pub struct RunSummary {
    pub out: String,
    pub world: String,
    pub status: RunStatus,
    /// Whether another process is writing the run.
    pub in_use: bool,
    /// The reason that the run failed, if it did.
    pub error: Option<String>,
    pub seed: u64,
    pub agents: usize,
    pub tick: u32,
    /// The tick that the run was asked to stop at.
    pub ticks: u32,
    pub mind: String,
    pub model: Option<String>,
    /// The models of the groups that have one.
    pub group_models: BTreeMap<String, String>,
    pub budget: Option<u64>,
    pub model_tokens: u64,
    /// What each served model's servers counted.
    pub servers: BTreeMap<String, ServerRecord>,
    /// The names of the run's tables.
    pub tables: Vec<&'static str>,
    pub digest: Digest,
    /// The time that the run took. A stored run does not record it.
    pub seconds: Option<f64>,
    pub events: BTreeMap<String, u64>,
    pub metrics: Vec<MetricSummary>,
    pub questions: Vec<QuestionSummary>,
    /// For each calibrated question, the mean total variation distance by which calibration moved
    /// the model's own answers to its panel.
    pub calibration: BTreeMap<String, f64>,
    /// Whether any model was calibrated as one that SFT trained on a world's choices.
    pub calibrated_as_sft: bool,
    pub conversations: u64,
    pub turns: u64,
    pub voiced_turns: u64,
    pub dialogues: Vec<Dialogue>,
    pub warnings: Vec<String>,
}

impl RunSummary {
    /// Makes a summary of what the manifest says, with every count empty.
    pub fn from_manifest(manifest: &Manifest, out: &Path) -> Self {
        Self {
            out: out.display().to_string(),
            world: manifest.world.clone(),
            status: manifest.status,
            in_use: false,
            error: manifest.error.clone(),
            seed: manifest.seed,
            agents: manifest.agents,
            tick: manifest.tick,
            ticks: manifest.ticks,
            mind: manifest.mind.clone(),
            model: manifest.model.as_ref().map(|model| model.reference.clone()),
            group_models: (manifest.last_leg().group_models.iter())
                .map(|(group, model)| (group.clone(), model.reference.clone()))
                .collect(),
            budget: manifest.budget,
            model_tokens: manifest.model_tokens,
            servers: manifest.servers.clone(),
            tables: manifest.table_names(),
            digest: manifest.digest,
            seconds: None,
            events: BTreeMap::new(),
            metrics: Vec::new(),
            questions: Vec::new(),
            calibration: manifest.calibration.clone(),
            calibrated_as_sft: manifest.calibrated_as_sft,
            conversations: 0,
            turns: 0,
            voiced_turns: 0,
            dialogues: Vec::new(),
            warnings: manifest.warnings.clone(),
        }
    }
}

/// A metric's value at tick 0, and its latest.
#[derive(Clone, Debug, Serialize)]
pub struct MetricSummary {
    pub name: String,
    pub first: Option<f64>,
    pub last: Option<f64>,
    /// The tick that `last` is from, since a metric need not be measured at every tick.
    pub last_tick: Option<u32>,
}

/// How often a question was asked, who answered it, and how its audits went.
#[derive(Clone, Debug, Default, Serialize)]
pub struct QuestionSummary {
    pub name: String,
    pub decisions: u64,
    /// The number of decisions that each source answered.
    pub sources: BTreeMap<Source, u64>,
    pub audits: u64,
    /// The student's mean error over the audits, if there were any.
    pub student_error: Option<f64>,
    /// The mean error of the model's average answer over the same audits.
    pub average_error: Option<f64>,
}

/// A voiced conversation, diary entry or story that the summary quotes.
#[derive(Clone, Debug, Serialize)]
pub struct Dialogue {
    pub tick: u32,
    pub conversation: u64,
    pub turns: Vec<DialogueTurn>,
}

#[derive(Clone, Debug, Serialize)]
pub struct DialogueTurn {
    pub speaker: String,
    pub r#move: String,
    pub text: String,
}
