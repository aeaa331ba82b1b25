//! Draws the other person of an event or a choice, as its `with` key says.

use rand::RngExt;
use sim_core::{AgentId, RngKey, SocietyView, Tie};
use smallvec::SmallVec;

use super::eval_context::EvalContext;
use super::parallel::{Chunks, parallel_collect};
use crate::compile::Compiler;
use crate::config::{CompanionKind, Spanned};
use crate::expr::{EvalError, Scope};

/// Checks that the world has the block that `with` needs, and returns the kind of companion.
pub(crate) fn compile(
    compiler: &mut Compiler<'_>,
    with: &Option<Spanned<CompanionKind>>,
) -> Option<CompanionKind> {
    let with = with.as_ref()?;
    let (has_block, block) = match with.get_ref() {
        CompanionKind::Tie => (true, "network"),
        CompanionKind::Lender => (compiler.catalog.accounts.is_some(), "ledger"),
        _ => (compiler.catalog.has_families, "life"),
    };
    compiler.diagnostics.require(has_block, with.span(), format!("this needs a [{block}] block"));
    Some(*with.get_ref())
}

impl EvalContext<'_> {
    /// Runs `work` in parallel for each living agent, with a companion of the given kind as the
    /// other. An agent who has no such companion is skipped. `rng_key` draws the companions.
    pub(crate) fn for_everyone_with<T: Send>(
        &self,
        companion_kind: Option<CompanionKind>,
        rng_key: RngKey,
        work: impl Fn(&mut Scope<'_>, &mut Vec<T>) -> Result<(), EvalError> + Sync,
    ) -> Result<Chunks<T>, EvalError> {
        let Some(companion_kind) = companion_kind else { return self.for_everyone(work) };
        let society = &self.society;
        let living = self.society.living();
        let draws: Vec<f64> = rng_key.founder_draws().take(society.registry.founders).collect();
        let companion = |&agent: &AgentId| {
            let own_draw = || rng_key.agent(society.key(agent)).stream().random();
            companion(
                society,
                companion_kind,
                agent,
                draws.get(agent.index()).copied().unwrap_or_else(own_draw),
            )
        };
        // The companions are found in one pass, so that the processor can overlap the memory reads.
        let companions: Vec<_> = living.iter().map(companion).collect();
        parallel_collect(living.len(), |index, out| match companions[index] {
            Some((other, tie)) => work(&mut self.scope(living[index]).with_tie(other, tie), out),
            None => Ok(()),
        })
    }
}

/// Picks one of an agent's companions with `draw`, a number in `0..1`. Returns the agent's tie to
/// the companion too.
#[inline(always)]
fn companion<'a>(
    society: &SocietyView<'a>,
    companion_kind: CompanionKind,
    agent: AgentId,
    draw: f64,
) -> Option<(AgentId, Option<&'a Tie>)> {
    let pick_index = |count: usize| (draw * count as f64) as usize;
    if companion_kind == CompanionKind::Tie {
        let mut ties = society.network.ties_of(agent);
        return ties.nth(pick_index(ties.len())).map(|(other, tie)| (other, Some(tie)));
    }
    let candidates = candidates(society, companion_kind, agent);
    candidates
        .get(pick_index(candidates.len()))
        .map(|&other| (other, society.network.tie(agent, other)))
}

fn candidates(
    society: &SocietyView<'_>,
    companion_kind: CompanionKind,
    agent: AgentId,
) -> SmallVec<[AgentId; 8]> {
    let life = society.life(agent);
    let mut candidates: SmallVec<_> = match companion_kind {
        CompanionKind::Tie => society.network.others(agent).into(),
        CompanionKind::Partner => life.family.partner.into_iter().collect(),
        CompanionKind::Parent => life.family.parents[..].into(),
        CompanionKind::Child => life.family.children[..].into(),
        CompanionKind::Housemate => society.housemates(agent).into(),
        CompanionKind::Lender => life.debts.iter().map(|debt| debt.lender).collect(),
    };
    candidates.retain(|other| !society.is_gone(*other));
    candidates
}
