//! populace as a library: its whole command line, with a mechanism or a mind of your own.
//!
//! ```no_run
//! use sim_cli::{Event, Program};
//!
//! // The world says who takes part, what `bid` is, and what `won` does.
//! Program::new()
//!     .mechanism("auction", |tick| {
//!         let bids = tick.agents().iter().zip(tick.input("bid")?);
//!         let best = bids.max_by(|a, b| a.1.total_cmp(b.1));
//!         Ok(best.map(|(&agent, &bid)| Event::of("won", agent, bid)).into_iter().collect())
//!     })
//!     .run();
//! ```
//!
//! What is documented here keeps working in every later version. The workspace's other crates are
//! its insides, and may change. `docs/extending.md` has whole examples.

mod calibrate;
mod check;
mod cli;
mod error;
mod experiment;
mod export;
#[warn(missing_docs)]
mod external;
mod fork;
mod history;
mod inspect;
mod interval;
mod interview;
mod job;
mod models;
mod page;
mod plan;
mod play;
mod probe;
#[warn(missing_docs)]
mod program;
mod replay;
mod resume;
mod run;
mod scaffold;
mod screen;
mod simulation;
mod steer;
mod summary;
mod survey;
mod tally;
mod trial;
mod understudy;
mod visit;
mod watcher;

pub use external::{Ended, Mind, Question, Reward, Situation};
pub use program::Program;
pub use sim_worlds::{CustomEvent as Event, CustomTick as Tick, Failure};

/// The runner, for this workspace's tests and benchmarks to give it models of their own. It is no
/// part of the API.
#[doc(hidden)]
pub mod runner {
    pub use crate::calibrate::{Calibrated, Calibration, Method};
    pub use crate::error::Error;
    pub use crate::export::Export;
    pub use crate::interview::Interview;
    pub use crate::job::Job;
    pub use crate::models::Models;
    pub use crate::replay::replay;
    pub use crate::resume::Resume;
    pub use crate::screen::{Part, Screen, Screened};
    pub use crate::summary::Summary;
    pub use crate::survey::Surveyed;
    pub use crate::visit::Visit;
    pub use crate::watcher::{Stage, Watcher};
}

use self::check::{Checked, ShownPrompt};
use self::experiment::{Experiment, Findings, Prepared, Resources};
use self::export::ExportedData;
use self::fork::Fork;
use self::inspect::{Life, Moment, Sort, Tie, show, show_life};
use self::interview::{Reply, Transcript};
use self::page::{Focus, Reported, report};
use self::plan::Forecast;
use self::probe::ProbeReport;
use self::replay::Replay;
use self::runner::*;
use self::scaffold::{Created, create};
use self::steer::{Sweep, Swept};
use self::summary::{Dialogue, MetricSummary, QuestionSummary, Turn};
