//! Holds a calibration's results.

use serde::Serialize;
use sim_core::Expectation;
use sim_worlds::MindKind;

use super::options::CalibrationMethod;
use super::personas::PersonaRevision;
use super::shares::{CLOSE_ENOUGH, ObservedShares, ProbabilitySums, divergence, shares};
use super::targets::{CalibrationTarget, OptionClass};

/// A share that is further than this from its target gets a warning.
const MAX_SHARE_GAP: f64 = 0.05;

/// The results of a calibration. Here and in its parts, each pair of values is before and after the
/// fit, measured on the tested seeds.
#[derive(Debug, Serialize)]
pub struct CalibrationReport {
    pub out: String,
    pub method: CalibrationMethod,
    pub mind: &'static str,
    /// The world's own model. A server is given by its model's name and method, without its
    /// address.
    pub model: Option<String>,
    pub fitted_seeds: Vec<u64>,
    pub tested_seeds: Vec<u64>,
    /// The divergence on the fitted seeds, at the start and after each round. The best round is
    /// kept.
    pub round_divergences: Vec<f64>,
    /// The KL divergence from the targets, averaged over them.
    pub divergence: [f64; 2],
    /// The total variation distance from the targets, averaged over them.
    pub distance: [f64; 2],
    pub targets: Vec<TargetFit>,
    pub expectations: Vec<ExpectationGap>,
    pub revisions: Vec<PersonaRevision>,
    pub warnings: Vec<String>,
}

/// Shows how close the world is to one target.
#[derive(Debug, Serialize)]
pub struct TargetFit {
    pub name: String,
    pub decisions: [usize; 2],
    pub divergence: [f64; 2],
    pub classes: Vec<ClassShare>,
}

/// The target share and the observed shares of one class of options.
#[derive(Debug, Serialize)]
pub struct ClassShare {
    pub name: String,
    pub target: f64,
    pub share: [f64; 2],
}

/// An option's share among the decisions with an expectation's cue or memory, minus its share among
/// the other decisions.
#[derive(Debug, Serialize)]
pub struct ExpectationGap {
    pub expectation: String,
    pub difference: [f64; 2],
    /// Whether the fitted world's difference has the sign that the world expects.
    pub passed: bool,
}

impl ExpectationGap {
    /// Measures each expectation that has decisions both with and without its cue or memory, in
    /// both the old world and the new.
    pub(super) fn measure(
        expectations: &[Expectation],
        before: &ObservedShares,
        after: &ObservedShares,
    ) -> Vec<Self> {
        let measure = |(index, expectation): (usize, &Expectation)| {
            let gap = |observed: &ObservedShares| {
                let [without, with] = &observed.expectations[index];
                let option = expectation.option;
                Some(with.means().get(option)? - without.means().get(option)?)
            };
            let old_gap = gap(before)?;
            let new_gap = gap(after)?;
            Some(Self {
                expectation: expectation.claim.clone(),
                difference: [old_gap, new_gap],
                passed: if expectation.raises { new_gap > 0.0 } else { new_gap < 0.0 },
            })
        };
        expectations.iter().enumerate().filter_map(measure).collect()
    }
}

impl TargetFit {
    pub(super) fn new(
        CalibrationTarget { name, classes, .. }: &CalibrationTarget,
        sums: [&ProbabilitySums; 2],
    ) -> Self {
        let observed = sums.map(|sums| shares(classes, &sums.means()));
        let share = |(index, class): (usize, &OptionClass)| ClassShare {
            name: class.name.clone(),
            target: class.share,
            share: [observed[0][index], observed[1][index]],
        };
        Self {
            name: name.clone(),
            decisions: sums.map(|sums| sums.count),
            divergence: sums.map(|sums| divergence(classes, &sums.means())),
            classes: classes.iter().enumerate().map(share).collect(),
        }
    }
}

impl CalibrationReport {
    /// Says in a sentence how the divergence changed.
    pub fn outcome(&self) -> String {
        let [before, after] = self.divergence;
        let seeds = &self.tested_seeds;
        let change = match 100.0 * (1.0 - after / before) {
            cut if cut >= 0.0 => format!(", a cut of {:.1}%", (cut * 10.0).floor() / 10.0),
            _ => String::new(),
        };
        let seeds = if seeds.len() > 1 {
            format!("seeds {} to {}", seeds[0], seeds[seeds.len() - 1])
        } else {
            format!("seed {}", seeds[0])
        };
        format!(
            "On {seeds}, which it was not fitted to, the divergence goes from {before:.4} to {after:.4}{change}."
        )
    }

    /// Returns a warning for each way in which the fit falls short.
    pub(super) fn shortfalls(&self, after: &ObservedShares) -> Vec<String> {
        let mut warnings = Vec::new();
        for TargetFit { name, divergence: [before, after], classes, .. } in &self.targets {
            let gap = classes
                .iter()
                .map(|class| (class.target - class.share[1]).abs())
                .fold(0.0, f64::max);
            if after >= before && *after > CLOSE_ENOUGH {
                warnings.push(format!("the new world is no closer to the target `{name}`; targets may conflict, and nothing moves an answer whose probability is 0 or 1"));
            } else if gap > MAX_SHARE_GAP {
                warnings.push(format!(
                    "a share of the target `{name}` is still {:.0} points off",
                    100.0 * gap
                ));
            }
            let closed = classes.iter().filter(|class| class.target > 0.0 && class.share[1] == 0.0);
            warnings.extend(closed.map(|class| {
                format!(
                    "`{}` is never open to the target `{name}`, so it can have no share",
                    class.name
                )
            }));
        }
        let lost = self
            .expectations
            .iter()
            .filter(|gap| !gap.passed && gap.difference[0] * gap.difference[1] < 0.0);
        warnings.extend(
            lost.map(|gap| format!("\"{}\" held before, and does not now", gap.expectation)),
        );
        if after.by_rules > 0 && self.mind != MindKind::Rules.name() {
            warnings.push(format!(
                "the rules answered {} of the {} decisions that were tested",
                after.by_rules, after.seen
            ));
        }
        warnings
    }

    /// Returns the comments that open the new world's file.
    pub(super) fn header(&self) -> String {
        let method = if self.method == CalibrationMethod::Personas {
            "Personas were revised"
        } else {
            "Base rates were fitted"
        };
        let model =
            self.model.as_ref().map(|model| format!(", with {model:?}")).unwrap_or_default();
        format!(
            "# {method} by `populace calibrate`, under the `{}` mind{model}.\n# {}\n\n",
            self.mind,
            self.outcome()
        )
    }
}
