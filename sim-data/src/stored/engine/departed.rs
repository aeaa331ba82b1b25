//! The section for those who have died or left. They may far outnumber the living, so they are
//! encoded and decoded one at a time.

use std::fmt;

use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sim_core::{
    AgentId, AgentKey, Archive, DepartedAgent, Engine, EngineState, Family, Life, Money, Persona,
};

use super::EngineSection;
use crate::stored::sections::Section;

/// It is stored as a list of [`StoredDeparted`].
#[derive(Default, PartialEq)]
pub(crate) struct DepartedSection(Archive);

#[derive(Serialize, Deserialize)]
struct StoredDeparted {
    id: u32,
    name: String,
    key: u64,
    arrived: u32,
    attributes: Vec<f64>,
    stats: Vec<f64>,
    money: i64,
    jobs_held: u32,
    parents: Vec<u32>,
    children: Vec<u32>,
    household: u32,
}

impl Section for DepartedSection {
    const NAME: &str = "departed";
    const VERSION: u32 = 1;

    fn size_hint(&self) -> usize {
        let numbers = self
            .0
            .iter()
            .next()
            .map_or(0, |agent| agent.persona.attributes.len() + agent.stats.len());
        self.0.len() * (64 + 8 * numbers)
    }
}

impl EngineSection for DepartedSection {
    fn save(engine: &Engine) -> Self {
        Self(engine.society().view().archive.clone())
    }

    fn restore(self, state: &mut EngineState) {
        state.archive = self.0;
    }
}

impl Serialize for DepartedSection {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let ids = |agents: &[AgentId]| agents.iter().map(|agent| agent.0).collect();
        serializer.collect_seq(self.0.iter().map(|DepartedAgent { id, persona, stats, life }| {
            StoredDeparted {
                id: id.0,
                name: persona.name,
                key: persona.key.0,
                arrived: life.arrived,
                attributes: persona.attributes,
                stats,
                money: life.money.0,
                jobs_held: life.jobs_held,
                parents: ids(&life.family.parents),
                children: ids(&life.family.children),
                household: life.family.household,
            }
        }))
    }
}

impl<'de> Deserialize<'de> for DepartedSection {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for DepartedSection {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list of agents")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut agents: A) -> Result<Self, A::Error> {
        while let Some(agent) = agents.next_element::<StoredDeparted>()? {
            let family = Family {
                parents: agent.parents.into_iter().map(AgentId).collect(),
                children: agent.children.into_iter().map(AgentId).collect(),
                household: agent.household,
                ..Family::default()
            };
            let StoredDeparted { name, key, attributes, stats, arrived, jobs_held, .. } = agent;
            self.0.push(&DepartedAgent {
                id: AgentId(agent.id),
                persona: Persona { name, key: AgentKey(key), attributes },
                stats,
                life: Life {
                    arrived,
                    money: Money(agent.money),
                    jobs_held,
                    family,
                    ..Life::default()
                },
            });
        }
        Ok(self)
    }
}
