//! `[population.attributes]`: what people are like, and how what is not given is sampled.

use nalgebra::DMatrix;
use rand::RngExt;
use rand::seq::IndexedRandom;
use sim_core::{AgentKey, AttributeKind, RngKey, weighted_index};
use sim_import::wording::unknown;
use sim_import::{SheetColumn, SheetColumnKind};

use super::names::distinct;
use crate::compile::Compiler;
use crate::config::{AttributeConfig, PopulationConfig, Text};

/// Of an attribute, either way.
pub(crate) const LARGEST: f64 = 1e15;
/// The attribute that holds a written persona.
pub(crate) const PERSONA: &str = "persona";

pub(crate) struct AttributeSpec {
    pub(crate) name: String,
    pub(crate) kind: AttributeKind,
    pub(crate) distribution: AttributeDistribution,
}

pub(crate) enum AttributeDistribution {
    Category(Vec<f64>),
    Uniform {
        min: f64,
        max: f64,
        integer: bool,
    },
    Normal {
        mean: f64,
        sd: f64,
        min: f64,
        max: f64,
        integer: bool,
    },
    /// Any of these, each as likely.
    Like(Vec<f64>),
}

impl AttributeSpec {
    pub(crate) fn declared(
        compiler: &mut Compiler<'_>,
        name: &Text,
        file: &AttributeConfig,
    ) -> Self {
        compiler.claim(name);
        let (kind, distribution) = distribution(compiler, name, file);
        Self { name: name.to_string(), kind, distribution }
    }

    /// One that only a file or the cast brings. Whoever lacks it takes another's value, unless that
    /// is personal: then it is blank, or -1.
    pub(crate) fn brought(column: &SheetColumn) -> Self {
        let mut values: Vec<f64> = column.given().collect();
        let are_distinct = || {
            values.iter().map(|it| it.to_bits()).collect::<std::collections::HashSet<_>>().len()
                == values.len()
        };
        let is_personal = column.name == PERSONA || column.is_identifier() && are_distinct();
        let (kind, blank) = match &column.kind {
            SheetColumnKind::Truth => (AttributeKind::Truth, 0.0),
            SheetColumnKind::Text(texts) if is_personal => {
                let with_blank = texts.iter().cloned().chain([String::new()]).collect();
                (AttributeKind::Category(with_blank), texts.len() as f64)
            }
            SheetColumnKind::Text(texts) => (AttributeKind::Category(texts.clone()), 0.0),
            SheetColumnKind::Number => {
                let mean = |of: &dyn Fn(f64) -> f64| {
                    values.iter().map(|&it| of(it)).sum::<f64>() / values.len().max(1) as f64
                };
                let centre = mean(&|value| value);
                let spread = mean(&|value| (value - centre) * (value - centre)).sqrt();
                let integer = values.iter().all(|value| value.fract() == 0.0);
                (
                    AttributeKind::Number { integer, centre, spread, min: -LARGEST, max: LARGEST },
                    -1.0,
                )
            }
        };
        if is_personal {
            values = vec![blank];
        }
        Self { name: column.name.clone(), kind, distribution: AttributeDistribution::Like(values) }
    }

    /// The least and the most that can be sampled.
    pub(crate) fn range(&self) -> [f64; 2] {
        match self.distribution {
            AttributeDistribution::Uniform { min, max, .. }
            | AttributeDistribution::Normal { min, max, .. } => [min, max],
            AttributeDistribution::Category(ref weights) => [0.0, weights.len() as f64],
            AttributeDistribution::Like(ref values) => {
                widened([f64::INFINITY, f64::NEG_INFINITY], values)
            }
        }
    }
}

/// Gaps widen nothing.
pub(crate) fn widened(range: [f64; 2], values: &[f64]) -> [f64; 2] {
    values.iter().fold(range, |[min, max], &value| [min.min(value), max.max(value)])
}

pub(crate) struct AttributeSampler {
    pub(crate) traits: Vec<AttributeSpec>,
    /// The traits that are correlated with any other, in order.
    linked: Vec<usize>,
    /// Among those.
    correlations: DMatrix<f64>,
    /// Its Cholesky factor.
    mixing: DMatrix<f64>,
}

impl AttributeSampler {
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        file: &PopulationConfig,
        traits: Vec<AttributeSpec>,
    ) -> Self {
        let all = correlations(compiler, file, &traits);
        let linked: Vec<usize> =
            (0..traits.len()).filter(|&at| all.row(at).abs().sum() > 1.0).collect();
        let correlations = all.select_rows(&linked).select_columns(&linked);
        let mixing =
            correlations.clone().cholesky().map(|factor| factor.unpack()).unwrap_or_else(|| {
                let span =
                    file.correlations.first().map(|(name, _)| name.span()).unwrap_or_default();
                compiler
                    .diagnostics
                    .error(span, "these correlations cannot all hold at once; weaken some");
                correlations.clone()
            });
        Self { traits, linked, correlations, mixing }
    }

    /// Fills each NaN among someone's `values`. There are `rng_key` for each trait.
    pub(crate) fn fill(&self, values: &mut [f64], rng_key: &[RngKey], key: AgentKey) {
        let mut scores = self.linked.iter().zip(self.scores(values, rng_key, key)).peekable();
        for (at, (value, its)) in values.iter_mut().zip(&self.traits).enumerate() {
            let linked = scores.next_if(|(linked, _)| **linked == at);
            if !value.is_nan() {
                continue;
            }
            let mut stream = rng_key[at].agent(key).stream();
            let own = crate::normal::standard(&mut stream);
            *value = match its.distribution {
                AttributeDistribution::Category(ref weights) => {
                    weighted_index(weights, stream.random()).unwrap_or(0) as f64
                }
                AttributeDistribution::Like(ref values) => {
                    values.choose(&mut stream).copied().unwrap_or(0.0)
                }
                AttributeDistribution::Uniform { min, max, integer } => {
                    let value = min + (max - min + f64::from(integer)) * stream.random::<f64>();
                    if integer { value.floor().min(max) } else { value }
                }
                AttributeDistribution::Normal { mean, sd, min, max, integer } => {
                    let value = mean + sd * linked.map_or(own, |(_, score)| score);
                    if integer { value.round() } else { value }.clamp(min, max)
                }
            };
        }
    }

    /// Standard scores for the linked traits, drawn in the light of those that have `values`.
    fn scores(&self, values: &[f64], rng_key: &[RngKey], key: AgentKey) -> Vec<f64> {
        let own = |&at: &usize| crate::normal::standard(&mut rng_key[at].agent(key).stream());
        let own: Vec<f64> = self.linked.iter().map(own).collect();
        let mixed = |row: usize| (0..=row).map(|at| self.mixing[(row, at)] * own[at]).sum();
        let (mut scores, mut left) = ((0..own.len()).map(mixed).collect::<Vec<f64>>(), None);
        for (row, &at) in self.linked.iter().enumerate() {
            if let AttributeDistribution::Normal { mean, sd: sd @ 1e-12.., .. } =
                self.traits[at].distribution
                && !values[at].is_nan()
            {
                // The covariances that are left, once the earlier ones are known.
                let left: &mut DMatrix<f64> = left.get_or_insert_with(|| self.correlations.clone());
                let (pull, surprise) =
                    (left.column(row) / left[(row, row)], (values[at] - mean) / sd - scores[row]);
                scores.iter_mut().zip(&pull).for_each(|(score, pull)| *score += pull * surprise);
                *left -= pull * left.row(row).clone_owned();
            }
        }
        scores
    }
}

fn distribution(
    compiler: &mut Compiler<'_>,
    name: &Text,
    attribute: &AttributeConfig,
) -> (AttributeKind, AttributeDistribution) {
    let AttributeConfig { values, weights, mean, sd, min, max, integer } = attribute;
    let numbers = [*mean, *sd, *min, *max];
    if let Some(values) = values {
        let is_alone = numbers == [None; 4] && integer.is_none();
        compiler.diagnostics.require(
            is_alone,
            name.span(),
            "an attribute with `values` takes only `weights` besides",
        );
        let values = distinct(compiler, values);
        let mut shares = vec![1.0; values.len()];
        if let Some(weights) = weights {
            shares.clone_from(weights.get_ref());
            let is_valid = shares.len() == values.len()
                && shares.iter().all(|share| (0.0..1e15).contains(share))
                && shares.iter().any(|&share| share > 0.0);
            let message =
                format!("this needs {} weights, none negative and not all zero", values.len());
            compiler.diagnostics.require(is_valid, weights.span(), message);
        }
        return (AttributeKind::Category(values.into()), AttributeDistribution::Category(shares));
    }
    let integer = integer.unwrap_or(false);
    let (low, high) = (min.unwrap_or(f64::NEG_INFINITY), max.unwrap_or(f64::INFINITY));
    // A uniform attribute's range is only where it starts, so that an age can pass it.
    let (floor, ceiling) =
        if mean.is_some() { (low.max(-LARGEST), high.min(LARGEST)) } else { (-LARGEST, LARGEST) };
    let number = |centre, spread| AttributeKind::Number {
        integer,
        centre,
        spread,
        min: floor,
        max: ceiling,
    };
    let normal =
        |mean, sd| AttributeDistribution::Normal { mean, sd, min: low, max: high, integer };
    let problem = match numbers {
        _ if weights.is_some() => "`weights` needs `values`",
        _ if numbers.iter().flatten().any(|number| !(-LARGEST..LARGEST).contains(number)) => {
            "an attribute's numbers must be within ±1e15"
        }
        _ if low > high => "`min` is above `max`",
        _ if integer && [min, max].into_iter().flatten().any(|bound| bound.fract() != 0.0) => {
            "an integer's `min` and `max` must be whole"
        }
        [_, Some(..0.0), ..] => "`sd` cannot be negative",
        [Some(centre), Some(spread), ..] => {
            return (number(centre, spread), normal(centre, spread));
        }
        [None, None, Some(min), Some(max)] => {
            let (centre, spread) = ((min + max) / 2.0, (max - min) / 12f64.sqrt());
            return (number(centre, spread), AttributeDistribution::Uniform { min, max, integer });
        }
        _ => "an attribute needs `values`, or `mean` and `sd`, or `min` and `max`",
    };
    compiler.diagnostics.error(name.span(), problem);
    let (centre, spread, min, max) = (0.0, 1.0, -LARGEST, LARGEST);
    let stand_in = AttributeDistribution::Normal { mean: centre, sd: spread, min, max, integer };
    (AttributeKind::Number { integer, centre, spread, min, max }, stand_in)
}

fn correlations(
    compiler: &mut Compiler<'_>,
    file: &PopulationConfig,
    traits: &[AttributeSpec],
) -> DMatrix<f64> {
    let mut matrix = DMatrix::identity(traits.len(), traits.len());
    let index = |compiler: &mut Compiler<'_>, name: &Text| {
        let known = traits.iter().map(|it| it.name.as_str());
        let problem = match known.clone().position(|known| known == name.get_ref()) {
            Some(index)
                if matches!(traits[index].distribution, AttributeDistribution::Normal { .. }) =>
            {
                return Some(index);
            }
            Some(_) => "only attributes with `mean` and `sd` can be correlated".into(),
            None => unknown("attribute", name.get_ref(), known),
        };
        compiler.diagnostics.error(name.span(), problem);
        None
    };
    for (first, row) in &file.correlations {
        for (second, value) in row {
            let value = compiler.bounded(value, -1.0..=1.0);
            if let (Some(a), Some(b)) = (index(compiler, first), index(compiler, second)) {
                let is_new = matrix[(a, b)] == 0.0;
                compiler.diagnostics.require(
                    is_new,
                    second.span(),
                    "this pair already has a correlation",
                );
                (matrix[(a, b)], matrix[(b, a)]) = (value, value);
            }
        }
    }
    matrix
}
