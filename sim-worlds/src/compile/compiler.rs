//! The state and the checks that every block uses to compile its part of the file. A method that
//! finds a mistake records it and returns a harmless placeholder, so that one pass finds them all.

use std::ops::RangeInclusive;

use sim_core::{AttributeId, Catalog, CueId, EventKindId, MemoryKindId, Stat, StatId, Template};
use sim_import::wording::find;

use super::memory_use::MemoryUse;
use crate::config::{Code, Count, FitConfig, Named, Number, Span, Spanned, Text, misplaced_key};
use crate::diagnostics::Diagnostics;
use crate::engine_event::EngineEvent;
use crate::expr::{
    Effect, Expr, ExprContext, ExprType, PeopleSet, PersonAttribute, SymbolTable, SyntaxError,
};

/// The largest number of entries in any one table of a world, such as its stats or its cues.
pub(crate) const MAX_ENTRIES: usize = 1000;
/// The largest number of notes and stats together.
const MAX_NOTES: usize = 2 * MAX_ENTRIES;
/// The greatest length of a name.
pub const MAX_NAME: usize = 64;
/// The greatest length of a run.
pub const MAX_TICKS: u32 = 100_000_000;

/// What the lints, and a fit to people's choices, need of a choice among fixed options.
pub(crate) struct ChoiceOutline {
    pub(crate) name: String,
    pub(crate) span: Span,
    pub(crate) context: ExprContext,
    pub(crate) asked_when: Expr,
    /// Each option's condition.
    pub(crate) options: Vec<(Span, Expr)>,
    /// Each option's amount, if all of them have a constant one.
    pub(crate) amounts: Option<Vec<f64>>,
}

pub(crate) struct Compiler<'a> {
    pub(crate) diagnostics: Diagnostics<'a>,
    pub(crate) catalog: Catalog,
    pub(crate) names: SymbolTable,
    /// Each cue's condition, indexed by the cue's id.
    pub(crate) cue_conditions: Vec<Expr>,
    /// The expression of each number that a sentence shows, indexed by the number's id.
    pub(crate) number_expressions: Vec<Expr>,
    /// The cues that a question has without listing them. Each applies to the question that it
    /// names, or else to every question that an agent answers.
    pub(crate) implicit_cues: Vec<(CueId, Option<String>)>,
    /// The names of the options of every conversation, and of every game step that is played in
    /// turn.
    pub(crate) moves: Vec<String>,
    /// The persona of every question that does not set its own.
    pub(crate) persona: Template,
    /// The kinds of event that have a second person.
    pub(crate) events_with_targets: Vec<EventKindId>,
    /// The lowest and the highest value that each attribute can have.
    pub(crate) attribute_ranges: Vec<[f64; 2]>,
    pub(crate) choices: Vec<ChoiceOutline>,
    /// The world's `[fits]`, each of which is compiled with its question.
    pub(crate) fits: Named<FitConfig>,
    pub(crate) memory_use: MemoryUse,
    pub(crate) gaps: GapScope,
    pub(crate) life_increments: Option<LifeIncrements>,
}

/// What is known about gaps at the place in the world that is being compiled.
#[derive(Default)]
pub(crate) struct GapScope {
    /// For each attribute, whether any founder lacks it. Otherwise only later arrivals can.
    pub(crate) founders_lack: Vec<bool>,
    pub(super) is_for_founders: bool,
    pub(super) known: Vec<PersonAttribute>,
}

/// How often the life reward's increments are paid.
#[derive(Clone, Copy, Debug)]
pub struct LifeIncrements {
    /// The ticks from one to the next.
    pub every: u32,
    pub a_year: u32,
}

impl<'a> Compiler<'a> {
    pub(crate) fn new(diagnostics: Diagnostics<'a>, catalog: Catalog, moves: Vec<String>) -> Self {
        let events_with_targets = EngineEvent::WITH_TARGETS.map(Into::into).into();
        Self {
            diagnostics,
            catalog,
            names: SymbolTable::default(),
            cue_conditions: Vec::new(),
            number_expressions: Vec::new(),
            implicit_cues: Vec::new(),
            moves,
            persona: Template::default(),
            events_with_targets,
            attribute_ranges: Vec::new(),
            choices: Vec::new(),
            fits: Named::default(),
            memory_use: MemoryUse::default(),
            gaps: GapScope::default(),
            life_increments: None,
        }
    }

    /// Returns whether this is the world of a run or an experiment in the first format.
    pub(crate) fn is_first_format(&self) -> bool {
        self.diagnostics.source().is_first_format
    }

    /// Returns the outline of a choice among fixed options.
    pub(crate) fn choice(&self, question: &str) -> Option<&ChoiceOutline> {
        self.choices.iter().find(|choice| choice.name == question)
    }

    /// Returns the cues that `question` has without listing them.
    pub(crate) fn implicit_cues_for(&self, question: &str) -> impl Iterator<Item = CueId> {
        let applies =
            move |only: &Option<String>| only.as_ref().is_none_or(|name| name == question);
        let cues = self.implicit_cues.iter().filter(move |(_, only)| applies(only));
        cues.map(|&(cue, _)| cue)
    }

    pub(crate) fn number(&mut self, code: &Code, context: ExprContext) -> Expr {
        self.expr(code, Some(&ExprType::Number), context)
    }

    /// Compiles a number that the caller does not use if it reads a gap.
    pub(crate) fn number_or_gap(&mut self, code: &Code, context: ExprContext) -> Expr {
        self.parse(code, Some(&ExprType::Number), context)
    }

    pub(crate) fn condition(&mut self, code: &Code, context: ExprContext) -> Expr {
        self.expr(code, Some(&ExprType::Truth), context)
    }

    /// Compiles an expression of any type: a number, a truth value or a category. It may be a gap.
    pub(crate) fn any_value(&mut self, code: &Code, context: ExprContext) -> Expr {
        self.expr(code, None, context)
    }

    pub(crate) fn number_or(
        &mut self,
        code: &Option<Code>,
        default: f64,
        context: ExprContext,
    ) -> Expr {
        code.as_ref().map_or(Expr::constant(default), |code| self.number(code, context))
    }

    /// Compiles a number or a parameter, which must pass `is_valid`. `wanted` describes the valid
    /// values for the error message.
    pub(crate) fn constant(
        &mut self,
        code: &Option<Code>,
        is_valid: impl Fn(f64) -> bool,
        wanted: &str,
    ) -> Option<f64> {
        let code = code.as_ref()?;
        let value =
            self.number(code, ExprContext::NONE).as_constant().filter(|&value| is_valid(value));
        self.diagnostics.require(
            value.is_some(),
            code.span(),
            format!("this must be {wanted}, or a parameter that is"),
        );
        value
    }

    /// Compiles a condition that never holds if it is left out.
    pub(crate) fn condition_or_false(&mut self, code: &Option<Code>, context: ExprContext) -> Expr {
        code.as_ref().map_or(Expr::constant(0.0), |code| self.condition(code, context))
    }

    /// Finds the index of a name in one of the catalog's lists. `what` names the list in the error.
    pub(crate) fn find(
        &mut self,
        what: &str,
        name: &Text,
        list: fn(&Catalog) -> Vec<&str>,
    ) -> Option<usize> {
        let found = find(what, name.get_ref(), list(&self.catalog).into_iter());
        found.map_err(|problem| self.diagnostics.error(name.span(), problem)).ok()
    }

    /// Compiles a condition that always holds if it is left out.
    pub(crate) fn condition_or_true(&mut self, code: &Option<Code>, context: ExprContext) -> Expr {
        code.as_ref().map_or(Expr::constant(1.0), |code| self.condition(code, context))
    }

    /// Compiles effects, and leaves out any that has a mistake. It also marks the attributes that
    /// they change.
    pub(crate) fn effects(&mut self, effects: &[Text], context: ExprContext) -> Vec<Effect> {
        let parse = |text: &Text| {
            let place = self.diagnostics.place(&text.span());
            let effect = Effect::parse(text.get_ref(), &self.names, context, place);
            let effect = self.report_syntax_error(effect, text.span(), text.get_ref())?;
            self.refuse_gap(text.span(), |finder| finder.in_effect(&effect));
            let memory =
                effect.remembered().and_then(|kind| self.catalog.memories.get(kind.index()));
            if let Some(memory) = memory.filter(|memory| memory.text.mentions_other())
                && let Some(reason) = context.lacks(ExprContext::OTHER)
            {
                self.diagnostics
                    .error(text.span(), format!("the memory `{}` {reason}", memory.name));
            }
            if let Some(told) = effect.told().map(|kind| &self.catalog.memories[kind.index()]) {
                let message = format!("the memory `{}` needs a `told_as` to be told", told.name);
                self.diagnostics.require(told.told_as.is_some(), text.span(), message);
            }
            self.memory_use.add_effect(&self.catalog, &effect, context);
            if let Some(attribute) = effect.attribute() {
                self.catalog.attributes[attribute.index()].changes = true;
                self.attribute_ranges[attribute.index()] = [f64::MIN, f64::MAX];
            }
            Some(effect)
        };
        effects.iter().filter_map(parse).collect()
    }

    /// Compiles the name of a set of people, such as `ties` or `at(here)`.
    pub(crate) fn people(&mut self, text: &Text, context: ExprContext) -> Option<PeopleSet> {
        let place = self.diagnostics.place(&text.span());
        let people = PeopleSet::parse(text.get_ref(), &self.names, context, place);
        self.report_syntax_error(people, text.span(), text.get_ref())
    }

    /// Returns a whole number, which must be in `range`.
    pub(crate) fn count(&mut self, count: &Count, range: RangeInclusive<u32>) -> u32 {
        let value = *count.get_ref();
        let (low, high) = range.clone().into_inner();
        self.diagnostics.require(
            range.contains(&value),
            count.span(),
            format!("this must be from {low} to {high}"),
        );
        value.clamp(low, high)
    }

    pub(crate) fn count_or(
        &mut self,
        count: &Option<Count>,
        default: u32,
        range: RangeInclusive<u32>,
    ) -> u32 {
        count.as_ref().map_or(default, |count| self.count(count, range))
    }

    /// Returns a number, which must be in `range`.
    pub(crate) fn bounded(&mut self, number: &Number, range: RangeInclusive<f64>) -> f64 {
        let value = *number.get_ref();
        let (low, high) = range.clone().into_inner();
        let message = format!("this must be from {low} to {high}");
        if self.diagnostics.require(range.contains(&value), number.span(), message) {
            value
        } else {
            low
        }
    }

    pub(crate) fn bounded_or(
        &mut self,
        number: &Option<Number>,
        default: f64,
        range: RangeInclusive<f64>,
    ) -> f64 {
        number.as_ref().map_or(default, |number| self.bounded(number, range))
    }

    /// Returns a table's entries, after checking their number and their names.
    pub(crate) fn entries<'t, T>(&mut self, table: &'t Named<T>) -> Vec<(&'t Text, &'t T)> {
        let entries = self.limited_entries(table);
        for (name, _) in &entries {
            self.check_name(name);
        }
        entries
    }

    /// Returns the entries of a table whose keys can be any text, after checking their number.
    pub(crate) fn limited_entries<'t, T>(&mut self, table: &'t Named<T>) -> Vec<(&'t Text, &'t T)> {
        if let Some((extra, _)) = table.get_index(MAX_ENTRIES) {
            self.diagnostics
                .error(extra.span(), format!("a table may have at most {MAX_ENTRIES} entries"));
        }
        table.iter().take(MAX_ENTRIES).collect()
    }

    /// Checks that a name is well formed, and is neither `none` nor the name of an engine event.
    pub(crate) fn check_name(&mut self, name: &Text) {
        let text = name.get_ref();
        let is_name = text.len() <= MAX_NAME
            && text.starts_with(char::is_alphabetic)
            && text.chars().all(|character| character.is_alphanumeric() || character == '_');
        let message =
            format!("a name is up to {MAX_NAME} letters, digits and `_`, and starts with a letter");
        self.diagnostics.require(is_name, name.span(), message);
        let is_free = text != "none" && !EngineEvent::NAMES.contains(&&**text);
        self.diagnostics.require(is_free, name.span(), format!("`{text}` is a reserved word"));
    }

    /// Checks that a name which expressions will use is not taken.
    pub(crate) fn require_free_name(&mut self, name: &Text) {
        if let Some(conflict) = self.names.name_conflict(name.get_ref()) {
            self.diagnostics.error(name.span(), conflict);
        }
    }

    /// Checks that the name of a game or a claim is free as a prefix, since its notes are
    /// `NAME.NOTE`.
    pub(crate) fn require_free_prefix(&mut self, name: &Text) {
        const RESERVED_PREFIXES: [&str; 9] =
            ["deduced", "family", "feed", "job", "metrics", "post", "society", "stocks", "treated"];
        let text = name.get_ref();
        let prefix = format!("{name}.");
        if RESERVED_PREFIXES.contains(&&**text) {
            self.diagnostics.error(name.span(), format!("`{text}` is a reserved word"));
        } else if self.catalog.stats.iter().any(|stat| stat.name.starts_with(&prefix)) {
            self.diagnostics.error(name.span(), format!("`{text}` already names a game"));
        } else {
            self.require_free_name(name);
        }
    }

    /// Reports a key that is given although it has no effect `without` something else.
    pub(crate) fn refuse_unused<T>(
        &mut self,
        key: &Option<Spanned<T>>,
        is_unused: bool,
        without: &str,
    ) {
        if let Some(key) = key.as_ref().filter(|_| is_unused) {
            self.diagnostics.error(key.span(), format!("this key has no effect without {without}"));
        }
    }

    /// Reports a key that is given although it `belongs` elsewhere.
    pub(crate) fn refuse_misplaced<T>(&mut self, key: Option<&Spanned<T>>, belongs: &str) {
        if let Some(key) = key {
            self.diagnostics.error(key.span(), misplaced_key(belongs));
        }
    }

    /// Adds a note: a hidden stat that a mechanism keeps, and that no table shows. Effects may
    /// change it only if it `is_writable`.
    pub(crate) fn add_note(
        &mut self,
        name: String,
        place: &Text,
        kind: ExprType,
        is_writable: bool,
    ) -> StatId {
        let id = self.catalog.stats.len();
        if id >= MAX_NOTES {
            self.diagnostics.error(place.span(), "the world has too many notes, totals and steps");
            return StatId(0);
        }
        let is_free = self.names.add_note(&name, id.into(), kind, is_writable);
        self.diagnostics.require(is_free, place.span(), format!("`{name}` is taken"));
        self.catalog.stats.push(Stat::for_mechanism(name, true));
        id.into()
    }

    /// Returns the id of a stat or a note that has been declared.
    pub(crate) fn stat_id(&self, name: &str) -> StatId {
        self.catalog.stats.iter().position(|stat| stat.name == name).unwrap_or(0).into()
    }

    /// Adds a mechanism's metrics, and returns the index of the first. The others follow it in
    /// order.
    pub(crate) fn add_metrics(&mut self, names: impl IntoIterator<Item = String>) -> usize {
        let first = self.catalog.metrics.len();
        self.catalog.metrics.extend(names);
        first
    }

    pub(crate) fn attribute(&mut self, name: &Text) -> Option<AttributeId> {
        self.names.mark_used(name.get_ref());
        self.find("attribute", name, |catalog| {
            catalog.attributes.iter().map(|attribute| &*attribute.name).collect()
        })
        .map(AttributeId::from)
    }

    pub(crate) fn memory_kind(&mut self, name: &Text) -> Option<MemoryKindId> {
        self.names
            .memory(name.get_ref())
            .map_err(|problem| self.diagnostics.error(name.span(), problem))
            .ok()
    }

    /// Returns the id of a kind of event, and adds the kind if it is new.
    pub(crate) fn event_kind(&mut self, name: &str) -> EventKindId {
        let events = &mut self.catalog.events;
        let index = events.iter().position(|known| known == name).unwrap_or_else(|| {
            events.push(name.into());
            events.len() - 1
        });
        index.into()
    }

    fn expr(&mut self, code: &Code, wanted: Option<&ExprType>, context: ExprContext) -> Expr {
        let expr = self.parse(code, wanted, context);
        self.refuse_gap(code.span(), |finder| {
            finder.in_expr(&expr, wanted != Some(&ExprType::Number))
        });
        expr
    }

    fn parse(&mut self, code: &Code, wanted: Option<&ExprType>, context: ExprContext) -> Expr {
        let text = &code.get_ref().text;
        let place = self.diagnostics.place(&code.span());
        let expr = Expr::parse(text, wanted, &self.names, context, place);
        self.report_syntax_error(expr, code.span(), text).unwrap_or(Expr::constant(1.0))
    }

    /// Records a syntax error at its place within `text`, which the file has at `span`.
    pub(super) fn report_syntax_error<T>(
        &mut self,
        result: Result<T, SyntaxError>,
        span: Span,
        text: &str,
    ) -> Option<T> {
        let report = |error: SyntaxError| {
            self.diagnostics.error(self.diagnostics.within(span, text, error.span), error.message);
        };
        result.map_err(report).ok()
    }
}

/// Returns the names without repeats, in the order of their first appearance.
pub(crate) fn distinct_names(names: &[Text]) -> Vec<String> {
    let names: indexmap::IndexSet<_> =
        names.iter().take(MAX_ENTRIES).map(Text::to_string).collect();
    names.into_iter().collect()
}
