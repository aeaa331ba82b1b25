//! Draws the random subset of decisions that `--limit` asks for.

use rand::RngExt;
use sim_core::{RngDomain, RngKey, RngStream};

/// Picks an exact number of items as they pass by, each with the same probability. This is Knuth's
/// Algorithm S.
pub(super) struct SelectionSampler {
    stream: RngStream,
    /// The number of items that have yet to pass.
    unseen: u64,
    /// The number of items that have yet to be picked.
    wanted: u64,
}

impl SelectionSampler {
    pub(super) fn new(seed: u64, total: u64, wanted: u64) -> Self {
        let stream = RngKey::new(seed, RngDomain::new("export"), 0).stream();
        Self { stream, unseen: total, wanted }
    }

    /// Decides whether the next item is picked.
    pub(super) fn takes_next(&mut self) -> bool {
        let takes =
            self.wanted == self.unseen || self.stream.random_range(0..self.unseen) < self.wanted;
        self.unseen -= 1;
        self.wanted -= u64::from(takes);
        takes
    }
}
