//! What the names in an expression mean, and which of them make sense where.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sim_core::{AttributeId, AttributeKind, Catalog, MemoryKindId, QuestionId, SlotOwner, StatId};
use sim_import::wording::{find, unknown};

use super::context::ExprContext;
use super::variable::{AgentField, PairField, TieField, Variable};
use super::{Expr, ExprType};
use crate::config::Scalar;

#[derive(Clone)]
pub(super) enum Symbol {
    Variable(Variable, ExprType, ExprContext),
    Cue(Expr),
    /// With the values that its limit lists, if it does.
    Param(Scalar, Vec<String>),
    Metric(Arc<String>),
}

/// Words of the language and of the tables, which a world cannot use as names. One more would break
/// the worlds that have it, so a new name is dotted, or is known by its bracket.
const RESERVED: &[&str] = &[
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
    "remembers",
    "can_tell",
    "take",
    "oneself",
];

#[derive(Default)]
pub(crate) struct SymbolTable {
    meanings: BTreeMap<String, Symbol>,
    pub(crate) memories: Vec<String>,
    /// Cues further down the file, which cannot be used yet.
    pub(crate) later_cues: Vec<String>,
    /// Known before they have their meanings, for a hint.
    pub(crate) later_stats: Vec<String>,
    /// Those of the cast and the file.
    pub(crate) people: Vec<String>,
    pub(super) stocks: Vec<String>,
    /// The cues and parameters that an expression or a sentence has named.
    used: RefCell<BTreeSet<String>>,
    pub(super) accounts: Option<Vec<String>>,
    /// Columns of `states` or `agents` that a block adds.
    columns: Vec<&'static str>,
}

impl SymbolTable {
    /// `moves` are the options of every conversation.
    pub(crate) fn new(catalog: &Catalog, moves: &[String]) -> Self {
        use ExprType::{Number, Truth};
        let (mut names, tie_kinds) = (Self::default(), &catalog.tie_kinds);
        names.add("society.population", Variable::Population, Number, ExprContext::NONE);
        names.add("society.founders", Variable::Founders, Number, ExprContext::NONE);
        names.add("tick", Variable::Tick, ExprType::Number, ExprContext::NONE);
        names.add("turn", Variable::Turn, ExprType::Number, ExprContext::TALK);
        names.add("heard", Variable::Heard, or_none(moves), ExprContext::TALK);
        names.add("amount", Variable::Amount, ExprType::Number, ExprContext::AMOUNT);
        names.add("oneself", Variable::Oneself, Truth, ExprContext::OTHER);
        let mut own = vec![
            ("ties", AgentField::Ties, Number),
            ("ties.clustering", AgentField::Clustering, Number),
            ("arrived", AgentField::Arrived, Number),
            ("booked", AgentField::Booked, Truth),
        ];
        let mut bonds = vec![
            ("tie.mutual", PairField::Mutual, Number),
            ("tie.impression", PairField::Impression, Number),
        ];
        if catalog.accounts.is_some() {
            names.accounts.clone_from(&catalog.accounts);
            own.extend([("money", AgentField::Money, Number), ("debt", AgentField::Debt, Number)]);
            bonds.extend([
                ("tie.debt", PairField::Debt, Number),
                ("tie.debt_age", PairField::DebtAge, Number),
            ]);
        }
        if !catalog.employers.is_empty() {
            let employers: Vec<_> = catalog.employers.iter().map(|its| its.name.clone()).collect();
            names.columns.extend(["employer", "rank"]);
            own.extend([
                ("job.exists", AgentField::Employed, Truth),
                ("job.employer", AgentField::Employer, or_none(&employers)),
                ("job.rank", AgentField::Rank, Number),
                ("job.pay", AgentField::Pay, Number),
                ("job.tenure", AgentField::Tenure, Number),
                ("job.count", AgentField::JobsHeld, Number),
            ]);
            bonds.push(("tie.colleague", PairField::Colleague, Truth));
        }
        if catalog.has_families {
            names.columns.extend(["partner", "married", "household", "parents"]);
            own.extend([
                ("family.partnered", AgentField::Partnered, Truth),
                ("family.married", AgentField::Married, Truth),
                ("family.children", AgentField::Children, Number),
                ("family.dependants", AgentField::Dependants, Number),
                ("family.housemates", AgentField::Housemates, Number),
                ("family.with_parent", AgentField::LivesWithParent, Truth),
            ]);
            bonds.extend([
                ("tie.partner", PairField::Partner, Truth),
                ("tie.parent", PairField::Parent, Truth),
                ("tie.child", PairField::Child, Truth),
                ("tie.kin", PairField::Kin, Truth),
                ("tie.housemate", PairField::Housemate, Truth),
            ]);
        }
        let of_kinds: Vec<String> = tie_kinds.iter().map(|kind| format!("ties.{kind}")).collect();
        own.extend(
            of_kinds
                .iter()
                .enumerate()
                .map(|(id, name)| (&**name, AgentField::TiesOfKind(id.into()), Number)),
        );
        let treated: Vec<_> =
            catalog.interventions.iter().map(|it| format!("treated.{it}")).collect();
        own.extend(
            treated.iter().zip(0..).map(|(name, at)| (&**name, AgentField::Treated(at), Truth)),
        );
        for (name, own, kind) in own {
            names.add_for_both(name, |who| Variable::Own(who, own), kind, ExprContext::STATE);
        }
        for (name, bond, kind) in bonds {
            let needs = ExprContext::STATE | ExprContext::OTHER;
            names.add_for_both(name, |who| Variable::Bond(who, bond), kind, needs);
        }
        let fields = [
            ("tie.exists", TieField::Exists, ExprType::Truth),
            ("tie.kind", TieField::Kind, or_none(tie_kinds)),
            ("tie.affection", TieField::Affection, ExprType::Number),
            ("tie.respect", TieField::Respect, ExprType::Number),
            ("tie.idle", TieField::Idle, ExprType::Number),
        ];
        for (name, field, kind) in fields {
            let needs = ExprContext::STATE | ExprContext::OTHER;
            names.add_for_both(name, |who| Variable::Tie(who, field), kind, needs);
        }
        names
    }

    /// Why a world cannot define `name`, if it cannot.
    pub(crate) fn objection(&self, name: &str) -> Option<String> {
        // As columns, names that differ only in case are the same to SQL.
        let is_same = |other: &&str| other.eq_ignore_ascii_case(name);
        if let Some(word) = RESERVED.iter().chain(&self.columns).copied().find(is_same) {
            return Some(format!("`{word}` is a reserved word"));
        }
        let taken = self.meanings.keys().map(String::as_str).find(is_same)?;
        Some(match self.meanings[taken] {
            Symbol::Variable(Variable::Own(..), ..) => format!("`{taken}` is a reserved word"),
            _ => format!("`{taken}` already names a parameter, attribute, stat, choice or cue"),
        })
    }

    /// It may be added again, with more values.
    pub(crate) fn add_attribute(&mut self, name: &str, id: AttributeId, kind: &AttributeKind) {
        let kind = match kind {
            AttributeKind::Number { .. } => ExprType::Number,
            AttributeKind::Truth => ExprType::Truth,
            AttributeKind::Category(values) => ExprType::OneOf(values.clone()),
        };
        for name in [name.to_owned(), format!("other.{name}")] {
            if let Some(Symbol::Variable(Variable::Attribute(..), ..)) = self.meanings.get(&name) {
                self.meanings.remove(&name);
            }
        }
        self.add_for_both(name, |who| Variable::Attribute(who, id), kind, ExprContext::AGENT);
    }

    pub(crate) fn add_param(&mut self, name: &str, value: Scalar, allowed: Vec<String>) {
        self.meanings.entry(name.into()).or_insert(Symbol::Param(value, allowed));
    }

    pub(crate) fn add_stock(&mut self, name: &str) {
        let variable = Variable::Stock(self.stocks.len().into());
        self.add(&format!("stocks.{name}"), variable, ExprType::Number, ExprContext::NONE);
        self.stocks.push(name.into());
    }

    pub(crate) fn add_metric(&mut self, name: &str) {
        self.meanings.insert(format!("metrics.{name}"), Symbol::Metric(Arc::new(name.into())));
    }

    pub(crate) fn is_used(&self, name: &str) -> bool {
        self.used.borrow().contains(name)
    }

    /// A parameter's value, as a sentence has it.
    pub(super) fn param(&self, name: &str) -> Option<&str> {
        let Symbol::Param(value, _) = self.meanings.get(name)? else { return None };
        self.used.borrow_mut().insert(name.into());
        Some(&value.text)
    }

    pub(super) fn params(&self) -> impl Iterator<Item = &str> {
        self.meanings.iter().filter(|it| matches!(it.1, Symbol::Param(..))).map(|it| it.0.as_str())
    }

    /// What a variable is called, and its type.
    pub(super) fn of(&self, wanted: Variable) -> Option<(&str, &ExprType)> {
        self.meanings.iter().find_map(|(name, meaning)| match meaning {
            Symbol::Variable(variable, kind, _) if *variable == wanted => Some((&**name, kind)),
            _ => None,
        })
    }

    pub(crate) fn add_stat(&mut self, name: &str, id: StatId) {
        self.add_for_both(
            name,
            |who| Variable::Stat(who, id),
            ExprType::Number,
            ExprContext::STATE,
        );
    }

    pub(crate) fn add_choice(&mut self, name: &str, id: QuestionId, options: &[String]) {
        self.add_for_both(
            name,
            |who| Variable::Pick(who, id),
            or_none(options),
            ExprContext::STATE,
        );
    }

    /// One that a mechanism keeps. Returns whether the name was free.
    pub(crate) fn add_note(
        &mut self,
        name: &str,
        id: StatId,
        kind: ExprType,
        is_open: bool,
    ) -> bool {
        let is_free = !self.meanings.contains_key(name);
        let variable = if is_open { Variable::Stat } else { Variable::Note };
        self.add_for_both(name, |who| variable(who, id), kind, ExprContext::STATE);
        is_free
    }

    /// One of the values that a mechanism has at hand. Returns whether the name was free.
    pub(crate) fn add_local(
        &mut self,
        name: &str,
        at: usize,
        kind: ExprType,
        needs: ExprContext,
    ) -> bool {
        let is_free = !self.meanings.contains_key(name);
        self.add(name, Variable::Local(needs, at as u16), kind, needs);
        is_free
    }

    pub(crate) fn add_cue(&mut self, name: &str, condition: Expr) {
        self.meanings.entry(name.into()).or_insert(Symbol::Cue(condition));
    }

    pub(super) fn meaning(&self, name: &str) -> Result<&Symbol, String> {
        if let Some(Symbol::Cue(_) | Symbol::Param(..)) = self.meanings.get(name) {
            self.used.borrow_mut().insert(name.into());
        }
        self.meanings.get(name).ok_or_else(|| {
            let mut prefixed =
                ["stocks", "metrics", "tie"].into_iter().map(|start| format!("{start}.{name}"));
            let bare =
                name.strip_prefix("params.").or(name.strip_prefix("stats.")).map(String::from);
            if let Some(meant) = prefixed
                .find(|it| self.meanings.contains_key(it))
                .or(bare.filter(|it| self.meanings.contains_key(it)))
            {
                format!("there is no name `{name}`; did you mean `{meant}`?")
            } else if self.is_value(name) {
                format!("there is no name `{name}`; a value goes in quotes, as '{name}'")
            } else if self.later_cues.iter().any(|cue| cue == name) {
                format!("a cue can only use the cues above it, and `{name}` is not one")
            } else if let Some(block) = self.missing_block(name) {
                format!("`{name}` needs a [{block}] block")
            } else {
                unknown("name", name, self.meanings.keys().map(String::as_str))
            }
        })
    }

    fn is_value(&self, word: &str) -> bool {
        self.meanings.values().any(|meaning| {
            matches!(meaning, Symbol::Variable(_, ExprType::OneOf(values), _) if values.iter().take(1000).any(|it| it == word))
        })
    }

    /// The block that would give a name its meaning, if the world lacks it.
    pub(super) fn missing_block(&self, name: &str) -> Option<&'static str> {
        let name = name.strip_prefix("other.").unwrap_or(name);
        let (block, sign) = match name.split_once('.').map_or(name, |(head, _)| head) {
            "post" if name.contains('.') => ("feed", "post.likes"),
            "job" if name.contains('.') => ("work", "job.exists"),
            "family" if name.contains('.') => ("life", "family.married"),
            _ => return None,
        };
        (!self.meanings.contains_key(sign)).then_some(block)
    }

    pub(crate) fn memory(&self, name: &str) -> Result<MemoryKindId, String> {
        find("kind of memory", name, self.memories.iter().map(String::as_str))
            .map(MemoryKindId::from)
    }

    fn add(&mut self, name: &str, variable: Variable, kind: ExprType, needs: ExprContext) {
        self.meanings.entry(name.into()).or_insert(Symbol::Variable(variable, kind, needs));
    }

    fn add_for_both(
        &mut self,
        name: &str,
        of: impl Fn(SlotOwner) -> Variable,
        kind: ExprType,
        needs: ExprContext,
    ) {
        self.add(name, of(SlotOwner::Me), kind.clone(), needs);
        self.add(&format!("other.{name}"), of(SlotOwner::Other), kind, needs | ExprContext::OTHER);
    }
}

/// `'none'` is 0, and the names count from 1.
pub(crate) fn or_none(names: &[String]) -> ExprType {
    ExprType::OneOf(
        ["none".to_owned()].into_iter().chain(names.iter().cloned()).collect::<Arc<_>>(),
    )
}
