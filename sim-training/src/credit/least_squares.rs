//! The sums that a linear regression needs, and its solution under a ridge penalty.

use nalgebra::{Cholesky, DMatrix, DVector, Dyn};

/// A row of features, as each one's index and value. The indices rise, and absent features are 0.
pub(super) type SparseRow = [(u32, f32)];

/// The sums of products of some rows' features and targets.
#[derive(Clone)]
pub(super) struct RegressionSums {
    /// The products of each pair of features. Only the lower triangle is filled.
    products: DMatrix<f64>,
    /// The products of each feature with the target.
    pub(super) with_target: DVector<f64>,
    target_squares: f64,
    pub(super) rows: f64,
}

impl RegressionSums {
    pub(super) fn new(features: usize) -> Self {
        Self {
            products: DMatrix::zeros(features, features),
            with_target: DVector::zeros(features),
            target_squares: 0.0,
            rows: 0.0,
        }
    }

    pub(super) fn add_row(&mut self, row: &SparseRow, target: f64) {
        let features = self.with_target.len();
        for (place, &(index, value)) in row.iter().enumerate() {
            let value = f64::from(value);
            let column = &mut self.products.as_mut_slice()[index as usize * features..];
            for &(other, other_value) in &row[place..] {
                column[other as usize] += value * f64::from(other_value);
            }
            self.with_target[index as usize] += value * target;
        }
        self.target_squares += target * target;
        self.rows += 1.0;
    }

    pub(super) fn add_all(&mut self, other: &Self) {
        self.products += &other.products;
        self.with_target += &other.with_target;
        self.target_squares += other.target_squares;
        self.rows += other.rows;
    }

    /// Returns the sum of a feature's squares.
    pub(super) fn squares(&self, feature: usize) -> f64 {
        self.products[(feature, feature)]
    }

    /// Factorises the normal equations, with a positive `penalty` on each feature's squared weight.
    /// Returns `None` if the sums are not finite.
    pub(super) fn factorise(&self, penalty: impl Fn(usize) -> f64) -> Option<Cholesky<f64, Dyn>> {
        let mut matrix = self.products.clone();
        for feature in 0..matrix.nrows() {
            // A penalty that rounding would lose leaves dependent features without a solution.
            matrix[(feature, feature)] += penalty(feature).max(1e-9 * self.squares(feature));
        }
        matrix.cholesky()
    }

    /// Returns the sum of the squared errors that `weights` make on these rows.
    pub(super) fn squared_error(&self, weights: &DVector<f64>) -> f64 {
        let mut fitted = DVector::zeros(weights.len());
        fitted.sygemv(1.0, &self.products, weights, 0.0);
        (self.target_squares - 2.0 * weights.dot(&self.with_target) + weights.dot(&fitted)).max(0.0)
    }
}
