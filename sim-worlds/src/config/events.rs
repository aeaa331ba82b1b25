//! The keys of `[events]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Code, Count, Spanned, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct EventConfig {
    /// The event applies to the agents for whom this holds, such as "chance(0.01)".
    pub(crate) when: Option<Code>,
    /// The condition is tested once in this many ticks [1].
    pub(crate) every: Option<Count>,
    /// The tick, within each period of `every` ticks, on which it is tested [the last].
    pub(crate) on: Option<Count>,
    /// The relation from which `other` is drawn at random.
    pub(crate) with: Option<Spanned<CompanionKind>>,
    /// The kind of event that this one follows, in the same tick.
    pub(crate) after: Option<Text>,
    /// The side of the earlier event that this one applies to.
    pub(crate) befalls: Option<Spanned<EventSide>>,
    /// This value is logged with the event, and its effects can use it.
    pub(crate) amount: Option<Code>,
    /// The changes that the event makes, such as "energy -= 10".
    #[serde(default)]
    pub(crate) effects: Vec<Text>,
    /// The people whom `audience` applies to, such as "at(here)" or "everyone".
    pub(crate) reaches: Option<Text>,
    /// These effects apply once for each person reached, who is `other`.
    #[serde(default)]
    pub(crate) audience: Vec<Text>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum EventSide {
    Actor,
    Target,
    Both,
}

/// The relation from which the other person in an event or a choice is drawn. Each person in that
/// relation is equally likely.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum CompanionKind {
    Tie,
    Partner,
    Parent,
    Child,
    Housemate,
    Lender,
    Occupant,
}
