//! Evaluation. No result is ever infinite or NaN: what would be is a [`EvalError`].

use std::ops::RangeInclusive;

use rand::RngExt;

use super::scope::{EvalError, Scope};
use super::variable::Variable;
use super::{Expr, ExprNode, Function, Operator};

impl Scope<'_> {
    #[cold]
    fn fail(&mut self, problem: &'static str) -> f64 {
        self.problem.get_or_insert(problem);
        0.0
    }

    /// Most nodes are leaves, so the commonest of those cost no call.
    #[inline(always)]
    fn eval(&mut self, node: &ExprNode) -> f64 {
        match *node {
            ExprNode::Constant(value) => value,
            ExprNode::Variable(Variable::Stat(who, id)) => {
                self.society.stats(self.who(who))[id.index()]
            }
            ExprNode::Variable(Variable::Amount) => self.amount,
            ExprNode::Variable(ref variable) => self.variable(variable),
            ExprNode::Named(..) | ExprNode::Metric(_) => self.by_name(node),
            ExprNode::Shared(ref node) => self.shared(node),
            ExprNode::Binary(operator, ref operands) => self.binary(operator, operands),
            ExprNode::Call(function, ref arguments) => self.call(function, arguments),
        }
    }

    #[inline(never)]
    fn shared(&mut self, node: &ExprNode) -> f64 {
        self.eval(node)
    }

    #[inline(never)]
    fn by_name(&self, node: &ExprNode) -> f64 {
        match node {
            ExprNode::Named(who, name) => {
                (self.society.persona(self.who(*who)).name == **name).into()
            }
            ExprNode::Metric(name) => {
                self.society.registry.metrics.get(&**name).copied().unwrap_or(0.0)
            }
            _ => 0.0,
        }
    }

    #[inline]
    fn finite(&mut self, value: f64) -> f64 {
        if value.is_finite() { value } else { self.fail("the result is too large or undefined") }
    }

    fn binary(&mut self, operator: Operator, [left, right]: &[ExprNode; 2]) -> f64 {
        let a = self.eval(left);
        if (operator == Operator::Or && a != 0.0) || (operator == Operator::And && a == 0.0) {
            return a;
        }
        let b = self.eval(right);
        match operator {
            Operator::Or | Operator::And => b,
            Operator::Equal => (a == b).into(),
            Operator::Unequal => (a != b).into(),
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

    fn call(&mut self, function: Function, arguments: &[ExprNode]) -> f64 {
        let a = self.eval(&arguments[0]);
        let mut argument = |index: usize| self.shared(&arguments[index]);
        let value = match function {
            Function::If => argument(if a != 0.0 { 1 } else { 2 }),
            Function::Min => a.min(argument(1)),
            Function::Max => a.max(argument(1)),
            Function::Clamp => match (argument(1), argument(2)) {
                (low, high) if low <= high => a.clamp(low, high),
                _ => self.fail("the low end of `clamp` is above its high end"),
            },
            Function::Abs => a.abs(),
            Function::Floor => a.floor(),
            Function::Round => a.round(),
            Function::Sqrt if a < 0.0 => self.fail("the square root of a negative number"),
            Function::Sqrt => a.sqrt(),
            Function::Exp => libm::exp(a),
            Function::Log if a <= 0.0 => {
                self.fail("the logarithm of a number that is not positive")
            }
            Function::Log => libm::log(a),
            Function::Pow => libm::pow(a, argument(1)),
            Function::Uniform => a + (argument(1) - a) * self.stream().random::<f64>(),
            Function::Normal => a + argument(1) * crate::normal::standard(self.stream()),
            Function::Chance => (self.stream().random::<f64>() < a).into(),
        };
        self.finite(value)
    }
}

impl Expr {
    #[inline(always)]
    pub(crate) fn value(&self, scope: &mut Scope<'_>) -> Result<f64, EvalError> {
        let value = scope.eval(&self.node);
        scope.problem.map_or(Ok(value), |problem| Err(scope.fault(&self.place, problem)))
    }

    /// Of one that is about no agent.
    pub(crate) fn shared_value(&self, scope: &mut Scope<'_>) -> Result<f64, EvalError> {
        let (value, place, tick) = (scope.eval(&self.node), &self.place, scope.tick);
        scope.problem.map_or(Ok(value), |problem| {
            Err(EvalError(format!("{place}: {problem}, at tick {tick}").into()))
        })
    }

    /// As [`shared_value`](Self::shared_value), for a whole number within a `range`.
    pub(crate) fn shared_count(
        &self,
        scope: &mut Scope<'_>,
        range: RangeInclusive<u32>,
    ) -> Result<u32, EvalError> {
        let (value, place, tick) = (self.shared_value(scope)?, &self.place, scope.tick);
        let (count, (low, high)) = (value as u32, range.clone().into_inner());
        (f64::from(count) == value && range.contains(&count)).then_some(count).ok_or_else(|| {
            let problem = format!("{value} is not a whole number from {low} to {high}");
            EvalError(format!("{place}: {problem}, at tick {tick}").into())
        })
    }

    #[inline(always)]
    pub(crate) fn holds(&self, scope: &mut Scope<'_>) -> Result<bool, EvalError> {
        Ok(self.value(scope)? != 0.0)
    }

    /// A value that may not be negative.
    pub(crate) fn weight(&self, scope: &mut Scope<'_>) -> Result<f64, EvalError> {
        let weight = self.value(scope)?;
        if !(0.0..=1e12).contains(&weight) {
            return Err(
                scope.fault(&self.place, &format!("a weight of {weight} is not from 0 to 1e12"))
            );
        }
        Ok(weight)
    }
}
