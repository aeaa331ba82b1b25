//! The symbol table, which says what each name in an expression means and where it can be used.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sim_core::{AttributeId, AttributeKind, Catalog, MemoryKindId, QuestionId, SlotOwner, StatId};
use sim_import::wording::{closest, find, unknown};

use super::context::ExprContext;
use super::variable::{AgentField, PairField, TieField, Variable};
use super::{Expr, ExprType};
use crate::config::Scalar;

#[derive(Clone)]
pub(super) enum Symbol {
    /// A variable, with its type and the context that it needs.
    Variable(Variable, ExprType, ExprContext),
    Cue(Expr),
    /// A parameter's value, with the values that its limit allows. The list is empty if it has
    /// none.
    Param(Scalar, Vec<String>),
    Metric(Arc<String>),
}

/// The words of the language and of the tables, which a world cannot use as names. Adding one would
/// break the worlds that use it, so a new built-in name is dotted, or is followed by a bracket.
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
    symbols: BTreeMap<String, Symbol>,
    /// The names of the kinds of memory, in order of id.
    pub(crate) memories: Vec<String>,
    /// The names of all cues, so that an error can explain the use of one that is not yet defined.
    pub(crate) later_cues: Vec<String>,
    /// The names of the people in the cast and in the people file.
    pub(crate) people: Vec<String>,
    pub(super) stocks: Vec<String>,
    /// The cues, parameters and attributes that an expression or a sentence has named.
    used: RefCell<BTreeSet<String>>,
    pub(super) accounts: Option<Vec<String>>,
    /// The columns that a block adds to `states` or `agents`, which a world cannot use as names.
    columns: Vec<&'static str>,
    /// Whether the world is that of a run in the first format, which has to open as it is.
    pub(crate) is_first_format: bool,
}

impl SymbolTable {
    /// Creates a table with the built-in names. `moves` are the values that `heard` can have.
    pub(crate) fn new(catalog: &Catalog, moves: &[String]) -> Self {
        use ExprType::{Number, Truth};
        let mut names = Self::default();
        let tie_kinds = &catalog.tie_kinds;
        names.add("society.population", Variable::Population, Number, ExprContext::NONE);
        names.add("society.founders", Variable::Founders, Number, ExprContext::NONE);
        names.add("tick", Variable::Tick, ExprType::Number, ExprContext::NONE);
        names.add("turn", Variable::Turn, ExprType::Number, ExprContext::CONVERSATION);
        names.add("heard", Variable::Heard, or_none(moves), ExprContext::CONVERSATION);
        names.add("amount", Variable::Amount, ExprType::Number, ExprContext::AMOUNT);
        names.add("oneself", Variable::Oneself, Truth, ExprContext::OTHER);
        let mut agent_fields = vec![
            ("ties", AgentField::Ties, Number),
            ("ties.clustering", AgentField::Clustering, Number),
            ("arrived", AgentField::Arrived, Number),
            ("booked", AgentField::Booked, Truth),
        ];
        let mut pair_fields = vec![
            ("tie.mutual", PairField::Mutual, Number),
            ("tie.impression", PairField::Impression, Number),
        ];
        if catalog.accounts.is_some() {
            names.accounts.clone_from(&catalog.accounts);
            agent_fields
                .extend([("money", AgentField::Money, Number), ("debt", AgentField::Debt, Number)]);
            pair_fields.extend([
                ("tie.debt", PairField::Debt, Number),
                ("tie.debt_age", PairField::DebtAge, Number),
            ]);
        }
        if !catalog.employers.is_empty() {
            let employers: Vec<_> =
                catalog.employers.iter().map(|employer| employer.name.clone()).collect();
            names.columns.extend(["employer", "rank"]);
            agent_fields.extend([
                ("job.exists", AgentField::Employed, Truth),
                ("job.employer", AgentField::Employer, or_none(&employers)),
                ("job.rank", AgentField::Rank, Number),
                ("job.pay", AgentField::Pay, Number),
                ("job.tenure", AgentField::Tenure, Number),
                ("job.count", AgentField::JobsHeld, Number),
            ]);
            pair_fields.push(("tie.colleague", PairField::Colleague, Truth));
        }
        if catalog.has_families {
            names.columns.extend(["partner", "married", "household", "parents"]);
            agent_fields.extend([
                ("family.partnered", AgentField::Partnered, Truth),
                ("family.married", AgentField::Married, Truth),
                ("family.children", AgentField::Children, Number),
                ("family.dependants", AgentField::Dependants, Number),
                ("family.housemates", AgentField::Housemates, Number),
                ("family.with_parent", AgentField::LivesWithParent, Truth),
            ]);
            pair_fields.extend([
                ("tie.partner", PairField::Partner, Truth),
                ("tie.parent", PairField::Parent, Truth),
                ("tie.child", PairField::Child, Truth),
                ("tie.kin", PairField::Kin, Truth),
                ("tie.housemate", PairField::Housemate, Truth),
            ]);
        }
        let tie_count_names: Vec<String> =
            tie_kinds.iter().map(|kind| format!("ties.{kind}")).collect();
        agent_fields.extend(
            tie_count_names
                .iter()
                .enumerate()
                .map(|(id, name)| (&**name, AgentField::TiesOfKind(id.into()), Number)),
        );
        let treated: Vec<_> =
            catalog.interventions.iter().map(|name| format!("treated.{name}")).collect();
        agent_fields.extend(
            treated
                .iter()
                .zip(0..)
                .map(|(name, index)| (&**name, AgentField::Treated(index), Truth)),
        );
        for (name, field, kind) in agent_fields {
            names.add_for_both(name, |who| Variable::Own(who, field), kind, ExprContext::STATE);
        }
        for (name, field, kind) in pair_fields {
            let needs = ExprContext::STATE | ExprContext::OTHER;
            names.add_for_both(name, |who| Variable::Bond(who, field), kind, needs);
        }
        let tie_fields = [
            ("tie.exists", TieField::Exists, ExprType::Truth),
            ("tie.kind", TieField::Kind, or_none(tie_kinds)),
            ("tie.affection", TieField::Affection, ExprType::Number),
            ("tie.respect", TieField::Respect, ExprType::Number),
            ("tie.idle", TieField::Idle, ExprType::Number),
        ];
        for (name, field, kind) in tie_fields {
            let needs = ExprContext::STATE | ExprContext::OTHER;
            names.add_for_both(name, |who| Variable::Tie(who, field), kind, needs);
        }
        names
    }

    /// Returns the reason why a world cannot define `name`, or `None` if it can.
    pub(crate) fn name_conflict(&self, name: &str) -> Option<String> {
        // Names become columns, and SQL does not tell apart names that differ only in case.
        let is_same = |other: &&str| other.eq_ignore_ascii_case(name);
        if let Some(word) = RESERVED.iter().chain(&self.columns).copied().find(is_same) {
            return Some(format!("`{word}` is a reserved word"));
        }
        let taken = self.symbols.keys().map(String::as_str).find(is_same)?;
        Some(match self.symbols[taken] {
            Symbol::Variable(Variable::Own(..), ..) => format!("`{taken}` is a reserved word"),
            _ => format!("`{taken}` already names a parameter, attribute, stat, choice or cue"),
        })
    }

    /// Adds an attribute. Adding it again replaces its type, since a file may bring more values.
    pub(crate) fn add_attribute(&mut self, name: &str, id: AttributeId, kind: &AttributeKind) {
        let kind = match kind {
            AttributeKind::Number { .. } => ExprType::Number,
            AttributeKind::Truth => ExprType::Truth,
            AttributeKind::Category(values) => ExprType::OneOf(values.clone()),
        };
        for name in [name.to_owned(), format!("other.{name}")] {
            if let Some(Symbol::Variable(Variable::Attribute(..), ..)) = self.symbols.get(&name) {
                self.symbols.remove(&name);
            }
        }
        self.add_for_both(name, |who| Variable::Attribute(who, id), kind, ExprContext::AGENT);
    }

    pub(crate) fn add_param(&mut self, name: &str, value: Scalar, allowed: Vec<String>) {
        self.symbols.entry(name.into()).or_insert(Symbol::Param(value, allowed));
    }

    pub(crate) fn add_stock(&mut self, name: &str) {
        let variable = Variable::Stock(self.stocks.len().into());
        self.add(&format!("stocks.{name}"), variable, ExprType::Number, ExprContext::NONE);
        self.stocks.push(name.into());
    }

    pub(crate) fn add_metric(&mut self, name: &str) {
        self.symbols.insert(format!("metrics.{name}"), Symbol::Metric(Arc::new(name.into())));
    }

    pub(crate) fn is_used(&self, name: &str) -> bool {
        self.used.borrow().contains(name)
    }

    pub(crate) fn mark_used(&self, name: &str) {
        self.used.borrow_mut().insert(name.into());
    }

    /// Returns a parameter's value as text for a sentence, and marks the parameter as used.
    pub(super) fn param(&self, name: &str) -> Option<&str> {
        let Symbol::Param(value, _) = self.symbols.get(name)? else { return None };
        self.mark_used(name);
        Some(&value.text)
    }

    pub(super) fn params(&self) -> impl Iterator<Item = &str> + Clone {
        self.symbols
            .iter()
            .filter(|(_, symbol)| matches!(symbol, Symbol::Param(..)))
            .map(|(name, _)| name.as_str())
    }

    /// Returns a variable's name and type.
    pub(super) fn name_and_type(&self, wanted: Variable) -> Option<(&str, &ExprType)> {
        self.symbols.iter().find_map(|(name, symbol)| match symbol {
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

    /// Adds a hidden stat that a mechanism keeps. Returns whether the name was free.
    pub(crate) fn add_note(
        &mut self,
        name: &str,
        id: StatId,
        kind: ExprType,
        is_writable: bool,
    ) -> bool {
        let is_free = !self.symbols.contains_key(name);
        let variable = if is_writable { Variable::Stat } else { Variable::Note };
        self.add_for_both(name, |who| variable(who, id), kind, ExprContext::STATE);
        is_free
    }

    /// Adds a name for the value at `index` of [`Scope::local`](super::Scope::local). Returns
    /// whether the name was free.
    pub(crate) fn add_local(
        &mut self,
        name: &str,
        index: usize,
        kind: ExprType,
        needs: ExprContext,
    ) -> bool {
        let is_free = !self.symbols.contains_key(name);
        self.add(name, Variable::Local(needs, index as u16), kind, needs);
        is_free
    }

    pub(crate) fn add_cue(&mut self, name: &str, condition: Expr) {
        self.symbols.entry(name.into()).or_insert(Symbol::Cue(condition));
    }

    /// Looks up a name, and marks a cue, a parameter or an attribute as used. The error suggests a fix.
    pub(super) fn lookup(&self, name: &str) -> Result<&Symbol, String> {
        if let Some(
            Symbol::Cue(_) | Symbol::Param(..) | Symbol::Variable(Variable::Attribute(..), ..),
        ) = self.symbols.get(name)
        {
            self.mark_used(name.strip_prefix("other.").unwrap_or(name));
        }
        self.symbols.get(name).ok_or_else(|| {
            let bare =
                name.strip_prefix("params.").or(name.strip_prefix("stats.")).map(String::from);
            if let Some(meant) = self
                .with_prefix(name)
                .or(bare.filter(|candidate| self.symbols.contains_key(candidate)))
            {
                format!("there is no name `{name}`; did you mean `{meant}`?")
            } else if self.is_value(name) {
                format!("there is no name `{name}`; a value goes in quotes, as '{name}'")
            } else if self.later_cues.iter().any(|cue| cue == name) {
                format!("a cue can only use the cues above it, and `{name}` is not one")
            } else if let Some(block) = self.missing_block(name) {
                format!("`{name}` needs a [{block}] block")
            } else {
                unknown("name", name, self.symbols.keys().map(String::as_str))
            }
        })
    }

    /// Returns the full name of a stock, a metric or a tie's field that is given without its prefix.
    fn with_prefix(&self, name: &str) -> Option<String> {
        let mut prefixed =
            ["stocks", "metrics", "tie"].into_iter().map(|start| format!("{start}.{name}"));
        prefixed.find(|candidate| self.symbols.contains_key(candidate))
    }

    pub(super) fn defines(&self, name: &str) -> bool {
        self.symbols.contains_key(name)
    }

    /// Returns whether [`lookup`](Self::lookup) has a name to suggest for this unknown one.
    pub(super) fn has_similar(&self, name: &str) -> bool {
        self.with_prefix(name).is_some()
            || closest(name, self.symbols.keys().map(String::as_str)).is_some()
    }

    /// Returns whether a word is a value of any category.
    fn is_value(&self, word: &str) -> bool {
        self.symbols.values().any(|symbol| match symbol {
            Symbol::Variable(_, ExprType::OneOf(values), _) => {
                values.iter().take(1000).any(|value| value == word)
            }
            _ => false,
        })
    }

    /// Returns the block that would define a name, if the world lacks that block.
    pub(super) fn missing_block(&self, name: &str) -> Option<&'static str> {
        let name = name.strip_prefix("other.").unwrap_or(name);
        let (block, marker_name) = match name.split_once('.').map_or(name, |(head, _)| head) {
            "post" if name.contains('.') => ("feed", "post.likes"),
            "job" if name.contains('.') => ("work", "job.exists"),
            "family" if name.contains('.') => ("life", "family.married"),
            _ => return None,
        };
        (!self.symbols.contains_key(marker_name)).then_some(block)
    }

    pub(crate) fn memory(&self, name: &str) -> Result<MemoryKindId, String> {
        find("kind of memory", name, self.memories.iter().map(String::as_str))
            .map(MemoryKindId::from)
    }

    fn add(&mut self, name: &str, variable: Variable, kind: ExprType, needs: ExprContext) {
        self.symbols.entry(name.into()).or_insert(Symbol::Variable(variable, kind, needs));
    }

    /// Adds both `NAME` and `other.NAME`.
    fn add_for_both(
        &mut self,
        name: &str,
        variable_of: impl Fn(SlotOwner) -> Variable,
        kind: ExprType,
        needs: ExprContext,
    ) {
        self.add(name, variable_of(SlotOwner::Me), kind.clone(), needs);
        self.add(
            &format!("other.{name}"),
            variable_of(SlotOwner::Other),
            kind,
            needs | ExprContext::OTHER,
        );
    }
}

/// Returns the type of a category in which `'none'` is 0, and the names count from 1.
pub(crate) fn or_none(names: &[String]) -> ExprType {
    ExprType::OneOf(
        ["none".to_owned()].into_iter().chain(names.iter().cloned()).collect::<Arc<_>>(),
    )
}
