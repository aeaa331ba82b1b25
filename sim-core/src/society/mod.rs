//! The society, which is all the state of a world: agents as ECS entities, and the network between
//! them.
//!
//! [`SocietyView`] reads the state. Every [`Change`](change::Change) to it is in `change.rs`, which
//! is the place to start. The other files carry out the changes of one subject each, except
//! `recall.rs`, which picks the memories that a question shows.

pub(crate) mod change;
pub(crate) mod departure;
pub(crate) mod family;
pub(crate) mod ledger;
pub(crate) mod recall;

use std::sync::Arc;

use bevy_ecs::change_detection::ContiguousMut;
use bevy_ecs::entity::Entity;
use bevy_ecs::query::QueryState;
use bevy_ecs::world::World;

use crate::catalog::Catalog;
use crate::components::life::Life;
use crate::components::memory::Memories;
use crate::components::money::Money;
use crate::components::persona::{Persona, Personas};
use crate::components::stats::{Picks, Stats};
use crate::ids::{AgentId, QuestionId};
use crate::question::Question;
use crate::resources::archive::Archive;
use crate::resources::network::Network;
use crate::resources::registry::Registry;
use crate::rng::AgentKey;

type Components =
    (&'static Persona, &'static Stats, &'static Picks, &'static Memories, &'static Life);
type ComponentsMut = (
    &'static mut Persona,
    &'static mut Stats,
    &'static mut Picks,
    &'static mut Memories,
    &'static mut Life,
);

/// The state of a world.
///
/// Every agent has the same components, so they are all in one ECS table, until they are gone and
/// archived. A pass borrows the table's columns once, since a query for each agent is far slower.
pub struct Society {
    catalog: Arc<Catalog>,
    world: World,
    /// The entity and the agent in each row. Row 0 is a placeholder, which takes any change to an
    /// agent who is archived.
    entities: Vec<(Entity, AgentId)>,
    read: QueryState<Components>,
    write: QueryState<ComponentsMut>,
    network: Network,
    archive: Archive,
    pub(crate) registry: Registry,
}

impl Society {
    pub(crate) fn new(catalog: Arc<Catalog>, archive: Archive) -> Self {
        let mut world = World::new();
        let read = world.query();
        let write = world.query();
        let accounts = vec![Money(0); catalog.accounts.as_ref().map_or(0, Vec::len)];
        let stocks = vec![0.0; catalog.stocks.len()];
        let registry = Registry { accounts, stocks, ..Registry::default() };
        let attributes = vec![0.0; catalog.attributes.len()];
        let mut network = Network::default();
        archive
            .iter()
            .enumerate()
            .for_each(|(record, agent)| network.mark_archived(agent.id, record));
        let entities = Vec::new();
        let mut society =
            Self { catalog, world, entities, read, write, network, archive, registry };
        let placeholder = Persona { name: String::new(), key: AgentKey(0), attributes };
        society.spawn(
            AgentId(u32::MAX),
            placeholder,
            Vec::new(),
            Life { is_gone: true, ..Life::default() },
        );
        society
    }

    /// Adds a new agent who lives alone, with no ties or memories.
    pub(crate) fn add_agent(&mut self, persona: Persona, arrived: u32) -> AgentId {
        let id = AgentId::from(self.network.agent_count());
        let mut life = Life { arrived, ..Life::default() };
        life.family.household = self.registry.new_household();
        self.registry.living.push(id);
        self.registry.founders += usize::from(arrived == 0);
        self.add_row(id, persona, Vec::new(), life);
        id
    }

    /// Gives an agent a row of the table. Its stats are clamped to their bounds.
    pub(crate) fn add_row(&mut self, id: AgentId, persona: Persona, stats: Vec<f64>, life: Life) {
        self.network.add_agent(id);
        self.spawn(id, persona, stats, life);
    }

    fn spawn(&mut self, id: AgentId, persona: Persona, mut stats: Vec<f64>, life: Life) {
        stats.resize(self.catalog.stats.len(), 0.0);
        for (value, stat) in stats.iter_mut().zip(&self.catalog.stats) {
            *value = stat.nearest(*value);
        }
        let picks = Picks(vec![None; self.catalog.questions.len()]);
        let stats = Stats(stats.as_slice().into());
        let entity = self.world.spawn((id, persona, stats, picks, Memories::default(), life));
        assert_eq!(entity.location().table_row.index(), self.entities.len());
        self.entities.push((entity.id(), id));
        self.read.update_archetypes(&self.world);
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    /// Borrows the state for reading.
    pub fn view(&self) -> SocietyView<'_> {
        let tables = self.read.query_manual(&self.world).contiguous_iter_inner();
        let (personas, stats, picks, memories, lives) =
            tables.into_iter().flatten().next().unwrap_or_default();
        let Self { catalog, network, registry, archive, entities, .. } = self;
        SocietyView {
            catalog,
            network,
            registry,
            archive,
            entities,
            personas,
            stats,
            picks,
            memories,
            lives,
        }
    }

    /// Borrows the state for changing.
    pub(crate) fn edit(&mut self) -> SocietyMut<'_> {
        /// Skips change detection, whose marks nothing reads and which would touch every agent.
        fn column<T>(column: ContiguousMut<'_, T>) -> &mut [T] {
            let (values, _) = ContiguousMut::bypass_change_detection_split(column);
            values
        }
        let tables = self.write.contiguous_iter_mut(&mut self.world);
        let columns = tables
            .into_iter()
            .flatten()
            .next()
            .map(|(a, b, c, d, e)| (column(a), column(b), column(c), column(d), column(e)));
        let (personas, stats, picks, memories, lives) = columns.unwrap_or_default();
        let catalog = &*self.catalog;
        let network = &mut self.network;
        let registry = &mut self.registry;
        SocietyMut { catalog, network, registry, personas, stats, picks, memories, lives }
    }
}

/// A read-only view of a society.
#[derive(Clone, Copy)]
pub struct SocietyView<'a> {
    pub catalog: &'a Catalog,
    pub network: &'a Network,
    pub registry: &'a Registry,
    pub archive: &'a Archive,
    entities: &'a [(Entity, AgentId)],
    personas: &'a [Persona],
    stats: &'a [Stats],
    picks: &'a [Picks],
    memories: &'a [Memories],
    lives: &'a [Life],
}

impl<'a> SocietyView<'a> {
    /// Returns the agents who are still here, sorted by id.
    #[inline]
    pub fn living(&self) -> &'a [AgentId] {
        &self.registry.living
    }

    /// Returns every agent who has ever lived here.
    pub fn everyone(&self) -> impl ExactSizeIterator<Item = AgentId> + use<> {
        (0..self.network.agent_count()).map(AgentId::from)
    }

    /// Returns the agents who are not archived, sorted by id: the living, and those who went in
    /// this tick.
    pub fn in_table(&self) -> Vec<AgentId> {
        let mut agents: Vec<_> = self.entities[1..].iter().map(|&(_, agent)| agent).collect();
        agents.sort_unstable();
        agents
    }

    #[inline]
    pub fn is_gone(&self, agent: AgentId) -> bool {
        self.lives[self.network.row(agent)].is_gone
    }

    #[inline]
    pub fn key(&self, agent: AgentId) -> AgentKey {
        self.persona(agent).key
    }

    #[inline]
    pub fn life(&self, agent: AgentId) -> &'a Life {
        self.network.find(agent, self.lives).unwrap_or_else(|record| &self.archive.get(record).life)
    }

    #[inline]
    pub fn persona(&self, agent: AgentId) -> &'a Persona {
        self.network
            .find(agent, self.personas)
            .unwrap_or_else(|record| &self.archive.get(record).persona)
    }

    /// Returns an alternative's name: that of an option or, in a choice among people, that of a
    /// person.
    #[inline]
    pub fn alternative(&self, kind: QuestionId, question: &Question, at: usize) -> &'a String {
        let kind = self.catalog.question(kind);
        match question.situations.get(at).and_then(|situation| situation.other) {
            Some(person) if kind.among_people => &self.persona(person).name,
            _ => &kind.options[question.option(at)].name,
        }
    }

    /// Returns an agent's value for each of the catalog's stats.
    #[inline]
    pub fn stats(&self, agent: AgentId) -> &'a [f64] {
        match self.network.find(agent, self.stats) {
            Ok(stats) => &stats.0,
            Err(record) => &self.archive.get(record).stats,
        }
    }

    /// Returns, for each kind of question, the option that the agent picked and still holds, if
    /// any.
    #[inline]
    pub fn picks(&self, agent: AgentId) -> &'a [Option<u8>] {
        &self.picks[self.network.row(agent)].0
    }

    #[inline]
    pub fn memories(&self, agent: AgentId) -> &'a Memories {
        &self.memories[self.network.row(agent)]
    }
}

impl Personas for SocietyView<'_> {
    fn persona(&self, agent: AgentId) -> &Persona {
        SocietyView::persona(self, agent)
    }
}

/// A mutable view of a society.
pub(crate) struct SocietyMut<'a> {
    pub(crate) catalog: &'a Catalog,
    pub(crate) network: &'a mut Network,
    pub(crate) registry: &'a mut Registry,
    pub(crate) personas: &'a mut [Persona],
    pub(crate) stats: &'a mut [Stats],
    pub(crate) picks: &'a mut [Picks],
    pub(crate) memories: &'a mut [Memories],
    pub(crate) lives: &'a mut [Life],
}
