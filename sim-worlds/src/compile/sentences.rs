//! Compiles sentences, and adds the numbers that they show to the catalog.

use sim_core::{CueId, NumberId, ShownNumber, Template, TemplatePiece};

use super::compiler::{Compiler, MAX_ENTRIES};
use crate::config::{Span, Text};
use crate::expr::{Expr, ExprContext, SentencePiece, parse_sentence};

impl Compiler<'_> {
    /// Compiles a sentence, whose slots may show people and numbers.
    pub(crate) fn sentence(&mut self, text: &Text, context: ExprContext) -> Template {
        self.template(text, context, None)
    }

    /// Compiles a text that asks something of the model. Its last sentence is kept even if a number
    /// in it has no value.
    pub(crate) fn request_sentence(&mut self, text: &Text, context: ExprContext) -> Template {
        let mut template = self.sentence(text, context);
        for piece in template.last_sentence_mut() {
            if let TemplatePiece::Number(id) = piece {
                let number =
                    ShownNumber { is_needed: true, ..self.catalog.numbers[id.index()].clone() };
                let value = self.number_expressions[id.index()].clone();
                *id = self.add_number(number, value, text.span()).unwrap_or(*id);
            }
        }
        template
    }

    /// Compiles a sentence that cannot show a number. `reason` ends the message that refuses one.
    pub(crate) fn sentence_without_numbers(
        &mut self,
        text: &Text,
        context: ExprContext,
        reason: &str,
    ) -> Template {
        // Any number is parsed, so that it is refused for the real reason.
        self.template(text, context | ExprContext::STATE, Some(reason))
    }

    /// Compiles a sentence that is the same for every agent.
    pub(crate) fn plain_text(&mut self, text: &Text) -> String {
        let reason = "this text never changes during a run; show it in an `ask` or a cue";
        let template = self.sentence_without_numbers(text, ExprContext::OTHER, reason);
        let message = "this is the same for every agent, so only a parameter can fill a slot";
        self.diagnostics.require(template.slots().next().is_none(), text.span(), message);
        template.words().trim().into()
    }

    /// Returns the context that a sentence's slots need.
    pub(crate) fn sentence_needs(&self, template: &Template) -> ExprContext {
        let numbers = template.numbers().map(|id| self.number_expressions[id.index()].needs());
        let other = template.mentions_other().then_some(ExprContext::OTHER);
        let agent = template.slots().next().map(|_| ExprContext::AGENT);
        numbers.chain(other).chain(agent).fold(ExprContext::NONE, ExprContext::and)
    }

    /// Returns the context that a cue's condition and its sentence need.
    pub(crate) fn cue_needs(&self, cue: CueId) -> ExprContext {
        self.cue_conditions[cue.index()].needs()
            | self.sentence_needs(&self.catalog.cues[cue.index()].text)
    }

    /// Compiles a sentence. If there is a `refusal`, each number is an error with that reason.
    fn template(&mut self, text: &Text, context: ExprContext, refusal: Option<&str>) -> Template {
        let written = text.get_ref();
        let place = self.diagnostics.place(&text.span());
        let pieces = parse_sentence(written, &self.catalog.attributes, &self.names, context, place);
        let pieces = self.report_syntax_error(pieces, text.span(), written).unwrap_or_default();
        let piece = |piece| match piece {
            SentencePiece::Ready(piece) => Some(piece),
            SentencePiece::Number { source, span, value, format, labels } => {
                let span = self.diagnostics.within(text.span(), written, span);
                if let Some(reason) = refusal {
                    let message = format!("`{source}` cannot be shown here, since {reason}");
                    self.diagnostics.error(span, message);
                    return Some(TemplatePiece::Text(source.into()));
                }
                let attributes = value.attributes();
                let number = ShownNumber {
                    source: source.into(),
                    format,
                    labels,
                    attributes,
                    is_needed: false,
                };
                self.add_number(number, value, span).map(TemplatePiece::Number)
            }
        };
        Template(pieces.into_iter().filter_map(piece).collect())
    }

    /// Returns the id of a number, and adds the number if it is new.
    fn add_number(&mut self, number: ShownNumber, value: Expr, span: Span) -> Option<NumberId> {
        let numbers = &mut self.catalog.numbers;
        if let Some(index) = numbers.iter().position(|known| *known == number) {
            return Some(index.into());
        }
        let message =
            format!("a world's sentences may show at most {MAX_ENTRIES} different numbers");
        self.diagnostics.require(numbers.len() < MAX_ENTRIES, span, message).then(|| {
            numbers.push(number);
            self.number_expressions.push(value);
            (numbers.len() - 1).into()
        })
    }
}
