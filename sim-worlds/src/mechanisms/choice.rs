//! `[choices]`: a question that each agent answers by itself.

use sim_core::{Change, Line, LineRequest, Mechanism, Outcome, Tick, TickError, Utterance};

use crate::compile::Compiler;
use crate::config::{ChoiceConfig, CompanionKind, Named, Text};
use crate::decision::question::{QuestionBuilder, QuestionRole};
use crate::runtime::{EvalContext, Schedule, companions, gather};

/// Makes the choices' names known. They take the first question ids, so compile them first.
pub(crate) fn declare(compiler: &mut Compiler<'_>, choices: &Named<ChoiceConfig>) {
    for (id, (name, choice)) in compiler.entries(choices).into_iter().enumerate() {
        compiler.claim(name);
        compiler.names.add_choice(name.get_ref(), id.into(), &choice.keys().option_names());
    }
}

pub(crate) struct SoloChoice {
    asker: QuestionBuilder,
    schedule: Schedule,
    company: Option<CompanionKind>,
}

impl SoloChoice {
    pub(crate) fn compile(compiler: &mut Compiler<'_>, name: &Text, file: &ChoiceConfig) -> Self {
        let has_companion = file.with.is_some();
        if !has_companion {
            compiler.refuse_misplaced(file.linked.as_ref(), "in a question about another person");
        }
        let role = QuestionRole::Solo { has_companion };
        Self {
            asker: QuestionBuilder::compile(compiler, name, &file.keys(), role),
            schedule: Schedule::compile(compiler, &file.every, &file.on),
            company: companions::compile(compiler, &file.with),
        }
    }

    /// Each outcome in the model's words, where it has any. A choice with no `scene` has no list.
    fn voice(
        &self,
        tick: &mut Tick<'_>,
        outcomes: &[Outcome],
    ) -> Result<Vec<Option<Line>>, TickError> {
        let question = self.asker.view.id;
        if tick.society().catalog().question(question).voice.is_none() {
            return Ok(Vec::new());
        }
        let ids: Vec<_> = outcomes.iter().map(|_| tick.new_conversation()).collect();
        let moment = EvalContext::of(tick, self.asker.purpose);
        let requests = gather(outcomes.len(), |index, out| {
            let Outcome { agent, decision, option, .. } = outcomes[index];
            out.push(LineRequest {
                agent,
                is_narrator: false,
                situation: self.asker.view.situation(&mut moment.scope_of(&outcomes[index]))?,
                conversation: ids[index],
                decision: Some(decision),
                option,
                said: Vec::new(),
                turns_left: 0,
            });
            Ok(())
        })?
        .joined();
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
        let (asker, question) = (&self.asker, self.asker.view.id);
        let (moment, rng_key) = (
            EvalContext::of(tick, asker.purpose.and("when")),
            tick.rng_key(asker.purpose.and("with")),
        );
        let questions = moment.for_everyone_with(self.company, rng_key, |scope, out| {
            if asker.when.holds(scope)? {
                out.push(asker.question(scope)?);
            }
            Ok(())
        })?;
        let outcomes = tick.choose(question, 0, questions.joined())?;
        let lines = self.voice(tick, &outcomes)?;

        let moment = EvalContext::of(tick, asker.purpose);
        let changes = gather(outcomes.len(), |index, out| {
            let quote = lines.get(index).and_then(|line| Some(&line.as_ref()?.text));
            asker.changes(&mut moment.scope_of(&outcomes[index]), &outcomes[index], quote, out)
        })?;
        let changes = moment.fairly(asker.is_contested(), changes);
        // Whoever was not asked holds to no option.
        let mut outcomes = outcomes.iter().peekable();
        let picks = moment.society.living().to_vec().into_iter().map(|agent| {
            let option = outcomes.next_if(|its| its.agent == agent).map(|its| its.option as u8);
            Change::Pick { agent, question, option }
        });
        tick.apply(picks.chain(changes));
        Ok(())
    }
}
