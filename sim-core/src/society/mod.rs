//! The society, which is all the state of a world: agents as ECS entities, the network between
//! them, and shared resources.
//!
//! [`SocietyView`] reads the state. Every [`Change`](change::Change) to it is in `change.rs`, which
//! is the place to start, and `apply.rs` carries those out. `membership.rs` adds and removes
//! agents, and `recall.rs` picks the memories that a question shows.

pub(crate) mod access;
pub(crate) mod action;
pub(crate) mod apply;
pub(crate) mod change;
pub(crate) mod graph;
pub(crate) mod membership;
pub(crate) mod network;
pub(crate) mod recall;
pub(crate) mod table_columns;

use std::borrow::Cow;
use std::sync::Arc;

use bevy_ecs::resource::Resource;
use bevy_ecs::world::World;

use self::access::{Agents, column};
use self::network::Network;
use crate::catalog::Catalog;
use crate::catalog::places::PlaceCatalog;
use crate::components::AgentComponent;
use crate::components::memory::Memories;
use crate::components::persona::{ArrivalTick, Persona, Personas};
use crate::ids::{AgentId, AttributeId, QuestionId, StatId};
use crate::question::Question;
use crate::resources::archive::{Archive, DepartedAgent};
use crate::resources::numbers::{AgentNumbers, LatestMetrics, StockLevels};
use crate::resources::places::Places;
use crate::resources::roster::Roster;
use crate::rng::AgentKey;

/// The catalog, as a resource.
#[derive(Resource)]
pub struct SharedCatalog(pub Arc<Catalog>);

/// Counts that rise whenever the society may have changed.
#[derive(Resource, Default)]
pub(crate) struct Revision {
    of_all: u64,
    /// This count leaves out the passing of time, and new values of metrics.
    of_state: u64,
}

impl Revision {
    pub(crate) fn count_change_of_state(&mut self) {
        self.of_state += 1;
        self.of_all += 1;
    }

    pub(crate) fn count_tick_or_metric(&mut self) {
        self.of_all += 1;
    }
}

static NO_MEMORIES: Memories = Memories::NONE;

/// A read-only view of a society. It borrows the common columns once, since a query for each agent
/// is far slower.
#[derive(Clone, Copy)]
pub struct SocietyView<'a> {
    pub catalog: &'a Arc<Catalog>,
    pub roster: &'a Roster,
    pub network: Network<'a>,
    world: &'a World,
    numbers: &'a AgentNumbers,
    personas: &'a [Persona],
    memories: &'a [Memories],
}

impl<'a> SocietyView<'a> {
    pub(crate) fn of(world: &'a World) -> Self {
        let roster = world.resource();
        Self {
            catalog: &world.resource::<SharedCatalog>().0,
            roster,
            network: Network { roster, lists: column(world) },
            world,
            numbers: world.resource(),
            personas: column(world),
            memories: column(world),
        }
    }

    /// Returns every agent's component of one type, if the world has the plugin that adds it.
    pub fn try_agents<T: AgentComponent>(&self) -> Option<Agents<'a, T>> {
        Agents::of(self.world, self.roster)
    }

    /// Returns every agent's component of one type. The world must have the plugin that adds it.
    pub fn agents<T: AgentComponent>(&self) -> Agents<'a, T> {
        self.try_agents().unwrap_or_else(|| panic!("no plugin added `{}`", T::SECTION))
    }

    /// Returns a resource. The world must have the plugin that adds it.
    pub fn resource<R: Resource>(&self) -> &'a R {
        self.world.resource()
    }

    /// Returns a number that stays the same for as long as the society does.
    pub fn revision(&self) -> u64 {
        self.resource::<Revision>().of_all
    }

    /// Returns a number that stays the same for as long as only the tick and the metrics change.
    pub fn state_revision(&self) -> u64 {
        self.resource::<Revision>().of_state
    }

    /// Returns the agents who are still here, sorted by id.
    #[inline]
    pub fn living(&self) -> &'a [AgentId] {
        self.roster.living()
    }

    /// Returns every agent who has ever lived here.
    pub fn everyone(&self) -> impl ExactSizeIterator<Item = AgentId> + use<> {
        (0..self.roster.count()).map(AgentId::from)
    }

    /// Returns whether an agent has died or moved away.
    #[inline]
    pub fn is_gone(&self, agent: AgentId) -> bool {
        self.roster.is_gone(agent)
    }

    #[inline]
    pub fn key(&self, agent: AgentId) -> AgentKey {
        self.persona(agent).key
    }

    #[inline]
    pub fn persona(&self, agent: AgentId) -> &'a Persona {
        self.personas.get(self.roster.row(agent)).unwrap_or_else(|| &self.departed(agent).persona)
    }

    /// Returns a function that gives the tick at which an agent joined the society.
    pub fn arrival_ticks(&self) -> impl Fn(AgentId) -> u32 + Copy {
        let ticks = column::<ArrivalTick>(self.world);
        |agent| {
            ticks
                .get(self.roster.row(agent))
                .map_or_else(|| self.departed(agent).arrived, |tick| tick.0)
        }
    }

    #[cold]
    fn departed(&self, agent: AgentId) -> &'a DepartedAgent {
        self.resource::<Archive>().get(self.roster.record(agent))
    }

    /// Returns the places, and what the catalog says of them, if the world has any.
    pub fn places(&self) -> Option<(&'a Places, &'a PlaceCatalog)> {
        self.catalog.places.as_ref().map(|catalog| (self.resource(), catalog))
    }

    /// Returns an alternative's name: that of an option, or of a shortlisted person or place.
    #[inline]
    pub fn alternative(&self, kind: QuestionId, question: &Question, at: usize) -> Cow<'a, str> {
        let kind = self.catalog.question(kind);
        let candidate = question.situations.get(at).filter(|_| kind.has_shortlist);
        match candidate.map(|situation| (situation.place.zip(self.places()), situation.other)) {
            Some((Some((place, (places, catalog))), _)) => places.name(catalog, place),
            Some((_, Some(person))) => self.persona(person).name.as_str().into(),
            _ => kind.options[question.option(at)].name.as_str().into(),
        }
    }

    #[inline]
    pub fn stat(&self, agent: AgentId, stat: StatId) -> f64 {
        self.stat_reader(stat)(agent)
    }

    /// Returns a function that gives an agent's value of one stat.
    #[inline]
    pub fn stat_reader(&self, stat: StatId) -> impl Fn(AgentId) -> f64 {
        let column = &self.numbers.stats[stat.index()][..];
        move |agent| {
            *column
                .get(self.roster.row(agent))
                .unwrap_or_else(|| &self.departed(agent).stats[stat.index()])
        }
    }

    /// Returns a function that gives an agent's value of one attribute, which is NaN for a gap.
    #[inline]
    pub fn attribute_reader(&self, attribute: AttributeId) -> impl Fn(AgentId) -> f64 {
        let index = attribute.index();
        let copy = || self.personas.iter().map(|persona| persona.attributes[index]).collect();
        let column = &self.numbers.attributes[index].get_or_init(copy)[..];
        move |agent| {
            *column
                .get(self.roster.row(agent))
                .unwrap_or_else(|| &self.departed(agent).persona.attributes[index])
        }
    }

    /// Returns the option that an agent picked in a kind of question and still holds, if any.
    #[inline]
    pub fn pick(&self, agent: AgentId, question: QuestionId) -> Option<usize> {
        usize::from(*self.numbers.picks[question.index()].get(self.roster.row(agent))?)
            .checked_sub(1)
    }

    #[inline]
    pub fn memories(&self, agent: AgentId) -> &'a Memories {
        self.memories.get(self.roster.row(agent)).unwrap_or(&NO_MEMORIES)
    }

    /// Returns the level of each of the catalog's stocks.
    pub fn stocks(&self) -> &'a [f64] {
        self.resource::<StockLevels>().levels()
    }

    /// Returns a metric's latest value, if it has had one.
    pub fn metric(&self, name: &str) -> Option<f64> {
        self.resource::<LatestMetrics>().0.get(name).copied()
    }
}

impl Personas for SocietyView<'_> {
    fn persona(&self, agent: AgentId) -> &Persona {
        SocietyView::persona(self, agent)
    }
}
