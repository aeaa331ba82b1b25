//! `[life.founders]`: the couples and the children that a world starts with.

use sim_core::{AgentId, Cause, Change, EngineEvent, LifeAction, RngDomain, Tick};

use crate::compile::Compiler;
use crate::config::FoundersConfig;
use crate::expr::{EvalError, Expr, ExprContext};
use crate::runtime::EvalContext;

/// How far along the starting ring a partner or a parent is looked for, each way. Neighbours there
/// have friends in common.
const REACH: usize = 40;

pub(crate) struct InitialFamilies {
    partners_when: Expr,
    married_when: Expr,
    parent_when: Expr,
}

impl InitialFamilies {
    pub(crate) fn compile(compiler: &mut Compiler<'_>, file: &FoundersConfig) -> Self {
        let context = ExprContext::STATE | ExprContext::OTHER | ExprContext::DICE;
        compiler.refuse_idle(&file.married_when, file.partners_when.is_none(), "`partners_when`");
        Self {
            partners_when: compiler.only_when(&file.partners_when, context),
            married_when: compiler.only_when(&file.married_when, context),
            parent_when: compiler.only_when(&file.parent_when, context),
        }
    }

    /// One at a time, since each match changes who is free for the next. Where the ties are a
    /// file's, families form only along them.
    pub(crate) fn found(&self, tick: &mut Tick<'_>, along_ties: bool) -> Result<(), EvalError> {
        let founders = tick.society().view().living().to_vec();
        let life_action = |action, pair| Change::LifeAction {
            pair,
            action,
            cause: Cause::of(EngineEvent::Arrival),
        };
        for &agent in &founders {
            let moment = EvalContext::of(tick, RngDomain::new("first partners"));
            let is_single = |agent| moment.society.life(agent).family.partner.is_none();
            if is_single(agent)
                && let Some(other) =
                    nearest(&moment, agent, along_ties, &self.partners_when, is_single)?
            {
                let weddings = EvalContext::of(tick, RngDomain::new("first marriages"));
                let marries = self.married_when.holds(&mut weddings.scope(agent).with(other))?;
                let deeds =
                    [LifeAction::Couple].into_iter().chain(marries.then_some(LifeAction::Marry));
                tick.apply(deeds.map(|it| life_action(it, [agent, other])));
            }
        }
        for &child in &founders {
            let moment = EvalContext::of(tick, RngDomain::new("first parents"));
            let family = |agent| &moment.society.life(agent).family;
            if family(child).housemates.is_empty()
                && let Some(parent) =
                    nearest(&moment, child, along_ties, &self.parent_when, |_| true)?
            {
                let parents = [parent].into_iter().chain(family(parent).partner);
                tick.apply(parents.map(|parent| life_action(LifeAction::Adopt, [parent, child])));
            }
        }
        Ok(())
    }
}

fn nearest(
    moment: &EvalContext<'_>,
    agent: AgentId,
    along_ties: bool,
    when: &Expr,
    is_free: impl Fn(AgentId) -> bool,
) -> Result<Option<AgentId>, EvalError> {
    let count = moment.society.living().len();
    let (reach, tied) =
        if along_ties { (0, moment.society.network.others(agent)) } else { (REACH, &[][..]) };
    let steps = (1..=reach.min(count / 2)).flat_map(|step| [step, count - step]);
    for other in
        steps.map(|step| AgentId::from((agent.index() + step) % count)).chain(tied.iter().copied())
    {
        if is_free(other) && when.holds(&mut moment.scope(agent).with(other))? {
            return Ok(Some(other));
        }
    }
    Ok(None)
}
