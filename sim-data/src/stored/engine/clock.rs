//! The section for the seed, the tick and the counters of ids.

use serde::{Deserialize, Serialize};
use sim_core::{Clock, Engine, EngineState};

use super::EngineSection;
use crate::stored::sections::Section;

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ClockSection {
    pub(crate) seed: u64,
    pub(crate) tick: u32,
    pub(crate) decisions: u64,
    pub(crate) conversations: u64,
    pub(crate) episodes: u64,
}

impl Section for ClockSection {
    const NAME: &str = "clock";
    const VERSION: u32 = 1;
}

impl EngineSection for ClockSection {
    fn save(engine: &Engine) -> Self {
        let Clock { seed, tick, decisions, conversations, episodes, branch: _ } = engine.clock();
        Self { seed, tick, decisions, conversations, episodes }
    }

    fn restore(self, state: &mut EngineState) {
        let Self { seed, tick, decisions, conversations, episodes } = self;
        state.clock = Clock { seed, tick, decisions, conversations, episodes, branch: None };
    }
}
