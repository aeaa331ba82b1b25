//! The symbol table, which says what each name in an expression means and where it can be used.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sim_core::{
    AttributeId, AttributeKind, Catalog, Memory, MemoryKindId, PlaceCatalog, QuestionId, SlotOwner,
    StatId,
};
use sim_import::wording::{closest, find, unknown};

use super::context::ExprContext;
use super::field::{CircleLister, Field, FieldReader, FieldSubject, FieldValues, Verb};
use super::program::Aggregate;
use super::variable::{TieField, Variable};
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

/// What the parser knows of a world's places.
pub(crate) struct PlaceNames {
    pub(crate) catalog: PlaceCatalog,
    /// The kind of each anchor's places, where the world gives one.
    pub(crate) anchor_kinds: Vec<Option<u32>>,
    pub(crate) has_capacities: bool,
}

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
    /// The cues, parameters, attributes and fields that an expression or a sentence has named.
    used: RefCell<BTreeSet<String>>,
    pub(crate) accounts: Vec<String>,
    pub(super) tie_kinds: Vec<String>,
    pub(super) places: Option<PlaceNames>,
    /// Each aggregate over a crowd, by its words, so that all who write it share its tables.
    pub(super) crowd_aggregates: RefCell<BTreeMap<String, Arc<Aggregate>>>,
    /// The values that each field can have, indexed by its id.
    fields: Vec<FieldValues>,
    /// Each plugin's verbs and circles, with the block that the world lacks for them, if it does.
    pub(super) verbs: Vec<(&'static Verb, Option<&'static str>)>,
    circles: Vec<(&'static str, CircleLister, Option<&'static str>)>,
    /// The columns that a block adds to `states` or `agents`, which a world cannot use as names.
    pub(crate) columns: Vec<String>,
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
        names.tie_kinds.clone_from(tie_kinds);
        names.add_common_fields();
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

    fn add_common_fields(&mut self) {
        use FieldSubject::{Agent, Pair};
        use FieldValues::{Count, Number, Share};
        self.add_field("ties", Agent, Count, |read| {
            let network = read.society.network;
            read.each(|agent| network.others(agent).len() as u32);
        });
        self.add_field("ties.clustering", Agent, Share, |read| {
            let network = read.society.network;
            read.each(|agent| network.clustering(agent));
        });
        self.add_field("arrived", Agent, Count, |read| {
            let society = read.society;
            read.each(society.arrival_ticks());
        });
        self.add_field("tie.mutual", Pair, Count, |read| {
            let network = read.society.network;
            // A seeker weighs many people in a row.
            let mut latest = None;
            read.each_pair(|agent, other| {
                latest.take_if(|(owner, _)| *owner != agent);
                let (_, known) = latest.get_or_insert_with(|| (agent, network.known_to(agent)));
                known.count_in(network.others(other)) as u32
            });
        });
        self.add_field("tie.impression", Pair, Number, |read| {
            let society = read.society;
            let valence = |memory: &Memory| {
                society.catalog.memories[memory.kind.index()].valence * memory.certainty()
            };
            read.each_pair(|agent, other| {
                society.memories(agent).about(other).map(valence).map(f64::from).sum::<f64>()
            });
        });
        let of_kind = self.tie_kinds.iter().map(|kind| format!("ties.{kind}")).collect();
        self.add_fields(of_kind, Agent, Count, |read| {
            let network = read.society.network;
            let kind = read.index.into();
            read.each(|agent| {
                network.ties_of(agent).filter(|(_, tie)| tie.kind == kind).count() as u32
            });
        });
    }

    /// Adds a name whose value a plugin reads, unless the name is taken.
    pub(crate) fn add_field(
        &mut self,
        name: &str,
        subject: FieldSubject,
        values: FieldValues,
        reader: FieldReader,
    ) {
        self.add_fields(vec![name.into()], subject, values, reader);
    }

    /// Adds a series of fields that one `reader` tells apart by their index.
    pub(crate) fn add_fields(
        &mut self,
        names: Vec<String>,
        subject: FieldSubject,
        values: FieldValues,
        reader: FieldReader,
    ) {
        for (name, index) in names.iter().zip(0..) {
            self.add_indexed_field(name, index, subject, values.clone(), ExprContext::NONE, reader);
        }
    }

    /// Adds one field of a series. It `needs` this besides the people that it is about.
    pub(crate) fn add_indexed_field(
        &mut self,
        name: &str,
        index: u16,
        subject: FieldSubject,
        values: FieldValues,
        needs: ExprContext,
        reader: FieldReader,
    ) {
        let kind = match &values {
            FieldValues::Truth => ExprType::Truth,
            FieldValues::Named(kind) => kind.clone(),
            FieldValues::Count | FieldValues::Share | FieldValues::Number => ExprType::Number,
        };
        let field = Field { id: self.fields.len() as u16, subject, index, reader };
        let variable = |who| Variable::Field(who, field);
        self.fields.push(values);
        match subject {
            FieldSubject::Society => {
                self.add(name, variable(SlotOwner::Me), kind, needs | ExprContext::OTHERS_STATE)
            }
            FieldSubject::Agent => {
                self.add_for_both(name, variable, kind, needs | ExprContext::STATE)
            }
            FieldSubject::Pair => self.add_for_both(
                name,
                variable,
                kind,
                needs | ExprContext::STATE | ExprContext::OTHER,
            ),
        }
    }

    pub(super) fn field_values(&self, field: Field) -> &FieldValues {
        &self.fields[usize::from(field.id)]
    }

    /// Adds the verbs and circles of a `block`. If the world does not have it, a use of them is an
    /// error that names it.
    pub(crate) fn add_block(
        &mut self,
        block: &'static str,
        is_present: bool,
        verbs: &'static [Verb],
        circles: &[(&'static str, CircleLister)],
    ) {
        let missing = (!is_present).then_some(block);
        self.verbs.extend(verbs.iter().map(|verb| (verb, missing)));
        self.circles.extend(circles.iter().map(|&(name, list)| (name, list, missing)));
    }

    /// Finds a circle of people. The error is the block that the world lacks for it.
    pub(crate) fn circle(&self, name: &str) -> Option<Result<CircleLister, &'static str>> {
        let &(_, list, missing) = self.circles.iter().find(|(known, ..)| *known == name)?;
        Some(missing.map_or(Ok(list), Err))
    }

    pub(super) fn circle_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.circles.iter().filter(|(.., missing)| missing.is_none()).map(|&(name, ..)| name)
    }

    /// Finds a cue that is about one agent alone, and marks it as used.
    pub(super) fn own_cue(&self, name: &str) -> Option<&Expr> {
        let Symbol::Cue(cue) = self.symbols.get(name)? else { return None };
        ExprContext::STATE.lacks(cue.needs).is_none().then(|| self.mark_used(name)).map(|()| cue)
    }

    /// Returns the reason why a world cannot define `name`, or `None` if it can.
    pub(crate) fn name_conflict(&self, name: &str) -> Option<String> {
        // Names become columns, and SQL does not tell apart names that differ only in case.
        let is_same = |other: &&str| other.eq_ignore_ascii_case(name);
        if let Some(word) =
            RESERVED.iter().copied().chain(self.columns.iter().map(String::as_str)).find(is_same)
        {
            return Some(format!("`{word}` is a reserved word"));
        }
        let taken = self.symbols.keys().map(String::as_str).find(is_same)?;
        Some(match self.symbols[taken] {
            Symbol::Variable(Variable::Field(..), ..) => format!("`{taken}` is a reserved word"),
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

    /// Returns every name with its type. A parameter has none, since its value is fixed when the
    /// world is compiled.
    pub(crate) fn all(&self) -> impl Iterator<Item = (&str, Option<ExprType>)> + Clone {
        self.symbols.iter().map(|(name, symbol)| {
            let kind = match symbol {
                Symbol::Variable(_, kind, _) => Some(kind.clone()),
                Symbol::Cue(_) => Some(ExprType::Truth),
                Symbol::Metric(_) => Some(ExprType::Number),
                Symbol::Param(..) => None,
            };
            (name.as_str(), kind)
        })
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

    /// Looks up a name, and marks a cue, parameter, attribute or field as used. The error suggests a
    /// fix.
    pub(super) fn lookup(&self, name: &str) -> Result<&Symbol, String> {
        if let Some(
            Symbol::Cue(_)
            | Symbol::Param(..)
            | Symbol::Variable(Variable::Attribute(..) | Variable::Field(..), ..),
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
            } else if self.symbols.contains_key(&format!("{name}.id")) {
                format!("`{name}` is a place; read something of it, such as `{name}.kind` or `{name}.id`")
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
            "here" | "place" if name.contains('.') => ("places", "here.id"),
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

    pub(super) fn add(
        &mut self,
        name: &str,
        variable: Variable,
        kind: ExprType,
        needs: ExprContext,
    ) {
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
