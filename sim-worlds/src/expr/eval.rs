//! Evaluates expressions. A result that would be infinite or NaN is an [`EvalError`] instead.

use std::ops::RangeInclusive;

use super::scope::{EvalError, Scope};
use super::variable::Variable;
use super::{Expr, ExprNode, Operator};

/// Returns whether a condition's value is true. A gap is neither true nor false.
#[inline(always)]
pub(super) fn is_true(value: f64) -> bool {
    value.abs() > 0.0
}

impl Scope<'_> {
    /// Records the problem if it is the first, and returns a placeholder so that evaluation can go
    /// on.
    #[cold]
    pub(super) fn fail(&mut self, problem: &'static str) -> f64 {
        self.problem.get_or_insert(problem);
        0.0
    }

    /// Evaluates a node. Most nodes are leaves, so the most common leaves are handled without a
    /// call.
    #[inline(always)]
    pub(super) fn eval(&mut self, node: &ExprNode) -> f64 {
        match *node {
            ExprNode::Constant(value) => value,
            ExprNode::Variable(Variable::Stat(who, id)) => {
                self.society.stats(self.who(who))[id.index()]
            }
            ExprNode::Variable(Variable::Amount) => self.amount,
            ExprNode::Variable(ref variable) => self.variable(variable),
            ExprNode::Named(..) | ExprNode::Metric(_) => self.eval_by_name(node),
            ExprNode::Shared(ref node) => is_true(self.eval_out_of_line(node)).into(),
            ExprNode::Binary(operator, ref operands) => self.binary(operator, operands),
            ExprNode::Call(function, ref arguments) => self.call(function, arguments),
        }
    }

    /// Calls [`eval`](Self::eval) without inlining it, for recursion.
    #[inline(never)]
    pub(super) fn eval_out_of_line(&mut self, node: &ExprNode) -> f64 {
        self.eval(node)
    }

    /// Evaluates a node that compares or looks up a name.
    #[inline(never)]
    fn eval_by_name(&mut self, node: &ExprNode) -> f64 {
        match node {
            ExprNode::Named(who, name) => {
                (self.society.persona(self.who(*who)).name == **name).into()
            }
            ExprNode::Metric(name) => {
                let value = self.society.registry.metrics.get(&**name).copied();
                self.has_read_unmeasured |= value.is_none();
                value.unwrap_or(0.0)
            }
            _ => 0.0,
        }
    }

    #[inline]
    pub(super) fn finite(&mut self, value: f64) -> f64 {
        if value.is_finite() { value } else { self.fail("the result is too large or undefined") }
    }

    fn binary(&mut self, operator: Operator, [left, right]: &[ExprNode; 2]) -> f64 {
        let a = self.eval(left);
        if (operator == Operator::Or && is_true(a)) || (operator == Operator::And && !is_true(a)) {
            return is_true(a).into();
        }
        let b = self.eval(right);
        match operator {
            Operator::Or | Operator::And => is_true(b).into(),
            Operator::Equal => (a == b).into(),
            Operator::Unequal => is_true(a - b).into(),
            Operator::Less => (a < b).into(),
            Operator::AtMost => (a <= b).into(),
            Operator::Greater => (a > b).into(),
            Operator::AtLeast => (a >= b).into(),
            Operator::Add => self.finite(a + b),
            Operator::Subtract => self.finite(a - b),
            Operator::Multiply => self.finite(a * b),
            Operator::Divide | Operator::Modulo if b == 0.0 => self.fail("division by zero"),
            Operator::Divide => self.finite(a / b),
            Operator::Modulo => self.finite(a.rem_euclid(b)),
        }
    }
}

impl Expr {
    #[inline(always)]
    pub(crate) fn value(&self, scope: &mut Scope<'_>) -> Result<f64, EvalError> {
        let value = scope.eval(&self.node);
        scope.problem.map_or(Ok(value), |problem| Err(scope.error_at(&self.place, problem)))
    }

    /// Evaluates the expression, or returns `None` if that reads a gap.
    pub(crate) fn value_unless_gap(&self, scope: &mut Scope<'_>) -> Result<Option<f64>, EvalError> {
        scope.has_read_gap = false;
        let value = self.value(scope);
        if scope.has_read_gap {
            scope.problem = None;
            return Ok(None);
        }
        value.map(Some)
    }

    /// Evaluates a number for a sentence. Returns `None` if that reads a gap, or a metric that has
    /// not been measured yet. The scope can be used again after an error.
    pub(crate) fn shown_value(&self, scope: &mut Scope<'_>) -> Result<Option<f64>, EvalError> {
        scope.has_read_unmeasured = false;
        let value = self.value_unless_gap(scope);
        scope.problem = None;
        if scope.has_read_unmeasured { Ok(None) } else { value }
    }

    /// Evaluates an expression that refers to no agent, such as a stock's drift.
    pub(crate) fn global_value(&self, scope: &mut Scope<'_>) -> Result<f64, EvalError> {
        let value = scope.eval(&self.node);
        let place = &self.place;
        let tick = scope.tick;
        scope.problem.map_or(Ok(value), |problem| {
            Err(EvalError(format!("{place}: {problem}, at tick {tick}").into()))
        })
    }

    /// Evaluates an expression that refers to no agent, and checks that it is a whole number in
    /// `range`.
    pub(crate) fn global_count(
        &self,
        scope: &mut Scope<'_>,
        range: RangeInclusive<u32>,
    ) -> Result<u32, EvalError> {
        let value = self.global_value(scope)?;
        let place = &self.place;
        let tick = scope.tick;
        let count = value as u32;
        let (low, high) = range.clone().into_inner();
        (f64::from(count) == value && range.contains(&count)).then_some(count).ok_or_else(|| {
            let problem = format!("{value} is not a whole number from {low} to {high}");
            EvalError(format!("{place}: {problem}, at tick {tick}").into())
        })
    }

    #[inline(always)]
    pub(crate) fn holds(&self, scope: &mut Scope<'_>) -> Result<bool, EvalError> {
        self.value(scope).map(is_true)
    }

    /// Evaluates the expression as a weight, which must be from 0 to 1e12.
    pub(crate) fn weight(&self, scope: &mut Scope<'_>) -> Result<f64, EvalError> {
        let weight = self.value(scope)?;
        if !(0.0..=1e12).contains(&weight) {
            return Err(
                scope.error_at(&self.place, &format!("a weight of {weight} is not from 0 to 1e12"))
            );
        }
        Ok(weight)
    }
}
