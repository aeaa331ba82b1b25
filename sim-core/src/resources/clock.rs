//! The seed, the tick, and the counters that number a run's decisions, conversations and games.

use bevy_ecs::resource::Resource;

use crate::ids::DecisionId;
use crate::sections::Saved;

/// The seed, and the counters that carry over from tick to tick.
#[derive(Resource, Clone, Copy, Debug, Default, PartialEq)]
pub struct Clock {
    pub seed: u64,
    pub tick: u32,
    pub decisions: u64,
    pub conversations: u64,
    pub episodes: u64,
    pub branch: Option<Branch>,
}

/// A counterfactual: one decision is forced, and all random draws from that moment on are made
/// anew. That includes the draws of the other agents who are asked in the same round.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Branch {
    pub decision: DecisionId,
    pub alternative: usize,
    /// The seed of the new draws. Branches with the same seed get the same draws, and zero gives
    /// the run's own.
    pub branch_seed: u64,
}

impl Saved for Clock {
    const SECTION: &str = "clock";
    type Stored = (u64, u32, u64, u64, u64);

    fn store(&self) -> Self::Stored {
        (self.seed, self.tick, self.decisions, self.conversations, self.episodes)
    }

    fn load((seed, tick, decisions, conversations, episodes): Self::Stored) -> Self {
        Self { seed, tick, decisions, conversations, episodes, branch: None }
    }
}
