//! The keys of `[events]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Code, Count, Spanned, Text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct EventConfig {
    /// Whom it befalls, such as "chance(0.01)".
    pub(crate) when: Option<Code>,
    /// It is tested once in this many ticks [1].
    pub(crate) every: Option<Count>,
    /// On which of those ticks [the last].
    pub(crate) on: Option<Count>,
    /// Who `other` is drawn from.
    pub(crate) with: Option<Spanned<CompanionKind>>,
    /// A kind of event that this one follows, in the same tick.
    pub(crate) after: Option<Text>,
    /// Whom it befalls, of those in the event that it follows.
    pub(crate) befalls: Option<Spanned<EventSide>>,
    /// Logged with it, and usable in its effects.
    pub(crate) amount: Option<Code>,
    /// What it changes, such as "energy -= 10".
    #[serde(default)]
    pub(crate) effects: Vec<Text>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum EventSide {
    Actor,
    Target,
    Both,
}

/// Who else is in an event or a choice: one of these, each as likely.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum CompanionKind {
    Tie,
    Partner,
    Parent,
    Child,
    Housemate,
    Lender,
}
