//! The section for the latest events of each agent, which a question's `history` shows.

use serde::{Deserialize, Serialize};
use sim_core::{Engine, EngineState};

use super::memories::{StoredMemory, live, stored};
use super::{EngineSection, per_agent};
use crate::stored::sections::Section;

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct HistorySection {
    /// Each agent's events, oldest first.
    agents: Vec<Vec<StoredMemory>>,
}

impl Section for HistorySection {
    const NAME: &str = "history";
    const VERSION: u32 = 1;
}

impl EngineSection for HistorySection {
    fn save(engine: &Engine) -> Self {
        let agents = per_agent(engine, |society, agent| {
            society.memories(agent).history.iter().map(stored).collect()
        });
        Self { agents }
    }

    fn restore(self, state: &mut EngineState) {
        for (agent, events) in state.agents.iter_mut().zip(self.agents) {
            agent.memories.history = events.into_iter().map(live).collect();
        }
    }
}
