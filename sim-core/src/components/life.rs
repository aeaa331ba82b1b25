//! Where an agent stands in the society: its money, job, family and plans. Each part means
//! something only in a world that has the block for it.

use super::family::Family;
use super::money::{Debt, Money};
use bevy_ecs::component::Component;

use crate::ids::{AgentId, EmployerId, QuestionId};

#[derive(Component, Clone, Debug, Default, PartialEq)]
pub struct Life {
    pub arrived: u32,
    /// Dead, or moved away.
    pub is_gone: bool,
    pub money: Money,
    pub debts: Vec<Debt>,
    pub job: Option<Job>,
    pub jobs_held: u32,
    pub family: Family,
    pub appointment: Option<Appointment>,
}

impl Life {
    /// An appointment lapses after its day, as one does whose world has changed meanwhile.
    pub fn is_booked(&self, now: u32) -> bool {
        self.appointment.is_some_and(|its| its.tick >= now)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Job {
    pub employer: EmployerId,
    /// From 0.
    pub rank: u8,
    pub hired: u32,
}

/// A meeting that is agreed. Both hold it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Appointment {
    /// The question that led to it.
    pub occasion: QuestionId,
    pub tick: u32,
    pub with: AgentId,
    pub is_seeker: bool,
}

impl Life {
    pub fn debt(&self) -> Money {
        Money(self.debts.iter().map(|debt| debt.owed.0).sum())
    }

    pub fn debt_to(&self, lender: AgentId) -> Option<&Debt> {
        self.debts.iter().find(|debt| debt.lender == lender)
    }
}
