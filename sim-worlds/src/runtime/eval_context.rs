//! How a block works over many agents: in parallel, with their own dice, and in a fair order.

use rand::RngExt;
use sim_core::{AgentId, Change, RngKey, RngStream, SocietyView};

use super::parallel::{Chunks, gather};
use crate::expr::{EvalError, Expr, Scope};

/// A society at a moment, with the dice of one purpose: what scopes are made from.
#[derive(Clone, Copy)]
pub(crate) struct EvalContext<'a> {
    pub(crate) society: SocietyView<'a>,
    pub(crate) tick: u32,
    pub(crate) rng_key: RngKey,
}

impl<'a> EvalContext<'a> {
    pub(crate) fn of(tick: &'a sim_core::Tick<'_>, purpose: sim_core::RngDomain) -> Self {
        Self { society: tick.society().view(), tick: tick.now(), rng_key: tick.rng_key(purpose) }
    }

    pub(crate) fn round(self, round: u32) -> Self {
        Self { rng_key: self.rng_key.round(round), ..self }
    }

    pub(crate) fn scope(&self, agent: AgentId) -> Scope<'_> {
        Scope::new(&self.society, self.tick, self.rng_key, agent)
    }

    /// Of whoever made a choice, with any other person that it concerned.
    pub(crate) fn scope_of(&self, outcome: &sim_core::Outcome) -> Scope<'_> {
        outcome.other.into_iter().fold(self.scope(outcome.agent), Scope::with)
    }

    /// An agent's own dice, outside any expression.
    pub(crate) fn stream(&self, agent: AgentId) -> RngStream {
        self.rng_key.agent(self.society.key(agent)).stream()
    }

    /// A whole number that is about no agent.
    pub(crate) fn count(
        &self,
        expr: &Expr,
        range: std::ops::RangeInclusive<u32>,
    ) -> Result<u32, EvalError> {
        expr.shared_count(&mut self.scope(AgentId(0)), range)
    }

    /// Those for whom a condition holds.
    pub(crate) fn those(&self, when: &Expr) -> Result<Vec<AgentId>, EvalError> {
        let those = self.for_everyone(|scope, out| {
            out.extend(when.holds(scope)?.then_some(scope.me));
            Ok(())
        });
        those.map(Chunks::joined)
    }

    /// [`gather`] over these agents.
    pub(crate) fn for_each<T: Send>(
        &self,
        agents: &[AgentId],
        work: impl Fn(&mut Scope<'_>, &mut Vec<T>) -> Result<(), EvalError> + Sync,
    ) -> Result<Chunks<T>, EvalError> {
        gather(agents.len(), |index, out| work(&mut self.scope(agents[index]), out))
    }

    /// An expression's value for each of these agents.
    pub(crate) fn values(&self, agents: &[AgentId], expr: &Expr) -> Result<Vec<f64>, EvalError> {
        self.for_each(agents, |scope, out| expr.value(scope).map(|value| out.push(value)))
            .map(Chunks::joined)
    }

    /// [`gather`] over the living.
    pub(crate) fn for_everyone<T: Send>(
        &self,
        work: impl Fn(&mut Scope<'_>, &mut Vec<T>) -> Result<(), EvalError> + Sync,
    ) -> Result<Chunks<T>, EvalError> {
        self.for_each(self.society.living(), work)
    }

    /// Where consequences can compete for a partner or a purse, they are applied by their actors'
    /// seeded priority, and not by id. Each starts with its event.
    pub(crate) fn fairly(&self, is_contested: bool, changes: Chunks<Change>) -> Chunks<Change> {
        if !is_contested {
            return changes;
        }
        let (lots, mut priority) = (Self { rng_key: self.rng_key.round(u32::MAX), ..*self }, 0u64);
        let entry = |change| {
            if let Change::Event(event) = &change {
                priority = lots.stream(event.actor).random();
            }
            (priority, change)
        };
        let mut entries: Vec<_> = changes.into_iter().map(entry).collect();
        entries.sort_by_key(|entry| entry.0);
        Chunks(vec![entries.into_iter().map(|entry| entry.1).collect()])
    }

    /// The same for effects that have no event: `items` are put in their agents' seeded order.
    pub(crate) fn queue<T>(&self, is_contested: bool, items: &mut [T], agent: fn(&T) -> AgentId) {
        if is_contested {
            let lots = self.round(u32::MAX);
            items.sort_by_cached_key(|it| lots.stream(agent(it)).random::<u64>());
        }
    }

    /// These agents by an expression's value, the highest first, and equals by `lots`.
    pub(crate) fn ranked(
        &self,
        agents: &[AgentId],
        by: &Expr,
        lots: &Self,
    ) -> Result<Vec<AgentId>, EvalError> {
        // Adding zero makes -0 the equal of 0.
        let entry = |(value, &agent)| (value + 0.0, lots.stream(agent).random::<u64>(), agent);
        let mut entries: Vec<(f64, _, _)> =
            self.values(agents, by)?.into_iter().zip(agents).map(entry).collect();
        entries.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        Ok(entries.into_iter().map(|entry| entry.2).collect())
    }
}
