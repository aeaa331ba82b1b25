//! The phases of a tick, which are the named sets of its schedule.

use bevy_ecs::schedule::SystemSet;

macro_rules! phases {
    ($($(#[$meta:meta])* $phase:ident,)*) => {
        /// A part of a tick. Within one, blocks run in the order of the world's file.
        #[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Phase {
            $($(#[$meta])* $phase,)*
        }

        impl Phase {
            pub(crate) const IN_ORDER: &[Self] = &[$(Self::$phase,)*];
        }
    };
}

phases! {
    Interventions,
    /// The places' capacities are worked out.
    Capacities,
    Events,
    Choices,
    Games,
    Claims,
    Feed,
    Encounters,
    Gatherings,
    Stories,
    /// The mechanisms that a user's program registers.
    Custom,
    Work,
    Life,
    /// Agents get the places that their households, jobs and ages call for.
    Anchors,
    /// The events that come `after` others.
    FollowUps,
    /// The drift of stats and stocks.
    Drift,
    /// The upkeep of ties and memories.
    Upkeep,
    NetworkMeasures,
    Rewards,
    Metrics,
    /// The metrics that accounts and stocks are.
    Totals,
}
