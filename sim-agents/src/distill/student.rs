//! The student of one kind of question: ridge regression on the model's centred log-probabilities.
//! It is fitted to whole distributions, since sampled picks teach almost nothing. Recursive least
//! squares takes one example at a time, so neither its size nor its cost grows with a run.

use sim_core::PerOption;
use smallvec::SmallVec;

use super::features::SparseFeatures;

/// The variance of a weight before any example, which is one over the ridge penalty.
const PRIOR_VARIANCE: f64 = 2.0;

/// One case, as a student sees it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Example {
    pub(crate) features: SparseFeatures,
    /// The scores that the student starts from, and learns to correct. An empty list is zeros.
    pub(crate) prior: PerOption,
}

impl From<SparseFeatures> for Example {
    fn from(features: SparseFeatures) -> Self {
        Self { features, prior: PerOption::new() }
    }
}

/// A linear model from a case's features to a score for each option.
#[derive(Clone, Debug, PartialEq)]
pub struct Student {
    /// The number of features.
    pub features: usize,
    /// The number of options.
    pub options: usize,
    /// The lower triangle of the weights' covariance, row by row.
    pub covariance: Vec<f64>,
    /// The weights, with a row of `options` for each feature.
    pub weights: Vec<f64>,
}

/// Returns the index of a symmetric matrix's entry in its packed lower triangle.
fn packed_index(a: usize, b: usize) -> usize {
    let row = a.max(b);
    row * (row + 1) / 2 + a.min(b)
}

fn dot(features: &SparseFeatures, dense: &[f64]) -> f64 {
    features.iter().map(|&(at, value)| f64::from(value) * dense[at as usize]).sum()
}

impl Student {
    pub(crate) fn new(features: usize, options: usize) -> Self {
        let mut student =
            Self { features: 0, options, covariance: Vec::new(), weights: Vec::new() };
        student.grow(features);
        student
    }

    /// Returns false once the student is [finished](Self::finish).
    pub(crate) fn can_learn(&self) -> bool {
        self.covariance.len() == packed_index(self.features, 0)
    }

    /// Adds features that the student knows nothing of, until it has this many.
    pub(crate) fn grow(&mut self, features: usize) {
        let features = features.max(self.features);
        self.weights.resize(features * self.options, 0.0);
        if self.can_learn() {
            self.covariance.resize(packed_index(features, 0), 0.0);
            for at in self.features..features {
                self.covariance[packed_index(at, at)] = PRIOR_VARIANCE;
            }
        }
        self.features = features;
    }

    /// Learns one example. Returns the variance of the noise that its errors suggest, which leaves
    /// out the part that comes from having had few examples like it.
    pub(crate) fn learn(&mut self, example: &Example, scores: &[f32]) -> f32 {
        let features = &example.features;
        let mean = scores.iter().sum::<f32>() / scores.len() as f32;
        let residuals: PerOption = (scores.iter().zip(self.predict(example)))
            .map(|(score, predicted)| score - mean - predicted)
            .collect();
        let direction = self.direction(features);
        let total = 1.0 + dot(features, &direction);
        for (row, weights) in self.weights.chunks_mut(self.options).enumerate() {
            if direction[row] == 0.0 {
                continue;
            }
            let gain = direction[row] / total;
            for (weight, &residual) in weights.iter_mut().zip(&residuals) {
                *weight += gain * f64::from(residual);
            }
            let covariances = &mut self.covariance[packed_index(row, 0)..=packed_index(row, row)];
            for (covariance, other) in covariances.iter_mut().zip(&direction) {
                *covariance -= gain * other;
            }
        }
        residuals.iter().map(|residual| residual * residual).sum::<f32>()
            / ((self.options - 1).max(1) as f32 * total as f32)
    }

    /// Drops the covariance, which only learning needs and which is nearly all of the student's
    /// size.
    pub(crate) fn finish(&mut self) {
        self.covariance = Vec::new();
    }

    pub(crate) fn predict(&self, example: &Example) -> PerOption {
        let mut scores: SmallVec<[f64; 16]> =
            example.prior.iter().copied().map(f64::from).collect();
        scores.resize(self.options, 0.0);
        let sums = scores.as_mut_slice();
        for &(at, value) in &example.features {
            let weights = &self.weights[at as usize * self.options..][..self.options];
            sums.iter_mut()
                .zip(weights)
                .for_each(|(sum, weight)| *sum += f64::from(value) * weight);
        }
        scores.into_iter().map(|score| score as f32).collect()
    }

    /// Returns the covariance times a case's features: the direction in which the weights would
    /// move if the case were learned.
    fn direction(&self, features: &SparseFeatures) -> Vec<f64> {
        (0..self.features).map(|row| self.covariance_with(row, features)).collect()
    }

    /// Returns the variance of the prediction for a case, which says how unsure the student is.
    pub(crate) fn variance(&self, features: &SparseFeatures) -> f64 {
        let term = |&(row, value): &(u32, f32)| {
            f64::from(value) * self.covariance_with(row as usize, features)
        };
        features.iter().map(term).sum()
    }

    /// Returns whether no example has had this feature.
    pub(crate) fn has_never_seen(&self, feature: usize) -> bool {
        self.covariance[packed_index(feature, feature)] == PRIOR_VARIANCE
    }

    fn covariance_with(&self, row: usize, features: &SparseFeatures) -> f64 {
        let term = |&(at, value): &(u32, f32)| {
            f64::from(value) * self.covariance[packed_index(row, at as usize)]
        };
        features.iter().map(term).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn learning_reaches_the_ridge_solution() {
        // (XᵀX + ½I)⁻¹Xᵀy, with X = [[1, 0], [1, 1]] and y = [1, 3], is [12/11, 14/11].
        let mut student = Student::new(1, 2);
        student.learn(&vec![(0, 1.0)].into(), &[-4.0, -6.0]);
        student.grow(3);
        student.learn(&vec![(0, 1.0), (1, 1.0)].into(), &[3.0, -3.0]);
        let expected = [12.0, -12.0, 14.0, -14.0, 0.0, 0.0].map(|weight| weight / 11.0);
        assert!(student.weights.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6));
        assert_eq!([0, 1, 2].map(|feature| student.has_never_seen(feature)), [false, false, true]);
    }
}
