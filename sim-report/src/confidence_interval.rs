//! The mean of a sample and its 95% confidence interval, from Student's t distribution.

use std::collections::BTreeMap;

use statrs::distribution::{ContinuousCDF, StudentsT};

/// Returns the mean, or `None` if there are no values.
pub fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// Returns the two ends of the 95% confidence interval of the mean, or `None` if there are fewer
/// than two values.
pub fn confidence_interval(values: &[f64]) -> Option<[f64; 2]> {
    let mean = mean(values)?;
    let count = values.len() as f64;
    let half = half_width(count, values.iter().map(|value| (value - mean).powi(2)).sum())?;
    Some([mean - half, mean + half])
}

/// Returns the mean and the ends of its 95% interval, for values that are independent only between
/// clusters. Each value comes after its cluster's number. With one value in each cluster, the
/// interval is the ordinary one.
pub fn clustered_estimate(values: &[(u64, f64)]) -> [Option<f64>; 3] {
    weighted_estimate(values.iter().map(|&(cluster, value)| (cluster, 1.0, value)))
}

/// Returns a [`clustered_estimate`] of a weighted mean. Each item is a cluster's number, a weight and
/// a value.
pub fn weighted_estimate(
    values: impl Iterator<Item = (u64, f64, f64)> + Clone,
) -> [Option<f64>; 3] {
    let total: f64 = values.clone().map(|(_, weight, _)| weight).sum();
    if total == 0.0 {
        return [None; 3];
    }
    let mean = values.clone().map(|(_, weight, value)| weight * value).sum::<f64>() / total;
    let mut deviations = BTreeMap::<u64, f64>::new();
    for (cluster, weight, value) in values {
        *deviations.entry(cluster).or_default() += weight * (value - mean);
    }
    let clusters = deviations.len() as f64;
    let size = total / clusters;
    let half = half_width(clusters, deviations.values().map(|sum| (sum / size).powi(2)).sum());
    [Some(mean), half.map(|half| mean - half), half.map(|half| mean + half)]
}

/// Returns half the interval's width, from the number of values and the sum of their squared
/// deviations from the mean.
pub(crate) fn half_width(count: f64, squares: f64) -> Option<f64> {
    let quantile = StudentsT::new(0.0, 1.0, count - 1.0).ok()?.inverse_cdf(0.975);
    Some(quantile * (squares / (count - 1.0) / count).sqrt()).filter(|half| half.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_of_one_cluster_count_as_one() {
        let [low, high] = confidence_interval(&[1.0, 2.0, 6.0]).unwrap();
        let twice = [(0, 0.5), (1, 2.0), (2, 7.0), (0, 1.5), (1, 2.0), (2, 5.0)];
        assert_eq!(clustered_estimate(&twice), [Some(3.0), Some(low), Some(high)]);
        assert_eq!(clustered_estimate(&[(4, 1.0), (4, 3.0)]), [Some(2.0), None, None]);
    }

    #[test]
    fn the_interval_matches_published_t_tables() {
        // The quantiles with 1, 4 and 9,999 degrees of freedom are 12.7062, 2.7764 and 1.9602.
        let half = |values: &[f64]| confidence_interval(values).unwrap()[1] - mean(values).unwrap();
        assert!((half(&[0.0, 2.0]) - 12.7062).abs() < 1e-3);
        assert!((half(&[1.0, 2.0, 3.0, 4.0, 5.0]) - 2.7764 * 0.5f64.sqrt()).abs() < 1e-3);
        assert!((half(&[-1.0, 1.0].repeat(5000)) - 0.019603).abs() < 1e-5);
        assert_eq!(
            [&[][..], &[1.0], &[0.0; 3]].map(confidence_interval),
            [None, None, Some([0.0; 2])]
        );
    }
}
