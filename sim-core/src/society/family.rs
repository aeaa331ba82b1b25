//! Changes to partners, parents and households. Every relation is stored at both of its ends.

use super::{SocietyMut, SocietyView};
use crate::components::family::Family;
use crate::components::life::Life;
use crate::ids::AgentId;

/// Returns an agent, any partner and the dependants of either, sorted by id.
fn nuclear_family(lives: &[Life], agent: AgentId) -> Vec<AgentId> {
    let couple = lives[agent.index()].family.partner.into_iter().chain([agent]);
    let mut members: Vec<_> =
        couple.flat_map(|adult| lives[adult.index()].family.dependants().chain([adult])).collect();
    members.sort_unstable();
    members.dedup();
    members
}

impl SocietyView<'_> {
    /// Returns the people who move when this agent does, sorted by id: the agent, any partner and
    /// the dependants of either.
    pub fn nuclear_family(&self, agent: AgentId) -> Vec<AgentId> {
        nuclear_family(self.lives, agent)
    }

    /// Returns whether one agent is the other's parent, or they share a parent.
    pub fn are_kin(&self, a: AgentId, b: AgentId) -> bool {
        let parents_of_a = &self.life(a).family.parents;
        let parents_of_b = &self.life(b).family.parents;
        parents_of_b.contains(&a)
            || parents_of_a.iter().any(|parent| *parent == b || parents_of_b.contains(parent))
    }
}

impl SocietyMut<'_> {
    fn family(&mut self, agent: AgentId) -> &mut Family {
        &mut self.lives[agent.index()].family
    }

    fn nuclear_family(&self, agent: AgentId) -> Vec<AgentId> {
        nuclear_family(self.lives, agent)
    }

    /// Makes two single agents partners, in a new household with their dependants. Returns whether
    /// that was possible.
    pub(crate) fn couple(&mut self, pair @ [a, b]: [AgentId; 2]) -> bool {
        if pair.iter().any(|&agent| self.family(agent).partner.is_some()) {
            return false;
        }
        self.family(a).partner = Some(b);
        self.family(b).partner = Some(a);
        let members = self.nuclear_family(a);
        self.form_household(&members);
        true
    }

    /// Marries two partners. Returns whether that was possible.
    pub(crate) fn marry(&mut self, [a, b]: [AgentId; 2]) -> bool {
        let is_possible = self.family(a).partner == Some(b) && !self.family(a).is_married;
        if is_possible {
            self.family(a).is_married = true;
            self.family(b).is_married = true;
        }
        is_possible
    }

    /// Separates two partners. The first leaves the household, with any children who are not the
    /// second's too. Returns whether that was possible.
    pub(crate) fn separate(&mut self, [a, b]: [AgentId; 2]) -> bool {
        let is_possible = self.family(a).partner == Some(b);
        if is_possible {
            self.end_partnership(a);
            let mut members = self.nuclear_family(a);
            let children_of_b = &self.family(b).children;
            members.retain(|member| !children_of_b.contains(member));
            self.form_household(&members);
        }
        is_possible
    }

    pub(crate) fn end_partnership(&mut self, agent: AgentId) {
        for member in self.family(agent).partner.into_iter().chain([agent]) {
            self.family(member).partner = None;
            self.family(member).is_married = false;
        }
    }

    /// Moves an agent to a new household, with any partner and dependants. Returns whether they
    /// moved, which they do only if someone else stays behind.
    pub(crate) fn move_out(&mut self, agent: AgentId) -> bool {
        let members = self.nuclear_family(agent);
        let is_move = self.family(agent).housemates.iter().any(|other| !members.contains(other));
        if is_move {
            self.form_household(&members);
        }
        is_move
    }

    /// Makes one agent the parent of another, who joins the parent's household.
    pub(crate) fn adopt(&mut self, [parent, child]: [AgentId; 2]) {
        self.family(parent).children.push(child);
        self.family(child).parents.push(parent);
        self.leave_household(child);
        let Family { household, mut housemates, .. } = self.family(parent).clone();
        housemates.push(parent);
        housemates.iter().for_each(|&other| self.family(other).housemates.push(child));
        self.family(child).household = household;
        self.family(child).housemates = housemates;
    }

    pub(crate) fn leave_household(&mut self, agent: AgentId) {
        for other in std::mem::take(&mut self.family(agent).housemates) {
            self.family(other).housemates.retain(|housemate| *housemate != agent);
        }
    }

    fn form_household(&mut self, members: &[AgentId]) {
        members.iter().for_each(|&member| self.leave_household(member));
        let household = self.registry.new_household();
        for &member in members {
            let others = members.iter().copied().filter(|&other| other != member).collect();
            self.family(member).household = household;
            self.family(member).housemates = others;
        }
    }
}
