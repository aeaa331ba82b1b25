//! The referee, which sorts an agent's action into one of the world's verbs, or finds that none fits.
//!
//! A small model and the sentence encoder make different mistakes, so their evidence is added. The
//! model's scores are first divided by its taste for each kind, which is measured on the examples
//! that its prompt does not show.

use sim_core::{ActionKind, CallId, CallPurpose, CallSubject, Line, LineRequest, Round, Verdict};

use crate::Error;
use crate::budget::token_buckets::TokenBuckets;
use crate::calibration::{column_means, softmax};
use crate::client::cache::TextHash;
use crate::client::{CallContext, LlmClient};
use crate::prompt::referee::{self, SHOWN_EXAMPLES};
use crate::prompt::PromptBuilder;

/// The weight of an action's cosine with a kind's examples, beside the model's log-probability.
const NEARNESS_WEIGHT: f32 = 20.0;
/// The most examples of each kind that the model's taste is measured on.
const CALIBRATION_EXAMPLES: usize = 3;
/// The length of a vector, whose values are rounded to whole numbers.
const VECTOR_LENGTH: f32 = 1024.0;

/// Sorts one round of actions.
pub(crate) struct Referee<'a, 'r> {
    pub(crate) prompt_builder: &'a PromptBuilder<'a>,
    pub(crate) kinds: &'a [ActionKind],
    pub(crate) client: &'a mut LlmClient,
    pub(crate) buckets: Option<&'a mut TokenBuckets>,
    pub(crate) round: Round<'r>,
}

impl Referee<'_, '_> {
    /// Gives a verdict on each request's words, or on as many as the budget pays for.
    pub(crate) fn rule(mut self, requests: &[LineRequest]) -> Result<Vec<Option<Line>>, Error> {
        let mut lines = vec![None; requests.len()];
        let Some(taste) = self.taste()? else { return Ok(lines) };
        let words = |request: &LineRequest| {
            request.situation.words.as_ref().map(|words| words[0].1.to_string())
        };
        let actions: Vec<String> = requests.iter().filter_map(words).collect();
        let subjects: Vec<_> = requests.iter().map(subject).collect();
        let (first, scores) = self.score(&actions, &subjects, &Vec::from_iter(0..=actions.len()))?;
        let mut vectors = self.encode(&actions[..scores.len()], &subjects)?.into_iter();
        let centres = if vectors.len() > 0 { self.centres()? } else { Vec::new() };
        for ((line, mut scores), call) in lines.iter_mut().zip(scores).zip(first.0..) {
            let vector = vectors.next().unwrap_or_default();
            scores.iter_mut().zip(&taste).for_each(|(score, taste)| *score -= taste);
            for (score, centre) in scores.iter_mut().zip(centres.chunks(vector.len().max(1))) {
                let dot: f32 = centre.iter().zip(&vector).map(|(a, &b)| a * f32::from(b)).sum();
                *score += NEARNESS_WEIGHT * dot / VECTOR_LENGTH;
            }
            let best = scores.iter().zip(self.kinds).max_by(|(a, _), (b, _)| a.total_cmp(b));
            let verb = best.and_then(|(_, kind)| kind.verb);
            let verdict = Some(Box::new(Verdict { verb, vector }));
            *line = Some(Line { verdict, call: Some(CallId(call)), ..Line::default() });
        }
        Ok(lines)
    }

    /// Returns the key under which the client's cache keeps what is worked out from the examples.
    fn key(&self, what: &str) -> TextHash {
        TextHash::of_texts([what, &self.prompt_builder.kind.name])
    }

    /// Returns the log of each kind's mean probability over the examples that the prompt does not
    /// show, or `None` if the budget cannot pay for those.
    fn taste(&mut self) -> Result<Option<Vec<f32>>, Error> {
        let key = self.key("taste");
        if let Some(taste) = self.client.state.cache.get(key) {
            return Ok(Some(taste.into()));
        }
        // Each kind has as many as the others, or it would seem to be a taste of the model's.
        let unshown = self.kinds.iter().map(|kind| &kind.examples[SHOWN_EXAMPLES..]);
        let count = unshown.clone().map(<[_]>::len).fold(CALIBRATION_EXAMPLES, usize::min);
        let examples: Vec<String> = unshown.flat_map(|all| &all[..count]).cloned().collect();
        let (_, scores) = self.score(&examples, &[], &[0, examples.len()])?;
        if scores.is_empty() {
            return Ok(None);
        }
        let probs: Vec<_> = scores.iter().map(|scores| softmax(scores[..].into())).collect();
        let log = |mean: f64| libm::log(mean.max(1e-30)) as f32;
        let taste: Vec<f32> = column_means(&probs).into_iter().map(log).collect();
        self.client.state.cache.insert(key, &taste);
        Ok(Some(taste))
    }

    /// Returns the direction of each kind's meaning and examples, one kind after another.
    fn centres(&mut self) -> Result<Vec<f32>, Error> {
        let key = self.key("centres");
        if let Some(centres) = self.client.state.cache.get(key) {
            return Ok(centres.into());
        }
        let texts = self.kinds.iter().flat_map(|kind| kind.examples.iter().chain([&kind.meaning]));
        let mut vectors = self.encode(&texts.cloned().collect::<Vec<_>>(), &[])?.into_iter();
        let mut centres = Vec::new();
        for kind in self.kinds {
            let own = vectors.by_ref().take(kind.examples.len() + 1);
            let own: Vec<Vec<f32>> = own.map(|all| all.into_iter().map(f32::from).collect()).collect();
            let mean = column_means(&own);
            let length = mean.iter().map(|value| value * value).sum::<f64>().sqrt().max(1e-9);
            centres.extend(mean.iter().map(|value| (value / length) as f32));
        }
        self.client.state.cache.insert(key, &centres);
        Ok(centres)
    }

    /// Scores the kinds for each action. Returns the id of the first call too.
    fn score(
        &mut self,
        actions: &[String],
        subjects: &[CallSubject],
        stops: &[usize],
    ) -> Result<(CallId, Vec<Vec<f32>>), Error> {
        let PromptBuilder { catalog, kind, chat, .. } = *self.prompt_builder;
        let request = |action: &String| referee::request(catalog, kind, self.kinds, chat, action);
        let requests: Vec<_> = actions.iter().map(request).collect();
        let limit = self.buckets.as_deref().map(TokenBuckets::credit);
        let call_context = CallContext::of(&mut self.round, CallPurpose::Verdict, subjects, limit);
        let reply = self.client.score(&requests, stops, call_context)?;
        self.buckets.iter_mut().for_each(|buckets| buckets.spend_on_credit(reply.cost));
        Ok((reply.first, reply.results.into_iter().map(|scores| scores.into_vec()).collect()))
    }

    /// Encodes texts in full, since a student's shortened vectors sort actions far worse.
    fn encode(&mut self, texts: &[String], subjects: &[CallSubject]) -> Result<Vec<Vec<i16>>, Error> {
        let rounded = |vector: &[f32]| {
            vector.iter().map(|value| (value * VECTOR_LENGTH).round() as i16).collect()
        };
        let call_context = CallContext::of(&mut self.round, CallPurpose::Encoding, subjects, None);
        self.client.encode_each(texts, rounded, call_context)
    }
}

/// Returns whom the calls about a request's action are logged as serving.
pub(super) fn subject(request: &LineRequest) -> CallSubject {
    (Some(request.agent), None)
}
