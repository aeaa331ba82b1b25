//! `[ledger]`: money comes from named accounts and goes back to them. Effects move it.

use sim_core::{Mechanism, Metric, MetricId, Tick, TickError};

use crate::compile::Compiler;
use crate::config::LedgerConfig;
use crate::population::names::distinct;

pub(crate) fn declare(compiler: &mut Compiler<'_>, config: &LedgerConfig) {
    config.accounts.get_ref().iter().for_each(|name| compiler.check_name(name));
    compiler.catalog.accounts = Some(distinct(compiler, &config.accounts));
}

/// Logs the money that living agents hold, and then each account's balance. These add up to zero.
pub(crate) struct LedgerMetrics(Vec<MetricId>);

impl LedgerMetrics {
    pub(crate) fn compile(compiler: &mut Compiler<'_>, config: &LedgerConfig) -> Self {
        let accounts = config.accounts.get_ref().iter().map(|name| format!("ledger.{name}"));
        let first = compiler.add_metrics(["ledger".into()].into_iter().chain(accounts));
        Self((first..compiler.catalog.metrics.len()).map(MetricId::from).collect())
    }
}

impl Mechanism for LedgerMetrics {
    fn open(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        self.run(tick)
    }

    fn run(&self, tick: &mut Tick<'_>) -> Result<(), TickError> {
        let society = tick.society().view();
        let held: i128 =
            society.living().iter().map(|&agent| i128::from(society.life(agent).money.0)).sum();
        let accounts = society.registry.accounts.iter().map(|balance| balance.0 as f64);
        let balances: Vec<f64> = [held as f64].into_iter().chain(accounts).collect();
        for (&name, balance) in self.0.iter().zip(balances) {
            tick.log_metric(Metric::new(name, Some(balance)));
        }
        Ok(())
    }
}
