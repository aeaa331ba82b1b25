//! Rewrites an expression so that it can be evaluated for a row of a table, in place of a society.

use std::sync::Arc;

use super::context::ExprContext;
use super::variable::Variable;
use super::{Expr, ExprNode, PersonAttribute};

impl Expr {
    /// Returns the attribute that the expression is, if it is nothing but that.
    pub(crate) fn as_attribute(&self) -> Option<PersonAttribute> {
        match *self.node {
            ExprNode::Variable(Variable::Attribute(who, id)) => Some((who, id)),
            _ => None,
        }
    }

    /// Returns whether two expressions are nothing but one and the same name.
    pub(crate) fn is_same_name(&self, other: &Self) -> bool {
        self.node.is_same_name(&other.node)
    }

    /// Returns the expression with each of the `supplied` names read from its index in
    /// [`Scope::local`](super::Scope::local). Returns `None` if it needs anything but those names and
    /// people's attributes.
    pub(crate) fn with_supplied(&self, supplied: &[Expr]) -> Option<Self> {
        let node = self.node.with_supplied(supplied)?;
        Some(Self::new(node, self.size, self.needs, self.place.clone()))
    }
}

impl ExprNode {
    fn with_supplied(&self, supplied: &[Expr]) -> Option<Self> {
        if let Some(index) = supplied.iter().position(|name| name.node.is_same_name(self)) {
            return Some(Self::Variable(Variable::Local(ExprContext::NONE, index as u16)));
        }
        let rewrite = |node: &Self| node.with_supplied(supplied);
        Some(match self {
            &Self::Constant(value) => Self::Constant(value),
            &Self::Variable(variable @ (Variable::Attribute(..) | Variable::Known(..))) => {
                Self::Variable(variable)
            }
            Self::Shared(node) => Self::Shared(Arc::new(rewrite(node)?)),
            Self::Binary(operator, operands) => {
                let [left, right] = operands.each_ref().map(rewrite);
                Self::Binary(*operator, Box::new([left?, right?]))
            }
            Self::Call(function, arguments) => {
                Self::Call(*function, arguments.iter().map(rewrite).collect::<Option<_>>()?)
            }
            Self::Variable(_)
            | Self::Named(..)
            | Self::Metric(_)
            | Self::Aggregate(_)
            | Self::OfOther(_) => return None,
        })
    }

    fn is_same_name(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Variable(own), Self::Variable(other)) => own == other,
            (Self::Metric(own), Self::Metric(other)) => own == other,
            (Self::Shared(own), Self::Shared(other)) => Arc::ptr_eq(own, other),
            _ => false,
        }
    }
}
