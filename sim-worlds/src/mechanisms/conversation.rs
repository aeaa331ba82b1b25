//! `[conversations]`: people take turns to choose a move, and the mind may put it into words.

use std::sync::Arc;

use sim_core::{
    AgentId, Changes, ConversationId, Line, LineRequest, Outcome, SpokenTurn, Tick, TickError,
    Utterance,
};
use sim_import::wording::find;
use smallvec::SmallVec;

use super::reception::{HeardLine, Reception};
use crate::compile::Compiler;
use crate::config::{ConversationConfig, Named, Text};
use crate::decision::question::{QuestionBuilder, QuestionRole};
use crate::expr::EvalError;
use crate::runtime::{EvalContext, Person};

const MAX_TURNS: u32 = 32;

/// Two or more people, in the order that they speak.
pub(crate) type Speakers = SmallVec<[AgentId; 2]>;

/// A world's conversations. Several blocks may use the same one, and then they share its student.
pub(crate) struct Conversations<'a> {
    configs: &'a Named<ConversationConfig>,
    /// The copy of each conversation that was last handed to a block.
    last_used: Vec<Option<Conversation>>,
}

impl<'a> Conversations<'a> {
    pub(crate) fn new(compiler: &mut Compiler<'_>, configs: &'a Named<ConversationConfig>) -> Self {
        compiler.entries(configs);
        Self { configs, last_used: vec![None; configs.len()] }
    }

    /// Returns the named conversation for one more block, and compiles it on its first use.
    pub(crate) fn instantiate(
        &mut self,
        compiler: &mut Compiler<'_>,
        name: &Text,
    ) -> Option<Conversation> {
        let found =
            find("conversation", name.get_ref(), self.configs.keys().map(|key| &**key.get_ref()));
        let index =
            found.map_err(|problem| compiler.diagnostics.error(name.span(), problem)).ok()?;
        let (name, config) = self.configs.get_index(index)?;
        let next = match self.last_used[index].take() {
            Some(last) => Conversation { first_round: last.first_round + MAX_TURNS, ..last },
            None => Conversation::compile(compiler, name, config),
        };
        Some(self.last_used[index].insert(next).clone())
    }

    /// Reports each conversation that no block uses.
    pub(crate) fn finish(self, compiler: &mut Compiler<'_>) {
        for (name, last_used) in self.configs.keys().zip(self.last_used) {
            let message = format!("no encounter or gathering has `talk = \"{name}\"`");
            compiler.diagnostics.require(last_used.is_some(), name.span(), message);
        }
    }
}

#[derive(Clone)]
pub(crate) struct Conversation {
    builder: Arc<QuestionBuilder>,
    turns: u32,
    /// Each block that uses the conversation has its own range of rounds, and so its own random
    /// draws.
    first_round: u32,
    /// Each option's index among all the world's moves.
    moves: Vec<Option<u16>>,
    has_voice: bool,
    reception: Option<Arc<Reception>>,
}

/// A conversation that is in progress.
struct OpenConversation {
    id: ConversationId,
    party: Speakers,
    heard: Option<u16>,
    /// The turns spoken so far. It is `None` once a turn has had no words, since a later line would
    /// have nothing to answer. An external agent can always speak, so its conversations keep theirs.
    said: Option<Vec<SpokenTurn>>,
}

impl OpenConversation {
    /// Returns the speaker of a turn and the listener. The listener is the previous speaker, or in
    /// the first turn the next one.
    #[inline]
    fn pair(&self, turn: u32) -> [AgentId; 2] {
        [turn, turn.checked_sub(1).unwrap_or(1)]
            .map(|index| self.party[(index % self.party.len() as u32) as usize])
    }

    fn speaker_and_listener(&self, turn: u32) -> Person {
        let [speaker, listener] = self.pair(turn);
        (speaker, Some(listener))
    }
}

impl Conversation {
    fn compile(compiler: &mut Compiler<'_>, name: &Text, config: &ConversationConfig) -> Self {
        let position = |name: &String| {
            compiler.moves.iter().position(|known| known == name).map(|at| at as u16)
        };
        let moves = config.keys().option_names().iter().map(position).collect();
        let builder =
            Arc::new(QuestionBuilder::compile(compiler, name, &config.keys(), QuestionRole::Talk));
        let reception = config.hear.as_ref().map(|hear| {
            let message =
                "`hear` needs a `scene`, since it is asked only about lines that have words";
            compiler.diagnostics.require(config.scene.is_some(), hear.ask.span(), message);
            Arc::new(Reception::compile(compiler, name, hear))
        });
        Self {
            reception,
            moves,
            builder,
            turns: compiler.count_or(&config.turns, 4, 1..=MAX_TURNS),
            first_round: 0,
            has_voice: config.scene.is_some(),
        }
    }

    /// Holds one conversation for each party. All of them take each turn in the same round.
    pub(crate) fn run(&self, tick: &mut Tick<'_>, parties: Vec<Speakers>) -> Result<(), TickError> {
        let builder = &self.builder;
        let _span = builder.span();
        let has_voice = self.has_voice && tick.may_speak();
        let start = |party| OpenConversation {
            id: tick.new_conversation(),
            party,
            heard: None,
            said: has_voice.then(Vec::new),
        };
        let mut open: Vec<OpenConversation> = parties.into_iter().map(start).collect();
        for turn in 0..self.turns {
            let context = &EvalContext::new(tick, builder.domain).round(self.first_round + turn);
            let questions = builder.questions(
                context,
                open.len(),
                |index| open[index].speaker_and_listener(turn),
                |scope, first| {
                    scope.turn = turn;
                    scope
                        .lanes
                        .iter()
                        .for_each(|lane| scope.heard[lane] = open[first + lane].heard);
                },
            )?;
            let outcomes =
                tick.choose(builder.observation.id, self.first_round + turn, questions)?;
            let lines = self.speak(tick, turn, &open, &outcomes)?;
            let changes = self.changes(tick, turn, &open, &outcomes, &lines)?;
            tick.apply_lists(&changes);

            let mut heard = Vec::new();
            for ((talk, outcome), line) in open.iter_mut().zip(&outcomes).zip(lines) {
                let [speaker, listener] = talk.pair(turn);
                let option = outcome.option;
                if let Some((said, line)) = talk.said.as_mut().zip(line.as_ref()) {
                    let seen = tick.situation(outcome);
                    let number_values =
                        seen.map(|seen| seen.number_values.clone()).unwrap_or_default();
                    said.push(SpokenTurn {
                        speaker,
                        option,
                        text: line.text.clone(),
                        number_values,
                    });
                    heard.push(HeardLine {
                        speaker,
                        listener,
                        heard: self.moves[option],
                        text: line.text.clone(),
                    });
                } else {
                    talk.said.take_if(|_| {
                        !talk.party.iter().any(|&agent| tick.catalog().is_external(agent))
                    });
                }
                talk.heard = self.moves[option];

                tick.log_utterance(Utterance {
                    conversation: talk.id,
                    turn,
                    speaker: Some(speaker),
                    listener: Some(listener),
                    question: builder.observation.id,
                    option,
                    decision: Some(outcome.decision),
                    line,
                });
            }
            if let Some(reception) = &self.reception {
                if let Some(talk) = open.first().filter(|_| turn == 0 && tick.is_pilot()) {
                    let [speaker, listener] = talk.pair(turn);
                    let text =
                        reception.example((tick.now() + self.first_round / MAX_TURNS) as usize);
                    heard.push(HeardLine { speaker, listener, heard: talk.heard, text });
                }
                reception.run(tick, turn, self.first_round + turn, &heard)?;
            }
            let mut outcomes = outcomes.iter();
            open.retain(|_| outcomes.next().is_some_and(|outcome| !builder.ends(outcome)));
        }
        Ok(())
    }

    /// Returns the changes of each conversation's latest move, for its two people and any bystanders.
    fn changes(
        &self,
        tick: &Tick<'_>,
        turn: u32,
        open: &[OpenConversation],
        outcomes: &[Outcome],
        lines: &[Option<Line>],
    ) -> Result<Vec<Changes>, EvalError> {
        let builder = &self.builder;
        let context = &EvalContext::new(tick, builder.domain).round(self.first_round + turn);
        let order = builder.fair_order(context, outcomes);
        context.in_batches(
            order.len(),
            |at| open[order[at]].speaker_and_listener(turn),
            |scope, first, out| {
                let order = &order[first..];
                scope.turn = turn;
                scope.lanes.iter().for_each(|lane| scope.heard[lane] = open[order[lane]].heard);
                let picked = |lane: usize| {
                    (&outcomes[order[lane]], lines[order[lane]].as_ref().map(|line| &line.text))
                };
                let reach_bystanders = |lane: usize, out: &mut Changes| {
                    let talk = &open[order[lane]];
                    let (outcome, quote) = picked(lane);
                    let party = if talk.party.len() > 2 { &talk.party[..] } else { &[] };
                    party.iter().filter(|member| !talk.pair(turn).contains(member)).try_for_each(
                        |&bystander| {
                            let scope = &mut context.scope(outcome.agent).with(bystander);
                            scope.turn = turn;
                            scope.heard = [talk.heard];
                            builder.bystander_changes(scope, outcome, quote, out)
                        },
                    )
                };
                builder.changes_in(scope, picked, reach_bystanders, out)
            },
        )
    }

    /// Returns the model's line, if there is one, for each conversation's latest move.
    fn speak(
        &self,
        tick: &mut Tick<'_>,
        turn: u32,
        open: &[OpenConversation],
        outcomes: &[Outcome],
    ) -> Result<Vec<Option<Line>>, TickError> {
        let request = |(talk, outcome): (&OpenConversation, &Outcome)| {
            Some(LineRequest {
                said: talk.said.clone()?,
                decision: Some(outcome.decision),
                option: outcome.option,
                turns_left: if self.builder.ends(outcome) { 0 } else { self.turns - turn - 1 },
                ..LineRequest::new(outcome.agent, tick.situation(outcome)?.clone(), talk.id)
            })
        };
        let requests: Vec<_> = open.iter().zip(outcomes).filter_map(request).collect();
        let mut lines = tick
            .speak(self.builder.observation.id, self.first_round + turn, &requests)?
            .into_iter();
        Ok(open.iter().map(|talk| talk.said.as_ref().and_then(|_| lines.next()?)).collect())
    }
}
