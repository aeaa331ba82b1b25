//! Where an agent stands in the society: its money, job, family and plans. Each part means
//! something only in a world that has the block for it.

use bevy_ecs::component::Component;

use super::family::Family;
use super::money::{Debt, Money};
use crate::ids::{AgentId, EmployerId, QuestionId};

#[derive(Component, Clone, Debug, Default, PartialEq)]
pub struct Life {
    /// The tick at which the agent joined the society.
    pub arrived: u32,
    /// Whether the agent has died or moved away.
    pub is_gone: bool,
    pub money: Money,
    pub debts: Vec<Debt>,
    pub job: Option<Job>,
    /// The number of times that the agent has started with an employer.
    pub jobs_held: u32,
    pub family: Family,
    pub appointment: Option<Appointment>,
}

impl Life {
    /// Returns whether the agent has an appointment now or later. An appointment lapses after its
    /// tick, which matters if the world has changed since it was made.
    pub fn is_booked(&self, now: u32) -> bool {
        self.appointment.is_some_and(|appointment| appointment.tick >= now)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Job {
    pub employer: EmployerId,
    /// The rank, counted from 0.
    pub rank: u8,
    /// The tick at which the agent was hired.
    pub hired: u32,
}

/// An agreed meeting. Both agents hold it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Appointment {
    /// The question that led to the meeting.
    pub occasion: QuestionId,
    pub tick: u32,
    pub with: AgentId,
    /// Whether this agent asked for the meeting.
    pub is_seeker: bool,
}

impl Life {
    /// Returns the total that the agent owes.
    pub fn debt(&self) -> Money {
        Money(self.debts.iter().map(|debt| debt.owed.0).sum())
    }

    pub fn debt_to(&self, lender: AgentId) -> Option<&Debt> {
        self.debts.iter().find(|debt| debt.lender == lender)
    }
}
