//! `[population.attributes]`: declares people's attributes, and samples the values that are not
//! supplied.

use nalgebra::DMatrix;
use rand::RngExt;
use rand::seq::IndexedRandom;
use sim_core::{AgentKey, AttributeKind, Draws, RngKey, weighted_index};
use sim_import::wording::unknown;

use super::names::distinct;
use crate::compile::{Compiler, MAX_ENTRIES};
use crate::config::{AttributeConfig, PopulationConfig, Text};

/// The largest size of an attribute, whether positive or negative.
pub(crate) const MAX_ATTRIBUTE: f64 = 1e15;
const EMPTY_RANGE: [f64; 2] = [f64::INFINITY, f64::NEG_INFINITY];

/// An attribute, with the distribution that its missing values are drawn from.
pub(crate) struct AttributeSpec {
    pub(crate) name: String,
    pub(crate) kind: AttributeKind,
    pub(crate) distribution: AttributeDistribution,
}

pub(crate) enum AttributeDistribution {
    /// Draws a category's values with these weights.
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
    /// Draws one of these values, each equally likely.
    Empirical(Vec<f64>),
    /// Draws nothing, so a gap stays a gap.
    Gaps,
}

impl AttributeSpec {
    /// Compiles an attribute that the world declares.
    pub(crate) fn declared(
        compiler: &mut Compiler<'_>,
        name: &Text,
        config: &AttributeConfig,
    ) -> Self {
        compiler.require_free_name(name);
        let (kind, distribution) = distribution(compiler, name, config);
        Self { name: name.to_string(), kind, distribution }
    }

    pub(crate) fn has_gaps(&self) -> bool {
        matches!(self.distribution, AttributeDistribution::Gaps)
    }

    /// Returns the lowest and the highest value that can be sampled.
    pub(crate) fn range(&self) -> [f64; 2] {
        match self.distribution {
            AttributeDistribution::Uniform { min, max, .. }
            | AttributeDistribution::Normal { min, max, .. } => [min, max],
            AttributeDistribution::Category(ref weights) => [0.0, weights.len() as f64],
            AttributeDistribution::Empirical(ref values) => widened(EMPTY_RANGE, values),
            AttributeDistribution::Gaps => EMPTY_RANGE,
        }
    }
}

/// Widens a range to include the values. A missing value, which is NaN, has no effect.
pub(crate) fn widened(range: [f64; 2], values: &[f64]) -> [f64; 2] {
    values.iter().fold(range, |[min, max], &value| [min.min(value), max.max(value)])
}

pub(crate) struct AttributeSampler {
    pub(crate) specs: Vec<AttributeSpec>,
    /// The indices of the attributes that are correlated with any other, in order.
    correlated: Vec<usize>,
    /// The matrix of correlations among those attributes.
    correlations: DMatrix<f64>,
    /// The Cholesky factor of that matrix.
    cholesky: DMatrix<f64>,
}

impl AttributeSampler {
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        config: &PopulationConfig,
        specs: Vec<AttributeSpec>,
    ) -> Self {
        let all = correlations(compiler, config, &specs);
        let correlated: Vec<usize> =
            (0..all.nrows()).filter(|&index| all.row(index).abs().sum() > 1.0).collect();
        let correlations = all.select_rows(&correlated).select_columns(&correlated);
        let cholesky =
            correlations.clone().cholesky().map(|factor| factor.unpack()).unwrap_or_else(|| {
                let span =
                    config.correlations.first().map(|(name, _)| name.span()).unwrap_or_default();
                compiler
                    .diagnostics
                    .error(span, "these correlations cannot all hold at once; weaken some");
                correlations.clone()
            });
        Self { specs, correlated, correlations, cholesky }
    }

    /// Makes a sampler of attributes that are not correlated.
    pub(crate) fn independent(specs: Vec<AttributeSpec>) -> Self {
        let empty = DMatrix::zeros(0, 0);
        Self { specs, correlated: Vec::new(), correlations: empty.clone(), cholesky: empty }
    }

    /// Samples each NaN among one agent's `values`. `rng_keys` has a key for each attribute.
    pub(crate) fn fill(&self, values: &mut [f64], rng_keys: &[RngKey], key: AgentKey) {
        let mut scores = self.correlated.iter().zip(self.scores(values, rng_keys, key)).peekable();
        let wanted = |&index: &usize| values[index].is_nan() && !self.specs[index].has_gaps();
        let keys = (0..values.len()).filter(wanted).map(|index| rng_keys[index].agent(key));
        let mut streams = Vec::with_capacity(values.len());
        Draws::for_each(keys, |draws| streams.push(draws));
        let mut streams = streams.into_iter();
        for (index, (value, spec)) in values.iter_mut().zip(&self.specs).enumerate() {
            let correlated = scores.next_if(|(correlated, _)| **correlated == index);
            if !value.is_nan() || spec.has_gaps() {
                continue;
            }
            let Some(mut stream) = streams.next() else { break };
            let independent = crate::normal::standard(&mut stream);
            *value = match spec.distribution {
                AttributeDistribution::Category(ref weights) => {
                    weighted_index(weights, stream.random()).unwrap_or(0) as f64
                }
                AttributeDistribution::Empirical(ref values) => {
                    values.choose(&mut stream).copied().unwrap_or(0.0)
                }
                AttributeDistribution::Gaps => f64::NAN,
                AttributeDistribution::Uniform { min, max, integer } => {
                    let value = min + (max - min + f64::from(integer)) * stream.random::<f64>();
                    if integer { value.floor().min(max) } else { value }
                }
                AttributeDistribution::Normal { mean, sd, min, max, integer } => {
                    let value = mean + sd * correlated.map_or(independent, |(_, score)| score);
                    if integer { value.round() } else { value }.clamp(min, max)
                }
            };
        }
    }

    /// Draws standard scores for the correlated attributes, conditional on the ones that already
    /// have `values`.
    fn scores(&self, values: &[f64], rng_keys: &[RngKey], key: AgentKey) -> Vec<f64> {
        let keys = self.correlated.iter().map(|&index| rng_keys[index].agent(key));
        let mut independent = Vec::new();
        Draws::for_each(keys, |mut draws| independent.push(crate::normal::standard(&mut draws)));
        let mixed = |row: usize| {
            (0..=row).map(|index| self.cholesky[(row, index)] * independent[index]).sum()
        };
        let mut scores = (0..independent.len()).map(mixed).collect::<Vec<f64>>();
        let mut covariances = None;
        for (row, &index) in self.correlated.iter().enumerate() {
            if let AttributeDistribution::Normal { mean, sd: sd @ 1e-12.., .. } =
                self.specs[index].distribution
                && !values[index].is_nan()
            {
                // These are the covariances that remain once the earlier attributes are known.
                let covariances: &mut DMatrix<f64> =
                    covariances.get_or_insert_with(|| self.correlations.clone());
                let slopes = covariances.column(row) / covariances[(row, row)];
                let residual = (values[index] - mean) / sd - scores[row];
                scores
                    .iter_mut()
                    .zip(&slopes)
                    .for_each(|(score, slope)| *score += slope * residual);
                *covariances -= slopes * covariances.row(row).clone_owned();
            }
        }
        scores
    }
}

/// Checks an attribute's keys, and returns its kind and its distribution.
pub(crate) fn distribution(
    compiler: &mut Compiler<'_>,
    name: &Text,
    attribute: &AttributeConfig,
) -> (AttributeKind, AttributeDistribution) {
    let AttributeConfig { values, weights, mean, sd, min, max, integer, .. } = attribute;
    let numbers = [*mean, *sd, *min, *max];
    if let Some(values) = values {
        let is_alone = numbers == [None; 4] && integer.is_none();
        compiler.diagnostics.require(
            is_alone,
            name.span(),
            "an attribute with `values` takes only `weights` and `trait` besides",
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
    let low = min.unwrap_or(f64::NEG_INFINITY);
    let high = max.unwrap_or(f64::INFINITY);
    // A uniform attribute's range bounds only its starting value, so that an age can pass it.
    let (floor, ceiling) = if mean.is_some() {
        (low.max(-MAX_ATTRIBUTE), high.min(MAX_ATTRIBUTE))
    } else {
        (-MAX_ATTRIBUTE, MAX_ATTRIBUTE)
    };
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
        _ if numbers
            .iter()
            .flatten()
            .any(|number| !(-MAX_ATTRIBUTE..MAX_ATTRIBUTE).contains(number)) =>
        {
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
            let centre = (min + max) / 2.0;
            let spread = (max - min) / 12f64.sqrt();
            return (number(centre, spread), AttributeDistribution::Uniform { min, max, integer });
        }
        _ => "an attribute needs `values`, or `mean` and `sd`, or `min` and `max`",
    };
    compiler.diagnostics.error(name.span(), problem);
    let centre = 0.0;
    let spread = 1.0;
    let min = -MAX_ATTRIBUTE;
    let max = MAX_ATTRIBUTE;
    let placeholder = AttributeDistribution::Normal { mean: centre, sd: spread, min, max, integer };
    (AttributeKind::Number { integer, centre, spread, min, max }, placeholder)
}

/// Returns the matrix of correlations among the attributes that the world declares, which come first.
fn correlations(
    compiler: &mut Compiler<'_>,
    config: &PopulationConfig,
    specs: &[AttributeSpec],
) -> DMatrix<f64> {
    let count = config.attributes.len().min(MAX_ENTRIES);
    let mut matrix = DMatrix::identity(count, count);
    let index = |compiler: &mut Compiler<'_>, name: &Text| {
        let known = specs.iter().map(|spec| spec.name.as_str());
        let problem = match known.clone().position(|known| known == name.get_ref()) {
            Some(index)
                if matches!(specs[index].distribution, AttributeDistribution::Normal { .. }) =>
            {
                return Some(index);
            }
            Some(_) => "only attributes with `mean` and `sd` can be correlated".into(),
            None => unknown("attribute", name.get_ref(), known),
        };
        compiler.diagnostics.error(name.span(), problem);
        None
    };
    for (first, row) in &config.correlations {
        for (second, value) in row {
            let value = compiler.bounded(value, -1.0..=1.0);
            if let (Some(a), Some(b)) = (index(compiler, first), index(compiler, second)) {
                let is_new = matrix[(a, b)] == 0.0;
                compiler.diagnostics.require(
                    is_new,
                    second.span(),
                    "this pair already has a correlation",
                );
                matrix[(a, b)] = value;
                matrix[(b, a)] = value;
            }
        }
    }
    matrix
}
