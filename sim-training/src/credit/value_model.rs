//! The value model, which predicts an agent's return from its state at the start of a period.
//!
//! It is a ridge regression with a broken line for each number and a weight for each value of a
//! category. It is cross-fitted: an agent's values come from a fit on other agents alone.

use std::collections::BTreeMap;
use std::ops::Range;

use nalgebra::DVector;

use super::agent_states::StateRow;
use super::least_squares::RegressionSums;

const FOLDS: usize = 5;
/// The quantiles of a number at which its line may bend.
const KNOT_QUANTILES: [f64; 8] = [0.0, 0.03, 0.1, 0.25, 0.5, 0.75, 0.93, 1.0];
/// This ridge penalty keeps a weight at zero.
const OUT_OF_USE: f64 = 1e18;
/// The ridge penalties that cross-validation chooses among.
const PENALTIES: [f64; 6] = [0.1, 3.0, 30.0, 300.0, 3e3, OUT_OF_USE];
/// The quantiles come from at most this many states.
const MAX_SAMPLE: usize = 4096;

/// An evenly spaced sample of the states that the model will be fitted on.
#[derive(Default)]
pub(super) struct StateSample {
    rows: Vec<StateRow>,
    seen: u64,
    /// The number of times that the sample has been halved.
    halvings: u32,
}

impl StateSample {
    pub(super) fn add(&mut self, row: &StateRow) {
        if self.seen.trailing_zeros() >= self.halvings {
            self.rows.push(row.clone());
        }
        self.seen += 1;
        if self.rows.len() == MAX_SAMPLE {
            self.rows = std::mem::take(&mut self.rows).into_iter().step_by(2).collect();
            self.halvings += 1;
        }
    }
}

/// Turns states into features. Feature 0 is a constant.
#[derive(Clone)]
pub(super) struct StateEncoder {
    /// The index of each column's first feature, and the values at which it has one.
    columns: Vec<(usize, Vec<f32>)>,
    features: usize,
}

impl StateEncoder {
    pub(super) fn new(sample: &StateSample, category_sizes: &BTreeMap<usize, usize>) -> Self {
        let knots_of = |column: usize| {
            if let Some(&size) = category_sizes.get(&column) {
                return (0..size).map(|index| index as f32).collect();
            }
            let values = sample.rows.iter().filter_map(|row| row.get(column).copied());
            let mut values: Vec<f32> = values.filter(|value| value.is_finite()).collect();
            values.sort_by(f32::total_cmp);
            let last = values.len().saturating_sub(1) as f64;
            let at = |share: &f64| values.get((share * last).round() as usize).copied();
            let mut knots: Vec<f32> = KNOT_QUANTILES.iter().filter_map(at).collect();
            knots.dedup();
            knots
        };
        let mut encoder = Self { columns: Vec::new(), features: 1 };
        for knots in (0..sample.rows.iter().map(Vec::len).max().unwrap_or(0)).map(knots_of) {
            let first = encoder.features;
            encoder.features += knots.len();
            encoder.columns.push((first, knots));
        }
        encoder
    }

    /// Shares each value between the features of the two knots that it lies between.
    fn encode(&self, state: &StateRow) -> Vec<(u32, f32)> {
        let mut row = vec![(0, 1.0)];
        for ((first, knots), &value) in self.columns.iter().zip(state) {
            if knots.is_empty() || !value.is_finite() {
                continue;
            }
            let below = knots.partition_point(|&knot| knot <= value).saturating_sub(1);
            let past = knots
                .get(below + 1)
                .map_or(0.0, |above| ((value - knots[below]) / (above - knots[below])).max(0.0));
            let feature = (first + below) as u32;
            row.push((feature, 1.0 - past));
            row.extend((past > 0.0).then_some((feature + 1, past)));
        }
        row
    }
}

/// The returns that a value model is fitted to.
pub(super) struct ValueData {
    encoder: StateEncoder,
    folds: Vec<RegressionSums>,
}

impl ValueData {
    pub(super) fn new(encoder: StateEncoder) -> Self {
        Self { folds: vec![RegressionSums::new(encoder.features); FOLDS], encoder }
    }

    pub(super) fn add(&mut self, agent: u32, state: &StateRow, discounted_return: f64) {
        self.folds[agent as usize % FOLDS].add_row(&self.encoder.encode(state), discounted_return);
    }

    /// Fits a model that gives no weight to the `ignored` columns.
    pub(super) fn fit(&self, ignored: Range<usize>) -> ValueModel {
        let Self { encoder, folds } = self;
        let first_feature =
            |column| encoder.columns.get(column).map_or(encoder.features, |&(first, _)| first);
        let ignored = first_feature(ignored.start)..first_feature(ignored.end);
        let others_of = |fold: usize| {
            let mut sums = RegressionSums::new(encoder.features);
            (0..FOLDS).filter(|&other| other != fold).for_each(|other| sums.add_all(&folds[other]));
            sums
        };
        let others: Vec<_> = (0..FOLDS).map(others_of).collect();
        let fits = PENALTIES.map(|penalty| {
            let solve = |sums: &RegressionSums| {
                let factor = sums.factorise(|feature| match feature {
                    0 => 1e-12,
                    _ if ignored.contains(&feature) => OUT_OF_USE,
                    _ => penalty,
                });
                factor.map_or(DVector::zeros(encoder.features), |factor| {
                    factor.solve(&sums.with_target)
                })
            };
            let weights: Vec<_> = others.iter().map(solve).collect();
            let errors = folds.iter().zip(&weights).map(|(sums, own)| sums.squared_error(own));
            (errors.sum::<f64>(), weights)
        });
        // The last penalty leaves only the constant.
        let [.., (constant_error, _)] = fits;
        let best = fits.into_iter().min_by(|(a, _), (b, _)| a.total_cmp(b));
        let (error, weights) = best.unwrap_or_default();
        let explained = (constant_error > 1e-12).then(|| 1.0 - error / constant_error);
        ValueModel { encoder: encoder.clone(), weights, explained }
    }
}

pub(super) struct ValueModel {
    encoder: StateEncoder,
    /// The weights for the agents of each fold, which were fitted on the other folds.
    weights: Vec<DVector<f64>>,
    /// The share of the returns' variance that the model explains, if they vary.
    pub(super) explained: Option<f64>,
}

impl ValueModel {
    pub(super) fn value(&self, agent: u32, state: &StateRow) -> f64 {
        let weights = &self.weights[agent as usize % FOLDS];
        let row = self.encoder.encode(state);
        row.iter().map(|&(feature, value)| weights[feature as usize] * f64::from(value)).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fitted(returns: impl Fn(u32, &StateRow) -> f64) -> ValueModel {
        let states = (0..2000).map(|row| (row % 50, vec![(row / 50) as f32, (row % 3) as f32]));
        let mut sample = StateSample::default();
        states.clone().for_each(|(_, state)| sample.add(&state));
        let mut data = ValueData::new(StateEncoder::new(&sample, &[(1, 3)].into()));
        states.for_each(|(agent, state)| data.add(agent, &state, returns(agent, &state)));
        data.fit(0..0)
    }

    #[test]
    fn a_bend_and_a_category_are_learned() {
        let truth =
            |state: &StateRow| f64::from(state[0].min(10.0)) + 5.0 * f64::from(state[1] == 1.0);
        let model = fitted(|_, state| truth(state));
        for state in [vec![2.0, 0.0], vec![30.0, 1.0], vec![900.0, 2.0]] {
            assert!((model.value(7, &state) - truth(&state)).abs() < 0.1, "{state:?}");
        }
        assert!(model.explained.unwrap() > 0.99);
    }

    #[test]
    fn an_agents_own_returns_do_not_enter_its_value() {
        let model = fitted(|agent, _| if agent == 7 { 1000.0 } else { 1.0 });
        assert!((model.value(7, &vec![3.0, 0.0]) - 1.0).abs() < 1e-3);
        assert!(model.value(8, &vec![3.0, 0.0]) > 20.0);
    }
}
