//! The second pass, from the last tick to the first. It computes returns, advantages and the
//! thresholds for selection, and assigns each candidate to the train or the test split.

use std::collections::BTreeMap;

use sim_data::Error;
use xxhash_rust::xxh3::xxh3_64;

use super::config::{Baseline, CreditConfig};
use super::disk_stack::DiskStack;
use super::forward_pass::{ClosedPeriod, ForwardPass, NotedTurn, TickNotes};
use super::methods::{Critic, DiscountedReturn, generalised_advantages, top_threshold};
use super::steps::{Credit, CreditedStep, RunCredit, TickSteps};

/// What happens to an agent from the current tick on.
#[derive(Clone, Copy, Default)]
struct AgentFuture {
    discounted: DiscountedReturn,
    /// The credit of the period that the current tick is in.
    credit: Option<Credit>,
    has_exit: bool,
}

/// Runs the backward pass. `keep` is called once for each candidate, and says whether to keep it.
pub(super) fn credit_steps(
    ForwardPass { notes: mut unread, critic, agent_count, outline }: ForwardPass,
    config: &CreditConfig,
    mut keep: impl FnMut(&CreditedStep) -> bool,
) -> Result<RunCredit, Error> {
    let mut run_credit = RunCredit { ticks: DiskStack::new()?, outline, straddling: 0 };
    let mut futures = vec![AgentFuture::default(); agent_count];
    let is_test = |agent| is_in_test_split(agent, config.test_share);
    while let Some(notes) = unread.pop()? {
        notes.exits.iter().for_each(|&agent| futures[agent as usize].has_exit = true);
        credit_periods(&notes, config, &mut futures);
        let game_credits = credit_games(&notes, config, &critic);
        let owners = episode_owners(&notes);
        let is_test_episode = |episode| {
            let (_, owner) = owners[&episode];
            is_test(owner)
        };
        let mut steps = Vec::new();
        let turns = notes.turns.iter().zip(game_credits);
        for (turn, game_credit) in turns.filter(|(turn, _)| turn.is_candidate) {
            let future = &futures[turn.agent as usize];
            let step = CreditedStep {
                decision: turn.decision,
                agent: turn.agent,
                episode: game_credit.and(turn.episode),
                credit: game_credit.or(future.credit),
                has_exit: future.has_exit,
                label: turn.label,
                is_test: is_test(turn.agent),
            };
            if turn.episode.is_some_and(|episode| is_test_episode(episode) != step.is_test) {
                run_credit.straddling += 1;
            } else if keep(&step) {
                steps.push(step);
            }
        }
        run_credit.ticks.push(&TickSteps { tick: notes.tick, steps, rewards: notes.rewards })?;
    }
    Ok(run_credit)
}

/// Chooses the split from the agent's id alone, so that the people of a cast are in the same split
/// in every run. Multiples of the golden ratio are spread so evenly that even a dozen agents are
/// divided in about the right proportion.
fn is_in_test_split(agent: u32, test_share: f64) -> bool {
    (f64::from(agent) * 0.618_033_988_749_895).fract() >= 1.0 - test_share
}

/// Picks for each episode the agent whose split it goes to: the one with the lowest hash, among
/// those that have a candidate in it. Returns that hash and the agent's id.
fn episode_owners(notes: &TickNotes) -> BTreeMap<u64, (u64, u32)> {
    let mut owners = BTreeMap::new();
    for turn in notes.turns.iter().filter(|turn| turn.is_candidate) {
        let Some(episode) = turn.episode else { continue };
        let draw = (xxh3_64(&(episode << 32 ^ u64::from(turn.agent)).to_le_bytes()), turn.agent);
        owners.entry(episode).and_modify(|lowest| *lowest = draw.min(*lowest)).or_insert(draw);
    }
    owners
}

/// Updates the return and the credit of each agent whose period ends at this tick.
fn credit_periods(notes: &TickNotes, config: &CreditConfig, futures: &mut [AgentFuture]) {
    let mut advantages = Vec::new();
    for &ClosedPeriod { agent, reward, stats } in &notes.closed_periods {
        let AgentFuture { discounted, credit, .. } = &mut futures[agent as usize];
        *discounted = discounted.preceded_by(reward, config.discount);
        let baseline = match config.baseline {
            Baseline::None => Some(0.0),
            _ => stats
                .previous_reward
                .and_then(|previous| discounted.preceded_by(previous, config.discount).value()),
        };
        *credit = discounted.value().map(|discounted_return| Credit {
            period_end: notes.tick,
            reward,
            discounted_return,
            advantage: baseline.map(|baseline| discounted_return - baseline),
            threshold: None,
            model_share: f64::from(stats.decisions_by_model) / f64::from(stats.decisions.max(1)),
        });
        let advantage = credit.and_then(|credit| credit.advantage);
        advantages.extend(advantage.filter(|_| stats.has_candidate));
    }
    let threshold = config.top.and_then(|share| top_threshold(advantages, share));
    for period in &notes.closed_periods {
        if let Some(credit) = &mut futures[period.agent as usize].credit {
            credit.threshold = threshold;
        }
    }
}

/// Returns the credit of each of a tick's turns. It is `None` unless the turn is in a game whose
/// payoff is part of the reward.
fn credit_games(notes: &TickNotes, config: &CreditConfig, critic: &Critic) -> Vec<Option<Credit>> {
    let mut credits = vec![None; notes.turns.len()];
    // A turn is ranked against the others in its pool: its situation, or else the whole tick.
    let pool_of = |turn: &NotedTurn| config.by_situation.then_some(turn.situation);
    let mut pools = BTreeMap::<_, Vec<_>>::new();
    for player in notes.players.values() {
        let turns = player.turns.iter().map(|&index| &notes.turns[index]);
        let payoff = player.payoff;
        let advantages = match config.baseline {
            Baseline::None => vec![payoff; turns.len()],
            Baseline::Role => vec![player.role_advantage; turns.len()],
            Baseline::Start => {
                let values =
                    turns.clone().map(|turn| critic.value(player.role, turn.situation, payoff));
                generalised_advantages(&values.collect::<Vec<_>>(), payoff, config.turn_decay)
            }
        };
        let model_share =
            turns.clone().filter(|turn| turn.is_by_model).count() as f64 / turns.len() as f64;
        for (&index, advantage) in player.turns.iter().zip(advantages) {
            let turn = &notes.turns[index];
            pools.entry(pool_of(turn)).or_default().extend(turn.is_candidate.then_some(advantage));
            credits[index] = Some(Credit {
                period_end: notes.tick,
                reward: payoff,
                discounted_return: payoff,
                advantage: Some(advantage),
                threshold: None,
                model_share,
            });
        }
    }
    let threshold_of = |(pool, advantages): (Option<u64>, _)| {
        // Without this floor, a turn that is alone in its situation would always be selected.
        let floor = if pool.is_some() { f64::MIN_POSITIVE } else { f64::MIN };
        Some((pool, top_threshold(advantages, config.top?)?.max(floor)))
    };
    let thresholds: BTreeMap<_, _> = pools.into_iter().filter_map(threshold_of).collect();
    for (credit, turn) in credits.iter_mut().zip(&notes.turns) {
        if let Some(credit) = credit {
            credit.threshold = thresholds.get(&pool_of(turn)).copied();
        }
    }
    credits
}
