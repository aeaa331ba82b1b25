//! The record of what a served model was asked, as a run's manifest stores it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What one served model's servers counted, including for ticks that did not finish.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ServerRecord {
    pub requests: u64,
    pub input_tokens: u64,
    /// The input tokens that were said to come from a cache.
    pub cached_tokens: u64,
    /// The tokens that were written, including any thinking.
    pub output_tokens: u64,
    /// The replies that had no counts, and whose tokens are estimated from their bytes.
    pub estimated: u64,
    /// The replies that held no answer, and were asked for again.
    pub asked_again: u64,
    /// The texts that were given up on, since no reply held one.
    pub unanswered: u64,
    /// The cap on tokens when the model was last used.
    pub token_cap: Option<u64>,
    /// What was done to each field that was not sent in the usual way.
    pub fields: BTreeMap<String, String>,
}

impl ServerRecord {
    pub fn add(&mut self, other: Self) {
        self.requests = self.requests.saturating_add(other.requests);
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.estimated = self.estimated.saturating_add(other.estimated);
        self.asked_again = self.asked_again.saturating_add(other.asked_again);
        self.unanswered = self.unanswered.saturating_add(other.unanswered);
        self.token_cap = other.token_cap;
        self.fields.extend(other.fields);
    }

    /// Returns the tokens that count towards a cap.
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}
