//! Plays one step of a game. A step consists of rounds of questions, each asked at all tables at
//! once.

use std::sync::Arc;

use rand::RngExt;
use sim_core::{
    AgentId, Cause, Change, Changes, Edit, Event, EventKindId, Outcome, Question, QuestionId,
    StatId, Tick, TickError,
};
use smallvec::SmallVec;

use super::deduction::DeducedValues;
use super::table::GameTable;
use super::{Game, TABLE_CONTEXT};
use crate::compile::Compiler;
use crate::config::{GameStepConfig, Text};
use crate::decision::question::{QuestionBuilder, QuestionRole};
use crate::decision::speech::ConversationTurn;
use crate::expr::{EvalError, Expr, ExprContext, Scope};
use crate::runtime::{Effects, EvalContext, parallel_collect, parallel_parts, set_stat};

const MAX_TURNS: u32 = 32;

/// The order in which the players answer, and whom they are asked about.
enum TurnOrder {
    /// All players answer at once, about the next player.
    Together,
    /// One seat answers at a time, about the player who answered last.
    InTurn,
    /// All players answer at once, about each of the other players for whom this holds.
    Each(Expr),
}

pub(super) struct GameStep {
    builder: QuestionBuilder,
    /// The note that holds a player's pick or, in a choice among people, how often they were
    /// picked.
    note: StatId,
    order: TurnOrder,
    among: Option<Expr>,
    /// The note and the event that mark the player with the most picks.
    elects: Option<(StatId, EventKindId)>,
    turns: u32,
    /// Each option's index among all the world's moves.
    moves: Vec<Option<u16>>,
    /// Whether the picks are logged as turns of the table's conversation.
    is_talk: bool,
    then: Effects,
    event: EventKindId,
}

/// One round of questions within a step.
#[derive(Clone, Copy)]
struct StepRound {
    turn: u32,
    /// The seat whose turn it is, or else the number of seats from the player to the other.
    slot: usize,
    /// The round's number, which keys its random draws. It is unique within the step and the tick.
    number: u32,
    /// The number of the step's rounds that follow this one.
    rounds_left: u32,
}

/// A player, with everything that their scopes are made from.
struct PlayerView<'a> {
    table: &'a GameTable,
    seat: usize,
    turn: u32,
    /// The player's deductions about each seat. It is empty if the game has no deduction.
    deduced: SmallVec<[DeducedValues; 5]>,
}

impl PlayerView<'_> {
    fn scope<'a>(&'a self, context: &'a EvalContext<'_>, other: AgentId) -> Scope<'a> {
        let GameTable { players, talk, .. } = self.table;
        let mut scope = context.scope(players[self.seat]).with(other);
        let deduced = self.deduced.iter().zip(players).find(|&(_, &player)| player == other);
        scope.turn = self.turn;
        scope.heard = [talk.last.and_then(|(_, last_move)| last_move)];
        scope.local = deduced.map_or(&[], |(values, _)| values);
        scope
    }
}

impl GameStep {
    pub(super) fn compile(
        compiler: &mut Compiler<'_>,
        game: &Text,
        extra_context: ExprContext,
        name: &Text,
        config: &GameStepConfig,
    ) -> Self {
        let has_shortlist = config.among.is_some();
        if !has_shortlist {
            compiler.refuse_misplaced(config.elects.as_ref(), "in a game's step that has `among`");
        }
        if has_shortlist || config.is_in_turn() {
            let belongs = "in a game's step that has neither `among` nor `in_turn`";
            compiler.refuse_misplaced(config.each.as_ref(), belongs);
        }
        let role = QuestionRole::Play { extra: extra_context, has_shortlist };
        let context = role.context();
        let position = |name: &String| {
            compiler.moves.iter().position(|known| known == name).map(|at| at as u16)
        };
        let moves = config.keys().option_names().iter().map(position).collect();
        config.name.iter().for_each(|name| compiler.check_name(name));
        Self {
            moves,
            builder: QuestionBuilder::compile(
                compiler,
                config.name.as_ref().unwrap_or(name),
                &config.keys(),
                role,
            ),
            note: compiler.stat_id(&format!("{game}.{name}")),
            order: match &config.each {
                Some(code) => TurnOrder::Each(compiler.condition(code, context)),
                None if config.is_in_turn() => TurnOrder::InTurn,
                None => TurnOrder::Together,
            },
            among: config.among.as_ref().map(|code| compiler.condition(code, context)),
            elects: (config.elects.as_ref()).map(|elected| {
                (
                    compiler.stat_id(&format!("{game}.{elected}")),
                    compiler.event_kind(elected.get_ref()),
                )
            }),
            turns: compiler.count_or(&config.turns, 1, 1..=MAX_TURNS),
            is_talk: config.is_in_turn() || config.scene.is_some(),
            then: Effects::compile(compiler, &config.then, TABLE_CONTEXT),
            event: compiler.event_kind(game.get_ref()),
        }
    }

    pub(super) fn question_id(&self) -> QuestionId {
        self.builder.observation.id
    }

    /// Returns whether the step is a single round of questions, which all players answer at once.
    pub(super) fn is_one_round(&self) -> bool {
        self.turns == 1 && matches!(self.order, TurnOrder::Together)
    }

    /// Returns the notes that are reset in each round of the game.
    pub(super) fn notes(&self) -> impl Iterator<Item = StatId> {
        [self.note].into_iter().chain(self.elects.map(|(stat, _)| stat))
    }

    /// Plays the step in one `round` of the game, which counts from 0. Only `tables` whose game is
    /// not over may be given.
    pub(super) fn play(
        &self,
        game: &Game,
        tick: &mut Tick<'_>,
        round: u32,
        tables: &mut [GameTable],
    ) -> Result<(), TickError> {
        let _span = self.builder.span();
        let slots = match self.order {
            TurnOrder::Together => 1..2,
            TurnOrder::InTurn => 0..game.roles.len(),
            TurnOrder::Each(_) => 1..game.roles.len(),
        };
        let count = self.turns * slots.len() as u32;
        let step_rounds =
            (0..self.turns).flat_map(|turn| slots.clone().map(move |slot| (turn, slot)));
        for ((turn, slot), position) in step_rounds.zip(0..) {
            let step_round = StepRound {
                turn,
                slot,
                number: round * count + position,
                rounds_left: count - position - 1,
            };
            self.play_round(game, tick, step_round, tables)?;
        }
        let context = EvalContext::new(tick, self.builder.domain.and("then")).round(round);
        if let Some((stat, event)) = self.elects {
            let elected = tables.iter().filter_map(|table| self.elect(&context, table));
            let elected: Vec<AgentId> = elected.collect();
            tick.apply(elected.into_iter().flat_map(|agent| {
                [set_stat(agent, stat, 1.0), Change::Event(Event::of(event, agent))]
            }));
            game.update_totals(tick, tables.iter())?;
        }
        if !self.then.0.is_empty() {
            let context = EvalContext::new(tick, self.builder.domain.and("then")).round(round);
            let mut queue: Vec<&GameTable> = tables.iter().collect();
            context.sort_fairly(self.then.are_contested(), &mut queue, |table| table.players[0]);
            let changes = parallel_parts(queue.len(), |index, out| {
                queue[index].scopes(&context).try_for_each(|(_, mut scope)| {
                    self.then.changes(&mut scope, Cause::of(self.event), None, out)
                })
            })?;
            tick.apply_lists(&changes);
            game.update_totals(tick, tables.iter())?;
        }
        Ok(game.observe(tick, tables)?)
    }

    /// Returns the player with the most picks. A random draw decides between equals.
    fn elect(&self, context: &EvalContext<'_>, table: &GameTable) -> Option<AgentId> {
        let votes = |agent| context.society.stat(agent, self.note) as u32;
        let draws = EvalContext {
            rng_key: context.rng_key.other(context.society.key(table.players[0])),
            ..*context
        };
        let picked = table.players.iter().copied().filter(|&agent| votes(agent) > 0);
        picked.max_by_key(|&agent| (votes(agent), draws.stream(agent).random::<u64>()))
    }

    /// Asks one round of questions at all tables, and applies the outcomes.
    fn play_round(
        &self,
        game: &Game,
        tick: &mut Tick<'_>,
        step_round: StepRound,
        tables: &mut [GameTable],
    ) -> Result<(), TickError> {
        let builder = &self.builder;
        let context = EvalContext::new(tick, builder.domain.and("when")).round(step_round.number);
        let asked = parallel_collect(tables.len(), |index, out| {
            let table = &tables[index];
            let seats = match self.order {
                _ if table.is_over => 0..0,
                TurnOrder::InTurn => step_round.slot..step_round.slot + 1,
                _ => 0..table.players.len(),
            };
            for seat in seats {
                let player = game.player(&context, table, seat, step_round)?;
                if let Some(mut question) = self.question(&context, &player, step_round)? {
                    let words = table.talk.latest(game.hears);
                    question
                        .situations
                        .iter_mut()
                        .for_each(|situation| situation.words.clone_from(&words));
                    out.push(((index, seat), Question { seat: table.seat(seat), ..question }));
                }
            }
            Ok(())
        })?;
        let (asked_seats, questions): (Vec<(usize, usize)>, _) = asked.into_iter().unzip();
        let outcomes = tick.choose(builder.observation.id, step_round.number, questions)?;
        let turn = |&(index, _): &(usize, usize)| {
            let talk = self.is_talk.then_some(&mut tables[index].talk)?;
            let conversation = *talk.conversation.get_or_insert_with(|| tick.new_conversation());
            talk.turns += 1;
            Some(ConversationTurn {
                conversation,
                number: talk.turns - 1,
                turns_left: step_round.rounds_left,
                is_heard: true,
            })
        };
        let turns: Vec<_> = asked_seats.iter().map(turn).collect();
        let lines = builder.speak(tick, step_round.number, &outcomes, &turns)?;

        let context = EvalContext::new(tick, builder.domain).round(step_round.number);
        let order = builder.fair_order(&context, &outcomes);
        let changes = parallel_parts(order.len(), |at, out| {
            let position = order[at];
            let (index, seat) = asked_seats[position];
            let player = game.player(&context, &tables[index], seat, step_round)?;
            self.changes(&context, &player, &outcomes[position], lines[position].as_ref(), out)
        })?;
        tick.apply_lists(&changes);
        for ((&(index, _), outcome), line) in asked_seats.iter().zip(&outcomes).zip(lines) {
            let GameTable { is_over, talk, .. } = &mut tables[index];
            *is_over |= builder.ends(outcome);
            talk.has_gap |= builder.is_spoken(outcome) && line.is_none();
            talk.lines.extend(line.map(|line| (outcome.agent, line)));
            if let TurnOrder::InTurn = self.order {
                talk.last = Some((outcome.agent, self.moves[outcome.option]));
            }
        }
        let changed = asked_seats.chunk_by(|(a, _), (b, _)| a == b).map(|same_table| {
            let (index, _) = same_table[0];
            &tables[index]
        });
        Ok(game.update_totals(tick, changed)?)
    }

    /// Builds a player's question, or returns `None` if the player is not asked in this round.
    fn question(
        &self,
        context: &EvalContext<'_>,
        player: &PlayerView<'_>,
        step_round: StepRound,
    ) -> Result<Option<Question>, EvalError> {
        let PlayerView { table, seat, .. } = player;
        let players = &player.table.players;
        let other = match (&self.order, table.talk.last) {
            (TurnOrder::InTurn, Some((last, _))) if last != players[*seat] => last,
            (TurnOrder::InTurn, _) => table.next(*seat),
            _ => players[(seat + step_round.slot) % players.len()],
        };
        let scope = &mut player.scope(context, other);
        let is_about_them = match &self.order {
            TurnOrder::Each(condition) => condition.holds(scope)?,
            _ => true,
        };
        if !(is_about_them && self.builder.when.holds(scope)?) {
            return Ok(None);
        }
        let Some(among) = &self.among else { return self.builder.question(scope).map(Some) };
        let mut candidates = Vec::new();
        for &other in players {
            let mut scope = player.scope(context, other);
            candidates.extend(among.holds(&mut scope)?.then_some(scope));
        }
        self.builder.question_among(&mut candidates)
    }

    /// Pushes the outcome's changes: its effects, the step's note, and the effects for the
    /// audience.
    fn changes(
        &self,
        context: &EvalContext<'_>,
        player: &PlayerView<'_>,
        outcome: &Outcome,
        line: Option<&Arc<str>>,
        out: &mut Changes,
    ) -> Result<(), EvalError> {
        let me = outcome.agent;
        let other = outcome.other.unwrap_or(outcome.agent);
        self.builder.changes(&mut player.scope(context, other), outcome, line, out)?;
        out.push(match self.among {
            Some(_) => Change::Stat { agent: other, stat: self.note, edit: Edit::Add(1.0) },
            None => set_stat(me, self.note, outcome.option as f64 + 1.0),
        });
        if self.builder.has_audience() {
            for &listener in player.table.players.iter().filter(|&&agent| agent != me) {
                let mut scope = player.scope(context, listener);
                scope.picked = Some(other);
                self.builder.bystander_changes(&mut scope, outcome, line, out)?;
            }
        }
        Ok(())
    }
}

impl Game {
    fn player<'a>(
        &self,
        context: &EvalContext<'_>,
        table: &'a GameTable,
        seat: usize,
        StepRound { turn, .. }: StepRound,
    ) -> Result<PlayerView<'a>, EvalError> {
        let deduced = self
            .deduction
            .as_ref()
            .map(|deduction| deduction.deduce(context, table, seat))
            .transpose()?;
        Ok(PlayerView { table, seat, turn, deduced: deduced.unwrap_or_default() })
    }
}
