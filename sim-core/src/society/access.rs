//! Reads and writes one component of all agents, as a column of the ECS table.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use bevy_ecs::change_detection::ContiguousMut;
use bevy_ecs::component::Mutable;
use bevy_ecs::prelude::*;
use bevy_ecs::system::{SystemParam, SystemParamItem, SystemState};

use crate::components::AgentComponent;
use crate::ids::AgentId;
use crate::resources::archive::Archive;
use crate::resources::roster::Roster;

/// The query for one component's column. It is made once the agents' table exists.
#[derive(Resource)]
pub(crate) struct ColumnQuery<T: Component>(pub(crate) QueryState<&'static T>);

fn try_column<T: Component>(world: &World) -> Option<&[T]> {
    let tables = world.get_resource::<ColumnQuery<T>>()?.0.query_manual(world);
    Some(tables.contiguous_iter_inner().into_iter().flatten().next().unwrap_or_default())
}

/// Returns a component's value in each of the roster's rows.
pub(crate) fn column<T: Component>(world: &World) -> &[T] {
    try_column(world).unwrap_or_default()
}

/// One component of every agent who has ever lived.
pub struct Agents<'a, T> {
    values: &'a [T],
    roster: &'a Roster,
    world: &'a World,
}

impl<T> Clone for Agents<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Agents<'_, T> {}

impl<'a, T: AgentComponent> Agents<'a, T> {
    pub(super) fn of(world: &'a World, roster: &'a Roster) -> Option<Self> {
        Some(Self { values: try_column(world)?, roster, world })
    }

    /// Returns an agent's component. An archived agent's is made from its remains.
    #[inline]
    pub fn get(&self, agent: AgentId) -> &'a T {
        let archived = || self.world.resource::<Archive>().component(self.roster.record(agent));
        self.values.get(self.roster.row(agent)).unwrap_or_else(archived)
    }
}

/// A system parameter that may change one component of every agent.
#[derive(SystemParam)]
pub struct AgentsMut<'w, 's, T: Component<Mutability = Mutable>> {
    query: Query<'w, 's, &'static mut T>,
    roster: Res<'w, Roster>,
}

impl<T: Component<Mutability = Mutable>> AgentsMut<'_, '_, T> {
    pub fn column(&mut self) -> ColumnMut<'_, T> {
        let table = self.query.contiguous_iter_mut().into_iter().flatten().next();
        // Nothing reads the marks of change detection, and setting them would touch every agent.
        let values = table.map(|table| ContiguousMut::bypass_change_detection_split(table).0);
        ColumnMut { values: values.unwrap_or_default(), roster: &self.roster }
    }
}

/// One component of the agents who are not archived, indexed by their ids.
pub struct ColumnMut<'a, T> {
    /// The component in each of the roster's rows.
    pub values: &'a mut [T],
    pub roster: &'a Roster,
}

impl<T> Index<AgentId> for ColumnMut<'_, T> {
    type Output = T;

    #[inline]
    fn index(&self, agent: AgentId) -> &T {
        &self.values[self.roster.row(agent)]
    }
}

impl<T> IndexMut<AgentId> for ColumnMut<'_, T> {
    #[inline]
    fn index_mut(&mut self, agent: AgentId) -> &mut T {
        &mut self.values[self.roster.row(agent)]
    }
}

/// The state of each system parameter that [`with_param`] has fetched.
#[derive(Resource, Default)]
pub(crate) struct ParamStates(BTreeMap<TypeId, Box<dyn Any + Send + Sync>>);

/// Runs `work` with a system parameter, from inside a system that has the whole world.
pub(crate) fn with_param<P: SystemParam + 'static, R>(
    world: &mut World,
    work: impl FnOnce(SystemParamItem<'_, '_, P>) -> R,
) -> R {
    let key = TypeId::of::<P>();
    let kept = world.resource_mut::<ParamStates>().0.remove(&key);
    let kept = kept.and_then(|state| state.downcast::<SystemState<P>>().ok());
    let mut state = kept.unwrap_or_else(|| Box::new(SystemState::new(world)));
    let result = work(state.get_mut(world).expect("a plugin adds the resources that it uses"));
    world.resource_mut::<ParamStates>().0.insert(key, state);
    result
}
