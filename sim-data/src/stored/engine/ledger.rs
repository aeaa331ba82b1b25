//! The section for money: the accounts' balances, and each agent's money and debts.

use serde::{Deserialize, Serialize};
use sim_core::{AgentId, Debt, Engine, EngineState, Money};

use super::{EngineSection, per_agent};
use crate::stored::sections::Section;

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LedgerSection {
    pub(crate) accounts: Vec<i64>,
    pub(crate) agents: Vec<StoredWallet>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredWallet {
    pub(crate) money: i64,
    pub(crate) debts: Vec<StoredDebt>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredDebt {
    pub(crate) lender: u32,
    pub(crate) owed: i64,
    pub(crate) since: u32,
}

impl Section for LedgerSection {
    const NAME: &str = "ledger";
    const VERSION: u32 = 1;
}

impl EngineSection for LedgerSection {
    fn save(engine: &Engine) -> Self {
        let stored = |&Debt { lender, owed, since }: &Debt| StoredDebt {
            lender: lender.0,
            owed: owed.0,
            since,
        };
        let agents = per_agent(engine, |society, agent| {
            let life = society.life(agent);
            StoredWallet { money: life.money.0, debts: life.debts.iter().map(stored).collect() }
        });
        let accounts = engine.society().view().registry.accounts.iter().map(|balance| balance.0);
        Self { accounts: accounts.collect(), agents }
    }

    fn restore(self, state: &mut EngineState) {
        let live = |StoredDebt { lender, owed, since }| Debt {
            lender: AgentId(lender),
            owed: Money(owed),
            since,
        };
        state.registry.accounts = self.accounts.into_iter().map(Money).collect();
        for (agent, wallet) in state.agents.iter_mut().zip(self.agents) {
            agent.life.money = Money(wallet.money);
            agent.life.debts = wallet.debts.into_iter().map(live).collect();
        }
    }
}
