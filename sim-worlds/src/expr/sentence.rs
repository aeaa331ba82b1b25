//! Parses sentences with slots, such as `I dislike {other.first_name}.`

use sim_core::{Attribute, SlotField, SlotOwner, Template, TemplatePiece};
use sim_import::wording::unknown;

use super::SyntaxError;
use super::context::ExprContext;
use super::names::SymbolTable;

/// Parses a sentence into a template. A slot that names a parameter is filled at once.
pub(crate) fn parse_sentence(
    text: &str,
    attributes: &[Attribute],
    known: &SymbolTable,
    context: ExprContext,
) -> Result<Template, SyntaxError> {
    let mut pieces = Vec::new();
    let mut position = 0;
    while let Some(open) = text[position..].find(['{', '}']).map(|found| position + found) {
        let rest = &text[open..];
        if rest.starts_with("{{") || rest.starts_with("}}") {
            pieces.push(TemplatePiece::Text(text[position..=open].into()));
            position = open + 2;
            continue;
        }
        let Some(length) = rest.find('}').filter(|&length| length > 0) else {
            return SyntaxError::at(
                open..open + 1,
                "this brace has no partner; double it to keep it as text",
            );
        };
        let slot = rest[1..length].trim();
        let span = open..open + length + 1;
        if let Some(value) = known.param(slot) {
            pieces.push(TemplatePiece::Text(format!("{}{value}", &text[position..open])));
            position = span.end;
            continue;
        }
        let (who, name) = slot
            .strip_prefix("other.")
            .map_or((SlotOwner::Me, slot), |name| (SlotOwner::Other, name));
        let names = attributes.iter().map(|attribute| attribute.name.as_str());
        let field = match (name, names.clone().position(|known| known == name)) {
            ("name", _) => SlotField::Name,
            ("first_name", _) => SlotField::FirstName,
            (_, Some(index)) => {
                known.mark_used(name);
                SlotField::Attribute(index.into())
            }
            ("other", _) => {
                return SyntaxError::at(span, "write `{other.name}` or `{other.first_name}`");
            }
            _ if known.later_stats.iter().any(|stat| stat == name)
                || name.starts_with("stocks.") =>
            {
                let message = format!(
                    "a sentence cannot show `{name}`, which the student would not see; write a cue for each level that matters"
                );
                return SyntaxError::at(span, message);
            }
            _ => {
                return SyntaxError::at(
                    span,
                    unknown(
                        "attribute",
                        name,
                        names.chain(["name", "first_name"]).chain(known.params()),
                    ),
                );
            }
        };
        if let Some(reason) = context.lacks(ExprContext::OTHER).filter(|_| who == SlotOwner::Other)
        {
            return SyntaxError::at(span, format!("`{slot}` {reason}"));
        }
        pieces.extend([
            TemplatePiece::Text(text[position..open].into()),
            TemplatePiece::Slot(who, field),
        ]);
        position = span.end;
    }
    pieces.push(TemplatePiece::Text(text[position..].into()));
    Ok(Template(pieces))
}
