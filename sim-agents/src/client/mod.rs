//! The client through which a mind makes every call to the model, so that every call is logged.
//!
//! All that a mind learns of the model is in those calls, even how many requests its tokens paid
//! for. A run's record can therefore stand in for the model. Start with [`LlmClient::score`].

pub(crate) mod cache;
pub(crate) mod vectors;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use sim_core::{
    Call, CallId, CallPurpose, CallResult, CallSubject, Exchange, MindId, PerOption, QuestionId,
    Round,
};
use sim_llm::{GenerateRequest, LanguageModel, Prompt, ScoreRequest};
use tracing::trace_span;

use self::cache::{TextCache, TextHash};
use self::vectors::TextVectors;
use crate::Error;

/// The tokens that are charged for a prompt whose scores are cached. The fee keeps the number of
/// calls, and so of their rows, in proportion to the budget.
const REPEAT_FEE: usize = 2;

/// Calls a model, or answers from the recorded calls, and logs each call.
#[derive(Default)]
pub(crate) struct LlmClient {
    /// The model. Without one, `record` answers.
    pub(crate) model: Option<Box<dyn LanguageModel>>,
    /// The recorded calls of this tick that have not been used yet.
    pub(crate) record: VecDeque<Exchange>,
    pub(crate) state: LlmClientState,
    pub(crate) mind: MindId,
    /// The id of this tick's first call, whichever mind makes it.
    pub(crate) first_call: CallId,
}

/// The part of a client that carries over from tick to tick.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LlmClientState {
    /// The tick of the latest batch.
    pub tick: u32,
    /// The number of batches in that tick, including any that could afford no request.
    pub batches: u32,
    /// The scores of the latest prompts.
    pub cache: TextCache<f32>,
    pub vectors: TextVectors,
    /// Whether a tuned model is calibrated as one that SFT trained on a world's choices. Its first
    /// panel decides.
    pub is_sft: Option<bool>,
}

/// The context of a batch of calls: what it may cost, and how it is logged.
pub(crate) struct CallContext<'a> {
    pub(crate) calls: &'a mut Vec<Call>,
    pub(crate) tick: u32,
    pub(crate) question: QuestionId,
    pub(crate) purpose: CallPurpose,
    /// The agent and the decision that each request serves. The list is empty for synthetic cases.
    pub(crate) subjects: &'a [CallSubject],
    /// The most tokens that the batch may cost.
    pub(crate) limit: Option<usize>,
}

impl<'a> CallContext<'a> {
    /// Makes the context of calls that serve a round.
    pub(crate) fn of(
        round: &'a mut Round<'_>,
        purpose: CallPurpose,
        subjects: &'a [CallSubject],
        limit: Option<usize>,
    ) -> Self {
        Self {
            calls: round.calls,
            tick: round.tick,
            question: round.kind,
            purpose,
            subjects,
            limit,
        }
    }
}

/// The results of a batch's first requests, as many as its limit paid for.
pub(crate) struct BatchReply<T> {
    /// The id of the first call. The others follow in order.
    pub(crate) first: CallId,
    pub(crate) results: Vec<T>,
    pub(crate) cost: usize,
}

impl LlmClient {
    /// Scores as many of the first `requests` as the limit pays for. `stops` lists the numbers of
    /// requests at which the batch may end, in ascending order from 0.
    pub(crate) fn score(
        &mut self,
        requests: &[ScoreRequest],
        stops: &[usize],
        call_context: CallContext<'_>,
    ) -> Result<BatchReply<PerOption>, Error> {
        self.score_by(false, requests, stops, call_context)
    }

    /// Scores as [`Self::score`] does, with the base model of an adapter if `is_base`.
    pub(crate) fn score_by(
        &mut self,
        is_base: bool,
        requests: &[ScoreRequest],
        stops: &[usize],
        call_context: CallContext<'_>,
    ) -> Result<BatchReply<PerOption>, Error> {
        let batch = self.state.next_batch(call_context.tick);
        let key = |request| TextHash::of(request).numbered(is_base.into());
        let keys: Vec<TextHash> = requests.iter().map(key).collect();
        let cache = &self.state.cache;
        let mut seen = BTreeSet::new();
        let is_new = |&at: &usize| cache.get(keys[at]).is_none() && seen.insert(keys[at]);
        let new: Vec<usize> = (0..keys.len()).filter(is_new).collect();
        let new_among = |count: usize| new.partition_point(|&at| at < count);
        let fees = |count: usize| REPEAT_FEE * (count - new_among(count));

        let exchanges = if let Some(model) = &mut self.model {
            let unscored: Vec<ScoreRequest> = new.iter().map(|&at| requests[at].clone()).collect();
            let cost = |stop: usize| {
                Ok(model.score_cost(&unscored[..new_among(stops[stop])])? + fees(stops[stop]))
            };
            let count = stops[affordable(stops.len() - 1, call_context.limit, cost)?];
            let paid_for = &unscored[..new_among(count)];
            let scored = trace_span!("model", name = "scoring").in_scope(|| {
                match is_base && !paid_for.is_empty() {
                    true => model.score_with_base(paid_for),
                    false => model.score(paid_for),
                }
            })?;
            let mut scored: BTreeMap<_, _> = new.iter().map(|&at| keys[at]).zip(scored).collect();
            let exchange = |(request, key): (&ScoreRequest, &TextHash)| {
                let (scores, tokens) = match scored.get_mut(key) {
                    Some(scored) => (scored.logprobs.clone(), std::mem::take(&mut scored.tokens)),
                    None => (cache.get(*key).unwrap_or_default().to_vec(), 0),
                };
                let prompt = model.render(&request.prompt);
                let result = CallResult::Scores(scores);
                Exchange { batch, prompt, result, tokens: tokens as u32 }
            };
            requests[..count].iter().zip(&keys).map(exchange).collect()
        } else {
            let recorded = self.recorded(batch, requests.iter().map(|request| &request.prompt))?;
            let is_complete = call_context.limit.is_some() || recorded.len() == requests.len();
            let fits = is_complete && stops.contains(&recorded.len());
            fits.then_some(recorded).ok_or(Error::NotRecorded)?
        };

        let mut results = Vec::new();
        for ((exchange, request), key) in exchanges.iter().zip(requests).zip(keys) {
            let CallResult::Scores(scores) = &exchange.result else {
                return Err(Error::NotRecorded);
            };
            if scores.len() != request.options.len()
                || !scores.iter().all(|score| score.is_finite())
            {
                let problem = "it gave an option no finite score".into();
                return Err(sim_llm::Error::Backend(problem).into());
            }
            self.state.cache.insert(key, scores);
            results.push(PerOption::from_slice(scores));
        }
        let (first, tokens) = self.log(exchanges, call_context);
        Ok(BatchReply { first, cost: tokens + fees(results.len()), results })
    }

    /// Generates text for as many of the first `requests` as the limit pays for. Each result is a
    /// text, and whether it finished before a limit cut it short.
    pub(crate) fn generate(
        &mut self,
        requests: &[GenerateRequest],
        call_context: CallContext<'_>,
    ) -> Result<BatchReply<(String, bool)>, Error> {
        let batch = self.state.next_batch(call_context.tick);
        let exchanges = if let Some(model) = &mut self.model {
            let cost = |count| model.generate_cost(&requests[..count]);
            let requests = &requests[..affordable(requests.len(), call_context.limit, cost)?];
            let exchange = |(request, line): (&GenerateRequest, sim_llm::Generated)| {
                let result = CallResult::Text { text: line.text, finished: line.finished };
                (request.prompt.clone(), result, line.tokens as u32)
            };
            let generated =
                trace_span!("model", name = "writing").in_scope(|| model.generate(requests))?;
            let lines = requests.iter().zip(generated).map(exchange);
            let rendered = |(prompt, result, tokens)| Exchange {
                batch,
                prompt: model.render(&prompt),
                result,
                tokens,
            };
            lines.map(rendered).collect()
        } else {
            let recorded = self.recorded(batch, requests.iter().map(|request| &request.prompt))?;
            let is_complete = call_context.limit.is_some() || recorded.len() == requests.len();
            is_complete.then_some(recorded).ok_or(Error::NotRecorded)?
        };
        let text = |exchange: &Exchange| match &exchange.result {
            CallResult::Text { text, finished } => Ok((text.clone(), *finished)),
            _ => Err(Error::NotRecorded),
        };
        let results = exchanges.iter().map(text).collect::<Result<_, _>>()?;
        let (first, cost) = self.log(exchanges, call_context);
        Ok(BatchReply { first, results, cost })
    }

    /// Gives a vector to each of the `texts`, which must be distinct. Only sentences that are not
    /// cached go to the encoder.
    pub(crate) fn encode(
        &mut self,
        texts: &[&str],
        call_context: CallContext<'_>,
    ) -> Result<(), Error> {
        let sentences = self.state.vectors.new_sentences(texts);
        let encoded = self.encode_each(&sentences, vectors::shortened, call_context)?;
        if encoded.iter().any(|vector| vector.len() != vectors::WIDTH) {
            return Err(Error::NotRecorded);
        }
        let encoded = sentences.iter().map(String::as_str).zip(encoded.iter().map(Vec::as_slice));
        self.state.vectors.add(texts, &encoded.collect::<Vec<_>>());
        Ok(())
    }

    /// Returns each sentence's vector, as `round` leaves it. The list is empty without an encoder.
    pub(crate) fn encode_each(
        &mut self,
        sentences: &[String],
        round: fn(&[f32]) -> Vec<i16>,
        call_context: CallContext<'_>,
    ) -> Result<Vec<Vec<i16>>, Error> {
        let batch = self.state.next_batch(call_context.tick);
        let exchanges: Vec<Exchange> = if let Some(model) = &self.model {
            let _span = trace_span!("model", name = "encoding").entered();
            let encoded = model.encoder().map(|encoder| encoder.encode(sentences)).transpose()?;
            let exchange = |(sentence, vector): (&String, Vec<f32>)| {
                let result = CallResult::Vector(round(&vector));
                Exchange { batch, prompt: sentence.clone(), result, tokens: 0 }
            };
            sentences.iter().zip(encoded.unwrap_or_default()).map(exchange).collect()
        } else {
            let count = self.record.iter().take_while(|exchange| exchange.batch == batch).count();
            self.record.drain(..count).collect()
        };
        // A mind that has no encoder records nothing.
        let prompts = exchanges.iter().map(|exchange| &exchange.prompt);
        if !exchanges.is_empty() && !prompts.eq(sentences) {
            return Err(Error::NotRecorded);
        }
        let vector = |exchange: &Exchange| match &exchange.result {
            CallResult::Vector(vector) => Ok(vector.clone()),
            _ => Err(Error::NotRecorded),
        };
        let encoded = exchanges.iter().map(vector).collect::<Result<_, _>>()?;
        self.log(exchanges, call_context);
        Ok(encoded)
    }

    /// Takes a batch's calls from the record. They must be for the first `prompts`, in order.
    fn recorded<'a>(
        &mut self,
        batch: u32,
        mut prompts: impl Iterator<Item = &'a Prompt>,
    ) -> Result<Vec<Exchange>, Error> {
        let count = self.record.iter().take_while(|exchange| exchange.batch == batch).count();
        let check = |exchange: Exchange| {
            let Prompt { system, user, begun, .. } = prompts.next().ok_or(Error::NotRecorded)?;
            let is_same = [system, user].iter().all(|text| exchange.prompt.contains(text.as_str()))
                && exchange.prompt.ends_with(begun);
            is_same.then_some(exchange).ok_or(Error::NotRecorded)
        };
        self.record.drain(..count).map(check).collect()
    }

    /// Logs a batch's calls. Returns the id of the first, and the tokens of all.
    fn log(&mut self, exchanges: Vec<Exchange>, call_context: CallContext<'_>) -> (CallId, usize) {
        let first = CallId(self.first_call.0 + call_context.calls.len() as u64);
        let mut tokens = 0;
        for (index, exchange) in exchanges.into_iter().enumerate() {
            tokens += exchange.tokens as usize;
            call_context.calls.push(Call {
                id: CallId(first.0 + index as u64),
                mind: self.mind,
                purpose: call_context.purpose,
                question: call_context.question,
                subject: call_context.subjects.get(index).copied().unwrap_or_default(),
                exchange,
                audit: None,
            });
        }
        (first, tokens)
    }
}

impl LlmClientState {
    fn next_batch(&mut self, tick: u32) -> u32 {
        let batch = if self.tick == tick { self.batches } else { 0 };
        self.tick = tick;
        self.batches = batch + 1;
        batch
    }
}

/// Finds by bisection the largest `n`, up to `count`, for which `cost(n)` is within any `limit`.
fn affordable(
    count: usize,
    limit: Option<usize>,
    cost: impl Fn(usize) -> Result<usize, sim_llm::Error>,
) -> Result<usize, Error> {
    let Some(limit) = limit else { return Ok(count) };
    let mut fits = 0;
    let mut too_many = count + 1;
    let mut trial = count;
    while too_many - fits > 1 {
        if cost(trial)? <= limit {
            fits = trial;
        } else {
            too_many = trial;
        }
        trial = fits.midpoint(too_many);
    }
    Ok(fits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_is_the_longest_that_its_limit_pays_for() {
        for limit in 0..80 {
            let count = affordable(10, Some(limit), |count| Ok(7 * count)).unwrap();
            assert_eq!(count, (limit / 7).min(10));
        }
    }
}
