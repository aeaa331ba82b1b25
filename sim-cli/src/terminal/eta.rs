//! How long a run has left. Ticks are a poor measure under `hybrid`, where the first one teaches the
//! student and takes half the time, so the model's tokens and the engine's ticks are timed apart.

/// More unspent tokens than a run ever saves up for its batches.
const SPARE_TOKENS: f64 = 10_000.0;

#[derive(Default)]
pub(super) struct Eta {
    pub(super) ticks: u32,
    pub(super) budget: Option<u64>,
    pub(super) tick: u32,
    pub(super) tokens: u64,
    /// The seconds and the tokens at the end of the last tick.
    last: (f64, u64),
    /// The seconds and the count when one was first reported, which may be of a whole batch.
    first: (f64, u32),
    /// The time and the number of the ticks that did not use the model.
    quiet: (f64, u32),
    /// The seconds at which the model last reported.
    evaluated_at: f64,
}

impl Eta {
    pub(super) fn new(ticks: u32, budget: Option<u64>) -> Self {
        Self { ticks, budget, ..Self::default() }
    }

    pub(super) fn evaluated(&mut self, tokens: u64, now: f64) {
        (self.tokens, self.evaluated_at) = (self.tokens + tokens, now);
    }

    pub(super) fn ticked(&mut self, tick: u32, now: f64) {
        if self.tokens == self.last.1 {
            self.quiet = (self.quiet.0 + now - self.last.0, self.quiet.1 + 1);
        }
        (self.tick, self.last) = (tick, (now, self.tokens));
        if self.first.1 == 0 {
            self.first = (now, tick);
        }
    }

    pub(super) fn seconds_left(&self) -> Option<f64> {
        let ticks_left = f64::from(self.ticks - self.tick);
        let by_ticks = match self.tick {
            0 => None,
            tick if tick <= self.first.1 => Some(self.first.0 / f64::from(tick) * ticks_left),
            tick => {
                Some((self.last.0 - self.first.0) / f64::from(tick - self.first.1) * ticks_left)
            }
        };
        let Some(budget) = self.budget.filter(|_| self.tokens > 0) else {
            return by_ticks;
        };
        let each_tick = self.quiet.0 / f64::from(self.quiet.1.max(1));
        let model_time = self.evaluated_at.max(self.last.0) - each_tick * f64::from(self.tick);
        let tokens_left = budget.saturating_sub(self.tokens) as f64;
        let by_tokens =
            model_time.max(0.0) / self.tokens as f64 * tokens_left + each_tick * ticks_left;
        // A world may be too small to use up its budget, and then ticks are the better measure.
        let is_spare =
            tokens_left - budget as f64 * ticks_left / f64::from(self.ticks) > SPARE_TOKENS;
        by_ticks.filter(|_| is_spare).or(Some(by_tokens))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_opening_tick_is_not_taken_for_the_pace_of_the_run() {
        let mut eta = Eta::new(100, Some(2000));
        assert_eq!(eta.seconds_left(), None);
        eta.evaluated(1000, 10.0);
        assert_eq!(eta.seconds_left(), Some(10.0));
        eta.ticked(1, 10.5);
        eta.ticked(2, 11.0);
        assert_eq!(eta.seconds_left(), Some(10.0 + 98.0 * 0.5));
    }

    #[test]
    fn work_that_is_counted_in_batches_has_its_true_pace() {
        let mut eta = Eta::new(10, None);
        eta.ticked(2, 2.0);
        assert_eq!(eta.seconds_left(), Some(8.0));
        eta.ticked(6, 6.0);
        assert_eq!(eta.seconds_left(), Some(4.0));
    }
}
