//! The numbers that a world file declares: stats, picks, stocks and metrics. Which of them exist is
//! known only when the world is loaded, so they are columns in resources, and not components.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use bevy_ecs::resource::Resource;

use crate::catalog::Catalog;
use crate::sections::Saved;

/// Each agent's stats and picks. A column has one value for each row of the roster.
#[derive(Resource)]
pub(crate) struct AgentNumbers {
    /// A column for each of the catalog's stats.
    pub(crate) stats: Vec<Vec<f64>>,
    /// A column for each kind of question, with the option that an agent picked and still holds.
    /// Options count from 1, and 0 is none. The column is empty until someone holds a pick.
    pub(crate) picks: Vec<Vec<u8>>,
    /// A copy of each attribute that an expression has read. Personas hold the originals, but a
    /// column stays in the processor's cache.
    pub(crate) attributes: Vec<OnceLock<Vec<f64>>>,
}

impl AgentNumbers {
    pub(crate) fn new(catalog: &Catalog) -> Self {
        Self {
            stats: vec![Vec::new(); catalog.stats.len()],
            picks: vec![Vec::new(); catalog.questions.len()],
            attributes: vec![OnceLock::new(); catalog.attributes.len()],
        }
    }

    /// Returns each attribute that has been copied, by its index.
    pub(crate) fn copied_attributes(&mut self) -> impl Iterator<Item = (usize, &mut Vec<f64>)> {
        let columns = self.attributes.iter_mut().enumerate();
        columns.filter_map(|(index, column)| Some((index, column.get_mut()?)))
    }

    /// Extends the columns with zeros, so that they have this many rows.
    pub(crate) fn grow_to(&mut self, rows: usize) {
        self.stats.iter_mut().for_each(|column| column.resize(rows, 0.0));
        self.picks_in_use().for_each(|column| column.resize(rows, 0));
    }

    pub(crate) fn swap_remove(&mut self, row: usize) {
        self.stats.iter_mut().for_each(|column| _ = column.swap_remove(row));
        self.picks_in_use().for_each(|column| _ = column.swap_remove(row));
        self.copied_attributes().for_each(|(_, column)| _ = column.swap_remove(row));
    }

    pub(crate) fn picks_in_use(&mut self) -> impl Iterator<Item = &mut Vec<u8>> {
        self.picks.iter_mut().filter(|column| !column.is_empty())
    }
}

/// The level of each of the catalog's stocks.
#[derive(Resource)]
pub struct StockLevels(pub(crate) Vec<f64>);

impl StockLevels {
    pub fn levels(&self) -> &[f64] {
        &self.0
    }
}

impl Saved for StockLevels {
    const SECTION: &str = "stocks";
    type Stored = Vec<f64>;

    fn store(&self) -> Self::Stored {
        self.0.clone()
    }

    fn load(levels: Self::Stored) -> Self {
        Self(levels)
    }
}

/// The latest value of each metric that has had one. They are kept by name, since a run may go on
/// in a world with other metrics.
#[derive(Resource, Default)]
pub(crate) struct LatestMetrics(pub(crate) BTreeMap<String, f64>);

impl Saved for LatestMetrics {
    const SECTION: &str = "metrics";
    type Stored = BTreeMap<String, f64>;

    fn store(&self) -> Self::Stored {
        self.0.clone()
    }

    fn load(latest: Self::Stored) -> Self {
        Self(latest)
    }
}
