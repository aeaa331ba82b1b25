//! Estimates how long a run has left. Ticks are a poor measure under `hybrid`, where the first tick
//! trains the student and takes half the time, so the model's tokens and the engine's ticks are
//! timed separately.

/// A run that is this many tokens behind an even spending of its budget is taken to leave some of
/// it unspent.
const SPARE_TOKENS: f64 = 10_000.0;

/// The progress of one stage, from which its remaining time is estimated.
#[derive(Default)]
pub(super) struct Eta {
    pub(super) ticks: u32,
    pub(super) budget: Option<u64>,
    pub(super) tick: u32,
    pub(super) tokens: u64,
    /// The time in seconds at the end of the last tick.
    last_seconds: f64,
    /// The tokens that had been used by the end of the last tick.
    last_tokens: u64,
    /// The time in seconds at which progress was first reported.
    first_seconds: f64,
    /// The tick of that first report, which may cover a whole batch.
    first_tick: u32,
    /// The total time of the ticks that did not use the model.
    quiet_seconds: f64,
    /// The number of those ticks.
    quiet_ticks: u32,
    /// The time in seconds at which the model last reported.
    evaluated_at: f64,
}

impl Eta {
    pub(super) fn new(ticks: u32, budget: Option<u64>) -> Self {
        Self { ticks, budget, ..Self::default() }
    }

    pub(super) fn evaluated(&mut self, tokens: u64, now: f64) {
        self.tokens += tokens;
        self.evaluated_at = now;
    }

    pub(super) fn ticked(&mut self, tick: u32, now: f64) {
        if self.tokens == self.last_tokens {
            self.quiet_seconds = self.quiet_seconds + now - self.last_seconds;
            self.quiet_ticks += 1;
        }
        self.tick = tick;
        self.last_seconds = now;
        self.last_tokens = self.tokens;
        if self.first_tick == 0 {
            self.first_seconds = now;
            self.first_tick = tick;
        }
    }

    pub(super) fn seconds_left(&self) -> Option<f64> {
        let ticks_left = f64::from(self.ticks - self.tick);
        let by_ticks = match self.tick {
            0 => None,
            tick if tick <= self.first_tick => {
                Some(self.first_seconds / f64::from(tick) * ticks_left)
            }
            tick => Some(
                (self.last_seconds - self.first_seconds) / f64::from(tick - self.first_tick)
                    * ticks_left,
            ),
        };
        let Some(budget) = self.budget.filter(|_| self.tokens > 0) else {
            return by_ticks;
        };
        let each_tick = self.quiet_seconds / f64::from(self.quiet_ticks.max(1));
        let model_time =
            self.evaluated_at.max(self.last_seconds) - each_tick * f64::from(self.tick);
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
