//! `[games]`: people are dealt into tables, which all play one whole game at once.

mod deduction;
mod evidence;
pub(crate) mod judge;
mod notes;
mod step;
mod table;

use std::ops::Range;
use std::sync::Arc;

use bevy_ecs::schedule::IntoScheduleConfigs;
use rand::seq::SliceRandom;
use sim_core::{
    AgentId, Change, Changes, EngineBuilder, MemoryKindId, Plugin, Reward, RewardId, RngDomain,
    RoleId, StatId, Tick, TickError, tick_system,
};

use self::deduction::Deduction;
use self::step::GameStep;
use self::table::GameTable;
use super::seating::GroupAssigner;
use crate::compile::{Compiler, MAX_ENTRIES, distinct_names};
use crate::config::{GameConfig, Spanned, Text};
use crate::expr::{EvalError, Expr, ExprContext};
use crate::metrics::life_reward;
use crate::runtime::{
    Consequence, EvalContext, Phase, Recurrence, concat, parallel_parts, set_stat,
};

pub(crate) use self::judge::GameJudge;
pub(crate) use self::notes::declare;

const MAX_SEATS: usize = 32;
const MAX_ROUNDS: u32 = 100;
/// The context of an expression about a player, with another player as `other`.
const TABLE_CONTEXT: ExprContext = ExprContext::STATE.and(ExprContext::OTHER);

pub(crate) struct Game {
    name: String,
    domain: RngDomain,
    schedule: Recurrence,
    seating: GroupAssigner,
    along_ties: Option<Expr>,
    /// Each seat's role, with the value that the `role` note has for it.
    roles: Vec<(RoleId, f64)>,
    shuffles_roles: bool,
    forgets: Vec<MemoryKindId>,
    /// The stat ids of all the game's notes. The `role` note comes first.
    notes: Range<usize>,
    payoff_note: StatId,
    seat_note: StatId,
    round_note: StatId,
    table_note: StatId,
    /// Each deck's note, its random domain and its cards.
    decks: Vec<(StatId, RngDomain, Vec<f64>)>,
    /// Each note of `notes` in the file, with its random domain and its starting value.
    starts: Vec<(StatId, RngDomain, Expr)>,
    totals: Vec<(StatId, Expr)>,
    rounds: Expr,
    until: Option<Expr>,
    hears: usize,
    deduction: Option<Deduction>,
    steps: Vec<GameStep>,
    reward: RewardId,
    /// The event and the effects at the end of the game. Its amount is the payoff.
    ending: Consequence,
    /// The judge, with the index of the first of this game's metrics.
    judge: Option<(Arc<GameJudge>, usize)>,
}

impl Game {
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        game: &Text,
        config: &GameConfig,
        judge: Option<&Arc<GameJudge>>,
    ) -> Self {
        check_config(compiler, game, config, judge.is_some());
        let stat =
            |compiler: &Compiler<'_>, name: &str| compiler.stat_id(&format!("{game}.{name}"));
        let domain = RngDomain::new("game").and(game.get_ref());
        let seats = config.roles.get_ref();
        let first_role = compiler.catalog.roles.len();
        compiler.catalog.roles.extend(distinct_names(seats));
        compiler.catalog.rewards.push(game.to_string());
        if config.steps.values().any(|step| step.among.is_some()) {
            compiler.catalog.longest_shortlist =
                compiler.catalog.longest_shortlist.max(seats.len());
        }
        let role = |code: f64| (RoleId::from(first_role + code as usize - 1), code);
        let first = stat(compiler, "role").index();
        let prefix = format!("{game}.");
        let count =
            compiler.catalog.stats.iter().filter(|stat| stat.name.starts_with(&prefix)).count();
        let extra_context =
            if config.deduction.is_some() { ExprContext::DEDUCED } else { ExprContext::NONE };
        let payoff = Some(config.payoff.clone());
        let is_silent = config.steps.values().all(|step| step.scene.is_none());
        compiler.refuse_unused(&config.hears, is_silent, "a step that has a `scene`");
        let [payoff_note, seat_note, round_note, table_note] =
            notes::OWN.map(|name| stat(compiler, name));
        Self {
            name: format!("games.{game}"),
            domain,
            schedule: Recurrence::compile(compiler, &config.every, &config.on),
            seating: GroupAssigner::compile(
                compiler,
                domain,
                [&config.when, &config.place],
                &config.mixing,
            ),
            along_ties: config.along_ties.as_ref().map(|code| compiler.number(code, TABLE_CONTEXT)),
            roles: notes::codes(compiler, seats).into_iter().map(role).collect(),
            shuffles_roles: config.shuffle,
            forgets: config.forgets.iter().filter_map(|name| compiler.memory_kind(name)).collect(),
            notes: first..first + count,
            payoff_note,
            seat_note,
            round_note,
            table_note,
            decks: (config.decks.iter().take(MAX_ENTRIES))
                .map(|(name, cards)| (name.get_ref(), cards))
                .map(|(name, cards)| {
                    (stat(compiler, name), domain.and(name), notes::codes(compiler, cards))
                })
                .collect(),
            starts: (config.notes.iter().take(MAX_ENTRIES))
                .map(|(name, code)| (name.get_ref(), code))
                .map(|(name, code)| {
                    (
                        stat(compiler, name),
                        domain.and(name),
                        compiler.number(code, TABLE_CONTEXT | ExprContext::RANDOM),
                    )
                })
                .collect(),
            totals: (config.totals.iter().take(MAX_ENTRIES))
                .map(|(name, code)| {
                    (stat(compiler, name.get_ref()), compiler.number(code, TABLE_CONTEXT))
                })
                .collect(),
            rounds: compiler.number_or(&config.rounds, 1.0, ExprContext::NONE),
            until: config
                .until
                .as_ref()
                .map(|code| compiler.condition(code, TABLE_CONTEXT | ExprContext::RANDOM)),
            hears: compiler.count_or(&config.hears, 6, 0..=32) as usize,
            deduction: Deduction::compile(compiler, game, config),
            steps: compile_steps(compiler, game, config, extra_context),
            reward: (compiler.catalog.rewards.len() - 1).into(),
            ending: Consequence::compile(
                compiler,
                game.get_ref(),
                &payoff,
                &config.effects,
                TABLE_CONTEXT,
            ),
            judge: (judge.filter(|_| config.judged))
                .map(|judge| (judge.clone(), compiler.add_metrics(judge.metrics(game.get_ref())))),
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
        let context = EvalContext::new(tick, self.domain.and("deal seats"));
        let deck_keys: Vec<_> =
            self.decks.iter().map(|&(_, domain, _)| tick.rng_key(domain)).collect();

        let dealt =
            parallel_parts(parties.len(), |index, (changes, tables): &mut (Changes, Vec<_>)| {
                let mut players = parties[index].clone();
                let mut roles = self.roles.clone();
                let stream = &mut context.stream(players[0]);
                let episode = episodes[index];
                players.shuffle(stream);
                if self.shuffles_roles {
                    roles.shuffle(stream);
                }
                for ((&agent, &(_, role_code)), seat) in players.iter().zip(&roles).zip(1..) {
                    changes.push(set_stat(agent, self.notes.start.into(), role_code));
                    changes.push(set_stat(agent, self.seat_note, seat.into()));
                    changes.push(set_stat(agent, self.table_note, episode.0 as f64 + 1.0));
                    let forget = |&kind: &MemoryKindId| Change::Forget { agent, kind, about: None };
                    changes.extend(self.forgets.iter().map(forget));
                }
                for ((stat, _, cards), rng_key) in self.decks.iter().zip(&deck_keys) {
                    let mut cards = cards.clone();
                    cards.shuffle(
                        &mut EvalContext { rng_key: *rng_key, ..context }.stream(players[0]),
                    );
                    changes.extend(
                        players
                            .iter()
                            .zip(cards)
                            .map(|(&player, card)| set_stat(player, *stat, card)),
                    );
                }
                let roles = roles.iter().map(|&(role, _)| role).collect();
                tables.push(GameTable { episode, players, roles, ..GameTable::default() });
                Ok(())
            })?;
        let (changes, tables): (Vec<_>, _) = dealt.into_iter().unzip();
        let tables = concat(tables);
        let living = context.society.living().to_vec();
        let notes = &self.notes;
        let clear = |agent| notes.clone().map(move |stat| set_stat(agent, stat.into(), 0.0));
        tick.apply(living.into_iter().flat_map(clear));
        tick.apply_lists(&changes);
        for (stat, domain, start) in &self.starts {
            let context = EvalContext::new(tick, *domain);
            let changes = parallel_parts(tables.len(), |index, out: &mut Changes| {
                tables[index].scopes(&context).try_for_each(|(_, mut scope)| {
                    start
                        .value(&mut scope)
                        .map(|value| out.push(set_stat(scope.me(), *stat, value)))
                })
            })?;
            tick.apply_lists(&changes);
        }
        Ok(tables)
    }

    /// Updates the tables' totals. They are computed in the file's order, so that a total can use
    /// the ones above it.
    fn update_totals<'a>(
        &self,
        tick: &mut Tick<'_>,
        tables: impl Iterator<Item = &'a GameTable>,
    ) -> Result<(), EvalError> {
        let tables: Vec<&GameTable> = tables.collect();
        for (stat, expr) in &self.totals {
            let context = EvalContext::new(tick, self.domain);
            let changes = parallel_parts(tables.len(), |index, out: &mut Changes| {
                let players = &tables[index].players;
                let values =
                    tables[index].scopes(&context).map(|(_, mut scope)| expr.value(&mut scope));
                let total = values.sum::<Result<f64, _>>()?;
                if total != context.society.stat(players[0], *stat) {
                    out.extend(players.iter().map(|&player| set_stat(player, *stat, total)));
                }
                Ok(())
            })?;
            tick.apply_lists(&changes);
        }
        Ok(())
    }

    /// Adds what a step has revealed to each table's evidence, if the game has a deduction.
    fn observe(&self, tick: &Tick<'_>, tables: &mut [GameTable]) -> Result<(), EvalError> {
        let Some(deduction) = &self.deduction else { return Ok(()) };
        let context = EvalContext::new(tick, self.domain);
        tables.iter_mut().try_for_each(|table| deduction.observe(&context, table))
    }

    /// Plays one round of the steps, and moves each table whose game ends to `finished`.
    fn play(
        &self,
        tick: &mut Tick<'_>,
        round: u32,
        tables: &mut Vec<GameTable>,
        finished: &mut Vec<GameTable>,
    ) -> Result<(), TickError> {
        let reset_notes = |&agent: &AgentId| {
            let picks = self
                .steps
                .iter()
                .flat_map(GameStep::notes)
                .map(move |note| set_stat(agent, note, 0.0));
            picks.chain([set_stat(agent, self.round_note, f64::from(round + 1))])
        };
        tick.apply(tables.iter().flat_map(|table| &table.players).flat_map(reset_notes));
        self.update_totals(tick, tables.iter())?;
        for (step, step_number) in self.steps.iter().zip(round * self.steps.len() as u32..) {
            step.play(self, tick, round, tables)?;
            if let Some(until) = &self.until {
                let context = EvalContext::new(tick, self.domain.and("until")).round(step_number);
                for table in tables.iter_mut() {
                    let holds = table
                        .scopes(&context)
                        .map(|(_, mut scope)| until.holds(&mut scope).map(u32::from));
                    table.is_over |= holds.sum::<Result<u32, _>>()? > 0;
                }
            }
            finished.extend(tables.extract_if(.., |table| table.is_over));
        }
        Ok(())
    }

    /// Applies the game's final effects, and logs each player's payoff as a reward.
    fn pay_off(&self, tick: &mut Tick<'_>, tables: &[GameTable]) -> Result<(), EvalError> {
        let context = EvalContext::new(tick, self.domain.and("payoff"));
        let seats: Vec<_> = tables
            .iter()
            .flat_map(|table| (0..table.players.len()).map(move |seat| (table, seat)))
            .collect();
        let order = context
            .fair_order(self.ending.is_contested(), &seats, |&(table, seat)| table.players[seat]);
        let ended =
            parallel_parts(order.len(), |at, (changes, rewards): &mut (Changes, Vec<_>)| {
                let (table, seat) = seats[order[at]];
                let agent = table.players[seat];
                let scope = &mut context.scope(agent).with(table.next(seat));
                self.ending.changes(scope, changes)?;
                let [payoff] = scope.amounts;
                changes.push(set_stat(agent, self.payoff_note, payoff));
                let reward = Reward {
                    agent,
                    name: self.reward,
                    value: Ok(payoff),
                    raw: None,
                    seat: table.seat(seat),
                };
                rewards.push((order[at], reward));
                Ok(())
            })?;
        let (changes, rewards): (Vec<_>, _) = ended.into_iter().unzip();
        tick.apply_lists(&changes);
        let mut rewards = concat(rewards);
        rewards.sort_by_key(|&(position, _)| position);
        tick.log_rewards(rewards.into_iter().map(|(_, reward)| reward));
        Ok(())
    }
}

/// Compiles a game's steps, and records for the lints which of them are about a stranger.
fn compile_steps(
    compiler: &mut Compiler<'_>,
    game: &Text,
    config: &GameConfig,
    extra_context: ExprContext,
) -> Vec<GameStep> {
    let GameConfig { when, place, mixing, along_ties, rounds, .. } = config;
    let is_one_meeting = [when, place, along_ties].iter().all(|key| key.is_none())
        && mixing.is_none()
        && rounds.as_ref().is_none_or(|rounds| rounds.get_ref().number() == Some(1.0));
    let sources_before_game = compiler.memory_use.sources.len();
    let step = |(name, step)| {
        let sources_before_step = compiler.memory_use.sources.len();
        let step = GameStep::compile(compiler, game, extra_context, name, step);
        // Players know each other once they have formed a memory at this table.
        let sources = if step.is_one_round() {
            sources_before_step
        } else {
            compiler.memory_use.sources.len()
        };
        if is_one_meeting && sources == sources_before_game {
            compiler.memory_use.about_strangers.push(step.question_id());
        }
        step
    };
    config.steps.iter().take(MAX_ENTRIES).map(step).collect()
}

/// Reports the mistakes in a game's keys that need no expression to be compiled.
fn check_config(compiler: &mut Compiler<'_>, game: &Text, config: &GameConfig, has_judge: bool) {
    let seats = config.roles.get_ref().len();
    let name = game.get_ref();
    let message = format!("a game needs from 2 to {MAX_SEATS} roles");
    compiler.diagnostics.require((2..=MAX_SEATS).contains(&seats), config.roles.span(), message);
    let is_voiced = config.steps.values().any(|step| step.scene.is_some());
    let checks = [
        (!config.steps.is_empty(), "a game needs a step"),
        (!life_reward::NAMES.contains(&&**name), "the life reward has a part of this name"),
        (!compiler.catalog.rewards.contains(name), "the judge has a dimension of this name"),
        (has_judge || !config.judged, "a game that is `judged` needs a [judge] block"),
        (is_voiced || !config.judged, "a game that is `judged` needs a step with a `scene`"),
    ];
    for (holds, message) in checks {
        compiler.diagnostics.require(holds, game.span(), message);
    }
    let unused =
        [config.place.as_ref().map(Spanned::span), config.mixing.as_ref().map(Spanned::span)];
    for span in unused.into_iter().flatten().filter(|_| config.along_ties.is_some()) {
        compiler.diagnostics.error(span, "this key has no effect beside `along_ties`");
    }
    for (name, cards) in config.decks.iter().take(MAX_ENTRIES) {
        let message = format!("a deck needs a card for each role, and at most {MAX_ENTRIES}");
        compiler.diagnostics.require(
            (seats..=MAX_ENTRIES).contains(&cards.len()),
            name.span(),
            message,
        );
    }
}

impl Plugin for Game {
    fn build(self: Arc<Self>, engine: &mut EngineBuilder) {
        let system = tick_system(&self.name, &self, Self::run);
        engine.add_system(Phase::Games, system.run_if(self.schedule.is_due()));
    }
}

impl Game {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let rounds = EvalContext::new(tick, self.domain).count(&self.rounds, 1..=MAX_ROUNDS)?;
        let mut tables = self.deal(tick)?;
        let mut finished = Vec::new();
        for round in 0..rounds {
            self.play(tick, round, &mut tables, &mut finished)?;
        }
        tables.append(&mut finished);
        tables.sort_unstable_by_key(|table| table.episode);
        self.pay_off(tick, &tables)?;
        self.judge.as_ref().map_or(Ok(()), |(judge, metric)| judge.score(tick, &tables, *metric))
    }
}
