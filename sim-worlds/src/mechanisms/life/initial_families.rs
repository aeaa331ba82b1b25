//! `[life.founders]`: the founders form the couples and the families that a world starts with.

use sim_core::{AgentId, RngDomain, Tick};

use super::family::{Families, FamilyChange, FamilyStep, Kinship};
use crate::compile::Compiler;
use crate::config::{Code, FoundersConfig};
use crate::expr::{EvalError, Expr, ExprContext};
use crate::runtime::EvalContext;

/// A partner or a parent is looked for this far along the starting ring, in each direction.
/// Neighbours on the ring have friends in common.
const SEARCH_RADIUS: usize = 40;
/// The number of candidates that are tested at a time.
const TESTED_AT_ONCE: usize = 16;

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
        let mut condition = |code: &Option<Code>| {
            let condition = compiler.condition_or_false(code, context);
            if let Some(code) =
                code.as_ref().filter(|_| condition.needs().has(ExprContext::POPULATION))
            {
                let message = "families form one at a time, so this cannot look at a group, at everyone \
                               or at the whole network";
                compiler.diagnostics.error(code.span(), message);
            }
            condition
        };
        Self {
            partners_when: condition(&config.partners_when),
            married_when: condition(&config.married_when),
            parent_when: condition(&config.parent_when),
        }
    }

    /// Matches partners and then parents, one at a time, since each match changes who is free for
    /// the next. If the ties come from a file, families form only `along_ties`.
    pub(crate) fn create(&self, tick: &mut Tick<'_>, along_ties: bool) -> Result<(), EvalError> {
        let founders = tick.society().living().to_vec();
        let if_possible =
            |when: &Expr| if when.as_constant() == Some(0.0) { &[] } else { &founders[..] };
        for &agent in if_possible(&self.partners_when) {
            let context = EvalContext::new(tick, RngDomain::new("first partners"));
            let families = Families::new(&context.society);
            let is_single = |agent| families.of(agent).partner.is_none();
            if is_single(agent)
                && let Some(other) =
                    nearest_match(&context, agent, along_ties, &self.partners_when, is_single)?
            {
                let weddings = EvalContext {
                    rng_key: tick.rng_key(RngDomain::new("first marriages")),
                    ..context
                };
                let marries = self.married_when.holds(&mut weddings.scope(agent).with(other))?;
                let steps =
                    [FamilyStep::Couple].into_iter().chain(marries.then_some(FamilyStep::Marry));
                tick.act(steps.map(|step| FamilyChange(step, [agent, other], None)));
            }
        }
        for &child in if_possible(&self.parent_when) {
            let context = EvalContext::new(tick, RngDomain::new("first parents"));
            let families = Families::new(&context.society);
            if families.housemate_count(child) == 0
                && let Some(parent) =
                    nearest_match(&context, child, along_ties, &self.parent_when, |_| true)?
            {
                let parents = [parent].into_iter().chain(families.of(parent).partner);
                tick.act(
                    parents.map(|parent| FamilyChange(FamilyStep::Adopt, [parent, child], None)),
                );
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
    let candidates =
        steps.map(|step| AgentId::from((agent.index() + step) % count)).chain(tied.iter().copied());
    let pairs = &mut candidates.filter(|&other| is_free(other)).map(|other| (agent, Some(other)));
    let scope = &mut context.batch::<TESTED_AT_ONCE>();
    while scope.load(pairs) {
        if let Some(lane) = when.first_holding(scope)? {
            return Ok(scope.other_in(lane));
        }
    }
    Ok(None)
}
