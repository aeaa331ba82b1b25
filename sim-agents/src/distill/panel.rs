//! Picks a question's panel: the few cases of a pilot run that it is calibrated on.

use sim_core::{Catalog, QuestionId};

use super::features::{Features, SparseFeatures};
use super::pilot_case::PilotCase;
use super::pilot_run::PilotRun;

const COMMON_SIZE: usize = 24;
const RARE_SIZE: usize = 8;
/// A panel gets further cases until each option is legal in this many, if the pilot run has them.
const MIN_LEGAL_CASES: usize = 4;

/// Returns the panel of a question, with `size` cases or else with a number that suits its rate.
pub(crate) fn panel(
    catalog: &Catalog,
    pilot: &PilotRun,
    id: QuestionId,
    features: &Features,
    size: Option<usize>,
) -> Vec<PilotCase> {
    // Words move answers far, so a few cases would set their level badly.
    let is_large = pilot.is_common(id) || catalog.question(id).is_about_words;
    let size = size.unwrap_or(if is_large { COMMON_SIZE } else { RARE_SIZE });
    let cases: Vec<PilotCase> =
        pilot.cases(id).iter().map(|case| case.unsteered(catalog)).collect();
    let of = |case: &PilotCase| features.of(catalog, case, case.agent, &case.situation);
    let mut picks =
        representative(&cases.iter().map(of).collect::<Vec<_>>(), features.count(), size);
    for option in 0..catalog.question(id).options.len() {
        let is_legal = |&case: &usize| cases[case].legal.contains(option);
        let held = picks.iter().copied().filter(is_legal).count();
        let others = (0..cases.len()).filter(|case| !picks.contains(case)).filter(is_legal);
        let more: Vec<usize> =
            others.take(MIN_LEGAL_CASES.min(size).saturating_sub(held)).collect();
        picks.extend(more);
    }
    picks.into_iter().map(|case| cases[case].clone()).collect()
}

/// Picks `count` cases whose mean features are close to those of all the cases, so that a small
/// panel stands for the whole population. Each pick is the one that brings the mean closest.
fn representative(cases: &[SparseFeatures], features: usize, count: usize) -> Vec<usize> {
    let add = |to: &mut [f64], case: &SparseFeatures, times: f64| {
        case.iter().for_each(|&(at, value)| to[at as usize] += times * f64::from(value));
    };
    let mut mean = vec![0.0; features];
    cases.iter().for_each(|case| add(&mut mean, case, 1.0 / cases.len() as f64));
    let mut deficit = vec![0.0; features];
    let mut left: Vec<usize> = (0..cases.len()).collect();
    let picks = (0..count).map_while(|_| {
        deficit.iter_mut().zip(&mean).for_each(|(deficit, mean)| *deficit += mean);
        let gain = |case: &SparseFeatures| -> f64 {
            case.iter()
                .map(|&(at, value)| {
                    f64::from(value) * (2.0 * deficit[at as usize] - f64::from(value))
                })
                .sum()
        };
        let gains = left.iter().map(|&case| gain(&cases[case])).enumerate();
        let (best, _) = gains.max_by(|(_, a), (_, b)| f64::total_cmp(a, b))?;
        let pick = left.remove(best);
        add(&mut deficit, &cases[pick], -1.0);
        Some(pick)
    });
    picks.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panel_has_the_populations_shares() {
        // Three quarters of the cases have the feature 0, one has 2, and the rest have 1.
        let feature = |case: usize| if case < 75 { 0 } else { 1 + u32::from(case == 80) };
        let cases: Vec<_> = (0..100).map(|case| vec![(feature(case), 1.0)]).collect();
        let picks = representative(&cases, 3, 8);
        let count = |wanted| picks.iter().filter(|&&pick| feature(pick) == wanted).count();
        assert_eq!([0, 1, 2].map(count), [6, 2, 0]);
        assert_eq!(representative(&cases, 3, 500).len(), 100);
    }
}
