//! Partners, parents and households. Every relation is stored at both of its ends.

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParamItem;
use sim_core::{
    Action, ActionQueue, AgentComponent, AgentId, Agents, AgentsArrived, AgentsDeparted, AgentsMut,
    ColumnMut, DecisionId, Event, Roster, Saved, SocietyView,
};
use smallvec::SmallVec;

use super::household::{Household, Households};
use crate::engine_event::EngineEvent;

#[derive(Component, Clone, Debug, Default, PartialEq)]
pub struct Family {
    pub partner: Option<AgentId>,
    pub is_married: bool,
    /// The parents. This list and `children` keep people who have died or left.
    pub parents: SmallVec<[AgentId; 2]>,
    pub children: SmallVec<[AgentId; 4]>,
    pub household: u32,
    /// The agent's position among its household's members, unless it lives alone.
    seat: u32,
}

/// What a reader and a writer of the families can both look up.
pub(super) trait Kinship {
    fn of(&self, agent: AgentId) -> &Family;

    fn roster(&self) -> &Roster;

    fn are_housemates(&self, a: AgentId, b: AgentId) -> bool {
        a != b
            && !self.roster().is_gone(a)
            && !self.roster().is_gone(b)
            && self.of(a).household == self.of(b).household
    }

    /// Returns an agent's children who live in its household.
    fn dependants(&self, agent: AgentId) -> impl Iterator<Item = AgentId> {
        let children = self.of(agent).children.iter().copied();
        children.filter(move |&child| self.are_housemates(agent, child))
    }

    /// Returns the people who move when this agent does, sorted by id: the agent, any partner and
    /// the dependants of either.
    fn nuclear_family(&self, agent: AgentId) -> Vec<AgentId> {
        let couple = self.of(agent).partner.into_iter().chain([agent]);
        let mut members: Vec<_> =
            couple.flat_map(|adult| self.dependants(adult).chain([adult])).collect();
        members.sort_unstable();
        members.dedup();
        members
    }

    /// Returns whether one agent is the other's parent, or they share a parent.
    fn are_kin(&self, a: AgentId, b: AgentId) -> bool {
        let parents_of_b = &self.of(b).parents;
        parents_of_b.contains(&a)
            || self.of(a).parents.iter().any(|parent| *parent == b || parents_of_b.contains(parent))
    }
}

/// A read-only view of the families in a world that has `[life]`.
pub struct Families<'a> {
    families: Agents<'a, Family>,
    roster: &'a Roster,
    households: &'a Households,
}

impl Kinship for Families<'_> {
    #[inline]
    fn of(&self, agent: AgentId) -> &Family {
        self.families.get(agent)
    }

    fn roster(&self) -> &Roster {
        self.roster
    }
}

impl<'a> Families<'a> {
    pub fn new(society: &SocietyView<'a>) -> Self {
        Self { families: society.agents(), roster: society.roster, households: society.resource() }
    }

    fn shared_household(&self, agent: AgentId) -> Option<&'a Household> {
        self.households
            .shared
            .get(&self.of(agent).household)
            .filter(|_| !self.roster.is_gone(agent))
    }

    pub fn housemates(&self, agent: AgentId) -> Vec<AgentId> {
        self.shared_household(agent)
            .map_or(Vec::new(), |household| household.housemates(self.of(agent).seat))
    }

    pub(super) fn housemate_count(&self, agent: AgentId) -> usize {
        self.shared_household(agent).map_or(0, |household| household.size() - 1)
    }

    /// Returns the members of an agent's household, including the agent.
    pub(super) fn household(&self, agent: AgentId) -> SmallVec<[AgentId; 8]> {
        self.shared_household(agent)
            .map_or([agent][..].into(), |household| household.members().collect())
    }
}

/// One agent's step, most often towards another. It has no effect if it is no longer possible.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FamilyStep {
    Couple,
    Marry,
    Separate,
    /// Becomes the other's parent.
    Adopt,
    MoveOut,
}

/// A step, with its actor and the other, who for moving out is the actor again.
#[derive(Clone, Copy)]
pub(super) struct FamilyChange(
    pub(super) FamilyStep,
    pub(super) [AgentId; 2],
    pub(super) Option<DecisionId>,
);

impl Action for FamilyChange {
    type State = (AgentsMut<'static, 'static, Family>, ResMut<'static, Households>);

    fn apply(
        (mut families, mut households): SystemParamItem<Self::State>,
        queue: ActionQueue<'_, Self>,
    ) {
        let mut families = FamiliesMut { families: families.column(), households: &mut households };
        queue.run(|Self(step, pair @ [actor, other], decision), log| {
            let target = Some(other).filter(|&other| other != actor);
            // A player may pick themselves, and an effect may concern someone who has just gone.
            if target.is_none() && step != FamilyStep::MoveOut
                || pair.iter().any(|&agent| families.roster().is_gone(agent))
            {
                return;
            }
            let was_married = families.of(actor).is_married;
            let (is_done, kind) = match step {
                FamilyStep::Adopt => return families.adopt(pair),
                FamilyStep::Couple => (families.couple(pair), EngineEvent::Coupled),
                FamilyStep::Marry => (families.marry(pair), EngineEvent::Marriage),
                FamilyStep::Separate if was_married => {
                    (families.separate(pair), EngineEvent::Divorce)
                }
                FamilyStep::Separate => (families.separate(pair), EngineEvent::Breakup),
                FamilyStep::MoveOut => (families.move_out(actor), EngineEvent::MovedOut),
            };
            log.events.extend(is_done.then_some(Event {
                target,
                decision,
                ..Event::of(kind, actor)
            }));
        });
    }
}

/// Gives each new agent a household of its own.
pub(super) fn house_arrivals(
    arrived: On<AgentsArrived>,
    mut families: AgentsMut<Family>,
    mut households: ResMut<Households>,
) {
    let mut families = families.column();
    arrived.0.iter().for_each(|&agent| families[agent].household = households.next_number());
}

/// Takes those who have gone out of their partnerships and households.
pub(super) fn part_with_leavers(
    departed: On<AgentsDeparted>,
    mut families: AgentsMut<Family>,
    mut households: ResMut<Households>,
) {
    let mut families = FamiliesMut { families: families.column(), households: &mut households };
    for &agent in &departed.leavers {
        families.end_partnership(agent);
        families.leave_household(agent);
    }
}

struct FamiliesMut<'a> {
    families: ColumnMut<'a, Family>,
    households: &'a mut Households,
}

impl Kinship for FamiliesMut<'_> {
    fn of(&self, agent: AgentId) -> &Family {
        &self.families[agent]
    }

    fn roster(&self) -> &Roster {
        self.families.roster
    }
}

impl FamiliesMut<'_> {
    fn family(&mut self, agent: AgentId) -> &mut Family {
        &mut self.families[agent]
    }

    /// Makes two single agents partners, in a new household with their dependants. Returns whether
    /// that was possible.
    fn couple(&mut self, pair @ [a, b]: [AgentId; 2]) -> bool {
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
    fn marry(&mut self, [a, b]: [AgentId; 2]) -> bool {
        let is_possible = self.family(a).partner == Some(b) && !self.family(a).is_married;
        if is_possible {
            self.family(a).is_married = true;
            self.family(b).is_married = true;
        }
        is_possible
    }

    /// Separates two partners. The first leaves the household, with any children who are not the
    /// second's too. Returns whether that was possible.
    fn separate(&mut self, [a, b]: [AgentId; 2]) -> bool {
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

    fn end_partnership(&mut self, agent: AgentId) {
        for member in self.family(agent).partner.into_iter().chain([agent]) {
            self.family(member).partner = None;
            self.family(member).is_married = false;
        }
    }

    /// Moves an agent to a new household, with any partner and dependants. Returns whether they
    /// moved, which they do only if someone else stays behind.
    fn move_out(&mut self, agent: AgentId) -> bool {
        let members = self.nuclear_family(agent);
        let household = self.family(agent).household;
        let movers =
            members.iter().filter(|&&member| self.family(member).household == household).count();
        let is_move =
            self.households.shared.get(&household).is_some_and(|shared| shared.size() > movers);
        if is_move {
            self.form_household(&members);
        }
        is_move
    }

    /// Makes one agent the parent of another, who joins the parent's household.
    fn adopt(&mut self, [parent, child]: [AgentId; 2]) {
        if !self.family(child).parents.contains(&parent) {
            self.family(parent).children.push(child);
            self.family(child).parents.push(parent);
        }
        self.leave_household(child);
        let Family { household, seat, .. } = *self.family(parent);
        let shared =
            self.households.shared.entry(household).or_insert_with(|| Household::of(&[parent]));
        self.family(child).seat = shared.join(child, seat);
        self.family(child).household = household;
    }

    /// Takes an agent off its household's list. The caller gives it another, unless it is gone.
    fn leave_household(&mut self, agent: AgentId) {
        let seat = std::mem::take(&mut self.family(agent).seat);
        let household = self.family(agent).household;
        let Some(shared) = self.households.shared.get_mut(&household) else { return };
        shared.leave(seat);
        let last = shared.members().next().filter(|_| shared.size() == 1);
        if let Some(last) = last {
            self.households.shared.remove(&household);
            self.family(last).seat = 0;
        }
    }

    fn form_household(&mut self, members: &[AgentId]) {
        let household = self.households.next_number();
        for (&member, seat) in members.iter().zip(0..) {
            self.leave_household(member);
            self.family(member).household = household;
            self.family(member).seat = seat;
        }
        if members.len() > 1 {
            self.households.shared.insert(household, Household::of(members));
        }
    }
}

/// The remains are the number of parents, the parents and the children, if there are any.
impl AgentComponent for Family {
    fn remains(&self) -> Vec<u32> {
        let kin: Vec<_> = self.parents.iter().chain(&self.children).map(|agent| agent.0).collect();
        if kin.is_empty() { kin } else { [&[self.parents.len() as u32], &kin[..]].concat() }
    }

    fn from_remains(remains: &[u32]) -> Self {
        let (&parents, kin) = remains.split_first().unwrap_or((&0, &[]));
        let kin = &mut kin.iter().copied().map(AgentId);
        Self {
            parents: kin.take(parents as usize).collect(),
            children: kin.collect(),
            ..Self::default()
        }
    }
}

impl Saved for Family {
    const SECTION: &str = "families";
    /// The fields, in their order.
    type Stored = (Option<u32>, bool, Vec<u32>, Vec<u32>, u32, u32);

    fn store(&self) -> Self::Stored {
        let ids = |agents: &[AgentId]| agents.iter().map(|agent| agent.0).collect();
        let partner = self.partner.map(|partner| partner.0);
        (
            partner,
            self.is_married,
            ids(&self.parents),
            ids(&self.children),
            self.household,
            self.seat,
        )
    }

    fn load((partner, is_married, parents, children, household, seat): Self::Stored) -> Self {
        Self {
            partner: partner.map(AgentId),
            is_married,
            parents: parents.into_iter().map(AgentId).collect(),
            children: children.into_iter().map(AgentId).collect(),
            household,
            seat,
        }
    }
}
