//! Writing a run. The manifest is the commit point: files are closed and synced first, and then it
//! is replaced in one step. A file that it does not list was never committed.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use sim_core::Society;

use super::fork_files::inherit;
use super::manifest::{Leg, Manifest, RunStatus};
use super::parts::{LAST_PART, Parts};
use super::snapshot_thinning;
use super::stored_run::StoredRun;
use crate::disk::{
    FORKING, FileRecord, INPUTS, LOCK, Lock, MANIFEST, SCRATCH, SNAPSHOTS, STUDENTS, WORLD,
};
use crate::stored::file::{FileKind, write_students};
use crate::stored::minds::StudentsSection;
use crate::stored::sections::Sections;
use crate::tables::definitions::{TABLES, TickRows};
use crate::{Error, disk};

pub struct RunFolder {
    path: PathBuf,
    /// It includes what is recorded but not yet committed.
    manifest: Manifest,
    tables: Vec<Parts>,
    _lock: Lock,
}

/// A leg that is about to begin, with the contents of its files.
pub struct LegInputs {
    pub leg: Leg,
    pub world: String,
    /// Those that the world reads, by name. One name always stands for the same table.
    pub files: Vec<(String, Vec<u8>)>,
    pub students: Option<StudentsSection>,
}

impl RunFolder {
    /// Fails as [`create`](Self::create) would, and leaves nothing behind. It saves loading a model
    /// only to find that the run has nowhere to go.
    pub fn check(path: &Path) -> Result<(), Error> {
        let missing: Vec<&Path> =
            path.ancestors().take_while(|at| !at.as_os_str().is_empty() && !at.exists()).collect();
        let trial = path.join(format!("{SCRATCH}-{}", std::process::id()));
        let checked = make_room(path).and_then(|()| {
            fs::create_dir(&trial).and_then(|()| fs::remove_dir(&trial)).map_err(Error::write(path))
        });
        for created in missing {
            let _ = fs::remove_dir(created);
        }
        checked
    }

    /// `path` must be new or empty.
    pub fn create(path: &Path, manifest: Manifest, inputs: LegInputs) -> Result<Self, Error> {
        Self::start(path.into(), manifest, Some(inputs), claim(path)?)
    }

    /// Starts a fork with what its `parent` had by the tick of the `manifest`, which has the legs
    /// and the snapshot that it keeps. It is no run until it is [settled](Self::settle), so one that
    /// is killed before then cannot be resumed without its changes.
    pub fn branch(path: &Path, parent: &StoredRun, mut manifest: Manifest) -> Result<Self, Error> {
        let _lock = claim(path)?;
        fs::write(path.join(FORKING), "").map_err(Error::write(path))?;
        inherit(path, parent, &mut manifest)?;
        Ok(Self { tables: tables(path, &manifest), path: path.into(), manifest, _lock })
    }

    /// Commits a fork's start, once `describe` has said what it is to do.
    pub fn settle(
        mut self,
        describe: impl FnOnce(&mut Manifest),
        inputs: Option<LegInputs>,
    ) -> Result<Self, Error> {
        self.publish(None)?;
        describe(&mut self.manifest);
        Self::start(self.path, self.manifest, inputs, self._lock)
    }

    /// Empties the folder of a fork that was never settled, unless another process is making it.
    pub fn discard_branch(path: &Path) {
        if is_unsettled(&disk::file_names(path))
            && let Ok(_lock) = Lock::for_writing(path)
        {
            for folder in TABLES.into_iter().chain([INPUTS, SNAPSHOTS, SCRATCH]) {
                let _ = fs::remove_dir_all(path.join(folder));
            }
            [WORLD, FORKING, LOCK]
                .into_iter()
                .for_each(|file| drop(fs::remove_file(path.join(file))));
        }
    }

    /// Goes on writing a run that was opened for that. `manifest` is its own, with what the run is
    /// now asked to do. With `inputs`, a new leg begins.
    pub fn reopen(
        run: StoredRun,
        mut manifest: Manifest,
        inputs: Option<LegInputs>,
    ) -> Result<Self, Error> {
        (manifest.status, manifest.error) = (RunStatus::Running, None);
        for table in manifest.tables.values_mut() {
            let last = table.parts.pop_if(|part| part.file == LAST_PART);
            table.rows = table.rows.saturating_sub(last.and_then(|part| part.rows).unwrap_or(0));
        }
        Self::start(run.path, manifest, inputs, run.lock)
    }

    fn start(
        path: PathBuf,
        mut manifest: Manifest,
        inputs: Option<LegInputs>,
        lock: Lock,
    ) -> Result<Self, Error> {
        if let Some(LegInputs { mut leg, world, files, students }) = inputs {
            let keep = |name: String, bytes: &[u8]| {
                let file =
                    disk::replace(&path, &path.join(INPUTS), &name, |file| file.write_all(bytes))?;
                Ok::<_, Error>(file.record(name, manifest.tick))
            };
            let number = manifest.legs.len();
            leg.world = keep(format!("world-{number}.toml"), world.as_bytes())?;
            for (name, bytes) in files {
                let kept =
                    manifest.legs.iter().flat_map(|leg| &leg.files).find(|it| it.file == name);
                leg.files.push(kept.cloned().map_or_else(|| keep(name, &bytes), Ok)?);
            }
            if let Some(students) = students {
                let name = format!("students-{number}.bin");
                let file = disk::replace(&path, &path.join(INPUTS), &name, |to| {
                    write_students(&students, to)
                })?;
                leg.students = Some(file.record(name, manifest.tick));
            }
            disk::replace(&path, &path, WORLD, |file| file.write_all(world.as_bytes()))?;
            manifest.legs.push(leg);
        }
        manifest.write(&path)?;
        sweep(&path, &manifest);
        let _ = fs::remove_file(path.join(FORKING));
        Ok(Self { tables: tables(&path, &manifest), path, manifest, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Adds a tick's rows. They can be read after the next commit.
    pub fn record(&mut self, rows: TickRows) -> Result<(), Error> {
        self.append(&rows)?;
        (self.manifest.tick, self.manifest.digest) = (rows.tick, rows.digest);
        self.manifest.model_tokens += rows.model_tokens;
        Ok(())
    }

    /// Saves the state at the last recorded tick, and what the user should know of the run so far.
    /// They count from the next commit.
    pub fn snapshot(&mut self, state: &Sections, warnings: Vec<String>) -> Result<(), Error> {
        self.manifest.warnings = warnings;
        let Manifest { tick, snapshots, .. } = &mut self.manifest;
        // The state at tick 0 comes from the seed.
        if *tick > snapshots.last().map_or(0, |last| last.tick) {
            let (name, folder) = (format!("tick-{tick:09}.bin"), self.path.join(SNAPSHOTS));
            let file = disk::replace(&self.path, &folder, &name, |to| {
                FileKind::Snapshot.write(state, to)
            })?;
            snapshots.push(file.record(name, *tick));
            snapshot_thinning::thin(snapshots);
        }
        Ok(())
    }

    /// Replaces the copy of the world that users read.
    pub fn save_world(&self, text: &str) -> Result<(), Error> {
        disk::replace(&self.path, &self.path, WORLD, |to| to.write_all(text.as_bytes())).map(drop)
    }

    /// As [`StoredRun::strays`].
    pub fn strays(&self) -> Vec<String> {
        super::stored_run::strays(&self.path, &self.manifest)
    }

    pub fn save_students(&self, students: &StudentsSection) -> Result<(), Error> {
        let path = &self.path;
        disk::replace(path, path, STUDENTS, |to| write_students(students, to)).map(drop)
    }

    pub fn commit(&mut self) -> Result<(), Error> {
        self.publish(None)?;
        self.manifest.write(&self.path)?;
        sweep_folder(&self.path.join(SNAPSHOTS), &self.manifest.snapshots, "tick-", ".bin");
        Ok(())
    }

    /// Commits what is recorded, as the run's end. `society` is the state at the last recorded
    /// tick, unless a later tick broke off part-way; it gives `states` and `ties` their last sample.
    pub fn finish(
        &mut self,
        society: Option<&Society>,
        status: RunStatus,
        error: Option<String>,
    ) -> Result<(), Error> {
        self.publish(None)?;
        let tick = self.manifest.tick;
        let is_sampled = self.manifest.parts("states").last().is_some_and(|last| last.tick == tick);
        if let Some(society) = society.filter(|_| !is_sampled) {
            self.append(&TickRows::sample(tick, society)?)?;
            self.publish(Some(LAST_PART))?;
        }
        (self.manifest.status, self.manifest.error) = (status, error);
        self.commit()?;
        let _ = fs::remove_dir(self.path.join(SCRATCH));
        Ok(())
    }

    /// After a failure to write: drops all that is not committed, which may free the room to say so
    /// in the manifest.
    pub fn abandon(mut self, error: String) {
        self.tables.clear();
        if let Ok(mut committed) = Manifest::read(&self.path) {
            sweep(&self.path, &committed);
            (committed.status, committed.error) = (RunStatus::Failed, Some(error));
            let _ = committed.write(&self.path);
        }
    }

    fn append(&mut self, rows: &TickRows) -> Result<(), Error> {
        let tables = self.tables.par_iter_mut().zip(&rows.tables).with_max_len(1);
        tables.try_for_each(|(table, batch)| table.append(rows.tick, batch))
    }

    /// Every part is sealed before any is moved, so readers see the tables out of step only briefly.
    fn publish(&mut self, name: Option<&str>) -> Result<(), Error> {
        self.tables.par_iter_mut().with_max_len(1).try_for_each(Parts::seal)?;
        for (table, parts) in TABLES.iter().zip(&mut self.tables) {
            parts.publish(name)?;
            self.manifest.tables.insert((*table).into(), parts.record.clone());
        }
        Ok(())
    }
}

fn tables(run: &Path, manifest: &Manifest) -> Vec<Parts> {
    let record = |table: &str| manifest.tables.get(table).cloned().unwrap_or_default();
    TABLES.iter().map(|table| Parts::new(run, table, record(table))).collect()
}

fn claim(path: &Path) -> Result<Lock, Error> {
    make_room(path)?;
    let lock = Lock::for_writing(path)?;
    // Another process may have begun and ended a run here in between.
    make_room(path).map(|()| lock)
}

fn is_unsettled(names: &[String]) -> bool {
    names.iter().any(|name| name == FORKING) && !names.iter().any(|name| name == MANIFEST)
}

/// Creates the folder, and fails if it holds more than the start of a run that never had a manifest.
fn make_room(path: &Path) -> Result<(), Error> {
    let names = disk::file_names(path);
    let was_claimed = names.iter().any(|name| name == LOCK);
    let is_leftover = |name: &String| {
        name.starts_with(SCRATCH)
            || was_claimed && [LOCK, INPUTS, WORLD].contains(&name.as_str())
            || is_unsettled(&names) && (TABLES.contains(&name.as_str()) || name == SNAPSHOTS)
    };
    if path.is_file() || !names.iter().all(is_leftover) {
        return Err(Error::Exists(path.into()));
    }
    fs::create_dir_all(path).map_err(Error::write(path))
}

/// Removes what a commit that broke off left behind.
fn sweep(run: &Path, manifest: &Manifest) {
    sweep_folder(&run.join(SCRATCH), &[], "", "");
    sweep_folder(&run.join(SNAPSHOTS), &manifest.snapshots, "tick-", ".bin");
    for table in TABLES {
        sweep_folder(&run.join(table), manifest.parts(table), "part-", ".parquet");
    }
}

/// Removes the files that are not `listed`, and have a name of ours: `start`, a number, and `end`.
fn sweep_folder(folder: &Path, listed: &[FileRecord], start: &str, end: &str) {
    for name in super::stored_run::unlisted(folder, listed) {
        let middle = name.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
        if start.is_empty() || name == LAST_PART || middle.is_some_and(|m| m.parse::<u64>().is_ok())
        {
            let _ = fs::remove_file(folder.join(name));
        }
    }
}
