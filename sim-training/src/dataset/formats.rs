//! The export formats, and the columns of each. `docs/training.md` says what the columns mean.
//!
//! To add a format, add it to [`DatasetFormat`] and give it an arm in [`encode`].

use std::cell::Cell;
use std::sync::Arc;

use arrow_array::{Array, ListArray, RecordBatch, StructArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{ArrowError, Field};
use serde_json::json;
use sim_data::Columns;

use super::example::TrainingExample;

/// The layout of a dataset, named for the kind of trainer that reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DatasetFormat {
    Sft,
    Dpo,
    Kto,
    Reward,
    Grpo,
    Verl,
    Transitions,
}

impl DatasetFormat {
    pub const ALL: [Self; 7] =
        [Self::Sft, Self::Dpo, Self::Kto, Self::Reward, Self::Grpo, Self::Verl, Self::Transitions];

    /// Returns the name that `--format` takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sft => "sft",
            Self::Dpo => "dpo",
            Self::Kto => "kto",
            Self::Reward => "reward",
            Self::Grpo => "grpo",
            Self::Verl => "verl",
            Self::Transitions => "transitions",
        }
    }

    /// Returns whether a row compares a chosen option with a rejected one.
    pub fn has_pairs(self) -> bool {
        matches!(self, Self::Dpo | Self::Reward)
    }

    /// Returns whether a row needs rollouts of every option.
    pub fn has_counterfactuals(self) -> bool {
        self.has_pairs() || matches!(self, Self::Grpo | Self::Verl)
    }
}

/// Builds the rows of `examples`. `first_index` is the number of rows that the split already has.
pub(super) fn encode(
    format: DatasetFormat,
    examples: &[TrainingExample],
    split: &str,
    first_index: u64,
) -> Result<RecordBatch, ArrowError> {
    let prompt = || Columns::of(examples).add("prompt", |row| row.state.prompt.as_str());
    let prompt_and_completion = || prompt().add("completion", |row| row.completion.as_str());
    let columns = match format {
        DatasetFormat::Sft => with_credit(prompt_and_completion()),
        DatasetFormat::Kto => {
            with_credit(prompt_and_completion().add("label", |row| row.is_selected))
        }
        DatasetFormat::Dpo | DatasetFormat::Reward => with_payoffs(
            prompt()
                .add("chosen", |row| row.option_texts[row.payoffs.best].as_str())
                .add("rejected", |row| row.option_texts[row.payoffs.worst].as_str())
                .add("gap", |row| row.payoffs.gap())
                .add("gap_error", |row| row.payoffs.gap_error),
        ),
        DatasetFormat::Grpo => with_payoffs(prompt()),
        DatasetFormat::Verl => return encode_verl(examples, split, first_index),
        DatasetFormat::Transitions => Columns::of(examples)
            .add("state", |row| row.state.prompt.as_str())
            .add("action", |row| row.state.choices[row.pick].as_str())
            .add("reward", |row| row.reward)
            .add("next_state", |row| Some(row.next_state.as_ref()?.prompt.as_str()))
            .add("done", |row| row.is_done)
            .list("actions", |row| text_list(&row.state.choices))
            .list("probs", |row| Some(row.probs.iter().copied()))
            .list("cues", |row| text_list(&row.state.cues))
            .add("next_tick", |row| Some(row.next_state.as_ref()?.tick))
            .add("next_question", |row| Some(row.next_state.as_ref()?.question.as_str()))
            .list("next_actions", |row| text_list(&row.next_state.as_ref()?.choices))
            .list("next_cues", |row| text_list(&row.next_state.as_ref()?.cues))
            .add("return", |row| Some(row.step.credit?.discounted_return))
            .add("advantage", |row| row.advantage),
    };
    with_origin(columns).finish()
}

/// Adds the columns that every format has, which say where a row came from.
fn with_origin(columns: Columns<'_, TrainingExample>) -> Columns<'_, TrainingExample> {
    columns
        .add("run", |row| row.run)
        .add("decision", |row| row.step.decision as i64)
        .add("tick", |row| row.state.tick)
        .add("agent", |row| row.step.agent)
        .add("question", |row| row.state.question.as_str())
        .add("choice", |row| row.state.choices[row.pick].as_str())
        .add("propensity", |row| row.probs[row.pick])
        .add("source", |row| row.source.name())
        .add("group", |row| row.group.as_deref())
        .add("episode", |row| row.seat.as_ref().map(|(episode, _)| *episode as i64))
        .add("role", |row| row.seat.as_ref().map(|(_, role)| role.as_str()))
        .add("period_end", |row| Some(row.step.credit?.period_end))
        .add("model_share", |row| Some(row.step.credit?.model_share))
}

fn with_credit(columns: Columns<'_, TrainingExample>) -> Columns<'_, TrainingExample> {
    columns
        .add("reward", |row| Some(row.step.credit?.reward))
        .add("return", |row| Some(row.step.credit?.discounted_return))
        .add("advantage", |row| row.advantage)
        .add("step_label", |row| Some(row.step.label?.name()))
        .add("speech", |row| row.is_speech)
}

fn with_payoffs(columns: Columns<'_, TrainingExample>) -> Columns<'_, TrainingExample> {
    columns
        .list("options", |row| text_list(&row.state.choices))
        .list("texts", |row| text_list(&row.option_texts))
        .list("payoffs", |row| Some(row.payoffs.means.iter().copied()))
        .list("payoff_errors", |row| Some(row.payoffs.errors.iter().copied()))
        .add("rollouts", |row| row.payoffs.rollouts)
}

fn text_list(texts: &[String]) -> Option<impl Iterator<Item = &str>> {
    Some(texts.iter().map(String::as_str))
}

/// Builds verl's nested rows, in which the prompt is a list of chat messages.
fn encode_verl(
    examples: &[TrainingExample],
    split: &str,
    first_index: u64,
) -> Result<RecordBatch, ArrowError> {
    fn messages_of(example: &TrainingExample) -> impl Iterator<Item = (&str, &str)> {
        let contents = example.messages.iter().map(String::as_str);
        ["system", "user"].into_iter().zip(contents).filter(|(_, content)| !content.is_empty())
    }
    let as_struct = |rows: RecordBatch| Arc::new(StructArray::from(rows));
    let messages: Vec<_> = examples.iter().flat_map(messages_of).collect();
    let messages = Columns::of(&messages)
        .add("role", |&(role, _)| role)
        .add("content", |&(_, content)| content);
    let messages = as_struct(messages.finish()?);
    let item = Field::new_list_field(messages.data_type().clone(), true);
    let offsets = OffsetBuffer::from_lengths(examples.iter().map(|row| messages_of(row).count()));
    let reward_model = Columns::of(examples).add("style", |_| "rule").add("ground_truth", |row| {
        json!({ "texts": row.option_texts, "payoffs": row.payoffs.means }).to_string()
    });
    let index = Cell::new(first_index as i64);
    let extra_info = Columns::of(examples)
        .add("split", |_| split)
        .add("index", |_| index.replace(index.get() + 1));
    Columns::of(examples)
        .add("data_source", |_| "populace")
        .nest("prompt", Arc::new(ListArray::try_new(item.into(), offsets, messages, None)?))
        .add("ability", |row| row.state.question.as_str())
        .nest("reward_model", as_struct(reward_model.finish()?))
        .nest("extra_info", as_struct(with_origin(with_payoffs(extra_info)).finish()?))
        .finish()
}
