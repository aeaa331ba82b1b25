//! Who lives together. A household lists its members once, so it costs memory in proportion to its
//! size.

use std::collections::BTreeMap;

use bevy_ecs::resource::Resource;
use rustc_hash::FxHashMap;
use sim_core::{AgentId, Saved};

#[derive(Resource, Default)]
pub(super) struct Households {
    /// The number of households that have ever been formed.
    formed: u32,
    /// Each household of two or more, by its number.
    pub(super) shared: FxHashMap<u32, Household>,
}

impl Households {
    /// Returns the number of a new household.
    pub(super) fn next_number(&mut self) -> u32 {
        self.formed += 1;
        self.formed - 1
    }
}

impl Saved for Households {
    const SECTION: &str = "households";
    /// The number formed, and each shared one's members and orders. A member is its id, whether it
    /// is present, and the seat of the parent that it joined.
    type Stored = (u32, BTreeMap<u32, (Vec<(u32, bool, Option<u32>)>, Vec<Vec<u32>>)>);

    fn store(&self) -> Self::Stored {
        let member =
            |member: &HouseholdMember| (member.agent.0, member.is_present, member.parent_seat);
        let stored = |(&number, household): (&u32, &Household)| {
            (number, (household.members.iter().map(member).collect(), household.orders.clone()))
        };
        (self.formed, self.shared.iter().map(stored).collect())
    }

    fn load((formed, shared): Self::Stored) -> Self {
        let member = |(agent, is_present, parent_seat)| HouseholdMember {
            agent: AgentId(agent),
            is_present,
            parent_seat,
        };
        let live = |(number, (members, orders)): (_, (Vec<_>, _))| {
            (number, Household::new(members.into_iter().map(member).collect(), orders))
        };
        Self { formed, shared: shared.into_iter().map(live).collect() }
    }
}

/// A household of two or more.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Household {
    /// Those who formed the household, and then those who joined it. One who leaves keeps a seat,
    /// since the order of others' housemates may depend on it.
    members: Vec<HouseholdMember>,
    /// For each of those who formed it, the seats of the others in the order that it knows them.
    /// The list is empty if that is the order of the seats.
    orders: Vec<Vec<u32>>,
    size: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct HouseholdMember {
    agent: AgentId,
    is_present: bool,
    /// The seat of the parent that this member joined, unless it formed the household.
    parent_seat: Option<u32>,
}

impl Household {
    fn new(members: Vec<HouseholdMember>, orders: Vec<Vec<u32>>) -> Self {
        Self { size: members.iter().filter(|member| member.is_present).count(), members, orders }
    }

    pub(super) fn of(agents: &[AgentId]) -> Self {
        let member = |&agent| HouseholdMember { agent, is_present: true, parent_seat: None };
        Self::new(agents.iter().map(member).collect(), Vec::new())
    }

    /// Returns the members who are present.
    pub(super) fn members(&self) -> impl Iterator<Item = AgentId> {
        self.members.iter().filter(|member| member.is_present).map(|member| member.agent)
    }

    pub(super) fn size(&self) -> usize {
        self.size
    }

    /// Adds a child, and returns its seat.
    pub(super) fn join(&mut self, agent: AgentId, parent_seat: u32) -> u32 {
        self.members.push(HouseholdMember {
            agent,
            is_present: true,
            parent_seat: Some(parent_seat),
        });
        self.size += 1;
        self.members.len() as u32 - 1
    }

    pub(super) fn leave(&mut self, seat: u32) {
        self.members[seat as usize].is_present = false;
        self.size -= 1;
        while self.members.pop_if(|last| !last.is_present && last.parent_seat.is_some()).is_some() {
        }
    }

    /// Returns one member's housemates. A child has those that its parent had, then the parent, and
    /// then those who came later. Random draws pick by position, so runs depend on this order.
    pub(super) fn housemates(&self, seat: u32) -> Vec<AgentId> {
        let parent_seat = |seat: &u32| self.members[*seat as usize].parent_seat;
        let mut line: Vec<u32> = std::iter::successors(Some(seat), parent_seat).collect();
        line.reverse();
        let mut next = self.members.partition_point(|member| member.parent_seat.is_none()) as u32;
        let mut seats = match self.orders.get(line[0] as usize) {
            Some(order) => order.clone(),
            None => (0..next).filter(|&other| other != line[0]).collect(),
        };
        for pair in line.windows(2) {
            seats.extend((next..pair[1]).chain([pair[0]]));
            next = pair[1] + 1;
        }
        let seats = seats.into_iter().chain(next..self.members.len() as u32);
        let members = seats.map(|seat| self.members[seat as usize]);
        members.filter(|member| member.is_present).map(|member| member.agent).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::SeedableRng;
    use rand::seq::IteratorRandom;

    use super::*;
    use sim_core::RngStream;

    #[test]
    fn housemates_are_in_the_order_that_a_list_for_each_member_would_give() {
        for seed in 0..200 {
            let rng = &mut RngStream::seed_from_u64(seed);
            let founders = [0, 1, 2].map(AgentId);
            let mut household = Household::of(&founders);
            let others = |agent| founders.into_iter().filter(|&other| other != agent).collect();
            let mut lists: BTreeMap<AgentId, (u32, Vec<AgentId>)> =
                founders.into_iter().map(|agent| (agent, (agent.0, others(agent)))).collect();
            for child in (3..30).map(AgentId) {
                let (&picked, (seat, list)) = lists.iter().choose(rng).unwrap();
                if lists.len() > 2 && (0..3).choose(rng) == Some(0) {
                    household.leave(*seat);
                    lists.remove(&picked);
                    lists.values_mut().for_each(|(_, list)| list.retain(|&other| other != picked));
                } else {
                    let own = (household.join(child, *seat), [&list[..], &[picked]].concat());
                    lists.values_mut().for_each(|(_, list)| list.push(child));
                    lists.insert(child, own);
                }
                assert_eq!(household.size(), lists.len());
                lists
                    .values()
                    .for_each(|(seat, list)| assert_eq!(household.housemates(*seat), *list));
            }
        }
    }
}
