//! The token buckets, in which the allowance builds up until it pays for a full batch.

use super::Budget;

/// The share of the budget that is reserved for situations that first arise late.
const RESERVE_SHARE: f64 = 0.08;
/// The most tokens that are reserved for those situations.
const MAX_RESERVE: f64 = 3000.0;
/// The focal agents' share of the allowance, for as long as they use it.
const FOCAL_SHARE: f64 = 0.7;
/// The tokens that are saved up for each focal agent. Beyond that, the focal agents' share goes to
/// the other buckets.
const FOCAL_SAVINGS_PER_AGENT: f64 = 3000.0;
/// The largest share of the budget that is saved up for all the focal agents together.
const MAX_FOCAL_SAVINGS_SHARE: f64 = 0.05;
/// The lessons' share of what focal agents and speech leave. Audits have the rest.
const LESSON_SHARE: f64 = 0.25;
/// The most tokens that lessons can use at once. Beyond that, their share goes to audits.
const LESSON_CAPACITY: f64 = 20_000.0;
/// The number of times in a run that buckets are emptied, full batch or not, so that no long
/// stretch goes unaudited.
const PERIODS: u32 = 10;

/// The name of one of the [`TokenBuckets`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum TokenBucket {
    Grant,
    Focal,
    Lessons,
    /// The speech of the kind of question with this index.
    Speech(usize),
    /// The audits of the kind of question with this index.
    Audits(usize),
}

/// How each tick's allowance is divided among the buckets.
pub(crate) struct BudgetShares {
    pub(crate) focal_agents: usize,
    /// The share for speech, out of what the focal agents leave.
    pub(crate) speech: f64,
    /// Each kind of question's share of the tokens for speech.
    pub(crate) speech_by_kind: Vec<f64>,
    /// Whether the student learns during the run.
    pub(crate) has_lessons: bool,
    /// Each kind of question's share of the tokens for audits.
    pub(crate) audits_by_kind: Vec<f64>,
}

/// The balance of tokens for each use of the model.
#[derive(Clone, Debug, PartialEq)]
pub struct TokenBuckets {
    pub budget: Budget,
    /// The last tick whose allowance has been paid in.
    pub paid_to: u32,
    /// What the opening left of the grant, divided by the budget's ticks. It adds to the allowance.
    pub bonus: f64,
    pub grant: f64,
    pub focal: f64,
    /// The balance for speech, for each kind of question.
    pub speech: Vec<f64>,
    pub lessons: f64,
    /// The balance for audits, for each kind of question.
    pub audits: Vec<f64>,
}

impl TokenBuckets {
    pub(crate) fn new(budget: Budget, kinds: usize) -> Self {
        Self {
            budget,
            paid_to: budget.from,
            bonus: 0.0,
            grant: budget.grant() as f64,
            focal: 0.0,
            speech: vec![0.0; kinds],
            lessons: 0.0,
            audits: vec![0.0; kinds],
        }
    }

    /// Returns the tokens that ordinary lessons must leave in their bucket.
    pub(crate) fn reserve(&self) -> usize {
        (self.budget.tokens as f64 * RESERVE_SHARE).min(MAX_RESERVE) as usize
    }

    /// Moves up to `tokens` into the lessons' bucket.
    pub(crate) fn save_for_lessons(&mut self, from: TokenBucket, tokens: usize) {
        let tokens = tokens.min(self.balance(from));
        self.spend(from, tokens);
        self.lessons += tokens as f64;
    }

    /// Ends the opening: what is left of the grant joins the allowance.
    pub(crate) fn spread_grant(&mut self) {
        self.bonus = std::mem::take(&mut self.grant) / f64::from(self.budget.ticks());
    }

    /// Pays in the allowance of every tick up to `tick`.
    pub(crate) fn advance(&mut self, tick: u32, budget_shares: &BudgetShares) {
        let Self { budget, paid_to, .. } = *self;
        let allowance = (budget.tokens - budget.grant()) as f64 / f64::from(budget.ticks());
        let mut left = allowance * f64::from(tick - paid_to)
            + self.bonus * f64::from(tick.min(budget.to) - paid_to.min(budget.to));
        self.paid_to = tick;
        let savings = (FOCAL_SAVINGS_PER_AGENT * budget_shares.focal_agents as f64)
            .min(MAX_FOCAL_SAVINGS_SHARE * budget.tokens as f64);
        let focal_capacity =
            if budget_shares.focal_agents > 0 { savings.max(left * FOCAL_SHARE) } else { 0.0 };
        let mut pay = |bucket: &mut f64, share: f64, capacity: f64| {
            let tokens = (left * share).min(capacity - *bucket).max(0.0);
            *bucket += tokens;
            left -= tokens;
        };
        pay(&mut self.focal, FOCAL_SHARE, focal_capacity);
        let mut speech = 0.0;
        pay(&mut speech, budget_shares.speech, f64::INFINITY);
        for (bucket, share) in self.speech.iter_mut().zip(&budget_shares.speech_by_kind) {
            *bucket += speech * share;
        }
        pay(
            &mut self.lessons,
            if budget_shares.has_lessons { LESSON_SHARE } else { 0.0 },
            LESSON_CAPACITY,
        );
        for (bucket, share) in self.audits.iter_mut().zip(&budget_shares.audits_by_kind) {
            *bucket += left * share;
        }
    }

    /// Returns whether this tick ends a period, when buckets are spent without waiting for a full
    /// batch.
    pub(crate) fn is_end_of_period(&self) -> bool {
        let period = (self.budget.ticks() / PERIODS).max(1);
        self.paid_to.abs_diff(self.budget.to).is_multiple_of(period)
    }

    pub(crate) fn balance(&mut self, bucket: TokenBucket) -> usize {
        *self.bucket(bucket) as usize
    }

    pub(crate) fn spend(&mut self, bucket: TokenBucket, tokens: usize) {
        *self.bucket(bucket) -= tokens as f64;
    }

    fn bucket(&mut self, bucket: TokenBucket) -> &mut f64 {
        match bucket {
            TokenBucket::Grant => &mut self.grant,
            TokenBucket::Focal => &mut self.focal,
            TokenBucket::Speech(kind) => &mut self.speech[kind],
            TokenBucket::Lessons => &mut self.lessons,
            TokenBucket::Audits(kind) => &mut self.audits[kind],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_buckets_get_the_whole_budget_and_then_the_same_allowance() {
        let budget = Budget { tokens: 10_000, from: 5, to: 105 };
        assert_eq!([5, 105, 205].map(|tick| budget.until(tick)), [5500, 10_000, 14_500]);
        let budget_shares = BudgetShares {
            focal_agents: 1,
            speech: 0.4,
            speech_by_kind: vec![0.8, 0.2],
            has_lessons: true,
            audits_by_kind: vec![0.3, 0.7],
        };
        let mut buckets = TokenBuckets::new(budget, 2);
        buckets.save_for_lessons(TokenBucket::Grant, buckets.reserve());
        buckets.spread_grant();
        for tick in [105, 205] {
            buckets.advance(tick, &budget_shares);
            let held = buckets.focal
                + buckets.lessons
                + buckets.audits.iter().chain(&buckets.speech).sum::<f64>();
            assert!((held - budget.until(tick) as f64).abs() < 1e-6, "{held}");
        }
    }
}
