//! The passes from the last tick to the first. They fit the value model and the option model, compute
//! returns, advantages and the thresholds for selection, and assign each candidate to a split.

use std::collections::BTreeMap;

use sim_data::Error;
use xxhash_rust::xxh3::xxh3_64;

use super::agent_states::STANDING;
use super::config::{Baseline, CreditConfig};
use super::disk_stack::DiskStack;
use super::forward_pass::ForwardPass;
use super::methods::{Critic, DiscountedReturn, generalised_advantages, top_threshold};
use super::notes::{ClosedPeriod, NotedTurn, TickNotes};
use super::option_model::OptionData;
use super::steps::{Credit, CreditedStep, RunCredit, RunOutline, TickSteps};
use super::value_model::{StateEncoder, ValueData, ValueModel};

/// The option model is fitted to lambda returns, which take this share of the future from what
/// happened, and the rest from the value model. That removes most of the later periods' noise.
const PERIOD_LAMBDA: f64 = 0.7;

/// What happens to an agent from the current tick on.
#[derive(Clone, Copy, Default)]
struct AgentFuture {
    discounted: DiscountedReturn,
    /// The lambda return from the start of the period that the current tick is in.
    lambda_return: f64,
    /// The credit of that period.
    credit: Option<Credit>,
}

/// Gives the periods their credit, from the last to the first.
struct PeriodCredits<'a> {
    config: &'a CreditConfig,
    outline: RunOutline,
    /// The baseline of an advantage. It ignores how others have come to feel about an agent, which is
    /// the agent's own doing: knowing that, it would expect a steady quarreller's returns, and find
    /// no fault with them.
    value_model: ValueModel,
    /// The value model that knows those feelings too, and so leaves the option model less noise.
    full_value_model: ValueModel,
    option_data: OptionData,
    futures: Vec<AgentFuture>,
    /// The lowest advantage that is selected in the current period.
    threshold: Option<f64>,
}

/// Runs the backward passes. `keep` is called once for each candidate, and says whether to keep it.
pub(super) fn credit_steps(
    forward: ForwardPass,
    config: &CreditConfig,
    mut keep: impl FnMut(&CreditedStep) -> bool,
) -> Result<RunCredit, Error> {
    let ForwardPass { notes: mut unread, critic, state_encoder, effects, agent_count, mut outline } =
        forward;
    let exit_reward = outline.exit_reward;
    let returns =
        collect_returns(&mut unread, state_encoder, agent_count, &outline, config.discount)?;
    let value_model = returns.fit(STANDING);
    outline.explained_by_state = value_model.explained;
    let mut periods = PeriodCredits {
        config,
        outline: outline.clone(),
        value_model,
        full_value_model: returns.fit(0..0),
        option_data: OptionData::new(effects),
        futures: vec![AgentFuture::default(); agent_count],
        threshold: None,
    };
    let mut run_credit =
        RunCredit { ticks: DiskStack::new()?, outline, option_model: None, straddling: 0 };
    let is_test = |agent| is_in_test_split(agent, config.test_share);
    while let Some(notes) = unread.pop()? {
        periods.credit_tick(&notes);
        let game_credits = credit_games(&notes, config, &critic);
        let owners = episode_owners(&notes);
        let is_test_episode = |episode| {
            let (_, owner) = owners[&episode];
            is_test(owner)
        };
        let mut steps = Vec::new();
        let turns = notes.turns.iter().zip(game_credits);
        for (turn, game_credit) in turns.filter(|(turn, _)| turn.is_candidate) {
            let step = CreditedStep {
                decision: turn.decision,
                tick: notes.tick,
                agent: turn.agent,
                choice: turn.choice,
                option_count: turn.option_count,
                episode: game_credit.and(turn.episode),
                credit: game_credit.or(periods.futures[turn.agent as usize].credit),
                label: turn.label,
                is_test: is_test(turn.agent),
            };
            if turn.episode.is_some_and(|episode| is_test_episode(episode) != step.is_test) {
                run_credit.straddling += 1;
            } else if keep(&step) {
                steps.push(step);
            }
        }
        let mut rewards = notes.rewards;
        for period in notes.closed_periods.iter().filter(|period| period.is_exit) {
            *rewards.entry(period.agent).or_default() += exit_reward;
        }
        run_credit.ticks.push(&TickSteps { tick: notes.tick, steps, rewards })?;
    }
    Ok(RunCredit { option_model: periods.option_data.fit(), ..run_credit })
}

/// Collects the return of every period that has a decision.
fn collect_returns(
    notes: &mut DiskStack<TickNotes>,
    encoder: StateEncoder,
    agent_count: usize,
    outline: &RunOutline,
    discount: f64,
) -> Result<ValueData, Error> {
    let mut data = ValueData::new(encoder);
    let mut returns = vec![DiscountedReturn::default(); agent_count];
    notes.each(|notes| {
        for period in &notes.closed_periods {
            let discounted = &mut returns[period.agent as usize];
            if period.is_exit {
                *discounted = outline.after_exit(notes.tick, discount);
            }
            *discounted = discounted.preceded_by(period.reward_with(outline.exit_reward), discount);
            if let Some((state, value)) = period.stats.start.as_ref().zip(discounted.value()) {
                data.add(period.agent, state, value);
            }
        }
    })?;
    Ok(data)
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

impl ClosedPeriod {
    fn reward_with(&self, exit_reward: f64) -> f64 {
        self.reward + if self.is_exit { exit_reward } else { 0.0 }
    }
}

impl PeriodCredits<'_> {
    /// Updates the return and the credit of each agent whose period ends at this tick.
    fn credit_tick(&mut self, notes: &TickNotes) {
        let mut advantages = Vec::new();
        for period in &notes.closed_periods {
            let advantage = self.credit_period(period, notes.tick);
            advantages.extend(advantage.filter(|_| period.stats.has_candidate));
        }
        // An exit between two ends of periods is held to the next one's bar. Ranked alone, it would
        // always be selected.
        if notes.ends_period {
            self.threshold = self.config.top.and_then(|share| top_threshold(advantages, share));
        }
        for period in &notes.closed_periods {
            if let Some(credit) = &mut self.futures[period.agent as usize].credit {
                credit.threshold = self.threshold;
            }
        }
    }

    /// Credits one period, and returns its advantage.
    fn credit_period(&mut self, period: &ClosedPeriod, tick: u32) -> Option<f64> {
        let ClosedPeriod { agent, stats, .. } = period;
        let discount = self.config.discount;
        let reward = period.reward_with(self.outline.exit_reward);
        let future = &mut self.futures[*agent as usize];
        if period.is_exit {
            future.discounted = self.outline.after_exit(tick, discount);
            future.lambda_return = self.outline.exit_reward;
        }
        future.discounted = future.discounted.preceded_by(reward, discount);
        let horizon = future.discounted.horizon();
        future.lambda_return += (reward - future.lambda_return) / horizon;
        let value_in = |model: &ValueModel| Some(model.value(*agent, stats.start.as_ref()?));
        if let Some(value) = value_in(&self.full_value_model) {
            let surprises: Vec<_> =
                stats.surprises.iter().map(|(&effect, &sum)| (effect, sum)).collect();
            self.option_data.add(&surprises, future.lambda_return - value, horizon);
            future.lambda_return = value + PERIOD_LAMBDA * (future.lambda_return - value);
        }
        let baseline = match self.config.baseline {
            Baseline::Value | Baseline::Role => value_in(&self.value_model),
            Baseline::Start => stats
                .previous_reward
                .and_then(|previous| future.discounted.preceded_by(previous, discount).value()),
            Baseline::None => Some(0.0),
        };
        future.credit = future.discounted.value().map(|discounted_return| Credit {
            period_end: tick,
            reward,
            discounted_return,
            advantage: baseline.map(|baseline| discounted_return - baseline),
            threshold: None,
            model_share: f64::from(stats.decisions_by_model) / f64::from(stats.decisions.max(1)),
        });
        future.credit?.advantage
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
            Baseline::Value | Baseline::Start => {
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
