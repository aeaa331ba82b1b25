//! The running summary of an aggregate's members, and the tables of them that many agents share.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use bevy_ecs::resource::Resource;

use super::functions::Summary;
use super::program::Aggregate;
use super::run::is_true;

/// The running summary of some members' values.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    count: f64,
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
            Self { count: 1.0, total: score(summary, value), runner_up: f64::MIN },
        );
    }

    #[inline]
    pub(super) fn merged(self, summary: Summary, other: Self) -> Self {
        let count = self.count + other.count;
        match summary {
            Summary::Least | Summary::Most if self.count == 0.0 => other,
            Summary::Least | Summary::Most if other.count == 0.0 => self,
            Summary::Least | Summary::Most => Self {
                count,
                total: self.total.max(other.total),
                runner_up: self.total.min(other.total).max(self.runner_up).max(other.runner_up),
            },
            _ => Self { count, total: self.total + other.total, runner_up: 0.0 },
        }
    }

    /// Takes out one member that was added. This can be done only once.
    #[inline]
    pub(super) fn remove(&mut self, summary: Summary, value: f64) {
        self.count -= 1.0;
        self.total = match summary {
            _ if self.count == 0.0 => 0.0,
            Summary::Least | Summary::Most if score(summary, value) < self.total => self.total,
            Summary::Least | Summary::Most => self.runner_up,
            _ => self.total - score(summary, value),
        };
    }

    /// Returns the summary, which is 0 over nobody.
    #[inline]
    pub(super) fn result(self, summary: Summary) -> f64 {
        match summary {
            Summary::Share | Summary::Mean => self.total / self.count.max(1.0),
            Summary::Any => self.total.min(1.0),
            Summary::Least if self.count > 0.0 => -self.total,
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
    pub(super) problem: Option<&'static str>,
    pub(super) has_read_unmeasured: bool,
}

type SharedTable = Arc<OnceLock<PopulationTable>>;
type TableEntry = (Arc<Aggregate>, usize, SharedTable);

/// The population tables of one revision of the society, each with its aggregate and the class of
/// agents that it is for.
#[derive(Resource, Default)]
pub(crate) struct PopulationTables(Mutex<(u64, Vec<TableEntry>)>);

impl PopulationTables {
    pub(super) fn table(
        &self,
        aggregate: &Arc<Aggregate>,
        class: usize,
        revision: u64,
    ) -> SharedTable {
        let (known_revision, tables) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if std::mem::replace(known_revision, revision) != revision {
            tables.clear();
        }
        let known =
            tables.iter().find(|known| Arc::ptr_eq(&known.0, aggregate) && known.1 == class);
        known.map(|(.., table)| table.clone()).unwrap_or_else(|| {
            let table = SharedTable::default();
            tables.push((aggregate.clone(), class, table.clone()));
            table
        })
    }
}
