//! Recomputes a run from its recorded calls, and compares it with what is stored.

use std::path::Path;

use serde::Serialize;
use sim_data::{Comparison, Difference, Digest, StoredRun};
use sim_worlds::WorldText;

use crate::error::Error;
use crate::past_run::history::{History, MindUse, of_another_version};
use crate::watcher::{Stage, Watcher};

#[derive(Debug, Serialize)]
pub struct ReplayReport {
    pub out: String,
    /// Whether no tick differs and nothing is damaged.
    pub verified: bool,
    /// These two are the manifest's.
    pub tick: u32,
    pub digest: Digest,
    /// The first.
    pub difference: Option<Difference>,
    /// Files that are missing, altered, or in a table without being part of it.
    pub damage: Vec<String>,
    /// What is amiss, and leaves the tables true.
    pub warnings: Vec<String>,
}

/// It loads no model, and writes nothing.
pub fn replay(
    path: &Path,
    threads: Option<usize>,
    watcher: &dyn Watcher,
) -> Result<ReplayReport, Error> {
    let run = StoredRun::open(path)?;
    let manifest = run.manifest();
    if !manifest.has_begun() {
        let path = path.display();
        return Err(Error::Usage(format!(
            "{path} stopped before it had any rows; resume it first"
        )));
    }
    crate::threads::thread_pool(threads)?.install(|| {
        let mut damage: Vec<String> = run.damage().iter().map(ToString::to_string).collect();
        damage.extend(run.strays());
        let (difference, mut warnings) = (first_difference(&run, watcher)?, warnings(&run));
        warnings.extend(difference.as_ref().and_then(|it| of_another_version(&run, it.tick)));
        Ok(ReplayReport {
            out: path.display().to_string(),
            verified: difference.is_none() && damage.is_empty(),
            tick: manifest.tick,
            digest: manifest.digest,
            difference,
            damage,
            warnings,
        })
    })
}

fn first_difference(run: &StoredRun, watcher: &dyn Watcher) -> Result<Option<Difference>, Error> {
    let differs = |tick, problem: String| Ok(Some(Difference { tick, problem }));
    let (manifest, mut comparison) = (run.manifest(), Comparison::new(run));
    let (mut history, mut rows) = match History::from_start(run, None, MindUse::Verify) {
        Ok(start) => start,
        // Nothing is known of a run whose intact world this program cannot load.
        Err(error @ Error::World(_)) if run.damage().is_empty() => return Err(error),
        Err(error) => return differs(0, error.to_string()),
    };
    watcher.started(Stage::new("replaying", 0, manifest.tick));
    loop {
        let tick = history.tick();
        if let Some(difference) = comparison.check(&rows, history.simulation.engine.society())? {
            return Ok(Some(difference));
        } else if tick == manifest.tick && rows.digest != manifest.digest {
            return differs(
                tick,
                format!("the rows' digest is {}, not the manifest's", rows.digest),
            );
        } else if tick == manifest.tick {
            return Ok(None);
        } else if watcher.stopping() {
            return Err(Error::Interrupted);
        }
        rows = match history.step() {
            Ok(rows) => rows,
            Err(error) => return differs(tick + 1, error.to_string()),
        };
        watcher.ticked(tick + 1);
    }
}

fn warnings(run: &StoredRun) -> Vec<String> {
    let manifest = run.manifest();
    let snapshots = manifest.snapshots.iter().filter_map(|its| run.verify_snapshot(its).err());
    let mut warnings: Vec<String> = snapshots.map(|error| error.to_string()).collect();
    let (copy, used) = (run.world(), run.input(&manifest.last_leg().world));
    let [edited, kept] = [&copy, &used].map(|path| WorldText::read_file(path));
    if kept.is_ok_and(|kept| !edited.is_ok_and(|edited| edited.is_equivalent_to(&kept))) {
        let (copy, used) = (copy.display(), used.display());
        warnings.push(format!(
            "{copy} is not there, or is not the world that ran; the replay used {used}"
        ));
    }
    warnings
}
