//! How a block works over many agents: in parallel, with their own dice, and in a fair order.

use rand::RngExt;
use rayon::prelude::*;
use sim_core::{AgentId, Change, Edit, RngKey, RngStream, SocietyView, StatId};

use crate::expr::Expr;
use crate::expr::eval::{Fault, Scope};

/// The items that one parallel task takes.
const CHUNK: usize = 128;

/// What parallel tasks made, in order. It is copied together only where a list is needed.
pub(crate) struct Pieces<T>(pub(super) Vec<Vec<T>>);

impl<T> Pieces<T> {
    pub(super) fn joined(self) -> Vec<T> {
        let mut all = Vec::with_capacity(self.0.iter().map(Vec::len).sum());
        self.0.into_iter().for_each(|piece| all.extend(piece));
        all
    }
}

impl<T> IntoIterator for Pieces<T> {
    type Item = T;
    type IntoIter = std::iter::Flatten<std::vec::IntoIter<Vec<T>>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter().flatten()
    }
}

/// Runs `work` for each index below `count`, in parallel, and keeps what it pushes in order. Of
/// several faults it returns the first, whichever thread met it.
pub(super) fn gather<T: Send>(
    count: usize,
    work: impl Fn(usize, &mut Vec<T>) -> Result<(), Fault> + Sync,
) -> Result<Pieces<T>, Fault> {
    // A piece is likely to need the room that its thread's last one did.
    let piece = |room: &mut usize, chunk: usize| {
        let mut out = Vec::with_capacity(*room);
        (chunk * CHUNK..count.min((chunk + 1) * CHUNK)).try_for_each(|at| work(at, &mut out))?;
        *room = out.len() + out.len() / 8;
        Ok(out)
    };
    let pieces: Vec<_> = (0..count.div_ceil(CHUNK)).into_par_iter().map_with(0, piece).collect();
    pieces.into_iter().collect::<Result<_, _>>().map(Pieces)
}

pub(super) fn note(agent: AgentId, stat: StatId, value: f64) -> Change {
    Change::Stat { agent, stat, edit: Edit::Set(value) }
}

/// A society at a moment, with the dice of one purpose: what scopes are made from.
#[derive(Clone, Copy)]
pub(super) struct Moment<'a> {
    pub(super) society: SocietyView<'a>,
    pub(super) tick: u32,
    pub(super) rng_key: RngKey,
}

impl<'a> Moment<'a> {
    pub(super) fn of(tick: &'a sim_core::Tick<'_>, purpose: sim_core::RngDomain) -> Self {
        Self { society: tick.society().view(), tick: tick.now(), rng_key: tick.rng_key(purpose) }
    }

    pub(super) fn round(self, round: u32) -> Self {
        Self { rng_key: self.rng_key.round(round), ..self }
    }

    pub(super) fn scope(&self, agent: AgentId) -> Scope<'_> {
        Scope::new(&self.society, self.tick, self.rng_key, agent)
    }

    /// Of whoever made a choice, with any other person that it concerned.
    pub(super) fn scope_of(&self, outcome: &sim_core::Outcome) -> Scope<'_> {
        outcome.other.into_iter().fold(self.scope(outcome.agent), Scope::with)
    }

    /// An agent's own dice, outside any expression.
    pub(super) fn stream(&self, agent: AgentId) -> RngStream {
        self.rng_key.agent(self.society.key(agent)).stream()
    }

    /// A whole number that is about no agent.
    pub(super) fn count(
        &self,
        expr: &Expr,
        range: std::ops::RangeInclusive<u32>,
    ) -> Result<u32, Fault> {
        expr.shared_count(&mut self.scope(AgentId(0)), range)
    }

    /// Those for whom a condition holds.
    pub(super) fn those(&self, when: &Expr) -> Result<Vec<AgentId>, Fault> {
        let those = self.for_everyone(|scope, out| {
            out.extend(when.holds(scope)?.then_some(scope.me));
            Ok(())
        });
        those.map(Pieces::joined)
    }

    /// [`gather`] over these agents.
    pub(super) fn for_each<T: Send>(
        &self,
        agents: &[AgentId],
        work: impl Fn(&mut Scope<'_>, &mut Vec<T>) -> Result<(), Fault> + Sync,
    ) -> Result<Pieces<T>, Fault> {
        gather(agents.len(), |index, out| work(&mut self.scope(agents[index]), out))
    }

    /// An expression's value for each of these agents.
    pub(super) fn values(&self, agents: &[AgentId], expr: &Expr) -> Result<Vec<f64>, Fault> {
        self.for_each(agents, |scope, out| expr.value(scope).map(|value| out.push(value)))
            .map(Pieces::joined)
    }

    /// [`gather`] over the living.
    pub(super) fn for_everyone<T: Send>(
        &self,
        work: impl Fn(&mut Scope<'_>, &mut Vec<T>) -> Result<(), Fault> + Sync,
    ) -> Result<Pieces<T>, Fault> {
        self.for_each(self.society.living(), work)
    }

    /// Where consequences can compete for a partner or a purse, they are applied by their actors'
    /// seeded priority, and not by id. Each starts with its event.
    pub(super) fn fairly(&self, is_contested: bool, changes: Pieces<Change>) -> Pieces<Change> {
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
        Pieces(vec![entries.into_iter().map(|entry| entry.1).collect()])
    }

    /// The same for effects that have no event: `items` are put in their agents' seeded order.
    pub(super) fn queue<T>(&self, is_contested: bool, items: &mut [T], agent: fn(&T) -> AgentId) {
        if is_contested {
            let lots = self.round(u32::MAX);
            items.sort_by_cached_key(|it| lots.stream(agent(it)).random::<u64>());
        }
    }

    /// These agents by an expression's value, the highest first, and equals by `lots`.
    pub(super) fn ranked(
        &self,
        agents: &[AgentId],
        by: &Expr,
        lots: &Self,
    ) -> Result<Vec<AgentId>, Fault> {
        // Adding zero makes -0 the equal of 0.
        let entry = |(value, &agent)| (value + 0.0, lots.stream(agent).random::<u64>(), agent);
        let mut entries: Vec<(f64, _, _)> =
            self.values(agents, by)?.into_iter().zip(agents).map(entry).collect();
        entries.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        Ok(entries.into_iter().map(|entry| entry.2).collect())
    }
}
