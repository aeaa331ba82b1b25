//! What a plugin adds to the language: fields such as `job.rank`, verbs such as `pay`, and circles
//! of people such as `household`.

use std::fmt;

use sim_core::{AccountId, AgentId, Cause, Changes, Money, SlotOwner, SocietyView};

use super::ExprType;
use super::lanes::Lanes;

/// Whom a field is about.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FieldSubject {
    /// The whole society.
    Society,
    Agent,
    /// An agent's relation to another person, whether or not they have a tie.
    Pair,
}

/// The values that a field can have, which the lints use.
#[derive(Clone)]
pub(crate) enum FieldValues {
    Truth,
    /// Whole numbers from 0.
    Count,
    /// Numbers from 0 to 1.
    Share,
    Number,
    /// A category, of this type.
    Named(ExprType),
}

/// Reads a field for a batch, by calling one of the reading's methods.
pub(crate) type FieldReader = fn(FieldReading<'_>);

/// A field, as an expression holds it.
#[derive(Clone, Copy)]
pub(super) struct Field {
    /// The field's position among the world's fields, which identifies it.
    pub(super) id: u16,
    pub(super) subject: FieldSubject,
    pub(super) index: u16,
    pub(super) reader: FieldReader,
}

impl Field {
    pub(super) fn read(self, reading: FieldReading<'_>) {
        (self.reader)(FieldReading { index: self.index.into(), ..reading });
    }

    /// Returns whether the field of this `owner` depends on who `person` is.
    pub(super) fn is_about(self, owner: SlotOwner, person: SlotOwner) -> bool {
        self.subject == FieldSubject::Pair || self.subject == FieldSubject::Agent && owner == person
    }
}

impl PartialEq for Field {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl fmt::Debug for Field {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(out)
    }
}

/// A request for one field's value for each agent of a batch.
pub(crate) struct FieldReading<'a> {
    pub(crate) society: &'a SocietyView<'a>,
    pub(crate) tick: u32,
    /// The field's position in a series that one reader serves, such as `ties.KIND`.
    pub(crate) index: usize,
    pub(super) agents: &'a [AgentId],
    pub(super) others: &'a [AgentId],
    pub(super) lanes: Lanes,
    pub(super) out: &'a mut [f64],
}

impl FieldReading<'_> {
    /// Answers with each agent's value.
    #[inline]
    pub(crate) fn each<T: Into<f64>>(self, value: impl Fn(AgentId) -> T) {
        self.each_pair(|agent, _| value(agent));
    }

    /// Answers with the value for each agent and its other.
    #[inline]
    pub(crate) fn each_pair<T: Into<f64>>(self, mut value: impl FnMut(AgentId, AgentId) -> T) {
        for lane in self.lanes.iter() {
            self.out[lane] = value(self.agents[lane], self.others[lane]).into();
        }
    }
}

/// An effect that is written as a call, such as `marry()`.
pub(crate) struct Verb {
    pub(crate) name: &'static str,
    pub(crate) needs_other: bool,
    pub(crate) arguments: VerbArguments,
    /// Pushes the plugin's action.
    pub(crate) act: fn(VerbCall, &mut Changes),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum VerbArguments {
    None,
    /// A sum of money.
    Sum,
    /// An account, and a sum that the actor gets from it.
    SumFromAccount,
    /// An account, and a sum that the actor pays into it.
    SumToAccount,
}

/// One use of a [`Verb`]. The arguments that it does not take are zero.
pub(crate) struct VerbCall {
    pub(crate) actor: AgentId,
    /// The other person or, if there is none, the actor again.
    pub(crate) other: AgentId,
    pub(crate) account: AccountId,
    pub(crate) amount: Money,
    pub(crate) cause: Cause,
}

/// Lists a circle of people, such as an agent's housemates. For each of the agents in turn, it
/// passes on the members in a fixed order. They may include people who are gone.
pub(crate) type CircleLister = fn(&SocietyView<'_>, &[AgentId], &mut dyn FnMut(&[AgentId]));
