//! `populace calibrate` fits a world to real people: to their choices, or to the shares of those.

mod choices;
mod shares;

use std::path::PathBuf;

use clap::{ArgGroup, Args};
use sim_import::DecimalMark;
use sim_runner::Error;
use sim_studies::{BlankTicks, CalibrationMethod, CalibrationOptions, FitOptions, TableOptions};
use sim_worlds::MindKind;

use crate::flags::parsers::{assignment, between, one_of};
use crate::flags::world::SourceArgs;
use crate::terminal::output::{CommandOutput, Terminal};

const METHODS: &[(&str, CalibrationMethod)] =
    &[("base_rates", CalibrationMethod::BaseRates), ("personas", CalibrationMethod::Personas)];
const BLANKS: &[(&str, BlankTicks)] = &[("none", BlankTicks::NoTick), ("skip", BlankTicks::Skip)];
const DECIMAL_MARKS: &[(&str, DecimalMark)] =
    &[(".", DecimalMark::Point), (",", DecimalMark::Comma)];

#[derive(Args)]
#[command(
    mut_arg("checkpoint_every", |arg| arg.hide(true).conflicts_with_all(["targets", "choices"])),
    group(ArgGroup::new("data").required(true).args(["choices", "targets"])),
)]
pub(super) struct CalibrateArgs {
    #[command(flatten)]
    source: SourceArgs,

    /// A table of people's choices, one a row, in any format that --people reads
    #[arg(long, value_name = "FILE", conflicts_with_all = ["TargetArgs", "ticks", "budget"])]
    choices: Option<PathBuf>,

    /// A file of the shares to fit, or `dictator`
    #[arg(long, value_name = "FILE", requires = "out", conflicts_with = "ChoiceArgs")]
    targets: Option<String>,

    /// The new world's or questionnaire's file, which ends in .toml; without it, choices are only scored
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,

    #[command(flatten)]
    of_choices: ChoiceArgs,

    #[command(flatten)]
    of_targets: TargetArgs,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "With --choices")]
struct ChoiceArgs {
    /// Fit this questionnaire's items, and not the world's questions
    #[arg(long, value_name = "FILE")]
    survey: Option<PathBuf>,

    /// The question or item that the rows answer [default: the one that a column is named after]
    #[arg(long, value_name = "NAME")]
    question: Option<String>,

    /// An expression for the fit to use; may be repeated [default: made from the columns]
    #[arg(long, value_name = "EXPRESSION", allow_hyphen_values = true)]
    term: Vec<String>,

    /// Hold out whole values of this column, such as treatments [default: people]
    #[arg(long, value_name = "COLUMN")]
    split: Option<String>,

    /// The most parts that are held out in turn
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = between(2, 1000))]
    folds: usize,

    /// Score fits that learn from at most this many people [default: all who are not held out]
    #[arg(long, value_name = "N", value_parser = between(1, 10_000_000))]
    train: Option<usize>,

    /// A column of subgroups; may be repeated [default: those that the world uses]
    #[arg(long, value_name = "COLUMN")]
    by: Vec<String>,

    /// The column that says whose choice a row is, or `false` [default: person, participant, id or the like]
    #[arg(long, value_name = "COLUMN")]
    person: Option<String>,

    /// The column of survey weights, or `false` [default: weight or the like]
    #[arg(long, value_name = "COLUMN")]
    weight: Option<String>,

    /// Use only this many people, drawn at random
    #[arg(long, value_name = "N", value_parser = between(2, 10_000_000))]
    sample: Option<usize>,

    /// Give a column one of the world's names; may be repeated
    #[arg(long, value_name = "NAME=HEADER", value_parser = assignment)]
    column: Vec<(String, String)>,

    /// Replace a value in a column; may be repeated
    #[arg(long, value_name = "COLUMN.VALUE=NEW", value_parser = assignment)]
    recode: Vec<(String, String)>,

    /// A code that means a gap; may be repeated
    #[arg(long, value_name = "CODE", allow_hyphen_values = true)]
    missing: Vec<String>,

    /// What an empty answer to an item with `several` means: no tick, or not asked
    #[arg(long, value_parser = one_of(BLANKS))]
    blank: Option<BlankTicks>,

    /// The sheet of a workbook [default: the first]
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,

    /// The encoding of a text file [default: UTF-8, or a guess]
    #[arg(long, value_name = "LABEL")]
    encoding: Option<String>,

    /// The decimal mark, where the numbers do not show it
    #[arg(long, value_name = "MARK", value_parser = one_of(DECIMAL_MARKS))]
    decimal: Option<DecimalMark>,
}

#[derive(Args)]
#[command(next_help_heading = "With --targets")]
struct TargetArgs {
    /// What is changed
    #[arg(long, default_value = "base_rates", value_parser = one_of(METHODS))]
    method: CalibrationMethod,

    /// The most rounds of running the world and changing it
    #[arg(long, value_name = "N", default_value_t = 6, value_parser = between(1, 1000))]
    rounds: usize,

    /// How many seeds to fit on, from --seed; it is tested on as many more
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = between(1, 1000))]
    seeds: usize,

    /// The model that drafts revised personas [default: the world's]
    #[arg(long, value_name = "REF")]
    writer: Option<String>,
}

pub(super) fn execute(args: &CalibrateArgs, terminal: &Terminal) -> Result<CommandOutput, Error> {
    let spec = if args.choices.is_some() {
        args.source.spec_with_own_mind()?
    } else {
        args.source.spec()?
    };
    terminal.print_remarks(&spec);
    let console = terminal.console.clone();
    if let Some(path) = &args.choices {
        let asks_model = args.source.mind().map(|mind| mind != MindKind::Rules.name());
        let options = args.of_choices.options(path.clone(), args.out.clone(), asks_model);
        return Ok(terminal
            .output(&sim_studies::fit_choices(&spec, &options, console)?, choices::describe));
    }
    let TargetArgs { method, rounds, seeds, ref writer } = args.of_targets;
    let options = CalibrationOptions {
        targets: args.targets.clone().unwrap_or_default(),
        method,
        rounds,
        seeds: seeds as u32,
        writer: writer.clone(),
        out: args.out.clone().unwrap_or_default(),
    };
    Ok(terminal.output(&sim_studies::calibrate(&spec, &options, console)?, shares::describe))
}

impl ChoiceArgs {
    fn options(
        &self,
        choices: PathBuf,
        out: Option<PathBuf>,
        asks_model: Option<bool>,
    ) -> FitOptions {
        let flags = self.clone();
        let table = TableOptions {
            person: flags.person,
            weight: flags.weight,
            sample: flags.sample,
            columns: flags.column,
            recode: flags.recode,
            missing: flags.missing,
            blank: flags.blank,
            sheet: flags.sheet,
            encoding: flags.encoding,
            decimal: flags.decimal,
        };
        let Self { survey, question, term: terms, split, by, folds, train, .. } = flags;
        FitOptions {
            choices,
            table,
            survey,
            question,
            out,
            asks_model,
            terms,
            split,
            by,
            folds,
            train,
        }
    }
}
