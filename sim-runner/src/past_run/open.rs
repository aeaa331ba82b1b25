//! Opens a stored run for reading, and reads the inputs of its legs.

use std::path::Path;

use sim_agents::Students;
use sim_data::{Leg, StoredRun};
use sim_worlds::WorldText;

use crate::error::Error;
use crate::minds::stored::read_students;

/// Opens a run and verifies its inputs and parts. A run that is still going is read as of its last
/// checkpoint.
pub fn open_run(path: &Path) -> Result<StoredRun, Error> {
    let run = open_unverified(path)?;
    run.damaged_files().into_iter().next().map_or(Ok(run), |damage| Err(damage.into()))
}

/// Opens a run that has rows, without verifying any of its files.
pub(crate) fn open_unverified(path: &Path) -> Result<StoredRun, Error> {
    let run = StoredRun::open_unlocked(path)?;
    if !run.manifest().has_begun() {
        return Err(Error::Usage(format!("{} has no rows yet", path.display())));
    }
    Ok(run)
}

/// Fails if the run has not reached `tick`.
pub fn check_tick(run: &StoredRun, tick: u32) -> Result<(), Error> {
    match run.manifest().tick {
        last if tick > last => {
            Err(Error::Usage(format!("there is no tick {tick}; the run has reached {last}")))
        }
        _ => Ok(()),
    }
}

/// Reads the world that a leg ran with.
pub fn leg_world(run: &StoredRun, leg: &Leg) -> Result<WorldText, Error> {
    Ok(WorldText::read_stored(
        &run.input_path(&leg.world),
        run.path(),
        run.manifest().is_first_format(),
    )?)
}

/// Reads the students that a leg was given to start with.
pub(crate) fn leg_students(run: &StoredRun, leg: &Leg) -> Result<Option<Students>, Error> {
    leg.students.as_ref().map(|record| read_students(&run.input_path(record))).transpose()
}
