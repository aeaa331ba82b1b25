//! The expression language: conditions, weights and effects. Text is lexed, then parsed, resolved
//! and type-checked in one pass into a tree that is evaluated with few names to look up.

mod context;
mod effect;
mod effect_parser;
mod eval;
mod lexer;
mod logic;
mod names;
mod parser;
mod scope;
mod sentence;
mod variable;

use std::sync::Arc;

use self::variable::Variable;
use crate::config::Span;

pub(crate) use self::context::ExprContext;
pub(crate) use self::effect::{Effect, push};
pub(crate) use self::logic::{ConditionSolver, Satisfiability};
pub(crate) use self::names::{SymbolTable, or_none};
pub(crate) use self::scope::{EvalError, Scope};
pub(crate) use self::sentence::parse_sentence;

/// What is wrong with an expression, and where in its text.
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

/// Every value is an `f64` once checked: truth is 0 or 1, and a name is its index.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ExprType {
    Number,
    Truth,
    /// One of these names.
    OneOf(Arc<[String]>),
}

#[derive(Clone, Debug)]
pub(crate) struct Expr {
    node: Arc<ExprNode>,
    /// The size of the tree, with any cues that it names written out.
    size: usize,
    /// What it needs of its context.
    needs: ExprContext,
    /// `FILE:LINE`.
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

    /// Whether it reads any of these stats or notes.
    pub(crate) fn reads(&self, is_one: &dyn Fn(sim_core::StatId) -> bool) -> bool {
        self.node
            .reads(&|it| matches!(it, Variable::Stat(_, id) | Variable::Note(_, id) if is_one(id)))
    }

    pub(crate) fn reads_a_choice(&self) -> bool {
        self.node.reads(&|it| matches!(it, Variable::Pick(..)))
    }

    /// Whether it is more than a switch: a plain `false`, or anything that a parameter can turn off.
    pub(crate) fn is_beyond_switches(&self) -> bool {
        !self.needs.has(ExprContext::PARAMS) && !matches!(*self.node, ExprNode::Constant(_))
    }
}

#[derive(Debug)]
enum ExprNode {
    Constant(f64),
    Variable(Variable),
    /// Whether this one has this name.
    Named(sim_core::SlotOwner, Arc<String>),
    /// Its latest value.
    Metric(Arc<String>),
    /// A cue's condition.
    Shared(Arc<ExprNode>),
    Binary(Operator, Box<[ExprNode; 2]>),
    Call(Function, Box<[ExprNode]>),
}

impl ExprNode {
    fn reads(&self, is_one: &dyn Fn(Variable) -> bool) -> bool {
        match self {
            Self::Variable(variable) => is_one(*variable),
            Self::Shared(node) => node.reads(is_one),
            Self::Binary(_, nodes) => nodes.iter().any(|it| it.reads(is_one)),
            Self::Call(_, nodes) => nodes.iter().any(|it| it.reads(is_one)),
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

#[derive(Clone, Copy, Debug, PartialEq)]
enum Function {
    If,
    Min,
    Max,
    Clamp,
    Abs,
    Floor,
    Round,
    Sqrt,
    Exp,
    Log,
    Pow,
    Uniform,
    Normal,
    Chance,
}
