//! Adds up the tokens that servers count, and holds the whole process to a cap on them.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use crate::Error;

/// The assumed length of a token, for estimates where there is no tokenizer.
pub(crate) const BYTES_PER_TOKEN: usize = 4;

/// The usage of all the servers that this process has called.
static TOTAL: Mutex<ServerUsage> = Mutex::new(ServerUsage::NONE);
/// The tokens that earlier processes spent on the work that this one continues.
static EARLIER_TOKENS: AtomicU64 = AtomicU64::new(0);
/// The highest cap that they had, or else zero.
static EARLIER_CAP: AtomicU64 = AtomicU64::new(0);

/// What servers were asked, in their own counts of tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ServerUsage {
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
}

/// A served model's usage since it last reported any.
#[derive(Clone, Debug)]
pub struct UsageReport {
    /// The model's [`served`](crate::ModelInfo::served) name.
    pub model: String,
    pub usage: ServerUsage,
    pub token_cap: Option<u64>,
    /// What was done to each field that is not sent in the usual way.
    pub fields: BTreeMap<String, String>,
}

impl ServerUsage {
    const NONE: Self = Self {
        requests: 0,
        input_tokens: 0,
        cached_tokens: 0,
        output_tokens: 0,
        estimated: 0,
        asked_again: 0,
        unanswered: 0,
    };

    /// Returns the usage of all the servers that this process has called.
    pub fn of_process() -> Self {
        *lock(&TOTAL)
    }

    /// Returns the tokens that count towards a cap.
    pub fn tokens(&self) -> u64 {
        self.input_tokens + self.output_tokens
    }

    /// Returns the usage of a request whose reply has no count of its input.
    pub(crate) fn estimated(request: &Value, output_tokens: u64) -> Self {
        Self {
            requests: 1,
            input_tokens: estimate(request),
            output_tokens,
            estimated: 1,
            ..Self::NONE
        }
    }

    /// Reads one reply's counts, in the form of OpenAI, Ollama, llama-server or SGLang.
    pub(crate) fn of_reply(request: &Value, reply: &Value) -> Self {
        let count = |paths: &[&str]| {
            let found = paths.iter().find_map(|path| reply.pointer(path)?.as_u64());
            found.map(|count| count.min(u32::MAX.into()))
        };
        let input = count(&[
            "/usage/prompt_tokens",
            "/prompt_eval_count",
            "/tokens_evaluated",
            "/meta_info/prompt_tokens",
        ]);
        let output = count(&[
            "/usage/completion_tokens",
            "/eval_count",
            "/tokens_predicted",
            "/meta_info/completion_tokens",
        ]);
        let cached = count(&[
            "/usage/prompt_tokens_details/cached_tokens",
            "/timings/cache_n",
            "/meta_info/cached_tokens",
        ]);
        let Some(input_tokens) = input.filter(|&input| input > 0) else {
            return Self::estimated(
                request,
                output.filter(|&output| output > 0).unwrap_or(estimate(reply)),
            );
        };
        // Gemini counts its thinking only in the total.
        let rest = count(&["/usage/total_tokens"]).map(|total| total.saturating_sub(input_tokens));
        Self {
            requests: 1,
            input_tokens,
            cached_tokens: cached.unwrap_or(0),
            output_tokens: output.max(rest).unwrap_or(0),
            ..Self::NONE
        }
    }
}

impl AddAssign for ServerUsage {
    fn add_assign(&mut self, other: Self) {
        self.requests += other.requests;
        self.input_tokens += other.input_tokens;
        self.cached_tokens += other.cached_tokens;
        self.output_tokens += other.output_tokens;
        self.estimated += other.estimated;
        self.asked_again += other.asked_again;
        self.unanswered += other.unanswered;
    }
}

/// Counts towards the cap the `tokens` that stored work has spent, before it is continued. Its `cap`
/// holds too, unless the user sets another.
pub fn continue_usage(tokens: u64, cap: Option<u64>) {
    EARLIER_TOKENS.fetch_add(tokens, Ordering::Relaxed);
    EARLIER_CAP.fetch_max(cap.unwrap_or(0), Ordering::Relaxed);
}

pub(crate) fn earlier_cap() -> Option<u64> {
    Some(EARLIER_CAP.load(Ordering::Relaxed)).filter(|&cap| cap > 0)
}

/// The usage of one model's servers.
#[derive(Default)]
pub(crate) struct UsageMeter {
    unreported: Mutex<ServerUsage>,
    /// The process's tokens at which no further request is sent to these servers.
    pub(crate) cap: Option<u64>,
}

impl UsageMeter {
    pub(crate) fn with_cap(cap: Option<u64>) -> Self {
        Self { cap, ..Self::default() }
    }

    pub(crate) fn add(&self, usage: ServerUsage) {
        *lock(&self.unreported) += usage;
        *lock(&TOTAL) += usage;
    }

    /// Takes back the count of repeats, since a method that a server lacks is no failure to answer.
    pub(crate) fn forget_repeats(&self) {
        lock(&TOTAL).asked_again -= std::mem::take(&mut lock(&self.unreported).asked_again);
    }

    /// Returns the usage since the last call.
    pub(crate) fn take(&self) -> ServerUsage {
        std::mem::take(&mut lock(&self.unreported))
    }

    pub(crate) fn check_cap(&self) -> Result<(), Error> {
        let spent = lock(&TOTAL).tokens().saturating_add(EARLIER_TOKENS.load(Ordering::Relaxed));
        self.cap.filter(|&cap| spent >= cap).map_or(Ok(()), |cap| Err(Error::TokenCap { cap }))
    }
}

/// Estimates the tokens in a request or a reply. Its fields are counted too, so this errs high.
fn estimate(json: &Value) -> u64 {
    json.to_string().len().div_ceil(BYTES_PER_TOKEN) as u64
}

fn lock(usage: &Mutex<ServerUsage>) -> MutexGuard<'_, ServerUsage> {
    usage.lock().unwrap_or_else(PoisonError::into_inner)
}
