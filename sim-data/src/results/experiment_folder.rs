//! Writes an experiment's folder. `design.json` is written last, so a folder that has it is fully
//! prepared.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use serde_json::Value;
use sim_core::{Call, CallResult};

use super::new_files::check_destination;
use crate::disk::files::file_names;
use crate::disk::held_folder::HeldFolder;
use crate::error::Error;
use crate::layout::{DESIGN, INPUTS, LOCK, SCRATCH, STUDENTS};
use crate::parquet_writer::write_parquet_file;
use crate::stored::design::{StoredCorrections, StoredDesign};
use crate::stored::file::write_students;
use crate::stored::minds::StudentsSection;
use crate::tables::builder::Columns;
use crate::tables::digest::Digest;
use crate::version;

const TEACHING: &str = "teaching.parquet";
const TEACHING_TOKENS: &str = "teaching_tokens.json";
const CORRECTIONS: &str = "corrected.json";

/// An experiment's folder. Its runs can be opened for writing only while it stays in its place.
pub struct ExperimentFolder {
    folder: Arc<HeldFolder>,
}

/// One outcome of one run.
pub struct OutcomeRow<'a> {
    pub arm: Option<&'a str>,
    /// The arm's name, with its point of the grid.
    pub label: &'a str,
    /// The value of each of the grid's keys.
    pub point: &'a [(String, Value)],
    pub seed: u64,
    pub outcome: &'a str,
    pub value: Option<f64>,
    pub status: &'a str,
    pub error: Option<&'a str>,
    pub digest: Option<Digest>,
    /// The run's folder, relative to the experiment's.
    pub run: &'a str,
}

impl OutcomeRow<'_> {
    fn grid_value(&self, index: usize) -> &Value {
        let (_, value) = &self.point[index];
        value
    }
}

impl ExperimentFolder {
    /// The name of the copy of the user's experiment file.
    pub const SOURCE: &str = "experiment.toml";
    /// The folder that holds the experiment's worlds.
    pub const WORLDS: &str = "worlds";

    pub fn is_experiment(path: &Path) -> bool {
        path.join(DESIGN).is_file()
    }

    /// Locks `path`, which must be new, empty or an experiment's folder. No other process can claim
    /// it until this value is dropped.
    pub fn claim(path: &Path) -> Result<Self, Error> {
        check_destination(path)?;
        let ours = [
            LOCK,
            SCRATCH,
            INPUTS,
            STUDENTS,
            TEACHING,
            TEACHING_TOKENS,
            Self::SOURCE,
            Self::WORLDS,
        ];
        let names = file_names(path);
        let is_begun = names.iter().any(|name| name == LOCK)
            && names.iter().all(|name| ours.contains(&name.as_str()));
        if path.is_file() || !(names.is_empty() || is_begun || Self::is_experiment(path)) {
            return Err(Error::unusable(
                path,
                "is neither empty nor an experiment's folder; choose another --out",
            ));
        }
        Ok(Self { folder: HeldFolder::create(path)?.locked()?.enclosing() })
    }

    /// Opens an experiment's folder to do one run, as other processes may too.
    pub fn shared(path: &Path) -> Result<Self, Error> {
        Self::read_design(path)?;
        Ok(Self { folder: HeldFolder::create(path)?.enclosing() })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Fails if the folder has been moved or deleted, so that its path may lead to another.
    pub fn check_in_place(&self) -> Result<(), Error> {
        self.folder.check_in_place()
    }

    /// Saves why a run failed in the file `name`, which may be in a subfolder, or removes that file.
    pub fn set_error(&self, name: &Path, error: Option<&str>) -> Result<(), Error> {
        let Some(error) = error else {
            self.folder.remove_file("", &name.to_string_lossy());
            return Ok(());
        };
        self.folder.check()?;
        let dir = &self.folder.dir;
        let saved = dir
            .create_dir_all(name.parent().unwrap_or(name))
            .and_then(|()| dir.write(name, format!("{error}\n")));
        saved.map_err(self.folder.write_error(name))
    }

    pub fn read_design(folder: &Path) -> Result<StoredDesign, Error> {
        let path = &folder.join(DESIGN);
        if !path.is_file() {
            return Err(Error::unusable(
                folder,
                format!("is not an experiment's folder: it has no {DESIGN}"),
            ));
        }
        version::read_json(path, StoredDesign::FORMAT)
    }

    pub fn save_design(&self, design: &StoredDesign) -> Result<(), Error> {
        let json = serde_json::to_string_pretty(design);
        self.save("", DESIGN, (json.map_err(Error::write(self.path()))? + "\n").as_bytes())
    }

    /// Reads the corrected runs' outcomes, if they are there and whole. They can be computed again.
    pub fn read_corrections(folder: &Path) -> Option<StoredCorrections> {
        serde_json::from_slice(&std::fs::read(folder.join(CORRECTIONS)).ok()?).ok()
    }

    pub fn save_corrections(&self, corrections: &StoredCorrections) -> Result<(), Error> {
        let json = serde_json::to_vec(corrections).map_err(Error::write(self.path()))?;
        self.save("", CORRECTIONS, &json)
    }

    /// Reads the tokens that servers have counted for teaching, also in attempts that failed.
    pub fn teaching_tokens(&self) -> u64 {
        let json = self.folder.dir.read(TEACHING_TOKENS).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or(0)
    }

    pub fn add_teaching_tokens(&self, tokens: u64) -> Result<(), Error> {
        let total = self.teaching_tokens().saturating_add(tokens);
        if tokens == 0 {
            Ok(())
        } else {
            self.save("", TEACHING_TOKENS, format!("{total}\n").as_bytes())
        }
    }

    /// Writes a file in the subfolder `within`, or in the folder itself if `within` is empty.
    pub fn save(&self, within: &str, name: &str, bytes: &[u8]) -> Result<(), Error> {
        self.folder.replace_file(within, name, |to| to.write_all(bytes)).map(drop)
    }

    /// Saves the students and the calls that taught them. Each call comes with the names of its
    /// model and its question.
    pub fn save_students(
        &self,
        students: &StudentsSection,
        calls: &[(String, String, Call)],
    ) -> Result<(), Error> {
        let rows = Columns::of(calls)
            .add("model", |(model, _, _)| model.as_str())
            .add("question", |(_, question, _)| question.as_str())
            .add("purpose", |(_, _, call)| call.purpose.name())
            .add("prompt", |(_, _, call)| call.exchange.prompt.as_str())
            .list("logprobs", |(_, _, call)| match &call.exchange.result {
                CallResult::Scores(scores) => Some(scores.iter().copied()),
                _ => None,
            })
            .add("tokens", |(_, _, call)| call.exchange.tokens);
        self.save_table(TEACHING, &rows.finish()?)?;
        self.folder.replace_file("", STUDENTS, |to| write_students(students, to)).map(drop)
    }

    /// Writes `outcomes.parquet`. Every row must have the same keys in its `point`.
    pub fn save_outcomes(&self, rows: &[OutcomeRow<'_>]) -> Result<(), Error> {
        let mut table = Columns::of(rows).add("arm", |row| row.arm);
        for (index, (key, _)) in rows.iter().take(1).flat_map(|row| row.point).enumerate() {
            let all = |has_type: fn(&Value) -> bool| {
                rows.iter().all(|row| has_type(row.grid_value(index)))
            };
            let text = |value: &Value| value.as_str().map_or(value.to_string(), String::from);
            table = match () {
                () if all(Value::is_i64) => table.add(key, |row| row.grid_value(index).as_i64()),
                () if all(Value::is_number) => table.add(key, |row| row.grid_value(index).as_f64()),
                () if all(Value::is_boolean) => {
                    table.add(key, |row| row.grid_value(index).as_bool())
                }
                () => table.add(key, |row| text(row.grid_value(index))),
            };
        }
        let table = table
            .add("label", |row| row.label)
            .add("seed", |row| row.seed as i64)
            .add("outcome", |row| row.outcome)
            .add("value", |row| row.value)
            .add("status", |row| row.status)
            .add("error", |row| row.error)
            .add("digest", |row| row.digest.map(String::from))
            .add("run", |row| row.run);
        self.save_table("outcomes.parquet", &table.finish()?)
    }

    fn save_table(&self, name: &str, rows: &RecordBatch) -> Result<(), Error> {
        self.folder.replace_file("", name, |to| write_parquet_file(rows, to)).map(drop)
    }
}

impl Drop for ExperimentFolder {
    fn drop(&mut self) {
        self.folder.remove_scratch();
    }
}
