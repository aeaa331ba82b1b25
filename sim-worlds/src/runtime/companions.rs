//! `with`: who else is in an event or a choice.

use rand::RngExt;
use sim_core::{AgentId, RngKey, SocietyView, Tie};
use smallvec::SmallVec;

use super::eval_context::{Moment, Pieces, gather};
use crate::compile::compiler::Compiler;
use crate::config::Company;
use crate::config::values::Spanned;
use crate::expr::eval::{Fault, Scope};

pub(super) fn compile(
    compiler: &mut Compiler<'_>,
    with: &Option<Spanned<Company>>,
) -> Option<Company> {
    let with = with.as_ref()?;
    let (is_on, block) = match with.get_ref() {
        Company::Tie => (true, "network"),
        Company::Lender => (compiler.catalog.accounts.is_some(), "ledger"),
        _ => (compiler.catalog.has_families, "life"),
    };
    compiler.diagnostics.require(is_on, with.span(), format!("this needs a [{block}] block"));
    Some(*with.get_ref())
}

impl Moment<'_> {
    /// [`gather`] over the living, each with its `company` if there is any. One who has none is
    /// passed over. `rng_key` pick the companion.
    pub(super) fn for_everyone_with<T: Send>(
        &self,
        company: Option<Company>,
        rng_key: RngKey,
        work: impl Fn(&mut Scope<'_>, &mut Vec<T>) -> Result<(), Fault> + Sync,
    ) -> Result<Pieces<T>, Fault> {
        let Some(company) = company else { return self.for_everyone(work) };
        let (society, living) = (&self.society, self.society.living());
        let rolls: Vec<f64> = rng_key.roll_for_each().take(society.registry.founders).collect();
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
    company: Company,
    agent: AgentId,
    roll: f64,
) -> Option<(AgentId, Option<&'a Tie>)> {
    let place = |count: usize| (roll * count as f64) as usize;
    if company == Company::Tie {
        let mut ties = society.network.ties_of(agent);
        return ties.nth(place(ties.len())).map(|(other, tie)| (other, Some(tie)));
    }
    let candidates = candidates(society, company, agent);
    candidates.get(place(candidates.len())).map(|&other| (other, society.network.tie(agent, other)))
}

fn candidates(
    society: &SocietyView<'_>,
    company: Company,
    agent: AgentId,
) -> SmallVec<[AgentId; 8]> {
    let life = society.life(agent);
    let mut candidates: SmallVec<_> = match company {
        Company::Tie => society.network.others(agent).into(),
        Company::Partner => life.family.partner.into_iter().collect(),
        Company::Parent => life.family.parents[..].into(),
        Company::Child => life.family.children[..].into(),
        Company::Housemate => life.family.housemates[..].into(),
        Company::Lender => life.debts.iter().map(|debt| debt.lender).collect(),
    };
    candidates.retain(|other| !society.life(*other).is_gone);
    candidates
}
