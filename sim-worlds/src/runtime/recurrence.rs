//! The ticks in which a block runs, as its `every` and `on` keys say.

use bevy_ecs::system::Res;
use sim_core::Clock;

use crate::compile::Compiler;
use crate::config::Count;

#[derive(Clone, Copy)]
pub(crate) struct Recurrence {
    every: u32,
    /// The remainder of the tick, divided by `every`, at which the block runs.
    on: u32,
}

impl Recurrence {
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        every: &Option<Count>,
        on: &Option<Count>,
    ) -> Self {
        let every = compiler.count_or(every, 1, 1..=u32::MAX);
        Self { every, on: compiler.count_or(on, every, 1..=every) % every }
    }

    /// Returns the recurrence of a block that runs in the ticks that are multiples of `every`.
    pub(crate) fn multiples_of(every: u32) -> Self {
        Self { every, on: 0 }
    }

    /// Returns the run condition for the block's systems.
    pub(crate) fn is_due(self) -> impl Fn(Res<'_, Clock>) -> bool {
        move |clock| clock.tick % self.every == self.on
    }
}
