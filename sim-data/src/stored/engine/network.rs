//! The section for the ties between agents.

use serde::{Deserialize, Serialize};
use sim_core::{AgentId, Engine, EngineState, Tie, TieKindId};

use super::{EngineSection, per_agent};
use crate::stored::sections::Section;

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct NetworkSection {
    /// The ties that each agent holds.
    pub(crate) agents: Vec<Vec<StoredTie>>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredTie {
    pub(crate) other: u32,
    pub(crate) kind: u16,
    pub(crate) affection: f32,
    pub(crate) respect: f32,
    pub(crate) touched: u32,
}

impl Section for NetworkSection {
    const NAME: &str = "network";
    const VERSION: u32 = 1;
}

impl EngineSection for NetworkSection {
    fn save(engine: &Engine) -> Self {
        let stored = |(other, &Tie { kind, affection, respect, touched }): (AgentId, &Tie)| {
            StoredTie { other: other.0, kind: kind.0, affection, respect, touched }
        };
        Self {
            agents: per_agent(engine, |society, agent| {
                society.network.ties_of(agent).map(stored).collect()
            }),
        }
    }

    fn restore(self, state: &mut EngineState) {
        let live = |StoredTie { other, kind, affection, respect, touched }| {
            (AgentId(other), Tie { kind: TieKindId(kind), affection, respect, touched })
        };
        for (agent, ties) in state.agents.iter_mut().zip(self.agents) {
            agent.ties = ties.into_iter().map(live).collect();
        }
    }
}
