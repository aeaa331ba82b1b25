//! The section for what every agent has in every world: a persona, stats and its latest picks.

use serde::{Deserialize, Serialize};
use sim_core::{AgentId, AgentKey, AgentState, Engine, EngineState, Life, Memories, Persona};

use super::EngineSection;
use crate::stored::sections::Section;

/// Every agent that is not archived, in order of id. The other sections' lists of agents follow it.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct AgentsSection {
    pub(crate) agents: Vec<StoredAgent>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredAgent {
    pub(crate) name: String,
    pub(crate) key: u64,
    pub(crate) arrived: u32,
    pub(crate) is_gone: bool,
    pub(crate) attributes: Vec<f64>,
    pub(crate) stats: Vec<f64>,
    pub(crate) picks: Vec<Option<u8>>,
}

impl Section for AgentsSection {
    const NAME: &str = "agents";
    const VERSION: u32 = 1;
}

impl EngineSection for AgentsSection {
    fn save(engine: &Engine) -> Self {
        let society = engine.society().view();
        let agents = society.in_table().into_iter().map(|agent| StoredAgent {
            name: society.persona(agent).name.clone(),
            key: society.key(agent).0,
            arrived: society.life(agent).arrived,
            is_gone: society.is_gone(agent),
            attributes: society.persona(agent).attributes.clone(),
            stats: society.stats(agent).to_vec(),
            picks: society.picks(agent).to_vec(),
        });
        Self { agents: agents.collect() }
    }

    fn restore(self, state: &mut EngineState) {
        let mut is_archived = vec![false; self.agents.len() + state.archive.len()];
        for agent in state.archive.iter() {
            is_archived[agent.id.index()] = true;
            state.registry.founders += usize::from(agent.life.arrived == 0);
        }
        let ids = (0..is_archived.len()).filter(|&id| !is_archived[id]).map(AgentId::from);
        for (id, agent) in ids.zip(self.agents) {
            let StoredAgent { name, key, arrived, is_gone, attributes, stats, picks } = agent;
            state.registry.living.extend((!is_gone).then_some(id));
            state.registry.founders += usize::from(arrived == 0);
            state.agents.push(AgentState {
                id,
                persona: Persona { name, key: AgentKey(key), attributes },
                stats,
                picks,
                memories: Memories::default(),
                life: Life { arrived, is_gone, ..Life::default() },
                ties: Vec::new(),
            });
        }
    }
}
