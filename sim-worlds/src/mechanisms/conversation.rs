//! `[conversations]`: people take turns to choose a move, and the mind may put it into words.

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
use crate::runtime::{EvalContext, parallel_collect};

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
    moves: Vec<Option<usize>>,
    has_voice: bool,
    is_contested: bool,
}

/// A conversation that is in progress.
struct OpenConversation {
    id: ConversationId,
    party: Speakers,
    heard: Option<usize>,
    /// The turns spoken so far. It is `None` once a turn has had no words, since a later line would
    /// have nothing to answer.
    said: Option<Vec<SpokenTurn>>,
}

impl OpenConversation {
    /// Returns the speaker of a turn and the listener. The listener is the previous speaker, or in
    /// the first turn the next one.
    #[inline]
    fn pair(&self, turn: u32) -> [AgentId; 2] {
        [turn, turn.checked_sub(1).unwrap_or(1)]
            .map(|index| self.party[index as usize % self.party.len()])
    }

    #[inline]
    fn scope<'a>(&self, context: &'a EvalContext<'_>, turn: u32, other: AgentId) -> Scope<'a> {
        let mut scope = context.scope(self.pair(turn)[0]).with(other);
        scope.turn = turn;
        scope.heard = self.heard;
        scope
    }

    /// Returns the speaker's scope, with the listener as the other.
    #[inline]
    fn speaker_scope<'a>(&self, context: &'a EvalContext<'_>, turn: u32) -> Scope<'a> {
        self.scope(context, turn, self.pair(turn)[1])
    }
}

impl Conversation {
    fn compile(compiler: &mut Compiler<'_>, name: &Text, config: &ConversationConfig) -> Self {
        let position = |name: &String| compiler.moves.iter().position(|known| known == name);
        let moves = config.keys().option_names().iter().map(position).collect();
        let builder =
            Arc::new(QuestionBuilder::compile(compiler, name, &config.keys(), QuestionRole::Talk));
        Self {
            moves,
            is_contested: builder.is_contested(),
            builder,
            turns: compiler.count_or(&config.turns, 4, 1..=MAX_TURNS),
            first_round: 0,
            has_voice: config.scene.is_some(),
        }
    }

    /// Holds one conversation for each party. All of them take each turn in the same round.
    pub(crate) fn run(&self, tick: &mut Tick<'_>, parties: Vec<Speakers>) -> Result<(), TickError> {
        let builder = &self.builder;
        let start = |party| OpenConversation {
            id: tick.new_conversation(),
            party,
            heard: None,
            said: self.has_voice.then(Vec::new),
        };
        let mut open: Vec<OpenConversation> = parties.into_iter().map(start).collect();
        for turn in 0..self.turns {
            let context = &EvalContext::new(tick, builder.domain).round(self.first_round + turn);
            let questions = parallel_collect(open.len(), |index, out| {
                out.push(builder.question(&mut open[index].speaker_scope(context, turn))?);
                Ok(())
            })?;
            let outcomes =
                tick.choose(builder.observation.id, self.first_round + turn, questions.into_vec())?;
            let lines = self.speak(tick, turn, &open, &outcomes)?;

            let context = &EvalContext::new(tick, builder.domain).round(self.first_round + turn);
            let changes = parallel_collect(open.len(), |index, out| {
                let quote = lines[index].as_ref().map(|line| &line.text);
                let talk = &open[index];
                let outcome = &outcomes[index];
                builder.changes(&mut talk.speaker_scope(context, turn), outcome, quote, out)?;
                let mut bystanders =
                    talk.party.iter().filter(|member| !talk.pair(turn).contains(member));
                bystanders.try_for_each(|&bystander| {
                    builder.bystander_changes(
                        &mut talk.scope(context, turn, bystander),
                        outcome,
                        quote,
                        out,
                    )
                })
            })?;
            let changes = context.in_fair_order(self.is_contested, changes);
            tick.apply(changes);

            for ((talk, outcome), line) in open.iter_mut().zip(&outcomes).zip(lines) {
                let [speaker, listener] = talk.pair(turn);
                let option = outcome.option;
                talk.said = talk.said.take().zip(line.as_ref()).map(|(mut said, line)| {
                    let number_values = tick
                        .situation(outcome)
                        .map(|seen| seen.number_values.clone())
                        .unwrap_or_default();
                    said.push(SpokenTurn {
                        speaker,
                        option,
                        text: line.text.clone(),
                        number_values,
                    });
                    said
                });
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
            let mut outcomes = outcomes.iter();
            open.retain(|_| outcomes.next().is_some_and(|outcome| !builder.ends(outcome)));
        }
        Ok(())
    }

    /// Returns the model's line, if there is one, for each conversation's latest move.
    fn speak(
        &self,
        tick: &mut Tick<'_>,
        turn: u32,
        open: &[OpenConversation],
        outcomes: &[Outcome],
    ) -> Result<Vec<Option<Line>>, TickError> {
        let context = &EvalContext::new(tick, self.builder.domain).round(self.first_round + turn);
        let requests = parallel_collect(open.len(), |index, out| {
            let talk = &open[index];
            let outcome = &outcomes[index];
            if let Some(said) = &talk.said {
                out.push(LineRequest {
                    agent: outcome.agent,
                    is_narrator: false,
                    situation: self
                        .builder
                        .observation
                        .situation(&mut talk.speaker_scope(context, turn))?,
                    conversation: talk.id,
                    decision: Some(outcome.decision),
                    option: outcome.option,
                    said: said.clone(),
                    turns_left: if self.builder.ends(outcome) { 0 } else { self.turns - turn - 1 },
                });
            }
            Ok(())
        })?;
        let mut lines = tick
            .speak(self.builder.observation.id, self.first_round + turn, &requests.into_vec())?
            .into_iter();
        Ok(open.iter().map(|talk| talk.said.as_ref().and_then(|_| lines.next()?)).collect())
    }
}
