//! What a stored run's tables say, in a size that a person can read. `show` prints it, and `report`
//! puts it in a page. Memory does not grow with the length of the run.

mod answers;
pub(crate) mod conversations;
pub(crate) mod decisions;
pub(crate) mod life;
pub(crate) mod life_story;
pub(crate) mod network;
pub(crate) mod overview;

use std::path::Path;

use sim_runner::{Error, Roster, Summary, open};

pub(crate) use self::life::Life;
pub(crate) use self::life::lives;
pub(crate) use self::overview::Overview;
pub(crate) use crate::sampling::{rounded, sampled_ticks};

/// The most lines in a story that is shown by itself.
const STORY: usize = 100;

/// A stored run's summary, counted from its tables.
pub fn show(path: &Path) -> Result<Summary, Error> {
    let run = open(path)?;
    Ok(Overview::read(&run, &Roster::read(&run)?)?.summary)
}

/// `agent` is an id or a name.
pub fn show_life(path: &Path, agent: &str) -> Result<Life, Error> {
    let run = open(path)?;
    let roster = Roster::read(&run)?;
    let agents = [roster.find(agent)?];
    Ok(lives(&run, &roster, &agents, &sampled_ticks(&run)?, (usize::MAX, STORY))?.swap_remove(0))
}
