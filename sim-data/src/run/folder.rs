//! Writes a run's folder. The manifest is the commit point: files are closed and synced first, and
//! then the manifest is replaced in one step. A file that it does not list was never committed.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use sim_core::SocietyView;

use super::fork_files::copy_from_parent;
use super::manifest::{Leg, Manifest, RunStatus};
use super::parts::PartWriter;
use super::snapshot_thinning;
use super::stored_run::{StoredRun, stray_file_warnings, unlisted};
use crate::disk::checksum::FileRecord;
use crate::disk::files::file_names;
use crate::disk::held_folder::HeldFolder;
use crate::error::Error;
use crate::layout::{
    FORKING, INPUTS, LAST_PART, LOCK, MANIFEST, SCRATCH, SNAPSHOTS, STUDENTS, WORLD,
};
use crate::stored::Sections;
use crate::stored::file::{FileKind, write_students};
use crate::stored::minds::StudentsSection;
use crate::stored::server_record::ServerRecord;
use crate::tables::chunks::ChunkedRows;
use crate::tables::definitions::{PendingRows, TABLES, TickRows};
use crate::tables::digest::Digest;

/// A run's folder, locked for writing.
pub struct RunFolder {
    folder: HeldFolder,
    /// The manifest, including what has been added but not yet committed.
    manifest: Manifest,
    tables: Vec<PartWriter>,
    /// The manifest as it was last written. A fork has none until it is committed.
    committed: Option<Manifest>,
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
        let checked = check_room(path, &file_names(path)).and_then(|()| {
            fs::create_dir_all(&trial)
                .and_then(|()| fs::remove_dir(&trial))
                .map_err(Error::write(path))
        });
        for created in missing {
            let _ = fs::remove_dir(created);
        }
        checked
    }

    /// Starts a new run in `path`, which must be new or empty.
    pub fn create(path: &Path, manifest: Manifest, inputs: LegInputs) -> Result<Self, Error> {
        Self::over(claim(path)?, manifest).start(Some(inputs))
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
        let mut fork = Self::over(claim(path)?, manifest.clone());
        fork.folder.dir.write(FORKING, "").map_err(Error::write(path))?;
        copy_from_parent(&fork.folder, parent, &mut manifest)?;
        fork.tables = part_writers(&manifest);
        fork.manifest = manifest;
        Ok(fork)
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
        self.start(inputs)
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
        let folder =
            run.held.ok_or_else(|| Error::unusable(&run.path, "was not opened for writing"))?;
        Self::over(folder, manifest).start(inputs)
    }

    fn over(folder: HeldFolder, manifest: Manifest) -> Self {
        Self { folder, tables: part_writers(&manifest), manifest, committed: None }
    }

    /// Saves a new leg's inputs, if there are any, and commits the manifest.
    fn start(mut self, inputs: Option<LegInputs>) -> Result<Self, Error> {
        let Self { folder, manifest, .. } = &mut self;
        if let Some(LegInputs { mut leg, world, files, students }) = inputs {
            let keep = |name: String, bytes: &[u8]| {
                let file = folder.replace_file(INPUTS, &name, |file| file.write_all(bytes))?;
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
                let file =
                    folder.replace_file(INPUTS, &name, |to| write_students(&students, to))?;
                leg.students = Some(file.record(name, manifest.tick));
            }
            folder.replace_file("", WORLD, |file| file.write_all(world.as_bytes()))?;
            manifest.legs.push(leg);
        }
        manifest.write(folder)?;
        remove_uncommitted(folder, manifest);
        folder.remove_file("", FORKING);
        self.committed = Some(self.manifest.clone());
        Ok(self)
    }

    /// Returns the path that the run was given.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Returns where the folder is now, or `None` if it was moved and the system cannot say where.
    pub fn current_path(&self) -> Option<PathBuf> {
        self.folder.current_path()
    }

    /// Fails if the folder, or what was committed to it, has been deleted.
    fn check_intact(&self) -> Result<(), Error> {
        self.folder.check()?;
        let is_intact = self.committed.is_none() || self.folder.dir.exists(MANIFEST);
        is_intact.then_some(()).ok_or_else(|| Error::Deleted(self.path().into()))
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Adds a tick's rows. They can be read after the next commit.
    pub fn add_tick(&mut self, rows: TickRows) -> Result<(), Error> {
        self.check_intact()?;
        self.append(rows.tick, rows.tables)?;
        self.manifest.tick = rows.tick;
        self.manifest.digest = rows.digest;
        self.manifest.model_tokens += rows.model_tokens;
        Ok(())
    }

    /// Adds a tick whose sample is still to be taken from `society`, and returns the digest after
    /// it. The other rows are written first, so that memory never holds both.
    pub fn add_large_tick(
        &mut self,
        rows: PendingRows,
        society: &SocietyView<'_>,
        before: Digest,
    ) -> Result<Digest, Error> {
        self.check_intact()?;
        let (mut rows, _) = rows.build(before)?;
        self.append(rows.tick, std::mem::take(&mut rows.tables))?;
        self.add_tick(rows.late_sample(society, before)?)?;
        Ok(self.manifest.digest)
    }

    /// Saves the state at the last added tick, with the run's warnings and calibration so far. All take effect at
    /// the next commit.
    pub fn save_snapshot(
        &mut self,
        state: &Sections,
        warnings: Vec<String>,
        calibration: BTreeMap<String, f64>,
        calibrated_as_sft: bool,
    ) -> Result<(), Error> {
        self.manifest.warnings = warnings;
        self.manifest.calibration = calibration;
        self.manifest.calibrated_as_sft = calibrated_as_sft;
        let Manifest { tick, snapshots, writers, .. } = &mut self.manifest;
        // The state at tick 0 comes from the seed.
        if *tick > snapshots.last().map_or(0, |last| last.tick) {
            let name = format!("tick-{tick:09}.bin");
            let file = self
                .folder
                .replace_file(SNAPSHOTS, &name, |to| FileKind::Snapshot.write(state, to))?;
            snapshots.push(file.record(name, *tick));
            // Where another version took over, it may not be able to compute the state again.
            let handovers: Vec<_> = writers.iter().map(|writer| writer.after).collect();
            snapshot_thinning::thin(snapshots, &handovers);
        }
        Ok(())
    }

    /// Adds to what a served `model` has been asked. It takes effect at the next commit.
    pub fn add_server_usage(&mut self, model: String, usage: ServerRecord) {
        self.manifest.servers.entry(model).or_default().add(usage);
    }

    /// Replaces the copy of the world that users read.
    pub fn save_world(&self, text: &str) -> Result<(), Error> {
        self.folder.replace_file("", WORLD, |to| to.write_all(text.as_bytes())).map(drop)
    }

    /// Returns a warning for each unlisted file that readers would mistake for a part.
    pub fn stray_file_warnings(&self) -> Vec<String> {
        stray_file_warnings(self.path(), &self.manifest)
    }

    pub fn save_students(&self, students: &StudentsSection) -> Result<(), Error> {
        self.folder.replace_file("", STUDENTS, |to| write_students(students, to)).map(drop)
    }

    /// Makes all that has been added a part of the run, and removes the snapshots that it no longer
    /// keeps.
    pub fn commit(&mut self) -> Result<(), Error> {
        self.publish(None)?;
        self.manifest.write(&self.folder)?;
        self.committed = Some(self.manifest.clone());
        remove_unlisted(&self.folder, SNAPSHOTS, &self.manifest.snapshots, "tick-", ".bin");
        Ok(())
    }

    /// Commits what has been added, and ends the run. `society` gives `states` and `ties` their
    /// last sample. It is the state at the last added tick, or `None` if a later tick stopped
    /// part-way.
    pub fn finish(
        &mut self,
        society: Option<&SocietyView<'_>>,
        status: RunStatus,
        error: Option<String>,
    ) -> Result<(), Error> {
        self.publish(None)?;
        let tick = self.manifest.tick;
        let is_sampled = self.manifest.parts("states").last().is_some_and(|last| last.tick == tick);
        if let Some(society) = society.filter(|_| !is_sampled) {
            self.append(tick, TickRows::sample(tick, society)?.tables)?;
            self.publish(Some(LAST_PART))?;
        }
        self.manifest.status = status;
        self.manifest.error = error;
        self.commit()?;
        self.folder.remove_scratch();
        Ok(())
    }

    /// Gives up after a failure to write. Removing the uncommitted files may free enough space to
    /// record the error in the manifest.
    pub fn abandon(mut self, error: String) {
        self.tables.clear();
        if let (Ok(()), Some(mut committed)) = (self.check_intact(), self.committed.clone()) {
            remove_uncommitted(&self.folder, &committed);
            committed.status = RunStatus::Failed;
            committed.error = Some(error);
            committed.servers.clone_from(&self.manifest.servers);
            let _ = committed.write(&self.folder);
        }
    }

    fn append(&mut self, tick: u32, tables: Vec<ChunkedRows>) -> Result<(), Error> {
        let tables = self.tables.par_iter_mut().zip(tables).with_max_len(1);
        tables.try_for_each(|(table, ChunkedRows(chunks))| {
            chunks.into_iter().try_for_each(|chunk| table.append(&self.folder, tick, &chunk))
        })
    }

    /// Moves the open parts into their tables. Every part is sealed before any is moved, so readers
    /// see the tables out of step only briefly.
    fn publish(&mut self, name: Option<&str>) -> Result<(), Error> {
        self.check_intact()?;
        self.tables
            .par_iter_mut()
            .with_max_len(1)
            .try_for_each(|parts| parts.seal(&self.folder))?;
        for (table, parts) in TABLES.iter().zip(&mut self.tables) {
            parts.publish(&self.folder, name)?;
            if !parts.record.parts.is_empty() {
                self.manifest.tables.insert((*table).into(), parts.record.clone());
            }
        }
        Ok(())
    }
}

impl Drop for RunFolder {
    /// Empties the folder of a fork that was never committed.
    fn drop(&mut self) {
        let folder = &self.folder;
        if self.committed.is_none()
            && folder.check().is_ok()
            && is_uncommitted_fork(&folder.names(""))
        {
            for name in TABLES.into_iter().chain([INPUTS, SNAPSHOTS, SCRATCH]) {
                let _ = folder.dir.remove_dir_all(name);
            }
            [WORLD, FORKING, LOCK].into_iter().for_each(|name| folder.remove_file("", name));
        }
    }
}

fn part_writers(manifest: &Manifest) -> Vec<PartWriter> {
    let record = |table: &str| manifest.tables.get(table).cloned().unwrap_or_default();
    TABLES.iter().map(|table| PartWriter::new(table, record(table))).collect()
}

/// Creates and locks the folder of a new run.
fn claim(path: &Path) -> Result<HeldFolder, Error> {
    check_room(path, &file_names(path))?;
    let folder = HeldFolder::create(path)?.locked()?;
    // Another process may have begun and ended a run here in between.
    check_room(path, &folder.names("")).map(|()| folder)
}

fn is_uncommitted_fork(names: &[String]) -> bool {
    names.iter().any(|name| name == FORKING) && !names.iter().any(|name| name == MANIFEST)
}

/// Fails if the folder's `names` are anything but the remains of a run that never had a manifest.
fn check_room(path: &Path, names: &[String]) -> Result<(), Error> {
    let was_claimed = names.iter().any(|name| name == LOCK);
    let is_leftover = |name: &String| {
        name.starts_with(SCRATCH)
            || was_claimed && [LOCK, INPUTS, WORLD].contains(&name.as_str())
            || is_uncommitted_fork(names) && (TABLES.contains(&name.as_str()) || name == SNAPSHOTS)
    };
    if path.is_file() || !names.iter().all(is_leftover) {
        return Err(Error::Exists(path.into()));
    }
    Ok(())
}

/// Removes the files that an unfinished commit left behind.
fn remove_uncommitted(run: &HeldFolder, manifest: &Manifest) {
    remove_unlisted(run, SCRATCH, &[], "", "");
    remove_unlisted(run, SNAPSHOTS, &manifest.snapshots, "tick-", ".bin");
    for table in TABLES {
        remove_unlisted(run, table, manifest.parts(table), "part-", ".parquet");
    }
}

/// Removes the files that are not `listed` and have a name that populace writes: `prefix`, a number
/// and `suffix`, or the name of a last sample. With an empty `prefix`, it removes every unlisted
/// file.
fn remove_unlisted(
    run: &HeldFolder,
    within: &str,
    listed: &[FileRecord],
    prefix: &str,
    suffix: &str,
) {
    for name in unlisted(run.names(within), listed) {
        let middle = name.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix));
        if prefix.is_empty()
            || name == LAST_PART
            || middle.is_some_and(|number| number.parse::<u64>().is_ok())
        {
            run.remove_file(within, &name);
        }
    }
}
