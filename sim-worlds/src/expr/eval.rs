//! Evaluates expressions. A result that would be infinite or NaN is an [`EvalError`] instead.

use std::ops::RangeInclusive;

use super::Expr;
use super::lanes::Lanes;
use super::program::NumberCode;
use super::run::is_true;
use super::scope::{EvalError, Scope};

impl Expr {
    #[inline(always)]
    fn check<const N: usize>(&self, scope: &Scope<'_, N>) -> Result<(), EvalError> {
        scope
            .problem()
            .map_or(Ok(()), |(lane, problem)| Err(scope.error_in(lane, &self.place, problem)))
    }

    /// Returns the expression's value in each of the `lanes`. The other lanes' values mean nothing.
    #[inline]
    pub(crate) fn values_in<const N: usize>(
        &self,
        scope: &mut Scope<'_, N>,
        lanes: Lanes,
    ) -> Result<[f64; N], EvalError> {
        let values = if lanes.is_empty() { [0.0; N] } else { scope.number(&self.code, lanes) };
        self.check(scope).map(|()| values)
    }

    /// Returns those of the `lanes` in which the condition holds.
    #[inline]
    pub(crate) fn holds_in<const N: usize>(
        &self,
        scope: &mut Scope<'_, N>,
        lanes: Lanes,
    ) -> Result<Lanes, EvalError> {
        let holding = match &*self.code {
            NumberCode::Truth(test) => scope.test(test, lanes),
            &NumberCode::Constant(value) if is_true(value) => lanes,
            _ => {
                let values = self.values_in(scope, lanes)?;
                lanes.filter_all::<N>(|lane| is_true(values[lane]))
            }
        };
        self.check(scope).map(|()| holding)
    }

    /// Returns the first lane in which the condition holds. A problem in a later lane is no error.
    pub(crate) fn first_holding<const N: usize>(
        &self,
        scope: &mut Scope<'_, N>,
    ) -> Result<Option<usize>, EvalError> {
        let lanes = scope.lanes;
        let values = scope.number(&self.code, lanes);
        let first = lanes.iter().find(|&lane| is_true(values[lane]));
        let later = lanes - first.map_or(lanes, |lane| Lanes::up_to(lane + 1));
        scope.problems.iter_mut().for_each(|(failed, _)| *failed = *failed - later);
        self.check(scope).map(|()| first)
    }

    /// Evaluates the expression as weights, which must be from 0 to 1e12.
    pub(crate) fn weights_in<const N: usize>(
        &self,
        scope: &mut Scope<'_, N>,
        lanes: Lanes,
    ) -> Result<[f64; N], EvalError> {
        let weights = self.values_in(scope, lanes)?;
        let valid = lanes.filter_all::<N>(|lane| (weights[lane] >= 0.0) & (weights[lane] <= 1e12));
        (lanes - valid).iter().next().map_or(Ok(weights), |lane| {
            let problem = format!("a weight of {} is not from 0 to 1e12", weights[lane]);
            Err(scope.error_in(lane, &self.place, &problem))
        })
    }

    /// Evaluates the expression, and returns the values with those of the `lanes` that read no gap.
    pub(crate) fn values_unless_gap<const N: usize>(
        &self,
        scope: &mut Scope<'_, N>,
        lanes: Lanes,
    ) -> Result<([f64; N], Lanes), EvalError> {
        scope.gaps = Lanes::NONE;
        scope.notes_gaps = true;
        let values = if lanes.is_empty() { [0.0; N] } else { scope.number(&self.code, lanes) };
        scope.notes_gaps = false;
        scope.problems.iter_mut().for_each(|(failed, _)| *failed = *failed - scope.gaps);
        self.check(scope).map(|()| (values, lanes - scope.gaps))
    }

    #[inline]
    pub(crate) fn value(&self, scope: &mut Scope<'_>) -> Result<f64, EvalError> {
        self.values_in(scope, Lanes::FIRST).map(|[value]| value)
    }

    #[inline]
    pub(crate) fn holds(&self, scope: &mut Scope<'_>) -> Result<bool, EvalError> {
        self.holds_in(scope, Lanes::FIRST).map(|holding| !holding.is_empty())
    }

    /// Evaluates the expression as a weight, which must be from 0 to 1e12.
    pub(crate) fn weight(&self, scope: &mut Scope<'_>) -> Result<f64, EvalError> {
        self.weights_in(scope, Lanes::FIRST).map(|[weight]| weight)
    }

    /// Evaluates a number for a sentence. Returns `None` if that reads a gap, or a metric that has
    /// not been measured yet. The scope can be used again after an error.
    pub(crate) fn shown_value(&self, scope: &mut Scope<'_>) -> Result<Option<f64>, EvalError> {
        scope.has_read_unmeasured = false;
        let value = self.values_unless_gap(scope, Lanes::FIRST);
        scope.problems.clear();
        let value = value.map(|([value], known)| known.has(0).then_some(value));
        if scope.has_read_unmeasured { Ok(None) } else { value }
    }

    /// Evaluates an expression that refers to no agent, such as a stock's drift.
    pub(crate) fn global_value(&self, scope: &mut Scope<'_>) -> Result<f64, EvalError> {
        let [value] = scope.number(&self.code, Lanes::FIRST);
        scope
            .problem()
            .map_or(Ok(value), |(_, problem)| Err(scope.global_error(&self.place, problem)))
    }

    /// Evaluates an expression that refers to no agent, and checks that it is a whole number in
    /// `range`.
    pub(crate) fn global_count(
        &self,
        scope: &mut Scope<'_>,
        range: RangeInclusive<u32>,
    ) -> Result<u32, EvalError> {
        let value = self.global_value(scope)?;
        let count = value as u32;
        let (low, high) = range.clone().into_inner();
        (f64::from(count) == value && range.contains(&count)).then_some(count).ok_or_else(|| {
            let problem = format!("{value} is not a whole number from {low} to {high}");
            scope.global_error(&self.place, &problem)
        })
    }
}
