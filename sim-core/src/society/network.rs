//! Reads the ties between agents. `graph.rs` makes the same view a petgraph graph.

use std::cell::Cell;

use crate::components::ties::{Tie, Ties};
use crate::ids::AgentId;
use crate::resources::roster::Roster;

static NO_TIES: Ties = Ties { others: Vec::new(), ties: Vec::new() };

/// Every agent's directed ties. Those who are gone hold none, and nobody holds one to them.
#[derive(Clone, Copy)]
pub struct Network<'a> {
    pub(super) roster: &'a Roster,
    pub(super) lists: &'a [Ties],
}

impl<'a> Network<'a> {
    #[inline]
    pub(super) fn list(&self, agent: AgentId) -> &'a Ties {
        self.lists.get(self.roster.row(agent)).unwrap_or(&NO_TIES)
    }

    pub fn tie_count(&self) -> usize {
        self.lists.iter().map(|held| held.ties.len()).sum()
    }

    /// Returns the agents that `agent` holds a tie to, sorted by id.
    #[inline]
    pub fn others(&self, agent: AgentId) -> &'a [AgentId] {
        &self.list(agent).others
    }

    /// Returns the ties that `agent` holds, in the order of [`others`](Self::others).
    #[inline]
    pub fn ties_of(
        &self,
        agent: AgentId,
    ) -> impl ExactSizeIterator<Item = (AgentId, &'a Tie)> + Clone + use<'a> {
        let Ties { others, ties } = self.list(agent);
        others.iter().copied().zip(ties)
    }

    #[inline]
    pub fn tie(&self, agent: AgentId, other: AgentId) -> Option<&'a Tie> {
        let held = self.list(agent);
        held.position(other).ok().map(|at| &held.ties[at])
    }

    /// Returns the local clustering coefficient: the share of the ordered pairs among an agent's
    /// ties in which the first has a tie to the second.
    pub fn clustering(&self, agent: AgentId) -> f64 {
        let others = self.others(agent);
        let known = self.known_to(agent);
        let links: usize = others.iter().map(|&other| known.count_in(self.others(other))).sum();
        links as f64 / (others.len() * others.len().saturating_sub(1)).max(1) as f64
    }

    /// Returns the agents that `agent` holds a tie to, as a set that is fast to search.
    #[inline]
    pub fn known_to(&self, agent: AgentId) -> KnownAgents<'a> {
        let members = self.others(agent);
        let mut marks = SPARE_MARKS.take();
        marks.resize(marks.len().max(self.roster.count()), false);
        members.iter().for_each(|member| marks[member.index()] = true);
        KnownAgents { members, marks }
    }
}

thread_local! {
    /// The marks of the thread's last set, all cleared again. Reusing them keeps the cost of a set in
    /// proportion to its members, whatever the population.
    static SPARE_MARKS: Cell<Vec<bool>> = const { Cell::new(Vec::new()) };
}

/// The agents that one agent holds ties to.
pub struct KnownAgents<'a> {
    members: &'a [AgentId],
    /// One mark for each agent who has ever lived.
    marks: Vec<bool>,
}

impl KnownAgents<'_> {
    #[inline]
    pub fn contains(&self, agent: AgentId) -> bool {
        self.marks[agent.index()]
    }

    /// Returns how many of these agents are in the set.
    #[inline]
    pub fn count_in(&self, agents: &[AgentId]) -> usize {
        agents.iter().map(|&agent| usize::from(self.contains(agent))).sum()
    }
}

impl Drop for KnownAgents<'_> {
    #[inline]
    fn drop(&mut self) {
        self.members.iter().for_each(|member| self.marks[member.index()] = false);
        SPARE_MARKS.set(std::mem::take(&mut self.marks));
    }
}
