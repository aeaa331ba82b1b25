//! Compiles and evaluates `[fits]`: multinomial logits that answer a question as real people did.

use sim_core::{AgentId, FitPrior, PerOption, Question, SocietyView, TickError, softmax};
use sim_import::wording::find;

use super::implicit_cues::find_question;
use crate::compile::{Compiler, MAX_ENTRIES};
use crate::config::{FitConfig, Named, Number, PromptForm, Text, WorldConfig};
use crate::expr::{EvalError, Expr, ExprContext, Scope};

/// The largest size of a coefficient.
const MAX_COEFFICIENT: f64 = 1e12;
/// The largest scale of a model's scores.
const MAX_SCALE: f64 = 100.0;

/// One term of a fit, with a coefficient for each option.
#[derive(Clone, Debug)]
pub struct FitTerm {
    /// The term's expression, as it is written.
    pub value: String,
    pub logits: Vec<f64>,
    /// The coefficients where the model's scores count too.
    pub with_model: Vec<f64>,
}

/// A question's compiled fit.
#[derive(Clone)]
pub struct FitRule {
    pub prior: FitPrior,
    pub terms: Vec<FitTerm>,
    when: Expr,
    /// Each term's compiled value.
    values: Vec<Expr>,
}

impl FitRule {
    /// Compiles the fit of a question that has these `options` and this `context`.
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        config: &FitConfig,
        options: &[&str],
        context: ExprContext,
    ) -> Self {
        compiler.refuse_unused(&config.scale, config.model.is_none(), "a `model`");
        let when = compiler.condition_or_true(&config.when, context);
        let prior = FitPrior {
            model: config.model.as_ref().map(ToString::to_string),
            is_chat: config.form == Some(PromptForm::Chat),
            scale: compiler.bounded_or(&config.scale, 0.0, 0.0..=MAX_SCALE),
            is_for_everyone: when.as_constant() == Some(1.0),
        };
        let written = config.terms.get_ref();
        let message = format!("a fit may have at most {MAX_ENTRIES} terms");
        compiler.diagnostics.require(written.len() <= MAX_ENTRIES, config.terms.span(), message);
        let mut terms = Vec::new();
        let mut values = Vec::new();
        for term in written.iter().take(MAX_ENTRIES) {
            values.push(compiler.guarded(&when, |compiler| compiler.number(&term.value, context)));
            let logits = coefficients(compiler, &term.logits, options);
            let with_model = match &term.with_model {
                Some(named) => coefficients(compiler, named, options),
                None => logits.clone(),
            };
            terms.push(FitTerm { value: term.value.get_ref().text.clone(), logits, with_model });
        }
        Self { prior, terms, when, values }
    }

    /// Returns whether the fit's `when` is false for everyone.
    pub fn is_off(&self) -> bool {
        self.when.as_constant() == Some(0.0)
    }

    /// Gives each lane's question the fit's answer, if the fit applies to it.
    pub(crate) fn apply<const N: usize>(
        &self,
        scope: &mut Scope<'_, N>,
        questions: &mut [Question],
    ) -> Result<(), EvalError> {
        let lanes = self.when.holds_in(scope, scope.lanes)?;
        let values = self.values.iter().map(|value| value.values_in(scope, lanes));
        let values: Vec<[f64; N]> = values.collect::<Result<_, _>>()?;
        for lane in lanes.iter() {
            let question = &mut questions[lane];
            let values = values.iter().map(|values| values[lane]);
            let logits =
                |with_model| self.logits(values.clone(), question.legal.iter(), with_model);
            question.weights = softmax(logits(false));
            question.fit = Some(Box::new(logits(true)));
        }
        Ok(())
    }

    /// Returns an agent's logit for every option of a survey's item, or `None` if the fit does not
    /// apply to the agent.
    pub fn survey_logits(
        &self,
        society: &SocietyView<'_>,
        tick: u32,
        agent: AgentId,
        options: usize,
        with_model: bool,
    ) -> Result<Option<PerOption>, TickError> {
        let scope = &mut Scope::without_draws(society, tick, agent);
        if !self.when.holds(scope)? {
            return Ok(None);
        }
        let values: Vec<_> =
            self.values.iter().map(|value| value.value(scope)).collect::<Result<_, _>>()?;
        Ok(Some(self.logits(values.into_iter(), 0..options, with_model)))
    }

    /// Returns the logits of these `options`. The highest is 0, so that none is too large for `f32`.
    fn logits(
        &self,
        values: impl Iterator<Item = f64> + Clone,
        options: impl Iterator<Item = usize>,
        with_model: bool,
    ) -> PerOption {
        let logit = |option: usize| {
            let product = |(term, value): (&FitTerm, f64)| {
                value * if with_model { term.with_model[option] } else { term.logits[option] }
            };
            self.terms.iter().zip(values.clone()).map(product).sum::<f64>()
        };
        let logits: Vec<f64> = options.map(logit).collect();
        let top = logits.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        logits.into_iter().map(|logit| (logit - top) as f32).collect()
    }
}

/// Returns each option's coefficient, from a table that names some of them.
fn coefficients(compiler: &mut Compiler<'_>, named: &Named<Number>, options: &[&str]) -> Vec<f64> {
    let mut coefficients = vec![0.0; options.len()];
    for (name, number) in compiler.limited_entries(named) {
        let value = compiler.bounded(number, -MAX_COEFFICIENT..=MAX_COEFFICIENT);
        match find("option", name.get_ref(), options.iter().copied()) {
            Ok(option) => coefficients[option] = value,
            Err(problem) => compiler.diagnostics.error(name.span(), problem),
        }
    }
    coefficients
}

/// Reports each fit that is for no choice among fixed options, or that keeps a treatment of the model from
/// having any effect. Call it once the questions are compiled.
pub(crate) fn finish(compiler: &mut Compiler<'_>, config: &WorldConfig) {
    let messages =
        config.interventions.iter().filter(|(_, intervention)| intervention.text.is_some());
    let treatments: Vec<_> = messages.map(|(name, _)| name).chain(config.steering.keys()).collect();
    let uses_fits = config.mind.calibrate.as_ref().is_none_or(|key| *key.get_ref());
    for (name, fit) in &config.fits {
        let Some(question) = find_question(compiler, name) else { continue };
        let has_no_model = compiler
            .catalog
            .question(question)
            .fit
            .as_ref()
            .is_some_and(|prior| prior.scale == 0.0);
        let is_read = |treatment: &&Text| {
            let field = format!("treated.{treatment}");
            fit.terms.get_ref().iter().any(|term| term.value.get_ref().text.contains(&field))
        };
        let unread = treatments.iter().copied().find(|treatment| !is_read(treatment));
        if let Some(treatment) = unread.filter(|_| has_no_model && uses_fits) {
            let message = format!(
                "this reaches only a model, and no model has a part in the fit that answers `{name}`; to let one decide, set `fits.{name}.when` to false"
            );
            compiler.diagnostics.warn(treatment.span(), message);
        }
    }
}
