//! The ticks in which a block runs, as its `every` and `on` keys say.

use crate::compile::Compiler;
use crate::config::Count;

#[derive(Clone, Copy)]
pub(crate) struct Schedule {
    every: u32,
    /// The remainder of the tick, divided by `every`, at which the block runs.
    on: u32,
}

impl Schedule {
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        every: &Option<Count>,
        on: &Option<Count>,
    ) -> Self {
        let every = compiler.count_or(every, 1, 1..=u32::MAX);
        Self { every, on: compiler.count_or(on, every, 1..=every) % every }
    }

    pub(crate) fn is_due(self, tick: u32) -> bool {
        tick % self.every == self.on
    }
}
