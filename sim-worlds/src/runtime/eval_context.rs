//! Evaluates expressions over many agents: in parallel, with separate random draws for each agent,
//! and in a fair order.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use sim_core::{
    AgentId, Draws, Outcome, PlaceId, RngDomain, RngKey, RngStream, SocietyView, Tick, parallel,
};

use super::parallel::{concat, parallel_collect, parallel_ranges};
use crate::expr::{BATCH, BatchScope, EvalError, Expr, Scope};

/// An agent, with any other person that an expression about it concerns.
pub(crate) type Person = (AgentId, Option<AgentId>);

/// The number of batches that a thread takes at a time, when there are many.
pub(super) const BATCHES_PER_TASK: usize = 4;

/// A view of the society at one tick, with the random key of one domain. Scopes are made from it.
#[derive(Clone, Copy)]
pub(crate) struct EvalContext<'a> {
    pub(crate) society: SocietyView<'a>,
    pub(crate) tick: u32,
    pub(crate) rng_key: RngKey,
}

impl<'a> EvalContext<'a> {
    pub(crate) fn new(tick: &'a Tick<'_>, domain: RngDomain) -> Self {
        Self { society: tick.society(), tick: tick.now(), rng_key: tick.rng_key(domain) }
    }

    /// Returns the same context with the random draws of another round.
    pub(crate) fn round(self, round: u32) -> Self {
        Self { rng_key: self.rng_key.round(round), ..self }
    }

    pub(crate) fn scope(&self, agent: AgentId) -> Scope<'_> {
        Scope::new(&self.society, self.tick, self.rng_key, agent)
    }

    /// Returns a scope for `N` agents at a time, with none in it yet.
    #[inline]
    pub(crate) fn batch<const N: usize>(&self) -> Scope<'_, N> {
        Scope::empty(&self.society, self.tick, self.rng_key)
    }

    /// Returns the scope of the agent who made a choice, with any other person that it concerned.
    pub(crate) fn scope_of(&self, outcome: &Outcome) -> Scope<'_> {
        outcome.other.into_iter().fold(self.scope(outcome.agent), Scope::with).at(outcome.place)
    }

    /// Returns an agent's own random stream, for draws outside any expression.
    pub(crate) fn stream(&self, agent: AgentId) -> RngStream {
        self.rng_key.agent(self.society.key(agent)).stream()
    }

    /// Evaluates an expression that refers to no agent, and checks that it is a whole number in
    /// `range`.
    pub(crate) fn count(&self, expr: &Expr, range: RangeInclusive<u32>) -> Result<u32, EvalError> {
        expr.global_count(&mut self.scope(AgentId(0)), range)
    }

    /// Runs `work` in parallel on batches of `count` people, and returns its outputs in order. It
    /// is given each batch's scope, and the index of the person in its first lane.
    pub(crate) fn in_batches<O: Default + Send>(
        &self,
        count: usize,
        person: impl Fn(usize) -> Person + Sync,
        work: impl Fn(&mut BatchScope<'_>, usize, &mut O) -> Result<(), EvalError> + Sync,
    ) -> Result<Vec<O>, EvalError> {
        parallel_ranges(count, Self::task_size(count), |range, out| {
            let scope = &mut self.batch();
            let people = &mut range.clone().map(&person);
            range.step_by(BATCH).try_for_each(|first| {
                scope.load(people);
                work(scope, first, out)
            })
        })
    }

    /// Returns the number of people that one task takes, out of `count`.
    pub(crate) fn task_size(count: usize) -> usize {
        BATCH * (count / (16 * BATCH)).clamp(1, BATCHES_PER_TASK)
    }

    /// Runs `work` in parallel on batches of these agents, and returns its outputs in order.
    pub(crate) fn for_batches<O: Default + Send>(
        &self,
        agents: &[AgentId],
        work: impl Fn(&mut BatchScope<'_>, &mut O) -> Result<(), EvalError> + Sync,
    ) -> Result<Vec<O>, EvalError> {
        self.in_batches(
            agents.len(),
            |index| (agents[index], None),
            |scope, _, out| work(scope, out),
        )
    }

    /// Returns the living agents for whom a condition holds, in order of id.
    pub(crate) fn agents_where(&self, when: &Expr) -> Result<Vec<AgentId>, EvalError> {
        let agents = self.for_batches(self.society.living(), |scope, out: &mut Vec<_>| {
            out.extend(when.holds_in(scope, scope.lanes)?.iter().map(|lane| scope.agents[lane]));
            Ok(())
        });
        agents.map(concat)
    }

    /// Evaluates an expression for each of these agents.
    pub(crate) fn values(&self, agents: &[AgentId], expr: &Expr) -> Result<Vec<f64>, EvalError> {
        let values = self.for_batches(agents, |scope, out: &mut Vec<_>| {
            out.extend(&expr.values_in(scope, scope.lanes)?[..scope.lanes.len()]);
            Ok(())
        });
        values.map(concat)
    }

    /// Evaluates an expression that is about no agent for each of these places.
    pub(crate) fn place_values(
        &self,
        places: &[PlaceId],
        expr: &Expr,
    ) -> Result<Vec<f64>, EvalError> {
        if let Some(value) = expr.as_constant() {
            return Ok(vec![value; places.len()]);
        }
        let values = parallel_ranges(
            places.len(),
            Self::task_size(places.len()),
            |range, out: &mut Vec<_>| {
                let scope = &mut self.batch::<BATCH>();
                places[range].chunks(BATCH).try_for_each(|batch| {
                    scope.load_places(batch);
                    out.extend(&expr.values_in(scope, scope.lanes)?[..batch.len()]);
                    Ok(())
                })
            },
        );
        values.map(concat)
    }

    /// Runs `work` in parallel with the scope of each of these agents, and returns all that it pushes.
    pub(crate) fn for_each<T: Send>(
        &self,
        agents: &[AgentId],
        work: impl Fn(&mut Scope<'_>, &mut Vec<T>) -> Result<(), EvalError> + Sync,
    ) -> Result<Vec<T>, EvalError> {
        parallel_collect(agents.len(), |index, out| work(&mut self.scope(agents[index]), out))
    }

    /// Returns the first whole number in the random stream of each item's agent.
    pub(crate) fn priorities<T: Sync>(
        &self,
        items: &[T],
        agent: impl Fn(&T) -> AgentId + Sync,
    ) -> Vec<u64> {
        let key = |item| self.rng_key.agent(self.society.key(agent(item)));
        concat(parallel::map_ranges(items.len(), 256, |range| {
            Draws::first_of(items[range].iter().map(key))
        }))
    }

    /// Returns the order in which to apply the effects of these `items`. If those are contested, it
    /// is by a seeded random priority for each agent, so that a low id does not win the competition
    /// for a partner or for money.
    pub(crate) fn fair_order<T: Sync>(
        &self,
        is_contested: bool,
        items: &[T],
        agent: impl Fn(&T) -> AgentId + Sync,
    ) -> Vec<usize> {
        if !is_contested {
            return (0..items.len()).collect();
        }
        let mut entries: Vec<_> =
            self.round(u32::MAX).priorities(items, agent).into_iter().zip(0..).collect();
        parallel::sort_distinct(&mut entries);
        entries.into_iter().map(|(_, index)| index).collect()
    }

    /// Puts items into their [`fair_order`](Self::fair_order).
    pub(crate) fn sort_fairly<T: Copy + Sync>(
        &self,
        is_contested: bool,
        items: &mut Vec<T>,
        agent: impl Fn(&T) -> AgentId + Sync,
    ) {
        if is_contested {
            *items =
                self.fair_order(true, items, agent).into_iter().map(|index| items[index]).collect();
        }
    }

    /// Sorts agents by an expression's value, the highest first. Random `draws` order equal
    /// values.
    pub(crate) fn ranked(
        &self,
        agents: &[AgentId],
        by: &Expr,
        draws: &Self,
    ) -> Result<Vec<AgentId>, EvalError> {
        let values = self.values(agents, by)?.into_iter().map(|value| Reverse(sort_key(value)));
        let mut entries: Vec<_> =
            values.zip(draws.priorities(agents, |&agent| agent)).zip(0..).collect();
        parallel::sort_distinct(&mut entries);
        Ok(entries.into_iter().map(|(_, index): (_, usize)| agents[index]).collect())
    }
}

/// Returns a whole number that sorts as [`f64::total_cmp`] sorts `value`, but for -0, which equals 0.
pub(crate) fn sort_key(value: f64) -> i64 {
    let bits = (value + 0.0).to_bits() as i64;
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}
