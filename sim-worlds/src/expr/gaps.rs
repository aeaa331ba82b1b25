//! Finds arithmetic on an attribute that may be a gap (a missing value).
//!
//! A gap may be compared, and the comparison is then false. Any other use must be guarded by a
//! condition that can hold only if the value is known, such as `known(income)` or `income > 0`.

use sim_core::{AttributeId, SlotOwner};

use super::effect::{Assignment, Effect, EffectAction, EffectTarget};
use super::functions::{Function, Summary};
use super::program::Members;
use super::variable::Variable;
use super::{Expr, ExprNode, Operator};

/// An attribute of the agent, or of the other person.
pub(crate) type PersonAttribute = (SlotOwner, AttributeId);

/// Says which attributes may be gaps at one place in a world.
pub(crate) struct GapFinder<'a> {
    pub(crate) has_gaps: &'a dyn Fn(AttributeId) -> bool,
    pub(crate) known: Vec<PersonAttribute>,
}

impl GapFinder<'_> {
    /// Returns the first unguarded use of a gap. With `may_be_gap`, the whole expression may be one.
    pub(crate) fn in_expr(&self, expr: &Expr, may_be_gap: bool) -> Option<PersonAttribute> {
        self.find(&expr.node, may_be_gap)
    }

    pub(crate) fn in_effect(&self, effect: &Effect) -> Option<PersonAttribute> {
        let condition = effect.condition.as_ref();
        let guarded = self.with(condition.map_or(Vec::new(), Expr::guarded_attributes));
        let operand = match &effect.action {
            EffectAction::Assign(
                EffectTarget::Attribute(id),
                Assignment::Add | Assignment::Subtract,
                _,
            ) if guarded.may_lack((effect.who, *id)) => {
                return Some((effect.who, *id));
            }
            EffectAction::Assign(.., operand)
            | EffectAction::Take(.., operand)
            | EffectAction::Tell(_, operand)
            | EffectAction::Persuade(_, operand)
            | EffectAction::Verb(_, _, Some(operand)) => Some(operand),
            EffectAction::Remember(_)
            | EffectAction::Forget(_)
            | EffectAction::Untie
            | EffectAction::Move { .. }
            | EffectAction::Verb(_, _, None) => None,
        };
        let in_condition = condition.and_then(|condition| self.in_expr(condition, true));
        in_condition.or_else(|| guarded.in_expr(operand?, false))
    }

    fn may_lack(&self, attribute @ (_, id): PersonAttribute) -> bool {
        (self.has_gaps)(id) && !self.known.contains(&attribute)
    }

    fn with(&self, more: Vec<PersonAttribute>) -> Self {
        Self { has_gaps: self.has_gaps, known: [&self.known[..], &more].concat() }
    }

    fn find(&self, node: &ExprNode, may_be_gap: bool) -> Option<PersonAttribute> {
        match node {
            &ExprNode::Variable(Variable::Attribute(who, id)) => {
                Some((who, id)).filter(|&attribute| !may_be_gap && self.may_lack(attribute))
            }
            ExprNode::Binary(operator @ (Operator::And | Operator::Or), operands) => {
                let [left, right] = &**operands;
                let guarded = self.with(known_if(left, *operator == Operator::And));
                self.find(left, true).or_else(|| guarded.find(right, true))
            }
            ExprNode::Binary(operator, operands) => {
                operands.iter().find_map(|operand| self.find(operand, operator.is_comparison()))
            }
            ExprNode::Call(Function::If, arguments) => {
                self.find(&arguments[0], true).or_else(|| {
                    let mut branches = arguments[1..].iter().zip([true, false]);
                    branches.find_map(|(branch, holds)| {
                        self.with(known_if(&arguments[0], holds)).find(branch, false)
                    })
                })
            }
            ExprNode::Call(_, arguments) => {
                arguments.iter().find_map(|argument| self.find(argument, false))
            }
            ExprNode::Aggregate(aggregate) => {
                // What is known of the agent and its other says nothing of the members.
                let mut known = self.known.clone();
                known.retain(|&(who, _)| who == SlotOwner::Me && !aggregate.is_over_population());
                let mut members = Self { has_gaps: self.has_gaps, known };
                let is_test =
                    matches!(aggregate.summary, Summary::Count | Summary::Share | Summary::Any);
                let filter = &aggregate.filter.node;
                let by = if let Members::Group(by) = &aggregate.members {
                    members.find(&by.node, true)
                } else {
                    None
                };
                let find = |members: &Self| {
                    members.find(filter, true).or_else(|| {
                        members.with(known_if(filter, true)).find(&aggregate.value.node, is_test)
                    })
                };
                // A member for whom a gap is read is left out, so only the agent's own need a guard.
                let mut found = find(&members);
                while let Some(gap @ (SlotOwner::Other, _)) = found
                    && !members.known.contains(&gap)
                {
                    members.known.push(gap);
                    found = find(&members);
                }
                by.or(found)
            }
            ExprNode::OfOther(node) => {
                Self { has_gaps: self.has_gaps, known: Vec::new() }.find(node, false)
            }
            // A cue has been checked where it is defined.
            _ => None,
        }
    }
}

impl Expr {
    /// Returns whether the expression names an attribute of the agent, and never tests it with
    /// `known`.
    pub(crate) fn takes_as_known(&self, id: AttributeId) -> bool {
        let has = |wanted: Variable| self.node.reads(&|variable| variable == wanted);
        has(Variable::Attribute(SlotOwner::Me, id)) && !has(Variable::Known(SlotOwner::Me, id))
    }

    /// Returns the attributes that are sure to be known if this condition holds.
    pub(crate) fn guarded_attributes(&self) -> Vec<PersonAttribute> {
        known_if(&self.node, true)
    }
}

/// Returns the attributes that are sure to be known if a condition has the value `holds`.
fn known_if(condition: &ExprNode, holds: bool) -> Vec<PersonAttribute> {
    let attribute = |node: &ExprNode| match *node {
        ExprNode::Variable(Variable::Attribute(who, id)) if holds => Some((who, id)),
        _ => None,
    };
    match condition {
        &ExprNode::Variable(Variable::Known(who, id)) if holds => vec![(who, id)],
        ExprNode::Shared(cue) => known_if(cue, holds),
        ExprNode::Binary(operator, operands) => match (operator, &**operands) {
            (Operator::And | Operator::Or, [left, right]) => {
                let [mut left, right] = [left, right].map(|operand| known_if(operand, holds));
                match holds == (*operator == Operator::And) {
                    true => left.extend(right),
                    false => left.retain(|attribute| right.contains(attribute)),
                }
                left
            }
            // This is what `not` becomes.
            (Operator::Equal, [ExprNode::Constant(0.0), negated])
                if !matches!(negated, ExprNode::Variable(Variable::Attribute(..))) =>
            {
                known_if(negated, !holds)
            }
            _ if operator.is_comparison() => operands.iter().filter_map(attribute).collect(),
            _ => Vec::new(),
        },
        node => Vec::from_iter(attribute(node)),
    }
}
