//! `[stats]`: where each number starts, and how it drifts.

use sim_core::{AgentId, Change, Edit, Mechanism, RngDomain, Stat, StatId, Tick, TickError};

use crate::compile::compiler::Compiler;
use crate::config;
use crate::config::values::Named;
use crate::expr::Expr;
use crate::expr::effect::push;
use crate::expr::eval::Fault;
use crate::expr::names::Context;
use crate::runtime::eval_context::{Moment, Pieces};

/// Makes the stats' names known, before any expression is compiled.
pub(crate) fn declare(compiler: &mut Compiler<'_>, stats: &Named<file::Stat>) {
    for (name, stat) in compiler.entries(stats) {
        compiler.claim(name);
        compiler.names.add_stat(name.get_ref(), compiler.catalog.stats.len().into());
        let stat = bounds(compiler, name, stat);
        compiler.catalog.stats.push(stat);
    }
}

/// Of a stat or a stock.
pub(super) fn bounds(compiler: &mut Compiler<'_>, name: &file::Text, stat: &file::Stat) -> Stat {
    let (min, max) = (stat.min.unwrap_or(-Stat::UNBOUNDED), stat.max.unwrap_or(Stat::UNBOUNDED));
    let is_range = -Stat::UNBOUNDED <= min && min <= max && max <= Stat::UNBOUNDED;
    compiler.diagnostics.require(
        is_range,
        name.span(),
        "`min` and `max` must be finite, and in that order",
    );
    if let Some(start) =
        stat.start.get_ref().number().filter(|it| is_range && !(min..=max).contains(it))
    {
        compiler.diagnostics.warn(
            stat.start.span(),
            format!("{start} is outside `min` and `max`, so it will be clamped"),
        );
    }
    Stat { name: name.get_ref().clone(), min, max, hidden: false, is_authored: true }
}

/// An expression for each of some stats, with dice of its own.
pub(crate) struct PerStat(Vec<(StatId, RngDomain, Expr)>);

impl PerStat {
    pub(crate) fn starts(compiler: &mut Compiler<'_>, stats: &Named<file::Stat>) -> Self {
        Self::compile(compiler, stats, "start", Context::DICE | Context::AGENT, |stat| {
            Some(&stat.start)
        })
    }

    pub(crate) fn drifts(compiler: &mut Compiler<'_>, stats: &Named<file::Stat>) -> Self {
        Self::compile(compiler, stats, "drift", Context::DICE | Context::STATE, |stat| {
            stat.drift.as_ref()
        })
    }

    fn compile(
        compiler: &mut Compiler<'_>,
        stats: &Named<file::Stat>,
        purpose: &str,
        context: Context,
        code: fn(&file::Stat) -> Option<&file::Code>,
    ) -> Self {
        let each = stats.iter().enumerate().filter_map(|(id, (name, stat))| {
            let expr = compiler.number(code(stat)?, context);
            Some((id.into(), RngDomain::new(purpose).and(name.get_ref()), expr))
        });
        Self(each.collect())
    }

    /// The changes that set or add each expression.
    pub(crate) fn changes(
        &self,
        tick: &Tick<'_>,
        agents: &[AgentId],
        edit: fn(f64) -> Edit,
    ) -> Result<Pieces<Change>, Fault> {
        let of_stat = |(stat, purpose, expr): &(StatId, RngDomain, Expr)| {
            Moment::of(tick, *purpose).for_each(agents, |scope, out| {
                let edit = edit(expr.value(scope)?);
                push(out, || Change::Stat { agent: scope.me, stat: *stat, edit });
                Ok(())
            })
        };
        let each = self.0.iter().map(of_stat).collect::<Result<Vec<_>, _>>()?;
        Ok(Pieces(each.into_iter().flat_map(|pieces| pieces.0).collect()))
    }
}

pub(crate) struct Drift(pub(crate) PerStat);

impl Mechanism for Drift {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let changes = self.0.changes(tick, tick.society().view().living(), Edit::Add)?;
        tick.apply(changes);
        Ok(())
    }
}
