//! The running summary of an aggregate's members, and the tables of them that many agents share.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use bevy_ecs::resource::Resource;
use sim_core::{AgentId, SocietyView};

use super::functions::Summary;
use super::program::Aggregate;
use super::run::is_true;

/// The running summary of some members' values.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    count: u32,
    /// The number of members whose value could not be worked out.
    pub(super) failures: u32,
    /// The sum or, for `least` and `most`, the highest of the [scores](score).
    total: f64,
    /// The second highest score, which is the highest once its holder is taken out.
    runner_up: f64,
}

/// Returns what a member adds to a tally.
#[inline]
fn score(summary: Summary, value: f64) -> f64 {
    match summary {
        Summary::Count | Summary::Share | Summary::Any => is_true(value).into(),
        Summary::Least => -value,
        _ => value,
    }
}

impl Tally {
    #[inline]
    pub(super) fn add(&mut self, summary: Summary, value: f64) {
        *self = self.merged(
            summary,
            Self { count: 1, failures: 0, total: score(summary, value), runner_up: f64::MIN },
        );
    }

    #[inline]
    pub(super) fn merged(self, summary: Summary, other: Self) -> Self {
        let count = self.count + other.count;
        let failures = self.failures + other.failures;
        match summary {
            Summary::Least | Summary::Most if self.count == 0 => Self { failures, ..other },
            Summary::Least | Summary::Most if other.count == 0 => Self { failures, ..self },
            Summary::Least | Summary::Most => Self {
                count,
                failures,
                total: self.total.max(other.total),
                runner_up: self.total.min(other.total).max(self.runner_up).max(other.runner_up),
            },
            _ => Self { count, failures, total: self.total + other.total, runner_up: 0.0 },
        }
    }

    /// Merges many tallies. A sum has a loop of its own, which has no branches.
    #[inline]
    pub(super) fn of_all(summary: Summary, tallies: impl Iterator<Item = Self>) -> Self {
        match summary {
            Summary::Least | Summary::Most => {
                tallies.fold(Self::default(), |all, tally| all.merged(summary, tally))
            }
            _ => tallies.fold(Self::default(), |all, tally| all.merged(Summary::Sum, tally)),
        }
    }

    /// Takes out one member that was added. This can be done only once.
    #[inline]
    pub(super) fn remove(&mut self, summary: Summary, value: f64) {
        self.count -= 1;
        self.total = match summary {
            _ if self.count == 0 => 0.0,
            Summary::Least | Summary::Most if score(summary, value) < self.total => self.total,
            Summary::Least | Summary::Most => self.runner_up,
            _ => self.total - score(summary, value),
        };
    }

    /// Returns the summary, which is 0 over nobody.
    #[inline]
    pub(super) fn result(self, summary: Summary) -> f64 {
        match summary {
            Summary::Share | Summary::Mean => self.total / f64::from(self.count.max(1)),
            Summary::Any => self.total.min(1.0),
            Summary::Least if self.count > 0 => -self.total,
            _ => self.total,
        }
    }
}

/// An aggregate over the whole population, worked out once for all who read it.
#[derive(Default)]
pub(super) struct PopulationTable {
    /// Each group's tally, by the bits of its value.
    pub(super) groups: BTreeMap<u64, Tally>,
    /// Each place's tally or, for `near`, that of each node of the tree of places.
    pub(super) places: Vec<Tally>,
    /// For a rank, everyone's value, from the highest. For places, the value of the agent in each
    /// row, or NaN if it does not count.
    pub(super) values: Vec<f64>,
    /// For `near` one of the agent's own places, the bits of the result for the agent in each row,
    /// or those of NaN until it has been worked out.
    pub(super) results: Vec<AtomicU64>,
    /// For places, the agents whose value could not be worked out, sorted by id.
    pub(super) failed: Vec<AgentId>,
    pub(super) problem: Option<&'static str>,
    pub(super) has_read_unmeasured: bool,
}

type SharedTable = Arc<OnceLock<PopulationTable>>;

/// A table, with its aggregate, the class of agents that it is for, and its revision of the society.
struct TableEntry(Arc<Aggregate>, usize, u64, SharedTable);

/// The latest population table of each aggregate and class.
#[derive(Resource, Default)]
pub(crate) struct PopulationTables(Mutex<Vec<TableEntry>>);

impl PopulationTables {
    /// Returns the table for the society as it is, which is empty if nobody has needed it yet.
    pub(super) fn table(
        society: &SocietyView<'_>,
        aggregate: &Arc<Aggregate>,
        class: usize,
    ) -> SharedTable {
        let revision = |aggregate: &Aggregate| {
            if aggregate.reads_only_state { society.state_revision() } else { society.revision() }
        };
        let tables =
            &mut *society.resource::<Self>().0.lock().unwrap_or_else(PoisonError::into_inner);
        tables.retain(|TableEntry(aggregate, _, known, _)| *known == revision(aggregate));
        let known =
            tables.iter().find(|entry| Arc::ptr_eq(&entry.0, aggregate) && entry.1 == class);
        known.map(|entry| entry.3.clone()).unwrap_or_else(|| {
            let table = SharedTable::default();
            tables.push(TableEntry(aggregate.clone(), class, revision(aggregate), table.clone()));
            table
        })
    }
}
