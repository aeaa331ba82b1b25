//! `[stats]`: each agent's numbers get a starting value, and drift in each tick.

use std::sync::Arc;

use sim_core::{
    AgentId, Changes, EngineBuilder, Plugin, RngDomain, Stat, StatId, Tick, TickError, parallel,
    tick_system,
};

use crate::compile::Compiler;
use crate::config::{Code, Named, StatConfig, Text};
use crate::expr::{BATCH, EvalError, Expr, ExprContext};
use crate::runtime::{EvalContext, Phase, set_stat};

/// Declares the stats' names, before any expression that can use them is compiled.
pub(crate) fn declare(compiler: &mut Compiler<'_>, stats: &Named<StatConfig>) {
    for (name, stat) in compiler.entries(stats) {
        compiler.require_free_name(name);
        compiler.names.add_stat(name.get_ref(), compiler.catalog.stats.len().into());
        let stat = bounds(compiler, name, stat);
        compiler.catalog.stats.push(stat);
    }
}

/// Checks the bounds of a stat or a stock, and returns its entry for the catalog.
pub(crate) fn bounds(compiler: &mut Compiler<'_>, name: &Text, stat: &StatConfig) -> Stat {
    let min = stat.min.unwrap_or(-Stat::UNBOUNDED);
    let max = stat.max.unwrap_or(Stat::UNBOUNDED);
    let is_range = -Stat::UNBOUNDED <= min && min <= max && max <= Stat::UNBOUNDED;
    compiler.diagnostics.require(
        is_range,
        name.span(),
        "`min` and `max` must be finite, and in that order",
    );
    if let Some(start) =
        stat.start.get_ref().number().filter(|start| is_range && !(min..=max).contains(start))
    {
        compiler.diagnostics.warn(
            stat.start.span(),
            format!("{start} is outside `min` and `max`, so it will be clamped"),
        );
    }
    Stat { name: name.get_ref().clone(), min, max, hidden: false, is_authored: true }
}

/// An expression for each of several stats, each with its own random domain.
pub(crate) struct StatExpressions(Vec<(StatId, RngDomain, Expr)>);

impl StatExpressions {
    pub(crate) fn starts(compiler: &mut Compiler<'_>, stats: &Named<StatConfig>) -> Self {
        Self::compile(compiler, stats, "start", ExprContext::RANDOM | ExprContext::AGENT, |stat| {
            Some(&stat.start)
        })
    }

    pub(crate) fn drifts(compiler: &mut Compiler<'_>, stats: &Named<StatConfig>) -> Self {
        Self::compile(compiler, stats, "drift", ExprContext::RANDOM | ExprContext::STATE, |stat| {
            stat.drift.as_ref()
        })
    }

    fn compile(
        compiler: &mut Compiler<'_>,
        stats: &Named<StatConfig>,
        label: &str,
        context: ExprContext,
        code: fn(&StatConfig) -> Option<&Code>,
    ) -> Self {
        let per_stat = stats.iter().enumerate().filter_map(|(id, (name, stat))| {
            let expr = compiler.number(code(stat)?, context);
            Some((id.into(), RngDomain::new(label).and(name.get_ref()), expr))
        });
        Self(per_stat.collect())
    }

    /// Sets these agents' stats. Every value is worked out before any is set.
    pub(crate) fn set(&self, tick: &mut Tick<'_>, agents: &[AgentId]) -> Result<(), EvalError> {
        let mut lists = Vec::new();
        for (stat, domain, expr) in &self.0 {
            lists.extend(EvalContext::new(tick, *domain).for_batches(
                agents,
                |scope, out: &mut Changes| {
                    let values = expr.values_in(scope, scope.lanes)?;
                    out.reserve(0, BATCH);
                    out.extend(
                        scope
                            .lanes
                            .iter()
                            .map(|lane| set_stat(scope.agents[lane], *stat, values[lane])),
                    );
                    Ok(())
                },
            )?);
        }
        tick.apply_lists(&lists);
        Ok(())
    }
}

/// Adds each stat's `drift` in every tick.
pub(crate) struct StatDrift(pub(crate) StatExpressions);

impl Plugin for StatDrift {
    fn build(self: Arc<Self>, engine: &mut EngineBuilder) {
        if !self.0.0.is_empty() {
            engine.add_system(Phase::Drift, tick_system("stats", &self, Self::run));
        }
    }
}

impl StatDrift {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let Self(StatExpressions(drifts)) = self;
        let context = EvalContext::new(tick, RngDomain::new("drift"));
        let rng_keys: Vec<_> = drifts.iter().map(|&(_, domain, _)| tick.rng_key(domain)).collect();
        let agents = context.society.roster.by_row();
        let parts =
            parallel::map_ranges(agents.len(), EvalContext::task_size(agents.len()), |rows| {
                let mut amounts = vec![0.0; drifts.len() * rows.len()];
                let scope = &mut context.batch::<BATCH>();
                for (batch, first) in agents[rows.clone()].chunks(BATCH).zip((0..).step_by(BATCH)) {
                    scope.load(&mut batch.iter().map(|&agent| (agent, None)));
                    let living = scope.lanes.filter(|lane| !context.society.is_gone(batch[lane]));
                    for (((.., drift), &rng_key), amounts) in
                        drifts.iter().zip(&rng_keys).zip(amounts.chunks_mut(rows.len()))
                    {
                        scope.draw_from(rng_key);
                        let values = drift.values_in(scope, living)?;
                        living.iter().for_each(|lane| amounts[first + lane] = values[lane]);
                    }
                }
                Ok(amounts)
            });
        let parts = parts.into_iter().collect::<Result<Vec<_>, EvalError>>()?;
        tick.add_to_stats(&drifts.iter().map(|&(stat, ..)| stat).collect::<Vec<_>>(), &parts);
        Ok(())
    }
}
