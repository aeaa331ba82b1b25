//! Compiles the cues that no question lists: `[steering]`, `[base_rates]`, and an intervention's
//! `text`. Because they are cues, they are logged with each decision, and the student learns from
//! the ones that reach the model.

use sim_core::{Catalog, Cue, CueEffect, CueId, QuestionId, Template};
use sim_import::read_up_to;
use sim_import::wording::find;

use crate::compile::Compiler;
use crate::config::{Code, Scalar, Span, Text, WorldConfig};
use crate::expr::{Expr, ExprContext};
use crate::layers::world_text::LayerAuthor;

/// The largest size of a control vector's file. It is far more than the largest models need.
const MAX_VECTOR_BYTES: u64 = 32 << 20;
/// The largest factor by which base rates can multiply or divide an option's probability.
pub const MAX_RATE_FACTOR: f64 = 1e6;

/// Adds the implicit cues to the catalog. Call it after `[cues]` is declared, and before any
/// question is compiled.
pub(crate) fn declare(compiler: &mut Compiler<'_>, config: &WorldConfig) {
    for (name, steering) in compiler.entries(&config.steering) {
        let path = compiler.diagnostics.path(&steering.vector);
        let vector = read_up_to(&path, MAX_VECTOR_BYTES).unwrap_or_else(|problem| {
            let message = format!("cannot read {}: {problem}", path.display());
            compiler.diagnostics.error(steering.vector.span(), message);
            Vec::new()
        });
        let is_valid = |value: f64| value.abs() <= 100.0;
        let coefficient =
            compiler.constant(&steering.coefficient, is_valid, "a number from -100 to 100");
        let coefficient = coefficient.unwrap_or(1.0) as f32;
        let when = compiler.condition_or_true(&steering.when, ExprContext::STATE);
        let effect = CueEffect::Steer { vector: vector.into(), coefficient };
        add(compiler, name, when, Template::default(), Some(effect), None);
    }
    for (name, rates) in compiler.entries(&config.base_rates) {
        // The question checks that it has what the condition needs.
        let context = ExprContext::STATE
            | ExprContext::OTHER
            | ExprContext::CONVERSATION
            | ExprContext::POST
            | ExprContext::ACTION;
        let when = compiler.condition_or_true(&rates.when, context);
        let effect = CueEffect::Rates(Vec::new());
        add(
            compiler,
            name,
            when,
            Template::default(),
            Some(effect),
            Some(rates.question.to_string()),
        );
    }
    for (name, text) in config
        .interventions
        .iter()
        .filter_map(|(name, intervention)| Some((name, intervention.text.as_ref()?)))
    {
        let when =
            Code::new(name.span(), Scalar { text: format!("treated.{name}"), is_quoted: true });
        let message = "this cannot be empty";
        compiler.diagnostics.require(!text.get_ref().trim().is_empty(), text.span(), message);
        let when = compiler.condition(&when, ExprContext::STATE);
        let text = compiler.sentence(text, ExprContext::STATE);
        add(compiler, name, when, text, None, None);
    }
    // `calibrate` revises personas by writing interventions with a `text` for listed agents. Those
    // lists fit only the size of population that they were made for.
    let is_from_flag = |span: &Span| compiler.diagnostics.author(span) == LayerAuthor::User;
    let revisions =
        config.interventions.values().filter(|intervention| intervention.text.is_some());
    let listed = revisions
        .filter_map(|intervention| Some(intervention.agents.as_ref()?.span()))
        .find(|span| !is_from_flag(span));
    if let Some(span) =
        listed.filter(|_| config.population.size.iter().any(|size| is_from_flag(&size.span())))
    {
        let message = "only these agents are revised, so at another size the shares that were fitted do not hold";
        compiler.diagnostics.warn(span, message.into());
    }
}

/// Adds one implicit cue, which applies to the named `question`, or else to all questions.
fn add(
    compiler: &mut Compiler<'_>,
    name: &Text,
    when: Expr,
    text: Template,
    effect: Option<CueEffect>,
    question: Option<String>,
) {
    let is_new = compiler.catalog.cues.iter().all(|cue| cue.name != *name.get_ref());
    let message = format!("`{name}` is logged as a cue, and there is one of that name already");
    compiler.diagnostics.require(is_new, name.span(), message);
    compiler.implicit_cues.push((compiler.catalog.cues.len().into(), question));
    compiler.cue_conditions.push(when);
    compiler.catalog.cues.push(Cue { name: name.to_string(), text, group: None, effect });
}

/// Sets the factors of each `[base_rates]` entry. Call it once the questions have their options.
pub(crate) fn finish(compiler: &mut Compiler<'_>, config: &WorldConfig) {
    for (name, rates) in &config.base_rates {
        let Some(question) = find_question(compiler, &rates.question) else { continue };
        let mut factors = vec![1.0; compiler.catalog.question(question).options.len()];
        for (name, factor) in &rates.factors {
            let factor = compiler.bounded(factor, 1.0 / MAX_RATE_FACTOR..=MAX_RATE_FACTOR) as f32;
            if let Some(index) = find_option(compiler, question, name) {
                factors[index] = factor;
            }
        }
        if let Some(cue) = find_cue(&compiler.catalog, name.get_ref()) {
            compiler.catalog.cues[cue.index()].effect = Some(CueEffect::Rates(factors));
        }
    }
}

fn find_cue(catalog: &Catalog, name: &str) -> Option<CueId> {
    catalog.cues.iter().rposition(|cue| cue.name == name).map(Into::into)
}

/// Finds a question by name, and checks that it is a choice among fixed options.
pub(crate) fn find_question(compiler: &mut Compiler<'_>, name: &Text) -> Option<QuestionId> {
    let id = compiler.find("question", name, |catalog| {
        catalog.questions.iter().map(|kind| &*kind.name).collect()
    })?;
    let kind = &compiler.catalog.questions[id];
    let message =
        format!("`{name}` is no choice among fixed options, so it can have no base rates or fit");
    compiler
        .diagnostics
        .require(kind.is_choice() && !kind.has_shortlist, name.span(), message)
        .then(|| id.into())
}

/// Finds the index of one of a question's options by name.
pub(crate) fn find_option(
    compiler: &mut Compiler<'_>,
    question: QuestionId,
    name: &Text,
) -> Option<usize> {
    let known = compiler.catalog.question(question).options.iter().map(|option| &*option.name);
    let found = find("option", name.get_ref(), known);
    found.map_err(|problem| compiler.diagnostics.error(name.span(), problem)).ok()
}
