//! All the state of a world: agents as ECS entities, and the network between them.

use std::sync::Arc;

use bevy_ecs::entity::Entity;
use bevy_ecs::query::QueryState;
use bevy_ecs::world::{Mut, World};

use crate::agent::{Picks, Stats};
use crate::{Agent, AgentId, Catalog, Memories, Network, People, Persona, Tie};

type Components = (&'static Persona, &'static Stats, &'static Picks, &'static Memories);
type ComponentsMut = (&'static mut Stats, &'static mut Picks, &'static mut Memories);

pub struct Society {
    catalog: Arc<Catalog>,
    world: World,
    /// By `AgentId`. Query order is unspecified, so every visit goes through this.
    entities: Vec<Entity>,
    read: QueryState<Components>,
    write: QueryState<ComponentsMut>,
    pub(crate) network: Network,
}

const SPAWNED: &str = "every agent is spawned with all its components";

impl Society {
    pub fn new(catalog: Arc<Catalog>) -> Self {
        let mut world = World::new();
        let (read, write) = (world.query(), world.query());
        Self { catalog, world, entities: Vec::new(), read, write, network: Network::default() }
    }

    /// Adds an agent with no ties or memories. Its stats are clamped to their bounds.
    pub fn add_agent(&mut self, persona: Persona, mut stats: Vec<f64>) -> AgentId {
        stats.resize(self.catalog.stats.len(), 0.0);
        for (value, stat) in stats.iter_mut().zip(&self.catalog.stats) {
            *value = value.clamp(stat.min, stat.max);
        }
        let id = AgentId::from(self.entities.len());
        let picks = Picks(vec![None; self.catalog.questions.len()]);
        let entity = self.world.spawn((id, persona, Stats(stats), picks, Memories::default())).id();
        self.entities.push(entity);
        self.read.update_archetypes(&self.world);
        self.network.add_agent();
        id
    }

    /// Sets a starting tie. During a run, ties move through [`Change`](crate::Change).
    pub fn set_tie(&mut self, agent: AgentId, other: AgentId, tie: Tie) {
        self.network.set(agent, other, tie);
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    pub fn network(&self) -> &Network {
        &self.network
    }

    pub fn population(&self) -> usize {
        self.entities.len()
    }

    pub fn agent(&self, id: AgentId) -> Agent<'_> {
        let (persona, stats, picks, memories) =
            self.read.get_manual(&self.world, self.entities[id.index()]).expect(SPAWNED);
        Agent { id, persona, stats: &stats.0, picks: &picks.0, memories }
    }

    /// Every agent, in id order.
    pub fn agents(&self) -> impl ExactSizeIterator<Item = Agent<'_>> + Clone {
        (0..self.population()).map(|index| self.agent(index.into()))
    }

    pub(crate) fn agent_mut(
        &mut self,
        id: AgentId,
    ) -> (&Catalog, Mut<'_, Stats>, Mut<'_, Picks>, Mut<'_, Memories>) {
        let (stats, picks, memories) =
            self.write.get_mut(&mut self.world, self.entities[id.index()]).expect(SPAWNED);
        (&self.catalog, stats, picks, memories)
    }
}

impl People for Society {
    fn persona(&self, agent: AgentId) -> &Persona {
        self.agent(agent).persona
    }
}
