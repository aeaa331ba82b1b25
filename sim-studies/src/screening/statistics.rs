//! Computes the statistics that the screen's checks use.

/// A difference smaller than this is treated as rounding error.
const EPSILON: f64 = 1e-9;

pub(super) fn select_rows(values: &[f64], rows: &[usize]) -> Vec<f64> {
    rows.iter().map(|&row| values[row]).collect()
}

pub(super) fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) =
        values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

/// Returns the sample standard deviation.
pub(super) fn sd(values: &[f64]) -> f64 {
    let centre = mean(values.iter().copied());
    (values.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / (values.len() - 1) as f64)
        .sqrt()
}

/// Returns the z-scores, which are all 0 if the values do not vary.
pub(super) fn z_scores(values: &[f64]) -> Vec<f64> {
    let centre = mean(values.iter().copied());
    let sd = sd(values);
    values.iter().map(|value| if sd > EPSILON { (value - centre) / sd } else { 0.0 }).collect()
}

/// Returns Pearson's correlation, or 0 if either list does not vary.
pub(super) fn correlation(a: &[f64], b: &[f64]) -> f64 {
    z_scores(a).iter().zip(z_scores(b)).map(|(a, b)| a * b).sum::<f64>() / (a.len() - 1) as f64
}

/// Returns a quantile, with linear interpolation between the two nearest values.
pub(super) fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    let position = share * (values.len() - 1) as f64;
    let low = values[position.floor() as usize];
    let high = values[position.ceil() as usize];
    low + (high - low) * position.fract()
}

/// Returns, for each persona, the share of the other personas whose `b` is further from its `a`
/// than its own `b` is. Chance gives one half. `a` and `b` have a column for each measure.
pub(super) fn nearness(a: &[Vec<f64>], b: &[Vec<f64>]) -> Vec<f64> {
    let columns: Vec<_> = a.iter().zip(b).map(|(a, b)| (z_scores(a), z_scores(b))).collect();
    let gap = |row: usize, other: usize| {
        columns.iter().map(|(a, b)| (a[row] - b[other]).powi(2)).sum::<f64>()
    };
    let share = |row: usize| {
        let margins = (0..a[0].len())
            .filter(|&other| other != row)
            .map(|other| gap(row, other) - gap(row, row));
        mean(
            margins
                .map(|margin| if margin.abs() < EPSILON { 0.5 } else { f64::from(margin > 0.0) }),
        )
    };
    (0..a[0].len()).map(share).collect()
}

/// Describes how the ratings of one trait's items changed after one event.
#[derive(Debug, PartialEq)]
pub(super) struct RatingChange {
    /// Cohen's kappa with linear weights, which is 0 if all the ratings are the same.
    pub(super) kappa: f64,
    pub(super) up: usize,
    pub(super) down: usize,
}

impl RatingChange {
    /// Compares pairs of ratings, before and after. A higher rating must mean more of the trait.
    pub(super) fn of(pairs: &[[usize; 2]]) -> Self {
        let gap = |a: usize, b: usize| a.abs_diff(b) as f64;
        let mut after_shares = Vec::new();
        for &[_, after] in pairs {
            after_shares.resize(after_shares.len().max(after + 1), 0.0);
            after_shares[after] += 1.0 / pairs.len() as f64;
        }
        let by_chance = |before| {
            after_shares.iter().enumerate().map(|(rating, share)| share * gap(before, rating)).sum()
        };
        let expected = mean(pairs.iter().map(|&[before, _]| by_chance(before)));
        let observed = mean(pairs.iter().map(|&[before, after]| gap(before, after)));
        Self {
            kappa: if expected > EPSILON { 1.0 - observed / expected } else { 0.0 },
            up: pairs.iter().filter(|[before, after]| after > before).count(),
            down: pairs.iter().filter(|[before, after]| after < before).count(),
        }
    }

    /// Returns BFI-Adapt's κ·(2·DCR − 1), or 0 unless most changes have the `expected` sign.
    pub(super) fn score(&self, expected: i32) -> f64 {
        let margin = (self.up as f64 - self.down as f64) * f64::from(expected);
        if margin > 0.0 { self.kappa * margin / (self.up + self.down) as f64 } else { 0.0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_close(found: f64, expected: f64) {
        assert!((found - expected).abs() < 1e-12, "{found} is not {expected}");
    }

    #[test]
    fn a_correlation_is_the_one_worked_out() {
        // The deviations are -1.5, -0.5, 0.5, 1.5 and -1.5, 0.5, -0.5, 1.5, which gives 4 over the
        // root of 5 times 5.
        assert_close(correlation(&[1.0, 2.0, 3.0, 4.0], &[1.0, 3.0, 2.0, 4.0]), 0.8);
        assert_close(correlation(&[1.0, 2.0, 3.0], &[0.1; 3]), 0.0);
        assert_close(sd(&[1.0, 3.0, 5.0]), 2.0);
        assert_close(quantile(vec![4.0, 1.0, 2.0, 8.0], 0.5), 3.0);
    }

    #[test]
    fn a_rating_change_is_the_one_worked_out() {
        // The gaps are 1, 1, 0, 1, 1, with a mean of 0.8. The later ratings are 2, 3, 3, 5, 4.
        // Their gaps from the earlier ratings of 1 to 5 add up to 12, 7, 4, 5 and 8, with a mean of
        // 36/25. So kappa is 4/9.
        let moved = RatingChange::of(&[[1, 2], [2, 3], [3, 3], [4, 5], [5, 4]]);
        assert_close(moved.kappa, 4.0 / 9.0);
        // Three of four moves are up, so 2·DCR − 1 is a half.
        assert_close(moved.score(1), 2.0 / 9.0);
        assert_eq!((moved.up, moved.down, moved.score(-1)), (3, 1, 0.0));
        assert_eq!(
            RatingChange::of(&[[1, 1], [5, 5]]),
            RatingChange { kappa: 1.0, up: 0, down: 0 }
        );
        assert_eq!(RatingChange::of(&[[3, 3], [3, 3]]).score(1), 0.0);
    }

    #[test]
    fn nearness_is_a_half_for_answers_that_ignore_the_persona() {
        let assigned = [vec![1.0, 2.0, 3.0]];
        // The first persona is nearest to its own value. The second answers as the third should.
        // The third lies at the second's value, as far from its own as from the first's.
        assert_eq!(nearness(&[vec![10.0, 30.0, 20.0]], &assigned), [1.0, 0.5, 0.25]);
        assert_eq!(nearness(&assigned, &[vec![7.0; 3]]), [0.5; 3]);
    }
}
