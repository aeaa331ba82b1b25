//! `populace export` turns runs into training data, or writes a run's people and ties as a graph.

use std::path::PathBuf;

use clap::Args;
use clap::builder::PossibleValuesParser;
use indicatif::HumanCount;
use sim_core::Source;
use sim_data::StoredRun;
use sim_runner::Error;
use sim_training::{Baseline, DatasetFormat, Export, ExportedDataset, ExportedGraph, LabelRule};

use crate::flags::parsers::{between, within};
use crate::terminal::layout::remark_lines;
use crate::terminal::output::{CommandOutput, Terminal};

const GRAPH: &str = "graphml";
const CREDIT_HEADING: &str = "Credit";
const PAYOFFS_HEADING: &str = "Payoffs (dpo, reward, grpo, verl)";

#[derive(Args)]
pub(super) struct ExportArgs {
    /// The runs' folders
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,

    /// A trainer's format, transitions for offline RL, messages for whole conversations, or graphml for the people and their ties
    #[arg(long, default_value = "sft", value_parser = PossibleValuesParser::new(DatasetFormat::ALL.map(DatasetFormat::name).into_iter().chain([GRAPH])))]
    format: String,

    /// A new or empty folder; for graphml, any folder or a new file that ends in .graphml
    #[arg(long, value_name = "DIR")]
    out: PathBuf,

    /// Whose answers count; may be repeated [default: all but the rules, unless they are alone]
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(Source::ALL.map(Source::name)))]
    source: Vec<String>,

    /// Only this question; may be repeated [default: all]
    #[arg(long, value_name = "NAME")]
    question: Vec<String>,

    /// The most decisions, drawn at random [default: all, or up to 500 with rollouts]
    #[arg(long, value_name = "N", value_parser = between(1, u32::MAX.into()))]
    limit: Option<usize>,

    /// The share of the agents that go to test.parquet [default: 0.1]
    #[arg(long, value_name = "SHARE", value_parser = within(0.0..=0.9))]
    test_share: Option<f64>,

    /// Also give the lines that the model spoke, with their moves' credit (sft, kto)
    #[arg(long, conflicts_with_all = ["model", "messages"])]
    speech: bool,

    /// Write prompts in this model's chat format [default: the run's]
    #[arg(long, value_name = "REF")]
    model: Option<String>,

    /// Write prompts and replies as chat messages, which suit any model and load none
    #[arg(long, conflicts_with = "model")]
    messages: bool,

    /// For --limit, the pairs and the rollouts [default: 1]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// It changes no result [default: one for each core]
    #[arg(long, value_name = "N", value_parser = between(1, 1024))]
    threads: Option<usize>,

    /// For graphml, a sampled tick [default: the last]
    #[arg(long, value_name = "TICK")]
    at: Option<u32>,

    /// A term of the reward; may be repeated [default: each reward once, and the life reward by its increments]
    #[arg(long, value_name = "NAME[=WEIGHT]", value_parser = reward_term, help_heading = CREDIT_HEADING)]
    reward: Vec<(String, f64)>,

    /// The reward for each period from dying or leaving on [default: three standard deviations below the mean, and at most 0]
    #[arg(long, value_name = "X", allow_negative_numbers = true, value_parser = within(-1e12..=1e12), help_heading = CREDIT_HEADING)]
    exit_reward: Option<f64>,

    /// For each period of a life [default: 0.9]
    #[arg(long, value_name = "X", value_parser = within(0.0..=1.0), help_heading = CREDIT_HEADING)]
    discount: Option<f64>,

    /// What is taken off the return: the value of the agent's state, its last period's return, or its role's mean in a game [default: value]
    #[arg(long, value_parser = ["value", "start", "role", "none"], help_heading = CREDIT_HEADING)]
    baseline: Option<String>,

    /// How much of a later turn's credit reaches the turn before, in a game [default: 0.95]
    #[arg(long, value_name = "X", value_parser = within(0.0..=1.0), help_heading = CREDIT_HEADING)]
    turn_decay: Option<f64>,

    /// Standardise rewards within each value of this attribute
    #[arg(long, value_name = "ATTRIBUTE", help_heading = CREDIT_HEADING)]
    by: Option<String>,

    /// Select this share of each period, by advantage (sft, kto)
    #[arg(long, value_name = "SHARE", value_parser = within(0.000001..=1.0), help_heading = CREDIT_HEADING)]
    top: Option<f64>,

    /// For --top, rank a game's turns within their situations
    #[arg(long, requires = "top", help_heading = CREDIT_HEADING)]
    by_situation: bool,

    /// Label steps by a rule, such as 'progress=rest if exhausted'; may be repeated (sft, kto)
    #[arg(long, value_name = "RULE", help_heading = CREDIT_HEADING)]
    label: Vec<LabelRule>,

    /// A model that labels the steps that no rule does (sft, kto)
    #[arg(long, value_name = "REF", help_heading = CREDIT_HEADING)]
    judge: Option<String>,

    /// The weight of a step's label in its advantage [default: 0.5]
    #[arg(long, value_name = "X", value_parser = within(0.0..=1e6), help_heading = CREDIT_HEADING)]
    shaping: Option<f64>,

    /// Play each option out this often, and do not estimate it from the log [default: 32, in games]
    #[arg(long, value_name = "N", value_parser = between(2, 1_000_000), help_heading = PAYOFFS_HEADING)]
    rollouts: Option<usize>,

    /// Roll on for this many ticks after the decision's period [default: 0, or 4 increments of a life reward]
    #[arg(long, value_name = "TICKS", help_heading = PAYOFFS_HEADING)]
    horizon: Option<u32>,

    /// Keep a pair if its gap is over this many standard errors [default: 2]
    #[arg(long, value_name = "X", value_parser = within(0.0..=1e6), help_heading = PAYOFFS_HEADING)]
    min_gap: Option<f64>,
}

pub(super) fn execute(args: &ExportArgs, terminal: &Terminal) -> Result<CommandOutput, Error> {
    match args.training_export()? {
        Some(export) => {
            let dataset = export.run(&args.runs, &args.out, terminal.console.clone())?;
            Ok(terminal.output(&dataset, describe_dataset))
        }
        None => Ok(terminal.output(&args.export_graph()?, describe_graph)),
    }
}

/// Parses `NAME` or `NAME=WEIGHT`.
fn reward_term(text: &str) -> Result<(String, f64), &'static str> {
    let (name, weight) = text.split_once('=').unwrap_or((text, "1"));
    let weight = weight.trim().parse().ok().filter(|weight: &f64| weight.abs() <= 1e12);
    Ok((name.trim().into(), weight.ok_or("its weight must be a number from -1e12 to 1e12")?))
}

impl ExportArgs {
    /// Returns the settings for exporting training data, or `None` if the format is a graph.
    fn training_export(&self) -> Result<Option<Export>, Error> {
        let format = DatasetFormat::ALL.into_iter().find(|format| format.name() == self.format);
        self.refuse_unused_flags(format)?;
        let Some(defaults) = format.map(Export::new) else { return Ok(None) };
        let sources = Source::ALL
            .into_iter()
            .filter(|source| self.source.iter().any(|name| name == source.name()));
        Ok(Some(Export {
            sources: sources.collect(),
            questions: self.question.clone(),
            rewards: self.reward.clone(),
            exit_reward: self.exit_reward,
            discount: self.discount.unwrap_or(defaults.discount),
            baseline: match self.baseline.as_deref() {
                Some("start") => Baseline::Start,
                Some("role") => Baseline::Role,
                Some("none") => Baseline::None,
                _ => defaults.baseline,
            },
            turn_decay: self.turn_decay.unwrap_or(defaults.turn_decay),
            group: self.by.clone(),
            labels: self.label.clone(),
            judge: self.judge.clone(),
            shaping: self.shaping.unwrap_or(defaults.shaping),
            top: self.top,
            by_situation: self.by_situation,
            speech: self.speech,
            rollouts: self.rollouts.map(|count| count as u32),
            horizon: self.horizon,
            min_gap: self.min_gap.unwrap_or(defaults.min_gap),
            limit: self.limit.map(|count| count as u64),
            test_share: self.test_share.unwrap_or(defaults.test_share),
            model: self.model.clone(),
            messages: self.messages,
            seed: self.seed.unwrap_or(defaults.seed),
            threads: self.threads,
            ..defaults
        }))
    }

    /// Fails if a flag was given that has no effect with this format, or with the other flags.
    fn refuse_unused_flags(&self, format: Option<DatasetFormat>) -> Result<(), Error> {
        let format_is = |test: fn(DatasetFormat) -> bool| format.is_some_and(test);
        let is_dataset = format.is_some();
        let has_payoffs = format_is(DatasetFormat::has_payoffs);
        let has_credit = is_dataset && !has_payoffs;
        let can_select =
            format_is(|format| matches!(format, DatasetFormat::Sft | DatasetFormat::Kto));
        let flags = [
            ("--source", !self.source.is_empty(), is_dataset),
            ("--question", !self.question.is_empty(), is_dataset),
            ("--limit", self.limit.is_some(), is_dataset),
            ("--test-share", self.test_share.is_some(), is_dataset),
            ("--seed", self.seed.is_some(), is_dataset),
            ("--threads", self.threads.is_some(), is_dataset),
            ("--reward", !self.reward.is_empty(), is_dataset),
            ("--exit-reward", self.exit_reward.is_some(), is_dataset),
            ("--discount", self.discount.is_some(), is_dataset),
            (
                "--model",
                self.model.is_some(),
                format_is(|format| {
                    !matches!(format, DatasetFormat::Verl | DatasetFormat::Messages)
                }),
            ),
            ("--messages", self.messages, is_dataset),
            ("--baseline", self.baseline.is_some(), has_credit),
            ("--turn-decay", self.turn_decay.is_some(), has_credit),
            ("--by", self.by.is_some(), has_credit),
            ("--speech", self.speech, can_select),
            ("--top", self.top.is_some(), can_select),
            ("--label", !self.label.is_empty(), can_select),
            ("--judge", self.judge.is_some(), can_select),
            ("--rollouts", self.rollouts.is_some(), has_payoffs),
            ("--horizon", self.horizon.is_some(), has_payoffs),
            ("--min-gap", self.min_gap.is_some(), format_is(DatasetFormat::has_pairs)),
            ("--at", self.at.is_some(), !is_dataset),
            ("a second run", self.runs.len() > 1, is_dataset),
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
            && matches!(self.baseline.as_deref(), Some("role" | "none"))
        {
            return Err(Error::Usage(
                "--turn-decay has no effect with --baseline role or none".into(),
            ));
        }
        Ok(())
    }

    fn export_graph(&self) -> Result<ExportedGraph, Error> {
        let is_file = self.out.extension().is_some_and(|extension| extension == GRAPH);
        let out = if is_file { self.out.clone() } else { self.out.join("ties.graphml") };
        Ok(sim_training::export_graphml(&StoredRun::open_unlocked(&self.runs[0])?, self.at, &out)?)
    }
}

fn describe_dataset(dataset: &ExportedDataset) -> String {
    let ExportedDataset { out, format, model_share, left_out, notes, .. } = dataset;
    let train = HumanCount(dataset.train);
    let test = HumanCount(dataset.test);
    let mut lines = vec![format!(
        "Wrote {out}: {train} `{format}` rows to train on and {test} to test on, and a card."
    )];
    lines.extend(dataset.signal.describe());
    lines.extend(model_share.filter(|&share| share > 0.0).map(|share| {
        format!(
            "The model made {:.2}% of the decisions in a row's trajectory, on average.",
            100.0 * share
        )
    }));
    lines.extend((!left_out.is_empty()).then(|| "Decisions left out:".into()));
    lines.extend(
        left_out.iter().map(|reason| format!("  {}: {}", HumanCount(reason.count), reason.message)),
    );
    lines.extend(remark_lines(notes, &[]));
    lines.join("\n")
}

fn describe_graph(ExportedGraph { out, tick, agents, ties }: &ExportedGraph) -> String {
    format!("Wrote {out}: {agents} agents and {ties} directed ties, at tick {tick}")
}
