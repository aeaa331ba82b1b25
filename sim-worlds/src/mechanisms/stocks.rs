//! `[stocks]`: everyone shares these numbers. Each one is also logged as a metric.

use sim_core::{AgentId, Change, Edit, Mechanism, Metric, MetricId, RngDomain, Tick, TickError};

use super::stats;
use crate::compile::Compiler;
use crate::config::{Named, StatConfig, Text};
use crate::expr::{EvalError, Expr, ExprContext};
use crate::runtime::EvalContext;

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
            start: compiler.number(&stock.start, ExprContext::RANDOM),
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

impl Mechanism for Stocks {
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

impl Mechanism for StockMetrics {
    fn open(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        self.run(tick)
    }

    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        for (&name, level) in self.0.iter().zip(tick.society().view().registry.stocks.clone()) {
            tick.log_metric(Metric::new(name, Some(level)));
        }
        Ok(())
    }
}
