//! `[stocks]`: everyone shares these numbers. Each one is also logged as a metric.

use std::sync::Arc;

use bevy_ecs::system::Res;
use sim_core::{
    AgentId, Change, Edit, EngineBuilder, Metric, MetricId, MetricLog, Plugin, RngDomain,
    StockLevels, Tick, TickError, tick_system,
};
use tracing::trace_span;

use super::stats;
use crate::compile::Compiler;
use crate::config::{Named, StatConfig, Text};
use crate::expr::{EvalError, Expr, ExprContext};
use crate::runtime::{EvalContext, Phase};

/// Declares the stocks' names, before any expression that can use them is compiled.
pub(crate) fn declare(compiler: &mut Compiler<'_>, stocks: &Named<StatConfig>) {
    for (name, stock) in compiler.entries(stocks) {
        compiler.names.add_stock(name.get_ref());
        let stock = stats::bounds(compiler, name, stock);
        compiler.catalog.stocks.push(stock);
    }
}

struct Stock {
    domain: RngDomain,
    start: Expr,
    drift: Expr,
}

/// Sets the stocks' starting values, and adds their `drift` in every tick.
pub(crate) struct Stocks(Vec<Stock>);

impl Stocks {
    pub(crate) fn compile(compiler: &mut Compiler<'_>, stocks: &Named<StatConfig>) -> Self {
        let stock = |(name, stock): (&Text, &StatConfig)| Stock {
            domain: RngDomain::new("stock").and(name.get_ref()),
            start: compiler.number(&stock.start, ExprContext::RANDOM | ExprContext::BEFORE_STATS),
            drift: compiler.number_or(&stock.drift, 0.0, ExprContext::RANDOM),
        };
        Self(stocks.iter().map(stock).collect())
    }

    /// Sets the starting values one at a time, so that each can use the stocks above it.
    pub(crate) fn start(&self, tick: &mut Tick<'_>) -> Result<(), EvalError> {
        for (id, stock) in self.0.iter().enumerate() {
            let edit = Edit::Set(value(tick, stock, &stock.start)?);
            tick.apply([Change::Stock { stock: id.into(), edit }]);
        }
        Ok(())
    }
}

fn value(tick: &Tick<'_>, stock: &Stock, expr: &Expr) -> Result<f64, EvalError> {
    expr.global_value(&mut EvalContext::new(tick, stock.domain).scope(AgentId(0)))
}

impl Plugin for Stocks {
    fn build(self: Arc<Self>, engine: &mut EngineBuilder) {
        if !self.0.is_empty() {
            engine.add_system(Phase::Drift, tick_system("stocks", &self, Self::run));
        }
    }
}

impl Stocks {
    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let drift = |(id, stock): (usize, &Stock)| {
            Ok(Change::Stock {
                stock: id.into(),
                edit: Edit::Add(value(tick, stock, &stock.drift)?),
            })
        };
        let changes: Vec<_> =
            self.0.iter().enumerate().map(drift).collect::<Result<_, EvalError>>()?;
        tick.apply(changes);
        Ok(())
    }
}

/// Logs each stock's level.
pub(crate) struct StockMetrics(Vec<MetricId>);

impl StockMetrics {
    pub(crate) fn compile(compiler: &mut Compiler<'_>) -> Self {
        let first = compiler.catalog.metrics.len();
        let catalog = &mut compiler.catalog;
        catalog.metrics.extend(catalog.stocks.iter().map(|stock| format!("stocks.{}", stock.name)));
        Self((first..catalog.metrics.len()).map(MetricId::from).collect())
    }
}

impl Plugin for StockMetrics {
    fn build(self: Arc<Self>, engine: &mut EngineBuilder) {
        let system = move |stocks: Res<StockLevels>, mut metrics: MetricLog| {
            let _span = trace_span!("system", name = "stocks").entered();
            for (&name, &level) in self.0.iter().zip(stocks.levels()) {
                metrics.log(Metric::new(name, Some(level)));
            }
        };
        engine.add_opening_system(Phase::Totals, system.clone());
        engine.add_system(Phase::Totals, system);
    }
}
