//! The expression language, in which a world writes its conditions, weights and effects.
//!
//! Text is split into tokens. One pass then parses it, resolves its names and checks its types. The
//! result is a tree that is evaluated with few names left to look up.

mod context;
mod effect;
mod effect_parser;
mod eval;
mod functions;
mod gaps;
mod lexer;
mod logic;
mod names;
mod parser;
mod scope;
mod sentence;
mod variable;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use self::functions::Function;
use self::variable::Variable;
use crate::config::Span;

pub(crate) use self::context::ExprContext;
pub(crate) use self::effect::{Effect, push};
pub(crate) use self::gaps::{GapFinder, PersonAttribute};
pub(crate) use self::logic::{ConditionSolver, Satisfiability};
pub(crate) use self::names::{SymbolTable, or_none};
pub(crate) use self::scope::{EvalError, Scope};
pub(crate) use self::sentence::{SentencePiece, parse_sentence};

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
}

/// A compiled expression, which is cheap to clone.
#[derive(Clone, Debug)]
pub(crate) struct Expr {
    node: Arc<ExprNode>,
    /// The size of the tree, including the conditions of any cues that it names.
    size: usize,
    /// The values that the expression needs from its context.
    needs: ExprContext,
    /// The place where the expression is written, as `FILE:LINE`, for errors during a run.
    place: Arc<str>,
}

impl Expr {
    pub(crate) fn constant(value: f64) -> Self {
        Self {
            node: Arc::new(ExprNode::Constant(value)),
            size: 1,
            needs: ExprContext::NONE,
            place: "".into(),
        }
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
    Named(sim_core::SlotOwner, Arc<String>),
    /// Reads the latest value of this metric.
    Metric(Arc<String>),
    /// Evaluates a cue's condition, which is shared by all the expressions that name the cue.
    Shared(Arc<ExprNode>),
    Binary(Operator, Box<[ExprNode; 2]>),
    Call(Function, Box<[ExprNode]>),
}

impl ExprNode {
    fn reads(&self, is_match: &dyn Fn(Variable) -> bool) -> bool {
        match self {
            Self::Variable(variable) => is_match(*variable),
            Self::Shared(node) => node.reads(is_match),
            Self::Binary(_, nodes) => nodes.iter().any(|node| node.reads(is_match)),
            Self::Call(_, nodes) => nodes.iter().any(|node| node.reads(is_match)),
            Self::Constant(_) | Self::Named(..) | Self::Metric(_) => false,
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
