//! Amounts of money, and what an agent owes.

use crate::ids::AgentId;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Money(pub i64);

impl Money {
    /// The bound on the absolute value of any balance, which keeps each exact as a float.
    pub const LIMIT: Self = Self(1 << 53);
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Debt {
    pub lender: AgentId,
    pub owed: Money,
    /// The tick of the first loan that is part of the debt.
    pub since: u32,
}
