//! Carries out moves: going to a place, and changing an anchor such as a home. Moves compete for
//! room, so they are made one after another.

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParamItem;
use rustc_hash::FxHashMap;
use sim_core::{
    Action, ActionQueue, AgentId, AgentsMut, Cause, ColumnMut, Edit, Event, EventKindId, PlaceId,
    Places, SharedCatalog, TickLog, Visit,
};

use super::map::MapIndex;
use super::occupancy::Occupancy;
use super::whereabouts::{Anchor, Sharers, Whereabouts};

/// What moves need to know of a world's rules.
#[derive(Resource, Clone)]
pub(crate) struct MoveRules {
    /// The rule of each of the catalog's anchors.
    pub(crate) anchors: Vec<AnchorRule>,
    /// The number of kinds of place.
    pub(crate) kinds: usize,
    /// Whether any place can have a capacity.
    pub(crate) has_capacities: bool,
    pub(crate) turned_away: EventKindId,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct AnchorRule {
    /// The group that moves with an agent.
    pub(crate) sharers: Option<Sharers>,
    /// The anchor with whose change this one is given up, to be picked again.
    pub(crate) follows: Option<Anchor>,
    /// Whether each group has a place to itself.
    pub(crate) is_exclusive: bool,
    /// The kind of event that a change of the anchor logs.
    pub(crate) moved: EventKindId,
}

#[derive(Clone, Copy)]
pub(crate) enum Destination {
    /// This place, if it has room.
    Place(PlaceId),
    /// A place of this kind or name that has room, picked by a uniform draw.
    Any(u32, f64),
    /// This place or none, for the agent alone, and whether or not it has room.
    Given(Option<PlaceId>),
}

/// A change of one of an agent's places.
#[derive(Clone, Copy)]
pub(crate) struct Movement {
    pub(crate) agent: AgentId,
    pub(crate) anchor: Anchor,
    pub(crate) to: Destination,
    pub(crate) cause: Cause,
}

impl Action for Movement {
    type State = (
        AgentsMut<'static, 'static, Whereabouts>,
        Res<'static, Places>,
        Res<'static, MoveRules>,
        ResMut<'static, MapIndex>,
    );

    fn apply(
        (mut all, places, rules, mut index): SystemParamItem<Self::State>,
        queue: ActionQueue<'_, Self>,
    ) {
        let mut mover = Mover {
            all: all.column(),
            places: &places,
            rules: &rules,
            occupancies: Default::default(),
            groups: Default::default(),
        };
        // Everyone sets out before anyone is let in, so those who are leaving take up no room.
        let goers =
            queue.actions().filter(|step| rules.has_capacities && step.anchor == Anchor::HERE);
        for Self { agent, to, .. } in goers {
            if !mover.all.roster.is_gone(agent) {
                let own = match to {
                    Destination::Place(place) if mover.all[agent].belongs_at(place) => Some(place),
                    _ => None,
                };
                mover.set(agent, Anchor::HERE, own);
            }
        }
        index.forget_occupants(Anchor::HERE);
        queue.run(|step, log| {
            if mover.all.roster.is_gone(step.agent) {
            } else if step.anchor == Anchor::HERE {
                mover.go(step, log);
            } else {
                (step.anchor.0..Anchor::CAPACITY as u8)
                    .for_each(|later| index.forget_occupants(Anchor(later)));
                mover.relocate(step, log);
            }
        });
    }
}

struct Mover<'a> {
    all: ColumnMut<'a, Whereabouts>,
    places: &'a Places,
    rules: &'a MoveRules,
    /// Each anchor's counts, from when they are first needed.
    occupancies: [Option<Occupancy<'a>>; Anchor::CAPACITY],
    /// The members of each household and of each employer's staff, likewise.
    groups: [Option<FxHashMap<u32, Vec<AgentId>>>; 2],
}

impl<'a> Mover<'a> {
    fn occupancy(&mut self, anchor: Anchor) -> &mut Occupancy<'a> {
        self.occupancies[anchor.index()].get_or_insert_with(|| {
            let held = self.all.values.iter().filter_map(|own| own.get(anchor));
            Occupancy::new(
                self.places,
                self.rules.kinds,
                held,
                self.rules.anchors[anchor.index()].is_exclusive,
            )
        })
    }

    #[inline]
    fn set(&mut self, agent: AgentId, anchor: Anchor, place: Option<PlaceId>) {
        if let Some(occupancy) = &mut self.occupancies[anchor.index()] {
            occupancy.shift(self.all[agent].get(anchor), place);
        }
        self.all[agent].set(anchor, place);
    }

    #[inline]
    fn arrive(&mut self, agent: AgentId, place: Option<PlaceId>, cause: Cause, log: &mut TickLog) {
        self.set(agent, Anchor::HERE, place);
        log.visits.extend(place.map(|place| Visit { agent, place, cause }));
    }

    /// Takes an agent to a place. Its own places always let it in, and if another does not, it goes
    /// home.
    #[inline]
    fn go(&mut self, step @ Movement { agent, to, cause, .. }: Movement, log: &mut TickLog) {
        let admitted = match to {
            Destination::Given(place) => place,
            Destination::Place(place)
                if !self.rules.has_capacities || self.all[agent].belongs_at(place) =>
            {
                Some(place)
            }
            Destination::Place(place) => {
                self.set(agent, Anchor::HERE, None);
                self.occupancy(Anchor::HERE).has_room(place, 1).then_some(place)
            }
            Destination::Any(name, draw) => self.occupancy(Anchor::HERE).draw(name, 1, None, draw),
        };
        if admitted.is_none() {
            self.refuse(step, log);
        }
        self.arrive(agent, admitted.or(self.all[agent].get(Anchor::HOME)), cause, log);
    }

    fn refuse(&self, Movement { agent, to, cause, .. }: Movement, log: &mut TickLog) {
        let amount = if let Destination::Place(place) = to { Some(place.0.into()) } else { None };
        log.events.push(Event {
            amount,
            decision: cause.decision,
            ..Event::of(self.rules.turned_away, agent)
        });
    }

    /// Changes an anchor of an agent, and of all who share it. Anyone who was at the old place goes
    /// to the new one.
    fn relocate(
        &mut self,
        step @ Movement { agent, anchor, to, cause }: Movement,
        log: &mut TickLog,
    ) {
        let old = self.all[agent].get(anchor);
        let alone = [agent];
        let group =
            if matches!(to, Destination::Given(_)) { None } else { self.group(agent, anchor) };
        let movers = group.as_deref().unwrap_or(&alone);
        let new = match to {
            Destination::Given(place) => place,
            Destination::Place(place) if old == Some(place) => return,
            Destination::Place(place) => {
                self.occupancy(anchor).fits(place, movers.len()).then_some(place)
            }
            Destination::Any(name, draw) => {
                self.occupancy(anchor).draw(name, movers.len(), old, draw)
            }
        };
        if new.is_none() && !matches!(to, Destination::Given(_)) {
            return self.refuse(step, log);
        }
        for &mover in movers {
            self.set(mover, anchor, new);
            if self.all[mover].get(Anchor::HERE) == old && (old.is_some() || anchor == Anchor::HOME)
            {
                self.arrive(mover, new.or(self.all[mover].get(Anchor::HOME)), cause, log);
            }
            for (rule, follower) in self.rules.anchors.iter().zip((0..).map(Anchor)) {
                if rule.follows == Some(anchor) {
                    self.set(mover, follower, None);
                }
            }
            let moved = Event::of(self.rules.anchors[anchor.index()].moved, mover);
            let amount = new.map(|place| place.0.into());
            log.events.extend((log.tick > 0).then_some(Event {
                amount,
                decision: cause.decision,
                ..moved
            }));
        }
    }

    /// Returns all who share an agent's anchor as one group, if it is such an anchor.
    fn group(&mut self, agent: AgentId, anchor: Anchor) -> Option<Vec<AgentId>> {
        let sharers = self.rules.anchors[anchor.index()].sharers?;
        let all = &self.all;
        let groups = self.groups[sharers as usize].get_or_insert_with(|| {
            let mut groups = FxHashMap::<_, Vec<_>>::default();
            for &member in all.roster.living() {
                all[member]
                    .group(sharers)
                    .into_iter()
                    .for_each(|group| groups.entry(group).or_default().push(member));
            }
            groups
        });
        let members = groups.get(&all[agent].group(sharers)?)?.iter().copied();
        Some(members.filter(|&member| all[member].get(anchor) == all[agent].get(anchor)).collect())
    }
}

/// An edit to the stat at this index of a place.
#[derive(Clone, Copy)]
pub(crate) struct PlaceStatEdit(pub(crate) PlaceId, pub(crate) u16, pub(crate) Edit);

impl Action for PlaceStatEdit {
    type State = (ResMut<'static, Places>, Res<'static, SharedCatalog>);

    fn apply((mut places, catalog): SystemParamItem<Self::State>, queue: ActionQueue<'_, Self>) {
        let Some(catalog) = &catalog.0.places else { return };
        queue.run(|Self(place, stat, edit), _| {
            let value = &mut places.stats[usize::from(stat)][place.index()];
            *value = catalog.stats[usize::from(stat)].nearest(edit.applied_to(*value));
        });
    }
}
