//! Compiles `[cues]`: named conditions, each with a sentence for the prompt.

use sim_core::{Catalog, Cue, CueEffect, CueId, Situation};

use crate::compile::Compiler;
use crate::config::{CueConfig, Named};
use crate::expr::{EvalError, Expr, ExprContext, Lanes, PersonAttribute, Scope};

/// The test of whether a cue is in an agent's situation.
pub(crate) struct CueTest {
    when: Expr,
    /// The traits that the condition reads, and that a written persona may hide.
    traits: Vec<PersonAttribute>,
}

impl CueTest {
    pub(crate) fn new(compiler: &Compiler<'_>, cue: CueId) -> Self {
        let catalog = &compiler.catalog;
        let when = compiler.cue_conditions[cue.index()].shared();
        // Base rates reach no prompt, so they see every trait, as weights do.
        let sets_rates = matches!(catalog.cues[cue.index()].effect, Some(CueEffect::Rates(_)));
        let mut traits = when.attributes();
        traits.retain(|&(_, id)| !sets_rates && catalog.hidden_traits.includes(id));
        Self { when, traits }
    }

    /// Returns the same test for a row of a table, as [`Expr::with_supplied`] does.
    pub(crate) fn with_supplied(self, supplied: &[Expr]) -> Option<Self> {
        Some(Self { when: self.when.with_supplied(supplied)?, ..self })
    }

    /// Returns the lanes in which the condition holds, and reads no hidden trait.
    #[inline]
    pub(crate) fn passing<const N: usize>(
        &self,
        scope: &mut Scope<'_, N>,
    ) -> Result<Lanes, EvalError> {
        let holding = self.when.holds_in(scope, scope.lanes)?;
        let society = scope.society;
        Ok(self.traits.iter().fold(holding, |lanes, &(who, id)| {
            lanes
                .filter(|lane| !society.catalog.hides(society.persona(scope.people(who)[lane]), id))
        }))
    }
}

/// Adds a cue that holds to a situation, unless an earlier cue of its group hides it.
pub(crate) fn add_cue(catalog: &Catalog, situation: &mut Situation, cue: CueId) {
    let group = |cue: CueId| catalog.cues[cue.index()].group;
    if group(cue).is_none() || situation.cues.iter().all(|&held| group(held) != group(cue)) {
        situation.cues.push(cue);
    }
}

pub(crate) fn declare(compiler: &mut Compiler<'_>, cues: &Named<CueConfig>) {
    let cues = compiler.entries(cues);
    compiler.names.later_cues = cues.iter().map(|(name, _)| name.get_ref().clone()).collect();
    // A cue may use any context here. Each question later checks that it has what its cues need.
    let any_context = ExprContext::STATE
        | ExprContext::OTHER
        | ExprContext::CONVERSATION
        | ExprContext::POST
        | ExprContext::PLACE
        | ExprContext::DEDUCED;
    for (name, cue) in &cues {
        compiler.require_free_name(name);
        let condition = compiler.condition(&cue.when, any_context);
        compiler.names.add_cue(name.get_ref(), condition.clone());
        compiler.cue_conditions.push(condition);
        let text = compiler.sentence(&cue.text, any_context);
        let group =
            cues.iter().position(|(_, other)| other.group.is_some() && other.group == cue.group);
        compiler.catalog.cues.push(Cue { name: name.get_ref().clone(), text, group, effect: None });
    }
}
