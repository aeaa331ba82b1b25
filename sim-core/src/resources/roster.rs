//! Who has lived here, who still does, and which row of the agents' table each one has.

use bevy_ecs::entity::Entity;
use bevy_ecs::resource::Resource;

use crate::ids::AgentId;

/// An entry with this bit is the index of a record in the archive, and no row.
const ARCHIVED: u32 = 1 << 31;
/// An entry with this bit is that of an agent who has died or left.
const GONE: u32 = 1 << 30;

/// The index of the agents. All of a world's agents have the same components, so they share one ECS
/// table, and an agent's row is its position in every column.
#[derive(Resource, Default)]
pub struct Roster {
    /// Each agent's row or record, with its flags, by id.
    entries: Vec<u32>,
    /// The agent and the entity in each row.
    agents: Vec<AgentId>,
    entities: Vec<Entity>,
    living: Vec<AgentId>,
    founders: usize,
}

impl Roster {
    /// Returns the agents who are still here, sorted by id.
    #[inline]
    pub fn living(&self) -> &[AgentId] {
        &self.living
    }

    /// Returns the agent in each row: the living, and those who went in this tick. Their order
    /// depends on the run's history, so no row of a table may depend on it.
    #[inline]
    pub fn by_row(&self) -> &[AgentId] {
        &self.agents
    }

    /// Returns the number of agents that the society started with. They have the first ids.
    pub fn founders(&self) -> usize {
        self.founders
    }

    /// Returns the number of agents that have ever lived.
    pub fn count(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn is_gone(&self, agent: AgentId) -> bool {
        self.entries[agent.index()] >= GONE
    }

    /// Returns an agent's row. An archived agent's is past the end of every column.
    #[inline]
    pub fn row(&self, agent: AgentId) -> usize {
        (self.entries[agent.index()] & !GONE) as usize
    }

    /// Returns the index of an archived agent's record.
    pub(crate) fn record(&self, agent: AgentId) -> usize {
        (self.entries[agent.index()] & (GONE - 1)) as usize
    }

    /// Returns the rows, in the order of their agents' ids.
    pub(crate) fn rows_by_id(&self) -> Vec<usize> {
        let mut rows: Vec<usize> = (0..self.agents.len()).collect();
        rows.sort_by_key(|&row| self.agents[row]);
        rows
    }

    /// Gives the next row to an agent, whose id is above that of any other with a row.
    pub(crate) fn add(&mut self, agent: AgentId, entity: Entity, arrived: u32) {
        self.enter(agent, self.agents.len() as u32);
        self.agents.push(agent);
        self.entities.push(entity);
        self.living.push(agent);
        self.founders += usize::from(arrived == 0);
    }

    /// Enters an agent who was archived before the state was saved.
    pub(crate) fn add_archived(&mut self, agent: AgentId, record: usize, arrived: u32) {
        self.enter(agent, ARCHIVED | GONE | record as u32);
        self.founders += usize::from(arrived == 0);
    }

    pub(crate) fn mark_gone(&mut self, leavers: &[AgentId]) {
        leavers.iter().for_each(|agent| self.entries[agent.index()] |= GONE);
        self.living.retain(|agent| self.entries[agent.index()] < GONE);
    }

    /// Frees the row of an agent who is gone, and moves the last row into it, as the ECS table does.
    /// Returns the agent's entity.
    pub(crate) fn archive(&mut self, agent: AgentId, record: usize) -> Entity {
        let row = self.row(agent);
        self.agents.swap_remove(row);
        if let Some(moved) = self.agents.get(row) {
            let entry = &mut self.entries[moved.index()];
            *entry = *entry & GONE | row as u32;
        }
        self.enter(agent, ARCHIVED | GONE | record as u32);
        self.entities.swap_remove(row)
    }

    fn enter(&mut self, agent: AgentId, entry: u32) {
        self.entries.resize(self.entries.len().max(agent.index() + 1), 0);
        self.entries[agent.index()] = entry;
    }
}
