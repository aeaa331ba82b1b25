//! The columns of each training format. `docs/training.md` says what they mean.

use std::sync::Arc;

use arrow_array::Array;
use arrow_array::{ListArray, RecordBatch, StructArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{ArrowError, Field};
use sim_core::Source;
use sim_data::Columns;

use crate::credit::Step;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Sft,
    Dpo,
    Kto,
    Reward,
    Grpo,
    Verl,
    Transitions,
}

impl Format {
    pub const ALL: [Self; 7] =
        [Self::Sft, Self::Dpo, Self::Kto, Self::Reward, Self::Grpo, Self::Verl, Self::Transitions];

    pub fn name(self) -> &'static str {
        ["sft", "dpo", "kto", "reward", "grpo", "verl", "transitions"][self as usize]
    }

    pub fn has_pairs(self) -> bool {
        matches!(self, Self::Dpo | Self::Reward)
    }

    pub fn has_counterfactuals(self) -> bool {
        self.has_pairs() || matches!(self, Self::Grpo | Self::Verl)
    }
}

/// What an agent faced.
#[derive(Clone, Debug)]
pub(crate) struct State {
    pub tick: u32,
    pub question: String,
    /// In the model's chat format.
    pub prompt: String,
    pub cues: Vec<String>,
    /// The alternatives' names.
    pub choices: Vec<String>,
}

/// What each option led to.
#[derive(Clone, Debug, Default)]
pub(crate) struct Payoffs {
    pub means: Vec<f64>,
    pub errors: Vec<f64>,
    pub rollouts: u32,
    /// The best option and the worst.
    pub pair: [usize; 2],
    /// Of the difference between those two, which faced the same dice.
    pub gap_error: f64,
}

impl Payoffs {
    pub(crate) fn gap(&self) -> f64 {
        self.means[self.pair[0]] - self.means[self.pair[1]]
    }
}

/// One row of any format.
#[derive(Clone, Debug)]
pub(crate) struct Example {
    /// Its run's place among those exported.
    pub run: u32,
    pub step: Step,
    pub state: State,
    /// The system's and the user's, which only verl reads.
    pub messages: [String; 2],
    pub source: Source,
    /// The one whose mind answered.
    pub group: Option<String>,
    /// Its episode and its role.
    pub seat: Option<(u64, String)>,
    /// For each alternative, the text that continues the prompt, and its probability.
    pub options: Vec<String>,
    pub probs: Vec<f32>,
    pub pick: usize,
    /// The pick's text, or a spoken line.
    pub completion: String,
    pub is_speech: bool,
    pub advantage: Option<f64>,
    pub is_selected: bool,
    pub payoffs: Payoffs,
    /// These three are of a transition. `reward` came between the two states.
    pub reward: f64,
    pub next: Option<State>,
    pub is_done: bool,
}

type Built = Result<RecordBatch, ArrowError>;

fn texts(texts: &[String]) -> Option<impl Iterator<Item = &str>> {
    Some(texts.iter().map(String::as_str))
}

/// `first` is the number of the split's rows before these.
pub(crate) fn rows(format: Format, examples: &[Example], split: &str, first: u64) -> Built {
    let all = Columns::of(examples);
    let prompted = || Columns::of(examples).add("prompt", |e| e.state.prompt.as_str());
    let completed = || prompted().add("completion", |e| e.completion.as_str());
    let columns = match format {
        Format::Sft => with_credit(completed()),
        Format::Kto => with_credit(completed().add("label", |e| e.is_selected)),
        Format::Dpo | Format::Reward => with_payoffs(
            prompted()
                .add("chosen", |e| e.options[e.payoffs.pair[0]].as_str())
                .add("rejected", |e| e.options[e.payoffs.pair[1]].as_str())
                .add("gap", |e| e.payoffs.gap())
                .add("gap_error", |e| e.payoffs.gap_error),
        ),
        Format::Grpo => with_payoffs(prompted()),
        Format::Verl => return verl(examples, split, first),
        Format::Transitions => all
            .add("state", |e| e.state.prompt.as_str())
            .add("action", |e| e.state.choices[e.pick].as_str())
            .add("reward", |e| e.reward)
            .add("next_state", |e| Some(e.next.as_ref()?.prompt.as_str()))
            .add("done", |e| e.is_done)
            .list("actions", |e| texts(&e.state.choices))
            .list("probs", |e| Some(e.probs.iter().copied()))
            .list("cues", |e| texts(&e.state.cues))
            .add("next_tick", |e| Some(e.next.as_ref()?.tick))
            .add("next_question", |e| Some(e.next.as_ref()?.question.as_str()))
            .list("next_actions", |e| texts(&e.next.as_ref()?.choices))
            .list("next_cues", |e| texts(&e.next.as_ref()?.cues))
            .add("return", |e| Some(e.step.credit?.discounted))
            .add("advantage", |e| e.advantage),
    };
    with_origin(columns).finish()
}

fn with_origin(columns: Columns<'_, Example>) -> Columns<'_, Example> {
    columns
        .add("run", |e| e.run)
        .add("decision", |e| e.step.decision as i64)
        .add("tick", |e| e.state.tick)
        .add("agent", |e| e.step.agent)
        .add("question", |e| e.state.question.as_str())
        .add("choice", |e| e.state.choices[e.pick].as_str())
        .add("propensity", |e| e.probs[e.pick])
        .add("source", |e| e.source.name())
        .add("group", |e| e.group.as_deref())
        .add("episode", |e| Some(e.seat.as_ref()?.0 as i64))
        .add("role", |e| Some(e.seat.as_ref()?.1.as_str()))
        .add("period_end", |e| Some(e.step.credit?.period))
        .add("model_share", |e| Some(e.step.credit?.model_share))
}

fn with_credit(columns: Columns<'_, Example>) -> Columns<'_, Example> {
    columns
        .add("reward", |e| Some(e.step.credit?.reward))
        .add("return", |e| Some(e.step.credit?.discounted))
        .add("advantage", |e| e.advantage)
        .add("step_label", |e| Some(e.step.label?.name()))
        .add("speech", |e| e.is_speech)
}

fn with_payoffs(columns: Columns<'_, Example>) -> Columns<'_, Example> {
    columns
        .list("options", |e| texts(&e.state.choices))
        .list("texts", |e| texts(&e.options))
        .list("payoffs", |e| Some(e.payoffs.means.iter().copied()))
        .list("payoff_errors", |e| Some(e.payoffs.errors.iter().copied()))
        .add("rollouts", |e| e.payoffs.rollouts)
}

fn verl(examples: &[Example], split: &str, first: u64) -> Built {
    fn turns(example: &Example) -> impl Iterator<Item = (&str, &str)> {
        let turns = ["system", "user"].into_iter().zip(example.messages.iter().map(String::as_str));
        turns.filter(|(_, content)| !content.is_empty())
    }
    let record = |rows: RecordBatch| Arc::new(StructArray::from(rows));
    let messages: Vec<_> = examples.iter().flat_map(turns).collect();
    let messages =
        record(Columns::of(&messages).add("role", |m| m.0).add("content", |m| m.1).finish()?);
    let item = Field::new_list_field(messages.data_type().clone(), true);
    let ends = OffsetBuffer::from_lengths(examples.iter().map(|example| turns(example).count()));
    let truth = |e: &Example| serde_json::json!({ "texts": e.options, "payoffs": e.payoffs.means });
    let reward_model = Columns::of(examples)
        .add("style", |_| "rule")
        .add("ground_truth", |e| truth(e).to_string());
    let index = std::cell::Cell::new(first as i64);
    let extra_info = Columns::of(examples)
        .add("split", |_| split)
        .add("index", |_| index.replace(index.get() + 1));
    Columns::of(examples)
        .add("data_source", |_| "populace")
        .nest("prompt", Arc::new(ListArray::try_new(item.into(), ends, messages, None)?))
        .add("ability", |e| e.state.question.as_str())
        .nest("reward_model", record(reward_model.finish()?))
        .nest("extra_info", record(with_origin(with_payoffs(extra_info)).finish()?))
        .finish()
}
