//! Offers populace as a library: its whole command line, with a mechanism or a mind of your own.
//!
//! ```no_run
//! use sim_cli::{Event, Program};
//!
//! // The world says who takes part, what `bid` is, and what `won` does.
//! Program::new()
//!     .mechanism("auction", |tick| {
//!         let bids = tick.agents().iter().zip(tick.input("bid")?);
//!         let best = bids.max_by(|(_, a), (_, b)| a.total_cmp(b));
//!         Ok(best.map(|(&agent, &bid)| Event::of("won", agent, bid)).into_iter().collect())
//!     })
//!     .run();
//! ```
//!
//! What is documented here keeps working in every later version. The workspace's other crates are
//! internal, and may change. `docs/extending.md` has complete examples.

mod commands;
mod flags;
mod help;
#[warn(missing_docs)]
mod program;
mod terminal;

#[doc(inline)]
pub use sim_runner::{
    ExternalMind as Mind, ExternalQuestion as Question, ExternalReward as Reward,
    ExternalSituation as Situation, TickEnded as Ended,
};
#[doc(inline)]
pub use sim_worlds::{CustomEvent as Event, CustomTick as Tick, Failure};

pub use self::program::Program;
