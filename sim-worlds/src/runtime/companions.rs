//! `with`: who else is in an event or a choice.

use rand::RngExt;
use sim_core::{AgentId, RngKey, SocietyView, Tie};
use smallvec::SmallVec;

use super::eval_context::EvalContext;
use super::parallel::{Chunks, gather};
use crate::compile::Compiler;
use crate::config::{CompanionKind, Spanned};
use crate::expr::{EvalError, Scope};

pub(crate) fn compile(
    compiler: &mut Compiler<'_>,
    with: &Option<Spanned<CompanionKind>>,
) -> Option<CompanionKind> {
    let with = with.as_ref()?;
    let (is_on, block) = match with.get_ref() {
        CompanionKind::Tie => (true, "network"),
        CompanionKind::Lender => (compiler.catalog.accounts.is_some(), "ledger"),
        _ => (compiler.catalog.has_families, "life"),
    };
    compiler.diagnostics.require(is_on, with.span(), format!("this needs a [{block}] block"));
    Some(*with.get_ref())
}

impl EvalContext<'_> {
    /// [`gather`] over the living, each with its `company` if there is any. One who has none is
    /// passed over. `rng_key` pick the companion.
    pub(crate) fn for_everyone_with<T: Send>(
        &self,
        company: Option<CompanionKind>,
        rng_key: RngKey,
        work: impl Fn(&mut Scope<'_>, &mut Vec<T>) -> Result<(), EvalError> + Sync,
    ) -> Result<Chunks<T>, EvalError> {
        let Some(company) = company else { return self.for_everyone(work) };
        let (society, living) = (&self.society, self.society.living());
        let rolls: Vec<f64> = rng_key.founder_draws().take(society.registry.founders).collect();
        let companion = |&agent: &AgentId| {
            let own = || rng_key.agent(society.key(agent)).stream().random();
            companion(
                society,
                company,
                agent,
                rolls.get(agent.index()).copied().unwrap_or_else(own),
            )
        };
        // In one pass, so that the reads of memory overlap.
        let companions: Vec<_> = living.iter().map(companion).collect();
        gather(living.len(), |index, out| match companions[index] {
            Some((other, tie)) => work(&mut self.scope(living[index]).with_tie(other, tie), out),
            None => Ok(()),
        })
    }
}

#[inline(always)]
fn companion<'a>(
    society: &SocietyView<'a>,
    company: CompanionKind,
    agent: AgentId,
    roll: f64,
) -> Option<(AgentId, Option<&'a Tie>)> {
    let place = |count: usize| (roll * count as f64) as usize;
    if company == CompanionKind::Tie {
        let mut ties = society.network.ties_of(agent);
        return ties.nth(place(ties.len())).map(|(other, tie)| (other, Some(tie)));
    }
    let candidates = candidates(society, company, agent);
    candidates.get(place(candidates.len())).map(|&other| (other, society.network.tie(agent, other)))
}

fn candidates(
    society: &SocietyView<'_>,
    company: CompanionKind,
    agent: AgentId,
) -> SmallVec<[AgentId; 8]> {
    let life = society.life(agent);
    let mut candidates: SmallVec<_> = match company {
        CompanionKind::Tie => society.network.others(agent).into(),
        CompanionKind::Partner => life.family.partner.into_iter().collect(),
        CompanionKind::Parent => life.family.parents[..].into(),
        CompanionKind::Child => life.family.children[..].into(),
        CompanionKind::Housemate => life.family.housemates[..].into(),
        CompanionKind::Lender => life.debts.iter().map(|debt| debt.lender).collect(),
    };
    candidates.retain(|other| !society.life(*other).is_gone);
    candidates
}
