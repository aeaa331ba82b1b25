//! Reads the ties between agents. `graph.rs` makes the same view a petgraph graph.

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
        let links: usize = others.iter().map(|&other| self.mutual(agent, other)).sum();
        links as f64 / (others.len() * others.len().saturating_sub(1)).max(1) as f64
    }

    /// Returns the number of people that both agents have a tie to.
    pub fn mutual(&self, a: AgentId, b: AgentId) -> usize {
        let [first, second] = [a, b].map(|agent| self.others(agent));
        if first.len().max(second.len()) > SHORT_LIST {
            let [short, long] =
                if first.len() < second.len() { [first, second] } else { [second, first] };
            return short.iter().filter(|&&other| includes(long, other)).count();
        }
        let mut count = 0;
        for part in first.chunks(16) {
            // No agent has the highest id, so that pads the part to a size for vector instructions.
            let ids: [u32; 16] = std::array::from_fn(|at| part.get(at).map_or(u32::MAX, |id| id.0));
            let mut matches = [0u32; 16];
            for other in second {
                (0..16).for_each(|at| matches[at] += u32::from(ids[at] == other.0));
            }
            count += matches.iter().sum::<u32>() as usize;
        }
        count
    }
}

/// Up to this length, comparing with every id in a list is faster than a binary search.
const SHORT_LIST: usize = 64;

/// Returns whether a sorted list has an agent.
#[inline]
pub(super) fn includes(agents: &[AgentId], agent: AgentId) -> bool {
    match agents.len() > SHORT_LIST {
        true => agents.binary_search(&agent).is_ok(),
        false => agents.iter().fold(false, |has, other| has | (other.0 == agent.0)),
    }
}
