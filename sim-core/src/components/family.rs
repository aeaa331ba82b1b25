//! An agent's partner, parents, children and household.

use smallvec::SmallVec;

use crate::ids::AgentId;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Family {
    pub partner: Option<AgentId>,
    pub is_married: bool,
    /// The parents. This list and `children` keep people who have died or left.
    pub parents: SmallVec<[AgentId; 2]>,
    pub children: SmallVec<[AgentId; 4]>,
    pub household: u32,
    /// The agent's position among its [`Household`](crate::Household)'s members, unless it lives
    /// alone.
    pub seat: u32,
}
