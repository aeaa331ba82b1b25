//! The section for partners, parents, children and households.

use serde::{Deserialize, Serialize};
use sim_core::{AgentId, Engine, EngineState, Family, Household, HouseholdMember};

use super::{EngineSection, per_agent};
use crate::stored::sections::Section;

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct FamiliesSection {
    /// The number of households that have ever been formed.
    pub(crate) households: u32,
    pub(crate) agents: Vec<StoredFamily>,
    /// The households of two or more.
    pub(crate) shared: Vec<StoredHousehold>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredHousehold {
    pub(crate) number: u32,
    /// Each member's id, whether it is present, and the seat of the parent that it joined.
    pub(crate) members: Vec<(u32, bool, Option<u32>)>,
    pub(crate) orders: Vec<Vec<u32>>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredFamily {
    pub(crate) partner: Option<u32>,
    pub(crate) is_married: bool,
    pub(crate) parents: Vec<u32>,
    pub(crate) children: Vec<u32>,
    pub(crate) household: u32,
    pub(crate) seat: u32,
}

impl Section for FamiliesSection {
    const NAME: &str = "families";
    const VERSION: u32 = 2;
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
                seat: family.seat,
            }
        });
        let registry = engine.society().view().registry;
        let member =
            |member: &HouseholdMember| (member.agent.0, member.is_present, member.parent_seat);
        let shared =
            registry.shared_households.iter().map(|(&number, household)| StoredHousehold {
                number,
                members: household.members().iter().map(member).collect(),
                orders: household.orders().into(),
            });
        Self { households: registry.households, agents, shared: shared.collect() }
    }

    fn restore(self, state: &mut EngineState) {
        state.registry.households = self.households;
        let member = |(agent, is_present, parent_seat)| HouseholdMember {
            agent: AgentId(agent),
            is_present,
            parent_seat,
        };
        for StoredHousehold { number, members, orders } in self.shared {
            let household = Household::new(members.into_iter().map(member).collect(), orders);
            state.registry.shared_households.insert(number, household);
        }
        for (agent, family) in state.agents.iter_mut().zip(self.agents) {
            agent.life.family = Family {
                partner: family.partner.map(AgentId),
                is_married: family.is_married,
                parents: family.parents.into_iter().map(AgentId).collect(),
                children: family.children.into_iter().map(AgentId).collect(),
                household: family.household,
                seat: family.seat,
            };
        }
    }
}
