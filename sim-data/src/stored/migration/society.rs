//! Turns the society in a snapshot of format 1 into version 1 of the engine's sections.
//!
//! Format 1 kept all of an agent's state together, whichever blocks the world had. bincode writes a
//! tuple as it writes a struct, so the parts that only pass through are tuples here.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sim_core::Sections;

type MemoryV1 =
    (u32, u16, Option<u32>, u32, Option<(Option<String>, Option<(u32, f32)>, Vec<u32>)>);
type PostV1 = (u64, u32, u32, Vec<f64>, [Option<(u32, String)>; 2], [u32; 4], bool);
type BoardMemberV1 = (Vec<(u64, u32)>, Vec<(u64, u32, u16, bool)>);
/// A household's members, and the order in which each knows the others.
type StoredHousehold = (Vec<(u32, bool, Option<u32>)>, Vec<Vec<u32>>);

#[derive(Deserialize)]
pub(super) struct RegistryV1 {
    /// This list and the count of founders both follow from the agents.
    _living: Vec<u32>,
    _founders: usize,
    accounts: Vec<i64>,
    stocks: Vec<f64>,
    metrics: BTreeMap<String, f64>,
    reward_normalizers: Vec<(f64, f64)>,
    posts: Vec<PostV1>,
    retired_posts: u64,
    board_members: Vec<BoardMemberV1>,
    adoption: Vec<(u64, u64)>,
    interventions: BTreeMap<String, (u32, Vec<u32>)>,
    closed_employers: Vec<u16>,
    households: u32,
    claims: BTreeMap<(u32, u16), Vec<u32>>,
}

#[derive(Deserialize)]
pub(super) struct AgentV1 {
    /// The name, the key, the tick of arrival and whether the agent is gone.
    identity: (String, u64, u32, bool),
    wallet: (i64, Vec<(u32, i64, u32)>),
    career: (Option<(u16, u8, u32)>, u32),
    /// The partner, whether they are married, the parents and the children.
    kin: (Option<u32>, bool, Vec<u32>, Vec<u32>),
    household: u32,
    housemates: Vec<u32>,
    appointment: Option<(u16, u32, u32, bool)>,
    memories_formed: u32,
    /// The attributes, the stats and the picks.
    numbers: (Vec<f64>, Vec<f64>, Vec<Option<u8>>),
    memories: Vec<MemoryV1>,
    ties: Vec<(u32, u16, f32, f32, u32)>,
}

pub(super) fn put_society_v1(registry: RegistryV1, agents: Vec<AgentV1>, sections: &mut Sections) {
    fn each<'a, T: Serialize>(agents: &'a [AgentV1], part: impl Fn(&'a AgentV1) -> T) -> Vec<T> {
        agents.iter().map(part).collect()
    }
    let no_history: &[MemoryV1] = &[];
    let (shared, seats) = shared_households(&agents);
    let families =
        agents.iter().zip(seats).map(|(agent, seat)| (&agent.kin, agent.household, seat));
    sections.put_spare("agents", 1, &each(&agents, |agent| (&agent.identity, &agent.numbers)));
    sections.put_spare(
        "memories",
        1,
        &each(&agents, |agent| (agent.memories_formed, &agent.memories, no_history)),
    );
    sections.put_spare("network", 1, &each(&agents, |agent| &agent.ties));
    sections.put_spare("appointments", 1, &each(&agents, |agent| agent.appointment));
    sections.put_spare("wallets", 1, &each(&agents, |agent| &agent.wallet));
    sections.put_spare("careers", 1, &each(&agents, |agent| agent.career));
    sections.put_spare("families", 1, &families.collect::<Vec<_>>());
    sections.put_spare("households", 1, &(registry.households, shared));
    sections.put_spare("accounts", 1, &registry.accounts);
    sections.put_spare("closed_employers", 1, &registry.closed_employers);
    sections.put_spare("stocks", 1, &registry.stocks);
    sections.put_spare("metrics", 1, &registry.metrics);
    sections.put_spare("life_reward", 1, &registry.reward_normalizers);
    sections.put_spare("feed", 1, &(registry.posts, registry.retired_posts, registry.adoption));
    sections.put_spare("feed_members", 1, &registry.board_members);
    sections.put_spare("interventions", 1, &registry.interventions);
    sections.put_spare("claims", 1, &registry.claims);
}

/// Returns the households of two or more, and each agent's seat in its own. Format 1 gave each agent
/// a list of its housemates, in an order of its own.
fn shared_households(agents: &[AgentV1]) -> (BTreeMap<u32, StoredHousehold>, Vec<u32>) {
    let mut shared = BTreeMap::<u32, StoredHousehold>::new();
    let mut seats = vec![0; agents.len()];
    for (id, agent) in agents.iter().enumerate().filter(|(_, agent)| !agent.housemates.is_empty()) {
        let (members, _) = shared.entry(agent.household).or_default();
        seats[id] = members.len() as u32;
        members.push((id as u32, true, None));
    }
    for (members, orders) in shared.values_mut() {
        let order = |&(id, ..): &(u32, _, _)| {
            agents[id as usize].housemates.iter().map(|&other| seats[other as usize]).collect()
        };
        *orders = members.iter().map(order).collect();
    }
    (shared, seats)
}
