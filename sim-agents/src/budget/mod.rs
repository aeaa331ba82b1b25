//! The budget of tokens that the model may evaluate.
//!
//! The *opening* spends most of a [`Budget`] on teaching the students. The rest is an allowance for
//! each tick, which `token_buckets.rs` divides among its uses.

pub(crate) mod token_buckets;

/// The share of a budget that the opening may spend.
pub(crate) const OPENING_SHARE: f64 = 0.7;
/// The number of times in a run that buckets are emptied, full batch or not, so that no long
/// stretch goes unaudited.
const PERIODS: u32 = 10;

/// The most tokens that the model may evaluate after tick `from`, up to tick `to`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Budget {
    pub tokens: u64,
    pub from: u32,
    pub to: u32,
    /// How the budget grows if the run is extended. A budget that the user set does not.
    pub growth: Option<BudgetGrowth>,
}

/// The growth of a default budget in a run that is longer than its world.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BudgetGrowth {
    /// The world's own length.
    pub after: u32,
    /// The tokens that are added each time that the run's length doubles.
    pub tokens_per_doubling: f64,
}

impl BudgetGrowth {
    /// Returns the tokens that are added for a run of `ticks`.
    pub fn at(self, ticks: u32) -> u64 {
        let doublings = libm::log2(f64::from(ticks) / f64::from(self.after.max(1)));
        (self.tokens_per_doubling * doublings.max(0.0)) as u64
    }
}

impl Budget {
    /// Returns the most tokens that a run may have spent if it is extended to `tick`. That is the
    /// budget of a new run of that length.
    pub fn until(self, tick: u32) -> u64 {
        let added = |growth: BudgetGrowth| growth.at(tick).saturating_sub(growth.at(self.to));
        self.tokens.saturating_add(self.growth.map_or(0, added))
    }

    /// Returns whether this tick ends a period, when buckets are spent without waiting for a full
    /// batch.
    pub(crate) fn ends_period(self, tick: u32) -> bool {
        let period = ((self.to - self.from) / PERIODS).max(1);
        tick.abs_diff(self.to).is_multiple_of(period)
    }
}
