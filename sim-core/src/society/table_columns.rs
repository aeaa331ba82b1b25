//! The columns that plugins add to the tables `agents` and `states`.

use std::sync::Arc;

use bevy_ecs::resource::Resource;

use super::SocietyView;
use crate::ids::AgentId;

/// A table that has a row for each agent.
#[derive(Clone, Copy, PartialEq)]
pub enum AgentTable {
    /// The table with each agent as it arrived.
    Agents,
    /// The table with a sample of each living agent's state.
    States,
}

/// A column's values, one for each of some agents.
pub enum Cells {
    Flags(Vec<bool>),
    Amounts(Vec<i64>),
    Counts(Vec<u32>),
    /// Counts or ids, some of which are missing.
    OptionalCounts(Vec<Option<u32>>),
    /// Some names, and the index of each agent's name among them.
    Names(Arc<[String]>, Vec<Option<usize>>),
    AgentLists(Vec<Vec<AgentId>>),
}

/// Reads a column's values for these agents.
type CellReader = Box<dyn Fn(&SocietyView<'_>, &[AgentId]) -> Cells + Send + Sync>;

#[derive(Resource, Default)]
pub(crate) struct TableColumns(pub(crate) Vec<(AgentTable, String, CellReader)>);

impl SocietyView<'_> {
    /// Returns the name and the values of each column that the world's plugins add to a table.
    pub fn table_columns(
        &self,
        table: AgentTable,
        agents: &[AgentId],
    ) -> impl Iterator<Item = (&str, Cells)> {
        let columns = self.resource::<TableColumns>().0.iter();
        let columns = columns.filter(move |(owner, ..)| *owner == table);
        columns.map(|(_, name, read)| (name.as_str(), read(self, agents)))
    }
}
