//! The section for partners, parents, children and households.

use serde::{Deserialize, Serialize};
use sim_core::{AgentId, Engine, EngineState, Family};

use super::{EngineSection, per_agent};
use crate::stored::sections::Section;

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct FamiliesSection {
    /// The number of households that have ever been formed.
    pub(crate) households: u32,
    pub(crate) agents: Vec<StoredFamily>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredFamily {
    pub(crate) partner: Option<u32>,
    pub(crate) is_married: bool,
    pub(crate) parents: Vec<u32>,
    pub(crate) children: Vec<u32>,
    pub(crate) household: u32,
    pub(crate) housemates: Vec<u32>,
}

impl Section for FamiliesSection {
    const NAME: &str = "families";
    const VERSION: u32 = 1;
}

impl EngineSection for FamiliesSection {
    fn save(engine: &Engine) -> Self {
        let ids = |agents: &[AgentId]| agents.iter().map(|agent| agent.0).collect();
        let agents = per_agent(engine, |society, agent| {
            let family = &society.life(agent).family;
            StoredFamily {
                partner: family.partner.map(|partner| partner.0),
                is_married: family.is_married,
                parents: ids(&family.parents),
                children: ids(&family.children),
                household: family.household,
                housemates: ids(&family.housemates),
            }
        });
        Self { households: engine.society().view().registry.households, agents }
    }

    fn restore(self, state: &mut EngineState) {
        state.registry.households = self.households;
        for (agent, family) in state.agents.iter_mut().zip(self.agents) {
            agent.life.family = Family {
                partner: family.partner.map(AgentId),
                is_married: family.is_married,
                parents: family.parents.into_iter().map(AgentId).collect(),
                children: family.children.into_iter().map(AgentId).collect(),
                household: family.household,
                housemates: family.housemates.into_iter().map(AgentId).collect(),
            };
        }
    }
}
