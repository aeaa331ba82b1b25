//! Changes to partners, parents and households. Every relation is stored at both of its ends.

use super::{SocietyMut, SocietyView};
use crate::components::family::Family;
use crate::components::life::Life;
use crate::ids::AgentId;
use crate::resources::households::Household;
use crate::resources::network::Network;

/// The families of those in the table, for a reader or a writer of the society.
#[derive(Clone, Copy)]
struct Families<'a> {
    network: &'a Network,
    lives: &'a [Life],
}

impl<'a> Families<'a> {
    fn life(self, agent: AgentId) -> &'a Life {
        &self.lives[self.network.row(agent)]
    }

    fn are_housemates(self, a: AgentId, b: AgentId) -> bool {
        let [first, second] = [a, b].map(|agent| self.life(agent));
        a != b
            && !first.is_gone
            && !second.is_gone
            && first.family.household == second.family.household
    }

    fn dependants(self, agent: AgentId) -> impl Iterator<Item = AgentId> {
        let children = self.life(agent).family.children.iter().copied();
        children.filter(move |&child| self.are_housemates(agent, child))
    }

    fn nuclear_family(self, agent: AgentId) -> Vec<AgentId> {
        let couple = self.life(agent).family.partner.into_iter().chain([agent]);
        let mut members: Vec<_> =
            couple.flat_map(|adult| self.dependants(adult).chain([adult])).collect();
        members.sort_unstable();
        members.dedup();
        members
    }
}

impl<'a> SocietyView<'a> {
    fn families(&self) -> Families<'a> {
        Families { network: self.network, lives: self.lives }
    }

    /// Returns the people who move when this agent does, sorted by id: the agent, any partner and
    /// the dependants of either.
    pub fn nuclear_family(&self, agent: AgentId) -> Vec<AgentId> {
        self.families().nuclear_family(agent)
    }

    /// Returns an agent's children who live in its household.
    pub fn dependants(&self, agent: AgentId) -> impl Iterator<Item = AgentId> {
        self.families().dependants(agent)
    }

    pub fn are_housemates(&self, a: AgentId, b: AgentId) -> bool {
        self.families().are_housemates(a, b)
    }

    fn shared_household(&self, agent: AgentId) -> Option<(&'a Household, u32)> {
        let Life { family, is_gone: false, .. } = self.families().life(agent) else { return None };
        Some((self.registry.shared_households.get(&family.household)?, family.seat))
    }

    pub fn housemates(&self, agent: AgentId) -> Vec<AgentId> {
        self.shared_household(agent)
            .map_or(Vec::new(), |(household, seat)| household.housemates(seat))
    }

    pub fn housemate_count(&self, agent: AgentId) -> usize {
        self.shared_household(agent).map_or(0, |(household, _)| household.size() - 1)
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
        &mut self.lives[self.network.row(agent)].family
    }

    fn nuclear_family(&self, agent: AgentId) -> Vec<AgentId> {
        Families { network: self.network, lives: self.lives }.nuclear_family(agent)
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
        let household = self.family(agent).household;
        let movers =
            members.iter().filter(|&&member| self.family(member).household == household).count();
        let is_move = self
            .registry
            .shared_households
            .get(&household)
            .is_some_and(|shared| shared.size() > movers);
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
        let Family { household, seat, .. } = *self.family(parent);
        let shared = self
            .registry
            .shared_households
            .entry(household)
            .or_insert_with(|| Household::of(&[parent]));
        self.family(child).seat = shared.join(child, seat);
        self.family(child).household = household;
    }

    /// Takes an agent off its household's list. The caller gives it another, unless it is gone.
    pub(crate) fn leave_household(&mut self, agent: AgentId) {
        let seat = std::mem::take(&mut self.family(agent).seat);
        let household = self.family(agent).household;
        let Some(shared) = self.registry.shared_households.get_mut(&household) else { return };
        shared.leave(seat);
        if shared.size() == 1
            && let Some(last) = shared.members().iter().find(|member| member.is_present).copied()
        {
            self.registry.shared_households.remove(&household);
            self.family(last.agent).seat = 0;
        }
    }

    fn form_household(&mut self, members: &[AgentId]) {
        let household = self.registry.new_household();
        for (&member, seat) in members.iter().zip(0..) {
            self.leave_household(member);
            self.family(member).household = household;
            self.family(member).seat = seat;
        }
        if members.len() > 1 {
            self.registry.shared_households.insert(household, Household::of(members));
        }
    }
}
