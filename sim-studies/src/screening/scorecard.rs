//! The checks as they are made, each with its interval and its control.

use std::fmt;

use rand::RngExt;
use rand::seq::SliceRandom;
use serde::Serialize;
use sim_core::{RngDomain, RngKey};

use super::ScreenPart;
use super::statistics::{correlation, mean, nearness, quantile};

/// Of resamples for an interval, and of shuffles for a control.
pub(super) const DRAWS: usize = 1000;
/// An agreement must be above this share of the shuffles.
const BEYOND_LUCK: f64 = 0.95;

#[derive(Debug, Serialize)]
pub struct ScreenCheck {
    pub part: ScreenPart,
    #[serde(rename = "check")]
    pub name: String,
    pub agents: usize,
    pub value: f64,
    /// A 95% interval, from resampling the personas.
    pub low: f64,
    pub high: f64,
    #[serde(flatten)]
    pub wanted: PassRange,
    /// What it must be above besides: all but a twentieth of the shuffles, or the retest.
    pub control: Option<f64>,
    pub passed: bool,
}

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

    pub(super) fn admits(self, value: f64) -> bool {
        self.min.is_none_or(|it| value >= it) && self.max.is_none_or(|it| value <= it)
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

/// A figure that each persona has.
pub(super) struct PersonaMeasure {
    pub(super) name: &'static str,
    pub(super) values: Vec<f64>,
    pub(super) wanted: PassRange,
}

pub(super) struct Scorecard {
    pub(super) checks: Vec<ScreenCheck>,
    pub(super) measures: Vec<PersonaMeasure>,
    /// Each shuffle, and whether it has passed every agreement so far.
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

    /// The share of the shuffles that pass all the agreements, if there were any.
    pub(super) fn shuffles_passed(&self) -> Option<f64> {
        self.has_agreements.then(|| mean(self.shuffles.iter().map(|it| it.1.into())))
    }

    /// `figure` is of the personas at some places among the first `agents`.
    pub(super) fn check(
        &mut self,
        (part, name): (ScreenPart, &str),
        (wanted, control): (PassRange, Option<f64>),
        agents: usize,
        figure: impl Fn(&[usize]) -> f64,
    ) {
        let (value, mut stream) =
            (figure(&Vec::from_iter(0..agents)), self.rng_key.round(2).stream());
        let resample =
            |_| figure(&(0..agents).map(|_| stream.random_range(0..agents)).collect::<Vec<_>>());
        let again: Vec<f64> = (0..DRAWS).map(resample).collect();
        let (low, high) = (quantile(again.clone(), 0.025), quantile(again, 0.975));
        let passed = wanted.admits(value) && control.is_none_or(|it| value > it);
        self.checks.push(ScreenCheck {
            part,
            name: name.into(),
            agents,
            value,
            low,
            high,
            wanted,
            control,
            passed,
        });
    }

    /// The mean of a figure that each persona has, and is held to by itself too.
    pub(super) fn each(
        &mut self,
        part: ScreenPart,
        name: &'static str,
        wanted: PassRange,
        values: Vec<f64>,
    ) {
        self.check((part, name), (wanted, None), values.len(), |rows| mean(picked(&values, rows)));
        self.measures.push(PersonaMeasure { name, values, wanted });
    }

    /// The mean correlation over personas of each column of `a` with the same of `b`.
    pub(super) fn agreement(
        &mut self,
        name: (ScreenPart, &str),
        min: f64,
        a: &[Vec<f64>],
        b: &[Vec<f64>],
    ) {
        let figure = |left: &[usize], right: &[usize]| {
            mean(a.iter().zip(b).map(|(a, b)| correlation(&picked(a, left), &picked(b, right))))
        };
        let all = Vec::from_iter(0..a[0].len());
        let shuffled: Vec<f64> = self.shuffles.iter().map(|it| figure(&all, &it.0)).collect();
        let control = quantile(shuffled.clone(), BEYOND_LUCK);
        for ((_, has_passed), value) in self.shuffles.iter_mut().zip(shuffled) {
            *has_passed &= value >= min && value > control;
        }
        self.has_agreements = true;
        self.check(name, (PassRange::min(min), Some(control)), all.len(), |rows| {
            figure(rows, rows)
        });
    }

    /// Each persona's `b` should be nearer its own `a` than most others' are.
    pub(super) fn recognise(&mut self, name: &'static str, a: &[Vec<f64>], b: &[Vec<f64>]) {
        self.measures.push(PersonaMeasure {
            name,
            values: nearness(a, b),
            wanted: PassRange::min(0.6),
        });
    }
}

pub(super) fn picked(values: &[f64], rows: &[usize]) -> Vec<f64> {
    rows.iter().map(|&row| values[row]).collect()
}
