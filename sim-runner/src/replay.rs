//! Recomputes a run from its recorded calls, and compares it with what is stored.

use std::path::Path;

use serde::Serialize;
use sim_data::{Comparison, Difference, Digest, StoredRun};
use sim_worlds::WorldText;

use crate::error::Error;
use crate::past_run::history::{History, MindUse, other_version_advice};
use crate::threads::thread_pool;
use crate::watcher::{Stage, Watcher};

/// The result of a replay.
#[derive(Debug, Serialize)]
pub struct ReplayReport {
    pub out: String,
    /// Whether no tick differs and nothing is damaged.
    pub verified: bool,
    /// The run's last tick, from its manifest.
    pub tick: u32,
    /// The run's digest, from its manifest.
    pub digest: Digest,
    /// The first difference between the recomputed rows and the stored ones.
    pub difference: Option<Difference>,
    /// A message for each file that is missing, altered, or in a table's folder without being a
    /// part.
    pub damage: Vec<String>,
    /// The problems that do not affect the tables, such as a damaged snapshot.
    pub warnings: Vec<String>,
}

/// Verifies the run at `path`. It loads no model, and writes nothing.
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
    thread_pool(threads)?.install(|| {
        let mut damage: Vec<String> = run.damaged_files().iter().map(ToString::to_string).collect();
        damage.extend(run.stray_file_warnings());
        let difference = first_difference(&run, watcher)?;
        let mut warnings = warnings(&run);
        warnings.extend(
            difference.as_ref().and_then(|difference| other_version_advice(&run, difference.tick)),
        );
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
    let manifest = run.manifest();
    let mut comparison = Comparison::new(run);
    let (mut history, mut rows) = match History::from_start(run, None, MindUse::Verify) {
        Ok(start) => start,
        // If this program cannot load an intact world, that says nothing about the tables.
        Err(error @ Error::World(_)) if run.damaged_files().is_empty() => return Err(error),
        Err(error @ Error::Memory(_)) => return Err(error),
        Err(error) => return differs(0, error.to_string()),
    };
    watcher.started(Stage::new("replaying", 0, manifest.tick));
    loop {
        let tick = history.tick();
        if let Some(difference) = comparison.check(&rows, &history.simulation.engine.society())? {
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
    let snapshots =
        manifest.snapshots.iter().filter_map(|record| run.verify_snapshot(record).err());
    let mut warnings: Vec<String> = snapshots.map(|error| error.to_string()).collect();
    let copy = run.world_path();
    let used = run.input_path(&manifest.last_leg().world);
    let edited = WorldText::read_file(&copy);
    let kept = WorldText::read_file(&used);
    if kept.is_ok_and(|kept| !edited.is_ok_and(|edited| edited.is_equivalent_to(&kept))) {
        let copy = copy.display();
        let used = used.display();
        warnings.push(format!(
            "{copy} is not there, or is not the world that ran; the replay used {used}"
        ));
    }
    warnings
}
