//! Writing a run. The manifest is the commit point: parts are closed and synced first, and then it
//! is replaced in one step.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use sim_core::{Society, TickLog};

use crate::digest::Digest;
use crate::parts::{LAST_PART, Parts, sync_folder};
use crate::tables::{BUILDERS, Moment, TABLES};
use crate::{Error, Manifest, Status};

/// Unfinished files. Readers are pointed at the tables' folders, and so never meet them.
const SCRATCH: &str = ".unfinished";
const MANIFEST: &str = "manifest.json";

pub struct RunFolder {
    path: PathBuf,
    /// As last committed.
    manifest: Manifest,
    sample_every: u32,
    tables: Vec<Parts>,
    /// These three include what is recorded but not yet committed.
    tick: u32,
    model_tokens: u64,
    digest: Digest,
}

impl RunFolder {
    /// Fails as [`create`](Self::create) would, and leaves nothing behind. It saves loading a model
    /// only to find that the run has nowhere to go.
    pub fn check(path: &Path) -> Result<(), Error> {
        let missing: Vec<&Path> =
            path.ancestors().take_while(|at| !at.as_os_str().is_empty() && !at.exists()).collect();
        let claimed =
            claim(path).and_then(|scratch| fs::remove_dir(scratch).map_err(Error::write(path)));
        for created in missing {
            let _ = fs::remove_dir(created);
        }
        claimed
    }

    /// `path` must be new or empty. `world` is the text of the world file that runs.
    pub fn create(
        path: &Path,
        manifest: Manifest,
        world: &str,
        sample_every: u32,
    ) -> Result<Self, Error> {
        let scratch = claim(path)?;
        let tables = TABLES
            .iter()
            .map(|table| Parts::create(path, &scratch, table))
            .collect::<Result<_, _>>()?;
        let digest = Digest::default();
        let folder = Self {
            path: path.into(),
            manifest,
            sample_every,
            tables,
            tick: 0,
            model_tokens: 0,
            digest,
        };
        folder.replace("world.toml", world.as_bytes())?;
        Ok(folder)
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Adds a tick's rows. They can be read after the next commit.
    pub fn record(&mut self, log: &TickLog, society: &Society) -> Result<(), Error> {
        let moment = Moment { log, society, sampled: log.tick.is_multiple_of(self.sample_every) };
        let append = |(table, build): (&mut Parts, fn(Moment<'_>) -> _)| {
            let rows = build(moment)?;
            table.append(&rows)?;
            Ok(Digest::of(&rows)?)
        };
        let digests: Vec<Result<Digest, Error>> =
            self.tables.par_iter_mut().zip(BUILDERS).map(append).collect();
        for digest in digests {
            self.digest = self.digest.then(digest?);
        }
        self.tick = log.tick;
        self.model_tokens +=
            log.calls.iter().map(|call| u64::from(call.exchange.tokens)).sum::<u64>();
        Ok(())
    }

    pub fn commit(&mut self) -> Result<(), Error> {
        self.publish(None)?;
        self.write_progress()
    }

    /// Commits what is recorded, as the run's end. `society` is the state at the last recorded
    /// tick, unless a later tick broke off part-way; it gives `states` and `ties` their last sample.
    pub fn finish(
        &mut self,
        society: Option<&Society>,
        status: Status,
        error: Option<String>,
    ) -> Result<(), Error> {
        self.publish(None)?;
        if let Some(society) = society.filter(|_| !self.tick.is_multiple_of(self.sample_every)) {
            // With an empty log, only the sampled tables have rows.
            let log = &TickLog { tick: self.tick, ..TickLog::default() };
            for (table, build) in self.tables.iter_mut().zip(BUILDERS) {
                table.append(&build(Moment { log, society, sampled: true })?)?;
            }
            self.publish(Some(LAST_PART))?;
        }
        (self.manifest.status, self.manifest.error) = (status, error);
        self.write_progress()?;
        let _ = fs::remove_dir(self.path.join(SCRATCH));
        Ok(())
    }

    /// After a failure to write: drops the unfinished parts, which may free the room to say so in
    /// the manifest. The run stays as it was at its last commit.
    pub fn abandon(mut self, error: String) {
        self.tables.clear();
        for table in TABLES {
            let _ = fs::remove_file(self.path.join(SCRATCH).join(table));
        }
        (self.manifest.status, self.manifest.error) = (Status::Failed, Some(error));
        let _ = self.write_manifest();
    }

    /// Every part is sealed before any is moved, so a full disk leaves the tables in step.
    fn publish(&mut self, name: Option<&str>) -> Result<(), Error> {
        let sealed: Vec<_> = self.tables.par_iter_mut().map(Parts::seal).collect();
        let sealed: Vec<Option<u64>> = sealed.into_iter().collect::<Result<_, _>>()?;
        for (table, rows) in self.tables.iter_mut().zip(sealed) {
            rows.map_or(Ok(()), |rows| table.publish(rows, name))?;
        }
        Ok(())
    }

    fn write_progress(&mut self) -> Result<(), Error> {
        let manifest = &mut self.manifest;
        (manifest.tick, manifest.model_tokens, manifest.digest) =
            (self.tick, self.model_tokens, self.digest.hex());
        let records = TABLES
            .iter()
            .zip(&self.tables)
            .map(|(name, table)| ((*name).into(), table.record.clone()));
        manifest.tables = records.collect();
        self.write_manifest()
    }

    fn write_manifest(&self) -> Result<(), Error> {
        let json =
            serde_json::to_string_pretty(&self.manifest).map_err(Error::write(&self.path))?;
        self.replace(MANIFEST, (json + "\n").as_bytes())
    }

    fn replace(&self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let (unfinished, path) = (self.path.join(SCRATCH).join(name), self.path.join(name));
        let write = || {
            let mut file = File::create(&unfinished)?;
            file.write_all(bytes)?;
            file.sync_all()?;
            fs::rename(&unfinished, &path)?;
            sync_folder(&self.path)
        };
        write().map_err(Error::write(&path))
    }
}

/// Makes `path` this process's own, and returns its scratch folder. Of two processes that find it
/// empty, only one can create that.
fn claim(path: &Path) -> Result<PathBuf, Error> {
    let taken = || Error::Exists(path.into());
    if path.is_file() {
        return Err(taken());
    }
    fs::create_dir_all(path).map_err(Error::write(path))?;
    if fs::read_dir(path).map_err(Error::write(path))?.next().is_some() {
        return Err(taken());
    }
    let scratch = path.join(SCRATCH);
    match fs::create_dir(&scratch) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Err(taken()),
        created => created.map(|()| scratch).map_err(Error::write(path)),
    }
}
