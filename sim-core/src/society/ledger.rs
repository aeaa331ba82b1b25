//! Payments and loans. Money only ever moves from one balance to another, so all the balances add
//! up to zero. An account that is a source goes negative, and an agent never does.

use super::SocietyMut;
use crate::components::money::{Debt, Money};
use crate::ids::AgentId;
use crate::log::{Cause, EngineEvent, Event, Party, TickLog, Transfer};

/// The most lenders that an agent can owe at once.
const MAX_DEBTS: usize = 8;

impl SocietyMut<'_> {
    fn balance(&mut self, party: Party) -> &mut i64 {
        match party {
            Party::Agent(agent) => &mut self.lives[self.network.row(agent)].money.0,
            Party::Account(account) => &mut self.registry.accounts[account.index()].0,
        }
    }

    /// Moves the amount, or as much of it as an agent who pays has. Returns the amount moved. A
    /// balance that would pass its limit is logged, and stops the run.
    pub(crate) fn pay(&mut self, transfer: Transfer, log: &mut TickLog) -> Money {
        let Transfer { from, to, amount, .. } = transfer;
        let funds = if let Party::Agent(_) = from { *self.balance(from) } else { i64::MAX };
        let amount = Money(amount.0.min(funds).max(0));
        if !self.are_here(to.agent()) {
            return Money(0);
        }
        let mut changes = [(from, -amount.0), (to, amount.0)].into_iter();
        if let Some((party, _)) =
            changes.find(|&(party, change)| (*self.balance(party) + change).abs() > Money::LIMIT.0)
        {
            log.overflow.get_or_insert(party);
            return Money(0);
        } else if amount.0 > 0 {
            *self.balance(from) -= amount.0;
            *self.balance(to) += amount.0;
            log.transfers.push(Transfer { amount, ..transfer });
        }
        amount
    }

    fn pay_agent(
        &mut self,
        pair: [AgentId; 2],
        amount: Money,
        cause: Cause,
        log: &mut TickLog,
    ) -> i64 {
        let [from, to] = pair.map(Party::Agent);
        self.pay(Transfer { from, to, amount, cause }, log).0
    }

    fn debt_index(&self, borrower: AgentId, lender: AgentId) -> Option<usize> {
        self.lives[self.network.row(borrower)].debts.iter().position(|debt| debt.lender == lender)
    }

    pub(crate) fn lend(
        &mut self,
        pair @ [lender, borrower]: [AgentId; 2],
        amount: Money,
        cause: Cause,
        log: &mut TickLog,
    ) {
        let debt_index = self.debt_index(borrower, lender);
        if debt_index.is_none() && self.lives[self.network.row(borrower)].debts.len() == MAX_DEBTS {
            return;
        }
        let lent = self.pay_agent(pair, amount, cause, log);
        let debts = &mut self.lives[self.network.row(borrower)].debts;
        match debt_index {
            Some(at) if debts[at].owed.0 + lent > Money::LIMIT.0 => {
                log.overflow.get_or_insert(Party::Agent(borrower));
            }
            Some(at) => debts[at].owed.0 += lent,
            None if lent > 0 => debts.push(Debt { lender, owed: Money(lent), since: log.tick }),
            None => {}
        }
    }

    pub(crate) fn repay(
        &mut self,
        pair @ [borrower, lender]: [AgentId; 2],
        amount: Money,
        cause: Cause,
        log: &mut TickLog,
    ) {
        if let Some(at) = self.debt_index(borrower, lender) {
            let owed = self.lives[self.network.row(borrower)].debts[at].owed;
            let paid = self.pay_agent(pair, amount.min(owed), cause, log);
            let debts = &mut self.lives[self.network.row(borrower)].debts;
            debts[at].owed.0 -= paid;
            debts.retain(|debt| debt.owed.0 > 0);
        }
    }

    pub(crate) fn write_off(
        &mut self,
        [lender, borrower]: [AgentId; 2],
        cause: Cause,
        log: &mut TickLog,
    ) {
        if let Some(at) = self.debt_index(borrower, lender) {
            let amount =
                Some(self.lives[self.network.row(borrower)].debts.remove(at).owed.0 as f64);
            let kind = EngineEvent::WrittenOff.into();
            log.events
                .push(Event { amount, ..Event::between(kind, lender, borrower, cause.decision) });
        }
    }
}
