//! `manifest.json`: what a run is, and how far its tables are complete.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The version of the run folder's layout and columns.
const FORMAT: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Running,
    Interrupted,
    Failed,
    Complete,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelRecord {
    pub reference: String,
    pub sha256: String,
    pub parameters: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    /// The version of populace that wrote it.
    pub populace: String,
    pub status: Status,
    /// Why it failed.
    pub error: Option<String>,
    pub world: String,
    pub seed: u64,
    pub agents: usize,
    /// The last tick whose rows are in the tables.
    pub tick: u32,
    /// The tick that it was asked to stop at.
    pub ticks: u32,
    pub mind: String,
    pub model: Option<ModelRecord>,
    pub budget: Option<u64>,
    pub model_tokens: u64,
    pub digest: String,
    pub tables: BTreeMap<String, TableRecord>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TableRecord {
    pub rows: u64,
    pub parts: Vec<String>,
}

impl Manifest {
    /// Of a run that has not begun, and has no model.
    pub fn new(world: &str, seed: u64, agents: usize, ticks: u32, mind: &str) -> Self {
        Self {
            format: FORMAT,
            populace: env!("CARGO_PKG_VERSION").into(),
            status: Status::Running,
            error: None,
            world: world.into(),
            seed,
            agents,
            tick: 0,
            ticks,
            mind: mind.into(),
            model: None,
            budget: None,
            model_tokens: 0,
            digest: String::new(),
            tables: BTreeMap::new(),
        }
    }
}
