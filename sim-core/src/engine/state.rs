//! A copy of the engine's whole state between two ticks, as plain values outside the ECS.
//!
//! These types are free to change. `sim-data` has the types that a snapshot stores.

use super::{Clock, Engine, Ruleset};
use crate::components::life::Life;
use crate::components::memory::Memories;
use crate::components::persona::Persona;
use crate::ids::AgentId;
use crate::log::TickLog;
use crate::resources::archive::Archive;
use crate::resources::network::Tie;
use crate::resources::registry::Registry;
use crate::society::Society;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct EngineState {
    pub clock: Clock,
    pub registry: Registry,
    /// Everyone who is not archived, sorted by id.
    pub agents: Vec<AgentState>,
    pub archive: Archive,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AgentState {
    pub id: AgentId,
    pub persona: Persona,
    pub stats: Vec<f64>,
    pub picks: Vec<Option<u8>>,
    pub memories: Memories,
    pub life: Life,
    pub ties: Vec<(AgentId, Tie)>,
}

impl Engine {
    /// Copies the engine's state.
    pub fn state(&self) -> EngineState {
        let society = self.society.view();
        let agents = society.in_table().into_iter().map(|agent| AgentState {
            id: agent,
            persona: society.persona(agent).clone(),
            stats: society.stats(agent).to_vec(),
            picks: society.picks(agent).to_vec(),
            memories: society.memories(agent).clone(),
            life: society.life(agent).clone(),
            ties: society.network.ties_of(agent).map(|(other, tie)| (other, *tie)).collect(),
        });
        EngineState {
            clock: self.clock,
            registry: society.registry.clone(),
            agents: agents.collect(),
            archive: society.archive.clone(),
        }
    }

    /// Makes an engine that goes on from `state`. The ids in the state must mean the same under
    /// these `rules`, which [`Catalog::incompatibility`](crate::Catalog::incompatibility) checks.
    pub fn restore(state: EngineState, rules: Ruleset) -> Self {
        let mut society = Society::new(rules.catalog.clone(), state.archive);
        for agent in state.agents {
            let id = agent.id;
            society.add_row(id, agent.persona, agent.stats, agent.life);
            let columns = society.edit();
            let row = columns.network.row(id);
            columns.memories[row] = agent.memories;
            columns.memories[row].trim_history(&rules.catalog);
            columns.picks[row].0 = agent.picks;
            for (other, tie) in agent.ties {
                columns.network.set(id, other, tie);
            }
        }
        society.registry = state.registry;
        Self {
            society,
            rules,
            clock: state.clock,
            last_event_count: 0,
            initial_log: TickLog::default(),
        }
    }
}
