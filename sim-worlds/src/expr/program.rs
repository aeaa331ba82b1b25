//! Compiles an expression's tree into the program that [`Scope`](super::Scope) runs.
//!
//! In the tree every value is a number. In a program a condition is a set of lanes, so that `and`,
//! `or` and `not` are one instruction for a whole batch, and a check for a result that is too large
//! comes only at the end of a chain of sums and products.

use std::sync::Arc;

use sim_core::{SlotOwner, TieKindId};

use super::field::CircleLister;
use super::functions::{Function, Summary};
use super::place::PlaceRef;
use super::variable::Variable;
use super::{ExprNode, Operator};
use crate::space::Anchor;

/// A program that gives each lane a number.
#[derive(Debug)]
pub(super) enum NumberCode {
    Constant(f64),
    Variable(Variable),
    Metric(Arc<String>),
    /// Gives 1 where the condition holds, and 0 elsewhere.
    Truth(Box<TestCode>),
    /// Adds, subtracts or multiplies. If a part is infinite or NaN, then so is the result.
    Arithmetic(Operator, Box<[NumberCode; 2]>),
    /// Divides, or takes the remainder.
    Division(Operator, Box<[NumberCode; 2]>),
    If(Box<(TestCode, [NumberCode; 2])>),
    Call(Function, Box<[NumberCode]>),
    Aggregate(Arc<Aggregate>),
    /// Runs the program with each lane's other as the agent.
    OfOther(Box<NumberCode>),
    /// Fails where the number is infinite or NaN.
    Finite(Box<NumberCode>),
}

/// A program that picks the lanes in which a condition holds.
#[derive(Debug)]
pub(super) enum TestCode {
    Constant(bool),
    And(Box<[TestCode; 2]>),
    Or(Box<[TestCode; 2]>),
    Not(Box<TestCode>),
    Compare(Operator, Box<[NumberCode; 2]>),
    /// Holds where the number is neither zero nor a gap.
    NonZero(NumberCode),
    Chance(NumberCode),
    Named(SlotOwner, Arc<String>),
    /// A cue's condition, with the address that identifies the cue.
    Cue(usize, Box<TestCode>),
}

impl NumberCode {
    pub(super) fn compile(node: &ExprNode) -> Self {
        match Self::unchecked(node) {
            code @ (Self::Arithmetic(..)
            | Self::Division(..)
            | Self::If(_)
            | Self::Call(..)
            | Self::Aggregate(_)) => Self::Finite(Box::new(code)),
            code => code,
        }
    }

    /// Compiles a number whose result the caller checks.
    fn unchecked(node: &ExprNode) -> Self {
        use Operator::*;
        match node {
            &ExprNode::Constant(value) => Self::Constant(value),
            &ExprNode::Variable(variable) => Self::Variable(variable),
            ExprNode::Metric(name) => Self::Metric(name.clone()),
            ExprNode::Aggregate(aggregate) => Self::Aggregate(aggregate.clone()),
            ExprNode::OfOther(node) => Self::OfOther(Box::new(Self::compile(node))),
            ExprNode::Binary(operator @ (Add | Subtract | Multiply), operands) => {
                Self::Arithmetic(*operator, Box::new(operands.each_ref().map(Self::unchecked)))
            }
            ExprNode::Binary(operator @ (Divide | Modulo), operands) => {
                Self::Division(*operator, Box::new(operands.each_ref().map(Self::compile)))
            }
            ExprNode::Call(Function::If, arguments) => {
                let branches = [1, 2].map(|index| Self::unchecked(&arguments[index]));
                Self::If(Box::new((TestCode::compile(&arguments[0]), branches)))
            }
            ExprNode::Call(function, arguments) if *function != Function::Chance => {
                Self::Call(*function, arguments.iter().map(Self::compile).collect())
            }
            ExprNode::Binary(..)
            | ExprNode::Call(..)
            | ExprNode::Named(..)
            | ExprNode::Shared(_) => Self::Truth(Box::new(TestCode::compile(node))),
        }
    }
}

impl TestCode {
    pub(super) fn compile(node: &ExprNode) -> Self {
        use Operator::*;
        let both = |operands: &[ExprNode; 2]| Box::new(operands.each_ref().map(Self::compile));
        match node {
            &ExprNode::Constant(value) => Self::Constant(value != 0.0),
            ExprNode::Named(who, name) => Self::Named(*who, name.clone()),
            ExprNode::Shared(cue) => {
                Self::Cue(Arc::as_ptr(cue).addr(), Box::new(Self::compile(cue)))
            }
            ExprNode::Call(Function::Chance, chance) => {
                Self::Chance(NumberCode::compile(&chance[0]))
            }
            ExprNode::Binary(And, operands) => Self::And(both(operands)),
            ExprNode::Binary(Or, operands) => Self::Or(both(operands)),
            ExprNode::Binary(operator, operands) if operator.is_comparison() => {
                match (operator, operands.each_ref().map(NumberCode::compile)) {
                    // This is what `not` becomes.
                    (Equal, [NumberCode::Constant(0.0), NumberCode::Truth(test)]) => {
                        Self::Not(test)
                    }
                    (_, operands) => Self::Compare(*operator, Box::new(operands)),
                }
            }
            _ => Self::NonZero(NumberCode::compile(node)),
        }
    }
}

/// The people that an aggregate is over.
#[derive(Debug)]
pub(super) enum Members {
    /// Those whom the agent has a tie to, of one kind if that is given.
    Ties(Option<TieKindId>),
    Circle(CircleLister),
    /// Those who have the agent's own value of this expression.
    Group(AggregatePart<NumberCode>),
    Everyone,
    Crowd(Crowd),
}

/// The other people who are at a place, or within a distance of it.
#[derive(Debug)]
pub(super) struct Crowd {
    pub(super) centre: PlaceRef,
    pub(super) distance: Option<f64>,
    /// Which of each person's places has to be there.
    pub(super) by: Anchor,
}

/// A part of an aggregate, as a tree and as a program.
#[derive(Debug)]
pub(super) struct AggregatePart<Code> {
    pub(super) node: ExprNode,
    pub(super) code: Code,
}

impl AggregatePart<NumberCode> {
    pub(super) fn number(node: ExprNode) -> Self {
        Self { code: NumberCode::compile(&node), node }
    }
}

impl AggregatePart<TestCode> {
    pub(super) fn test(node: ExprNode) -> Self {
        Self { code: TestCode::compile(&node), node }
    }
}

#[derive(Debug)]
pub(super) struct Aggregate {
    pub(super) summary: Summary,
    pub(super) members: Members,
    /// Each member's value. The member is the other person, except in a rank, where it is the agent.
    pub(super) value: AggregatePart<NumberCode>,
    /// The condition without which a member is left out.
    pub(super) filter: AggregatePart<TestCode>,
    /// Whether the members' values stay the same while only the tick and the metrics change.
    pub(super) reads_only_state: bool,
    /// For a crowd, the agent's categories that are read, each with its number of values. It is
    /// `None` if more than a few such classes of agents would see the members differently.
    pub(super) classes: Option<Vec<(Variable, usize)>>,
}

impl Aggregate {
    /// Returns whether the members are drawn from the whole population, and not from one's own circle.
    pub(super) fn is_over_population(&self) -> bool {
        matches!(self.members, Members::Group(_) | Members::Everyone)
    }
}
