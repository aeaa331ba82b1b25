//! The state that all blocks share while a world compiles, and the checks of the whole world.

mod compiler;
pub(crate) mod gaps;
pub(crate) mod lints;
pub(crate) mod memory_use;
pub(crate) mod params;
mod sentences;

pub use self::compiler::LifeIncrements;
pub(crate) use self::compiler::{ChoiceOutline, Compiler, MAX_ENTRIES, distinct_names};
pub use self::compiler::{MAX_NAME, MAX_TICKS};
