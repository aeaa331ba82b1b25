//! Evaluates the numbers that a question's sentences show.

use sim_core::{NumberId, NumberValues, QuestionKind, Situation, SlotFiller};

use crate::expr::{EvalError, Expr, Scope};

/// Evaluates the `numbers` of a `kind` of question, in a situation whose cues are known. A number
/// whose expression fails has no value, and is passed to `on_error`.
pub(crate) fn evaluate<'a>(
    numbers: impl IntoIterator<Item = (NumberId, &'a Expr)>,
    kind: &QuestionKind,
    situation: &Situation,
    scope: &mut Scope<'_>,
    mut on_error: impl FnMut(NumberId, EvalError),
) -> NumberValues {
    let society = scope.society;
    let catalog = society.catalog;
    let value = |(id, expr): (NumberId, &Expr)| {
        let value = expr.shown_value(scope).map_err(|error| on_error(id, error)).ok()??;
        Some((id, catalog.numbers[id.index()].shown(value)?))
    };
    let values = numbers.into_iter().filter_map(value).collect();
    let other = situation.other.map(|other| society.persona(other));
    SlotFiller::new(catalog, society.persona(scope.me()), other, NumberValues::NONE).number_values(
        kind,
        &situation.cues,
        values,
    )
}
