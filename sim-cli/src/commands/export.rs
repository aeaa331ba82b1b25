//! `export`: training data, or a graph.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use sim_core::Source;
use sim_data::StoredRun;
use sim_runner::Error;
use sim_training::{Baseline, DatasetFormat, Export, ExportedGraph, LabelRule};

use super::args::between;

const GRAPH: &str = "graphml";
const CREDIT: &str = "Credit";
const ROLLOUTS: &str = "Counterfactuals (dpo, reward, grpo, verl)";

#[derive(Args)]
pub(super) struct ExportArgs {
    /// The runs' folders
    #[arg(required = true, value_name = "RUN")]
    pub(super) runs: Vec<PathBuf>,

    /// A trainer's format, transitions for offline RL, or graphml for the people and their ties
    #[arg(long, default_value = "sft", value_parser = PossibleValuesParser::new(DatasetFormat::ALL.map(DatasetFormat::name).into_iter().chain([GRAPH])))]
    format: String,

    /// A new or empty folder; for graphml, any folder or a new file that ends in .graphml
    #[arg(long, value_name = "DIR")]
    pub(super) out: PathBuf,

    /// Whose answers count; may be repeated [default: model]
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(Source::ALL.map(Source::name)))]
    source: Vec<String>,

    /// Only this question; may be repeated [default: all]
    #[arg(long, value_name = "NAME")]
    question: Vec<String>,

    /// The most decisions, drawn at random [default: all, or 500 with counterfactuals]
    #[arg(long, value_name = "N", value_parser = between(1, u32::MAX.into()))]
    limit: Option<usize>,

    /// The share of the agents that go to test.parquet [default: 0.1]
    #[arg(long, value_name = "SHARE", value_parser = within(0.0..=0.9))]
    test_share: Option<f64>,

    /// Also give the lines that the model spoke, with their moves' credit (sft, kto)
    #[arg(long, conflicts_with = "model")]
    speech: bool,

    /// Write prompts in this model's chat format [default: the run's]
    #[arg(long, value_name = "REF")]
    model: Option<String>,

    /// For --limit and the rollouts [default: 1]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// It changes no result [default: one for each core]
    #[arg(long, value_name = "N", value_parser = between(1, 1024))]
    threads: Option<usize>,

    /// For graphml, a sampled tick [default: the last]
    #[arg(long, value_name = "TICK")]
    at: Option<u32>,

    /// A term of the reward; may be repeated [default: each reward but the life reward's parts]
    #[arg(long, value_name = "NAME[=WEIGHT]", value_parser = term, help_heading = CREDIT)]
    reward: Vec<(String, f64)>,

    /// The reward for dying or leaving [default: none, so a last period has no credit]
    #[arg(long, value_name = "X", allow_negative_numbers = true, value_parser = within(-1e12..=1e12), help_heading = CREDIT)]
    exit_reward: Option<f64>,

    /// For each period of a life [default: 0.9]
    #[arg(long, value_name = "X", value_parser = within(0.0..=1.0), help_heading = CREDIT)]
    discount: Option<f64>,

    /// What is taken off the return: the worth of the agent's start, or of its role in a game [default: start]
    #[arg(long, value_parser = ["start", "role", "none"], help_heading = CREDIT)]
    baseline: Option<String>,

    /// How much of a later turn's credit reaches the turn before, in a game [default: 0.95]
    #[arg(long, value_name = "X", value_parser = within(0.0..=1.0), help_heading = CREDIT)]
    turn_decay: Option<f64>,

    /// Standardise rewards within each value of this attribute
    #[arg(long, value_name = "ATTRIBUTE", help_heading = CREDIT)]
    by: Option<String>,

    /// Select this share of each period, by advantage (sft, kto)
    #[arg(long, value_name = "SHARE", value_parser = within(0.000001..=1.0), help_heading = CREDIT)]
    top: Option<f64>,

    /// For --top, rank a game's turns within their situations
    #[arg(long, requires = "top", help_heading = CREDIT)]
    by_situation: bool,

    /// Label steps by a rule, such as 'progress=rest if exhausted'; may be repeated (sft, kto)
    #[arg(long, value_name = "RULE", help_heading = CREDIT)]
    label: Vec<LabelRule>,

    /// A model that labels the steps that no rule does (sft, kto)
    #[arg(long, value_name = "REF", help_heading = CREDIT)]
    judge: Option<String>,

    /// The weight of a step's label in its advantage [default: 0.5]
    #[arg(long, value_name = "X", value_parser = within(0.0..=1e6), help_heading = CREDIT)]
    shaping: Option<f64>,

    /// How often each option is rolled forward [default: 32]
    #[arg(long, value_name = "N", value_parser = between(2, 1_000_000), help_heading = ROLLOUTS)]
    rollouts: Option<usize>,

    /// Roll on for this many ticks after the decision's period [default: 0]
    #[arg(long, value_name = "TICKS", help_heading = ROLLOUTS)]
    horizon: Option<u32>,

    /// Keep a pair if its gap is over this many standard errors [default: 2]
    #[arg(long, value_name = "X", value_parser = within(0.0..=1e6), help_heading = ROLLOUTS)]
    min_gap: Option<f64>,
}

fn within(range: RangeInclusive<f64>) -> impl TypedValueParser<Value = f64> {
    move |text: &str| {
        let number = text.parse().ok().filter(|number| range.contains(number));
        number
            .ok_or_else(|| format!("it must be a number from {} to {}", range.start(), range.end()))
    }
}

fn term(text: &str) -> Result<(String, f64), &'static str> {
    let (name, weight) = text.split_once('=').unwrap_or((text, "1"));
    let weight = weight.trim().parse().ok().filter(|weight: &f64| weight.abs() <= 1e12);
    Ok((name.trim().into(), weight.ok_or("its weight must be a number from -1e12 to 1e12")?))
}

impl ExportArgs {
    /// None for a graph.
    pub(super) fn training(&self) -> Result<Option<Export>, Error> {
        let format = DatasetFormat::ALL.into_iter().find(|format| format.name() == self.format);
        self.refuse_idle_flags(format)?;
        let Some(usual) = format.map(Export::new) else { return Ok(None) };
        let sources =
            Source::ALL.into_iter().filter(|it| self.source.iter().any(|name| name == it.name()));
        Ok(Some(Export {
            sources: if self.source.is_empty() { usual.sources } else { sources.collect() },
            questions: self.question.clone(),
            rewards: self.reward.clone(),
            exit_reward: self.exit_reward,
            discount: self.discount.unwrap_or(usual.discount),
            baseline: match self.baseline.as_deref() {
                Some("role") => Baseline::Role,
                Some("none") => Baseline::None,
                _ => usual.baseline,
            },
            turn_decay: self.turn_decay.unwrap_or(usual.turn_decay),
            group: self.by.clone(),
            labels: self.label.clone(),
            judge: self.judge.clone(),
            shaping: self.shaping.unwrap_or(usual.shaping),
            top: self.top,
            by_situation: self.by_situation,
            speech: self.speech,
            rollouts: self.rollouts.map_or(usual.rollouts, |count| count as u32),
            horizon: self.horizon.unwrap_or(usual.horizon),
            min_gap: self.min_gap.unwrap_or(usual.min_gap),
            limit: self.limit.map(|count| count as u64).or(usual.limit),
            test_share: self.test_share.unwrap_or(usual.test_share),
            model: self.model.clone(),
            seed: self.seed.unwrap_or(usual.seed),
            threads: self.threads,
            ..usual
        }))
    }

    fn refuse_idle_flags(&self, format: Option<DatasetFormat>) -> Result<(), Error> {
        let is = |test: fn(DatasetFormat) -> bool| format.is_some_and(test);
        let (trains, rolls) = (format.is_some(), is(DatasetFormat::has_counterfactuals));
        let (credits, selects) =
            (trains && !rolls, is(|it| matches!(it, DatasetFormat::Sft | DatasetFormat::Kto)));
        let flags = [
            ("--source", !self.source.is_empty(), trains),
            ("--question", !self.question.is_empty(), trains),
            ("--limit", self.limit.is_some(), trains),
            ("--test-share", self.test_share.is_some(), trains),
            ("--seed", self.seed.is_some(), trains),
            ("--threads", self.threads.is_some(), trains),
            ("--reward", !self.reward.is_empty(), trains),
            ("--exit-reward", self.exit_reward.is_some(), trains),
            ("--discount", self.discount.is_some(), trains),
            ("--model", self.model.is_some(), is(|it| it != DatasetFormat::Verl)),
            ("--baseline", self.baseline.is_some(), credits),
            ("--turn-decay", self.turn_decay.is_some(), credits),
            ("--by", self.by.is_some(), credits),
            ("--speech", self.speech, selects),
            ("--top", self.top.is_some(), selects),
            ("--label", !self.label.is_empty(), selects),
            ("--judge", self.judge.is_some(), selects),
            ("--rollouts", self.rollouts.is_some(), rolls),
            ("--horizon", self.horizon.is_some(), rolls),
            ("--min-gap", self.min_gap.is_some(), is(DatasetFormat::has_pairs)),
            ("--at", self.at.is_some(), !trains),
            ("a second run", self.runs.len() > 1, trains),
        ];
        if let Some((flag, ..)) = flags.iter().find(|(_, is_given, applies)| *is_given && !applies)
        {
            return Err(Error::Usage(format!(
                "{flag} has no effect with --format {}",
                self.format
            )));
        } else if self.shaping.is_some() && self.label.is_empty() && self.judge.is_none() {
            return Err(Error::Usage("--shaping has no effect without --label or --judge".into()));
        } else if self.turn_decay.is_some()
            && self.baseline.as_ref().is_some_and(|it| it != "start")
        {
            return Err(Error::Usage("--turn-decay has no effect without --baseline start".into()));
        }
        Ok(())
    }

    pub(super) fn graph(&self) -> Result<ExportedGraph, Error> {
        let is_file = self.out.extension().is_some_and(|end| end == GRAPH);
        let out = if is_file { self.out.clone() } else { self.out.join("ties.graphml") };
        Ok(sim_training::export_graphml(&StoredRun::open_unlocked(&self.runs[0])?, self.at, &out)?)
    }
}
