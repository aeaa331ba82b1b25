//! An experiment's folder. `design.json` is written last, so a folder that has it is whole.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use serde::Serialize;
use serde_json::Value;
use sim_core::{Call, CallResult};

use crate::disk::{DESIGN, INPUTS, LOCK, Lock, SCRATCH, STUDENTS};
use crate::run::parts;
use crate::stored::design::StoredDesign;
use crate::stored::file::write_students;
use crate::stored::minds::StudentsSection;
use crate::tables::builder::Columns;
use crate::tables::digest::Digest;
use crate::{Error, disk, version};

const TEACHING: &str = "teaching.parquet";
const FORMAT: u32 = 1;

pub struct ExperimentFolder {
    path: PathBuf,
    _lock: Lock,
}

/// One outcome of one run.
pub struct OutcomeRow<'a> {
    pub arm: Option<&'a str>,
    /// With its point of the grid.
    pub label: &'a str,
    /// Each of the grid's keys, with its value.
    pub point: &'a [(String, Value)],
    pub seed: u64,
    pub outcome: &'a str,
    pub value: Option<f64>,
    pub status: &'a str,
    pub error: Option<&'a str>,
    pub digest: Option<Digest>,
    /// Its folder, within the experiment's.
    pub run: &'a str,
}

impl ExperimentFolder {
    /// The file as it was written.
    pub const SOURCE: &str = "experiment.toml";
    pub const WORLDS: &str = "worlds";

    pub fn is_experiment(path: &Path) -> bool {
        path.join(DESIGN).is_file()
    }

    /// `path` must be new, empty or an experiment's. No other process can claim it meanwhile.
    pub fn claim(path: &Path) -> Result<Self, Error> {
        disk::check_destination(path)?;
        let ours = [LOCK, SCRATCH, INPUTS, STUDENTS, TEACHING, Self::SOURCE, Self::WORLDS];
        let names = disk::file_names(path);
        let is_begun =
            names.iter().any(|it| it == LOCK) && names.iter().all(|it| ours.contains(&&**it));
        if path.is_file() || !(names.is_empty() || is_begun || Self::is_experiment(path)) {
            return Err(Error::unusable(
                path,
                "is neither empty nor an experiment's folder; choose another --out",
            ));
        }
        fs::create_dir_all(path).map_err(Error::write(path))?;
        Ok(Self { path: path.into(), _lock: Lock::for_writing(path)? })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn read_design(folder: &Path) -> Result<StoredDesign, Error> {
        let path = &folder.join(DESIGN);
        if !path.is_file() {
            return Err(Error::unusable(
                folder,
                format!("is not an experiment's folder: it has no {DESIGN}"),
            ));
        }
        version::read_json(path, FORMAT)
    }

    pub fn save_design(&self, design: &StoredDesign) -> Result<(), Error> {
        #[derive(Serialize)]
        struct Versioned<'a> {
            format: u32,
            #[serde(flatten)]
            design: &'a StoredDesign,
        }
        let json = serde_json::to_string_pretty(&Versioned { format: FORMAT, design });
        self.save("", DESIGN, (json.map_err(Error::write(&self.path))? + "\n").as_bytes())
    }

    /// `within` is a folder of its own, or empty.
    pub fn save(&self, within: &str, name: &str, bytes: &[u8]) -> Result<(), Error> {
        disk::replace(&self.path, &self.path.join(within), name, |to| to.write_all(bytes)).map(drop)
    }

    /// With the calls that taught them, each with its model's name and its question's.
    pub fn save_students(
        &self,
        students: &StudentsSection,
        calls: &[(String, String, Call)],
    ) -> Result<(), Error> {
        let rows = Columns::of(calls)
            .add("model", |it| it.0.as_str())
            .add("question", |it| it.1.as_str())
            .add("purpose", |it| it.2.purpose.name())
            .add("prompt", |it| it.2.exchange.prompt.as_str())
            .list("logprobs", |it| match &it.2.exchange.result {
                CallResult::Scores(scores) => Some(scores.iter().copied()),
                CallResult::Text { .. } => None,
            })
            .add("tokens", |it| it.2.exchange.tokens);
        self.save_table(TEACHING, &rows.finish()?)?;
        disk::replace(&self.path, &self.path, STUDENTS, |to| write_students(students, to)).map(drop)
    }

    /// All the rows have the same keys in their points.
    pub fn save_outcomes(&self, rows: &[OutcomeRow<'_>]) -> Result<(), Error> {
        let mut table = Columns::of(rows).add("arm", |row| row.arm);
        for (at, (key, _)) in rows.iter().take(1).flat_map(|row| row.point).enumerate() {
            let all = |is: fn(&Value) -> bool| rows.iter().all(|row| is(&row.point[at].1));
            let text = |value: &Value| value.as_str().map_or(value.to_string(), String::from);
            table = match () {
                () if all(Value::is_i64) => table.add(key, |row| row.point[at].1.as_i64()),
                () if all(Value::is_number) => table.add(key, |row| row.point[at].1.as_f64()),
                () if all(Value::is_boolean) => table.add(key, |row| row.point[at].1.as_bool()),
                () => table.add(key, |row| text(&row.point[at].1)),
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
        disk::replace(&self.path, &self.path, name, |to| parts::write_whole(rows, to)).map(drop)
    }
}

impl Drop for ExperimentFolder {
    fn drop(&mut self) {
        let _ = fs::remove_dir(self.path.join(SCRATCH));
    }
}
