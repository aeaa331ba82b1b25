//! The general blocks that a world is made of. Each compiles its part of the file, and most are a
//! [`Mechanism`](sim_core::Mechanism).

pub(crate) mod choice;
mod consequence;
mod conversation;
pub(crate) mod cues;
pub(crate) mod encounter;
pub(crate) mod events;
pub(crate) mod expect;
pub(crate) mod measures;
pub(crate) mod memory;
pub(crate) mod network;
pub(crate) mod population;
mod question;
mod roster;
pub(crate) mod stats;

use rayon::prelude::*;
use sim_core::{Dice, Society};

use crate::expr::{Fault, Scope};

/// The items that one parallel task takes.
const CHUNK: usize = 128;

/// Runs `work` for each index below `count`, in parallel, and joins what it pushes in order. Of
/// several faults it returns the first, whichever thread met it.
fn gather<T: Send>(
    count: usize,
    work: impl Fn(usize, &mut Vec<T>) -> Result<(), Fault> + Sync,
) -> Result<Vec<T>, Fault> {
    let chunks = (0..count.div_ceil(CHUNK)).into_par_iter().map(|chunk| {
        let mut out = Vec::new();
        let mut indices = chunk * CHUNK..count.min((chunk + 1) * CHUNK);
        indices.try_for_each(|index| work(index, &mut out)).map(|()| out)
    });
    let chunks: Vec<Vec<T>> = chunks.collect::<Vec<_>>().into_iter().collect::<Result<_, _>>()?;
    let mut all = Vec::with_capacity(chunks.iter().map(Vec::len).sum());
    chunks.into_iter().for_each(|chunk| all.extend(chunk));
    Ok(all)
}

/// A society at a moment, with the dice of one purpose: what scopes are made from.
#[derive(Clone, Copy)]
struct Moment<'a> {
    society: &'a Society,
    tick: u32,
    dice: Dice,
}

impl<'a> Moment<'a> {
    fn of(tick: &'a sim_core::Tick<'_>, purpose: sim_core::Purpose) -> Self {
        Self { society: tick.society(), tick: tick.now(), dice: tick.dice(purpose) }
    }

    fn scope(self, agent: sim_core::AgentId) -> Scope<'a> {
        Scope::new(self.society, self.tick, self.dice, self.society.agent(agent))
    }

    /// [`gather`] over every agent.
    fn for_everyone<T: Send>(
        self,
        work: impl Fn(&mut Scope<'a>, &mut Vec<T>) -> Result<(), Fault> + Sync,
    ) -> Result<Vec<T>, Fault> {
        gather(self.society.population(), |index, out| work(&mut self.scope(index.into()), out))
    }
}
