//! Picks the terms of a question's fit.

use indexmap::{IndexMap, IndexSet};
use sim_worlds::SheetCases;

use super::questions::FittedQuestion;

/// Returns the attribute that holds an agent's lasting leaning in a question.
pub(super) fn leaning_name(question: &str) -> String {
    format!("{}_leaning", &question[..question.floor_char_boundary(56)])
}

/// Returns the terms that the user has `written`, or else those of the question's earlier fit and of any
/// further columns. The second list has the earlier terms that the columns do not decide.
pub(super) fn choose_terms(
    cases: &SheetCases<'_>,
    FittedQuestion { kind, fit, .. }: &FittedQuestion,
    written: &[String],
) -> (Vec<String>, Vec<String>) {
    if !written.is_empty() {
        return (written.to_vec(), Vec::new());
    }
    let leaning = leaning_name(&kind.name);
    let earlier = fit.iter().flat_map(|fit| &fit.terms).map(|term| term.value.clone());
    let earlier = earlier.filter(|term| *term != leaning && term != "1");
    let (mut terms, lost): (Vec<_>, Vec<_>) = earlier.partition(|term| cases.can_use(term));
    let cues = terms.is_empty().then(|| cases.cue_terms(kind));
    terms.extend(cases.column_terms(kind, &terms).into_iter().chain(cues.into_iter().flatten()));
    (terms, lost)
}

/// Returns the terms that vary over these `rows`, without any that is an earlier one in another unit.
pub(super) fn distinct_terms(terms: &IndexMap<String, Vec<f64>>, rows: &[usize]) -> Vec<String> {
    let mut seen = IndexSet::from([vec![0; rows.len()]]);
    let is_new = |(_, values): &(&String, &Vec<f64>)| {
        let changes = rows.iter().map(|&row| values[row] - values[rows[0]]);
        let unit = changes.clone().find(|&change| change != 0.0).unwrap_or(1.0);
        seen.insert(changes.map(|change| ((change / unit) as f32 + 0.0).to_bits()).collect())
    };
    terms.iter().filter(is_new).map(|(term, _)| term.clone()).collect()
}
