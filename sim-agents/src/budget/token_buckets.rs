//! The token buckets, in which the allowance builds up until it pays for a full batch.

use super::Budget;

/// The focal agents' share of the allowance, for as long as they use it.
const FOCAL_SHARE: f64 = 0.7;
/// The largest share of the budget that is saved up for the focal agents.
const FOCAL_SAVINGS_SHARE: f64 = 0.05;

/// The name of one of the [`TokenBuckets`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum TokenBucket {
    /// The tokens that no use has been given yet.
    Pool,
    Focal,
    /// The speech of the kind of question with this index.
    Speech(usize),
    /// The audits and the readings of the kind of question with this index.
    Question(usize),
}

/// A budget, and how each tick's allowance is divided among the buckets.
pub(crate) struct BudgetShares {
    pub(crate) budget: Budget,
    pub(crate) has_focal_agents: bool,
    /// Each bucket's share of what the focal agents leave. They add up to 1 at most.
    pub(crate) shares: Vec<(TokenBucket, f64)>,
}

/// The balance of tokens for each use of the model.
#[derive(Clone, Debug, PartialEq)]
pub struct TokenBuckets {
    /// The last tick whose allowance has been paid in.
    pub paid_to: u32,
    pub pool: f64,
    pub focal: f64,
    pub speech: Vec<f64>,
    pub questions: Vec<f64>,
}

impl TokenBuckets {
    pub(crate) fn new(budget: Budget, kinds: usize) -> Self {
        Self {
            paid_to: budget.from,
            pool: budget.tokens as f64,
            focal: 0.0,
            speech: vec![0.0; kinds],
            questions: vec![0.0; kinds],
        }
    }

    /// Pays in the allowance of every tick up to `tick`. The pool is spread evenly over the ticks
    /// that are left.
    pub(crate) fn advance(&mut self, tick: u32, budget_shares: &BudgetShares) {
        let budget = budget_shares.budget;
        let paid_to = self.paid_to;
        if tick <= paid_to {
            return;
        }
        self.paid_to = tick;
        self.pool += (budget.until(tick) - budget.until(paid_to)) as f64;
        let ticks = f64::from(tick - paid_to);
        let mut allowance = self.pool * ticks / f64::from(budget.to.max(tick) - paid_to);
        if budget_shares.has_focal_agents {
            let wanted = allowance * FOCAL_SHARE;
            let capacity = wanted.max(FOCAL_SAVINGS_SHARE * budget.tokens as f64);
            let tokens = wanted.min(capacity - self.focal).max(0.0);
            allowance -= self.transfer(TokenBucket::Pool, TokenBucket::Focal, tokens);
        }
        for &(bucket, share) in &budget_shares.shares {
            self.transfer(TokenBucket::Pool, bucket, allowance * share);
        }
    }

    /// Moves up to `tokens` from one bucket to another, and returns how many it moved.
    pub(crate) fn transfer(&mut self, from: TokenBucket, to: TokenBucket, tokens: f64) -> f64 {
        let tokens = tokens.min(*self.bucket(from));
        *self.bucket(from) -= tokens;
        *self.bucket(to) += tokens;
        tokens
    }

    pub(crate) fn balance(&mut self, bucket: TokenBucket) -> usize {
        *self.bucket(bucket) as usize
    }

    pub(crate) fn spend(&mut self, bucket: TokenBucket, tokens: usize) {
        *self.bucket(bucket) -= tokens as f64;
    }

    /// Returns the most that may be spent on words that have been said, which cannot wait: half of the
    /// pool, and all that is saved for speech and for audits.
    pub(crate) fn credit(&self) -> usize {
        (self.pool / 2.0 + self.speech.iter().chain(&self.questions).sum::<f64>()) as usize
    }

    /// Spends up to the [`credit`](Self::credit), starting with the `first` bucket. Then comes the pool,
    /// so that the cost falls on every use in proportion, and none is starved.
    pub(crate) fn spend_on_credit(&mut self, first: Option<TokenBucket>, tokens: usize) {
        let mut owed = tokens as f64;
        let mut take = |balance: &mut f64, share: f64| {
            let paid = owed.min(*balance * share);
            *balance -= paid;
            owed -= paid;
        };
        first.into_iter().for_each(|bucket| take(self.bucket(bucket), 1.0));
        take(&mut self.pool, 0.5);
        self.speech.iter_mut().chain(&mut self.questions).for_each(|balance| take(balance, 1.0));
    }

    fn bucket(&mut self, bucket: TokenBucket) -> &mut f64 {
        match bucket {
            TokenBucket::Pool => &mut self.pool,
            TokenBucket::Focal => &mut self.focal,
            TokenBucket::Speech(kind) => &mut self.speech[kind],
            TokenBucket::Question(kind) => &mut self.questions[kind],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::budget::BudgetGrowth;

    #[test]
    fn the_buckets_get_the_budget_evenly_and_then_only_its_growth() {
        let growth = BudgetGrowth { after: 105, tokens_per_doubling: 1000.0 };
        for (growth, extended) in [(None, 10_000.0), (Some(growth), 12_000.0)] {
            let shares = vec![(TokenBucket::Speech(0), 0.4), (TokenBucket::Question(1), 0.6)];
            let budget = Budget { tokens: 10_000, from: 5, to: 105, growth };
            let budget_shares = BudgetShares { budget, has_focal_agents: true, shares };
            let mut buckets = TokenBuckets::new(budget, 2);
            for (tick, expected) in [(30, 2500.0), (55, 5000.0), (105, 10_000.0), (420, extended)] {
                buckets.advance(tick, &budget_shares);
                let held = buckets.focal + buckets.speech[0] + buckets.questions[1];
                assert!((held - expected).abs() < 1e-6, "{tick}: {held}");
            }
        }
    }

    #[test]
    fn words_that_cannot_wait_leave_savings_alone_while_the_pool_lasts() {
        let mut buckets = TokenBuckets::new(Budget { tokens: 1000, ..Budget::default() }, 1);
        buckets.transfer(TokenBucket::Pool, TokenBucket::Speech(0), 200.0);
        buckets.spend_on_credit(None, 300);
        assert_eq!((buckets.pool, buckets.speech[0]), (500.0, 200.0));
        buckets.spend_on_credit(None, buckets.credit());
        assert_eq!((buckets.pool, buckets.speech[0]), (250.0, 0.0));
    }
}
