//! The model's tokens. The budget is split once into an opening grant, which teaches the student,
//! and an allowance for each tick, which builds up in purses until it pays for a full batch.

/// The opening grant's share of the budget.
const OPENING: f64 = 0.55;
/// The share of the budget that is kept for situations that first arise late, and the most kept.
const RESERVE: (f64, f64) = (0.08, 3000.0);
/// The focal agents' share of the allowance, for as long as they use it.
const FOCAL: f64 = 0.7;
/// What is saved up for each focal agent, and the most of the budget that all of that may be.
/// Beyond it, their share goes to the other purses.
const FOCAL_SAVINGS: (f64, f64) = (3000.0, 0.05);
/// The lessons' share of what focal agents and speech leave. Audits have the rest.
const LESSONS: f64 = 0.25;
/// Lessons cannot use more than this at once, so beyond it their share goes to audits.
const LESSONS_FULL: f64 = 20_000.0;
/// Purses are emptied this many times in a run, full batch or not, so no long stretch of it goes
/// unaudited.
const PERIODS: u32 = 10;

/// The most tokens that the model may evaluate after tick `from`, up to tick `to`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    pub tokens: u64,
    pub from: u32,
    pub to: u32,
}

impl Budget {
    /// The most tokens by `tick`. A run that is extended goes on at the same allowance.
    pub fn until(self, tick: u32) -> u64 {
        let allowed = u128::from(self.tokens - self.grant()) * u128::from(tick - self.from);
        let allowed = allowed.div_ceil(self.ticks().into());
        self.grant().saturating_add(allowed.try_into().unwrap_or(u64::MAX))
    }

    fn grant(self) -> u64 {
        (self.tokens as f64 * OPENING) as u64
    }

    fn ticks(self) -> u32 {
        (self.to - self.from).max(1)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum TokenBucket {
    Grant,
    Focal,
    Lessons,
    /// These two are of the kind of question with this index.
    Speech(usize),
    Audits(usize),
}

/// Who has a claim on the allowance.
pub(crate) struct BudgetShares {
    pub(crate) focal_agents: usize,
    pub(crate) speech: f64,
    /// Each kind of question's part of the speech.
    pub(crate) voices: Vec<f64>,
    /// Whether the student learns during the run.
    pub(crate) lessons: bool,
    /// Each kind of question's part of the audits.
    pub(crate) shares: Vec<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TokenBuckets {
    pub budget: Budget,
    pub paid_to: u32,
    /// What the opening left of the grant, for each tick of the budget.
    pub bonus: f64,
    pub grant: f64,
    pub focal: f64,
    pub speech: Vec<f64>,
    pub lessons: f64,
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

    /// What ordinary lessons must leave in their purse.
    pub(crate) fn reserve(&self) -> usize {
        (self.budget.tokens as f64 * RESERVE.0).min(RESERVE.1) as usize
    }

    /// Moves up to `tokens` into the lessons' purse.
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
        let savings = (FOCAL_SAVINGS.0 * budget_shares.focal_agents as f64)
            .min(FOCAL_SAVINGS.1 * budget.tokens as f64);
        let focal_full =
            if budget_shares.focal_agents > 0 { savings.max(left * FOCAL) } else { 0.0 };
        let mut pay = |bucket: &mut f64, share: f64, full: f64| {
            let tokens = (left * share).min(full - *bucket).max(0.0);
            *bucket += tokens;
            left -= tokens;
        };
        pay(&mut self.focal, FOCAL, focal_full);
        let mut speech = 0.0;
        pay(&mut speech, budget_shares.speech, f64::INFINITY);
        for (bucket, share) in self.speech.iter_mut().zip(&budget_shares.voices) {
            *bucket += speech * share;
        }
        pay(&mut self.lessons, if budget_shares.lessons { LESSONS } else { 0.0 }, LESSONS_FULL);
        for (bucket, share) in self.audits.iter_mut().zip(&budget_shares.shares) {
            *bucket += left * share;
        }
    }

    /// Whether this tick ends a period.
    pub(crate) fn is_closing(&self) -> bool {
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
    fn the_purses_get_the_whole_budget_and_then_the_same_allowance() {
        let budget = Budget { tokens: 10_000, from: 5, to: 105 };
        assert_eq!([5, 105, 205].map(|tick| budget.until(tick)), [5500, 10_000, 14_500]);
        let (voices, shares) = (vec![0.8, 0.2], vec![0.3, 0.7]);
        let budget_shares =
            BudgetShares { focal_agents: 1, speech: 0.4, voices, lessons: true, shares };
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
