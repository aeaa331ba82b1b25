//! The only place where the model is called, so that every call is logged.

use sim_core::{AgentId, Call, CallId, CallPurpose, CallResult, DecisionId, QuestionId, Shares};
use sim_llm::{Error, GenerateRequest, Generated, LanguageModel, Prompt, ScoreRequest};

pub(crate) struct Oracle {
    pub(crate) model: Box<dyn LanguageModel>,
    pub(crate) next_call: u64,
}

/// Where a batch of calls is logged, and as what.
pub(crate) struct Errand<'a> {
    pub(crate) calls: &'a mut Vec<Call>,
    pub(crate) question: QuestionId,
    pub(crate) purpose: CallPurpose,
    /// For each request, or empty for synthetic cases.
    pub(crate) subjects: &'a [(AgentId, DecisionId)],
}

/// The results of a batch. Its calls are numbered on from `first`.
pub(crate) struct Reply<T> {
    pub(crate) first: CallId,
    pub(crate) results: Vec<T>,
    pub(crate) tokens: usize,
}

impl Oracle {
    pub(crate) fn score(
        &mut self,
        requests: &[ScoreRequest],
        errand: Errand<'_>,
    ) -> Result<Reply<Shares>, Error> {
        let scored = self.model.score(requests)?;
        if scored.iter().flat_map(|scored| &scored.logprobs).any(|logprob| !logprob.is_finite()) {
            return Err(Error::Backend("it gave an option no finite score".into()));
        }
        let calls = requests.iter().zip(&scored).map(|(request, scored)| {
            (&request.prompt, CallResult::Scores(scored.logprobs.clone()), scored.tokens)
        });
        let (first, tokens) = self.log(calls, errand);
        Ok(Reply {
            first,
            tokens,
            results: scored.into_iter().map(|scored| scored.logprobs.into()).collect(),
        })
    }

    pub(crate) fn generate(
        &mut self,
        requests: &[GenerateRequest],
        errand: Errand<'_>,
    ) -> Result<Reply<Generated>, Error> {
        let results = self.model.generate(requests)?;
        let calls = requests.iter().zip(&results).map(|(request, result)| {
            (&request.prompt, CallResult::Text(result.text.clone()), result.tokens)
        });
        let (first, tokens) = self.log(calls, errand);
        Ok(Reply { first, tokens, results })
    }

    fn log<'a>(
        &mut self,
        calls: impl Iterator<Item = (&'a Prompt, CallResult, usize)>,
        errand: Errand<'_>,
    ) -> (CallId, usize) {
        let (first, mut total) = (CallId(self.next_call), 0);
        for (index, (prompt, result, tokens)) in calls.enumerate() {
            errand.calls.push(Call {
                id: CallId(self.next_call),
                purpose: errand.purpose,
                question: errand.question,
                subject: errand.subjects.get(index).copied(),
                prompt: self.model.render(prompt),
                result,
                tokens: tokens as u32,
                audit: None,
            });
            self.next_call += 1;
            total += tokens;
        }
        (first, total)
    }
}
