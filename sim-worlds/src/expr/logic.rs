//! Whether some conditions can hold together. Each comparison is of a *term* with a constant, and
//! only values around those constants need trying. Terms are taken to be independent, so "never" is
//! always right, and an example is sure only where its terms are plain stats, attributes and picks.

use sim_core::{AttributeKind, Catalog, Tie};
use sim_import::wording::listed;

use super::names::SymbolTable;
use super::variable::{AgentField, PairField, TieField, Variable};
use super::{Expr, ExprNode, ExprType, Function, Operator};

/// The search gives up after this many parts of a formula have been evaluated.
const EFFORT: usize = 300_000;

pub(crate) enum Satisfiability {
    Never,
    /// With an example, such as "`energy` is 30", which may be empty.
    Possible {
        example: String,
        is_sure: bool,
    },
    Unknown,
}

pub(crate) struct ConditionSolver<'a> {
    pub(crate) names: &'a SymbolTable,
    pub(crate) catalog: &'a Catalog,
    /// The least and the most of each attribute that no effect changes.
    pub(crate) ranges: &'a [[f64; 2]],
}

enum Formula {
    Is(bool),
    Not(Box<Formula>),
    All(Vec<Formula>),
    Any(Vec<Formula>),
    /// A term, by index, against a constant.
    Test(usize, Operator, f64),
}

struct LogicTerm {
    key: String,
    variable: Option<Variable>,
    is_chance: bool,
    domain: TermDomain,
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
    /// Whether every one of `holding` can hold while none of `failing` does.
    pub(crate) fn judge<'e>(
        &self,
        holding: &Expr,
        failing: impl Iterator<Item = &'e Expr>,
    ) -> Satisfiability {
        let mut terms = Vec::new();
        let mut all = vec![self.formula(&holding.node, &mut terms)];
        all.extend(
            failing.take(64).map(|it| Formula::Not(self.formula(&it.node, &mut terms).into())),
        );
        let (mut values, mut effort) = (Vec::new(), EFFORT);
        let candidates: Vec<_> = terms.iter().map(LogicTerm::candidates).collect();
        match search(&Formula::All(all), &candidates, &mut values, &mut effort) {
            true => self.example(&terms, &values),
            false if effort == 0 => Satisfiability::Unknown,
            false => Satisfiability::Never,
        }
    }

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
            let (name, kind) = self.names.of(term.variable?)?;
            Some(match kind {
                ExprType::Number => format!("`{name}` is {value}"),
                ExprType::Truth => format!("`{name}` is {}", value != 0.0),
                ExprType::OneOf(names) => format!("`{name}` is '{}'", names.get(value as usize)?),
            })
        };
        let example = listed(terms.iter().zip(values).filter_map(part), 8);
        Satisfiability::Possible { example, is_sure: terms[..values.len()].iter().all(is_plain) }
    }

    fn formula(&self, node: &ExprNode, terms: &mut Vec<LogicTerm>) -> Formula {
        use Operator::*;
        let ExprNode::Binary(operator, operands) = node else {
            return match node {
                ExprNode::Shared(node) => self.formula(node, terms),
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
            (Equal, ExprNode::Constant(0.0)) => Formula::Not(self.formula(right, terms).into()),
            (Add | Subtract | Multiply | Divide | Modulo, _) => {
                self.test([node, &ExprNode::Constant(0.0)], Unequal, terms)
            }
            _ => self.test([left, right], *operator, terms),
        }
    }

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
            // The term is their difference.
            (None, None) => (keys.concat(), 0.0, ANY),
        };
        let is_alone = key == keys[0];
        let rolls = ["Chance", "Uniform", "Normal"].iter().any(|rng_key| key.contains(rng_key));
        let at = terms.iter().position(|term| term.key == key && !rolls).unwrap_or_else(|| {
            let variable = if let (ExprNode::Variable(variable), true) = (left, is_alone) {
                Some(*variable)
            } else {
                None
            };
            let is_chance = is_alone && matches!(left, ExprNode::Call(Function::Chance, _));
            terms.push(LogicTerm { key, variable, is_chance, domain, constants: Vec::new() });
            terms.len() - 1
        });
        terms[at].constants.push(value);
        Formula::Test(at, operator, value)
    }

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
        match (variable, self.names.of(variable).map(|(_, kind)| kind)) {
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
                    let [least, most] = self.ranges[id.index()];
                    TermDomain { min: min.max(least), max: max.min(most), is_whole: integer }
                }
                _ => ANY,
            },
            (Variable::Tie(_, TieField::Affection | TieField::Respect), _) => {
                between((-Tie::LIMIT).into(), Tie::LIMIT.into())
            }
            (Variable::Own(_, AgentField::Clustering), _) => between(0.0, 1.0),
            (
                Variable::Amount
                | Variable::Note(..)
                | Variable::Local(..)
                | Variable::Own(_, AgentField::Pay)
                | Variable::Bond(_, PairField::Impression),
                _,
            ) => ANY,
            _ => COUNT,
        }
    }
}

impl LogicTerm {
    /// One from each stretch that its constants cut its domain into.
    fn candidates(&self) -> Vec<f64> {
        let (TermDomain { min, max, is_whole }, mut marks) = (self.domain, self.constants.clone());
        marks.sort_by(f64::total_cmp);
        let mut all = marks.clone();
        if is_whole {
            all = marks
                .iter()
                .flat_map(|mark| [mark.ceil() - 1.0, mark.floor(), mark.floor() + 1.0])
                .collect();
        } else if let (Some(first), Some(last)) = (marks.first(), marks.last()) {
            all.extend(marks.windows(2).map(|pair| pair[0].midpoint(pair[1])));
            all.extend([(first - 1.0).min(first.next_down()), (last + 1.0).max(last.next_up())]);
        }
        all.iter_mut().for_each(|value| *value = value.max(min).min(max) + 0.0);
        all.sort_by(f64::total_cmp);
        all.dedup();
        all
    }
}

/// Gives values to the terms in turn, and leaves in `values` those that made the formula hold.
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
    /// If the terms that have values settle it.
    fn value(&self, values: &[f64], effort: &mut usize) -> Option<bool> {
        *effort = effort.saturating_sub(1);
        match self {
            Self::Is(truth) => Some(*truth),
            Self::Not(inner) => inner.value(values, effort).map(|holds| !holds),
            Self::Test(term, operator, constant) => {
                Some(compare(*values.get(*term)?, *operator, *constant))
            }
            Self::All(parts) | Self::Any(parts) => {
                let (decisive, mut is_open) = (matches!(self, Self::Any(_)), false);
                for part in parts {
                    match part.value(values, effort) {
                        Some(truth) if truth == decisive => return Some(decisive),
                        value => is_open |= value.is_none(),
                    }
                }
                (!is_open).then_some(!decisive)
            }
        }
    }
}

fn constant(node: &ExprNode) -> Option<f64> {
    let ExprNode::Binary(operator, operands) = node else {
        return if let ExprNode::Constant(value) = node { Some(*value) } else { None };
    };
    let (b, a) = (constant(&operands[1])?, constant(&operands[0])?);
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
        _ => a != b,
    }
}

fn mirrored(operator: Operator) -> Operator {
    match operator {
        Operator::Less => Operator::Greater,
        Operator::AtMost => Operator::AtLeast,
        Operator::Greater => Operator::Less,
        Operator::AtLeast => Operator::AtMost,
        same => same,
    }
}
