//! The first pass, from the first tick to the last. It reads `decisions` and `rewards`, learns the
//! baselines, and keeps the notes on each tick that the backward pass needs.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sim_core::Source;
use sim_data::{Error, StoredRun, TableCursor};
use sim_worlds::EngineEvent;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::config::CreditConfig;
use super::disk_stack::DiskStack;
use super::labels::StepLabel;
use super::methods::{Critic, RoleBaseline, RunningMoments};
use super::steps::RunOutline;

const DECISION_COLUMNS: &[&str] =
    &["decision", "agent", "question", "choice", "source", "cues", "episode"];
const REWARD_COLUMNS: &[&str] = &["agent", "name", "value", "raw", "episode", "role"];

/// An episode's id, and the id of an agent that plays in it.
type PlayerKey = (u64, u32);

/// A decision that credit needs: a candidate, or any decision in an episode.
#[derive(Serialize, Deserialize)]
pub(super) struct NotedTurn {
    pub(super) decision: u64,
    pub(super) agent: u32,
    pub(super) episode: Option<u64>,
    /// A hash of the role, the question and the cues.
    pub(super) situation: u64,
    pub(super) label: Option<StepLabel>,
    pub(super) is_candidate: bool,
    pub(super) is_by_model: bool,
}

/// An agent's period that has just ended.
#[derive(Serialize, Deserialize)]
pub(super) struct ClosedPeriod {
    pub(super) agent: u32,
    pub(super) reward: f64,
    pub(super) stats: PeriodStats,
}

/// What is known so far about an agent's current period.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct PeriodStats {
    /// The reward of the period before. It is `None` in the agent's first period.
    pub(super) previous_reward: Option<f64>,
    pub(super) decisions: u32,
    pub(super) decisions_by_model: u32,
    /// Whether any candidate takes its credit from this period, and not from a game.
    pub(super) has_candidate: bool,
}

/// One player's part in an episode.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct PlayerEpisode {
    /// A hash of the game and the role.
    pub(super) role: u64,
    pub(super) payoff: f64,
    /// The payoff minus the role's baseline.
    pub(super) role_advantage: f64,
    /// The player's turns, as indices into [`TickNotes::turns`].
    pub(super) turns: Vec<usize>,
}

/// What the backward pass needs to know about one tick.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct TickNotes {
    pub(super) tick: u32,
    pub(super) turns: Vec<NotedTurn>,
    /// Each agent's weighted reward in this tick.
    pub(super) rewards: BTreeMap<u32, f64>,
    /// The agents that died or left.
    pub(super) exits: Vec<u32>,
    pub(super) closed_periods: Vec<ClosedPeriod>,
    pub(super) players: BTreeMap<PlayerKey, PlayerEpisode>,
}

/// What the forward pass hands to the backward pass.
pub(super) struct ForwardPass {
    /// The notes on each tick, with the last tick on top.
    pub(super) notes: DiskStack<TickNotes>,
    pub(super) critic: Critic,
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
        rewards: TableCursor::new(run, "rewards", 0).only(REWARD_COLUMNS),
        events: has_exits.then(|| TableCursor::new(run, "events", 0).only(&["kind", "actor"])),
        groups: config.group.as_ref().map(|column| group_hashes(run, column)).transpose()?,
        moments: BTreeMap::new(),
        role_baselines: BTreeMap::new(),
        open_periods: vec![PeriodStats::default(); agent_count],
        pending_rewards: BTreeMap::new(),
        outline: RunOutline { period_reward: rarest_reward(run, config)?, ..RunOutline::default() },
    };
    let mut stack = DiskStack::new()?;
    let mut critic = Critic::default();
    for tick in 1..=run.manifest().tick {
        let notes = reader.read_tick(tick)?;
        for player in notes.players.values() {
            let situations = player.turns.iter().map(|&index| notes.turns[index].situation);
            critic.learn(player.role, situations, player.payoff);
        }
        if !(notes.turns.is_empty() && notes.rewards.is_empty() && notes.exits.is_empty()) {
            stack.push(&notes)?;
        }
        on_tick(tick)?;
    }
    Ok(ForwardPass { notes: stack, critic, agent_count, outline: reader.outline })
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

fn hash<'a>(seed: u64, words: impl IntoIterator<Item = &'a str>) -> u64 {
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

/// Reads the tables one tick at a time, and holds the state that carries over between ticks.
struct TickReader<'a> {
    config: &'a CreditConfig,
    decisions: TableCursor,
    rewards: TableCursor,
    /// The events are read only in worlds where agents can die or leave.
    events: Option<TableCursor>,
    /// Each agent's group, if rewards are standardised within groups.
    groups: Option<Vec<u64>>,
    /// The running mean and variance for each group and term.
    moments: BTreeMap<(u64, usize), RunningMoments>,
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
        let (ends_period, unjudged) = self.read_rewards(&mut notes)?;
        self.read_decisions(&mut notes, &unjudged)?;
        for player in notes.players.values_mut() {
            let baseline = self.role_baselines.entry(player.role).or_default();
            player.role_advantage = baseline.advantage(player.payoff);
        }
        self.read_exits(&mut notes)?;
        for (&agent, reward) in &notes.rewards {
            *self.pending_rewards.entry(agent).or_default() += reward;
        }
        let leavers =
            notes.exits.iter().filter_map(|agent| self.pending_rewards.remove_entry(agent));
        let mut closed: BTreeMap<_, _> =
            leavers.filter(|_| self.config.exit_reward.is_some()).collect();
        if ends_period {
            closed.append(&mut self.pending_rewards);
        }
        for (agent, reward) in closed {
            let next = PeriodStats { previous_reward: Some(reward), ..PeriodStats::default() };
            let stats = std::mem::replace(&mut self.open_periods[agent as usize], next);
            notes.closed_periods.push(ClosedPeriod { agent, reward, stats });
        }
        Ok(notes)
    }

    /// Notes the agents that died or left, and pays them the exit reward if there is one.
    fn read_exits(&mut self, notes: &mut TickNotes) -> Result<(), Error> {
        let Some(events) = &mut self.events else { return Ok(()) };
        let agent_count = self.open_periods.len();
        let exit_kinds = [EngineEvent::Death, EngineEvent::Departure]
            .map(|event| EngineEvent::NAMES[event as usize]);
        events.each(notes.tick, |[kind, actor]| {
            if exit_kinds.contains(&kind.text()?) {
                let agent = actor.id().filter(|&id| (id as usize) < agent_count)?;
                notes.exits.push(agent);
                if let Some(reward) = self.config.exit_reward {
                    *notes.rewards.entry(agent).or_default() += reward;
                }
            }
            Some(())
        })
    }

    /// Notes each agent's weighted reward and the games' payoffs. Returns whether the tick ends a
    /// period, and the players whose reward has a null term.
    fn read_rewards(
        &mut self,
        notes: &mut TickNotes,
    ) -> Result<(bool, BTreeSet<PlayerKey>), Error> {
        let terms = &self.config.terms;
        let agent_count = self.open_periods.len();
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
        let period_reward = self.outline.period_reward.as_ref();
        let ends_period =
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
        Ok((ends_period, unjudged))
    }

    /// Counts the tick's decisions, and notes those that are candidates or turns of a game.
    fn read_decisions(
        &mut self,
        notes: &mut TickNotes,
        unjudged: &BTreeSet<PlayerKey>,
    ) -> Result<(), Error> {
        let Self { config, decisions, open_periods, outline, .. } = self;
        decisions.each(notes.tick, |[decision, agent, question, choice, source, cues, episode]| {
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
            if !is_candidate && episode.is_none() {
                return Some(());
            }
            let cues: Vec<&str> = cues.list()?.filter_map(|cue| cue.text()).collect();
            let player = episode.and_then(|episode| notes.players.get_mut(&(episode, agent)));
            period.has_candidate |= is_candidate && player.is_none();
            let situation = player.map_or(0, |player| {
                player.turns.push(notes.turns.len());
                hash(player.role, [question].into_iter().chain(cues.iter().copied()))
            });
            let choice = choice.text()?;
            let rule = config.labels.iter().find(|rule| rule.matches(choice, &cues));
            notes.turns.push(NotedTurn {
                decision: decision.integer()? as u64,
                agent,
                episode,
                situation,
                label: rule.map(|rule| rule.label),
                is_candidate,
                is_by_model,
            });
            Some(())
        })
    }
}
