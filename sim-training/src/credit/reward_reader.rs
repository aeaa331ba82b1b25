//! Reads the `rewards` table tick by tick, and weights its terms.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use sim_data::{Error, StoredRun, TableCursor};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::config::CreditConfig;
use super::methods::RunningMoments;
use super::notes::{PlayerKey, TickNotes};

const REWARD_COLUMNS: &[&str] = &["agent", "name", "value", "raw", "episode", "role"];

pub(super) struct RewardReader<'a> {
    config: &'a CreditConfig,
    rewards: TableCursor,
    agent_count: usize,
    /// The name of the reward that ends periods.
    pub(super) period_reward: Option<String>,
    /// Each agent's group, if rewards are standardised within groups.
    groups: Option<Vec<u64>>,
    /// The running mean and variance for each group and term.
    moments: BTreeMap<(u64, usize), RunningMoments>,
}

impl<'a> RewardReader<'a> {
    pub(super) fn new(
        run: &StoredRun,
        config: &'a CreditConfig,
        agent_count: usize,
    ) -> Result<Self, Error> {
        Ok(Self {
            config,
            rewards: TableCursor::new(run, "rewards", 0).only(REWARD_COLUMNS),
            agent_count,
            period_reward: rarest_reward(run, config)?,
            groups: config.group.as_ref().map(|column| group_hashes(run, column)).transpose()?,
            moments: BTreeMap::new(),
        })
    }

    /// Notes each agent's weighted reward, the games' payoffs, and whether the tick ends a period.
    /// Returns the players whose reward has a null term.
    pub(super) fn read_tick(
        &mut self,
        notes: &mut TickNotes,
    ) -> Result<BTreeSet<PlayerKey>, Error> {
        let terms = &self.config.terms;
        let agent_count = self.agent_count;
        let mut payments = Vec::new();
        let mut unjudged = BTreeSet::new();
        self.rewards.each(notes.tick, |[agent, name, value, raw, episode, role]| {
            let agent = agent.id().filter(|&id| (id as usize) < agent_count)?;
            let name = name.text()?;
            let seat = episode.integer().zip(role.text());
            let seat = seat.map(|(episode, role)| (episode as u64, hash(0, [name, role])));
            for (index, term) in terms.iter().enumerate() {
                let Some(value) = value.number() else {
                    let seat = seat.filter(|_| term.name == name);
                    unjudged.extend(seat.map(|(episode, _)| (episode, agent)));
                    continue;
                };
                let value = term.value_in(name, value, raw.number());
                payments.extend(value.map(|value| TermPayment { agent, term: index, value, seat }));
            }
            Some(())
        })?;
        // A sum that lacks a judge's score would count it as zero.
        payments.retain(|payment| {
            payment.seat.is_none_or(|(episode, _)| !unjudged.contains(&(episode, payment.agent)))
        });
        if let Some(groups) = &self.groups {
            // All of a tick's rewards are measured against the same mean, whatever their order.
            let key = |payment: &TermPayment| {
                (groups.get(payment.agent as usize).copied().unwrap_or(0), payment.term)
            };
            for payment in &payments {
                self.moments.entry(key(payment)).or_default().add(payment.value);
            }
            for payment in &mut payments {
                payment.value = self.moments[&key(payment)].z_score(payment.value);
            }
        }
        let period_reward = self.period_reward.as_ref();
        notes.ends_period =
            payments.iter().any(|payment| Some(&terms[payment.term].name) == period_reward);
        for TermPayment { agent, term, value, seat } in payments {
            let value = terms[term].weight * value;
            *notes.rewards.entry(agent).or_default() += value;
            if let Some((episode, role)) = seat {
                let player = notes.players.entry((episode, agent)).or_default();
                player.role = role;
                player.payoff += value;
            }
        }
        Ok(unjudged)
    }
}

/// Finds the term that was paid in the fewest ticks, among those that were paid at all. If a
/// frequent reward ended periods, no decision would get credit for a slow one.
fn rarest_reward(run: &StoredRun, config: &CreditConfig) -> Result<Option<String>, Error> {
    let mut terms: Vec<_> = config.terms.iter().map(|term| (&term.name, 0u32, None)).collect();
    run.scan("rewards").each(["tick", "name"], |[tick, name]| {
        let term = terms.iter_mut().find(|(term_name, ..)| name.text() == Some(term_name));
        if let Some((_, ticks_paid, last_tick)) = term {
            *ticks_paid += u32::from(std::mem::replace(last_tick, tick.id()) != tick.id());
        }
    })?;
    let paid = terms.into_iter().filter(|&(_, ticks_paid, _)| ticks_paid > 0);
    Ok(paid.min_by_key(|&(_, ticks_paid, _)| ticks_paid).map(|(name, ..)| name.clone()))
}

/// Returns a hash of each agent's value in a column of `agents`.
fn group_hashes(run: &StoredRun, column: &str) -> Result<Vec<u64>, Error> {
    let mut groups = Vec::new();
    run.scan("agents").each([column], |[value]| {
        groups.push(hash(0, [Value::to_string(&value.json()).as_str()]));
    })?;
    Ok(groups)
}

pub(super) fn hash<'a>(seed: u64, words: impl IntoIterator<Item = &'a str>) -> u64 {
    words.into_iter().fold(seed, |seed, word| xxh3_64_with_seed(word.as_bytes(), seed))
}

/// One term's unweighted value in one row of `rewards`.
struct TermPayment {
    agent: u32,
    /// An index into [`CreditConfig::terms`].
    term: usize,
    value: f64,
    /// For a game's payoff, the episode and a hash of the game and the role.
    seat: Option<(u64, u64)>,
}
