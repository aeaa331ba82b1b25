//! Evaluation. No result is ever infinite or NaN: what would be is a [`Fault`].

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_distr::StandardNormal;
use sim_core::{Agent, AgentId, Dice, Society, Stream, TickError, Tie, Who};

use super::{Expr, Function, Node, Operator, TieField, Variable};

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
    pub(crate) society: &'a Society,
    pub(crate) tick: u32,
    pub(crate) me: Agent<'a>,
    pub(crate) other: Option<Agent<'a>>,
    /// The tie that `me` holds to `other`.
    pub(crate) tie: Option<Tie>,
    pub(crate) turn: u32,
    /// The index of the other's last move among all the world's moves.
    pub(crate) heard: Option<usize>,
    pub(crate) amount: f64,
    dice: Dice,
    /// Made at the first roll, since most expressions roll nothing.
    stream: Option<Box<Stream>>,
}

type Value = Result<f64, &'static str>;

impl<'a> Scope<'a> {
    pub(crate) fn new(society: &'a Society, tick: u32, dice: Dice, me: Agent<'a>) -> Self {
        let dice = dice.agent(me.id);
        let (other, tie, heard, stream) = (None, None, None, None);
        Self { society, tick, me, other, tie, turn: 0, heard, amount: 0.0, dice, stream }
    }

    pub(crate) fn with(self, other: AgentId) -> Self {
        let tie = self.society.network().tie(self.me.id, other).copied();
        self.with_tie(other, tie)
    }

    /// Brings in one of the agent's ties, by its dice. Returns false if it has none.
    pub(crate) fn meet_a_tie(&mut self) -> bool {
        let ties = self.society.network().ties_of(self.me.id);
        let Some(&(other, tie)) = ties.choose(self.stream()) else { return false };
        (self.other, self.tie) = (Some(self.society.agent(other)), Some(tie));
        true
    }

    /// For a caller that has the tie at hand.
    pub(crate) fn with_tie(self, other: AgentId, tie: Option<Tie>) -> Self {
        Self { other: Some(self.society.agent(other)), tie, dice: self.dice.other(other), ..self }
    }

    pub(crate) fn fault(&self, place: &str, problem: &str) -> Fault {
        let (id, name, tick) = (self.me.id.0, &self.me.persona.name, self.tick);
        Fault(format!("{place}: {problem}, for agent {id} ({name}) at tick {tick}").into())
    }

    /// Loading checks that there is an other wherever one is named.
    pub(super) fn who(&self, who: Who) -> Agent<'a> {
        self.other.filter(|_| who == Who::Other).unwrap_or(self.me)
    }

    fn stream(&mut self) -> &mut Stream {
        self.stream.get_or_insert_with(|| Box::new(self.dice.stream()))
    }

    fn variable(&self, variable: Variable) -> f64 {
        let or_none = |index: Option<usize>| index.map_or(0.0, |index| index as f64 + 1.0);
        match variable {
            Variable::Tick => self.tick.into(),
            Variable::Turn => self.turn.into(),
            Variable::Heard => or_none(self.heard),
            Variable::Amount => self.amount,
            Variable::Attribute(who, id) => self.who(who).persona.attributes[id.index()],
            Variable::Stat(who, id) => self.who(who).stats[id.index()],
            Variable::Pick(who, id) => or_none(self.who(who).picks[id.index()].map(usize::from)),
            Variable::Ties(who) => self.society.network().degree(self.who(who).id) as f64,
            Variable::Remembers(kind) => {
                let about = self.other.map(|other| other.id);
                self.me.memories.iter().any(|memory| memory.is(kind, about)).into()
            }
            Variable::Tie(who, field) => {
                let tie = match who {
                    Who::Me => self.tie.as_ref(),
                    Who::Other => self.society.network().tie(self.who(who).id, self.me.id),
                };
                tie.map_or(0.0, |tie| match field {
                    TieField::Exists => 1.0,
                    TieField::Kind => or_none(Some(tie.kind.index())),
                    TieField::Affection => tie.affection.into(),
                    TieField::Respect => tie.respect.into(),
                    TieField::Idle => (self.tick - tie.touched).into(),
                })
            }
        }
    }

    fn eval(&mut self, node: &Node) -> Value {
        let value = match node {
            Node::Constant(value) => return Ok(*value),
            Node::Variable(variable) => return Ok(self.variable(*variable)),
            Node::Shared(node) => return self.eval(node),
            Node::Binary(operator, operands) => self.binary(*operator, operands)?,
            Node::Call(function, arguments) => self.call(*function, arguments)?,
        };
        if value.is_finite() { Ok(value) } else { Err("the result is too large or undefined") }
    }

    fn binary(&mut self, operator: Operator, [left, right]: &[Node; 2]) -> Value {
        let a = self.eval(left)?;
        if (operator == Operator::Or && a != 0.0) || (operator == Operator::And && a == 0.0) {
            return Ok(a);
        }
        let b = self.eval(right)?;
        Ok(match operator {
            Operator::Or | Operator::And => b,
            Operator::Equal => (a == b).into(),
            Operator::Unequal => (a != b).into(),
            Operator::Less => (a < b).into(),
            Operator::AtMost => (a <= b).into(),
            Operator::Greater => (a > b).into(),
            Operator::AtLeast => (a >= b).into(),
            Operator::Add => a + b,
            Operator::Subtract => a - b,
            Operator::Multiply => a * b,
            Operator::Divide | Operator::Modulo if b == 0.0 => return Err("division by zero"),
            Operator::Divide => a / b,
            Operator::Modulo => a.rem_euclid(b),
        })
    }

    fn call(&mut self, function: Function, arguments: &[Node]) -> Value {
        let a = self.eval(&arguments[0])?;
        let mut argument = |index: usize| self.eval(&arguments[index]);
        Ok(match function {
            Function::If => argument(if a != 0.0 { 1 } else { 2 })?,
            Function::Min => a.min(argument(1)?),
            Function::Max => a.max(argument(1)?),
            Function::Clamp => match (argument(1)?, argument(2)?) {
                (low, high) if low <= high => a.clamp(low, high),
                _ => return Err("the low end of `clamp` is above its high end"),
            },
            Function::Abs => a.abs(),
            Function::Floor => a.floor(),
            Function::Exp => libm::exp(a),
            Function::Log if a <= 0.0 => {
                return Err("the logarithm of a number that is not positive");
            }
            Function::Log => libm::log(a),
            Function::Pow => libm::pow(a, argument(1)?),
            Function::Uniform => a + (argument(1)? - a) * self.stream().random::<f64>(),
            Function::Normal => a + argument(1)? * self.stream().sample::<f64, _>(StandardNormal),
            Function::Chance => (self.stream().random::<f64>() < a).into(),
        })
    }
}

impl Expr {
    pub(crate) fn value(&self, scope: &mut Scope<'_>) -> Result<f64, Fault> {
        scope.eval(&self.node).map_err(|problem| scope.fault(&self.place, problem))
    }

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
