//! Evaluation. No result is ever infinite or NaN: what would be is a [`Fault`].

use std::borrow::Cow;
use std::ops::RangeInclusive;

use rand::RngExt;
use sim_core::{AgentId, RngKey, RngStream, SlotOwner, SocietyView, TickError, Tie};

use super::variable::Variable;
use super::{Expr, Function, Node, Operator};

/// An expression that went wrong in a run, worded with its line, agent and tick.
#[derive(Debug)]
pub(crate) struct Fault(Box<str>);

impl From<Fault> for TickError {
    fn from(fault: Fault) -> Self {
        Self::Rule(fault.0.into())
    }
}

/// What an expression is evaluated against.
pub(crate) struct Scope<'a> {
    pub(crate) society: &'a SocietyView<'a>,
    pub(crate) tick: u32,
    pub(crate) me: AgentId,
    pub(crate) other: Option<AgentId>,
    /// The tie that `me` holds to `other`. It is not read from memory until it is needed.
    pub(crate) tie: Option<Cow<'a, Tie>>,
    pub(crate) turn: u32,
    /// The index of the other's last move among all the world's moves.
    pub(crate) heard: Option<usize>,
    pub(crate) amount: f64,
    /// What the mechanism has at hand, such as a post's likes.
    pub(crate) local: &'a [f64],
    /// For a bystander's effects, whom the agent picked.
    pub(crate) picked: Option<AgentId>,
    rng_key: RngKey,
    /// Made at the first roll, since most expressions roll nothing.
    stream: Option<Box<RngStream>>,
    /// The first thing that went wrong. Evaluation goes on past it, which is faster than a check
    /// at every step.
    problem: Option<&'static str>,
}

impl<'a> Scope<'a> {
    #[inline]
    pub(crate) fn new(
        society: &'a SocietyView<'a>,
        tick: u32,
        rng_key: RngKey,
        me: AgentId,
    ) -> Self {
        let (other, tie, turn, heard, amount, local, picked, stream, problem) = Default::default();
        Self {
            society,
            tick,
            me,
            other,
            tie,
            turn,
            heard,
            amount,
            local,
            picked,
            rng_key,
            stream,
            problem,
        }
    }

    #[inline]
    pub(crate) fn with(self, other: AgentId) -> Self {
        let tie = self.society.network.tie(self.me, other);
        self.with_tie(other, tie)
    }

    /// For a caller that has the tie at hand.
    #[inline]
    pub(crate) fn with_tie(self, other: AgentId, tie: Option<&'a Tie>) -> Self {
        Self { other: Some(other), tie: tie.map(Cow::Borrowed), ..self }
    }

    #[cold]
    pub(crate) fn fault(&self, place: &str, problem: &str) -> Fault {
        let (id, name, tick) = (self.me.0, &self.society.persona(self.me).name, self.tick);
        Fault(format!("{place}: {problem}, for agent {id} ({name}) at tick {tick}").into())
    }

    /// Loading checks that there is an other wherever one is named.
    #[inline]
    pub(super) fn who(&self, who: SlotOwner) -> AgentId {
        self.other.filter(|_| who == SlotOwner::Other).unwrap_or(self.me)
    }

    fn stream(&mut self) -> &mut RngStream {
        self.stream.get_or_insert_with(|| {
            let rng_key = self.rng_key.agent(self.society.key(self.me));
            Box::new(
                self.other.map_or(rng_key, |other| rng_key.other(self.society.key(other))).stream(),
            )
        })
    }

    #[cold]
    fn fail(&mut self, problem: &'static str) -> f64 {
        self.problem.get_or_insert(problem);
        0.0
    }

    /// Most nodes are leaves, so the commonest of those cost no call.
    #[inline(always)]
    fn eval(&mut self, node: &Node) -> f64 {
        match *node {
            Node::Constant(value) => value,
            Node::Variable(Variable::Stat(who, id)) => {
                self.society.stats(self.who(who))[id.index()]
            }
            Node::Variable(Variable::Amount) => self.amount,
            Node::Variable(ref variable) => self.variable(variable),
            Node::Named(..) | Node::Metric(_) => self.by_name(node),
            Node::Shared(ref node) => self.shared(node),
            Node::Binary(operator, ref operands) => self.binary(operator, operands),
            Node::Call(function, ref arguments) => self.call(function, arguments),
        }
    }

    #[inline(never)]
    fn shared(&mut self, node: &Node) -> f64 {
        self.eval(node)
    }

    #[inline(never)]
    fn by_name(&self, node: &Node) -> f64 {
        match node {
            Node::Named(who, name) => (self.society.persona(self.who(*who)).name == **name).into(),
            Node::Metric(name) => {
                self.society.registry.metrics.get(&**name).copied().unwrap_or(0.0)
            }
            _ => 0.0,
        }
    }

    #[inline]
    fn finite(&mut self, value: f64) -> f64 {
        if value.is_finite() { value } else { self.fail("the result is too large or undefined") }
    }

    fn binary(&mut self, operator: Operator, [left, right]: &[Node; 2]) -> f64 {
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

    fn call(&mut self, function: Function, arguments: &[Node]) -> f64 {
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
    pub(crate) fn value(&self, scope: &mut Scope<'_>) -> Result<f64, Fault> {
        let value = scope.eval(&self.node);
        scope.problem.map_or(Ok(value), |problem| Err(scope.fault(&self.place, problem)))
    }

    /// Of one that is about no agent.
    pub(crate) fn shared_value(&self, scope: &mut Scope<'_>) -> Result<f64, Fault> {
        let (value, place, tick) = (scope.eval(&self.node), &self.place, scope.tick);
        scope.problem.map_or(Ok(value), |problem| {
            Err(Fault(format!("{place}: {problem}, at tick {tick}").into()))
        })
    }

    /// As [`shared_value`](Self::shared_value), for a whole number within a `range`.
    pub(crate) fn shared_count(
        &self,
        scope: &mut Scope<'_>,
        range: RangeInclusive<u32>,
    ) -> Result<u32, Fault> {
        let (value, place, tick) = (self.shared_value(scope)?, &self.place, scope.tick);
        let (count, (low, high)) = (value as u32, range.clone().into_inner());
        (f64::from(count) == value && range.contains(&count)).then_some(count).ok_or_else(|| {
            let problem = format!("{value} is not a whole number from {low} to {high}");
            Fault(format!("{place}: {problem}, at tick {tick}").into())
        })
    }

    #[inline(always)]
    pub(crate) fn holds(&self, scope: &mut Scope<'_>) -> Result<bool, Fault> {
        Ok(self.value(scope)? != 0.0)
    }

    /// A value that may not be negative.
    pub(crate) fn weight(&self, scope: &mut Scope<'_>) -> Result<f64, Fault> {
        let weight = self.value(scope)?;
        if !(0.0..=1e12).contains(&weight) {
            return Err(
                scope.fault(&self.place, &format!("a weight of {weight} is not from 0 to 1e12"))
            );
        }
        Ok(weight)
    }
}
