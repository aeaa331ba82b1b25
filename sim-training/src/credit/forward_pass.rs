//! The first pass: it reads `decisions` and `rewards`, and keeps what credit needs of each tick.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sim_core::{EngineEvent, Source};
use sim_data::{Cursor, Error, StoredRun};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::disk_stack::Spool;
use super::labels::Label;
use super::methods::{Critic, RoleBaseline, Running};
use super::{Outline, Recipe};

const DECISIONS: &[&str] =
    &["decision", "agent", "question", "choice", "source", "cues", "episode"];
const REWARDS: &[&str] = &["agent", "name", "value", "raw", "episode", "role"];

/// Each an episode and an agent.
type Plays = BTreeSet<(u64, u32)>;

/// A candidate, or any decision of an episode.
#[derive(Serialize, Deserialize)]
pub(super) struct Turn {
    pub(super) decision: u64,
    pub(super) agent: u32,
    pub(super) episode: Option<u64>,
    /// A hash of the role, the question and the cues.
    pub(super) situation: u64,
    pub(super) label: Option<Label>,
    pub(super) is_candidate: bool,
    pub(super) is_models: bool,
}

/// The end of an agent's period.
#[derive(Serialize, Deserialize)]
pub(super) struct Period {
    pub(super) agent: u32,
    pub(super) reward: f64,
    pub(super) so_far: Life,
}

/// An agent's period up to now.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Life {
    pub(super) last_reward: Option<f64>,
    pub(super) decisions: u32,
    pub(super) by_model: u32,
    pub(super) has_candidate: bool,
}

/// One player's game.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Play {
    /// A hash of the game and the role.
    pub(super) role: u64,
    pub(super) payoff: f64,
    pub(super) over_role: f64,
    /// Places among the tick's turns.
    pub(super) turns: Vec<usize>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Notes {
    pub(super) tick: u32,
    pub(super) turns: Vec<Turn>,
    /// By agent.
    pub(super) rewards: BTreeMap<u32, f64>,
    /// Those who died or left.
    pub(super) exits: Vec<u32>,
    pub(super) periods: Vec<Period>,
    /// By episode and agent.
    pub(super) plays: BTreeMap<(u64, u32), Play>,
}

pub(super) struct Read {
    pub(super) notes: Spool<Notes>,
    pub(super) critic: Critic,
    pub(super) agents: usize,
    pub(super) outline: Outline,
}

fn hash<'a>(seed: u64, words: impl IntoIterator<Item = &'a str>) -> u64 {
    words.into_iter().fold(seed, |seed, word| xxh3_64_with_seed(word.as_bytes(), seed))
}

pub(super) fn read<E: From<Error>>(
    run: &StoredRun,
    recipe: &Recipe,
    mut on_tick: impl FnMut(u32) -> Result<(), E>,
) -> Result<Read, E> {
    let agents = run.manifest().tables.get("agents").map_or(0, |table| table.rows as usize);
    let is_mortal = run.columns("agents")?.iter().any(|column| column == "parents");
    let mut reader = Reader {
        recipe,
        decisions: Cursor::new(run, "decisions", 0).only(DECISIONS),
        rewards: Cursor::new(run, "rewards", 0).only(REWARDS),
        events: is_mortal.then(|| Cursor::new(run, "events", 0).only(&["kind", "actor"])),
        groups: recipe.group.as_ref().map(|column| groups(run, column)).transpose()?,
        running: BTreeMap::new(),
        roles: BTreeMap::new(),
        lives: vec![Life::default(); agents],
        pending: BTreeMap::new(),
        outline: Outline { rarest: rarest(run, recipe)?, ..Outline::default() },
    };
    let (mut spool, mut critic) = (Spool::new()?, Critic::default());
    for tick in 1..=run.manifest().tick {
        let notes = reader.tick(tick)?;
        for play in notes.plays.values() {
            critic.learn(
                play.role,
                play.turns.iter().map(|&at| notes.turns[at].situation),
                play.payoff,
            );
        }
        if !(notes.turns.is_empty() && notes.rewards.is_empty() && notes.exits.is_empty()) {
            spool.push(&notes)?;
        }
        on_tick(tick)?;
    }
    Ok(Read { notes: spool, critic, agents, outline: reader.outline })
}

/// Of the terms that were paid, the one that was in the fewest ticks. If a frequent reward ended
/// periods, no decision would be credited with a slow one.
fn rarest(run: &StoredRun, recipe: &Recipe) -> Result<Option<String>, Error> {
    let mut terms: Vec<_> = recipe.terms.iter().map(|term| (&term.name, 0u32, None)).collect();
    run.scan("rewards").each(["tick", "name"], |[tick, name]| {
        if let Some((_, ticks, last)) = terms.iter_mut().find(|it| name.text() == Some(it.0)) {
            *ticks += u32::from(std::mem::replace(last, tick.id()) != tick.id());
        }
    })?;
    Ok(terms.into_iter().filter(|it| it.1 > 0).min_by_key(|it| it.1).map(|it| it.0.clone()))
}

/// A hash of each agent's value.
fn groups(run: &StoredRun, column: &str) -> Result<Vec<u64>, Error> {
    let mut groups = Vec::new();
    run.scan("agents").each([column], |[value]| {
        groups.push(hash(0, [Value::to_string(&value.json()).as_str()]));
    })?;
    Ok(groups)
}

struct Reader<'a> {
    recipe: &'a Recipe,
    decisions: Cursor,
    rewards: Cursor,
    /// Only where people can die or leave.
    events: Option<Cursor>,
    groups: Option<Vec<u64>>,
    /// By group and term.
    running: BTreeMap<(u64, usize), Running>,
    roles: BTreeMap<u64, RoleBaseline>,
    lives: Vec<Life>,
    /// By agent, its rewards in the period so far.
    pending: BTreeMap<u32, f64>,
    outline: Outline,
}

impl Reader<'_> {
    fn tick(&mut self, tick: u32) -> Result<Notes, Error> {
        let mut notes = Notes { tick, ..Notes::default() };
        let (is_due, unjudged) = self.weigh(&mut notes)?;
        self.decide(&mut notes, &unjudged)?;
        for play in notes.plays.values_mut() {
            play.over_role = self.roles.entry(play.role).or_default().advantage(play.payoff);
        }
        self.note_exits(&mut notes)?;
        for (&agent, reward) in &notes.rewards {
            *self.pending.entry(agent).or_default() += reward;
        }
        let leavers = notes.exits.iter().filter_map(|agent| self.pending.remove_entry(agent));
        let mut closed: BTreeMap<_, _> =
            leavers.filter(|_| self.recipe.exit_reward.is_some()).collect();
        if is_due {
            closed.append(&mut self.pending);
        }
        for (agent, reward) in closed {
            let next = Life { last_reward: Some(reward), ..Life::default() };
            let so_far = std::mem::replace(&mut self.lives[agent as usize], next);
            notes.periods.push(Period { agent, reward, so_far });
        }
        Ok(notes)
    }

    fn note_exits(&mut self, notes: &mut Notes) -> Result<(), Error> {
        let (Some(events), agents) = (&mut self.events, self.lives.len()) else { return Ok(()) };
        let exits =
            [EngineEvent::Death, EngineEvent::Departure].map(|it| EngineEvent::NAMES[it as usize]);
        events.each(notes.tick, |[kind, actor]| {
            if exits.contains(&kind.text()?) {
                let agent = actor.id().filter(|&it| (it as usize) < agents)?;
                notes.exits.push(agent);
                self.recipe
                    .exit_reward
                    .inspect(|it| *notes.rewards.entry(agent).or_default() += it);
            }
            Some(())
        })
    }

    /// Notes each agent's reward and the games' payoffs. Returns whether the tick ends a period, and
    /// the plays whose reward has a null term.
    fn weigh(&mut self, notes: &mut Notes) -> Result<(bool, Plays), Error> {
        let (terms, agents, mut rows) = (&self.recipe.terms, self.lives.len(), Vec::new());
        let mut failed = BTreeSet::new();
        self.rewards.each(notes.tick, |[agent, name, value, raw, episode, role]| {
            let (agent, name) = (agent.id().filter(|&it| (it as usize) < agents)?, name.text()?);
            let seat = episode.whole().zip(role.text());
            let seat = seat.map(|(episode, role)| (episode as u64, hash(0, [name, role])));
            for (at, term) in terms.iter().enumerate() {
                let Some(value) = value.number() else {
                    failed.extend(seat.filter(|_| term.name == name).map(|it| (it.0, agent)));
                    continue;
                };
                rows.extend(term.of(name, value, raw.number()).map(|it| (agent, at, it, seat)));
            }
            Some(())
        })?;
        // A sum that lacks a judge's score would count it as zero.
        rows.retain(|row| row.3.is_none_or(|(episode, _)| !failed.contains(&(episode, row.0))));
        if let Some(groups) = &self.groups {
            // All of a tick's rewards are measured against the same mean, whatever their order.
            let key = |agent: u32, term| (groups.get(agent as usize).copied().unwrap_or(0), term);
            for &(agent, term, value, _) in &rows {
                self.running.entry(key(agent, term)).or_default().add(value);
            }
            for (agent, term, value, _) in &mut rows {
                *value = self.running[&key(*agent, *term)].standard(*value);
            }
        }
        let is_due =
            rows.iter().any(|row| Some(&terms[row.1].name) == self.outline.rarest.as_ref());
        for (agent, term, value, seat) in rows {
            let value = terms[term].weight * value;
            *notes.rewards.entry(agent).or_default() += value;
            if let Some((episode, role)) = seat {
                let play = notes.plays.entry((episode, agent)).or_default();
                (play.role, play.payoff) = (role, play.payoff + value);
            }
        }
        Ok((is_due, failed))
    }

    fn decide(&mut self, notes: &mut Notes, unjudged: &Plays) -> Result<(), Error> {
        let Self { recipe, decisions, lives, outline, .. } = self;
        let Outline { sources, has_lives, unjudged: left_out, .. } = outline;
        decisions.each(notes.tick, |[decision, agent, question, choice, source, cues, episode]| {
            let (agent, question, source) = (agent.id()?, question.text()?, source.text()?);
            let (life, is_models) =
                (lives.get_mut(agent as usize)?, source == Source::Model.name());
            (life.decisions, life.by_model) =
                (life.decisions + 1, life.by_model + u32::from(is_models));
            match sources.iter_mut().find(|known| known.0 == source) {
                Some(known) => known.1 += 1,
                None => sources.push((source.into(), 1)),
            }
            let episode = episode.whole().map(|episode| episode as u64);
            let counts = recipe.sources.iter().any(|it| it.name() == source)
                && recipe.questions.iter().any(|it| it == question);
            let is_candidate = counts && episode.is_none_or(|it| !unjudged.contains(&(it, agent)));
            *left_out += u64::from(counts && !is_candidate);
            *has_lives |= episode.is_none();
            if !is_candidate && episode.is_none() {
                return Some(());
            }
            let cues: Vec<&str> = cues.list()?.filter_map(|cue| cue.text()).collect();
            let play = episode.and_then(|episode| notes.plays.get_mut(&(episode, agent)));
            life.has_candidate |= is_candidate && play.is_none();
            let situation = play.map_or(0, |play| {
                play.turns.push(notes.turns.len());
                hash(play.role, [question].into_iter().chain(cues.iter().copied()))
            });
            let choice = choice.text()?;
            let label =
                recipe.labels.iter().find(|rule| rule.fits(choice, &cues)).map(|it| it.label);
            let decision = decision.whole()? as u64;
            notes.turns.push(Turn {
                decision,
                agent,
                episode,
                situation,
                label,
                is_candidate,
                is_models,
            });
            Some(())
        })
    }
}
