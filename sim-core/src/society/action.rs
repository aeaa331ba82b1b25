//! The changes that a plugin defines for its own state, such as a payment or a marriage.

use std::any::Any;

use bevy_ecs::system::{SystemParam, SystemParamItem};
use bevy_ecs::world::World;

use super::access::with_param;
use crate::log::{Event, TickLog};

/// A change to a plugin's state. Actions may compete, as two payments from one purse do, so those
/// of one type are carried out one after another, in the order that they were asked for.
pub trait Action: Copy + Send + Sync + 'static {
    /// The components and resources that the actions use.
    type State: SystemParam + 'static;

    /// Carries out the `queue`, by calling its [`run`](ActionQueue::run).
    fn apply(state: SystemParamItem<'_, '_, Self::State>, queue: ActionQueue<'_, Self>);
}

/// A change's position in its list. Whatever it logs goes there, however late it is carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ChangePosition {
    pub(crate) events_before: u32,
    pub(crate) order: u32,
}

/// A row for the log, with the index of its cause's list of changes and its position in that list.
pub(crate) type Placed<T> = (usize, ChangePosition, T);

/// The actions of one type that are due.
pub struct ActionQueue<'a, A> {
    lists: Vec<(usize, &'a [(ChangePosition, A)])>,
    log: &'a mut TickLog,
    events: &'a mut Vec<Placed<Event>>,
}

impl<A: Action> ActionQueue<'_, A> {
    /// Returns the actions, in order.
    pub fn actions(&self) -> impl Iterator<Item = A> {
        self.lists.iter().flat_map(|(_, actions)| actions.iter().map(|&(_, action)| action))
    }

    /// Has `apply` carry out each action in turn, and log what it does.
    #[inline]
    pub fn run(self, mut apply: impl FnMut(A, &mut TickLog)) {
        let logged = self.log.events.len();
        for (list, actions) in self.lists {
            for &(position, action) in actions {
                apply(action, self.log);
                if self.log.events.len() > logged {
                    let events = self.log.events.drain(logged..);
                    self.events.extend(events.map(|event| (list, position, event)));
                }
            }
        }
    }
}

/// One list of changes' actions of one type.
pub(crate) trait ActionList: Any + Send + Sync {
    /// Carries out the actions of this list's type in all the `lists`.
    fn apply_all(
        &self,
        lists: &[(usize, &dyn ActionList)],
        world: &mut World,
        log: &mut TickLog,
        events: &mut Vec<Placed<Event>>,
    );
}

impl<A: Action> ActionList for Vec<(ChangePosition, A)> {
    fn apply_all(
        &self,
        lists: &[(usize, &dyn ActionList)],
        world: &mut World,
        log: &mut TickLog,
        events: &mut Vec<Placed<Event>>,
    ) {
        let own = lists.iter().filter_map(|&(index, list)| {
            Some((index, (list as &dyn Any).downcast_ref::<Self>()?.as_slice()))
        });
        let queue = ActionQueue { lists: own.collect(), log, events };
        with_param::<A::State, _>(world, |state| A::apply(state, queue));
    }
}
