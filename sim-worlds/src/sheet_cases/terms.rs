//! Makes the terms of a fit from a table's columns.

use indexmap::IndexSet;
use sim_core::{AttributeKind, Catalog};

use super::columns::{BoundColumn, ColumnTarget, find_value};
use crate::expr::ExprType;

impl BoundColumn<'_> {
    /// Returns the expressions that stand for the column in a logit: a number as it is, a test for each
    /// value of a category, and a test for a gap.
    pub(super) fn terms(&self, catalog: &Catalog) -> Vec<String> {
        let Self { name, column, .. } = self;
        let has_gaps = match self.target {
            ColumnTarget::Attribute((_, id)) => catalog.attributes[id.index()].has_gaps,
            _ => false,
        };
        let tests = |values: IndexSet<String>| match values.len() {
            ..=AttributeKind::MAX_LEARNED_VALUES => values
                .iter()
                .filter_map(|value| Some(format!("{name} == {}", literal(value)?)))
                .collect(),
            _ => Vec::new(),
        };
        match &self.kind {
            Some(ExprType::OneOf(known)) if known.len() > AttributeKind::MAX_LEARNED_VALUES => {
                Vec::new()
            }
            Some(ExprType::OneOf(known)) => {
                let texts: IndexSet<_> = column.texts().flatten().collect();
                let mut found: Vec<_> =
                    texts.iter().filter_map(|text| find_value(known, text)).collect();
                found.sort_unstable();
                tests(found.into_iter().map(|index| known[index].clone()).collect())
            }
            _ if matches!(self.target, ColumnTarget::Parameter { is_text: true }) => {
                tests(column.texts().flatten().collect())
            }
            Some(ExprType::Truth) if has_gaps => {
                vec![format!("{name} == true"), format!("not known({name})")]
            }
            _ if has_gaps => {
                let numbers: Vec<f64> =
                    column.texts().flatten().filter_map(|text| text.parse().ok()).collect();
                let mean = numbers.iter().sum::<f64>() / numbers.len().max(1) as f64;
                let mean = format!("{mean:.2e}").parse().unwrap_or(mean);
                vec![format!("if(known({name}), {name}, {mean})"), format!("not known({name})")]
            }
            _ => vec![name.clone()],
        }
    }
}

/// Quotes a category's value. One that has both kinds of quotation mark cannot be written.
fn literal(value: &str) -> Option<String> {
    ['\'', '"']
        .into_iter()
        .find(|&mark| !value.contains(mark))
        .map(|mark| format!("{mark}{value}{mark}"))
}
