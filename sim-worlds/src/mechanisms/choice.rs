//! `[choices]`: each agent answers a question by itself.

use sim_core::{Change, Line, LineRequest, Mechanism, Outcome, Tick, TickError, Utterance};

use crate::compile::Compiler;
use crate::config::{ChoiceConfig, CompanionKind, Named, Text};
use crate::decision::question::{QuestionBuilder, QuestionRole};
use crate::runtime::{EvalContext, Schedule, companions, parallel_collect};

/// Declares the choices' names. Choices take the first question ids, so they must be compiled
/// before any other question.
pub(crate) fn declare(compiler: &mut Compiler<'_>, choices: &Named<ChoiceConfig>) {
    for (id, (name, choice)) in compiler.entries(choices).into_iter().enumerate() {
        compiler.require_free_name(name);
        compiler.names.add_choice(name.get_ref(), id.into(), &choice.keys().option_names());
    }
}

pub(crate) struct SoloChoice {
    builder: QuestionBuilder,
    schedule: Schedule,
    companion_kind: Option<CompanionKind>,
}

impl SoloChoice {
    pub(crate) fn compile(compiler: &mut Compiler<'_>, name: &Text, config: &ChoiceConfig) -> Self {
        let has_companion = config.with.is_some();
        if !has_companion {
            compiler.refuse_misplaced(config.linked.as_ref(), "in a question about another person");
        }
        let role = QuestionRole::Solo { has_companion };
        Self {
            builder: QuestionBuilder::compile(compiler, name, &config.keys(), role),
            schedule: Schedule::compile(compiler, &config.every, &config.on),
            companion_kind: companions::compile(compiler, &config.with),
        }
    }

    /// Returns the model's words for each outcome, where there are any. The list is empty if the
    /// choice has no `scene`.
    fn speak(
        &self,
        tick: &mut Tick<'_>,
        outcomes: &[Outcome],
    ) -> Result<Vec<Option<Line>>, TickError> {
        let question = self.builder.observation.id;
        if tick.society().catalog().question(question).voice.is_none() {
            return Ok(Vec::new());
        }
        let conversations: Vec<_> = outcomes.iter().map(|_| tick.new_conversation()).collect();
        let context = EvalContext::new(tick, self.builder.domain);
        let requests = parallel_collect(outcomes.len(), |index, out| {
            let Outcome { agent, decision, option, .. } = outcomes[index];
            out.push(LineRequest {
                agent,
                is_narrator: false,
                situation: self
                    .builder
                    .observation
                    .situation(&mut context.scope_of(&outcomes[index]))?,
                conversation: conversations[index],
                decision: Some(decision),
                option,
                said: Vec::new(),
                turns_left: 0,
            });
            Ok(())
        })?
        .into_vec();
        let lines = tick.speak(question, 0, &requests)?;
        for (request, line) in requests.iter().zip(&lines) {
            tick.log_utterance(Utterance::monologue(question, request, line.clone()));
        }
        Ok(lines)
    }
}

impl Mechanism for SoloChoice {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        if !self.schedule.is_due(tick.now()) {
            return Ok(());
        }
        let builder = &self.builder;
        let question = self.builder.observation.id;
        let context = EvalContext::new(tick, builder.domain.and("when"));
        let rng_key = tick.rng_key(builder.domain.and("with"));
        let questions = context.for_everyone_with(self.companion_kind, rng_key, |scope, out| {
            if builder.when.holds(scope)? {
                out.push(builder.question(scope)?);
            }
            Ok(())
        })?;
        let outcomes = tick.choose(question, 0, questions.into_vec())?;
        let lines = self.speak(tick, &outcomes)?;

        let context = EvalContext::new(tick, builder.domain);
        let changes = parallel_collect(outcomes.len(), |index, out| {
            let quote = lines.get(index).and_then(|line| Some(&line.as_ref()?.text));
            builder.changes(&mut context.scope_of(&outcomes[index]), &outcomes[index], quote, out)
        })?;
        let changes = context.in_fair_order(builder.is_contested(), changes);
        // An agent who was not asked has its previous pick cleared.
        let mut outcomes = outcomes.iter().peekable();
        let picks = context.society.living().to_vec().into_iter().map(|agent| {
            let option = outcomes
                .next_if(|outcome| outcome.agent == agent)
                .map(|outcome| outcome.option as u8);
            Change::Pick { agent, question, option }
        });
        tick.apply(picks.chain(changes));
        Ok(())
    }
}
