//! The cues that no question lists: `[steering]`, `[base_rates]`, and an intervention's `text`. Being
//! cues, they are logged with each decision, and the student learns of those that reach the model.

use sim_core::{Catalog, Cue, CueEffect, CueId, QuestionId, Template};
use sim_import::read_up_to;
use sim_import::wording::find;

use crate::compile::Compiler;
use crate::config::{Code, Scalar, Span, Text, WorldConfig};
use crate::expr::{Expr, ExprContext};
use crate::text::world_text::LayerAuthor;

/// Far more than a direction for every layer of the largest models.
const MAX_VECTOR_BYTES: u64 = 32 << 20;
/// The most that base rates multiply an option by, or divide it by.
pub const MOST_FACTOR: f64 = 1e6;

/// It comes after `[cues]`, and before any question.
pub(crate) fn declare(c: &mut Compiler<'_>, file: &WorldConfig) {
    for (name, steering) in c.entries(&file.steering) {
        let path = c.diagnostics.path(&steering.vector);
        let vector = read_up_to(&path, MAX_VECTOR_BYTES).unwrap_or_else(|problem| {
            let message = format!("cannot read {}: {problem}", path.display());
            c.diagnostics.error(steering.vector.span(), message);
            Vec::new()
        });
        let fits = |it: f64| it.abs() <= 100.0;
        let coefficient = c.constant(&steering.coefficient, fits, "a number from -100 to 100");
        let coefficient = coefficient.unwrap_or(1.0) as f32;
        let (when, effect) = (
            c.when(&steering.when, ExprContext::STATE),
            CueEffect::Steer { vector: vector.into(), coefficient },
        );
        add(c, name, when, (Template::default(), Some(effect)), None);
    }
    for (name, rates) in c.entries(&file.base_rates) {
        let (when, effect) =
            (c.when(&rates.when, ExprContext::STATE), CueEffect::Rates(Vec::new()));
        add(c, name, when, (Template::default(), Some(effect)), Some(rates.question.to_string()));
    }
    for (name, text) in file.interventions.iter().filter_map(|it| Some((it.0, it.1.text.as_ref()?)))
    {
        let when =
            Code::new(name.span(), Scalar { text: format!("treated.{name}"), is_quoted: true });
        let message = "this cannot be empty";
        c.diagnostics.require(!text.get_ref().trim().is_empty(), text.span(), message);
        let (when, text) =
            (c.condition(&when, ExprContext::STATE), c.sentence(text, ExprContext::STATE));
        add(c, name, when, (text, None), None);
    }
    let is_flag = |span: &Span| c.diagnostics.author(span) == LayerAuthor::User;
    let revisions = file.interventions.values().filter(|it| it.text.is_some());
    let listed =
        revisions.filter_map(|it| Some(it.agents.as_ref()?.span())).find(|it| !is_flag(it));
    if let Some(span) = listed.filter(|_| file.population.size.iter().any(|it| is_flag(&it.span())))
    {
        let message = "only these agents are revised, so at another size the shares that were fitted do not hold";
        c.diagnostics.warn(span, message.into());
    }
}

fn add(
    c: &mut Compiler<'_>,
    name: &Text,
    when: Expr,
    (text, effect): (Template, Option<CueEffect>),
    question: Option<String>,
) {
    let is_new = c.catalog.cues.iter().all(|it| it.name != *name.get_ref());
    let message = format!("`{name}` is logged as a cue, and there is one of that name already");
    c.diagnostics.require(is_new, name.span(), message);
    c.unlisted.push((c.catalog.cues.len().into(), question));
    c.cues.push(when);
    c.catalog.cues.push(Cue { name: name.to_string(), text, group: None, effect });
}

/// Once the questions have their options, gives each of the base rates its factors.
pub(crate) fn finish(c: &mut Compiler<'_>, file: &WorldConfig) {
    for (name, rates) in &file.base_rates {
        let Some(question) = question(c, &rates.question) else { continue };
        let mut factors = vec![1.0; c.catalog.question(question).options.len()];
        for (name, factor) in &rates.factors {
            let factor = c.bounded(factor, 1.0 / MOST_FACTOR..=MOST_FACTOR) as f32;
            option(c, question, name).into_iter().for_each(|at| factors[at] = factor);
        }
        if let Some(cue) = cue(&c.catalog, name.get_ref()) {
            c.catalog.cues[cue.index()].effect = Some(CueEffect::Rates(factors));
        }
    }
}

fn cue(catalog: &Catalog, name: &str) -> Option<CueId> {
    catalog.cues.iter().rposition(|it| it.name == name).map(Into::into)
}

/// A choice among fixed options.
pub(crate) fn question(c: &mut Compiler<'_>, name: &Text) -> Option<QuestionId> {
    let id = c.find("question", name, |its| its.questions.iter().map(|it| &*it.name).collect())?;
    let kind = &c.catalog.questions[id];
    let message = format!("`{name}` is no choice among fixed options, so it has no base rates");
    c.diagnostics
        .require(kind.is_choice() && !kind.among_people, name.span(), message)
        .then(|| id.into())
}

pub(crate) fn option(c: &mut Compiler<'_>, question: QuestionId, name: &Text) -> Option<usize> {
    let known = c.catalog.question(question).options.iter().map(|it| &*it.name);
    let found = find("option", name.get_ref(), known);
    found.map_err(|problem| c.diagnostics.error(name.span(), problem)).ok()
}
