//! Partners, parents and households. Every bond is held at both of its ends.

use crate::components::family::Family;

use super::{SocietyMut, SocietyView};
use crate::components::life::Life;
use crate::ids::AgentId;

/// An agent, any partner, and the dependants of either, by id.
fn nuclear_family(lives: &[Life], agent: AgentId) -> Vec<AgentId> {
    let couple = lives[agent.index()].family.partner.into_iter().chain([agent]);
    let mut members: Vec<_> =
        couple.flat_map(|it| lives[it.index()].family.dependants().chain([it])).collect();
    members.sort_unstable();
    members.dedup();
    members
}

impl SocietyView<'_> {
    /// Those who move when this agent does: any partner, and the dependants of either.
    pub fn nuclear_family(&self, agent: AgentId) -> Vec<AgentId> {
        nuclear_family(self.lives, agent)
    }

    /// Whether one is the other's parent, or they share one.
    pub fn are_kin(&self, a: AgentId, b: AgentId) -> bool {
        let [of_a, of_b] = [a, b].map(|agent| &self.life(agent).family.parents);
        of_b.contains(&a) || of_a.iter().any(|parent| *parent == b || of_b.contains(parent))
    }
}

impl SocietyMut<'_> {
    fn family(&mut self, agent: AgentId) -> &mut Family {
        &mut self.lives[agent.index()].family
    }

    fn nuclear_family(&self, agent: AgentId) -> Vec<AgentId> {
        nuclear_family(self.lives, agent)
    }

    /// They set up a home, with their dependants. Like the next two, it returns whether it happened.
    pub(crate) fn couple(&mut self, pair @ [a, b]: [AgentId; 2]) -> bool {
        if pair.iter().any(|&agent| self.family(agent).partner.is_some()) {
            return false;
        }
        (self.family(a).partner, self.family(b).partner) = (Some(b), Some(a));
        let members = self.nuclear_family(a);
        self.set_up_home(&members);
        true
    }

    pub(crate) fn marry(&mut self, [a, b]: [AgentId; 2]) -> bool {
        let is_possible = self.family(a).partner == Some(b) && !self.family(a).is_married;
        if is_possible {
            (self.family(a).is_married, self.family(b).is_married) = (true, true);
        }
        is_possible
    }

    /// The first leaves the home, with any children who are not the second's too.
    pub(crate) fn separate(&mut self, [a, b]: [AgentId; 2]) -> bool {
        let is_possible = self.family(a).partner == Some(b);
        if is_possible {
            self.end_partnership(a);
            let (mut members, theirs) = (self.nuclear_family(a), &self.family(b).children);
            members.retain(|member| !theirs.contains(member));
            self.set_up_home(&members);
        }
        is_possible
    }

    pub(crate) fn end_partnership(&mut self, agent: AgentId) {
        for each in self.family(agent).partner.into_iter().chain([agent]) {
            (self.family(each).partner, self.family(each).is_married) = (None, false);
        }
    }

    /// With any partner and dependants. Returns whether anyone stays behind.
    pub(crate) fn move_out(&mut self, agent: AgentId) -> bool {
        let members = self.nuclear_family(agent);
        let is_move = self.family(agent).housemates.iter().any(|other| !members.contains(other));
        if is_move {
            self.set_up_home(&members);
        }
        is_move
    }

    /// The child joins the parent's household.
    pub(crate) fn adopt(&mut self, [parent, child]: [AgentId; 2]) {
        self.family(parent).children.push(child);
        self.family(child).parents.push(parent);
        self.leave_home(child);
        let Family { household, mut housemates, .. } = self.family(parent).clone();
        housemates.push(parent);
        housemates.iter().for_each(|&other| self.family(other).housemates.push(child));
        (self.family(child).household, self.family(child).housemates) = (household, housemates);
    }

    pub(crate) fn leave_home(&mut self, agent: AgentId) {
        for other in std::mem::take(&mut self.family(agent).housemates) {
            self.family(other).housemates.retain(|housemate| *housemate != agent);
        }
    }

    fn set_up_home(&mut self, members: &[AgentId]) {
        members.iter().for_each(|&member| self.leave_home(member));
        let household = self.registry.new_household();
        for &member in members {
            let others = members.iter().copied().filter(|&other| other != member).collect();
            (self.family(member).household, self.family(member).housemates) = (household, others);
        }
    }
}
