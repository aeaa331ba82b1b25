//! `[network.groups]`: the members of households, workplaces and similar groups start with ties.

use rand::seq::SliceRandom;
use sim_core::{AgentId, RngDomain, Tick};

use super::generators::{self, directed_pairs, group_by_value};
use crate::compile::Compiler;
use crate::config::{Text, TieGroupConfig};
use crate::expr::{EvalError, Expr, ExprContext};
use crate::runtime::EvalContext;

pub(crate) struct TieGroup {
    pub(crate) name: String,
    pub(crate) domain: RngDomain,
    when: Expr,
    by: Expr,
    size: Expr,
    degree: usize,
}

impl TieGroup {
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        name: &Text,
        config: &TieGroupConfig,
    ) -> Self {
        let context = ExprContext::STATE | ExprContext::RANDOM | ExprContext::BEFORE_TIES;
        let max_ties = compiler.catalog.max_ties as u32;
        let is_split = config.by.is_some() || config.size.is_some() || config.when.is_some();
        compiler.diagnostics.require(is_split, name.span(), "a group needs `by`, `size` or `when`");
        let when = compiler.condition_or_true(&config.when, context);
        compiler.guarded(&when.clone(), |compiler| Self {
            name: name.to_string(),
            domain: RngDomain::new("group").and(name.get_ref()),
            when,
            by: config
                .by
                .as_ref()
                .map_or(Expr::constant(0.0), |code| compiler.any_value(code, context)),
            size: compiler.number_or(&config.size, f64::MAX, context),
            degree: config
                .degree
                .as_ref()
                .map_or(max_ties as usize, |count| generators::degree(compiler, count)),
        })
    }

    /// Forms the groups, and returns each one's members.
    pub(crate) fn members(&self, tick: &Tick<'_>) -> Result<Vec<Vec<AgentId>>, EvalError> {
        let context_for = |label| EvalContext::new(tick, self.domain.and(label));
        let members = context_for("when").agents_where(&self.when)?;
        let sizes = context_for("size");
        let mut groups = Vec::new();
        let mut stream = tick.rng_key(self.domain.and("seats")).stream();
        for mut ungrouped in
            group_by_value(context_for("by").values(&members, &self.by)?.into_iter().zip(members))
        {
            ungrouped.shuffle(&mut stream);
            while let Some(&first) = ungrouped.last() {
                let size = self.size.value(&mut sizes.scope(first))?.round().max(1.0) as usize;
                groups.push(ungrouped.split_off(ungrouped.len().saturating_sub(size)));
            }
        }
        Ok(groups)
    }

    /// Returns each tie to make, as its holder and its target.
    pub(crate) fn pairs(&self, tick: &Tick<'_>) -> Result<Vec<[AgentId; 2]>, EvalError> {
        let mut pairs = Vec::new();
        for group in self.members(tick)? {
            let degree = if group.len() <= self.degree + 1 { 2 * group.len() } else { self.degree };
            let links = directed_pairs(&generators::ring(group.len(), degree), 0..group.len());
            pairs.extend(links.into_iter().map(|ends| ends.map(|end| group[end])));
        }
        Ok(pairs)
    }
}
