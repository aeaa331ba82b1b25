//! Turns compiled effects, such as `energy -= 10` or `remember('quarrelled')`, into changes.

use std::sync::Arc;

use rand::RngExt;
use sim_core::{
    AccountId, AttributeId, Cause, Change, Changes, Edit, Feeling, Memory, MemoryDetail,
    MemoryKindId, Money, PlaceId, SlotOwner, StatId, StockId,
};
use smallvec::SmallVec;

use super::field::{Verb, VerbArguments, VerbCall};
use super::lanes::Lanes;
use super::place::{PlaceField, PlaceRef};
use super::scope::{EvalError, Scope};
use super::variable::Variable;
use super::{Expr, ExprNode};
use crate::space::{Anchor, Destination, Map, Movement, PlaceStatEdit};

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
    /// Goes to a place, or makes it an anchor.
    Move {
        anchor: Anchor,
        target: MoveTarget,
        is_contested: bool,
    },
    /// Uses a plugin's verb, with any account and any sum of money that it takes.
    Verb(&'static Verb, AccountId, Option<Expr>),
}

#[derive(Clone, Copy)]
pub(super) enum MoveTarget {
    Place(PlaceRef),
    /// Any place of this kind or name that has room.
    Any(u32),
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
    PlaceStat(PlaceRef, u16),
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
            EffectAction::Assign(EffectTarget::Stock(_) | EffectTarget::PlaceStat(..), ..)
            | EffectAction::Take(..) => true,
            EffectAction::Move { is_contested, .. } => is_contested,
            EffectAction::Verb(verb, ..) => {
                verb.needs_other
                    || verb.arguments == VerbArguments::SumToAccount && self.applies_to_other()
            }
            _ => false,
        }
    }

    /// Returns whether the effect unconditionally moves exactly `amount` as money.
    pub(crate) fn always_pays_amount(&self) -> bool {
        let EffectAction::Verb(_, _, Some(sum)) = &self.action else { return false };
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

    /// Returns those of the `lanes` that the effect applies in, with its number in each.
    fn evaluate<const N: usize>(
        &self,
        scope: &mut Scope<'_, N>,
        lanes: Lanes,
    ) -> Result<(Lanes, [f64; N]), EvalError> {
        let mut lanes =
            self.condition.as_ref().map_or(Ok(lanes), |when| when.holds_in(scope, lanes))?;
        let number = match &self.action {
            EffectAction::Tell(kind, credence) => {
                lanes = lanes.filter(|lane| scope.tellable_memory(lane, self.who, *kind).is_some());
                credence
            }
            EffectAction::Persuade(_, weight) => {
                lanes = lanes.filter(|lane| scope.picked != Some(scope.pair(lane, self.who)[1]));
                weight
            }
            EffectAction::Assign(.., number)
            | EffectAction::Take(.., number)
            | EffectAction::Verb(.., Some(number)) => number,
            // The number of a move is a place's id, or the draw that picks one.
            EffectAction::Move { target, .. } => {
                let mut values = [0.0; N];
                match *target {
                    MoveTarget::Place(place) => {
                        scope.read_place(place, PlaceField::Id, lanes, &mut values)
                    }
                    MoveTarget::Any(_) => {
                        scope.draw(lanes, |lane, draws| values[lane] = draws.random())
                    }
                }
                return Ok((lanes.filter(|lane| !values[lane].is_nan()), values));
            }
            _ => return Ok((lanes, [0.0; N])),
        };
        let mut values = number.values_in(scope, lanes)?;
        if let EffectAction::Verb(..) = self.action {
            for lane in lanes.iter() {
                values[lane] = values[lane].round();
                if !(0.0..=MAX_PAYMENT).contains(&values[lane]) {
                    let problem = format!("a payment of {} is not from 0 to 1e12", values[lane]);
                    return Err(scope.error_in(lane, &number.place, &problem));
                }
            }
        } else if let EffectAction::Take(..) = self.action
            && let Some(lane) = lanes.iter().find(|&lane| values[lane] < 0.0)
        {
            return Err(scope.error_in(lane, &number.place, "a negative amount cannot be taken"));
        }
        Ok((lanes, values))
    }

    /// Pushes the change in one lane, whose number is `value`.
    #[inline(always)]
    fn push<const N: usize>(
        &self,
        scope: &Scope<'_, N>,
        lane: usize,
        value: f64,
        cause: Cause,
        quote: Option<&Arc<str>>,
        out: &mut Changes,
    ) {
        if let EffectAction::Assign(EffectTarget::Stat(stat), assignment, _) = self.action {
            out.edit_stat(scope.people(self.who)[lane], stat, assignment.edit(value));
        } else {
            self.push_any(scope, lane, value, cause, quote, out);
        }
    }

    #[inline(never)]
    fn push_any<const N: usize>(
        &self,
        scope: &Scope<'_, N>,
        lane: usize,
        value: f64,
        cause: Cause,
        quote: Option<&Arc<str>>,
        out: &mut Changes,
    ) {
        let [agent, other] = scope.pair(lane, self.who);
        let about = scope.other_in(lane).map(|_| other);
        let memory = |kind, about, quote: Option<&Arc<str>>, hearsay| {
            Memory::new(
                scope.tick,
                kind,
                about,
                MemoryDetail { quote: quote.cloned(), hearsay, ..MemoryDetail::default() },
            )
        };
        match self.action {
            EffectAction::Assign(target, assignment, _) => {
                let edit = assignment.edit(value);
                match target {
                    EffectTarget::Stat(stat) => out.push(Change::Stat { agent, stat, edit }),
                    EffectTarget::Stock(stock) => out.push(Change::Stock { stock, edit }),
                    EffectTarget::Attribute(attribute) => {
                        out.push(Change::Attribute { agent, attribute, edit })
                    }
                    EffectTarget::PlaceStat(place, stat) => {
                        let place = scope.resolve(&Map::new(scope.society), place, lane);
                        place
                            .into_iter()
                            .for_each(|place| out.act(PlaceStatEdit(place, stat, edit)));
                    }
                    EffectTarget::Tie(feeling) => out.push(Change::Feel {
                        agent,
                        other,
                        feeling,
                        edit,
                        cause: cause.decision,
                    }),
                }
            }
            EffectAction::Take(stat, stock, _) => {
                out.push(Change::Take { agent, stat, stock, amount: value })
            }
            EffectAction::Remember(kind) => {
                out.push(Change::Remember { agent, memory: memory(kind, about, quote, None) })
            }
            EffectAction::Forget(kind) => out.push(Change::Forget { agent, kind, about }),
            EffectAction::Tell(kind, _) => {
                let told_as = scope.society.catalog.memories[kind.index()].told_as;
                if let Some((original, kind)) =
                    scope.tellable_memory(lane, self.who, kind).zip(told_as)
                {
                    let hearsay =
                        Some((agent, original.certainty() * value.clamp(0.0, 1.0) as f32));
                    // If the memory is about nobody else, the listener's copy is about the teller.
                    let memory =
                        memory(kind, original.about.or(Some(agent)), original.quote(), hearsay);
                    out.push(Change::Remember { agent: other, memory });
                }
            }
            EffectAction::Persuade(kind, _) => {
                let hearsay = Some((agent, value.clamp(0.0, 1.0) as f32));
                out.push(Change::Persuade {
                    agent: other,
                    memory: memory(kind, scope.picked, quote, hearsay),
                });
            }
            EffectAction::Move { anchor, target, .. } => {
                let to = match target {
                    MoveTarget::Place(_) => Destination::Place(PlaceId(value as u32)),
                    MoveTarget::Any(name) => Destination::Any(name, value),
                };
                out.act(Movement { agent, anchor, to, cause });
            }
            EffectAction::Untie => out.push(Change::EndTie { agent, other, cause: cause.decision }),
            EffectAction::Verb(verb, account, _) => {
                (verb.act)(
                    VerbCall { actor: agent, other, account, amount: Money(value as i64), cause },
                    out,
                );
            }
        }
    }
}

impl Assignment {
    #[inline]
    fn edit(self, value: f64) -> Edit {
        match self {
            Self::Add => Edit::Add(value),
            Self::Subtract => Edit::Add(-value),
            Self::Set => Edit::Set(value),
        }
    }
}

/// The numbers of a batch's effects. Effects are evaluated for a whole batch, but one agent's
/// changes all come before the next agent's, so the numbers wait here in between. Each lane may have
/// a list of effects of its own.
pub(crate) struct EffectValues<const N: usize> {
    /// For each position in a list, the lanes whose effect there applies, and their numbers.
    positions: SmallVec<[(Lanes, [f64; N]); 6]>,
    /// The number of the changes that are to stats.
    pub(crate) stat_count: usize,
}

impl<const N: usize> EffectValues<N> {
    #[inline]
    pub(crate) fn new() -> Self {
        Self { positions: SmallVec::new(), stat_count: 0 }
    }

    /// Evaluates the `effects` of these `lanes`.
    pub(crate) fn evaluate(
        &mut self,
        effects: &[Effect],
        scope: &mut Scope<'_, N>,
        lanes: Lanes,
    ) -> Result<(), EvalError> {
        for (position, effect) in effects.iter().enumerate() {
            let (lanes, values) = effect.evaluate(scope, lanes)?;
            if let EffectAction::Assign(EffectTarget::Stat(_), ..) = effect.action {
                self.stat_count += lanes.len();
            }
            match self.positions.get_mut(position) {
                Some((applying, known)) => {
                    *applying |= lanes;
                    lanes.iter().for_each(|lane| known[lane] = values[lane]);
                }
                None => self.positions.push((lanes, values)),
            }
        }
        Ok(())
    }

    /// Pushes the changes of the first `count` lanes one effect at a time, which is faster than one
    /// lane at a time. That is the same only if each lane edits nothing but the stats of an agent of
    /// its own. Otherwise it pushes nothing, and returns false.
    pub(crate) fn push_by_effect(
        &self,
        effects: &[Effect],
        scope: &Scope<'_, N>,
        count: usize,
        out: &mut Changes,
    ) -> bool {
        let agents = &scope.agents[..count];
        let is_same = self.stat_count == count * effects.len()
            && !effects.iter().any(Effect::applies_to_other)
            && agents.windows(2).fold(true, |all, pair| all & (pair[0] < pair[1]));
        for (effect, (_, values)) in effects.iter().zip(&self.positions).filter(|_| is_same) {
            if let EffectAction::Assign(EffectTarget::Stat(stat), assignment, _) = effect.action {
                let edits = values.iter().map(|&value| assignment.edit(value));
                out.edit_stat_of_all(stat, agents.iter().copied().zip(edits));
            }
        }
        is_same
    }

    /// Pushes the changes of the `effects` that were evaluated for a lane. `quote` is what the model
    /// said, and any memory that an effect forms keeps it.
    #[inline(always)]
    pub(crate) fn push(
        &self,
        effects: &[Effect],
        scope: &Scope<'_, N>,
        lane: usize,
        cause: Cause,
        quote: Option<&Arc<str>>,
        out: &mut Changes,
    ) {
        for (effect, (applying, values)) in effects.iter().zip(&self.positions) {
            if applying.has(lane) {
                effect.push(scope, lane, values[lane], cause, quote, out);
            }
        }
    }
}
