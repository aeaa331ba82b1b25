//! Reads and writes `manifest.json`, which says what a run is and which of its files are committed.
//! These types are a stored format, so a new key needs a default.

use std::collections::BTreeMap;
use std::io::Write;
use std::num::NonZeroU32;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::disk::checksum::FileRecord;
use crate::disk::held_folder::HeldFolder;
use crate::error::Error;
use crate::layout::MANIFEST;
use crate::stored::model_record::ModelRecord;
use crate::stored::server_record::ServerRecord;
use crate::tables::definitions::{COMMON_TABLES, PLACE_TABLES, TABLES};
use crate::tables::digest::Digest;
use crate::version;
use crate::version::VERSION;

/// The version of the run folder's layout and columns. Since format 2, `agents` has nulls and
/// `sampled`, `calls` has `vector`, and a world may have places.
const FORMAT: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunStatus {
    Running,
    Interrupted,
    Failed,
    Complete,
}

/// The description of a run. `world`, `mind` and `model` are those of its last leg.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    /// The version of populace that last wrote to the run.
    pub populace: String,
    /// Each version that ran some of its ticks, in order.
    pub writers: Vec<WriterRecord>,
    pub status: RunStatus,
    /// The reason that the run failed, if it did.
    pub error: Option<String>,
    pub world: String,
    pub seed: u64,
    pub agents: usize,
    /// The last tick whose rows are in the tables.
    pub tick: u32,
    /// The tick that the run was asked to stop at.
    pub ticks: u32,
    pub mind: String,
    pub model: Option<ModelRecord>,
    /// The most that `model_tokens` may be at `ticks`.
    pub budget: Option<u64>,
    pub model_tokens: u64,
    /// What each served model's servers counted for this run, and not for any parent.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub servers: BTreeMap<String, ServerRecord>,
    pub digest: Digest,
    /// The summary's warnings, as of the last snapshot.
    pub warnings: Vec<String>,
    /// How far calibration moved the model's own answers to each question, as of the last snapshot.
    #[serde(default)]
    pub calibration: BTreeMap<String, f64>,
    /// Whether any model was calibrated as one that SFT trained on a world's choices.
    #[serde(default)]
    pub calibrated_as_sft: bool,
    /// The number of ticks between checkpoints. Without it, the elapsed time decides.
    pub checkpoint_every: Option<NonZeroU32>,
    /// The run that this one was forked from.
    pub parent: Option<ParentRecord>,
    pub legs: Vec<Leg>,
    pub snapshots: Vec<FileRecord>,
    /// Each table's parts, by the table's name. The map is empty until tick 0 is committed.
    pub tables: BTreeMap<String, TableRecord>,
}

/// A version of populace that ran some of a run's ticks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WriterRecord {
    /// The version ran the ticks after this one.
    pub after: u32,
    pub populace: String,
}

/// The run that a fork was made from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ParentRecord {
    /// The name of the parent's folder.
    pub name: String,
    /// The last tick that the two runs share.
    pub tick: u32,
    /// The digest at that tick.
    pub digest: Digest,
}

/// A stretch of a run with one world and one model. Its files are in `inputs/`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Leg {
    /// The leg runs the ticks after this one.
    pub after: u32,
    /// The last of the ticks that the leg's budget was spread over.
    pub budget_until: u32,
    /// The tokens for each `hybrid` mind, if the leg has the rest of an earlier leg's budget.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inherited_budget: Option<u64>,
    /// The tokens that the run had spent before this leg.
    pub tokens_before: u64,
    pub model: Option<ModelRecord>,
    /// The models of the groups that have one.
    pub group_models: BTreeMap<String, ModelRecord>,
    pub world: FileRecord,
    /// The students that the leg was given to start with.
    pub students: Option<FileRecord>,
    /// The files of people and ties that the leg's world reads.
    pub files: Vec<FileRecord>,
}

impl Leg {
    /// Returns the model of a group or, for `None`, of the world's own mind.
    pub fn model_of(&self, group: Option<&String>) -> Option<&ModelRecord> {
        group.map_or(self.model.as_ref(), |group| self.group_models.get(group))
    }

    pub fn models(&self) -> impl Iterator<Item = &ModelRecord> {
        self.model.iter().chain(self.group_models.values())
    }

    pub(crate) fn inputs(&self) -> impl Iterator<Item = &FileRecord> {
        self.students.iter().chain([&self.world]).chain(&self.files)
    }
}

/// The manifest's record of one table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TableRecord {
    pub rows: u64,
    pub parts: Vec<FileRecord>,
}

impl Manifest {
    /// Makes the manifest of a run that has not begun, and has no leg.
    pub fn new(seed: u64, agents: usize, is_first_format: bool) -> Self {
        Self {
            format: if is_first_format { 1 } else { FORMAT },
            populace: VERSION.into(),
            writers: Vec::new(),
            status: RunStatus::Running,
            error: None,
            world: String::new(),
            seed,
            agents,
            tick: 0,
            ticks: 0,
            mind: String::new(),
            model: None,
            budget: None,
            model_tokens: 0,
            servers: BTreeMap::new(),
            digest: Digest::default(),
            warnings: Vec::new(),
            calibration: BTreeMap::new(),
            calibrated_as_sft: false,
            checkpoint_every: None,
            parent: None,
            legs: Vec::new(),
            snapshots: Vec::new(),
            tables: BTreeMap::new(),
        }
    }

    /// Returns whether the run has the format of populace 0.1. A run keeps its format.
    pub fn is_first_format(&self) -> bool {
        self.format == 1
    }

    /// Records that this version runs the ticks from here on.
    pub fn record_writer(&mut self) {
        let earlier = self.writers.iter().filter(|writer| writer.after < self.tick).count();
        self.writers.truncate(earlier.max(self.has_begun().into()));
        if self.writers.last().is_none_or(|last| last.populace != VERSION) {
            self.writers.push(WriterRecord { after: self.tick, populace: VERSION.into() });
        }
        self.populace = VERSION.into();
    }

    /// Returns the version that ran a tick, unless that is this version.
    pub fn other_version_at(&self, tick: u32) -> Option<&str> {
        let writer =
            self.writers.iter().rfind(|writer| writer.after < tick).or(self.writers.first())?;
        Some(writer.populace.as_str()).filter(|&version| version != VERSION)
    }

    /// Returns whether tick 0 is in the tables.
    pub fn has_begun(&self) -> bool {
        !self.tables.is_empty()
    }

    /// Returns the latest leg. A manifest that was read from disk always has one.
    pub fn last_leg(&self) -> &Leg {
        &self.legs[self.legs.len() - 1]
    }

    /// Returns the names of the tables that the run has, in their usual order.
    pub fn table_names(&self) -> Vec<&'static str> {
        let has_places = TABLES[PLACE_TABLES].iter().any(|&name| self.tables.contains_key(name));
        let is_there = |&(index, name): &(usize, &str)| {
            index < COMMON_TABLES
                || has_places && PLACE_TABLES.contains(&index)
                || self.tables.contains_key(name)
        };
        TABLES.into_iter().enumerate().filter(is_there).map(|(_, name)| name).collect()
    }

    pub fn parts(&self, table: &str) -> &[FileRecord] {
        self.tables.get(table).map_or(&[], |table| &table.parts)
    }

    pub(crate) fn read(run: &Path) -> Result<Self, Error> {
        let path = run.join(MANIFEST);
        let damaged = |problem: String| Error::unusable(&path, format!("is damaged: {problem}"));
        let manifest: Self = version::read_json(&path, FORMAT)?;
        manifest.inconsistency().map_or(Ok(manifest), |problem| Err(damaged(problem.into())))
    }

    pub(crate) fn write(&self, run: &HeldFolder) -> Result<(), Error> {
        let json = serde_json::to_string_pretty(self).map_err(Error::write(run.path()))? + "\n";
        run.replace_file("", MANIFEST, |file| file.write_all(json.as_bytes())).map(drop)
    }

    /// Describes anything in the manifest that populace would never have written.
    fn inconsistency(&self) -> Option<&'static str> {
        let inputs = self.legs.iter().flat_map(Leg::inputs);
        let parts = self.tables.values().flat_map(|table| &table.parts);
        let mut files = inputs.chain(&self.snapshots).chain(parts);
        let is_plain =
            |record: &FileRecord| Path::new(&record.file).file_name() == Some(record.file.as_ref());
        let has_tables = self.table_names().len() == self.tables.len()
            && self.table_names().iter().all(|table| !self.parts(table).is_empty());
        let legs_follow = self.legs.first().is_some_and(|first| first.after == 0)
            && self.legs.is_sorted_by_key(|leg| leg.after)
            && self.legs.iter().all(|leg| leg.after <= leg.budget_until);
        if !files.all(|record| is_plain(record) && record.tick <= self.tick) {
            Some("it lists a file that is outside the run, or later than its `tick`")
        } else if !has_tables && (self.has_begun() || self.tick > 0) {
            Some("it lacks a table")
        } else if !legs_follow
            || self.legs.last()?.after > self.tick
            || self.tick > self.ticks
            || !self.snapshots.is_sorted_by(|a, b| a.tick < b.tick)
        {
            Some("its ticks are out of order")
        } else {
            None
        }
    }
}
