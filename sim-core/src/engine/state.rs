//! The engine's whole state between ticks, apart from the ECS. These types, and all that they hold,
//! are a stored format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Clock, Engine, Mechanism};
use crate::catalog::Catalog;
use crate::components::life::Life;
use crate::components::memory::{Memories, Memory, MemoryDetail};
use crate::components::persona::Persona;
use crate::ids::{AgentId, MemoryKindId, TieKindId};
use crate::log::TickLog;
use crate::resources::network::Tie;
use crate::rng::AgentKey;
use crate::society::{Registry, Society};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    clock: Clock,
    registry: Registry,
    agents: Vec<SavedAgent>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct SavedAgent {
    name: String,
    key: AgentKey,
    life: Life,
    memories_formed: u32,
    attributes: Vec<f64>,
    stats: Vec<f64>,
    picks: Vec<Option<u8>>,
    memories: Vec<SavedMemory>,
    ties: Vec<SavedTie>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct SavedMemory {
    tick: u32,
    kind: MemoryKindId,
    about: Option<AgentId>,
    number: u32,
    detail: Option<Arc<MemoryDetail>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct SavedTie {
    other: AgentId,
    kind: TieKindId,
    affection: f32,
    respect: f32,
    touched: u32,
}

impl Engine {
    pub fn snapshot(&self) -> Snapshot {
        let society = self.society.view();
        let agents = society.everyone().map(|agent| SavedAgent {
            name: society.persona(agent).name.clone(),
            key: society.key(agent),
            life: society.life(agent).clone(),
            memories_formed: society.memories(agent).formed,
            attributes: society.persona(agent).attributes.clone(),
            stats: society.stats(agent).to_vec(),
            picks: society.picks(agent).to_vec(),
            memories: (society.memories(agent).iter().cloned())
                .map(|Memory { tick, number, kind, about, detail }| SavedMemory {
                    tick,
                    kind,
                    about,
                    number,
                    detail,
                })
                .collect(),
            ties: (society.network.ties_of(agent))
                .map(|(other, &Tie { kind, affection, respect, touched })| SavedTie {
                    other,
                    kind,
                    affection,
                    respect,
                    touched,
                })
                .collect(),
        });
        Snapshot { clock: self.clock, registry: society.registry.clone(), agents: agents.collect() }
    }

    /// `catalog` and `mechanisms` must be those of the world that the snapshot was taken in.
    pub fn restore(
        snapshot: Snapshot,
        catalog: Arc<Catalog>,
        mechanisms: Arc<[Arc<dyn Mechanism>]>,
    ) -> Self {
        let mut society = Society::new(catalog);
        for saved in snapshot.agents {
            let persona =
                Persona { name: saved.name, key: saved.key, attributes: saved.attributes };
            let id = society.add_agent(persona, saved.stats, saved.life.arrived);
            let editor = society.edit();
            let held = (saved.memories.into_iter())
                .map(|SavedMemory { tick, kind, about, number, detail }| Memory {
                    tick,
                    number,
                    kind,
                    about,
                    detail,
                })
                .collect();
            editor.memories[id.index()] = Memories { held, formed: saved.memories_formed };
            (editor.picks[id.index()].0, editor.lives[id.index()]) = (saved.picks, saved.life);
            for SavedTie { other, kind, affection, respect, touched } in saved.ties {
                editor.network.set(id, other, Tie { kind, affection, respect, touched });
            }
        }
        society.registry = snapshot.registry;
        Self { society, mechanisms, clock: snapshot.clock, events: 0, founding: TickLog::default() }
    }
}
