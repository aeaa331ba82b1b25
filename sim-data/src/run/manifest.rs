//! `manifest.json`: what a run is, and which of its files are committed. These types are a stored
//! format, so a new key needs a default.

use std::collections::BTreeMap;
use std::io::Write;
use std::num::NonZeroU32;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::disk::{FileRecord, MANIFEST};
use crate::stored::model::ModelRecord;
use crate::tables::definitions::TABLES;
use crate::tables::digest::Digest;
use crate::version::VERSION;
use crate::{Error, disk, version};

/// The version of the run folder's layout and columns.
const FORMAT: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunStatus {
    Running,
    Interrupted,
    Failed,
    Complete,
}

/// `world`, `mind` and `model` are those of the last leg.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    /// The version of populace that last ran it.
    pub populace: String,
    /// Each version that ran some of its ticks, in order.
    pub writers: Vec<WriterRecord>,
    pub status: RunStatus,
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
    /// The most that `model_tokens` may be at `ticks`.
    pub budget: Option<u64>,
    pub model_tokens: u64,
    pub digest: Digest,
    /// Those of the summary, as at the last snapshot.
    pub warnings: Vec<String>,
    /// Without it, checkpoints go by the clock.
    pub checkpoint_every: Option<NonZeroU32>,
    /// The run that it is a fork of.
    pub parent: Option<ParentRecord>,
    pub legs: Vec<Leg>,
    pub snapshots: Vec<FileRecord>,
    /// Empty until tick 0 is committed.
    pub tables: BTreeMap<String, TableRecord>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WriterRecord {
    /// It ran the ticks after this one.
    pub after: u32,
    pub populace: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ParentRecord {
    /// Its folder's name.
    pub name: String,
    /// The last tick that the two share, and the digest then.
    pub tick: u32,
    pub digest: Digest,
}

/// A stretch of a run with one world and one model. Its files are in `inputs/`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Leg {
    /// It runs the ticks after this one.
    pub after: u32,
    /// The tick that its budget was spread up to.
    pub budget_until: u32,
    /// The leg's budget in tokens, if that is what an earlier leg left and not its world's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<u64>,
    /// The run's tokens before it.
    pub tokens_before: u64,
    pub model: Option<ModelRecord>,
    /// The models of the groups that have one.
    pub group_models: BTreeMap<String, ModelRecord>,
    pub world: FileRecord,
    /// Those that it was given to start with.
    pub students: Option<FileRecord>,
    /// The people and the ties that its world reads.
    pub files: Vec<FileRecord>,
}

impl Leg {
    /// That of a group, or of the world's own mind.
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TableRecord {
    pub rows: u64,
    pub parts: Vec<FileRecord>,
}

impl Manifest {
    /// Of a run that has not begun, and has no leg.
    pub fn new(seed: u64, agents: usize) -> Self {
        Self {
            format: FORMAT,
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
            digest: Digest::default(),
            warnings: Vec::new(),
            checkpoint_every: None,
            parent: None,
            legs: Vec::new(),
            snapshots: Vec::new(),
            tables: BTreeMap::new(),
        }
    }

    /// Records that this version runs the ticks from here on.
    pub fn sign(&mut self) {
        let earlier = self.writers.iter().filter(|it| it.after < self.tick).count();
        self.writers.truncate(earlier.max(self.has_begun().into()));
        if self.writers.last().is_none_or(|last| last.populace != VERSION) {
            self.writers.push(WriterRecord { after: self.tick, populace: VERSION.into() });
        }
        self.populace = VERSION.into();
    }

    /// The version that ran a tick, unless it is this one.
    pub fn other_writer(&self, tick: u32) -> Option<&str> {
        let writer = self.writers.iter().rfind(|it| it.after < tick).or(self.writers.first())?;
        Some(writer.populace.as_str()).filter(|&it| it != VERSION)
    }

    /// Whether tick 0 is in the tables.
    pub fn has_begun(&self) -> bool {
        !self.tables.is_empty()
    }

    /// One that has been read has at least one.
    pub fn last_leg(&self) -> &Leg {
        &self.legs[self.legs.len() - 1]
    }

    pub fn parts(&self, table: &str) -> &[FileRecord] {
        self.tables.get(table).map_or(&[], |table| &table.parts)
    }

    pub(crate) fn read(run: &Path) -> Result<Self, Error> {
        let path = run.join(MANIFEST);
        let damaged = |problem: String| Error::unusable(&path, format!("is damaged: {problem}"));
        let manifest: Self = version::read_json(&path, FORMAT)?;
        manifest.flaw().map_or(Ok(manifest), |flaw| Err(damaged(flaw.into())))
    }

    pub(crate) fn write(&self, run: &Path) -> Result<(), Error> {
        let json = serde_json::to_string_pretty(self).map_err(Error::write(run))? + "\n";
        disk::replace(run, run, MANIFEST, |file| file.write_all(json.as_bytes())).map(drop)
    }

    /// What, if anything, no manifest of ours would say.
    fn flaw(&self) -> Option<&'static str> {
        let inputs = self.legs.iter().flat_map(Leg::inputs);
        let parts = self.tables.values().flat_map(|table| &table.parts);
        let mut files = inputs.chain(&self.snapshots).chain(parts);
        let is_plain =
            |record: &FileRecord| Path::new(&record.file).file_name() == Some(record.file.as_ref());
        let has_tables = self.tables.len() == TABLES.len()
            && TABLES.iter().all(|table| !self.parts(table).is_empty());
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
