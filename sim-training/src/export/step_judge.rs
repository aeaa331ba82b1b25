//! A model that labels steps. It sees the situation and the choice, and never what came of it.

use std::collections::hash_map::{Entry, HashMap};

use sim_llm::{LanguageModel, Prompt, ScoreRequest, Scored};
use sim_runner::Error;

use crate::credit::labels::Label;

const SYSTEM: &str = "You judge one step that a person takes.";
const ASK: &str =
    "Does that step make progress, explore something new, achieve nothing, or do harm?";
const LEAD: &str = "That step is";
/// In the order of [`Label::ALL`].
const VERDICTS: [&str; 4] = [" helpful", " exploratory", " pointless", " harmful"];

/// The most situations whose labels are kept.
const KEPT: usize = 1 << 14;

pub(super) struct Judge {
    model: Box<dyn LanguageModel>,
    /// By what is asked about each option, the label of each.
    known: HashMap<Vec<String>, Vec<Label>>,
}

impl Judge {
    pub(super) fn new(model: Box<dyn LanguageModel>) -> Self {
        Self { model, known: HashMap::new() }
    }

    pub(super) fn label(
        &mut self,
        seen: &Prompt,
        options: &[String],
        pick: usize,
    ) -> Result<Label, Error> {
        let Prompt { system, user, begun, .. } = seen;
        let case = |option| {
            format!("{system} They are told: \"{user}\" They answer: \"{begun}{option}.\" {ASK}")
        };
        if self.known.len() == KEPT {
            self.known.clear();
        }
        Ok(match self.known.entry(options.iter().map(case).collect()) {
            Entry::Occupied(known) => known.get()[pick],
            Entry::Vacant(new) => {
                let labels = labels(&mut *self.model, new.key())?;
                new.insert(labels)[pick]
            }
        })
    }
}

/// A small model favours one verdict whatever it is shown. So a case's label is the verdict that it
/// gets most above the mean of all the `cases`.
fn labels(model: &mut dyn LanguageModel, cases: &[String]) -> Result<Vec<Label>, Error> {
    let request = |case: &String| ScoreRequest {
        prompt: Prompt {
            system: SYSTEM.into(),
            user: case.clone(),
            begun: LEAD.into(),
            ..Prompt::default()
        },
        options: VERDICTS.map(String::from).into(),
    };
    let scored = model.score(&cases.iter().map(request).collect::<Vec<_>>())?;
    if !scored.iter().flat_map(|it| &it.logprobs).all(|score| score.is_finite()) {
        return Err(
            sim_llm::Error::Backend("the judge gave a verdict no finite score".into()).into()
        );
    }
    let mean =
        |at: usize| scored.iter().map(|it| it.logprobs[at]).sum::<f32>() / scored.len() as f32;
    let label = |case: &Scored| {
        let lift = |label: &Label| case.logprobs[*label as usize] - mean(*label as usize);
        Label::ALL.into_iter().max_by(|a, b| lift(a).total_cmp(&lift(b)))
    };
    Ok(scored.iter().filter_map(label).collect())
}
