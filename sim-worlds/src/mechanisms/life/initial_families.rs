//! `[life.founders]`: the founders form the couples and the families that a world starts with.

use sim_core::{AgentId, Cause, Change, EngineEvent, LifeAction, RngDomain, Tick};

use crate::compile::Compiler;
use crate::config::FoundersConfig;
use crate::expr::{EvalError, Expr, ExprContext};
use crate::runtime::EvalContext;

/// A partner or a parent is looked for this far along the starting ring, in each direction.
/// Neighbours on the ring have friends in common.
const SEARCH_RADIUS: usize = 40;

pub(crate) struct InitialFamilies {
    partners_when: Expr,
    married_when: Expr,
    parent_when: Expr,
}

impl InitialFamilies {
    pub(crate) fn compile(compiler: &mut Compiler<'_>, config: &FoundersConfig) -> Self {
        let context = ExprContext::STATE | ExprContext::OTHER | ExprContext::RANDOM;
        compiler.refuse_unused(
            &config.married_when,
            config.partners_when.is_none(),
            "`partners_when`",
        );
        Self {
            partners_when: compiler.condition_or_false(&config.partners_when, context),
            married_when: compiler.condition_or_false(&config.married_when, context),
            parent_when: compiler.condition_or_false(&config.parent_when, context),
        }
    }

    /// Matches partners and then parents, one at a time, since each match changes who is free for
    /// the next. If the ties come from a file, families form only `along_ties`.
    pub(crate) fn create(&self, tick: &mut Tick<'_>, along_ties: bool) -> Result<(), EvalError> {
        let founders = tick.society().view().living().to_vec();
        let life_action = |action, pair| Change::LifeAction {
            pair,
            action,
            cause: Cause::of(EngineEvent::Arrival),
        };
        for &agent in &founders {
            let context = EvalContext::new(tick, RngDomain::new("first partners"));
            let is_single = |agent| context.society.life(agent).family.partner.is_none();
            if is_single(agent)
                && let Some(other) =
                    nearest_match(&context, agent, along_ties, &self.partners_when, is_single)?
            {
                let weddings = EvalContext::new(tick, RngDomain::new("first marriages"));
                let marries = self.married_when.holds(&mut weddings.scope(agent).with(other))?;
                let actions =
                    [LifeAction::Couple].into_iter().chain(marries.then_some(LifeAction::Marry));
                tick.apply(actions.map(|action| life_action(action, [agent, other])));
            }
        }
        for &child in &founders {
            let context = EvalContext::new(tick, RngDomain::new("first parents"));
            let family = |agent| &context.society.life(agent).family;
            if context.society.housemate_count(child) == 0
                && let Some(parent) =
                    nearest_match(&context, child, along_ties, &self.parent_when, |_| true)?
            {
                let parents = [parent].into_iter().chain(family(parent).partner);
                tick.apply(parents.map(|parent| life_action(LifeAction::Adopt, [parent, child])));
            }
        }
        Ok(())
    }
}

/// Returns the nearest founder on the ring, or else the first tie, who is free and for whom `when`
/// holds.
fn nearest_match(
    context: &EvalContext<'_>,
    agent: AgentId,
    along_ties: bool,
    when: &Expr,
    is_free: impl Fn(AgentId) -> bool,
) -> Result<Option<AgentId>, EvalError> {
    let count = context.society.living().len();
    let (radius, tied) = if along_ties {
        (0, context.society.network.others(agent))
    } else {
        (SEARCH_RADIUS, &[][..])
    };
    let steps = (1..=radius.min(count / 2)).flat_map(|step| [step, count - step]);
    for other in
        steps.map(|step| AgentId::from((agent.index() + step) % count)).chain(tied.iter().copied())
    {
        if is_free(other) && when.holds(&mut context.scope(agent).with(other))? {
            return Ok(Some(other));
        }
    }
    Ok(None)
}
