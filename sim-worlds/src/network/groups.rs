//! `[network.groups]`: households, workplaces and the like, whose members start with ties.

use rand::seq::SliceRandom;
use sim_core::{AgentId, RngDomain, Tick};

use super::generators;
use super::generators::{AdjacencyList, alike};
use crate::compile::Compiler;
use crate::config::{Text, TieGroupConfig};
use crate::expr::{EvalError, Expr, ExprContext};
use crate::runtime::EvalContext;

pub(crate) struct TieGroup {
    pub(crate) purpose: RngDomain,
    when: Expr,
    by: Expr,
    size: Expr,
    degree: usize,
}

impl TieGroup {
    pub(crate) fn compile(compiler: &mut Compiler<'_>, name: &Text, file: &TieGroupConfig) -> Self {
        let (context, most) =
            (ExprContext::STATE | ExprContext::DICE, compiler.catalog.max_ties as u32);
        let is_split = file.by.is_some() || file.size.is_some() || file.when.is_some();
        compiler.diagnostics.require(is_split, name.span(), "a group needs `by`, `size` or `when`");
        Self {
            purpose: RngDomain::new("group").and(name.get_ref()),
            when: compiler.when(&file.when, context),
            by: file
                .by
                .as_ref()
                .map_or(Expr::constant(0.0), |code| compiler.anything(code, context)),
            size: compiler.number_or(&file.size, f64::MAX, context),
            degree: file
                .degree
                .as_ref()
                .map_or(most as usize, |it| generators::degree(compiler, it)),
        }
    }

    /// Each one who gets a tie, and to whom.
    pub(crate) fn pairs(&self, tick: &Tick<'_>) -> Result<Vec<[AgentId; 2]>, EvalError> {
        let moment = |purpose| EvalContext::of(tick, self.purpose.and(purpose));
        let (members, sizes, mut pairs) =
            (moment("when").those(&self.when)?, moment("size"), Vec::new());
        let mut stream = tick.rng_key(self.purpose.and("seats")).stream();
        for mut left in alike(moment("by").values(&members, &self.by)?.into_iter().zip(members)) {
            left.shuffle(&mut stream);
            while let Some(&first) = left.last() {
                let size = self.size.value(&mut sizes.scope(first))?.round().max(1.0) as usize;
                let group = left.split_off(left.len().saturating_sub(size));
                let degree =
                    if group.len() <= self.degree + 1 { 2 * group.len() } else { self.degree };
                for (&agent, others) in group.iter().zip(AdjacencyList::ring(group.len(), degree).0)
                {
                    pairs.extend(others.iter().map(|other| [agent, group[other.index()]]));
                }
            }
        }
        Ok(pairs)
    }
}
