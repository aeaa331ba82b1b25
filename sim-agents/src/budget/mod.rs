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
        self.grant().saturating_add(self.allowance_until(tick))
    }

    /// Returns the sum of the ticks' allowances up to `tick`, without the grant.
    pub fn allowance_until(self, tick: u32) -> u64 {
        let allowed = u128::from(self.tokens - self.grant()) * u128::from(tick - self.from);
        allowed.div_ceil(self.ticks().into()).try_into().unwrap_or(u64::MAX)
    }

    /// Returns the budget for other ticks that has the same allowance for each tick.
    pub fn pro_rata(self, from: u32, to: u32) -> Self {
        let tokens = u128::from(self.tokens) * u128::from(to - from) / u128::from(self.ticks());
        Self { tokens: tokens.try_into().unwrap_or(u64::MAX), from, to }
    }

    fn grant(self) -> u64 {
        (self.tokens as f64 * GRANT_SHARE) as u64
    }

    fn ticks(self) -> u32 {
        (self.to - self.from).max(1)
    }
}
