//! `populace survey` puts a questionnaire to a sample of a run's agents, and writes a table.

use std::path::PathBuf;

use clap::Args;
use sim_runner::Error;
use sim_studies::{RestoredRun, Survey, SurveyReport};

use crate::flags::inquiry::InquiryArgs;
use crate::flags::parsers::between;
use crate::terminal::layout::{counted, hanging, table};
use crate::terminal::output::{CommandOutput, Terminal};

#[derive(Args)]
pub(super) struct SurveyArgs {
    /// The run's folder
    run: PathBuf,

    /// A TOML file of items
    questionnaire: PathBuf,

    /// A new file that ends in .parquet or .csv
    #[arg(long, value_name = "FILE")]
    out: PathBuf,

    /// How many to ask, drawn at random
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = between(1, 1_000_000))]
    sample: usize,

    #[command(flatten)]
    inquiry: InquiryArgs,
}

pub(super) fn execute(args: &SurveyArgs, terminal: &Terminal) -> Result<CommandOutput, Error> {
    let console = &terminal.console;
    let InquiryArgs { at, ref model, seed, threads } = args.inquiry;
    sim_data::check_new_file(&args.out)?;
    let restored = RestoredRun::open(&args.run, at, threads, &**console)?;
    let survey = Survey::new(&restored, &args.questionnaire, args.sample, seed, &args.out)?;
    let mut model = restored.load_model(model.as_deref(), console.clone())?;
    Ok(terminal.output(&survey.run(&mut *model, &**console)?, describe))
}

fn describe(
    SurveyReport { out, tick, sample, model, calibrated, items, .. }: &SurveyReport,
) -> String {
    let agents = counted(*sample, "agent");
    let mut sections = vec![format!("{model} answered for {agents}, as at tick {tick}.")];
    for item in items {
        let mean = item.mean.map(|mean| format!(", with a mean of {mean:.2}")).unwrap_or_default();
        let source = if item.fitted { " from a fit to people's" } else { "" };
        let mut lines =
            vec![format!("{}: {}{source}{mean}", item.name, counted(item.answers, "answer"))];
        let row = |(option, share): &(String, f64)| {
            let label = if item.shares_of == "picked" {
                String::new()
            } else {
                format!(" {}", item.shares_of)
            };
            vec![option.clone(), format!("{:.1}%{label}", 100.0 * share)]
        };
        let rows: Vec<_> = item.shares.iter().map(row).collect();
        lines.extend((!rows.is_empty()).then(|| table(&rows, 1)));
        lines.extend(item.examples.iter().map(|answer| hanging("  - ", answer)));
        sections.push(lines.join("\n"));
    }
    if *calibrated {
        sections.push(
            "Options with no fit are calibrated, so compare groups, ticks or runs, and not levels."
                .into(),
        );
    }
    sections.push(format!("Wrote {out}"));
    sections.join("\n\n")
}
