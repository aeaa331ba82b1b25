//! Reads other TOML files, such as a questionnaire, with the diagnostics that a world file gets.
//!
//! Read the text with [`WorldText::read_as`] or [`WorldText::read_or_find`], and then check it with
//! a [`FileChecker`]. Give the fields of its config types the spanned types from this module, so
//! that messages can point at them.

use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use sim_core::{Catalog, CueId, QuestionId, Template};
use sim_import::Remarks;
use sim_import::wording::find;

use crate::compile::Compiler;
pub use crate::compile::MAX_NAME;
use crate::config::schema_of;
pub use crate::config::{
    AnyValue, Code, Count, FitConfig, Named, Number, Scalar, Span, Spanned, Text,
};
use crate::decision::fit::FitRule;
use crate::decision::{implicit_cues, observation};
use crate::diagnostics::{Diagnostics, LoadError, parse_checked};
use crate::expr::ExprContext;
use crate::inquiry::AgentCondition;
use crate::layers::built_in::{built_in, no_such_world};
use crate::layers::world_text::WorldText;
pub use crate::loading::variants::LayerBuilder;
use crate::world::World;

/// Checks one file and compiles its expressions. A method that finds a mistake records it and
/// returns a harmless value, so that one pass finds every mistake.
pub struct FileChecker<'a> {
    pub(crate) compiler: Compiler<'a>,
}

impl<'a> FileChecker<'a> {
    /// Starts checking a file that uses no names from a world.
    pub fn new(source: &'a WorldText) -> Self {
        Self { compiler: Compiler::new(Diagnostics::new(source), Catalog::default(), Vec::new()) }
    }

    /// Loads `world`, and starts checking a file whose expressions may use that world's names.
    pub fn with_world(
        source: &'a WorldText,
        world: &'a WorldText,
    ) -> Result<(Self, World), LoadError> {
        let (world, mut compiler) = World::compile(world)?;
        compiler.diagnostics = Diagnostics::new(source);
        Ok((Self { compiler }, world))
    }

    /// Parses the file after checking it against the schema of `T`. Returns `None` if the mistakes
    /// in its keys leave nothing to check further.
    pub fn parse<T: DeserializeOwned + JsonSchema>(&mut self) -> Result<Option<T>, LoadError> {
        let diagnostics = &mut self.compiler.diagnostics;
        parse_checked(diagnostics.source(), &schema_of::<T>(), diagnostics)
    }

    pub fn error(&mut self, span: Span, message: impl Into<String>) {
        self.compiler.diagnostics.error(span, message);
    }

    /// Records `message` unless `holds`.
    pub fn require(&mut self, holds: bool, span: Span, message: impl Into<String>) {
        self.compiler.diagnostics.require(holds, span, message);
    }

    /// Records an error, with a spelling suggestion, unless `name` is one of the `known` names.
    pub fn require_known<'k>(
        &mut self,
        what: &str,
        name: &Text,
        known: impl Iterator<Item = &'k str> + Clone,
    ) {
        if let Err(problem) = find(what, name.get_ref(), known) {
            self.error(name.span(), problem);
        }
    }

    pub fn has_errors(&self) -> bool {
        self.compiler.diagnostics.has_errors()
    }

    /// Returns the file's notes and warnings, or its errors if it has any.
    pub fn finish(self) -> Result<Remarks, LoadError> {
        self.compiler.diagnostics.finish()
    }

    /// Returns the errors that have been recorded.
    pub fn report(self) -> LoadError {
        self.compiler.diagnostics.report()
    }

    /// Records one last error, and returns all of them.
    pub fn fail(self, span: Option<Span>, message: &str) -> LoadError {
        self.compiler.diagnostics.single(span, message)
    }

    /// Returns a table's entries, after checking their number and their names.
    pub fn entries<'t, T>(&mut self, table: &'t Named<T>) -> Vec<(&'t Text, &'t T)> {
        self.compiler.entries(table)
    }

    /// Returns the count, which must be in `range`, or `default` if it is left out.
    pub fn count_or(
        &mut self,
        count: &Option<Count>,
        default: u32,
        range: RangeInclusive<u32>,
    ) -> u32 {
        self.compiler.count_or(count, default, range)
    }

    /// Returns the number, which must be in `range`.
    pub fn bounded(&mut self, number: &Number, range: RangeInclusive<f64>) -> f64 {
        self.compiler.bounded(number, range)
    }

    /// Compiles a condition on one agent. It always holds if it is left out.
    pub fn condition(&mut self, code: &Option<Code>) -> AgentCondition {
        AgentCondition(self.compiler.condition_or_true(code, ExprContext::STATE))
    }

    /// Compiles a sentence whose slots show one agent's name and attributes.
    pub fn sentence(&mut self, text: &Text) -> Template {
        let reason =
            "only a world's own sentences show numbers; show it in one of the world's cues";
        self.compiler.sentence_without_numbers(text, ExprContext::STATE, reason)
    }

    /// Compiles a sentence that is the same for every agent.
    pub fn plain_text(&mut self, text: &Text) -> String {
        self.compiler.plain_text(text)
    }

    /// Returns the implicit cues that every question has, followed by the cues with these names.
    pub fn cues(&mut self, names: &[Text]) -> Vec<CueId> {
        let listed = observation::resolve_cues(&mut self.compiler, names, ExprContext::STATE);
        self.compiler.implicit_cues_for("").chain(listed).collect()
    }

    /// Finds the world's question of this name, which must be a choice among fixed options.
    pub fn question(&mut self, name: &Text) -> Option<QuestionId> {
        implicit_cues::find_question(&mut self.compiler, name)
    }

    /// Finds the index of one of a question's options.
    pub fn option(&mut self, question: QuestionId, name: &Text) -> Option<usize> {
        implicit_cues::find_option(&mut self.compiler, question, name)
    }

    /// Compiles the fit of a survey's item that has these options, unless the fit is switched off.
    pub fn fit(&mut self, config: &FitConfig, options: &[&str]) -> Option<FitRule> {
        let fit = FitRule::compile(&mut self.compiler, config, options, ExprContext::STATE);
        (!fit.is_off()).then_some(fit)
    }

    /// Returns the world's own fit of a question, if it has one.
    pub fn world_fit(&mut self, question: &str) -> Option<FitRule> {
        let compiler = &mut self.compiler;
        let config = compiler.fits.get(question)?.clone();
        let context = compiler.choice(question)?.context;
        let kind = compiler.catalog.questions.iter().find(|kind| kind.name == question)?.clone();
        let options: Vec<_> = kind.options.iter().map(|option| &*option.name).collect();
        Some(FitRule::compile(compiler, &config, &options, context))
    }

    /// Returns the amounts of the options of one of the world's questions, if each has a constant one.
    pub fn amounts(&self, question: &str) -> Option<Vec<f64>> {
        self.compiler.choice(question)?.amounts.clone()
    }

    pub fn catalog(&self) -> &Catalog {
        &self.compiler.catalog
    }

    /// Reads the world that the file names, by a path or a built-in name. A file wins over a name.
    pub fn read_world(&mut self, name: &Text) -> Option<Result<WorldText, LoadError>> {
        let path = self.compiler.diagnostics.path(name);
        let world = path.is_file().then(|| WorldText::read_file(&path));
        let world = world.or(built_in(name.get_ref()).map(Ok));
        self.require(world.is_some(), name.span(), no_such_world(name.get_ref(), &path));
        world
    }
}
