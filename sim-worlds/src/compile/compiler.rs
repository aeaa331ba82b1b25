//! What every block needs to compile its part of the file. An error is recorded and a harmless
//! stand-in returned, so that one pass finds them all.

use std::ops::RangeInclusive;

use sim_core::{
    AttributeId, Catalog, CueId, EngineEvent, EventKindId, MemoryKindId, Stat, StatId, Template,
};
use sim_import::wording::find;

use crate::config::{Code, Count, Named, Number, Span, Spanned, Text, misplaced_key};
use crate::diagnostics::Diagnostics;
use crate::expr::{Effect, Expr, ExprContext, ExprType, SymbolTable, SyntaxError, parse_sentence};

/// The most entries in any one table of a world: its stats, its cues, and so on.
pub(crate) const MAX_ENTRIES: usize = 1000;
/// With the world's own stats.
const MAX_NOTES: usize = 2 * MAX_ENTRIES;
pub const MAX_NAME: usize = 64;
pub const MAX_TICKS: u32 = 100_000_000;

/// A question, as far as its options may be closed.
pub(crate) struct OptionConditions {
    pub(crate) name: String,
    pub(crate) span: Span,
    pub(crate) asked_when: Expr,
    pub(crate) options: Vec<(Span, Expr)>,
}

pub(crate) struct Compiler<'a> {
    pub(crate) diagnostics: Diagnostics<'a>,
    pub(crate) catalog: Catalog,
    pub(crate) names: SymbolTable,
    /// Each cue's condition, by id.
    pub(crate) cues: Vec<Expr>,
    /// The cues that questions have without listing them: all of an agent's own, or the one named.
    pub(crate) unlisted: Vec<(CueId, Option<String>)>,
    /// The options of every conversation, and of every step of a game that goes in turn.
    pub(crate) moves: Vec<String>,
    pub(crate) persona: Template,
    pub(crate) events_with_targets: Vec<EventKindId>,
    /// For each attribute, the least and the most that it can be.
    pub(crate) ranges: Vec<[f64; 2]>,
    pub(crate) menus: Vec<OptionConditions>,
}

impl<'a> Compiler<'a> {
    pub(crate) fn new(diagnostics: Diagnostics<'a>, catalog: Catalog, moves: Vec<String>) -> Self {
        let (names, cues, unlisted, persona, ranges, menus) = Default::default();
        let events_with_targets = EngineEvent::WITH_TARGETS.map(Into::into).into();
        Self {
            diagnostics,
            catalog,
            names,
            cues,
            unlisted,
            moves,
            persona,
            events_with_targets,
            ranges,
            menus,
        }
    }

    /// Those that the `question` has without listing them.
    pub(crate) fn unlisted_cues(&self, question: &str) -> impl Iterator<Item = (CueId, Expr)> {
        let own =
            self.unlisted.iter().filter(move |it| it.1.as_ref().is_none_or(|it| it == question));
        own.map(|&(cue, _)| (cue, self.cues[cue.index()].clone()))
    }

    pub(crate) fn number(&mut self, code: &Code, context: ExprContext) -> Expr {
        self.expr(code, Some(&ExprType::Number), context)
    }

    pub(crate) fn condition(&mut self, code: &Code, context: ExprContext) -> Expr {
        self.expr(code, Some(&ExprType::Truth), context)
    }

    /// A number, a truth or a category.
    pub(crate) fn anything(&mut self, code: &Code, context: ExprContext) -> Expr {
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

    /// A number or a parameter that `fits`.
    pub(crate) fn constant(
        &mut self,
        code: &Option<Code>,
        fits: impl Fn(f64) -> bool,
        wanted: &str,
    ) -> Option<f64> {
        let code = code.as_ref()?;
        let value = self.number(code, ExprContext::NONE).as_constant().filter(|&it| fits(it));
        self.diagnostics.require(
            value.is_some(),
            code.span(),
            format!("this must be {wanted}, or a parameter that is"),
        );
        value
    }

    /// A condition that never holds if it is left out.
    pub(crate) fn only_when(&mut self, code: &Option<Code>, context: ExprContext) -> Expr {
        code.as_ref().map_or(Expr::constant(0.0), |code| self.condition(code, context))
    }

    /// The place of a name in one of the catalog's lists.
    pub(crate) fn find(
        &mut self,
        what: &str,
        name: &Text,
        list: fn(&Catalog) -> Vec<&str>,
    ) -> Option<usize> {
        let found = find(what, name.get_ref(), list(&self.catalog).into_iter());
        found.map_err(|problem| self.diagnostics.error(name.span(), problem)).ok()
    }

    /// A condition that always holds if it is left out.
    pub(crate) fn when(&mut self, code: &Option<Code>, context: ExprContext) -> Expr {
        code.as_ref().map_or(Expr::constant(1.0), |code| self.condition(code, context))
    }

    pub(crate) fn effects(&mut self, effects: &[Text], context: ExprContext) -> Vec<Effect> {
        let parse = |text: &Text| {
            let place = self.diagnostics.place(&text.span());
            let effect = Effect::parse(text.get_ref(), &self.names, context, place);
            let effect = self.reported(effect, text.span(), text.get_ref())?;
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
            if let Some(attribute) = effect.attribute() {
                self.catalog.attributes[attribute.index()].changes = true;
                self.ranges[attribute.index()] = [f64::MIN, f64::MAX];
            }
            Some(effect)
        };
        effects.iter().filter_map(parse).collect()
    }

    pub(crate) fn sentence(&mut self, text: &Text, context: ExprContext) -> Template {
        let template =
            parse_sentence(text.get_ref(), &self.catalog.attributes, &self.names, context);
        self.reported(template, text.span(), text.get_ref()).unwrap_or_default()
    }

    pub(crate) fn count(&mut self, count: &Count, range: RangeInclusive<u32>) -> u32 {
        let (value, (low, high)) = (*count.get_ref(), range.clone().into_inner());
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

    pub(crate) fn bounded(&mut self, number: &Number, range: RangeInclusive<f64>) -> f64 {
        let (value, (low, high)) = (*number.get_ref(), range.clone().into_inner());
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

    /// A table's entries, once their number and names are checked.
    pub(crate) fn entries<'t, T>(&mut self, table: &'t Named<T>) -> Vec<(&'t Text, &'t T)> {
        let entries = self.limited(table);
        for (name, _) in &entries {
            self.check_name(name);
        }
        entries
    }

    /// The entries of a table whose keys are any text.
    pub(crate) fn limited<'t, T>(&mut self, table: &'t Named<T>) -> Vec<(&'t Text, &'t T)> {
        if let Some((extra, _)) = table.get_index(MAX_ENTRIES) {
            self.diagnostics
                .error(extra.span(), format!("a table may have at most {MAX_ENTRIES} entries"));
        }
        table.iter().take(MAX_ENTRIES).collect()
    }

    /// A sentence that is the same for everyone.
    pub(crate) fn plain_text(&mut self, text: &Text) -> String {
        let template = self.sentence(text, ExprContext::OTHER);
        let message = "this is the same for every agent, so only a parameter can fill a slot";
        self.diagnostics.require(template.slots().next().is_none(), text.span(), message);
        template.words().trim().into()
    }

    pub(crate) fn check_name(&mut self, name: &Text) {
        let text = name.get_ref();
        let is_name = text.len() <= MAX_NAME
            && text.starts_with(char::is_alphabetic)
            && text.chars().all(|c| c.is_alphanumeric() || c == '_');
        let message =
            format!("a name is up to {MAX_NAME} letters, digits and `_`, and starts with a letter");
        self.diagnostics.require(is_name, name.span(), message);
        let is_free = text != "none" && !EngineEvent::NAMES.contains(&&**text);
        self.diagnostics.require(is_free, name.span(), format!("`{text}` is a reserved word"));
    }

    /// Checks that a name which expressions will use is free.
    pub(crate) fn claim(&mut self, name: &Text) {
        if let Some(objection) = self.names.objection(name.get_ref()) {
            self.diagnostics.error(name.span(), objection);
        }
    }

    /// The same for a game or a claim, whose notes are `NAME.NOTE`.
    pub(crate) fn claim_head(&mut self, name: &Text) {
        const HEADS: [&str; 9] =
            ["deduced", "family", "feed", "job", "metrics", "post", "society", "stocks", "treated"];
        let (text, prefix) = (name.get_ref(), format!("{name}."));
        if HEADS.contains(&&**text) {
            self.diagnostics.error(name.span(), format!("`{text}` is a reserved word"));
        } else if self.catalog.stats.iter().any(|it| it.name.starts_with(&prefix)) {
            self.diagnostics.error(name.span(), format!("`{text}` already names a game"));
        } else {
            self.claim(name);
        }
    }

    /// Reports a key that is given although it can have no effect `without` something.
    pub(crate) fn refuse_idle<T>(
        &mut self,
        key: &Option<Spanned<T>>,
        is_idle: bool,
        without: &str,
    ) {
        if let Some(key) = key.as_ref().filter(|_| is_idle) {
            self.diagnostics.error(key.span(), format!("this key has no effect without {without}"));
        }
    }

    /// Reports a key that is given although it `belongs` elsewhere.
    pub(crate) fn refuse_misplaced<T>(&mut self, key: Option<&Spanned<T>>, belongs: &str) {
        if let Some(key) = key {
            self.diagnostics.error(key.span(), misplaced_key(belongs));
        }
    }

    /// Adds a stat that a mechanism keeps, and no table shows. Effects may change one that `is_open`.
    pub(crate) fn note(
        &mut self,
        name: String,
        place: &Text,
        kind: ExprType,
        is_open: bool,
    ) -> StatId {
        let id = self.catalog.stats.len();
        if id >= MAX_NOTES {
            self.diagnostics.error(place.span(), "the world has too many notes, totals and steps");
            return StatId(0);
        }
        let is_free = self.names.add_note(&name, id.into(), kind, is_open);
        self.diagnostics.require(is_free, place.span(), format!("`{name}` is taken"));
        self.catalog.stats.push(Stat::for_mechanism(name, true));
        id.into()
    }

    /// A stat or a note that has been declared.
    pub(crate) fn stat(&self, name: &str) -> StatId {
        self.catalog.stats.iter().position(|it| it.name == name).unwrap_or(0).into()
    }

    /// The first of these metrics of a mechanism's. The rest follow it.
    pub(crate) fn metrics(&mut self, names: impl IntoIterator<Item = String>) -> usize {
        let first = self.catalog.metrics.len();
        self.catalog.metrics.extend(names);
        first
    }

    pub(crate) fn attribute(&mut self, name: &Text) -> Option<AttributeId> {
        self.find("attribute", name, |its| its.attributes.iter().map(|it| &*it.name).collect())
            .map(AttributeId::from)
    }

    pub(crate) fn memory_kind(&mut self, name: &Text) -> Option<MemoryKindId> {
        self.names
            .memory(name.get_ref())
            .map_err(|problem| self.diagnostics.error(name.span(), problem))
            .ok()
    }

    pub(crate) fn event_kind(&mut self, name: &str) -> EventKindId {
        let events = &mut self.catalog.events;
        let index = events.iter().position(|known| known == name).unwrap_or_else(|| {
            events.push(name.into());
            events.len() - 1
        });
        index.into()
    }

    fn expr(&mut self, code: &Code, wanted: Option<&ExprType>, context: ExprContext) -> Expr {
        let (text, place) = (&code.get_ref().text, self.diagnostics.place(&code.span()));
        let expr = Expr::parse(text, wanted, &self.names, context, place);
        self.reported(expr, code.span(), text).unwrap_or(Expr::constant(1.0))
    }

    fn reported<T>(&mut self, result: Result<T, SyntaxError>, span: Span, text: &str) -> Option<T> {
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
