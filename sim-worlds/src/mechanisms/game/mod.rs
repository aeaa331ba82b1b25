//! `[games]`: people are dealt into tables, which all play one whole game at once.

mod deduction;
mod evidence;
pub(crate) mod judge;
mod notes;
mod step;
mod table;

use std::ops::Range;
use std::sync::Arc;

use rand::seq::SliceRandom;
use sim_core::{
    AgentId, Change, Mechanism, MemoryKindId, Reward, RewardId, RngDomain, RoleId, StatId, Tick,
    TickError,
};

use self::deduction::Deduction;
use self::step::GameStep;
use self::table::GameTable;
use super::seating::GroupAssigner;
use crate::compile::{Compiler, MAX_ENTRIES, distinct_names};
use crate::config::{GameConfig, Spanned, Text};
use crate::expr::{EvalError, Expr, ExprContext};
use crate::metrics::life_reward;
use crate::runtime::{Chunks, Consequence, EvalContext, Schedule, gather, note};

pub(crate) use self::judge::GameJudge;
pub(crate) use self::notes::declare;

const MAX_SEATS: usize = 32;
const MAX_ROUNDS: u32 = 100;
const AT_TABLE: ExprContext = ExprContext::STATE.and(ExprContext::OTHER);

pub(crate) struct Game {
    purpose: RngDomain,
    schedule: Schedule,
    seating: GroupAssigner,
    along_ties: Option<Expr>,
    /// For each seat, with its code.
    roles: Vec<(RoleId, f64)>,
    shuffles: bool,
    forgets: Vec<MemoryKindId>,
    /// All of its notes. The role's comes first.
    notes: Range<usize>,
    /// For each of [`notes::OWN`].
    own: [StatId; 4],
    decks: Vec<(StatId, RngDomain, Vec<f64>)>,
    starts: Vec<(StatId, RngDomain, Expr)>,
    totals: Vec<(StatId, Expr)>,
    rounds: Expr,
    until: Option<Expr>,
    hears: usize,
    deduction: Option<Deduction>,
    steps: Vec<GameStep>,
    reward: RewardId,
    /// Its amount is the payoff.
    ending: Consequence,
    /// With the first of its metrics.
    judge: Option<(Arc<GameJudge>, usize)>,
}

impl Game {
    pub(crate) fn compile(
        c: &mut Compiler<'_>,
        (game, file): (&Text, &GameConfig),
        judge: Option<&Arc<GameJudge>>,
    ) -> Self {
        check(c, game, file, judge.is_some());
        let stat = |c: &Compiler<'_>, name: &str| c.stat(&format!("{game}.{name}"));
        let (purpose, seats) = (RngDomain::new("game").and(game.get_ref()), file.roles.get_ref());
        let first_role = c.catalog.roles.len();
        c.catalog.roles.extend(distinct_names(seats));
        c.catalog.rewards.push(game.to_string());
        if file.steps.values().any(|step| step.among.is_some()) {
            c.catalog.longest_shortlist = c.catalog.longest_shortlist.max(seats.len());
        }
        let role = |code: f64| (RoleId::from(first_role + code as usize - 1), code);
        let (first, prefix) = (stat(c, "role").index(), format!("{game}."));
        let count = c.catalog.stats.iter().filter(|it| it.name.starts_with(&prefix)).count();
        let more = if file.deduction.is_some() { ExprContext::DEDUCED } else { ExprContext::NONE };
        let payoff = Some(file.payoff.clone());
        let is_silent = file.steps.values().all(|step| step.scene.is_none());
        c.refuse_idle(&file.hears, is_silent, "a step that has a `scene`");
        Self {
            purpose,
            schedule: Schedule::compile(c, &file.every, &file.on),
            seating: GroupAssigner::compile(c, purpose, [&file.when, &file.place], &file.mixing),
            along_ties: file.along_ties.as_ref().map(|code| c.number(code, AT_TABLE)),
            roles: notes::codes(c, seats).into_iter().map(role).collect(),
            shuffles: file.shuffle,
            forgets: file.forgets.iter().filter_map(|name| c.memory_kind(name)).collect(),
            notes: first..first + count,
            own: notes::OWN.map(|name| stat(c, name)),
            decks: (file.decks.iter().take(MAX_ENTRIES))
                .map(|(name, cards)| (name.get_ref(), cards))
                .map(|(name, cards)| (stat(c, name), purpose.and(name), notes::codes(c, cards)))
                .collect(),
            starts: (file.notes.iter().take(MAX_ENTRIES))
                .map(|(name, code)| (name.get_ref(), code))
                .map(|(name, code)| {
                    (stat(c, name), purpose.and(name), c.number(code, AT_TABLE | ExprContext::DICE))
                })
                .collect(),
            totals: (file.totals.iter().take(MAX_ENTRIES))
                .map(|(name, code)| (stat(c, name.get_ref()), c.number(code, AT_TABLE)))
                .collect(),
            rounds: c.number_or(&file.rounds, 1.0, ExprContext::NONE),
            until: file.until.as_ref().map(|code| c.condition(code, AT_TABLE | ExprContext::DICE)),
            hears: c.count_or(&file.hears, 6, 0..=32) as usize,
            deduction: Deduction::compile(c, game, file),
            steps: (file.steps.iter().take(MAX_ENTRIES))
                .map(|(name, step)| GameStep::compile(c, (game, more), name, step))
                .collect(),
            reward: (c.catalog.rewards.len() - 1).into(),
            ending: Consequence::compile(c, game.get_ref(), &payoff, &file.effects, AT_TABLE),
            judge: (judge.filter(|_| file.judged))
                .map(|judge| (judge.clone(), c.metrics(judge.metrics(game.get_ref())))),
        }
    }

    /// Clears everyone's notes of the last game, and gives the players their roles and cards.
    fn deal(&self, tick: &mut Tick<'_>) -> Result<Vec<GameTable>, EvalError> {
        let mut parties = match &self.along_ties {
            Some(weight) => self.seating.along_ties(tick, self.roles.len(), weight),
            None => self.seating.groups(tick, self.roles.len()),
        }?;
        parties.retain(|party| party.len() == self.roles.len());
        let episodes: Vec<_> = parties.iter().map(|_| tick.new_episode()).collect();
        let moment = EvalContext::of(tick, self.purpose.and("deal seats"));
        let rng_key: Vec<_> = self.decks.iter().map(|deck| tick.rng_key(deck.1)).collect();
        let [_, seat_note, _, table_note] = self.own;
        let dealt = gather(parties.len(), |index, out| {
            let (mut players, mut roles) = (parties[index].clone(), self.roles.clone());
            let (stream, episode) = (&mut moment.stream(players[0]), episodes[index]);
            players.shuffle(stream);
            if self.shuffles {
                roles.shuffle(stream);
            }
            let mut changes = Vec::new();
            for ((&agent, role), seat) in players.iter().zip(&roles).zip(1..) {
                changes.push(note(agent, self.notes.start.into(), role.1));
                changes.push(note(agent, seat_note, seat.into()));
                changes.push(note(agent, table_note, episode.0 as f64 + 1.0));
                let forget = |&kind: &MemoryKindId| Change::Forget { agent, kind, about: None };
                changes.extend(self.forgets.iter().map(forget));
            }
            for ((stat, _, cards), rng_key) in self.decks.iter().zip(&rng_key) {
                let mut cards = cards.clone();
                cards.shuffle(&mut EvalContext { rng_key: *rng_key, ..moment }.stream(players[0]));
                changes.extend(players.iter().zip(cards).map(|(&it, card)| note(it, *stat, card)));
            }
            let roles = roles.iter().map(|role| role.0).collect();
            out.push((changes, GameTable { episode, players, roles, ..GameTable::default() }));
            Ok(())
        })?;
        let (changes, tables): (_, Vec<_>) = dealt.into_iter().unzip();
        let (living, notes) = (moment.society.living().to_vec(), &self.notes);
        let clear = |agent| notes.clone().map(move |stat| note(agent, stat.into(), 0.0));
        tick.apply(living.into_iter().flat_map(clear));
        tick.apply(Chunks(changes));
        for (stat, purpose, start) in &self.starts {
            let moment = EvalContext::of(tick, *purpose);
            let changes = gather(tables.len(), |index, out| {
                tables[index].scopes(&moment).try_for_each(|(_, mut scope)| {
                    start.value(&mut scope).map(|value| out.push(note(scope.me, *stat, value)))
                })
            })?;
            tick.apply(changes);
        }
        Ok(tables)
    }

    /// In the file's order, so that a total can use those above it.
    fn add_up<'a>(
        &self,
        tick: &mut Tick<'_>,
        tables: impl Iterator<Item = &'a GameTable>,
    ) -> Result<(), EvalError> {
        let tables: Vec<&GameTable> = tables.collect();
        for (stat, expr) in &self.totals {
            let moment = EvalContext::of(tick, self.purpose);
            let changes = gather(tables.len(), |index, out| {
                let players = &tables[index].players;
                let values = tables[index].scopes(&moment).map(|(_, mut it)| expr.value(&mut it));
                let total = values.sum::<Result<f64, _>>()?;
                if total != moment.society.stats(players[0])[stat.index()] {
                    out.extend(players.iter().map(|&it| note(it, *stat, total)));
                }
                Ok(())
            })?;
            tick.apply(changes);
        }
        Ok(())
    }

    fn observe(&self, tick: &Tick<'_>, tables: &mut [GameTable]) -> Result<(), EvalError> {
        let Some(deduction) = &self.deduction else { return Ok(()) };
        let moment = EvalContext::of(tick, self.purpose);
        tables.iter_mut().try_for_each(|table| deduction.observe(&moment, table))
    }

    /// Plays the steps once, and moves the tables whose game ends to those that are `over`.
    fn play(
        &self,
        tick: &mut Tick<'_>,
        round: u32,
        tables: &mut Vec<GameTable>,
        over: &mut Vec<GameTable>,
    ) -> Result<(), TickError> {
        let afresh = |&agent: &AgentId| {
            let picks =
                self.steps.iter().flat_map(GameStep::notes).map(move |it| note(agent, it, 0.0));
            picks.chain([note(agent, self.own[2], f64::from(round + 1))])
        };
        tick.apply(tables.iter().flat_map(|table| &table.players).flat_map(afresh));
        self.add_up(tick, tables.iter())?;
        for (step, at) in self.steps.iter().zip(round * self.steps.len() as u32..) {
            step.play(self, tick, round, tables)?;
            if let Some(until) = &self.until {
                let moment = EvalContext::of(tick, self.purpose.and("until")).round(at);
                for table in tables.iter_mut() {
                    let holds = table
                        .scopes(&moment)
                        .map(|(_, mut it)| until.holds(&mut it).map(u32::from));
                    table.is_over |= holds.sum::<Result<u32, _>>()? > 0;
                }
            }
            over.extend(tables.extract_if(.., |table| table.is_over));
        }
        Ok(())
    }

    fn pay_off(&self, tick: &mut Tick<'_>, tables: &[GameTable]) -> Result<(), EvalError> {
        let moment = EvalContext::of(tick, self.purpose.and("payoff"));
        let ended = gather(tables.len(), |index, out| {
            for (seat, mut scope) in tables[index].scopes(&moment) {
                let mut changes = Vec::new();
                self.ending.changes(&mut scope, None, None, &mut changes)?;
                let (agent, value, seat) = (scope.me, Ok(scope.amount), tables[index].seat(seat));
                changes.push(note(agent, self.own[0], scope.amount));
                out.push((changes, Reward { agent, name: self.reward, value, raw: None, seat }));
            }
            Ok(())
        })?;
        let (changes, rewards): (_, Vec<_>) = ended.into_iter().unzip();
        let changes = moment.fairly(self.ending.is_contested(), Chunks(changes));
        tick.apply(changes);
        tick.log_rewards(rewards);
        Ok(())
    }
}

fn check(c: &mut Compiler<'_>, game: &Text, file: &GameConfig, has_judge: bool) {
    let (seats, name) = (file.roles.get_ref().len(), game.get_ref());
    let message = format!("a game needs from 2 to {MAX_SEATS} roles");
    c.diagnostics.require((2..=MAX_SEATS).contains(&seats), file.roles.span(), message);
    let is_voiced = file.steps.values().any(|step| step.scene.is_some());
    let checks = [
        (!file.steps.is_empty(), "a game needs a step"),
        (!life_reward::NAMES.contains(&&**name), "the life reward has a part of this name"),
        (!c.catalog.rewards.contains(name), "the judge has a dimension of this name"),
        (has_judge || !file.judged, "a game that is `judged` needs a [judge] block"),
        (is_voiced || !file.judged, "a game that is `judged` needs a step with a `scene`"),
    ];
    for (holds, message) in checks {
        c.diagnostics.require(holds, game.span(), message);
    }
    let unused = [file.place.as_ref().map(Spanned::span), file.mixing.as_ref().map(Spanned::span)];
    for span in unused.into_iter().flatten().filter(|_| file.along_ties.is_some()) {
        c.diagnostics.error(span, "this key has no effect beside `along_ties`");
    }
    for (name, cards) in file.decks.iter().take(MAX_ENTRIES) {
        let message = format!("a deck needs a card for each role, and at most {MAX_ENTRIES}");
        c.diagnostics.require((seats..=MAX_ENTRIES).contains(&cards.len()), name.span(), message);
    }
}

impl Mechanism for Game {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        if !self.schedule.is_due(tick.now()) {
            return Ok(());
        }
        let rounds = EvalContext::of(tick, self.purpose).count(&self.rounds, 1..=MAX_ROUNDS)?;
        let (mut tables, mut over) = (self.deal(tick)?, Vec::new());
        for round in 0..rounds {
            self.play(tick, round, &mut tables, &mut over)?;
        }
        tables.append(&mut over);
        tables.sort_unstable_by_key(|table| table.episode);
        self.pay_off(tick, &tables)?;
        self.judge.as_ref().map_or(Ok(()), |(judge, metric)| judge.score(tick, &tables, *metric))
    }
}
