//! The society's shared numbers and lists: who is here, its accounts, its stocks and the like.

use std::collections::{BTreeMap, BTreeSet};

use super::feed_posts::Board;
use super::households::Household;
use crate::components::money::Money;
use crate::ids::{AgentId, EmployerId, StatId};

/// The society's shared state, apart from the network.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Registry {
    /// The agents who are still here, sorted by id.
    pub living: Vec<AgentId>,
    /// The number of agents that the society started with. They have the first ids.
    pub founders: usize,
    /// The balance of each of the catalog's accounts.
    pub accounts: Vec<Money>,
    /// The level of each of the catalog's stocks.
    pub stocks: Vec<f64>,
    /// The latest value of each metric that has had one.
    pub metrics: BTreeMap<String, f64>,
    /// The mean and spread that each part of the life reward is measured against, once known.
    pub reward_normalizers: Vec<(f64, f64)>,
    pub board: Board,
    /// Each intervention that has begun, by name.
    pub treatments: BTreeMap<String, Treatment>,
    /// The employers that have been closed.
    pub closed_employers: BTreeSet<EmployerId>,
    /// The number of households that have ever been formed.
    pub households: u32,
    /// Each household of two or more, by its number.
    pub shared_households: BTreeMap<u32, Household>,
    /// For each holder of a claim and that claim's stat, the ties that the holder has had a chance
    /// to tell, sorted by id.
    pub approached: BTreeMap<(AgentId, StatId), Vec<AgentId>>,
}

/// When an intervention began, and whom it applied to.
#[derive(Clone, Debug, PartialEq)]
pub struct Treatment {
    pub tick: u32,
    /// The agents that the intervention applied to, sorted by id.
    pub agents: Vec<AgentId>,
}

impl Registry {
    pub fn is_treated(&self, intervention: &str, agent: AgentId) -> bool {
        self.treatments
            .get(intervention)
            .is_some_and(|treatment| treatment.agents.binary_search(&agent).is_ok())
    }

    /// Returns the ties that an agent has had its chance to tell a claim to, sorted by id.
    pub fn approached(&self, claim: StatId, agent: AgentId) -> &[AgentId] {
        self.approached.get(&(agent, claim)).map_or(&[], Vec::as_slice)
    }

    /// Forgets an agent's approaches over a tie that has ended, so that the record is as bounded as
    /// ties are.
    pub(crate) fn forget_approaches(&mut self, agent: AgentId, other: AgentId) {
        let onward = self.approached.range_mut((agent, StatId::from(0))..);
        for (_, approached) in onward.take_while(|((holder, _), _)| *holder == agent) {
            approached.retain(|&listener| listener != other);
        }
    }

    pub(crate) fn new_household(&mut self) -> u32 {
        self.households += 1;
        self.households - 1
    }
}
