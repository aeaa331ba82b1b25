//! The features for the numbers that a question's sentences show.

use rand::RngExt;
use sim_core::{AttributeKind, Catalog, NumberId, QuestionKind, RngStream, Situation, SlotFormat};

use super::features::{SparseFeatures, reserve};
use super::passages::labels;

/// The values at which a number's effect may bend, in units of its [`NumberScale`].
const KNOTS: [f32; 3] = [-0.8, 0.0, 0.8];
const SLOPE: f32 = 1.0;
const BEND: f32 = 0.6;
const LABEL: f32 = 1.3;
/// A number's spread is taken to be at least this share of its mean. A poll that hardly moves in
/// the pilot run may move far in a real one.
const MIN_RELATIVE_SPREAD: f64 = 0.25;
/// Made-up values are at most this far from the mean, in units of the [`NumberScale`].
const MAX_VARIATION: f64 = 2.0;

/// The usual values of a number. It is measured by the inverse hyperbolic sine of its distance from
/// the mean in spreads, so that a value far outside them does not get an extreme answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NumberScale {
    pub mean: f64,
    pub spread: f64,
}

/// The layout of the features for one kind of question's numbers.
pub(crate) struct NumberFeatures {
    numbers: Vec<NumberId>,
    first: usize,
    /// Each slot that shows one of a few labels, with the index of its first label's feature.
    labelled: Vec<(NumberId, usize)>,
}

impl NumberFeatures {
    /// Lays the features out from index `count` on, and adds their number to it.
    pub(crate) fn new(catalog: &Catalog, kind: &QuestionKind, count: &mut usize) -> Self {
        let mut numbers = Vec::new();
        // The order of the sentences is the same in any world that words the question alike.
        for number in kind.templates(catalog).flat_map(|template| template.numbers()) {
            numbers.extend((!numbers.contains(&number)).then_some(number));
        }
        let width = |number: NumberId| labels(catalog, number).len();
        let labelled: Vec<_> = numbers.extract_if(.., |number| width(*number) > 0).collect();
        let first = reserve(count, numbers.len() * (2 + KNOTS.len()));
        let labelled =
            labelled.into_iter().filter(|&id| width(id) <= AttributeKind::MAX_LEARNED_VALUES);
        let labelled = labelled.map(|id| (id, reserve(count, width(id)))).collect();
        Self { numbers, first, labelled }
    }

    /// Measures each number's scale in some situations.
    pub(crate) fn scales<'a>(
        &self,
        situations: impl Iterator<Item = &'a Situation> + Clone,
    ) -> Vec<NumberScale> {
        let scale = |number: &NumberId| {
            let all = situations.clone().flat_map(|situation| situation.number_values.all());
            let values: Vec<f64> =
                all.filter(|(id, _)| id == number).map(|&(_, value)| value).collect();
            let count = values.len().max(1) as f64;
            let mean = values.iter().map(|value| value / count).sum::<f64>();
            let deviation = values.iter().map(|value| (value - mean).abs() / count).sum::<f64>();
            let spread = deviation.max(MIN_RELATIVE_SPREAD * mean.abs());
            NumberScale { mean, spread: if spread > 0.0 { spread } else { 1.0 } }
        };
        self.numbers.iter().map(scale).collect()
    }

    pub(crate) fn add(
        &self,
        scales: &[NumberScale],
        situation: &Situation,
        features: &mut SparseFeatures,
    ) {
        for (number, value) in situation.numbers() {
            let labelled = self.labelled.iter().filter(|(id, _)| id == number);
            features.extend(labelled.map(|(_, first)| ((first + *value as usize) as u32, LABEL)));
            let Some((place, scale)) = self.scale_of(*number, scales) else { continue };
            let measure =
                libm::asinh((value - scale.mean) / scale.spread).clamp(-20.0, 20.0) as f32;
            // Each bend faces away from the mean, so the usual values have none.
            let bend =
                |knot: f32| if knot < 0.0 { knot - measure } else { measure - knot }.max(0.0);
            let values =
                [SLOPE, SLOPE * measure].into_iter().chain(KNOTS.map(|knot| BEND * bend(knot)));
            features.extend(((self.first + place * (2 + KNOTS.len())) as u32..).zip(values));
        }
    }

    /// Returns a situation's numbers with made-up values, for a lesson. A value keeps its sign, and
    /// a share or a whole number stays one.
    pub(crate) fn varied(
        &self,
        catalog: &Catalog,
        scales: &[NumberScale],
        situation: &Situation,
        stream: &mut RngStream,
    ) -> Vec<(NumberId, f64)> {
        let varied = |&(number, old): &(NumberId, f64)| {
            let Some((_, scale)) = self.scale_of(number, scales) else { return (number, old) };
            let format = catalog.numbers[number.index()].format;
            let distance = libm::sinh(stream.random_range(-MAX_VARIATION..MAX_VARIATION));
            let value = scale.mean + scale.spread * distance;
            let value = match format {
                SlotFormat::Percent(_) if (0.0..=1.0).contains(&old) => value.clamp(0.0, 1.0),
                SlotFormat::Short if old.fract() == 0.0 => value.round(),
                _ => value,
            };
            let value = if old < 0.0 { value } else { value.max(0.0) };
            (number, format.round(value).unwrap_or(old))
        };
        situation.number_values.all().iter().map(varied).collect()
    }

    fn scale_of(&self, number: NumberId, scales: &[NumberScale]) -> Option<(usize, NumberScale)> {
        let place = self.numbers.iter().position(|&shown| shown == number)?;
        Some((place, *scales.get(place)?))
    }
}
