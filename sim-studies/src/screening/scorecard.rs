//! Collects a screen's checks, each with a bootstrap interval and, where it has one, a control.

use std::fmt;

use rand::RngExt;
use rand::seq::SliceRandom;
use serde::Serialize;
use sim_core::{RngDomain, RngKey};

use super::options::ScreenPart;
use super::statistics::{correlation, mean, nearness, quantile, select_rows};

/// An interval uses this many resamples, and a control uses this many shuffles.
pub(super) const DRAWS: usize = 1000;
/// An agreement must be higher than this share of the shuffles' agreements.
const CONTROL_QUANTILE: f64 = 0.95;

/// One test of the model over the whole sample.
#[derive(Debug, Serialize)]
pub struct ScreenCheck {
    pub part: ScreenPart,
    #[serde(rename = "check")]
    pub name: String,
    pub agents: usize,
    pub value: f64,
    /// `low` and `high` bound a 95% interval, which comes from resampling the personas.
    pub low: f64,
    pub high: f64,
    #[serde(flatten)]
    pub range: PassRange,
    /// The value must also be above this control, which is the 95th percentile of the shuffles or
    /// the retest's value.
    pub control: Option<f64>,
    pub passed: bool,
}

/// The values that pass a check. Both ends are included.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct PassRange {
    pub min: Option<f64>,
    pub max: Option<f64>,
}

impl PassRange {
    pub(super) const fn min(min: f64) -> Self {
        Self { min: Some(min), max: None }
    }

    pub(super) const fn max(max: f64) -> Self {
        Self { min: None, max: Some(max) }
    }

    pub(super) const fn between(min: f64, max: f64) -> Self {
        Self { min: Some(min), max: Some(max) }
    }

    pub(super) fn contains(self, value: f64) -> bool {
        self.min.is_none_or(|min| value >= min) && self.max.is_none_or(|max| value <= max)
    }
}

impl fmt::Display for PassRange {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.min, self.max) {
            (Some(min), Some(max)) => write!(out, "{min} to {max}"),
            (Some(min), None) => write!(out, "{min} or more"),
            (None, max) => write!(out, "{} or less", max.unwrap_or(f64::INFINITY)),
        }
    }
}

/// A figure that is measured for each persona, so that single personas and roles can be judged.
pub(super) struct PersonaMeasure {
    pub(super) name: &'static str,
    pub(super) values: Vec<f64>,
    pub(super) range: PassRange,
}

/// The checks and measures that a screen has made so far.
pub(super) struct Scorecard {
    pub(super) checks: Vec<ScreenCheck>,
    pub(super) measures: Vec<PersonaMeasure>,
    /// Each shuffle is an order of the personas, with whether it has passed every check of
    /// agreement so far.
    shuffles: Vec<(Vec<usize>, bool)>,
    has_agreements: bool,
    rng_key: RngKey,
}

impl Scorecard {
    pub(super) fn new(seed: u64, agents: usize) -> Self {
        let rng_key = RngKey::new(seed, RngDomain::new("screen"), 0);
        let mut stream = rng_key.round(1).stream();
        let shuffle = |_| {
            let mut order: Vec<usize> = (0..agents).collect();
            order.shuffle(&mut stream);
            (order, true)
        };
        let shuffles = (0..DRAWS).map(shuffle).collect();
        Self { checks: Vec::new(), measures: Vec::new(), shuffles, has_agreements: false, rng_key }
    }

    /// Returns the share of the shuffles that pass every check of agreement, if there was any such
    /// check.
    pub(super) fn shuffles_passed(&self) -> Option<f64> {
        self.has_agreements.then(|| mean(self.shuffles.iter().map(|&(_, passed)| passed.into())))
    }

    /// Adds a check. `statistic` computes its value from a list of rows, each of which is one of
    /// the first `agents` personas.
    pub(super) fn add_check(
        &mut self,
        part: ScreenPart,
        name: &str,
        range: PassRange,
        control: Option<f64>,
        agents: usize,
        statistic: impl Fn(&[usize]) -> f64,
    ) {
        let value = statistic(&Vec::from_iter(0..agents));
        let mut stream = self.rng_key.round(2).stream();
        let resample =
            |_| statistic(&(0..agents).map(|_| stream.random_range(0..agents)).collect::<Vec<_>>());
        let resampled: Vec<f64> = (0..DRAWS).map(resample).collect();
        let low = quantile(resampled.clone(), 0.025);
        let high = quantile(resampled, 0.975);
        let passed = range.contains(value) && control.is_none_or(|control| value > control);
        self.checks.push(ScreenCheck {
            part,
            name: name.into(),
            agents,
            value,
            low,
            high,
            range,
            control,
            passed,
        });
    }

    /// Adds a check on the mean of `values`, and holds each persona's own value to the same range.
    pub(super) fn add_measure(
        &mut self,
        part: ScreenPart,
        name: &'static str,
        range: PassRange,
        values: Vec<f64>,
    ) {
        self.add_check(part, name, range, None, values.len(), |rows| {
            mean(select_rows(&values, rows))
        });
        self.measures.push(PersonaMeasure { name, values, range });
    }

    /// Adds a check that two sets of answers agree. Its value is the mean, over the columns, of the
    /// correlation across personas between a column of `a` and the same column of `b`.
    pub(super) fn add_agreement(
        &mut self,
        part: ScreenPart,
        name: &str,
        min: f64,
        a: &[Vec<f64>],
        b: &[Vec<f64>],
    ) {
        let statistic = |left: &[usize], right: &[usize]| {
            mean(
                a.iter()
                    .zip(b)
                    .map(|(a, b)| correlation(&select_rows(a, left), &select_rows(b, right))),
            )
        };
        let all_rows = Vec::from_iter(0..a[0].len());
        let shuffled: Vec<f64> =
            self.shuffles.iter().map(|(order, _)| statistic(&all_rows, order)).collect();
        let control = quantile(shuffled.clone(), CONTROL_QUANTILE);
        for ((_, has_passed), value) in self.shuffles.iter_mut().zip(shuffled) {
            *has_passed &= value >= min && value > control;
        }
        self.has_agreements = true;
        self.add_check(part, name, PassRange::min(min), Some(control), all_rows.len(), |rows| {
            statistic(rows, rows)
        });
    }

    /// Adds a measure of whether each persona's answers in `b` are nearer to its answers in `a`
    /// than most other personas' are.
    pub(super) fn add_nearness(&mut self, name: &'static str, a: &[Vec<f64>], b: &[Vec<f64>]) {
        self.measures.push(PersonaMeasure {
            name,
            values: nearness(a, b),
            range: PassRange::min(0.6),
        });
    }
}
