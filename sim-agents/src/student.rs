//! The student of one kind of question: ridge regression on the model's centred log-probabilities.
//! It is fitted to whole distributions, since sampled picks teach almost nothing.

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};
use sim_core::Shares;

use crate::features::Sparse;

const RIDGE: f64 = 0.5;

/// Sums are kept, not examples, so its size does not grow with a run. Matrices are column-major.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Student {
    features: usize,
    options: usize,
    /// XᵀX plus the ridge.
    gram: Vec<f64>,
    /// XᵀY.
    moments: Vec<f64>,
    /// A run of `options` weights for each feature.
    weights: Vec<f32>,
}

impl Student {
    pub(crate) fn new(features: usize, options: usize) -> Self {
        let gram = DMatrix::from_diagonal_element(features, features, RIDGE).as_slice().to_vec();
        let size = features * options;
        Self { features, options, gram, moments: vec![0.0; size], weights: vec![0.0; size] }
    }

    pub(crate) fn learn<'a>(&mut self, examples: impl IntoIterator<Item = (Sparse, &'a Shares)>) {
        for (features, scores) in examples {
            let mean = scores.iter().sum::<f32>() / scores.len() as f32;
            for &(row, value) in &features {
                let value = f64::from(value);
                for &(column, other) in &features {
                    self.gram[column * self.features + row] += value * f64::from(other);
                }
                for (option, score) in scores.iter().enumerate() {
                    self.moments[option * self.features + row] += value * f64::from(score - mean);
                }
            }
        }
        let moments = DMatrix::from_column_slice(self.features, self.options, &self.moments);
        self.weights =
            self.factor().solve(&moments).transpose().iter().map(|&weight| weight as f32).collect();
    }

    pub(crate) fn predict(&self, features: &Sparse) -> Shares {
        let mut scores = Shares::from_elem(0.0, self.options);
        for &(feature, value) in features {
            for (score, weight) in scores.iter_mut().zip(&self.weights[feature * self.options..]) {
                *score += value * weight;
            }
        }
        scores
    }

    /// The covariance of its weights, up to a factor: how unsure it is in each direction.
    pub(crate) fn uncertainty(&self) -> DMatrix<f64> {
        self.factor().inverse()
    }

    fn factor(&self) -> nalgebra::Cholesky<f64, nalgebra::Dyn> {
        let gram = DMatrix::from_column_slice(self.features, self.features, &self.gram);
        gram.cholesky().expect("the ridge keeps the matrix positive definite")
    }
}
