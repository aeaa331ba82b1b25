//! Decides whether some conditions can hold together, for the lints.
//!
//! Each comparison sets a *term* against a constant, so only the values around those constants need
//! to be tried. Terms are assumed to be independent. The answer "never" is therefore always right,
//! but an example is certain only if its terms are plain stats, stocks, attributes, picks or
//! chances.

use sim_core::{AttributeKind, Catalog, Tie};
use sim_import::wording::listed;

use super::field::FieldValues;
use super::functions::{Function, Summary};
use super::names::SymbolTable;
use super::run::is_true;
use super::variable::{TieField, Variable};
use super::{Expr, ExprNode, ExprType, Operator};

/// The search gives up after this many parts of a formula have been evaluated.
const MAX_EFFORT: usize = 300_000;

pub(crate) enum Satisfiability {
    Never,
    /// The conditions can hold. The example, such as "`energy` is 30", may be empty.
    Possible {
        example: String,
        is_certain: bool,
    },
    /// The search gave up.
    Unknown,
}

pub(crate) struct ConditionSolver<'a> {
    pub(crate) names: &'a SymbolTable,
    pub(crate) catalog: &'a Catalog,
    /// The lowest and the highest value of each attribute that no effect changes.
    pub(crate) attribute_ranges: &'a [[f64; 2]],
}

enum Formula {
    Is(bool),
    Not(Box<Formula>),
    All(Vec<Formula>),
    Any(Vec<Formula>),
    /// Compares the term at this index with a constant.
    Test(usize, Operator, f64),
}

/// A part of an expression that the search treats as one unknown.
struct LogicTerm {
    /// The debug text of the term's node, which identifies repeats of the term.
    key: String,
    variable: Option<Variable>,
    is_chance: bool,
    has_gaps: bool,
    domain: TermDomain,
    /// The constants that the term is compared with.
    constants: Vec<f64>,
}

#[derive(Clone, Copy)]
struct TermDomain {
    min: f64,
    max: f64,
    is_whole: bool,
}

const ANY: TermDomain = TermDomain { min: f64::MIN, max: f64::MAX, is_whole: false };
const COUNT: TermDomain = TermDomain { min: 0.0, is_whole: true, ..ANY };
const TRUTH: TermDomain = TermDomain { max: 1.0, ..COUNT };

impl ConditionSolver<'_> {
    /// Decides whether `holding` can be true while all of `failing` are false.
    pub(crate) fn solve<'e>(
        &self,
        holding: &Expr,
        failing: impl Iterator<Item = &'e Expr>,
    ) -> Satisfiability {
        let mut terms = Vec::new();
        let mut all = vec![self.formula(&holding.node, &mut terms)];
        all.extend(
            failing.take(64).map(|expr| Formula::Not(self.formula(&expr.node, &mut terms).into())),
        );
        let mut values = Vec::new();
        let mut effort = MAX_EFFORT;
        let candidates: Vec<_> = terms.iter().map(LogicTerm::candidates).collect();
        match search(&Formula::All(all), &candidates, &mut values, &mut effort) {
            true => self.example(&terms, &values),
            false if effort == 0 => Satisfiability::Unknown,
            false => Satisfiability::Never,
        }
    }

    /// Describes the values that the search found.
    fn example(&self, terms: &[LogicTerm], values: &[f64]) -> Satisfiability {
        let is_plain = |term: &LogicTerm| {
            term.is_chance
                || matches!(
                    term.variable,
                    Some(
                        Variable::Stat(..)
                            | Variable::Attribute(..)
                            | Variable::Pick(..)
                            | Variable::Stock(_)
                    )
                )
        };
        let part = |(term, &value): (&LogicTerm, &f64)| {
            let (name, kind) = self.names.name_and_type(term.variable?)?;
            Some(match kind {
                _ if value.is_nan() => format!("`{name}` is a gap"),
                ExprType::Number | ExprType::Place => format!("`{name}` is {value}"),
                ExprType::Truth => format!("`{name}` is {}", value != 0.0),
                ExprType::OneOf(names) => format!("`{name}` is '{}'", names.get(value as usize)?),
            })
        };
        let example = listed(terms.iter().zip(values).filter_map(part), 8);
        Satisfiability::Possible { example, is_certain: terms[..values.len()].iter().all(is_plain) }
    }

    /// Converts a condition to a formula, and adds its terms to `terms`.
    fn formula(&self, node: &ExprNode, terms: &mut Vec<LogicTerm>) -> Formula {
        use Operator::*;
        let ExprNode::Binary(operator, operands) = node else {
            return match node {
                ExprNode::Shared(node) => self.formula(node, terms),
                &ExprNode::Variable(Variable::Known(who, id)) => {
                    let attribute = ExprNode::Variable(Variable::Attribute(who, id));
                    self.test([&attribute, &ExprNode::Constant(f64::MIN)], AtLeast, terms)
                }
                ExprNode::Constant(value) => Formula::Is(*value != 0.0),
                ExprNode::Call(Function::Chance, p)
                    if constant(&p[0]).is_some_and(|p| p <= 0.0) =>
                {
                    Formula::Is(false)
                }
                node => self.test([node, &ExprNode::Constant(0.0)], Unequal, terms),
            };
        };
        let [left, right] = &**operands;
        match (operator, left) {
            (And, _) => Formula::All(vec![self.formula(left, terms), self.formula(right, terms)]),
            (Or, _) => Formula::Any(vec![self.formula(left, terms), self.formula(right, terms)]),
            // This is what `not` becomes.
            (Equal, ExprNode::Constant(0.0)) if !self.has_gaps(right) => {
                Formula::Not(self.formula(right, terms).into())
            }
            (Add | Subtract | Multiply | Divide | Modulo, _) => {
                self.test([node, &ExprNode::Constant(0.0)], Unequal, terms)
            }
            _ => self.test([left, right], *operator, terms),
        }
    }

    fn has_gaps(&self, node: &ExprNode) -> bool {
        matches!(node, ExprNode::Variable(Variable::Attribute(_, id)) if self.catalog.attributes[id.index()].has_gaps)
    }

    /// Converts a comparison to a formula. Each random draw counts as a new term.
    fn test(
        &self,
        [left, right]: [&ExprNode; 2],
        operator: Operator,
        terms: &mut Vec<LogicTerm>,
    ) -> Formula {
        let keys = [left, right].map(|node| format!("{node:?}"));
        let (key, value, domain) = match (constant(left), constant(right)) {
            (Some(a), Some(b)) => return Formula::Is(compare(a, operator, b)),
            (Some(_), None) => return self.test([right, left], mirrored(operator), terms),
            (None, None) if keys[0] > keys[1] => {
                return self.test([right, left], mirrored(operator), terms);
            }
            (None, Some(value)) => (keys[0].clone(), value, self.domain(left)),
            // Neither side is a constant, so the term is their difference.
            (None, None) => (keys.concat(), 0.0, ANY),
        };
        let is_alone = key == keys[0];
        let is_random =
            ["Chance", "Uniform", "Normal"].iter().any(|function| key.contains(function));
        let index =
            terms.iter().position(|term| term.key == key && !is_random).unwrap_or_else(|| {
                let variable = if let (ExprNode::Variable(variable), true) = (left, is_alone) {
                    Some(*variable)
                } else {
                    None
                };
                let is_chance = is_alone && matches!(left, ExprNode::Call(Function::Chance, _));
                let has_gaps = is_alone && self.has_gaps(left);
                terms.push(LogicTerm {
                    key,
                    variable,
                    is_chance,
                    has_gaps,
                    domain,
                    constants: Vec::new(),
                });
                terms.len() - 1
            });
        terms[index].constants.push(value);
        Formula::Test(index, operator, value)
    }

    /// Returns the values that a node can have, as far as they are known.
    fn domain(&self, node: &ExprNode) -> TermDomain {
        let between = |min, max| TermDomain { min, max, ..ANY };
        let variable = match node {
            ExprNode::Variable(variable) => *variable,
            ExprNode::Constant(value) => {
                return TermDomain { is_whole: value.fract() == 0.0, ..ANY };
            }
            ExprNode::Shared(_) | ExprNode::Named(..) | ExprNode::Call(Function::Chance, _) => {
                return TRUTH;
            }
            ExprNode::OfOther(node) => return self.domain(node),
            ExprNode::Aggregate(aggregate) => {
                return match aggregate.summary {
                    Summary::Count | Summary::Rank => COUNT,
                    Summary::Share => between(0.0, 1.0),
                    Summary::Any => TRUTH,
                    _ => ANY,
                };
            }
            ExprNode::Call(Function::Floor | Function::Round, _) => {
                return TermDomain { is_whole: true, ..ANY };
            }
            ExprNode::Binary(
                operator @ (Operator::Add
                | Operator::Subtract
                | Operator::Multiply
                | Operator::Modulo),
                operands,
            ) => {
                let is_whole = operands.iter().all(|operand| self.domain(operand).is_whole);
                return match constant(&operands[1]).filter(|_| *operator == Operator::Modulo) {
                    Some(by) => {
                        TermDomain { min: 0.0, max: by.abs() - f64::from(is_whole), is_whole }
                    }
                    None => TermDomain { is_whole, ..ANY },
                };
            }
            _ => return ANY,
        };
        match (variable, self.names.name_and_type(variable).map(|(_, kind)| kind)) {
            (_, Some(ExprType::OneOf(names))) => {
                TermDomain { max: names.len() as f64 - 1.0, ..COUNT }
            }
            (Variable::Remembers(_) | Variable::Knows(_), _) | (_, Some(ExprType::Truth)) => TRUTH,
            (Variable::Stat(_, id), _) => {
                between(self.catalog.stats[id.index()].min, self.catalog.stats[id.index()].max)
            }
            (Variable::Stock(id), _) => {
                between(self.catalog.stocks[id.index()].min, self.catalog.stocks[id.index()].max)
            }
            (Variable::Attribute(_, id), _) => match self.catalog.attributes[id.index()].kind {
                AttributeKind::Number { integer, min, max, .. } => {
                    let [low, high] = self.attribute_ranges[id.index()];
                    TermDomain { min: min.max(low), max: max.min(high), is_whole: integer }
                }
                _ => ANY,
            },
            (Variable::Tie(_, TieField::Affection | TieField::Respect), _) => {
                between((-Tie::LIMIT).into(), Tie::LIMIT.into())
            }
            (Variable::Field(_, field), _) => match self.names.field_values(field) {
                FieldValues::Count => COUNT,
                FieldValues::Share => between(0.0, 1.0),
                _ => ANY,
            },
            (
                Variable::Amount | Variable::Note(..) | Variable::Local(..) | Variable::Place(..),
                _,
            ) => ANY,
            _ => COUNT,
        }
    }
}

impl LogicTerm {
    /// Returns one value from each of the intervals into which the term's constants cut its domain.
    fn candidates(&self) -> Vec<f64> {
        let TermDomain { min, max, is_whole } = self.domain;
        let mut constants = self.constants.clone();
        constants.sort_by(f64::total_cmp);
        let mut all = constants.clone();
        if is_whole {
            all = constants
                .iter()
                .flat_map(|threshold| {
                    [threshold.ceil() - 1.0, threshold.floor(), threshold.floor() + 1.0]
                })
                .collect();
        } else if let (Some(first), Some(last)) = (constants.first(), constants.last()) {
            all.extend(constants.windows(2).map(|pair| pair[0].midpoint(pair[1])));
            all.extend([(first - 1.0).min(first.next_down()), (last + 1.0).max(last.next_up())]);
        }
        all.iter_mut().for_each(|value| *value = value.max(min).min(max) + 0.0);
        all.sort_by(f64::total_cmp);
        all.dedup();
        all.extend(self.has_gaps.then_some(f64::NAN));
        all
    }
}

/// Assigns values to the terms in turn. If it returns true, `values` makes the formula hold.
fn search(
    formula: &Formula,
    candidates: &[Vec<f64>],
    values: &mut Vec<f64>,
    effort: &mut usize,
) -> bool {
    if let Some(holds) = formula.value(values, effort) {
        return holds;
    } else if values.len() == 200 {
        *effort = 0;
    }
    for &value in candidates.get(values.len()).into_iter().flatten() {
        values.push(value);
        if *effort > 0 && search(formula, candidates, values, effort) {
            return true;
        }
        values.pop();
    }
    false
}

impl Formula {
    /// Returns the formula's value, or `None` if the terms that have values do not yet decide it.
    fn value(&self, values: &[f64], effort: &mut usize) -> Option<bool> {
        *effort = effort.saturating_sub(1);
        match self {
            Self::Is(truth) => Some(*truth),
            Self::Not(inner) => inner.value(values, effort).map(|holds| !holds),
            Self::Test(term, operator, constant) => {
                Some(compare(*values.get(*term)?, *operator, *constant))
            }
            Self::All(parts) | Self::Any(parts) => {
                let decisive = matches!(self, Self::Any(_));
                let mut is_undecided = false;
                for part in parts {
                    match part.value(values, effort) {
                        Some(truth) if truth == decisive => return Some(decisive),
                        value => is_undecided |= value.is_none(),
                    }
                }
                (!is_undecided).then_some(!decisive)
            }
        }
    }
}

/// Returns the value of a node that is only arithmetic on constants.
pub(super) fn constant(node: &ExprNode) -> Option<f64> {
    let ExprNode::Binary(operator, operands) = node else {
        return if let ExprNode::Constant(value) = node { Some(*value) } else { None };
    };
    let b = constant(&operands[1])?;
    let a = constant(&operands[0])?;
    let value = match operator {
        Operator::Add => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a * b,
        Operator::Divide => a / b,
        _ => return None,
    };
    value.is_finite().then_some(value)
}

fn compare(a: f64, operator: Operator, b: f64) -> bool {
    match operator {
        Operator::Equal => a == b,
        Operator::Less => a < b,
        Operator::AtMost => a <= b,
        Operator::Greater => a > b,
        Operator::AtLeast => a >= b,
        _ => is_true(a - b),
    }
}

/// Returns the operator that gives the same result when its operands are swapped.
fn mirrored(operator: Operator) -> Operator {
    match operator {
        Operator::Less => Operator::Greater,
        Operator::AtMost => Operator::AtLeast,
        Operator::Greater => Operator::Less,
        Operator::AtLeast => Operator::AtMost,
        same => same,
    }
}
