//! `[stats]`: where each number starts, and how it drifts.

use sim_core::{AgentId, Change, Edit, Mechanism, RngDomain, Stat, StatId, Tick, TickError};

use crate::compile::Compiler;
use crate::config::{Code, Named, StatConfig, Text};
use crate::expr::{EvalError, Expr, ExprContext, push};
use crate::runtime::{Chunks, EvalContext};

/// Makes the stats' names known, before any expression is compiled.
pub(crate) fn declare(compiler: &mut Compiler<'_>, stats: &Named<StatConfig>) {
    for (name, stat) in compiler.entries(stats) {
        compiler.claim(name);
        compiler.names.add_stat(name.get_ref(), compiler.catalog.stats.len().into());
        let stat = bounds(compiler, name, stat);
        compiler.catalog.stats.push(stat);
    }
}

/// Of a stat or a stock.
pub(crate) fn bounds(compiler: &mut Compiler<'_>, name: &Text, stat: &StatConfig) -> Stat {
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
pub(crate) struct StatExpressions(Vec<(StatId, RngDomain, Expr)>);

impl StatExpressions {
    pub(crate) fn starts(compiler: &mut Compiler<'_>, stats: &Named<StatConfig>) -> Self {
        Self::compile(compiler, stats, "start", ExprContext::DICE | ExprContext::AGENT, |stat| {
            Some(&stat.start)
        })
    }

    pub(crate) fn drifts(compiler: &mut Compiler<'_>, stats: &Named<StatConfig>) -> Self {
        Self::compile(compiler, stats, "drift", ExprContext::DICE | ExprContext::STATE, |stat| {
            stat.drift.as_ref()
        })
    }

    fn compile(
        compiler: &mut Compiler<'_>,
        stats: &Named<StatConfig>,
        purpose: &str,
        context: ExprContext,
        code: fn(&StatConfig) -> Option<&Code>,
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
    ) -> Result<Chunks<Change>, EvalError> {
        let of_stat = |(stat, purpose, expr): &(StatId, RngDomain, Expr)| {
            EvalContext::of(tick, *purpose).for_each(agents, |scope, out| {
                let edit = edit(expr.value(scope)?);
                push(out, || Change::Stat { agent: scope.me, stat: *stat, edit });
                Ok(())
            })
        };
        let each = self.0.iter().map(of_stat).collect::<Result<Vec<_>, _>>()?;
        Ok(Chunks(each.into_iter().flat_map(|pieces| pieces.0).collect()))
    }
}

pub(crate) struct StatDrift(pub(crate) StatExpressions);

impl Mechanism for StatDrift {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let changes = self.0.changes(tick, tick.society().view().living(), Edit::Add)?;
        tick.apply(changes);
        Ok(())
    }
}
