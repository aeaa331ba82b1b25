//! What a fit came to, and the world that it writes.

use std::path::Path;

use serde::Serialize;
use sim_runner::{Error, RunSpec};
use sim_worlds::MindKind;

use super::CalibrationMethod;
use super::search::CLOSE;
use super::shares::{ObservedShares, ProbabilitySums, divergence, shares};
use super::targets::{CalibrationTarget, OptionClass};

/// A gap in a share that is warned of.
const FAR: f64 = 0.05;

#[derive(Debug, Serialize)]
pub struct CalibrationReport {
    pub out: String,
    pub method: CalibrationMethod,
    pub mind: &'static str,
    /// The world's own. A server's is its model's name and method, with no address.
    pub model: Option<String>,
    pub fitted_seeds: Vec<u64>,
    pub tested_seeds: Vec<u64>,
    /// The divergence on the fitted seeds: at first, and after each round. The best is kept.
    pub round_divergences: Vec<f64>,
    /// From here on, each pair is before and after, on the tested seeds.
    pub divergence: [f64; 2],
    pub distance: [f64; 2],
    pub targets: Vec<TargetFit>,
    pub expectations: Vec<ExpectationGap>,
    pub revisions: Vec<PersonaRevision>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct TargetFit {
    pub name: String,
    pub decisions: [usize; 2],
    pub divergence: [f64; 2],
    pub classes: Vec<ClassShare>,
}

#[derive(Debug, Serialize)]
pub struct ClassShare {
    pub name: String,
    pub target: f64,
    pub share: [f64; 2],
}

/// The option's share among those with an expectation's cue or memory, less that among the rest.
#[derive(Debug, Serialize)]
pub struct ExpectationGap {
    pub expectation: String,
    pub difference: [f64; 2],
    /// Whether it is now the way that the world expects.
    pub passed: bool,
}

#[derive(Debug, Serialize)]
pub struct PersonaRevision {
    pub text: String,
    pub agents: Vec<u32>,
}

impl TargetFit {
    pub(super) fn of(
        CalibrationTarget { name, classes, .. }: &CalibrationTarget,
        sums: [&ProbabilitySums; 2],
    ) -> Self {
        let found = sums.map(|it| shares(classes, &it.means()));
        let share = |(at, it): (usize, &OptionClass)| ClassShare {
            name: it.name.clone(),
            target: it.share,
            share: [found[0][at], found[1][at]],
        };
        Self {
            name: name.clone(),
            decisions: sums.map(|it| it.count),
            divergence: sums.map(|it| divergence(classes, &it.means())),
            classes: classes.iter().enumerate().map(share).collect(),
        }
    }
}

impl CalibrationReport {
    /// A sentence on the divergence before and after.
    pub fn outcome(&self) -> String {
        let ([before, after], seeds) = (self.divergence, &self.tested_seeds);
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

    pub(super) fn shortfalls(&self, after: &ObservedShares) -> Vec<String> {
        let mut warnings = Vec::new();
        for TargetFit { name, divergence: [before, after], classes, .. } in &self.targets {
            let gap = classes.iter().map(|it| (it.target - it.share[1]).abs()).fold(0.0, f64::max);
            if after >= before && *after > CLOSE {
                warnings.push(format!("the new world is no closer to the target `{name}`; targets may conflict, and nothing moves an answer whose probability is 0 or 1"));
            } else if gap > FAR {
                warnings.push(format!(
                    "a share of the target `{name}` is still {:.0} points off",
                    100.0 * gap
                ));
            }
            let closed = classes.iter().filter(|it| it.target > 0.0 && it.share[1] == 0.0);
            warnings.extend(closed.map(|it| {
                format!(
                    "`{}` is never open to the target `{name}`, so it can have no share",
                    it.name
                )
            }));
        }
        let lost = self
            .expectations
            .iter()
            .filter(|it| !it.passed && it.difference[0] * it.difference[1] < 0.0);
        warnings
            .extend(lost.map(|it| format!("\"{}\" held before, and does not now", it.expectation)));
        if after.by_rules > 0 && self.mind != MindKind::Rules.name() {
            warnings.push(format!(
                "the rules answered {} of the {} decisions that were tested",
                after.by_rules, after.seen
            ));
        }
        warnings
    }

    /// The files that the world reads are copied to a folder beside it.
    pub(super) fn write(&self, spec: &RunSpec, out: &Path) -> Result<(), Error> {
        let (mut source, folder) = (spec.source.clone(), out.with_extension("inputs"));
        // A file cannot name a server.
        let groups = spec.world.catalog.groups.iter().map(|it| format!("minds.{it}.model"));
        for (key, _) in ["mind.model".into()]
            .into_iter()
            .chain(groups)
            .zip(spec.world.minds())
            .filter(|it| sim_llm::is_server(&it.1.model))
        {
            source.unset(&key)?;
        }
        let packed =
            spec.world.pack(&source, &folder.file_name().unwrap_or_default().to_string_lossy())?;
        // Each is named by its contents.
        for (name, bytes) in packed.files.iter().filter(|it| !folder.join(&it.0).is_file()) {
            sim_data::write_new_file(&folder.join(name), bytes)?;
        }
        let method = if self.method == CalibrationMethod::Personas {
            "Personas were revised"
        } else {
            "Base rates were fitted"
        };
        let model = self.model.as_ref().map(|it| format!(", with {it:?}")).unwrap_or_default();
        let head = format!(
            "# {method} by `populace calibrate`, under the `{}` mind{model}.\n# {}\n\n",
            self.mind,
            self.outcome()
        );
        Ok(sim_data::write_new_file(out, (head + &packed.text).as_bytes())?)
    }
}
