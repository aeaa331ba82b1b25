//! `[conversations]`: people take turns to choose a move, and the mind may voice it.

use std::sync::Arc;

use sim_core::{
    AgentId, ConversationId, Line, LineRequest, Outcome, SpokenTurn, Tick, TickError, Utterance,
};
use sim_import::wording::find;
use smallvec::SmallVec;

use crate::compile::Compiler;
use crate::config::{ConversationConfig, Named, Text};
use crate::decision::question::{QuestionBuilder, QuestionRole};
use crate::expr::Scope;
use crate::runtime::{EvalContext, gather};

const MAX_TURNS: u32 = 32;

/// Two or more people, in the order that they speak.
pub(crate) type Speakers = SmallVec<[AgentId; 2]>;

/// A world's conversations. Several blocks may hold the same one, and then share its student.
pub(crate) struct Conversations<'a> {
    files: &'a Named<ConversationConfig>,
    /// Each as last handed out.
    held: Vec<Option<Conversation>>,
}

impl<'a> Conversations<'a> {
    pub(crate) fn new(compiler: &mut Compiler<'_>, files: &'a Named<ConversationConfig>) -> Self {
        compiler.entries(files);
        Self { files, held: vec![None; files.len()] }
    }

    pub(crate) fn hold(
        &mut self,
        compiler: &mut Compiler<'_>,
        name: &Text,
    ) -> Option<Conversation> {
        let found =
            find("conversation", name.get_ref(), self.files.keys().map(|key| &**key.get_ref()));
        let index =
            found.map_err(|problem| compiler.diagnostics.error(name.span(), problem)).ok()?;
        let (name, file) = self.files.get_index(index)?;
        let next = match self.held[index].take() {
            Some(last) => Conversation { first_round: last.first_round + MAX_TURNS, ..last },
            None => Conversation::compile(compiler, name, file),
        };
        Some(self.held[index].insert(next).clone())
    }

    pub(crate) fn finish(self, compiler: &mut Compiler<'_>) {
        for (name, held) in self.files.keys().zip(self.held) {
            let message = format!("no encounter or gathering has `talk = \"{name}\"`");
            compiler.diagnostics.require(held.is_some(), name.span(), message);
        }
    }
}

#[derive(Clone)]
pub(crate) struct Conversation {
    asker: Arc<QuestionBuilder>,
    turns: u32,
    /// Each block that holds it has rounds, and so dice, of its own.
    first_round: u32,
    /// Each option's index among all the world's moves.
    moves: Vec<Option<usize>>,
    has_voice: bool,
    is_contested: bool,
}

/// A conversation under way.
struct OpenConversation {
    id: ConversationId,
    party: Speakers,
    heard: Option<usize>,
    /// `None` once a turn has gone unvoiced: a later line would have nothing to answer.
    said: Option<Vec<SpokenTurn>>,
}

impl OpenConversation {
    /// Whose turn it is, and whom they address: the last to speak, or at first the next.
    #[inline]
    fn pair(&self, turn: u32) -> [AgentId; 2] {
        [turn, turn.checked_sub(1).unwrap_or(1)]
            .map(|at| self.party[at as usize % self.party.len()])
    }

    #[inline]
    fn scope<'a>(&self, moment: &'a EvalContext<'_>, turn: u32, other: AgentId) -> Scope<'a> {
        let mut scope = moment.scope(self.pair(turn)[0]).with(other);
        (scope.turn, scope.heard) = (turn, self.heard);
        scope
    }

    #[inline]
    fn address<'a>(&self, moment: &'a EvalContext<'_>, turn: u32) -> Scope<'a> {
        self.scope(moment, turn, self.pair(turn)[1])
    }
}

impl Conversation {
    fn compile(compiler: &mut Compiler<'_>, name: &Text, file: &ConversationConfig) -> Self {
        let position = |name: &String| compiler.moves.iter().position(|known| known == name);
        let moves = file.keys().option_names().iter().map(position).collect();
        let asker =
            Arc::new(QuestionBuilder::compile(compiler, name, &file.keys(), QuestionRole::Talk));
        Self {
            moves,
            is_contested: asker.is_contested(),
            asker,
            turns: compiler.count_or(&file.turns, 4, 1..=MAX_TURNS),
            first_round: 0,
            has_voice: file.scene.is_some(),
        }
    }

    pub(crate) fn run(&self, tick: &mut Tick<'_>, parties: Vec<Speakers>) -> Result<(), TickError> {
        let asker = &self.asker;
        let start = |party| OpenConversation {
            id: tick.new_conversation(),
            party,
            heard: None,
            said: self.has_voice.then(Vec::new),
        };
        let mut open: Vec<OpenConversation> = parties.into_iter().map(start).collect();
        for turn in 0..self.turns {
            let moment = &EvalContext::of(tick, asker.purpose).round(self.first_round + turn);
            let questions = gather(open.len(), |index, out| {
                out.push(asker.question(&mut open[index].address(moment, turn))?);
                Ok(())
            })?;
            let outcomes =
                tick.choose(asker.view.id, self.first_round + turn, questions.joined())?;
            let lines = self.voice(tick, turn, &open, &outcomes)?;

            let moment = &EvalContext::of(tick, asker.purpose).round(self.first_round + turn);
            let changes = gather(open.len(), |index, out| {
                let quote = lines[index].as_ref().map(|line| &line.text);
                let (talk, outcome) = (&open[index], &outcomes[index]);
                asker.changes(&mut talk.address(moment, turn), outcome, quote, out)?;
                let mut bystanders = talk.party.iter().filter(|it| !talk.pair(turn).contains(it));
                bystanders.try_for_each(|&it| {
                    asker.overheard(&mut talk.scope(moment, turn, it), outcome, quote, out)
                })
            })?;
            let changes = moment.fairly(self.is_contested, changes);
            tick.apply(changes);

            for ((talk, outcome), line) in open.iter_mut().zip(&outcomes).zip(lines) {
                let ([speaker, listener], option) = (talk.pair(turn), outcome.option);
                talk.said = talk.said.take().zip(line.as_ref()).map(|(mut said, line)| {
                    said.push(SpokenTurn { speaker, option, text: line.text.clone() });
                    said
                });
                talk.heard = self.moves[option];

                tick.log_utterance(Utterance {
                    conversation: talk.id,
                    turn,
                    speaker: Some(speaker),
                    listener: Some(listener),
                    question: asker.view.id,
                    option,
                    decision: Some(outcome.decision),
                    line,
                });
            }
            let mut outcomes = outcomes.iter();
            open.retain(|_| outcomes.next().is_some_and(|outcome| !asker.ends(outcome)));
        }
        Ok(())
    }

    /// The line, if any, for each conversation's latest move.
    fn voice(
        &self,
        tick: &mut Tick<'_>,
        turn: u32,
        open: &[OpenConversation],
        outcomes: &[Outcome],
    ) -> Result<Vec<Option<Line>>, TickError> {
        let moment = &EvalContext::of(tick, self.asker.purpose).round(self.first_round + turn);
        let requests = gather(open.len(), |index, out| {
            let (talk, outcome) = (&open[index], &outcomes[index]);
            if let Some(said) = &talk.said {
                out.push(LineRequest {
                    agent: outcome.agent,
                    is_narrator: false,
                    situation: self.asker.view.situation(&mut talk.address(moment, turn))?,
                    conversation: talk.id,
                    decision: Some(outcome.decision),
                    option: outcome.option,
                    said: said.clone(),
                    turns_left: if self.asker.ends(outcome) { 0 } else { self.turns - turn - 1 },
                });
            }
            Ok(())
        })?;
        let mut lines = tick
            .speak(self.asker.view.id, self.first_round + turn, &requests.joined())?
            .into_iter();
        Ok(open.iter().map(|talk| talk.said.as_ref().and_then(|_| lines.next()?)).collect())
    }
}
