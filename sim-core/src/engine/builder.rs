//! Assembles an engine from plugins: their components, resources, systems and snapshot sections.

use std::sync::Arc;

use bevy_ecs::component::Mutable;
use bevy_ecs::observer::IntoObserver;
use bevy_ecs::prelude::*;
use bevy_ecs::schedule::{InternedSystemSet, LogLevel, ScheduleBuildSettings, ScheduleLabel};
use bevy_ecs::system::ScheduleSystem;

use super::state::{SectionCodec, SectionCodecs};
use crate::catalog::Catalog;
use crate::components::AgentComponent;
use crate::components::memory::Memories;
use crate::components::persona::{ArrivalTick, Persona};
use crate::components::ties::Ties;
use crate::ids::AgentId;
use crate::log::TickLog;
use crate::resources::archive::Archive;
use crate::resources::clock::Clock;
use crate::resources::numbers::{AgentNumbers, LatestMetrics, StockLevels};
use crate::resources::roster::Roster;
use crate::rng::AgentKey;
use crate::sections::Saved;
use crate::society::access::{ColumnQuery, ParamStates};
use crate::society::membership::{RemainsReader, RemainsReaders};
use crate::society::table_columns::{AgentTable, Cells, TableColumns};
use crate::society::{Revision, SharedCatalog, SocietyView};

/// A part of a world's rules. It is shared by all of the world's runs, so whatever outlasts a tick
/// is in the components and resources that it adds.
pub trait Plugin: Send + Sync {
    fn build(self: Arc<Self>, engine: &mut EngineBuilder);
}

#[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
enum TickSchedule {
    /// The schedule of tick 0, which measures the starting state.
    Opening,
    EveryTick,
}

/// The set that holds only the system that was added as this number.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct NthSystem(usize);

/// A schedule in which the systems of one phase run in the order that they were added.
pub(super) struct PhasedSchedule {
    pub(super) schedule: Schedule,
    /// The phase of each system.
    phases: Vec<InternedSystemSet>,
}

impl PhasedSchedule {
    fn new(label: TickSchedule) -> Self {
        let mut schedule = Schedule::new(label);
        // Two systems that share any state and have no order could give different rows.
        let ambiguity_detection = LogLevel::Error;
        schedule.set_build_settings(ScheduleBuildSettings {
            ambiguity_detection,
            ..Default::default()
        });
        Self { schedule, phases: Vec::new() }
    }

    fn add<M>(
        &mut self,
        phase: impl SystemSet,
        system: impl IntoScheduleConfigs<ScheduleSystem, M>,
    ) {
        let phase = phase.intern();
        let mut system = system.in_set(phase).in_set(NthSystem(self.phases.len()));
        if let Some(previous) = self.phases.iter().rposition(|other| *other == phase) {
            system = system.after(NthSystem(previous));
        }
        self.phases.push(phase);
        self.schedule.add_systems(system);
    }
}

/// An engine that plugins are adding to. It has no agents yet.
pub struct EngineBuilder {
    world: World,
    opening: PhasedSchedule,
    every_tick: PhasedSchedule,
    /// For each component of an agent, the function that makes the query for its column.
    column_queries: Vec<fn(&mut World)>,
}

impl EngineBuilder {
    pub(super) fn new(catalog: &Arc<Catalog>) -> Self {
        let mut world = World::new();
        world.insert_resource(SharedCatalog(catalog.clone()));
        world.insert_resource(AgentNumbers::new(catalog));
        world.init_resource::<Roster>();
        world.init_resource::<Revision>();
        world.init_resource::<TickLog>();
        world.init_resource::<ParamStates>();
        world.init_resource::<SectionCodecs>();
        world.init_resource::<RemainsReaders>();
        world.init_resource::<TableColumns>();
        let mut engine = Self {
            world,
            opening: PhasedSchedule::new(TickSchedule::Opening),
            every_tick: PhasedSchedule::new(TickSchedule::EveryTick),
            column_queries: vec![add_column_query::<ArrivalTick>, add_column_query::<Persona>],
        };
        engine.add_saved_resource(Clock::default());
        engine.add_saved_resource(Archive::default());
        engine.add_saved_resource(StockLevels(vec![0.0; catalog.stocks.len()]));
        engine.add_saved_resource(LatestMetrics::default());
        engine.add_component::<Memories>();
        engine.add_component::<Ties>();
        engine
    }

    /// Gives every agent a component, which snapshots keep. Returns whether it is new, since several
    /// blocks may share one.
    pub fn add_component<T: AgentComponent>(&mut self) -> bool {
        let is_new =
            self.world.resource_mut::<SectionCodecs>().add(SectionCodec::of_component::<T>());
        if is_new {
            self.world.register_required_components::<ArrivalTick, T>();
            let read: RemainsReader = |society, agent| society.agents::<T>().get(agent).remains();
            self.world.resource_mut::<RemainsReaders>().0.push((T::SECTION, read));
            self.column_queries.push(add_column_query::<T>);
        }
        is_new
    }

    /// Adds a resource that snapshots keep, with its value in a new run. Adding it again has no
    /// effect.
    pub fn add_saved_resource<R: Resource<Mutability = Mutable> + Saved>(&mut self, initial: R) {
        if self.world.resource_mut::<SectionCodecs>().add(SectionCodec::of_resource::<R>()) {
            self.world.insert_resource(initial);
        }
    }

    /// Adds a resource that snapshots do not keep, because it follows from the rules or from other
    /// state.
    pub fn add_resource<R: Resource>(&mut self, resource: R) {
        self.world.insert_resource(resource);
    }

    /// Adds an observer of [`AgentsArrived`](crate::AgentsArrived),
    /// [`AgentsDeparted`](crate::AgentsDeparted) or [`TiesEnded`](crate::TiesEnded).
    pub fn add_observer<M>(&mut self, observer: impl IntoObserver<M>) {
        self.world.add_observer(observer);
    }

    /// Adds a column to a table, after those that were added before.
    pub fn add_table_column(
        &mut self,
        table: AgentTable,
        name: &str,
        read: impl Fn(&SocietyView<'_>, &[AgentId]) -> Cells + Send + Sync + 'static,
    ) {
        self.world.resource_mut::<TableColumns>().0.push((table, name.into(), Box::new(read)));
    }

    /// Makes these phases of a tick run one after another.
    pub fn order_phases<P: SystemSet + Copy>(&mut self, phases: &[P]) {
        for pair in phases.windows(2) {
            self.opening.schedule.configure_sets(pair[1].after(pair[0]));
            self.every_tick.schedule.configure_sets(pair[1].after(pair[0]));
        }
    }

    /// Adds a system to a phase of every tick, after the systems that the phase has already.
    pub fn add_system<M>(
        &mut self,
        phase: impl SystemSet,
        system: impl IntoScheduleConfigs<ScheduleSystem, M>,
    ) {
        self.every_tick.add(phase, system);
    }

    /// Adds a system to a phase of tick 0, in which the starting state is measured.
    pub fn add_opening_system<M>(
        &mut self,
        phase: impl SystemSet,
        system: impl IntoScheduleConfigs<ScheduleSystem, M>,
    ) {
        self.opening.add(phase, system);
    }

    /// Returns the world, with the schedules of tick 0 and of every later tick.
    pub(super) fn finish(mut self) -> (World, [Schedule; 2]) {
        // A query sees only the tables that exist when it is made, and an agent makes the table.
        let persona = Persona { name: String::new(), key: AgentKey(0), attributes: Vec::new() };
        self.world.spawn((ArrivalTick(0), persona)).despawn();
        self.column_queries.iter().for_each(|add_query| add_query(&mut self.world));
        (self.world, [self.opening.schedule, self.every_tick.schedule])
    }
}

fn add_column_query<T: Component>(world: &mut World) {
    let query = ColumnQuery(world.query::<&T>());
    world.insert_resource(query);
}
