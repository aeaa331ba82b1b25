//! The first pass, from the first tick to the last. It reads `decisions` and `rewards`, learns the
//! baselines, and keeps the notes on each tick that the backward pass needs.

use std::collections::{BTreeMap, BTreeSet};

use sim_core::Source;
use sim_data::{Error, StoredRun, TableCursor};
use sim_worlds::EngineEvent;

use super::agent_states::{AgentStates, StateRow};
use super::config::CreditConfig;
use super::disk_stack::DiskStack;
use super::methods::{Critic, PeriodRewards, RoleBaseline};
use super::notes::{ClosedPeriod, NotedTurn, PeriodStats, PlayerKey, TickNotes};
use super::option_model::EffectIndex;
use super::reward_reader::{RewardReader, hash};
use super::steps::RunOutline;
use super::value_model::{StateEncoder, StateSample};

const DECISION_COLUMNS: &[&str] =
    &["decision", "agent", "question", "choice", "source", "cues", "episode", "options", "probs"];
const EVENT_COLUMNS: &[&str] = &["kind", "actor", "amount"];

/// What the forward pass hands to the backward pass.
pub(super) struct ForwardPass {
    /// The notes on each tick, with the last tick on top.
    pub(super) notes: DiskStack<TickNotes>,
    pub(super) critic: Critic,
    pub(super) state_encoder: StateEncoder,
    pub(super) effects: EffectIndex,
    pub(super) agent_count: usize,
    pub(super) outline: RunOutline,
}

/// Runs the forward pass, and calls `on_tick` after each tick.
pub(super) fn read_tables<E: From<Error>>(
    run: &StoredRun,
    config: &CreditConfig,
    mut on_tick: impl FnMut(u32) -> Result<(), E>,
) -> Result<ForwardPass, E> {
    let agent_count = run.manifest().tables.get("agents").map_or(0, |table| table.rows as usize);
    let has_exits = run.columns("agents")?.iter().any(|column| column == "parents");
    let mut reader = TickReader {
        config,
        decisions: TableCursor::new(run, "decisions", 0).only(DECISION_COLUMNS),
        rewards: RewardReader::new(run, config, agent_count)?,
        events: has_exits.then(|| TableCursor::new(run, "events", 0).only(EVENT_COLUMNS)),
        states: AgentStates::new(run, agent_count)?,
        state_sample: StateSample::default(),
        effects: EffectIndex::default(),
        period_rewards: PeriodRewards::default(),
        role_baselines: BTreeMap::new(),
        open_periods: vec![PeriodStats::default(); agent_count],
        pending_rewards: BTreeMap::new(),
        outline: RunOutline::default(),
    };
    let mut stack = DiskStack::new()?;
    let mut critic = Critic::default();
    for tick in 1..=run.manifest().tick {
        let notes = reader.read_tick(tick)?;
        for player in notes.players.values() {
            let situations = player.turns.iter().map(|&index| notes.turns[index].situation);
            critic.learn(player.role, situations, player.payoff);
        }
        if !(notes.turns.is_empty() && notes.rewards.is_empty() && notes.closed_periods.is_empty())
        {
            stack.push(&notes)?;
        }
        on_tick(tick)?;
    }
    let TickReader { rewards, states, state_sample, effects, period_rewards, outline, .. } = reader;
    let outline = RunOutline {
        period_reward: rewards.period_reward,
        exit_reward: config.exit_reward.unwrap_or(period_rewards.exit_reward()),
        mean_period_reward: period_rewards.mean(),
        ..outline
    };
    let state_encoder = StateEncoder::new(&state_sample, &states.category_sizes());
    Ok(ForwardPass { notes: stack, critic, state_encoder, effects, agent_count, outline })
}

/// Reads the tables one tick at a time, and holds the state that carries over between ticks.
struct TickReader<'a> {
    config: &'a CreditConfig,
    decisions: TableCursor,
    rewards: RewardReader<'a>,
    /// The events are read only in worlds where agents can die or leave.
    events: Option<TableCursor>,
    states: AgentStates,
    state_sample: StateSample,
    effects: EffectIndex,
    period_rewards: PeriodRewards,
    role_baselines: BTreeMap<u64, RoleBaseline>,
    /// Each agent's current period.
    open_periods: Vec<PeriodStats>,
    /// The sum of each agent's rewards in its current period.
    pending_rewards: BTreeMap<u32, f64>,
    outline: RunOutline,
}

impl TickReader<'_> {
    fn read_tick(&mut self, tick: u32) -> Result<TickNotes, Error> {
        let mut notes = TickNotes { tick, ..TickNotes::default() };
        let unjudged = self.rewards.read_tick(&mut notes)?;
        self.read_decisions(&mut notes, &unjudged)?;
        for player in notes.players.values_mut() {
            let baseline = self.role_baselines.entry(player.role).or_default();
            player.role_advantage = baseline.advantage(player.payoff);
        }
        for (&agent, reward) in &notes.rewards {
            *self.pending_rewards.entry(agent).or_default() += reward;
        }
        let mut closed = BTreeMap::new();
        for (agent, has_completed) in self.read_exits(tick)? {
            // A completed stay just ends, so its last period counts only if it had a reward.
            let reward = self.pending_rewards.remove(&agent).or((!has_completed).then_some(0.0));
            closed.extend(reward.map(|reward| (agent, (reward, !has_completed))));
        }
        if notes.ends_period {
            self.outline.period_ends.push(tick);
            for (agent, reward) in std::mem::take(&mut self.pending_rewards) {
                self.period_rewards.add(reward);
                closed.insert(agent, (reward, false));
            }
        }
        for (agent, (reward, is_exit)) in closed {
            let next = PeriodStats { previous_reward: Some(reward), ..PeriodStats::default() };
            let stats = std::mem::replace(&mut self.open_periods[agent as usize], next);
            self.outline.exits += u64::from(is_exit);
            notes.closed_periods.push(ClosedPeriod { agent, reward, is_exit, stats });
        }
        Ok(notes)
    }

    /// Returns the agents that died or left, and whether each had completed its stay.
    fn read_exits(&mut self, tick: u32) -> Result<Vec<(u32, bool)>, Error> {
        let mut exits = Vec::new();
        let Some(events) = &mut self.events else { return Ok(exits) };
        let agent_count = self.open_periods.len();
        let exit_kinds = [EngineEvent::Death, EngineEvent::Departure]
            .map(|event| EngineEvent::NAMES[event as usize]);
        events.each(tick, |[kind, actor, amount]| {
            if exit_kinds.contains(&kind.text()?) {
                let agent = actor.id().filter(|&id| (id as usize) < agent_count)?;
                exits.push((agent, amount.number().is_some()));
            }
            Some(())
        })?;
        Ok(exits)
    }

    /// Counts the tick's decisions, and notes those that are candidates or turns of a game.
    fn read_decisions(
        &mut self,
        notes: &mut TickNotes,
        unjudged: &BTreeSet<PlayerKey>,
    ) -> Result<(), Error> {
        let Self { config, decisions, open_periods, effects, outline, .. } = self;
        let mut starters = Vec::new();
        decisions.each(notes.tick, |row| {
            let [decision, agent, question, choice, source, cues, episode, options, probs] = row;
            let agent = agent.id()?;
            let question = question.text()?;
            let source = source.text()?;
            let period = open_periods.get_mut(agent as usize)?;
            let is_by_model = source == Source::Model.name();
            period.decisions += 1;
            period.decisions_by_model += u32::from(is_by_model);
            match outline.decisions_by_source.iter_mut().find(|(name, _)| name == source) {
                Some((_, count)) => *count += 1,
                None => outline.decisions_by_source.push((source.into(), 1)),
            }
            let episode = episode.integer().map(|episode| episode as u64);
            let is_wanted = config.sources.iter().any(|wanted| wanted.name() == source)
                && config.questions.iter().any(|wanted| wanted == question);
            let is_candidate =
                is_wanted && episode.is_none_or(|episode| !unjudged.contains(&(episode, agent)));
            outline.unjudged += u64::from(is_wanted && !is_candidate);
            outline.has_decisions_outside_games |= episode.is_none();
            let cues: Vec<&str> = cues.list()?.filter_map(|cue| cue.text()).collect();
            let player = episode.and_then(|episode| notes.players.get_mut(&(episode, agent)));
            let choice = choice.text()?;
            if player.is_none() {
                period.has_candidate |= is_candidate;
                if period.start.is_none() {
                    period.start = Some(StateRow::new());
                    starters.push(agent);
                }
                if config.estimates_options
                    && config.with_shortlists.iter().all(|name| name != question)
                {
                    let options = options.list()?.zip(probs.list()?);
                    let options = options.map(|(name, prob)| name.text().zip(prob.number()));
                    let options: Vec<_> = options.collect::<Option<_>>()?;
                    effects.note_decision(
                        &mut period.surprises,
                        [question, choice],
                        &cues,
                        &options,
                    );
                }
            }
            if !is_candidate && episode.is_none() {
                return Some(());
            }
            let situation = player.map_or(0, |player| {
                player.turns.push(notes.turns.len());
                hash(player.role, [question].into_iter().chain(cues.iter().copied()))
            });
            let rule = config.labels.iter().find(|rule| rule.matches(choice, &cues));
            notes.turns.push(NotedTurn {
                decision: decision.integer()? as u64,
                agent,
                episode,
                situation,
                choice: hash(0, [question, choice]),
                option_count: options.list()?.count().try_into().unwrap_or(u8::MAX),
                label: rule.map(|rule| rule.label),
                is_candidate,
                is_by_model,
            });
            Some(())
        })?;
        for agent in starters {
            self.states.read_before(notes.tick)?;
            let state = self.states.of(agent);
            self.state_sample.add(state);
            self.open_periods[agent as usize].start = Some(state.clone());
        }
        Ok(())
    }
}
