//! `[stats]`: each agent's numbers get a starting value, and drift in each tick.

use sim_core::{AgentId, Change, Edit, Mechanism, RngDomain, Stat, StatId, Tick, TickError};

use crate::compile::Compiler;
use crate::config::{Code, Named, StatConfig, Text};
use crate::expr::{EvalError, Expr, ExprContext, push};
use crate::runtime::{Chunks, EvalContext};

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

    /// Returns the changes that set or add each expression's value, as `edit` says.
    pub(crate) fn changes(
        &self,
        tick: &Tick<'_>,
        agents: &[AgentId],
        edit: fn(f64) -> Edit,
    ) -> Result<Chunks<Change>, EvalError> {
        let changes_for = |(stat, domain, expr): &(StatId, RngDomain, Expr)| {
            EvalContext::new(tick, *domain).for_each(agents, |scope, out| {
                let edit = edit(expr.value(scope)?);
                push(out, || Change::Stat { agent: scope.me, stat: *stat, edit });
                Ok(())
            })
        };
        let per_stat = self.0.iter().map(changes_for).collect::<Result<Vec<_>, _>>()?;
        Ok(Chunks(per_stat.into_iter().flat_map(|Chunks(chunks)| chunks).collect()))
    }
}

/// Adds each stat's `drift` in every tick.
pub(crate) struct StatDrift(pub(crate) StatExpressions);

impl Mechanism for StatDrift {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let changes = self.0.changes(tick, tick.society().view().living(), Edit::Add)?;
        tick.apply(changes);
        Ok(())
    }
}
