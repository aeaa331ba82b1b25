//! The expression language, in which a world writes its conditions, weights and effects.
//!
//! Text is split into tokens. One pass then parses it, resolves its names and checks its types. The
//! result is a tree, which the lints read and `program.rs` compiles. `run.rs` runs the program for a
//! batch of agents at once.

mod aggregate;
mod aggregate_parser;
mod context;
mod crowd;
mod effect;
mod effect_parser;
mod eval;
mod field;
mod functions;
mod gaps;
mod lanes;
mod lexer;
mod logic;
mod lookup;
mod names;
mod parser;
mod people_set;
mod place;
mod place_parser;
mod place_reading;
mod program;
#[cfg(test)]
mod reference;
mod run;
mod scope;
mod sentence;
mod supplied;
mod tally;
mod variable;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use sim_core::SlotOwner;

use self::functions::{Function, Summary};
use self::program::{Aggregate, Members, NumberCode};
use self::variable::Variable;
use crate::config::Span;

pub(crate) use self::context::ExprContext;
pub(crate) use self::effect::{Effect, EffectValues};
pub(crate) use self::field::{
    CircleLister, FieldReading, FieldSubject, FieldValues, Verb, VerbArguments, VerbCall,
};
pub(crate) use self::gaps::{GapFinder, PersonAttribute};
pub(crate) use self::lanes::{BATCH, Lanes};
pub(crate) use self::logic::{ConditionSolver, Satisfiability};
pub(crate) use self::names::{PlaceNames, SymbolTable, or_none};
pub(crate) use self::people_set::PeopleSet;
pub(crate) use self::scope::{BatchScope, EvalError, Scope};
pub(crate) use self::sentence::{SentencePiece, parse_sentence};
pub(crate) use self::tally::PopulationTables;
pub(crate) use self::variable::code_or_none;

/// A mistake in an expression, with its span in the expression's text.
#[derive(Debug)]
pub(crate) struct SyntaxError {
    pub(crate) span: Span,
    pub(crate) message: String,
}

impl SyntaxError {
    fn at<T>(span: Span, message: impl Into<String>) -> Result<T, Self> {
        Err(Self { span, message: message.into() })
    }
}

/// The type of an expression. At run time every value is an `f64`: a truth value is 0 or 1, and a
/// category is the index of its name. A gap in an attribute is NaN.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ExprType {
    Number,
    Truth,
    /// A category, whose value is one of these names.
    OneOf(Arc<[String]>),
    /// A place's id. Having no place is a gap where two are compared, or people are grouped by one.
    Place,
}

/// A compiled expression, which is cheap to clone.
#[derive(Clone, Debug)]
pub(crate) struct Expr {
    node: Arc<ExprNode>,
    code: Arc<NumberCode>,
    /// The size of the tree, including the conditions of any cues that it names.
    size: usize,
    /// The values that the expression needs from its context.
    needs: ExprContext,
    /// The place where the expression is written, as `FILE:LINE`, for errors during a run.
    place: Arc<str>,
}

impl Expr {
    fn new(node: ExprNode, size: usize, needs: ExprContext, place: Arc<str>) -> Self {
        Self {
            code: Arc::new(NumberCode::compile(&node)),
            node: Arc::new(node),
            size,
            needs,
            place,
        }
    }

    pub(crate) fn constant(value: f64) -> Self {
        Self::new(ExprNode::Constant(value), 1, ExprContext::NONE, "".into())
    }

    /// Returns the same condition as a cue, which a scope evaluates only once however it is reached.
    pub(crate) fn shared(&self) -> Self {
        Self::new(ExprNode::Shared(self.node.clone()), self.size, self.needs, self.place.clone())
    }

    pub(crate) fn as_constant(&self) -> Option<f64> {
        if let ExprNode::Constant(value) = *self.node { Some(value) } else { None }
    }

    pub(crate) fn needs(&self) -> ExprContext {
        self.needs
    }

    /// Returns whether the expression reads any stat or note that `is_match` accepts.
    pub(crate) fn reads(&self, is_match: &dyn Fn(sim_core::StatId) -> bool) -> bool {
        self.node.reads(&|variable| match variable {
            Variable::Stat(_, id) | Variable::Note(_, id) => is_match(id),
            _ => false,
        })
    }

    /// Returns the attributes that the expression reads, directly or through a cue.
    pub(crate) fn attributes(&self) -> Vec<PersonAttribute> {
        let found = RefCell::new(BTreeSet::new());
        // No variable matches, so that all of them are visited.
        self.node.reads(&|variable| {
            if let Variable::Attribute(who, id) = variable {
                found.borrow_mut().insert((who, id));
            }
            false
        });
        Vec::from_iter(found.into_inner())
    }

    /// Returns whether the expression reads an agent's latest pick in a choice.
    pub(crate) fn reads_a_choice(&self) -> bool {
        self.node.reads(&|variable| matches!(variable, Variable::Pick(..)))
    }

    /// Returns whether the expression is a constant or uses a parameter. Such a condition may be
    /// false on purpose, so the lints do not warn that it never holds.
    pub(crate) fn is_switch(&self) -> bool {
        self.needs.has(ExprContext::PARAMS) || matches!(*self.node, ExprNode::Constant(_))
    }
}

#[derive(Debug)]
enum ExprNode {
    Constant(f64),
    Variable(Variable),
    /// Tests whether the agent, or the other, has this name.
    Named(SlotOwner, Arc<String>),
    /// Reads the latest value of this metric.
    Metric(Arc<String>),
    /// Evaluates a cue's condition, which is shared by all the expressions that name the cue.
    Shared(Arc<ExprNode>),
    Binary(Operator, Box<[ExprNode; 2]>),
    Call(Function, Box<[ExprNode]>),
    Aggregate(Arc<Aggregate>),
    /// Evaluates a cue or an aggregate for the other person.
    OfOther(Box<ExprNode>),
}

impl ExprNode {
    /// Returns whether the node reads any variable that `is_match` accepts. An attribute counts only
    /// if it is the agent's or the other's, and not that of an aggregate's member.
    fn reads(&self, is_match: &dyn Fn(Variable) -> bool) -> bool {
        match self {
            Self::Variable(variable) => is_match(*variable),
            Self::Shared(node) => node.reads(is_match),
            Self::Binary(_, nodes) => nodes.iter().any(|node| node.reads(is_match)),
            Self::Call(_, nodes) => nodes.iter().any(|node| node.reads(is_match)),
            Self::Aggregate(aggregate) => {
                let is_outer_match = |variable| {
                    !matches!(variable, Variable::Attribute(SlotOwner::Other, _))
                        && is_match(variable)
                };
                [&aggregate.value.node, &aggregate.filter.node]
                    .iter()
                    .any(|node| node.reads(&is_outer_match))
                    || matches!(&aggregate.members, Members::Group(by) if by.node.reads(is_match))
            }
            Self::OfOther(node) => node.reads(&|variable| {
                is_match(match variable {
                    Variable::Attribute(_, id) => Variable::Attribute(SlotOwner::Other, id),
                    Variable::Known(_, id) => Variable::Known(SlotOwner::Other, id),
                    _ => variable,
                })
            }),
            Self::Constant(_) | Self::Named(..) | Self::Metric(_) => false,
        }
    }

    /// Returns whether the value surely stays the same while only the tick and the metrics change.
    fn reads_only_state(&self) -> bool {
        use Variable::{Attribute, Known, Note, Pick, Place, Stat};
        match self {
            Self::Variable(variable) => matches!(
                variable,
                Attribute(..) | Known(..) | Stat(..) | Note(..) | Pick(..) | Place(..)
            ),
            Self::Shared(node) => node.reads_only_state(),
            Self::OfOther(node) => node.reads_only_state(),
            Self::Binary(_, nodes) => nodes.iter().all(Self::reads_only_state),
            Self::Call(_, nodes) => nodes.iter().all(Self::reads_only_state),
            Self::Aggregate(aggregate) => aggregate.reads_only_state,
            Self::Constant(_) | Self::Named(..) => true,
            Self::Metric(_) => false,
        }
    }

    /// Adds the variables that make the value depend on the agent or on `place`. Returns false if
    /// something other than a variable does.
    fn list_agent_variables(&self, found: &mut Vec<Variable>) -> bool {
        match self {
            Self::Variable(variable) => {
                let is_outer = variable.is_about_agent() || variable.is_about_given_place();
                found.extend((is_outer && !found.contains(variable)).then_some(*variable));
                true
            }
            Self::Shared(node) => node.list_agent_variables(found),
            Self::Binary(_, nodes) => nodes.iter().all(|node| node.list_agent_variables(found)),
            Self::Call(_, nodes) => nodes.iter().all(|node| node.list_agent_variables(found)),
            _ => !self.is_about_agent(),
        }
    }

    /// Returns whether the value depends on who the agent is, and not only on the other or the world.
    fn is_about_agent(&self) -> bool {
        match self {
            Self::Variable(variable) => variable.is_about_agent(),
            Self::Named(who, _) => *who == SlotOwner::Me,
            Self::Shared(node) => node.is_about_agent(),
            Self::Binary(_, nodes) => nodes.iter().any(Self::is_about_agent),
            Self::Call(_, nodes) => nodes.iter().any(Self::is_about_agent),
            Self::Aggregate(aggregate) => {
                aggregate.summary == Summary::Rank
                    || !matches!(aggregate.members, Members::Everyone)
            }
            Self::Constant(_) | Self::Metric(_) | Self::OfOther(_) => false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operator {
    Or,
    And,
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
}

impl Operator {
    fn is_comparison(self) -> bool {
        use Operator::*;
        matches!(self, Equal | Unequal | Less | AtMost | Greater | AtLeast)
    }
}
