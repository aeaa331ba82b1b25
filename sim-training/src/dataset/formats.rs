//! The export formats, and the columns of each. `docs/exports.md` says what the columns mean.
//!
//! To add a format, add it to [`DatasetFormat`] and give it an arm in [`encode`].

use std::cell::Cell;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, ListArray, RecordBatch, StructArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, Field};
use serde_json::json;
use sim_data::Columns;

use super::example::{DecisionState, TrainingExample};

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
    Messages,
}

impl DatasetFormat {
    pub const ALL: [Self; 8] = [
        Self::Sft,
        Self::Dpo,
        Self::Kto,
        Self::Reward,
        Self::Grpo,
        Self::Verl,
        Self::Transitions,
        Self::Messages,
    ];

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
            Self::Messages => "messages",
        }
    }

    /// Returns whether a row compares a chosen option with a rejected one.
    pub fn has_pairs(self) -> bool {
        matches!(self, Self::Dpo | Self::Reward)
    }

    /// Returns whether a row has a payoff for every option.
    pub fn has_payoffs(self) -> bool {
        self.has_pairs() || matches!(self, Self::Grpo | Self::Verl)
    }
}

/// A dataset's format, and the form of its texts.
#[derive(Clone)]
pub(crate) struct DatasetLayout {
    pub format: DatasetFormat,
    /// Whether each text is a list of chat messages, and not a string in one model's format.
    pub has_messages: bool,
    /// In `messages`, the judge's dimensions, each of which is a column.
    pub dimensions: Vec<String>,
}

type ExampleColumns<'a> = Columns<'a, TrainingExample>;
/// A chat's turns, as each one's role and content. A turn with no content is left out.
type Turns<'a> = Vec<(&'static str, &'a str)>;

impl DatasetLayout {
    /// Adds a column that has the prompt of each row's `state`.
    fn prompt<'a>(
        &self,
        columns: ExampleColumns<'a>,
        name: &str,
        state: fn(&TrainingExample) -> Option<&DecisionState>,
    ) -> Result<ExampleColumns<'a>, ArrowError> {
        if self.has_messages {
            let chats = chats(columns.rows(), |row| Some(state(row)?.turns()))?;
            return Ok(columns.nest(name, chats));
        }
        Ok(columns.add(name, |row| Some(state(row)?.prompt.as_str())))
    }

    /// Adds a column that has a reply to each row's prompt.
    fn reply<'a>(
        &self,
        columns: ExampleColumns<'a>,
        name: &str,
        text: fn(&TrainingExample) -> &str,
    ) -> Result<ExampleColumns<'a>, ArrowError> {
        if self.has_messages {
            let chats = chats(columns.rows(), |row| Some(vec![("assistant", text(row))]))?;
            return Ok(columns.nest(name, chats));
        }
        Ok(columns.add(name, text))
    }
}

impl DecisionState {
    fn turns(&self) -> Turns<'_> {
        ["system", "user"].into_iter().zip(self.messages.iter().map(String::as_str)).collect()
    }
}

impl TrainingExample {
    /// Returns the example's conversation, in which its agent is the assistant.
    fn whole_chat(&self) -> Turns<'_> {
        let [system, _] = &self.state.messages;
        let mut turns = vec![("system", system.as_str())];
        for (index, heard) in self.chat.heard.iter().enumerate() {
            turns.push(("user", heard));
            turns.extend(self.chat.turns.get(index).map(|turn| ("assistant", turn.text.as_str())));
        }
        turns
    }
}

/// Builds a column in which each row is a list of messages.
fn chats<'a>(
    examples: &'a [TrainingExample],
    turns: impl Fn(&'a TrainingExample) -> Option<Turns<'a>>,
) -> Result<ArrayRef, ArrowError> {
    let mut chats: Vec<_> = examples.iter().map(turns).collect();
    chats.iter_mut().flatten().for_each(|chat| chat.retain(|(_, content)| !content.is_empty()));
    let turns: Vec<_> = chats.iter().flatten().flatten().collect();
    let turns = Columns::of(&turns)
        .add("role", |&&(role, _)| role)
        .add("content", |&&(_, content)| content);
    let turns = Arc::new(StructArray::from(turns.finish()?));
    let item = Field::new_list_field(turns.data_type().clone(), true);
    let offsets =
        OffsetBuffer::from_lengths(chats.iter().map(|chat| chat.as_ref().map_or(0, Vec::len)));
    let present = NullBuffer::from_iter(chats.iter().map(Option::is_some));
    Ok(Arc::new(ListArray::try_new(item.into(), offsets, turns, Some(present))?))
}

/// Builds the rows of `examples`. `first_index` is the number of rows that the split already has.
pub(super) fn encode(
    layout: &DatasetLayout,
    examples: &[TrainingExample],
    split: &str,
    first_index: u64,
) -> Result<RecordBatch, ArrowError> {
    let prompt = |name| layout.prompt(Columns::of(examples), name, |row| Some(&row.state));
    let prompt_and_completion =
        || layout.reply(prompt("prompt")?, "completion", |row| &row.completion);
    let columns = match layout.format {
        DatasetFormat::Sft if layout.has_messages => {
            let whole = chats(examples, |row| {
                Some([row.state.turns(), vec![("assistant", &row.completion)]].concat())
            });
            with_credit(prompt_and_completion()?.nest("messages", whole?))
        }
        DatasetFormat::Sft => with_credit(prompt_and_completion()?),
        DatasetFormat::Kto => {
            with_credit(prompt_and_completion()?.add("label", |row| row.is_selected))
        }
        DatasetFormat::Dpo | DatasetFormat::Reward => {
            let columns = layout
                .reply(prompt("prompt")?, "chosen", |row| &row.option_texts[row.payoffs.chosen])?;
            let columns =
                layout.reply(columns, "rejected", |row| &row.option_texts[row.payoffs.rejected])?;
            with_payoffs(
                columns
                    .add("gap", |row| row.payoffs.gap())
                    .add("gap_error", |row| row.payoffs.gap_error),
            )
        }
        DatasetFormat::Grpo => with_payoffs(prompt("prompt")?),
        DatasetFormat::Verl => return encode_verl(examples, split, first_index),
        DatasetFormat::Messages => {
            let columns = Columns::of(examples)
                .nest("messages", chats(examples, |row| Some(row.whole_chat()))?)
                .list("rewards", |row| Some(row.chat.turns.iter().map(|turn| turn.reward)))
                .list("advantages", |row| Some(row.chat.turns.iter().map(|turn| turn.advantage)))
                .list("moves", |row| Some(row.chat.turns.iter().map(|turn| turn.option.as_str())))
                .list("decisions", |row| {
                    Some(row.chat.turns.iter().map(|turn| turn.decision as i64))
                })
                .add("conversation", |row| row.chat.conversation as i64)
                .add("after_the_fact", |row| row.chat.is_after_the_fact);
            layout.dimensions.iter().fold(columns, |columns, name| {
                columns.add(&format!("judge_{name}"), |row| row.chat.scores.get(name).copied())
            })
        }
        DatasetFormat::Transitions => layout
            .prompt(
                prompt("state")?
                    .add("action", |row| row.state.choices[row.pick].as_str())
                    .add("reward", |row| row.reward),
                "next_state",
                |row| row.next_state.as_ref(),
            )?
            .add("done", |row| row.is_done)
            .add("action_text", |row| row.completion.as_str())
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
fn with_origin(columns: ExampleColumns<'_>) -> ExampleColumns<'_> {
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

fn with_credit(columns: ExampleColumns<'_>) -> ExampleColumns<'_> {
    columns
        .add("reward", |row| Some(row.step.credit?.reward))
        .add("return", |row| Some(row.step.credit?.discounted_return))
        .add("advantage", |row| row.advantage)
        .add("step_label", |row| Some(row.step.label?.name()))
        .add("speech", |row| row.is_speech)
        .list("texts", |row| text_list(&row.option_texts).filter(|_| !row.is_speech))
        .list("probs", |row| (!row.is_speech).then(|| row.probs.iter().copied()))
}

fn with_payoffs(columns: ExampleColumns<'_>) -> ExampleColumns<'_> {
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
    let as_struct = |rows: RecordBatch| Arc::new(StructArray::from(rows));
    let reward_model = Columns::of(examples).add("style", |_| "rule").add("ground_truth", |row| {
        json!({ "texts": row.option_texts, "payoffs": row.payoffs.means }).to_string()
    });
    let index = Cell::new(first_index as i64);
    let extra_info = Columns::of(examples)
        .add("split", |_| split)
        .add("index", |_| index.replace(index.get() + 1));
    Columns::of(examples)
        .add("data_source", |_| "populace")
        .nest("prompt", chats(examples, |row| Some(row.state.turns()))?)
        .add("ability", |row| row.state.question.as_str())
        .nest("reward_model", as_struct(reward_model.finish()?))
        .nest("extra_info", as_struct(with_origin(with_payoffs(extra_info)).finish()?))
        .finish()
}
