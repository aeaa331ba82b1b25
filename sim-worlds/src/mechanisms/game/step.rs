//! A step of a game. It is played in *beats*, each a round of questions to all tables at once.

use rand::RngExt;
use sim_core::{
    AgentId, Cause, Change, Edit, Event, EventKindId, Outcome, Question, StatId, Tick, TickError,
};
use smallvec::SmallVec;

use super::deduction::DeducedValues;
use super::table::GameTable;
use super::{AT_TABLE, Game};
use crate::compile::Compiler;
use crate::config::{GameStepConfig, Text};
use crate::decision::question::{QuestionBuilder, QuestionRole};
use crate::decision::speech::ConversationTurn;
use crate::expr::{EvalError, Expr, ExprContext, Scope};
use crate::runtime::{Effects, EvalContext, gather, note};

const MAX_TURNS: u32 = 32;

enum TurnOrder {
    /// Everyone at once, about the next player.
    Together,
    /// One seat at a time, about whoever went last.
    InTurn,
    /// Everyone at once, about each of the others for whom this holds.
    Each(Expr),
}

pub(super) struct GameStep {
    asker: QuestionBuilder,
    /// A player's pick or, in a choice among people, how often they were picked.
    note: StatId,
    manner: TurnOrder,
    among: Option<Expr>,
    elects: Option<(StatId, EventKindId)>,
    turns: u32,
    /// Each option's index among all the world's moves.
    moves: Vec<Option<usize>>,
    is_talk: bool,
    then: Effects,
    event: EventKindId,
}

#[derive(Clone, Copy)]
struct StepRound {
    turn: u32,
    /// The seat whose turn it is, or how many seats away the other is.
    slot: usize,
    /// For its dice. No two beats of a step in one tick have the same.
    number: u32,
    left: u32,
}

/// A player, with all that their scopes are made from.
struct PlayerView<'a> {
    table: &'a GameTable,
    seat: usize,
    turn: u32,
    /// By seat, if the game has a deduction.
    deduced: SmallVec<[DeducedValues; 5]>,
}

impl PlayerView<'_> {
    fn scope<'a>(&'a self, moment: &'a EvalContext<'_>, other: AgentId) -> Scope<'a> {
        let GameTable { players, talk, .. } = self.table;
        let mut scope = moment.scope(players[self.seat]).with(other);
        let deduced = self.deduced.iter().zip(players).find(|it| *it.1 == other);
        (scope.turn, scope.heard) = (self.turn, talk.last.and_then(|last| last.1));
        scope.local = deduced.map_or(&[], |it| it.0);
        scope
    }
}

impl GameStep {
    pub(super) fn compile(
        c: &mut Compiler<'_>,
        (game, more): (&Text, ExprContext),
        name: &Text,
        file: &GameStepConfig,
    ) -> Self {
        let among_people = file.among.is_some();
        if !among_people {
            c.refuse_misplaced(file.elects.as_ref(), "in a game's step that has `among`");
        }
        if among_people || file.is_in_turn() {
            let belongs = "in a game's step that has neither `among` nor `in_turn`";
            c.refuse_misplaced(file.each.as_ref(), belongs);
        }
        let role = QuestionRole::Play { extra: more, among_people };
        let context = role.context();
        let position = |name: &String| c.moves.iter().position(|known| known == name);
        let moves = file.keys().option_names().iter().map(position).collect();
        file.name.iter().for_each(|its| c.check_name(its));
        Self {
            moves,
            asker: QuestionBuilder::compile(
                c,
                file.name.as_ref().unwrap_or(name),
                &file.keys(),
                role,
            ),
            note: c.stat(&format!("{game}.{name}")),
            manner: match &file.each {
                Some(code) => TurnOrder::Each(c.condition(code, context)),
                None if file.is_in_turn() => TurnOrder::InTurn,
                None => TurnOrder::Together,
            },
            among: file.among.as_ref().map(|code| c.condition(code, context)),
            elects: (file.elects.as_ref())
                .map(|it| (c.stat(&format!("{game}.{it}")), c.event_kind(it.get_ref()))),
            turns: c.count_or(&file.turns, 1, 1..=MAX_TURNS),
            is_talk: file.is_in_turn() || file.scene.is_some(),
            then: Effects::compile(c, &file.then, AT_TABLE),
            event: c.event_kind(game.get_ref()),
        }
    }

    /// Those that start afresh in each round.
    pub(super) fn notes(&self) -> impl Iterator<Item = StatId> {
        [self.note].into_iter().chain(self.elects.map(|it| it.0))
    }

    /// `round` counts from 0. Only `tables` whose game is not over may be given.
    pub(super) fn play(
        &self,
        game: &Game,
        tick: &mut Tick<'_>,
        round: u32,
        tables: &mut [GameTable],
    ) -> Result<(), TickError> {
        let slots = match self.manner {
            TurnOrder::Together => 1..2,
            TurnOrder::InTurn => 0..game.roles.len(),
            TurnOrder::Each(_) => 1..game.roles.len(),
        };
        let count = self.turns * slots.len() as u32;
        let beats = (0..self.turns).flat_map(|turn| slots.clone().map(move |slot| (turn, slot)));
        for ((turn, slot), at) in beats.zip(0..) {
            let beat = StepRound { turn, slot, number: round * count + at, left: count - at - 1 };
            self.beat(game, tick, beat, tables)?;
        }
        let moment = EvalContext::of(tick, self.asker.purpose.and("then")).round(round);
        if let Some(elects) = self.elects {
            let elected = tables.iter().filter_map(|table| self.elect(&moment, table));
            let elected: Vec<AgentId> = elected.collect();
            tick.apply(elected.into_iter().flat_map(|agent| {
                [note(agent, elects.0, 1.0), Change::Event(Event::of(elects.1, agent))]
            }));
            game.add_up(tick, tables.iter())?;
        }
        if !self.then.0.is_empty() {
            let moment = EvalContext::of(tick, self.asker.purpose.and("then")).round(round);
            let mut queue: Vec<&GameTable> = tables.iter().collect();
            moment.queue(self.then.are_contested(), &mut queue, |table| table.players[0]);
            let changes = gather(queue.len(), |index, out| {
                queue[index].scopes(&moment).try_for_each(|(_, mut scope)| {
                    self.then.changes(&mut scope, Cause::of(self.event), None, out)
                })
            })?;
            tick.apply(changes);
            game.add_up(tick, tables.iter())?;
        }
        Ok(game.observe(tick, tables)?)
    }

    fn elect(&self, moment: &EvalContext<'_>, table: &GameTable) -> Option<AgentId> {
        let votes = |agent| moment.society.stats(agent)[self.note.index()] as u32;
        let lots = EvalContext {
            rng_key: moment.rng_key.other(moment.society.key(table.players[0])),
            ..*moment
        };
        let picked = table.players.iter().copied().filter(|&agent| votes(agent) > 0);
        picked.max_by_key(|&agent| (votes(agent), lots.stream(agent).random::<u64>()))
    }

    fn beat(
        &self,
        game: &Game,
        tick: &mut Tick<'_>,
        beat: StepRound,
        tables: &mut [GameTable],
    ) -> Result<(), TickError> {
        let asker = &self.asker;
        let moment = EvalContext::of(tick, asker.purpose.and("when")).round(beat.number);
        let asked = gather(tables.len(), |index, out| {
            let table = &tables[index];
            let seats = match self.manner {
                _ if table.is_over => 0..0,
                TurnOrder::InTurn => beat.slot..beat.slot + 1,
                _ => 0..table.players.len(),
            };
            for seat in seats {
                let player = game.player(&moment, table, seat, beat)?;
                if let Some(mut question) = self.question(&moment, &player, beat)? {
                    let words = table.talk.latest(game.hears);
                    question.situations.iter_mut().for_each(|it| it.words.clone_from(&words));
                    out.push(((index, seat), Question { seat: table.seat(seat), ..question }));
                }
            }
            Ok(())
        })?;
        let (places, questions): (Vec<(usize, usize)>, _) = asked.into_iter().unzip();
        let outcomes = tick.choose(asker.view.id, beat.number, questions)?;
        let turn = |&(index, _): &(usize, usize)| {
            let talk = self.is_talk.then_some(&mut tables[index].talk)?;
            let conversation = *talk.conversation.get_or_insert_with(|| tick.new_conversation());
            talk.turns += 1;
            Some(ConversationTurn { conversation, number: talk.turns - 1, left: beat.left })
        };
        let turns: Vec<_> = places.iter().map(turn).collect();
        let lines = asker.say(tick, beat.number, &outcomes, &turns)?;

        let moment = EvalContext::of(tick, asker.purpose).round(beat.number);
        let changes = gather(outcomes.len(), |at, out| {
            let player = game.player(&moment, &tables[places[at].0], places[at].1, beat)?;
            self.changes(&moment, &player, &outcomes[at], lines[at].as_ref(), out)
        })?;
        let changes = moment.fairly(asker.is_contested(), changes);
        tick.apply(changes);
        for ((&(index, _), outcome), line) in places.iter().zip(&outcomes).zip(lines) {
            let GameTable { is_over, talk, .. } = &mut tables[index];
            *is_over |= asker.ends(outcome);
            talk.has_gap |= asker.is_spoken(outcome) && line.is_none();
            talk.lines.extend(line.map(|line| (outcome.agent, line)));
            if let TurnOrder::InTurn = self.manner {
                talk.last = Some((outcome.agent, self.moves[outcome.option]));
            }
        }
        let changed = places.chunk_by(|a, b| a.0 == b.0).map(|same| &tables[same[0].0]);
        Ok(game.add_up(tick, changed)?)
    }

    fn question(
        &self,
        moment: &EvalContext<'_>,
        player: &PlayerView<'_>,
        beat: StepRound,
    ) -> Result<Option<Question>, EvalError> {
        let (PlayerView { table, seat, .. }, players) = (player, &player.table.players);
        let other = match (&self.manner, table.talk.last) {
            (TurnOrder::InTurn, Some((last, _))) if last != players[*seat] => last,
            (TurnOrder::InTurn, _) => table.next(*seat),
            _ => players[(seat + beat.slot) % players.len()],
        };
        let scope = &mut player.scope(moment, other);
        let is_about_them = match &self.manner {
            TurnOrder::Each(condition) => condition.holds(scope)?,
            _ => true,
        };
        if !(is_about_them && self.asker.when.holds(scope)?) {
            return Ok(None);
        }
        let Some(among) = &self.among else { return self.asker.question(scope).map(Some) };
        let mut candidates = Vec::new();
        for &other in players {
            let mut scope = player.scope(moment, other);
            candidates.extend(among.holds(&mut scope)?.then_some(scope));
        }
        self.asker.pick(scope, candidates)
    }

    fn changes(
        &self,
        moment: &EvalContext<'_>,
        player: &PlayerView<'_>,
        outcome: &Outcome,
        line: Option<&std::sync::Arc<str>>,
        out: &mut Vec<Change>,
    ) -> Result<(), EvalError> {
        let (me, other) = (outcome.agent, outcome.other.unwrap_or(outcome.agent));
        self.asker.changes(&mut player.scope(moment, other), outcome, line, out)?;
        out.push(match self.among {
            Some(_) => Change::Stat { agent: other, stat: self.note, edit: Edit::Add(1.0) },
            None => note(me, self.note, outcome.option as f64 + 1.0),
        });
        if self.asker.has_audience() {
            for &listener in player.table.players.iter().filter(|&&it| it != me) {
                let mut scope = player.scope(moment, listener);
                scope.picked = Some(other);
                self.asker.overheard(&mut scope, outcome, line, out)?;
            }
        }
        Ok(())
    }
}

impl Game {
    fn player<'a>(
        &self,
        moment: &EvalContext<'_>,
        table: &'a GameTable,
        seat: usize,
        StepRound { turn, .. }: StepRound,
    ) -> Result<PlayerView<'a>, EvalError> {
        let deduced = self.deduction.as_ref().map(|it| it.of(moment, table, seat)).transpose()?;
        Ok(PlayerView { table, seat, turn, deduced: deduced.unwrap_or_default() })
    }
}
