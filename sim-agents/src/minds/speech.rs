//! The generation of words for conversations' moves, diaries and stories.

use rand::RngExt;
use sim_core::{
    CallId, CallPurpose, Line, LineRequest, RngDomain, RngKey, Round, SpeechForm, Voice,
};
use sim_llm::{GenerateRequest, OutputFormat, Prompt};

use crate::Error;
use crate::budget::token_buckets::{TokenBucket, TokenBuckets};
use crate::client::{CallContext, LlmClient};
use crate::prompt::spoken::spoken;
use crate::prompt::{PromptBuilder, story};

const MAX_TOKENS: usize = 40;
/// The number of tokens after which a line ends with its current sentence.
const ENOUGH_TOKENS: usize = 12;
/// An estimate of the bytes in a token. It is low, to leave room for the chat template's own
/// tokens.
const BYTES_IN_A_TOKEN: usize = 3;
const TEMPERATURE: f32 = 0.8;
pub(crate) const STOP: &[char] = &['"', '“', '”', '\n'];

/// The number of conversations that the bucket saves up for, so that they are generated as a batch.
const MIN_BATCH_CONVERSATIONS: usize = 2;
/// The same for actions, which then share the referee's long prompt.
const MIN_BATCH_ACTIONS: usize = 8;
/// The tokens that are left in the bucket for the referee's prompt, and for each action in it.
const REFEREE_BATCH_TOKENS: usize = 700;
const REFEREE_TOKENS: usize = 40;

/// Generates the words for one kind of question.
pub(crate) struct Speaker<'a> {
    pub(crate) prompt_builder: PromptBuilder<'a>,
    pub(crate) voice: &'a Voice,
    pub(crate) seed: u64,
    /// The seed for the order of a judge's ratings, if that is varied.
    pub(crate) order_seed: Option<u64>,
    pub(crate) focal: &'a [sim_core::AgentId],
    /// Whether the bucket is spent now, without waiting for a full batch.
    pub(crate) is_end_of_period: bool,
}

impl Speaker<'_> {
    /// Voices every request, or with `buckets` as many as they pay for.
    pub(crate) fn speak(
        &self,
        client: &mut LlmClient,
        mut buckets: Option<&mut TokenBuckets>,
        mut round: Round<'_>,
        requests: &[LineRequest],
    ) -> Result<Vec<Option<Line>>, Error> {
        let rng_key = RngKey::new(
            self.seed,
            RngDomain::new("speech").and(&self.prompt_builder.kind.name),
            round.tick,
        );
        let rng_key = rng_key.round(round.number);
        let bucket = TokenBucket::Speech(round.kind.index());
        let mut chosen: Vec<usize> = (0..requests.len()).collect();
        if let Some(buckets) = buckets.as_deref_mut() {
            // A conversation that has had words goes on before any new one begins.
            chosen.retain(|&at| {
                !requests[at].said.is_empty() || requests[at].situation.words.is_some()
            });
            if chosen.is_empty() {
                chosen = self.pick_conversations(buckets, bucket, rng_key, requests);
            }
        }
        let batch: Vec<_> =
            chosen.iter().map(|&index| self.request(rng_key, &requests[index])).collect();
        if batch.is_empty() {
            return Ok(vec![None; requests.len()]);
        }

        let subject = |request: &LineRequest| (request.speaker(), request.decision);
        let subjects: Vec<_> = chosen.iter().map(|&at| subject(&requests[at])).collect();
        let limit = buckets.as_deref_mut().map(|buckets| buckets.balance(bucket));
        let call_context = CallContext::of(&mut round, CallPurpose::Speech, &subjects, limit);
        let reply = client.generate(&batch, call_context)?;
        if let Some(buckets) = buckets {
            buckets.spend(bucket, reply.cost);
        }
        let mut lines = vec![None; requests.len()];
        let results = chosen.into_iter().zip(&batch).zip(&reply.results);
        for (((index, request), (text, finished)), call) in results.zip(reply.first.0..) {
            let words = match &self.voice.form {
                SpeechForm::Story(names) => story::read(names, text).map(|(rest, numbers)| {
                    (format!("{}{rest}", request.prompt.begun).trim().into(), numbers)
                }),
                SpeechForm::Action { .. } => spoken(&request.prompt, text, *finished).map(|rest| {
                    let space = if text.starts_with(' ') { " " } else { "" };
                    (format!("{}{space}{rest}", request.prompt.begun).trim().into(), Vec::new())
                }),
                _ => spoken(&request.prompt, text, *finished).map(|text| (text.into(), Vec::new())),
            };
            let call = Some(CallId(call));
            lines[index] = words.map(|(text, numbers)| Line { text, numbers, call, verdict: None });
        }
        Ok(lines)
    }

    /// Picks the conversations to voice: as many as the bucket is likely to pay for to their end.
    /// Those of focal agents come first, then those of the lowest rank, and the rest are random.
    fn pick_conversations(
        &self,
        buckets: &mut TokenBuckets,
        bucket: TokenBucket,
        rng_key: RngKey,
        requests: &[LineRequest],
    ) -> Vec<usize> {
        let Some(longest) = requests.iter().max_by_key(|request| request.turns_left) else {
            return Vec::new();
        };
        let turns = longest.turns_left as usize + 1;
        let GenerateRequest { prompt: Prompt { system, user, begun, .. }, max_tokens, .. } =
            self.request(rng_key, longest);
        let first_turn_cost =
            (system.len() + user.len() + begun.len()) / BYTES_IN_A_TOKEN + max_tokens;
        // Each later prompt repeats the lines before it.
        let conversation_cost =
            turns * first_turn_cost + turns * (turns - 1) / 2 * (MAX_TOKENS / 2);
        let is_action = matches!(self.voice.form, SpeechForm::Action { .. });
        let count = match is_action {
            true => {
                buckets.balance(bucket).saturating_sub(REFEREE_BATCH_TOKENS)
                    / (conversation_cost + REFEREE_TOKENS)
            }
            false => buckets.balance(bucket) / conversation_cost.max(1),
        };
        let least = if is_action { MIN_BATCH_ACTIONS } else { MIN_BATCH_CONVERSATIONS };
        let is_focal = |request: &LineRequest| {
            self.focal.contains(&request.agent)
                || request.situation.other.is_some_and(|other| self.focal.contains(&other))
        };
        if count == 0
            || (count < least.min(requests.len().max(MIN_BATCH_CONVERSATIONS))
                && !longest.is_narrator
                && !self.is_end_of_period
                && !requests.iter().any(is_focal))
        {
            return Vec::new();
        }
        let mut order: Vec<usize> = (0..requests.len()).collect();
        let mut stream = rng_key.stream();
        order.sort_by_cached_key(|&index| {
            let request = &requests[index];
            // With a draw of its own, an agent has the same turn for an idea in each arm of an
            // experiment. Its first draw is the seed of its words.
            let draw: u64 = if is_action {
                let key = self.prompt_builder.people.persona(request.agent).key;
                rng_key.agent(key).stream().random::<[u64; 2]>()[1]
            } else {
                stream.random()
            };
            (!is_focal(request), request.rank, draw)
        });
        order.truncate(count);
        order
    }

    fn request(&self, rng_key: RngKey, request: &LineRequest) -> GenerateRequest {
        let key = self.prompt_builder.people.persona(request.agent).key;
        let seed = if request.is_narrator { rng_key } else { rng_key.agent(key) }.stream().random();
        let line = line_request(self.prompt_builder.line(self.voice, request), seed);
        match &self.voice.form {
            SpeechForm::Story(names) => story::request(names, line),
            SpeechForm::Action { .. } => GenerateRequest { enough_tokens: 1, ..line },
            _ => line,
        }
    }
}

/// Builds the request that continues a script with one line.
pub(crate) fn line_request(prompt: Prompt, seed: u64) -> GenerateRequest {
    GenerateRequest {
        prompt,
        max_tokens: MAX_TOKENS,
        enough_tokens: ENOUGH_TOKENS,
        stop: STOP,
        format: OutputFormat::FreeText,
        temperature: TEMPERATURE,
        seed,
    }
}
