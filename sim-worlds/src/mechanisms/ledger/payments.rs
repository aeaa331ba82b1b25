//! Payments and loans. Money only ever moves from one balance to another, so all the balances add
//! up to zero. An account that is a source goes negative, and an agent never does.

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParamItem;
use sim_core::{
    Action, ActionQueue, AgentComponent, AgentId, AgentsDeparted, AgentsMut, Cause, ColumnMut,
    DecisionId, Event, Money, Party, Persona, Saved, SharedCatalog, TickLog, Transfer,
};

use crate::engine_event::EngineEvent;

/// The bound on the absolute value of any balance, which keeps each exact as a float.
pub(crate) const MONEY_LIMIT: Money = Money(1 << 53);
/// The most lenders that an agent can owe at once.
const MAX_DEBTS: usize = 8;

/// An agent's money and debts.
#[derive(Component, Debug, Default, PartialEq)]
pub struct Wallet {
    pub money: Money,
    pub debts: Vec<Debt>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Debt {
    pub lender: AgentId,
    pub owed: Money,
    /// The tick of the first loan that is part of the debt.
    pub since: u32,
}

impl Wallet {
    /// Returns the total that the agent owes.
    pub fn debt(&self) -> Money {
        Money(self.debts.iter().map(|debt| debt.owed.0).sum())
    }

    pub(super) fn debt_to(&self, lender: AgentId) -> Option<&Debt> {
        self.debts.iter().find(|debt| debt.lender == lender)
    }

    fn debt_index(&self, lender: AgentId) -> Option<usize> {
        self.debts.iter().position(|debt| debt.lender == lender)
    }
}

/// The balance of each of the catalog's accounts.
#[derive(Resource)]
pub struct Accounts(pub Vec<Money>);

/// A movement of money. It has no effect if it is no longer possible.
#[derive(Clone, Copy)]
pub(crate) enum Payment {
    Pay(Transfer),
    /// The first agent lends to the second.
    Lend([AgentId; 2], Money, Cause),
    /// The first agent repays the second.
    Repay([AgentId; 2], Money, Cause),
    /// The first agent cancels what the second owes.
    Forgive([AgentId; 2], Cause),
}

impl Action for Payment {
    type State = (
        AgentsMut<'static, 'static, Wallet>,
        ResMut<'static, Accounts>,
        AgentsMut<'static, 'static, Persona>,
        Res<'static, SharedCatalog>,
    );

    fn apply(
        (mut wallets, mut accounts, mut personas, catalog): SystemParamItem<Self::State>,
        queue: ActionQueue<'_, Self>,
    ) {
        let mut books =
            Books { wallets: wallets.column(), accounts: &mut accounts.0, overflow: None };
        let personas = personas.column();
        queue.run(|payment, log| {
            books.apply(payment, log);
            if let Some(party) = books.overflow.take() {
                let holder = match party {
                    Party::Agent(agent) => format!("agent {} ({})", agent.0, personas[agent].name),
                    Party::Account(account) => {
                        format!("the account `{}`", catalog.0.accounts.as_ref().map_or("", |names| &names[account.index()]))
                    }
                };
                log.broken_rule.get_or_insert(format!(
                    "at tick {}, a payment would take {holder} past the limit on money, which is {} \
                     either way; count money in larger units",
                    log.tick, MONEY_LIMIT.0
                ));
            }
        });
    }
}

/// All the balances and debts.
struct Books<'a> {
    wallets: ColumnMut<'a, Wallet>,
    accounts: &'a mut [Money],
    /// The holder of a balance or a debt that would have passed [`MONEY_LIMIT`].
    overflow: Option<Party>,
}

impl Books<'_> {
    #[inline]
    fn apply(&mut self, payment: Payment, log: &mut TickLog) {
        match payment {
            Payment::Pay(transfer) => drop(self.pay(transfer, log)),
            // A player may pick themselves, and an effect may concern someone who has just gone.
            Payment::Lend([a, b], ..)
            | Payment::Repay([a, b], ..)
            | Payment::Forgive([a, b], _)
                if a == b || [a, b].iter().any(|&agent| self.wallets.roster.is_gone(agent)) => {}
            Payment::Lend(pair, amount, cause) => self.lend(pair, amount, cause, log),
            Payment::Repay(pair, amount, cause) => self.repay(pair, amount, cause, log),
            Payment::Forgive([lender, borrower], cause) => {
                let wallet = &mut self.wallets[borrower];
                let debt = wallet.debt_index(lender).map(|at| wallet.debts.remove(at));
                log.events.extend(debt.map(|debt| written_off(debt, borrower, cause.decision)));
            }
        }
    }

    fn balance(&mut self, party: Party) -> &mut i64 {
        match party {
            Party::Agent(agent) => &mut self.wallets[agent].money.0,
            Party::Account(account) => &mut self.accounts[account.index()].0,
        }
    }

    /// Moves the amount, or as much of it as an agent who pays has. Returns the amount moved.
    fn pay(&mut self, transfer: Transfer, log: &mut TickLog) -> Money {
        let Transfer { from, to, amount, .. } = transfer;
        let is_gone =
            |party: Party| party.agent().is_some_and(|agent| self.wallets.roster.is_gone(agent));
        if from == to || is_gone(from) || is_gone(to) {
            return Money(0);
        }
        let funds = if let Party::Agent(_) = from { *self.balance(from) } else { i64::MAX };
        let amount = Money(amount.0.min(funds).max(0));
        let mut changes = [(from, -amount.0), (to, amount.0)].into_iter();
        if let Some((party, _)) =
            changes.find(|&(party, change)| (*self.balance(party) + change).abs() > MONEY_LIMIT.0)
        {
            self.overflow = Some(party);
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

    fn lend(
        &mut self,
        pair @ [lender, borrower]: [AgentId; 2],
        amount: Money,
        cause: Cause,
        log: &mut TickLog,
    ) {
        let debt_index = self.wallets[borrower].debt_index(lender);
        if debt_index.is_none() && self.wallets[borrower].debts.len() == MAX_DEBTS {
            return;
        }
        let lent = self.pay_agent(pair, amount, cause, log);
        let debts = &mut self.wallets[borrower].debts;
        match debt_index {
            Some(at) if debts[at].owed.0 + lent > MONEY_LIMIT.0 => {
                self.overflow = Some(Party::Agent(borrower))
            }
            Some(at) => debts[at].owed.0 += lent,
            None if lent > 0 => debts.push(Debt { lender, owed: Money(lent), since: log.tick }),
            None => {}
        }
    }

    fn repay(
        &mut self,
        pair @ [borrower, lender]: [AgentId; 2],
        amount: Money,
        cause: Cause,
        log: &mut TickLog,
    ) {
        if let Some(at) = self.wallets[borrower].debt_index(lender) {
            let owed = self.wallets[borrower].debts[at].owed;
            let paid = self.pay_agent(pair, amount.min(owed), cause, log);
            let debts = &mut self.wallets[borrower].debts;
            debts[at].owed.0 -= paid;
            debts.retain(|debt| debt.owed.0 > 0);
        }
    }
}

fn written_off(debt: Debt, borrower: AgentId, decision: Option<DecisionId>) -> Event {
    let amount = Some(debt.owed.0 as f64);
    Event {
        amount,
        ..Event::between(EngineEvent::WrittenOff.into(), debt.lender, borrower, decision)
    }
}

/// Writes off every debt that someone who has gone owes or is owed.
pub(super) fn write_off_debts(mut departed: On<AgentsDeparted>, mut wallets: AgentsMut<Wallet>) {
    let ColumnMut { values, roster } = wallets.column();
    for (wallet, &borrower) in
        values.iter_mut().zip(roster.by_row()).filter(|(wallet, _)| !wallet.debts.is_empty())
    {
        let ended = wallet
            .debts
            .extract_if(.., |debt| roster.is_gone(borrower) || roster.is_gone(debt.lender));
        departed.events.extend(ended.map(|debt| (borrower, written_off(debt, borrower, None))));
    }
}

impl AgentComponent for Wallet {}

impl Saved for Wallet {
    const SECTION: &str = "wallets";
    /// The money, and each debt's lender, amount and first tick.
    type Stored = (i64, Vec<(u32, i64, u32)>);

    fn store(&self) -> Self::Stored {
        (
            self.money.0,
            self.debts.iter().map(|debt| (debt.lender.0, debt.owed.0, debt.since)).collect(),
        )
    }

    fn load((money, debts): Self::Stored) -> Self {
        let live =
            |(lender, owed, since)| Debt { lender: AgentId(lender), owed: Money(owed), since };
        Self { money: Money(money), debts: debts.into_iter().map(live).collect() }
    }
}

impl Saved for Accounts {
    const SECTION: &str = "accounts";
    type Stored = Vec<i64>;

    fn store(&self) -> Self::Stored {
        self.0.iter().map(|balance| balance.0).collect()
    }

    fn load(balances: Self::Stored) -> Self {
        Self(balances.into_iter().map(Money).collect())
    }
}
