//! Chooses the folder of a run or an experiment when `--out` is not given.

use std::io;
use std::path::{Path, PathBuf};

use sim_runner::{Error, RunSpec, RunSummary};

/// The default folders are inside this one.
const RUNS: &str = "runs";

/// Fails if a default folder could not be written. The check makes no folder, and touches none that
/// another run could be taking.
pub(crate) fn check_default() -> Result<(), Error> {
    let temporary = tempfile::tempfile_in(if Path::new(RUNS).exists() { RUNS } else { "." });
    Ok(temporary
        .map(drop)
        .map_err(|source| sim_data::Error::Write { path: RUNS.into(), source })?)
}

/// Calls `run` with the folder `out`, or else with the first free `runs/WORLD-N`. That folder is
/// made first, so that runs which start together get different ones.
pub(crate) fn run_in(
    out: Option<&Path>,
    spec: &RunSpec,
    run: impl FnOnce(&Path) -> Result<RunSummary, Error>,
) -> Result<RunSummary, Error> {
    if let Some(out) = out {
        return run(out);
    }
    let try_claim = |folder: &PathBuf| {
        let made = std::fs::create_dir_all(RUNS).map(|()| std::fs::create_dir(folder));
        // The run itself reports any other failure.
        !matches!(made, Ok(Err(error)) if error.kind() == io::ErrorKind::AlreadyExists)
    };
    let world = folder_name(&spec.world().name);
    let mut folders = (1u32..).map(|number| Path::new(RUNS).join(format!("{world}-{number}")));
    let out = folders.find(try_claim).unwrap_or_default();
    // This removes the folder only if the failed run left it empty.
    run(&out).inspect_err(|_| drop(std::fs::remove_dir(&out)))
}

pub(crate) fn for_experiment(name: &str) -> PathBuf {
    Path::new(RUNS).join(folder_name(name))
}

fn folder_name(name: &str) -> String {
    name.replace(|c: char| !c.is_alphanumeric() && c != '_', "-")
}
