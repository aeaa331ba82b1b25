//! Parses sentences with slots, such as `I dislike {other.first_name}.` or `Ann has {metrics.poll:%}.`

use std::sync::Arc;

use sim_core::{Attribute, SlotField, SlotFormat, SlotOwner, TemplatePiece};
use sim_import::wording::{closest, unknown};

use super::context::ExprContext;
use super::names::SymbolTable;
use super::parser::ExprParser;
use super::{Expr, SyntaxError};
use crate::config::Span;

/// A piece of a parsed sentence. A number gets its id when it is added to the catalog.
pub(crate) enum SentencePiece<'a> {
    Ready(TemplatePiece),
    Number {
        source: &'a str,
        span: Span,
        value: Expr,
        format: SlotFormat,
        labels: Option<Arc<[String]>>,
    },
}

/// Parses a sentence that is written at `place`. A slot that is a parameter or a constant is filled
/// at once.
pub(crate) fn parse_sentence<'a>(
    text: &'a str,
    attributes: &[Attribute],
    known: &SymbolTable,
    context: ExprContext,
    place: Arc<str>,
) -> Result<Vec<SentencePiece<'a>>, SyntaxError> {
    let parser = SlotParser { attributes, known, context, place };
    let plain = |text: String| SentencePiece::Ready(TemplatePiece::Text(text));
    let mut pieces = Vec::new();
    let mut position = 0;
    while let Some(open) = text[position..].find(['{', '}']).map(|found| position + found) {
        let rest = &text[open..];
        if rest.starts_with("{{") || rest.starts_with("}}") {
            pieces.push(plain(text[position..=open].into()));
            position = open + 2;
            continue;
        }
        let Some(length) = rest.find('}').filter(|&length| length > 0) else {
            return SyntaxError::at(
                open..open + 1,
                "this brace has no partner; double it to keep it as text",
            );
        };
        let before = &text[position..open];
        position = open + length + 1;
        match parser.slot(&rest[1..length], open..position)? {
            SentencePiece::Ready(TemplatePiece::Text(value)) => {
                pieces.push(plain(format!("{before}{value}")));
            }
            slot => pieces.extend([plain(before.into()), slot]),
        }
    }
    pieces.push(plain(text[position..].into()));
    Ok(pieces)
}

struct SlotParser<'a> {
    attributes: &'a [Attribute],
    known: &'a SymbolTable,
    context: ExprContext,
    place: Arc<str>,
}

impl SlotParser<'_> {
    /// Parses what is `written` between two braces. `span` includes the braces.
    fn slot<'t>(&self, written: &'t str, span: Span) -> Result<SentencePiece<'t>, SyntaxError> {
        let slot = written.trim();
        if let Some(value) = self.known.param(slot) {
            return Ok(SentencePiece::Ready(TemplatePiece::Text(value.into())));
        }
        let (who, name) = slot
            .strip_prefix("other.")
            .map_or((SlotOwner::Me, slot), |name| (SlotOwner::Other, name));
        let names = self.attributes.iter().map(|attribute| attribute.name.as_str());
        let field = match (name, names.clone().position(|known| known == name)) {
            ("name", _) => SlotField::Name,
            ("first_name", _) => SlotField::FirstName,
            (_, Some(index)) => {
                self.known.mark_used(name);
                SlotField::Attribute(index.into())
            }
            ("other", _) => {
                return SyntaxError::at(span, "write `{other.name}` or `{other.first_name}`");
            }
            _ => {
                let fields = names.chain(["name", "first_name"]).chain(self.known.params());
                let is_word = name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
                let is_misspelt_field = is_word
                    && !self.known.defines(slot)
                    && (closest(name, fields.clone()).is_some() || !self.known.has_similar(name));
                return match is_misspelt_field {
                    true => SyntaxError::at(span, unknown("attribute", name, fields)),
                    false => self.number(written, span),
                };
            }
        };
        match self.context.lacks(ExprContext::OTHER).filter(|_| who == SlotOwner::Other) {
            Some(reason) => SyntaxError::at(span, format!("`{slot}` {reason}")),
            None => Ok(SentencePiece::Ready(TemplatePiece::Slot(who, field))),
        }
    }

    /// Parses an expression, and any format after it.
    fn number<'t>(&self, written: &'t str, span: Span) -> Result<SentencePiece<'t>, SyntaxError> {
        // A colon may also be within a quoted value.
        let parts = written.rsplit_once(':').filter(|(_, format)| !format.contains(['\'', '"']));
        let (code, format) = parts.unwrap_or((written, ""));
        let start = span.start + 1;
        let Some(format) = parse_format(format.trim()) else {
            let message = format!(
                "a number's format is `:.N` for N decimals, up to {}, or `:%` or `:.N%` for a percentage",
                SlotFormat::MAX_DECIMALS
            );
            return SyntaxError::at(start + code.len()..span.end - 1, message);
        };
        let place = self.place.clone();
        let (value, labels) = ExprParser::new(code, self.known, self.context, place)
            .and_then(|mut parser| parser.shown())
            .map_err(|SyntaxError { span, message }| SyntaxError {
                span: start + span.start..start + span.end,
                message,
            })?;
        Ok(match value.as_constant().and_then(|constant| format.round(constant)) {
            Some(constant) => SentencePiece::Ready(TemplatePiece::Text(format.text(constant))),
            None => SentencePiece::Number { source: written.trim(), span, value, format, labels },
        })
    }
}

fn parse_format(text: &str) -> Option<SlotFormat> {
    let decimals = |text: &str| {
        text.strip_prefix('.')?.parse().ok().filter(|&count| count <= SlotFormat::MAX_DECIMALS)
    };
    match text.strip_suffix('%') {
        None if text.is_empty() => Some(SlotFormat::Short),
        None => decimals(text).map(SlotFormat::Decimals),
        Some("") => Some(SlotFormat::Percent(0)),
        Some(rest) => decimals(rest).map(SlotFormat::Percent),
    }
}
