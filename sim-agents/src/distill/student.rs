//! The student of one kind of question: ridge regression on the model's centred log-probabilities.
//! It is fitted to whole distributions, since sampled picks teach almost nothing. Recursive least
//! squares takes one example at a time, so neither its size nor its cost grows with a run.

use sim_core::PerOption;

use super::features::SparseFeatures;

/// The variance of a weight before any example, which is one over the ridge penalty.
const PRIOR_VARIANCE: f64 = 2.0;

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

pub(crate) fn dot(features: &SparseFeatures, dense: &[f64]) -> f64 {
    features.iter().map(|&(at, value)| f64::from(value) * dense[at as usize]).sum()
}

impl Student {
    pub(crate) fn new(features: usize, options: usize) -> Self {
        let mut covariance = vec![0.0; packed_index(features, 0)];
        (0..features).for_each(|at| covariance[packed_index(at, at)] = PRIOR_VARIANCE);
        Self { features, options, covariance, weights: vec![0.0; features * options] }
    }

    /// Learns one example. Returns the variance, among the options, of the errors that it made
    /// before.
    pub(crate) fn learn(&mut self, features: &SparseFeatures, scores: &[f32]) -> f32 {
        let mean = scores.iter().sum::<f32>() / scores.len() as f32;
        let residuals: PerOption = (scores.iter().zip(self.predict(features)))
            .map(|(score, predicted)| score - mean - predicted)
            .collect();
        let direction = self.direction(features);
        let total = 1.0 + dot(features, &direction);
        for (row, weights) in self.weights.chunks_mut(self.options).enumerate() {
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
            / (self.options - 1).max(1) as f32
    }

    /// Drops the covariance, which only learning needs and which is nearly all of the student's
    /// size.
    pub(crate) fn finish(&mut self) {
        self.covariance = Vec::new();
    }

    pub(crate) fn predict(&self, features: &SparseFeatures) -> PerOption {
        let score = |option: usize| {
            let terms = features.iter().map(|&(at, value)| {
                f64::from(value) * self.weights[at as usize * self.options + option]
            });
            terms.sum::<f64>() as f32
        };
        (0..self.options).map(score).collect()
    }

    /// Returns the covariance times a case's features: the direction in which the weights would
    /// move if the case were learned.
    pub(crate) fn direction(&self, features: &SparseFeatures) -> Vec<f64> {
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
        let mut student = Student::new(3, 2);
        student.learn(&SparseFeatures::from_slice(&[(0, 1.0)]), &[-4.0, -6.0]);
        student.learn(&SparseFeatures::from_slice(&[(0, 1.0), (1, 1.0)]), &[3.0, -3.0]);
        let expected = [12.0, -12.0, 14.0, -14.0, 0.0, 0.0].map(|weight| weight / 11.0);
        assert!(student.weights.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6));
        assert_eq!([0, 1, 2].map(|feature| student.has_never_seen(feature)), [false, false, true]);
    }
}
