//! The screen's arithmetic.

/// Below this, a spread is rounding.
const FLAT: f64 = 1e-9;

pub(super) fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) =
        values.into_iter().fold((0.0, 0.0), |(sum, count), it| (sum + it, count + 1.0));
    sum / count
}

/// Of a sample.
pub(super) fn sd(values: &[f64]) -> f64 {
    let centre = mean(values.iter().copied());
    (values.iter().map(|it| (it - centre).powi(2)).sum::<f64>() / (values.len() - 1) as f64).sqrt()
}

/// Standard scores, which are all 0 if nobody differs.
pub(super) fn standard(values: &[f64]) -> Vec<f64> {
    let (centre, sd) = (mean(values.iter().copied()), sd(values));
    values.iter().map(|it| if sd > FLAT { (it - centre) / sd } else { 0.0 }).collect()
}

/// Pearson's, or 0 if nobody differs in one of them.
pub(super) fn correlation(a: &[f64], b: &[f64]) -> f64 {
    standard(a).iter().zip(standard(b)).map(|(a, b)| a * b).sum::<f64>() / (a.len() - 1) as f64
}

/// Between the two values that it falls between.
pub(super) fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    let place = share * (values.len() - 1) as f64;
    let (low, high) = (values[place.floor() as usize], values[place.ceil() as usize]);
    low + (high - low) * place.fract()
}

/// For each person, the share of the others whose `b` is further from this one's `a` than their own
/// `b` is. Chance is a half. Both have a column for each measure.
pub(super) fn nearness(a: &[Vec<f64>], b: &[Vec<f64>]) -> Vec<f64> {
    let columns: Vec<_> = a.iter().zip(b).map(|(a, b)| (standard(a), standard(b))).collect();
    let gap =
        |me: usize, it: usize| columns.iter().map(|(a, b)| (a[me] - b[it]).powi(2)).sum::<f64>();
    let share = |me: usize| {
        let leads = (0..a[0].len()).filter(|&it| it != me).map(|it| gap(me, it) - gap(me, me));
        mean(leads.map(|lead| if lead.abs() < FLAT { 0.5 } else { f64::from(lead > 0.0) }))
    };
    (0..a[0].len()).map(share).collect()
}

/// How one trait's item ratings moved with one event.
#[derive(Debug, PartialEq)]
pub(super) struct RatingChange {
    /// Cohen's, with linear weights. It is 0 if all the ratings are the same.
    pub(super) kappa: f64,
    pub(super) up: usize,
    pub(super) down: usize,
}

impl RatingChange {
    /// Each pair is a rating before and after, keyed so that more is more of the trait.
    pub(super) fn of(pairs: &[[usize; 2]]) -> Self {
        let gap = |a: usize, b: usize| a.abs_diff(b) as f64;
        let mut afters = Vec::new();
        for &[_, after] in pairs {
            afters.resize(afters.len().max(after + 1), 0.0);
            afters[after] += 1.0 / pairs.len() as f64;
        }
        let by_chance =
            |before| afters.iter().enumerate().map(|(at, it)| it * gap(before, at)).sum();
        let expected = mean(pairs.iter().map(|it| by_chance(it[0])));
        let observed = mean(pairs.iter().map(|it| gap(it[0], it[1])));
        Self {
            kappa: if expected > FLAT { 1.0 - observed / expected } else { 0.0 },
            up: pairs.iter().filter(|it| it[1] > it[0]).count(),
            down: pairs.iter().filter(|it| it[1] < it[0]).count(),
        }
    }

    /// BFI-Adapt's κ·(2·DCR − 1), or 0 unless most moves have the `expected` sign.
    pub(super) fn score(&self, expected: i32) -> f64 {
        let lead = (self.up as f64 - self.down as f64) * f64::from(expected);
        if lead > 0.0 { self.kappa * lead / (self.up + self.down) as f64 } else { 0.0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_close(found: f64, worked: f64) {
        assert!((found - worked).abs() < 1e-12, "{found} is not {worked}");
    }

    #[test]
    fn a_correlation_is_the_one_worked_out() {
        // The deviations are -1.5, -0.5, 0.5, 1.5 and -1.5, 0.5, -0.5, 1.5: 4 over the root of 5 times 5.
        assert_close(correlation(&[1.0, 2.0, 3.0, 4.0], &[1.0, 3.0, 2.0, 4.0]), 0.8);
        assert_close(correlation(&[1.0, 2.0, 3.0], &[0.1; 3]), 0.0);
        assert_close(sd(&[1.0, 3.0, 5.0]), 2.0);
        assert_close(quantile(vec![4.0, 1.0, 2.0, 8.0], 0.5), 3.0);
    }

    #[test]
    fn a_movement_is_the_one_worked_out() {
        // The gaps are 1, 1, 0, 1, 1: a mean of 0.8. The later ratings are 2, 3, 3, 5, 4, whose gaps from
        // the earlier ones of 1 to 5 add up to 12, 7, 4, 5 and 8: a mean of 36/25. So kappa is 4/9.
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
        // The first is nearest its own. The second answers as the third should, and the third lies at
        // the second's value, as far from its own as from the first's.
        assert_eq!(nearness(&[vec![10.0, 30.0, 20.0]], &assigned), [1.0, 0.5, 0.25]);
        assert_eq!(nearness(&assigned, &[vec![7.0; 3]]), [0.5; 3]);
    }
}
