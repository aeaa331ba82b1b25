//! What the names in an expression mean, and which of them make sense where.

use std::collections::BTreeMap;
use std::ops::BitOr;
use std::sync::Arc;

use sim_core::{AttributeId, MemoryKindId, QuestionId, StatId, Who};

use super::{Expr, TieField, Type, Variable};
use crate::diagnostics::unknown;

/// What is at hand where an expression is evaluated, or what an expression needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Context(u8);

impl Context {
    pub(crate) const NONE: Self = Self(0);
    /// Stats, picks, ties and memories: everything but the attributes that they start from.
    pub(crate) const STATE: Self = Self(1);
    pub(crate) const OTHER: Self = Self(2);
    pub(crate) const TALK: Self = Self(4);
    pub(crate) const DICE: Self = Self(8);
    pub(crate) const AMOUNT: Self = Self(16);

    pub(crate) fn has(self, needs: Self) -> bool {
        self.0 & needs.0 == needs.0
    }

    /// Why something with these `needs` cannot be used here, if it cannot.
    pub(crate) fn lacks(self, needs: Self) -> Option<&'static str> {
        let reasons = [
            (Self::STATE, "is not known yet when agents are created"),
            (Self::OTHER, "is about another person, and there is none here"),
            (Self::TALK, "is about a conversation, and there is none here"),
            (Self::DICE, "rolls dice, which cues, weights and options' conditions cannot"),
            (Self::AMOUNT, "is only known in the effects of something that has an `amount`"),
        ];
        let missing = reasons.into_iter().find(|&(need, _)| needs.has(need) && !self.has(need));
        missing.map(|(_, reason)| reason)
    }
}

impl BitOr for Context {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

#[derive(Clone)]
pub(super) enum Meaning {
    Variable(Variable, Type, Context),
    Cue(Expr),
}

/// Words of the language and of the tables, which a world cannot use as names.
const RESERVED: [&str; 21] = [
    "true",
    "false",
    "and",
    "or",
    "not",
    "if",
    "other",
    "tie",
    "ties",
    "tick",
    "turn",
    "heard",
    "amount",
    "agent",
    "name",
    "first_name",
    "arrived",
    "none",
    "remember",
    "remembers",
    "forget",
];

#[derive(Default)]
pub(crate) struct Names {
    meanings: BTreeMap<String, Meaning>,
    pub(crate) memories: Vec<String>,
    /// Cues further down the file, which cannot be used yet.
    pub(crate) later_cues: Vec<String>,
}

impl Names {
    /// `moves` are the options of every conversation.
    pub(crate) fn new(tie_kinds: &[String], moves: &[String]) -> Self {
        let mut names = Self::default();
        names.add("tick", Variable::Tick, Type::Number, Context::NONE);
        names.add("turn", Variable::Turn, Type::Number, Context::TALK);
        names.add("heard", Variable::Heard, or_none(moves), Context::TALK);
        names.add("amount", Variable::Amount, Type::Number, Context::AMOUNT);
        names.add_for_both("ties", Variable::Ties, Type::Number, Context::STATE);
        let fields = [
            ("tie.exists", TieField::Exists, Type::Truth),
            ("tie.kind", TieField::Kind, or_none(tie_kinds)),
            ("tie.affection", TieField::Affection, Type::Number),
            ("tie.respect", TieField::Respect, Type::Number),
            ("tie.idle", TieField::Idle, Type::Number),
        ];
        for (name, field, kind) in fields {
            let needs = Context::STATE | Context::OTHER;
            names.add_for_both(name, |who| Variable::Tie(who, field), kind, needs);
        }
        names
    }

    /// Why a world cannot define `name`, if it cannot.
    pub(crate) fn objection(&self, name: &str) -> Option<String> {
        // As columns, names that differ only in case are the same to SQL.
        let is_same = |other: &&str| other.eq_ignore_ascii_case(name);
        if let Some(word) = RESERVED.into_iter().find(is_same) {
            return Some(format!("`{word}` is a reserved word"));
        }
        let taken = self.meanings.keys().map(String::as_str).find(is_same)?;
        Some(format!("`{taken}` already names an attribute, stat, choice or cue"))
    }

    pub(crate) fn add_attribute(&mut self, name: &str, id: AttributeId, values: Option<&[String]>) {
        let kind = values.map_or(Type::Number, |values| Type::OneOf(values.into()));
        self.add_for_both(name, |who| Variable::Attribute(who, id), kind, Context::NONE);
    }

    pub(crate) fn add_stat(&mut self, name: &str, id: StatId) {
        self.add_for_both(name, |who| Variable::Stat(who, id), Type::Number, Context::STATE);
    }

    pub(crate) fn add_choice(&mut self, name: &str, id: QuestionId, options: &[String]) {
        self.add_for_both(name, |who| Variable::Pick(who, id), or_none(options), Context::STATE);
    }

    pub(crate) fn add_cue(&mut self, name: &str, condition: Expr) {
        self.meanings.entry(name.into()).or_insert(Meaning::Cue(condition));
    }

    pub(super) fn meaning(&self, name: &str) -> Result<&Meaning, String> {
        self.meanings.get(name).ok_or_else(|| {
            if self.later_cues.iter().any(|cue| cue == name) {
                format!("a cue can only use the cues above it, and `{name}` is not one")
            } else {
                unknown("name", name, self.meanings.keys().map(String::as_str))
            }
        })
    }

    pub(super) fn memory(&self, name: &str) -> Result<MemoryKindId, String> {
        let known = self.memories.iter().map(String::as_str);
        let index = known.clone().position(|kind| kind == name);
        index.map(MemoryKindId::from).ok_or_else(|| unknown("kind of memory", name, known))
    }

    fn add(&mut self, name: &str, variable: Variable, kind: Type, needs: Context) {
        self.meanings.entry(name.into()).or_insert(Meaning::Variable(variable, kind, needs));
    }

    fn add_for_both(
        &mut self,
        name: &str,
        of: impl Fn(Who) -> Variable,
        kind: Type,
        needs: Context,
    ) {
        self.add(name, of(Who::Me), kind.clone(), needs);
        self.add(&format!("other.{name}"), of(Who::Other), kind, needs | Context::OTHER);
    }
}

/// `'none'` is 0, and the names count from 1.
fn or_none(names: &[String]) -> Type {
    Type::OneOf(["none".to_owned()].into_iter().chain(names.iter().cloned()).collect::<Arc<_>>())
}
