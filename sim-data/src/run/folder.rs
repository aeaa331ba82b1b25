//! Writes a run's folder. The manifest is the commit point: files are closed and synced first, and
//! then the manifest is replaced in one step. A file that it does not list was never committed.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use sim_core::Society;

use super::fork_files::copy_from_parent;
use super::manifest::{Leg, Manifest, RunStatus};
use super::parts::PartWriter;
use super::snapshot_thinning;
use super::stored_run::{StoredRun, stray_file_warnings, unlisted};
use crate::disk::checksum::FileRecord;
use crate::disk::files::{file_names, replace_file};
use crate::disk::lock::FolderLock;
use crate::error::Error;
use crate::layout::{
    FORKING, INPUTS, LAST_PART, LOCK, MANIFEST, SCRATCH, SNAPSHOTS, STUDENTS, WORLD,
};
use crate::stored::Sections;
use crate::stored::file::{FileKind, write_students};
use crate::stored::minds::StudentsSection;
use crate::tables::definitions::{TABLES, TickRows};

/// A run's folder, locked for writing.
pub struct RunFolder {
    path: PathBuf,
    /// The manifest, including what has been added but not yet committed.
    manifest: Manifest,
    tables: Vec<PartWriter>,
    _lock: FolderLock,
}

/// A leg that is about to begin, with the contents of its files.
pub struct LegInputs {
    pub leg: Leg,
    pub world: String,
    /// The files that the world reads, by name. Files with the same name have the same contents.
    pub files: Vec<(String, Vec<u8>)>,
    pub students: Option<StudentsSection>,
}

impl RunFolder {
    /// Fails if [`create`](Self::create) would, and leaves nothing behind. It saves loading a model
    /// for a run that has nowhere to go.
    pub fn check(path: &Path) -> Result<(), Error> {
        let missing: Vec<&Path> = path
            .ancestors()
            .take_while(|folder| !folder.as_os_str().is_empty() && !folder.exists())
            .collect();
        let trial = path.join(format!("{SCRATCH}-{}", std::process::id()));
        let checked = make_room(path).and_then(|()| {
            fs::create_dir(&trial).and_then(|()| fs::remove_dir(&trial)).map_err(Error::write(path))
        });
        for created in missing {
            let _ = fs::remove_dir(created);
        }
        checked
    }

    /// Starts a new run in `path`, which must be new or empty.
    pub fn create(path: &Path, manifest: Manifest, inputs: LegInputs) -> Result<Self, Error> {
        Self::start(path.into(), manifest, Some(inputs), claim(path)?)
    }

    /// Starts a fork with copies of the `parent`'s files up to the tick of `manifest`, which lists
    /// the legs and the snapshot to keep. The folder is not a run until
    /// [`commit_fork`](Self::commit_fork), so a fork that is killed earlier cannot be resumed
    /// without its changes.
    pub fn begin_fork(
        path: &Path,
        parent: &StoredRun,
        mut manifest: Manifest,
    ) -> Result<Self, Error> {
        let _lock = claim(path)?;
        fs::write(path.join(FORKING), "").map_err(Error::write(path))?;
        copy_from_parent(path, parent, &mut manifest)?;
        Ok(Self { tables: part_writers(path, &manifest), path: path.into(), manifest, _lock })
    }

    /// Commits a fork's start, after `update` has written the fork's own settings into the
    /// manifest.
    pub fn commit_fork(
        mut self,
        update: impl FnOnce(&mut Manifest),
        inputs: Option<LegInputs>,
    ) -> Result<Self, Error> {
        self.publish(None)?;
        update(&mut self.manifest);
        Self::start(self.path, self.manifest, inputs, self._lock)
    }

    /// Empties the folder of a fork that was never committed, unless another process is making it.
    pub fn discard_fork(path: &Path) {
        if is_uncommitted_fork(&file_names(path))
            && let Ok(_lock) = FolderLock::for_writing(path)
        {
            for folder in TABLES.into_iter().chain([INPUTS, SNAPSHOTS, SCRATCH]) {
                let _ = fs::remove_dir_all(path.join(folder));
            }
            [WORLD, FORKING, LOCK]
                .into_iter()
                .for_each(|file| drop(fs::remove_file(path.join(file))));
        }
    }

    /// Continues a run that was opened for writing. `manifest` is the run's own, updated with what
    /// it is now asked to do. With `inputs`, a new leg begins.
    pub fn reopen(
        run: StoredRun,
        mut manifest: Manifest,
        inputs: Option<LegInputs>,
    ) -> Result<Self, Error> {
        manifest.status = RunStatus::Running;
        manifest.error = None;
        for table in manifest.tables.values_mut() {
            let last = table.parts.pop_if(|part| part.file == LAST_PART);
            table.rows = table.rows.saturating_sub(last.and_then(|part| part.rows).unwrap_or(0));
        }
        Self::start(run.path, manifest, inputs, run.lock)
    }

    /// Saves a new leg's inputs, if there are any, and commits the manifest.
    fn start(
        path: PathBuf,
        mut manifest: Manifest,
        inputs: Option<LegInputs>,
        lock: FolderLock,
    ) -> Result<Self, Error> {
        if let Some(LegInputs { mut leg, world, files, students }) = inputs {
            let keep = |name: String, bytes: &[u8]| {
                let file =
                    replace_file(&path, &path.join(INPUTS), &name, |file| file.write_all(bytes))?;
                Ok::<_, Error>(file.record(name, manifest.tick))
            };
            let number = manifest.legs.len();
            leg.world = keep(format!("world-{number}.toml"), world.as_bytes())?;
            for (name, bytes) in files {
                let kept = manifest
                    .legs
                    .iter()
                    .flat_map(|leg| &leg.files)
                    .find(|record| record.file == name);
                leg.files.push(kept.cloned().map_or_else(|| keep(name, &bytes), Ok)?);
            }
            if let Some(students) = students {
                let name = format!("students-{number}.bin");
                let file = replace_file(&path, &path.join(INPUTS), &name, |to| {
                    write_students(&students, to)
                })?;
                leg.students = Some(file.record(name, manifest.tick));
            }
            replace_file(&path, &path, WORLD, |file| file.write_all(world.as_bytes()))?;
            manifest.legs.push(leg);
        }
        manifest.write(&path)?;
        remove_uncommitted(&path, &manifest);
        let _ = fs::remove_file(path.join(FORKING));
        Ok(Self { tables: part_writers(&path, &manifest), path, manifest, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Adds a tick's rows. They can be read after the next commit.
    pub fn add_tick(&mut self, rows: TickRows) -> Result<(), Error> {
        self.append(&rows)?;
        self.manifest.tick = rows.tick;
        self.manifest.digest = rows.digest;
        self.manifest.model_tokens += rows.model_tokens;
        Ok(())
    }

    /// Saves the state at the last added tick, and the run's warnings so far. Both take effect at
    /// the next commit.
    pub fn save_snapshot(&mut self, state: &Sections, warnings: Vec<String>) -> Result<(), Error> {
        self.manifest.warnings = warnings;
        let Manifest { tick, snapshots, writers, .. } = &mut self.manifest;
        // The state at tick 0 comes from the seed.
        if *tick > snapshots.last().map_or(0, |last| last.tick) {
            let name = format!("tick-{tick:09}.bin");
            let folder = self.path.join(SNAPSHOTS);
            let file =
                replace_file(&self.path, &folder, &name, |to| FileKind::Snapshot.write(state, to))?;
            snapshots.push(file.record(name, *tick));
            // Where another version took over, it may not be able to compute the state again.
            let handovers: Vec<_> = writers.iter().map(|writer| writer.after).collect();
            snapshot_thinning::thin(snapshots, &handovers);
        }
        Ok(())
    }

    /// Replaces the copy of the world that users read.
    pub fn save_world(&self, text: &str) -> Result<(), Error> {
        replace_file(&self.path, &self.path, WORLD, |to| to.write_all(text.as_bytes())).map(drop)
    }

    /// Returns a warning for each unlisted file that readers would mistake for a part.
    pub fn stray_file_warnings(&self) -> Vec<String> {
        stray_file_warnings(&self.path, &self.manifest)
    }

    pub fn save_students(&self, students: &StudentsSection) -> Result<(), Error> {
        let path = &self.path;
        replace_file(path, path, STUDENTS, |to| write_students(students, to)).map(drop)
    }

    /// Makes all that has been added a part of the run, and removes the snapshots that it no longer
    /// keeps.
    pub fn commit(&mut self) -> Result<(), Error> {
        self.publish(None)?;
        self.manifest.write(&self.path)?;
        remove_unlisted(&self.path.join(SNAPSHOTS), &self.manifest.snapshots, "tick-", ".bin");
        Ok(())
    }

    /// Commits what has been added, and ends the run. `society` gives `states` and `ties` their
    /// last sample. It is the state at the last added tick, or `None` if a later tick stopped
    /// part-way.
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
        self.manifest.status = status;
        self.manifest.error = error;
        self.commit()?;
        let _ = fs::remove_dir(self.path.join(SCRATCH));
        Ok(())
    }

    /// Gives up after a failure to write. Removing the uncommitted files may free enough space to
    /// record the error in the manifest.
    pub fn abandon(mut self, error: String) {
        self.tables.clear();
        if let Ok(mut committed) = Manifest::read(&self.path) {
            remove_uncommitted(&self.path, &committed);
            committed.status = RunStatus::Failed;
            committed.error = Some(error);
            let _ = committed.write(&self.path);
        }
    }

    fn append(&mut self, rows: &TickRows) -> Result<(), Error> {
        let tables = self.tables.par_iter_mut().zip(&rows.tables).with_max_len(1);
        tables.try_for_each(|(table, batch)| table.append(rows.tick, batch))
    }

    /// Moves the open parts into their tables. Every part is sealed before any is moved, so readers
    /// see the tables out of step only briefly.
    fn publish(&mut self, name: Option<&str>) -> Result<(), Error> {
        self.tables.par_iter_mut().with_max_len(1).try_for_each(PartWriter::seal)?;
        for (table, parts) in TABLES.iter().zip(&mut self.tables) {
            parts.publish(name)?;
            self.manifest.tables.insert((*table).into(), parts.record.clone());
        }
        Ok(())
    }
}

fn part_writers(run: &Path, manifest: &Manifest) -> Vec<PartWriter> {
    let record = |table: &str| manifest.tables.get(table).cloned().unwrap_or_default();
    TABLES.iter().map(|table| PartWriter::new(run, table, record(table))).collect()
}

/// Creates and locks the folder of a new run.
fn claim(path: &Path) -> Result<FolderLock, Error> {
    make_room(path)?;
    let lock = FolderLock::for_writing(path)?;
    // Another process may have begun and ended a run here in between.
    make_room(path).map(|()| lock)
}

fn is_uncommitted_fork(names: &[String]) -> bool {
    names.iter().any(|name| name == FORKING) && !names.iter().any(|name| name == MANIFEST)
}

/// Creates the folder. Fails if it holds anything but the remains of a run that never had a
/// manifest.
fn make_room(path: &Path) -> Result<(), Error> {
    let names = file_names(path);
    let was_claimed = names.iter().any(|name| name == LOCK);
    let is_leftover = |name: &String| {
        name.starts_with(SCRATCH)
            || was_claimed && [LOCK, INPUTS, WORLD].contains(&name.as_str())
            || is_uncommitted_fork(&names) && (TABLES.contains(&name.as_str()) || name == SNAPSHOTS)
    };
    if path.is_file() || !names.iter().all(is_leftover) {
        return Err(Error::Exists(path.into()));
    }
    fs::create_dir_all(path).map_err(Error::write(path))
}

/// Removes the files that an unfinished commit left behind.
fn remove_uncommitted(run: &Path, manifest: &Manifest) {
    remove_unlisted(&run.join(SCRATCH), &[], "", "");
    remove_unlisted(&run.join(SNAPSHOTS), &manifest.snapshots, "tick-", ".bin");
    for table in TABLES {
        remove_unlisted(&run.join(table), manifest.parts(table), "part-", ".parquet");
    }
}

/// Removes the files that are not `listed` and have a name that populace writes: `prefix`, a number
/// and `suffix`, or the name of a last sample. With an empty `prefix`, it removes every unlisted
/// file.
fn remove_unlisted(folder: &Path, listed: &[FileRecord], prefix: &str, suffix: &str) {
    for name in unlisted(folder, listed) {
        let middle = name.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix));
        if prefix.is_empty()
            || name == LAST_PART
            || middle.is_some_and(|number| number.parse::<u64>().is_ok())
        {
            let _ = fs::remove_file(folder.join(name));
        }
    }
}
