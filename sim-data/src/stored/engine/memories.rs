//! The section for agents' memories.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sim_core::{AgentId, Engine, EngineState, Memory, MemoryDetail, MemoryKindId};

use super::{EngineSection, per_agent};
use crate::stored::sections::Section;

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct MemoriesSection {
    pub(crate) agents: Vec<StoredMemories>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredMemories {
    /// The number of memories that the agent has ever formed.
    pub(crate) formed: u32,
    pub(crate) held: Vec<StoredMemory>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredMemory {
    pub(crate) tick: u32,
    pub(crate) kind: u16,
    pub(crate) about: Option<u32>,
    pub(crate) number: u32,
    pub(crate) detail: Option<Box<StoredMemoryDetail>>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredMemoryDetail {
    pub(crate) quote: Option<Arc<str>>,
    /// The teller of a belief, and its certainty.
    pub(crate) hearsay: Option<(u32, f32)>,
    pub(crate) cites: Vec<u32>,
}

impl Section for MemoriesSection {
    const NAME: &str = "memories";
    const VERSION: u32 = 1;
}

impl EngineSection for MemoriesSection {
    fn save(engine: &Engine) -> Self {
        let agents = per_agent(engine, |society, agent| {
            let memories = society.memories(agent);
            StoredMemories { formed: memories.formed, held: memories.iter().map(stored).collect() }
        });
        Self { agents }
    }

    fn restore(self, state: &mut EngineState) {
        for (agent, StoredMemories { formed, held }) in state.agents.iter_mut().zip(self.agents) {
            agent.memories.formed = formed;
            agent.memories.held = held.into_iter().map(live).collect();
        }
    }
}

pub(super) fn stored(memory: &Memory) -> StoredMemory {
    let detail = memory.detail.as_ref().map(|detail| StoredMemoryDetail {
        quote: detail.quote.clone(),
        hearsay: detail.hearsay.map(|(teller, certainty)| (teller.0, certainty)),
        cites: detail.cites.clone(),
    });
    StoredMemory {
        tick: memory.tick,
        kind: memory.kind.0,
        about: memory.about.map(|agent| agent.0),
        number: memory.number,
        detail: detail.map(Box::new),
    }
}

pub(super) fn live(memory: StoredMemory) -> Memory {
    let detail = memory.detail.map(|detail| MemoryDetail {
        quote: detail.quote,
        hearsay: detail.hearsay.map(|(teller, certainty)| (AgentId(teller), certainty)),
        cites: detail.cites,
    });
    Memory {
        tick: memory.tick,
        kind: MemoryKindId(memory.kind),
        about: memory.about.map(AgentId),
        number: memory.number,
        detail: detail.map(Arc::new),
    }
}
