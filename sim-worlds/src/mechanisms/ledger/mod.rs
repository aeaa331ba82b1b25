//! `[ledger]`: money comes from named accounts and goes back to them. Effects move it.

pub(crate) mod payments;

use std::sync::Arc;

use bevy_ecs::prelude::*;
use sim_core::{
    AgentId, AgentTable, Cells, EngineBuilder, Metric, MetricId, MetricLog, Money, Party, Plugin,
    SocietyView, Transfer,
};
use smallvec::SmallVec;
use tracing::trace_span;

use self::payments::{Accounts, Payment, Wallet, write_off_debts};
use crate::compile::Compiler;
use crate::config::LedgerConfig;
use crate::expr::{CircleLister, FieldSubject, FieldValues, Verb, VerbArguments, VerbCall};
use crate::population::names::distinct;
use crate::runtime::Phase;

const VERBS: &[Verb] = &[
    Verb {
        name: "earn",
        needs_other: false,
        arguments: VerbArguments::SumFromAccount,
        act: |call, out| {
            out.act(payment(Party::Account(call.account), Party::Agent(call.actor), &call))
        },
    },
    Verb {
        name: "spend",
        needs_other: false,
        arguments: VerbArguments::SumToAccount,
        act: |call, out| {
            out.act(payment(Party::Agent(call.actor), Party::Account(call.account), &call))
        },
    },
    Verb {
        name: "pay",
        needs_other: true,
        arguments: VerbArguments::Sum,
        act: |call, out| {
            out.act(payment(Party::Agent(call.actor), Party::Agent(call.other), &call))
        },
    },
    Verb {
        name: "lend",
        needs_other: true,
        arguments: VerbArguments::Sum,
        act: |call, out| out.act(Payment::Lend([call.actor, call.other], call.amount, call.cause)),
    },
    Verb {
        name: "repay",
        needs_other: true,
        arguments: VerbArguments::Sum,
        act: |call, out| out.act(Payment::Repay([call.actor, call.other], call.amount, call.cause)),
    },
    Verb {
        name: "forgive",
        needs_other: true,
        arguments: VerbArguments::None,
        act: |call, out| out.act(Payment::Forgive([call.actor, call.other], call.cause)),
    },
];

fn payment(from: Party, to: Party, call: &VerbCall) -> Payment {
    Payment::Pay(Transfer { from, to, amount: call.amount, cause: call.cause })
}

const LENDERS: CircleLister = |society, agents, receive| {
    let wallets = society.agents::<Wallet>();
    for &agent in agents {
        receive(
            &wallets.get(agent).debts.iter().map(|debt| debt.lender).collect::<SmallVec<[_; 8]>>(),
        );
    }
};

/// Adds the accounts to the catalog, and declares the names and verbs for money.
pub(crate) fn declare(compiler: &mut Compiler<'_>, config: Option<&LedgerConfig>) {
    use FieldSubject::{Agent, Pair};
    compiler.names.add_block("ledger", config.is_some(), VERBS, &[("lenders", LENDERS)]);
    let Some(config) = config else { return };
    config.accounts.get_ref().iter().for_each(|name| compiler.check_name(name));
    compiler.names.accounts = distinct(compiler, &config.accounts);
    compiler.catalog.accounts = Some(compiler.names.accounts.clone());
    let names = &mut compiler.names;
    names.add_field("money", Agent, FieldValues::Count, |read| {
        let wallets = read.society.agents::<Wallet>();
        read.each(|agent| wallets.get(agent).money.0 as f64);
    });
    names.add_field("debt", Agent, FieldValues::Count, |read| {
        let wallets = read.society.agents::<Wallet>();
        read.each(|agent| wallets.get(agent).debt().0 as f64);
    });
    names.add_field("tie.debt", Pair, FieldValues::Count, |read| {
        let wallets = read.society.agents::<Wallet>();
        read.each_pair(|agent, other| {
            wallets.get(agent).debt_to(other).map_or(0.0, |debt| debt.owed.0 as f64)
        });
    });
    names.add_field("tie.debt_age", Pair, FieldValues::Count, |read| {
        let wallets = read.society.agents::<Wallet>();
        let now = read.tick;
        read.each_pair(|agent, other| {
            wallets.get(agent).debt_to(other).map_or(0, |debt| now - debt.since)
        });
    });
}

pub(crate) struct Ledger {
    /// The metric for the money that agents hold, and then those for each account's balance. These
    /// add up to zero.
    metrics: Vec<MetricId>,
}

impl Ledger {
    pub(crate) fn compile(compiler: &mut Compiler<'_>, config: &LedgerConfig) -> Self {
        let accounts = config.accounts.get_ref().iter().map(|name| format!("ledger.{name}"));
        let first = compiler.add_metrics(["ledger".into()].into_iter().chain(accounts));
        Self { metrics: (first..compiler.catalog.metrics.len()).map(MetricId::from).collect() }
    }
}

impl Plugin for Ledger {
    fn build(self: Arc<Self>, engine: &mut EngineBuilder) {
        fn amounts(
            society: &SocietyView<'_>,
            agents: &[AgentId],
            amount: fn(&Wallet) -> Money,
        ) -> Cells {
            let wallets = society.agents::<Wallet>();
            Cells::Amounts(agents.iter().map(|&agent| amount(wallets.get(agent)).0).collect())
        }
        engine.add_component::<Wallet>();
        engine.add_saved_resource(Accounts(vec![Money(0); self.metrics.len() - 1]));
        engine.add_observer(write_off_debts);
        engine.add_table_column(AgentTable::States, "money", |society, agents| {
            amounts(society, agents, |wallet| wallet.money)
        });
        engine.add_table_column(AgentTable::States, "debt", |society, agents| {
            amounts(society, agents, Wallet::debt)
        });
        let log_balances = move |wallets: Query<&Wallet>,
                                 accounts: Res<Accounts>,
                                 mut metrics: MetricLog| {
            let _span = trace_span!("system", name = "ledger").entered();
            let held: i128 = wallets.iter().map(|wallet| i128::from(wallet.money.0)).sum();
            let balances =
                [held as f64].into_iter().chain(accounts.0.iter().map(|balance| balance.0 as f64));
            for (&name, balance) in self.metrics.iter().zip(balances) {
                metrics.log(Metric::new(name, Some(balance)));
            }
        };
        engine.add_opening_system(Phase::Totals, log_balances.clone());
        engine.add_system(Phase::Totals, log_balances);
    }
}
