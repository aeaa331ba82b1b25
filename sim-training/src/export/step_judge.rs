//! Asks a model to label steps. The model sees the situation and the choice, but never the outcome.

use std::collections::hash_map::{Entry, HashMap};

use sim_llm::{LanguageModel, Prompt, ScoreRequest, Scored};
use sim_runner::Error;

use crate::credit::labels::StepLabel;

const SYSTEM: &str = "You judge one step that a person takes.";
const QUESTION: &str =
    "Does that step make progress, explore something new, achieve nothing, or do harm?";
const ANSWER_START: &str = "That step is";
/// The words that the model chooses among, in the order of [`StepLabel::ALL`].
const VERDICTS: [&str; 4] = [" helpful", " exploratory", " pointless", " harmful"];

/// The most situations whose labels are cached.
const MAX_CACHED: usize = 1 << 14;

pub(super) struct StepJudge {
    model: Box<dyn LanguageModel>,
    /// The labels of a situation's options, keyed by the questions that were asked about them.
    cache: HashMap<Vec<String>, Vec<StepLabel>>,
}

impl StepJudge {
    pub(super) fn new(model: Box<dyn LanguageModel>) -> Self {
        Self { model, cache: HashMap::new() }
    }

    /// Labels the choice of `options[pick]` in answer to `prompt`.
    pub(super) fn label(
        &mut self,
        prompt: &Prompt,
        options: &[String],
        pick: usize,
    ) -> Result<StepLabel, Error> {
        let Prompt { system, user, begun, .. } = prompt;
        let case = |option| {
            format!(
                "{system} They are told: \"{user}\" They answer: \"{begun}{option}.\" {QUESTION}"
            )
        };
        if self.cache.len() == MAX_CACHED {
            self.cache.clear();
        }
        Ok(match self.cache.entry(options.iter().map(case).collect()) {
            Entry::Occupied(entry) => entry.get()[pick],
            Entry::Vacant(entry) => {
                let labels = label_cases(&mut *self.model, entry.key())?;
                entry.insert(labels)[pick]
            }
        })
    }
}

/// Labels each case with the verdict whose score is furthest above its mean over all the `cases`.
/// The highest score would not do, since a small model favours one verdict whatever it is shown.
fn label_cases(model: &mut dyn LanguageModel, cases: &[String]) -> Result<Vec<StepLabel>, Error> {
    let request = |case: &String| ScoreRequest {
        prompt: Prompt {
            system: SYSTEM.into(),
            user: case.clone(),
            begun: ANSWER_START.into(),
            ..Prompt::default()
        },
        options: VERDICTS.map(String::from).into(),
        order: Vec::new(),
    };
    let scored = model.score(&cases.iter().map(request).collect::<Vec<_>>())?;
    if !scored.iter().flat_map(|case| &case.logprobs).all(|score| score.is_finite()) {
        return Err(
            sim_llm::Error::Backend("the judge gave a verdict no finite score".into()).into()
        );
    }
    let mean = |verdict: usize| {
        scored.iter().map(|case| case.logprobs[verdict]).sum::<f32>() / scored.len() as f32
    };
    let label = |case: &Scored| {
        let lift = |label: &StepLabel| case.logprobs[*label as usize] - mean(*label as usize);
        StepLabel::ALL.into_iter().max_by(|a, b| lift(a).total_cmp(&lift(b)))
    };
    Ok(scored.iter().filter_map(label).collect())
}
