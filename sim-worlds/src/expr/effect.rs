//! Turns compiled effects, such as `energy -= 10` or `remember('quarrelled')`, into changes.

use std::sync::Arc;

use sim_core::{
    AccountId, AgentId, AttributeId, Cause, Change, Edit, Feeling, LifeAction, Memory,
    MemoryDetail, MemoryKindId, Money, Party, SlotOwner, StatId, StockId, Transfer,
};

use super::scope::{EvalError, Scope};
use super::variable::Variable;
use super::{Expr, ExprNode};

/// The largest sum of money that one effect can move.
const MAX_PAYMENT: f64 = 1e12;

pub(crate) struct Effect {
    /// The person who acts, or whose stat, tie or memory changes.
    pub(super) who: SlotOwner,
    pub(super) action: EffectAction,
    /// The condition after `if`, without which the effect always applies.
    pub(super) condition: Option<Expr>,
}

pub(super) enum EffectAction {
    Assign(EffectTarget, Assignment, Expr),
    /// Moves an amount from a stock into a stat.
    Take(StatId, StockId, Expr),
    Remember(MemoryKindId),
    Forget(MemoryKindId),
    /// Passes a memory on. The expression is the share of the teller's certainty that the listener
    /// gets.
    Tell(MemoryKindId, Expr),
    /// Strengthens the listener's belief about the picked person. The expression is the share of
    /// the listener's doubt that is removed.
    Persuade(MemoryKindId, Expr),
    Untie,
    Earn(AccountId, Expr),
    Spend(AccountId, Expr),
    Pay(Expr),
    /// Lends or repays a sum of money.
    Owing(fn(Money) -> LifeAction, Expr),
    /// Takes a life action that involves both people, such as marrying.
    Together(LifeAction),
    /// Takes a life action that involves one person, such as quitting a job.
    Alone(LifeAction),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Assignment {
    Add,
    Subtract,
    Set,
}

#[derive(Clone, Copy)]
pub(super) enum EffectTarget {
    Stat(StatId),
    Stock(StockId),
    Attribute(AttributeId),
    Tie(Feeling),
}

impl Effect {
    /// Returns the kind of memory that a `remember` effect forms.
    pub(crate) fn remembered(&self) -> Option<MemoryKindId> {
        if let EffectAction::Remember(kind) = self.action { Some(kind) } else { None }
    }

    /// Returns the kind of memory that a `tell` effect passes on.
    pub(crate) fn told(&self) -> Option<MemoryKindId> {
        if let EffectAction::Tell(kind, _) = self.action { Some(kind) } else { None }
    }

    /// Returns the kind of belief that a `persuade` effect forms.
    pub(crate) fn persuaded(&self) -> Option<MemoryKindId> {
        if let EffectAction::Persuade(kind, _) = self.action { Some(kind) } else { None }
    }

    pub(crate) fn applies_to_other(&self) -> bool {
        self.who == SlotOwner::Other
    }

    pub(crate) fn changes_own_stat(&self) -> bool {
        !self.applies_to_other()
            && matches!(
                self.action,
                EffectAction::Assign(EffectTarget::Stat(_), ..) | EffectAction::Take(..)
            )
    }

    /// Returns whether one agent's effect may succeed only because it is applied before another
    /// agent's.
    pub(crate) fn is_contested(&self) -> bool {
        match self.action {
            EffectAction::Spend(..) => self.applies_to_other(),
            EffectAction::Assign(EffectTarget::Stock(_), ..) | EffectAction::Take(..) => true,
            EffectAction::Pay(_) | EffectAction::Owing(..) | EffectAction::Together(_) => true,
            _ => false,
        }
    }

    /// Returns whether the effect unconditionally moves exactly `amount` as money.
    pub(crate) fn always_pays_amount(&self) -> bool {
        let (EffectAction::Earn(_, sum)
        | EffectAction::Spend(_, sum)
        | EffectAction::Pay(sum)
        | EffectAction::Owing(_, sum)) = &self.action
        else {
            return false;
        };
        self.condition.is_none() && matches!(*sum.node, ExprNode::Variable(Variable::Amount))
    }

    /// Returns the attribute that the effect assigns to, if any.
    pub(crate) fn attribute(&self) -> Option<AttributeId> {
        if let EffectAction::Assign(EffectTarget::Attribute(id), ..) = self.action {
            Some(id)
        } else {
            None
        }
    }

    /// Pushes the effect's change, if its condition holds. `quote` is what the model said, and any
    /// memory that the effect forms keeps it.
    #[inline(always)]
    pub(crate) fn change(
        &self,
        scope: &mut Scope<'_>,
        cause: Cause,
        quote: Option<&Arc<str>>,
        out: &mut Vec<Change>,
    ) -> Result<(), EvalError> {
        if let Some(condition) = &self.condition
            && !condition.holds(scope)?
        {
            return Ok(());
        }
        let agent = scope.who(self.who);
        let about = if self.who == SlotOwner::Me { scope.other } else { Some(scope.me) };
        let EffectAction::Assign(target, assignment, value) = &self.action else {
            out.extend(self.action_change(scope, about, cause, quote)?);
            return Ok(());
        };
        let value = value.value(scope)?;
        let cause = cause.decision;
        let edit = match assignment {
            Assignment::Add => Edit::Add(value),
            Assignment::Subtract => Edit::Add(-value),
            Assignment::Set => Edit::Set(value),
        };
        match (*target, about) {
            (EffectTarget::Stat(stat), _) => push(out, || Change::Stat { agent, stat, edit }),
            (EffectTarget::Stock(stock), _) => out.push(Change::Stock { stock, edit }),
            (EffectTarget::Attribute(attribute), _) => {
                out.push(Change::Attribute { agent, attribute, edit })
            }
            (EffectTarget::Tie(feeling), Some(other)) => {
                push(out, || Change::Feel { agent, other, feeling, edit, cause });
            }
            (EffectTarget::Tie(_), None) => {}
        }
        Ok(())
    }

    /// Returns the change of any action other than an assignment.
    #[inline(never)]
    fn action_change(
        &self,
        scope: &mut Scope<'_>,
        about: Option<AgentId>,
        cause: Cause,
        quote: Option<&Arc<str>>,
    ) -> Result<Option<Change>, EvalError> {
        let pair @ [agent, other] = scope.pair(self.who);
        let pay = |from, to, amount| Change::Pay(Transfer { from, to, amount, cause });
        let me = Party::Agent(agent);
        Ok(Some(match self.action {
            EffectAction::Assign(..) => return Ok(None),
            EffectAction::Take(stat, stock, ref amount) => match amount.value(scope)? {
                amount @ 0.0.. => Change::Take { agent, stat, stock, amount },
                _ => return Err(scope.error_at(&amount.place, "a negative amount cannot be taken")),
            },
            EffectAction::Remember(kind) => {
                let detail = MemoryDetail { quote: quote.cloned(), ..MemoryDetail::default() };
                Change::Remember { agent, memory: Memory::new(scope.tick, kind, about, detail) }
            }
            EffectAction::Forget(kind) => Change::Forget { agent, kind, about },
            EffectAction::Tell(kind, ref credence) => {
                let told_as = scope.society.catalog.memories[kind.index()].told_as;
                let Some((original, kind)) = scope.tellable_memory(self.who, kind).zip(told_as)
                else {
                    return Ok(None);
                };
                let certainty =
                    original.certainty() * credence.value(scope)?.clamp(0.0, 1.0) as f32;
                let quote = original.quote().cloned();
                let hearsay = Some((agent, certainty));
                let detail = MemoryDetail { quote, hearsay, ..MemoryDetail::default() };
                // If the memory is about nobody else, the listener's copy is about the teller.
                let memory = Memory::new(scope.tick, kind, original.about.or(Some(agent)), detail);
                Change::Remember { agent: other, memory }
            }
            EffectAction::Persuade(..) if scope.picked == Some(other) => return Ok(None),
            EffectAction::Persuade(kind, ref weight) => {
                let hearsay = Some((agent, weight.value(scope)?.clamp(0.0, 1.0) as f32));
                let detail =
                    MemoryDetail { quote: quote.cloned(), hearsay, ..MemoryDetail::default() };
                let memory = Memory::new(scope.tick, kind, scope.picked, detail);
                Change::Persuade { agent: other, memory }
            }
            EffectAction::Untie => Change::EndTie { agent, other, cause: cause.decision },
            EffectAction::Earn(from, ref amount) => {
                pay(Party::Account(from), me, amount.money(scope)?)
            }
            EffectAction::Spend(to, ref amount) => {
                pay(me, Party::Account(to), amount.money(scope)?)
            }
            EffectAction::Pay(ref amount) => pay(me, Party::Agent(other), amount.money(scope)?),
            EffectAction::Owing(action, ref amount) => {
                Change::LifeAction { pair, action: action(amount.money(scope)?), cause }
            }
            EffectAction::Together(action) => Change::LifeAction { pair, action, cause },
            EffectAction::Alone(action) => Change::LifeAction { pair: [agent; 2], action, cause },
        }))
    }
}

impl Expr {
    /// Evaluates the expression as a sum of money, rounded to a whole number.
    fn money(&self, scope: &mut Scope<'_>) -> Result<Money, EvalError> {
        match self.value(scope)?.round() {
            amount @ 0.0..=MAX_PAYMENT => Ok(Money(amount as i64)),
            amount => Err(scope
                .error_at(&self.place, &format!("a payment of {amount} is not from 0 to 1e12"))),
        }
    }
}

/// Builds a change directly in the vector. `Vec::push` builds it on the stack and copies it, which
/// stalls the processor for longer than most effects take.
#[inline]
pub(crate) fn push(out: &mut Vec<Change>, change: impl FnOnce() -> Change) {
    out.extend(std::iter::once_with(change));
}
