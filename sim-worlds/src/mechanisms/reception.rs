//! A conversation's `hear`: the listener is asked how it takes each line that has words.

use std::sync::Arc;

use sim_core::{AgentId, OptionKind, Outcome, Tick, TickError};

use crate::compile::Compiler;
use crate::config::{ReceptionConfig, Text};
use crate::decision::question::{QuestionBuilder, QuestionRole};
use crate::expr::Scope;
use crate::runtime::{EvalContext, parallel_parts};

/// The lines that the question is calibrated on, unless the world gives its own.
const EXAMPLES: [&str; 12] = [
    "It is so good to see you, my friend.",
    "I suppose it will rain again tomorrow.",
    "Nobody wants to hear what you think.",
    "You did that really well, and I am proud of you.",
    "Have you heard what happened at the market?",
    "You are lazy, and you never get anything right.",
    "Let me know if I can do anything for you.",
    "I have a lot of work to finish this week.",
    "Go away, I am sick of the sight of you.",
    "That always makes me laugh!",
    "I have been worried about money lately.",
    "Well, I had better be going.",
];

/// One turn of a conversation that has words.
pub(super) struct HeardLine {
    pub(super) speaker: AgentId,
    pub(super) listener: AgentId,
    /// The move's index among all the world's moves.
    pub(super) heard: Option<u16>,
    pub(super) text: Arc<str>,
}

pub(super) struct Reception {
    builder: QuestionBuilder,
    examples: Vec<Arc<str>>,
}

impl Reception {
    pub(super) fn compile(
        compiler: &mut Compiler<'_>,
        conversation: &Text,
        config: &ReceptionConfig,
    ) -> Self {
        let name = format!("hear_{conversation}");
        let builder =
            QuestionBuilder::compile_step(compiler, &config.keys(), &name, QuestionRole::Talk);
        builder.mark_about_words(compiler);
        let examples = match &config.examples[..] {
            [] => EXAMPLES.map(Into::into).into(),
            own => own.iter().map(|text| compiler.plain_text(text).into()).collect(),
        };
        Self { builder, examples }
    }

    /// Returns the line that stands in for the model's in a pilot run.
    pub(super) fn example(&self, number: usize) -> Arc<str> {
        self.examples[number % self.examples.len()].clone()
    }

    /// Asks each line's listener, and applies the effects. `round` is that of the `turn`.
    pub(super) fn run(
        &self,
        tick: &mut Tick<'_>,
        turn: u32,
        round: u32,
        lines: &[HeardLine],
    ) -> Result<(), TickError> {
        fn scope<'a>(context: &'a EvalContext<'_>, turn: u32, line: &HeardLine) -> Scope<'a> {
            let mut scope = context.scope(line.listener).with(line.speaker);
            scope.turn = turn;
            scope.heard = [line.heard];
            scope
        }
        let builder = &self.builder;
        let context = EvalContext::new(tick, builder.domain.and("when")).round(round);
        let mut asked = Vec::new();
        let mut questions = Vec::new();
        for line in lines {
            let scope = &mut scope(&context, turn, line);
            if builder.when.holds(scope)? {
                let catalog = &context.society.catalog;
                let text = match catalog.is_external(line.speaker) {
                    true => without_answers(
                        &line.text,
                        &catalog.question(builder.observation.id).options,
                    ),
                    false => line.text.clone(),
                };
                questions.push(builder.question_about(scope, [(line.speaker, text)])?);
                asked.push(line);
            }
        }
        let outcomes: Vec<Outcome> = tick.choose(builder.observation.id, round, questions)?;
        let context = EvalContext::new(tick, builder.domain).round(round);
        let order = builder.fair_order(&context, &outcomes);
        let changes = parallel_parts(order.len(), |at, out| {
            let line = asked[order[at]];
            builder.changes(
                &mut scope(&context, turn, line),
                &outcomes[order[at]],
                Some(&line.text),
                out,
            )
        })?;
        tick.apply_lists(&changes);
        Ok(())
    }
}

/// Blanks each word of a line that is one of the listener's possible answers. A small model repeats a
/// word that it has just seen, so an external agent could otherwise dictate how it is received.
fn without_answers(line: &str, options: &[OptionKind]) -> Arc<str> {
    let is_break = |letter: char| !letter.is_alphanumeric();
    let blanked = line.split_inclusive(is_break).map(|piece| {
        let word = piece.trim_end_matches(is_break);
        match options.iter().any(|option| option.text.to_lowercase() == word.to_lowercase()) {
            true => format!("...{}", &piece[word.len()..]),
            false => piece.into(),
        }
    });
    blanked.collect::<String>().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_cannot_name_the_answer_to_it() {
        let options = [OptionKind { name: "welcome".into(), text: "happy".into(), base: 1.0 }];
        assert_eq!(&*without_answers("Unhappy? Say:HAPPY, now", &options), "Unhappy? Say:..., now");
    }
}
