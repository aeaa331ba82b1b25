//! Evaluates expressions over many agents: in parallel, with separate random draws for each agent,
//! and in a fair order.

use std::ops::RangeInclusive;

use rand::RngExt;
use sim_core::{AgentId, Change, Outcome, RngDomain, RngKey, RngStream, SocietyView, Tick};

use super::parallel::{Chunks, parallel_collect};
use crate::expr::{EvalError, Expr, Scope};

/// A view of the society at one tick, with the random key of one domain. Scopes are made from it.
#[derive(Clone, Copy)]
pub(crate) struct EvalContext<'a> {
    pub(crate) society: SocietyView<'a>,
    pub(crate) tick: u32,
    pub(crate) rng_key: RngKey,
}

impl<'a> EvalContext<'a> {
    pub(crate) fn new(tick: &'a Tick<'_>, domain: RngDomain) -> Self {
        Self { society: tick.society().view(), tick: tick.now(), rng_key: tick.rng_key(domain) }
    }

    /// Returns the same context with the random draws of another round.
    pub(crate) fn round(self, round: u32) -> Self {
        Self { rng_key: self.rng_key.round(round), ..self }
    }

    pub(crate) fn scope(&self, agent: AgentId) -> Scope<'_> {
        Scope::new(&self.society, self.tick, self.rng_key, agent)
    }

    /// Returns the scope of the agent who made a choice, with any other person that it concerned.
    pub(crate) fn scope_of(&self, outcome: &Outcome) -> Scope<'_> {
        outcome.other.into_iter().fold(self.scope(outcome.agent), Scope::with)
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

    /// Returns the living agents for whom a condition holds, in order of id.
    pub(crate) fn agents_where(&self, when: &Expr) -> Result<Vec<AgentId>, EvalError> {
        let agents = self.for_everyone(|scope, out| {
            out.extend(when.holds(scope)?.then_some(scope.me));
            Ok(())
        });
        agents.map(Chunks::into_vec)
    }

    /// Runs `work` in parallel with the scope of each of these agents.
    pub(crate) fn for_each<T: Send>(
        &self,
        agents: &[AgentId],
        work: impl Fn(&mut Scope<'_>, &mut Vec<T>) -> Result<(), EvalError> + Sync,
    ) -> Result<Chunks<T>, EvalError> {
        parallel_collect(agents.len(), |index, out| work(&mut self.scope(agents[index]), out))
    }

    /// Evaluates an expression for each of these agents.
    pub(crate) fn values(&self, agents: &[AgentId], expr: &Expr) -> Result<Vec<f64>, EvalError> {
        self.for_each(agents, |scope, out| expr.value(scope).map(|value| out.push(value)))
            .map(Chunks::into_vec)
    }

    /// Runs `work` in parallel with the scope of each living agent.
    pub(crate) fn for_everyone<T: Send>(
        &self,
        work: impl Fn(&mut Scope<'_>, &mut Vec<T>) -> Result<(), EvalError> + Sync,
    ) -> Result<Chunks<T>, EvalError> {
        self.for_each(self.society.living(), work)
    }

    /// Orders contested changes by a seeded random priority for each actor, so that a low id does
    /// not win the competition for a partner or for money. Each consequence must start with its
    /// event.
    pub(crate) fn in_fair_order(
        &self,
        is_contested: bool,
        changes: Chunks<Change>,
    ) -> Chunks<Change> {
        if !is_contested {
            return changes;
        }
        let draws = Self { rng_key: self.rng_key.round(u32::MAX), ..*self };
        let mut priority = 0u64;
        let entry = |change| {
            if let Change::Event(event) = &change {
                priority = draws.stream(event.actor).random();
            }
            (priority, change)
        };
        let mut entries: Vec<_> = changes.into_iter().map(entry).collect();
        entries.sort_by_key(|&(priority, _)| priority);
        Chunks(vec![entries.into_iter().map(|(_, change)| change).collect()])
    }

    /// Orders contested `items` by a seeded random priority for each agent. It serves effects that
    /// have no event, and so cannot use [`in_fair_order`](Self::in_fair_order).
    pub(crate) fn sort_fairly<T>(
        &self,
        is_contested: bool,
        items: &mut [T],
        agent: fn(&T) -> AgentId,
    ) {
        if is_contested {
            let draws = self.round(u32::MAX);
            items.sort_by_cached_key(|item| draws.stream(agent(item)).random::<u64>());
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
        // Adding zero turns -0 into 0, so that the two sort as equal.
        let entry = |(value, &agent)| (value + 0.0, draws.stream(agent).random::<u64>(), agent);
        let mut entries: Vec<(f64, _, _)> =
            self.values(agents, by)?.into_iter().zip(agents).map(entry).collect();
        entries.sort_by(|(a, a_draw, _), (b, b_draw, _)| b.total_cmp(a).then(a_draw.cmp(b_draw)));
        Ok(entries.into_iter().map(|(_, _, agent)| agent).collect())
    }
}
