//! The budget of tokens that the model may evaluate.
//!
//! A [`Budget`] is split once into an opening grant, which teaches the student, and an allowance
//! for each tick. `token_buckets.rs` divides that allowance among its uses.

pub(crate) mod token_buckets;

/// The opening grant's share of the budget.
const GRANT_SHARE: f64 = 0.55;

/// The most tokens that the model may evaluate after tick `from`, up to tick `to`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    pub tokens: u64,
    pub from: u32,
    pub to: u32,
}

impl Budget {
    /// Returns the most tokens that may be spent by `tick`. A run that is extended goes on at the
    /// same allowance.
    pub fn until(self, tick: u32) -> u64 {
        let allowed = u128::from(self.tokens - self.grant()) * u128::from(tick - self.from);
        let allowed = allowed.div_ceil(self.ticks().into());
        self.grant().saturating_add(allowed.try_into().unwrap_or(u64::MAX))
    }

    fn grant(self) -> u64 {
        (self.tokens as f64 * GRANT_SHARE) as u64
    }

    fn ticks(self) -> u32 {
        (self.to - self.from).max(1)
    }
}
