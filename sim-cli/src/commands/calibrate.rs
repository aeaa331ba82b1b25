//! `populace calibrate` fits a world's base rates or personas to the shares in which humans choose.

use std::path::PathBuf;

use clap::Args;
use sim_runner::Error;
use sim_studies::{CalibrationMethod, CalibrationOptions, CalibrationReport};

use crate::flags::parsers::{between, one_of};
use crate::flags::world::SourceArgs;
use crate::terminal::layout::{counted, hanging, one_line, table, warning_paragraph};
use crate::terminal::output::{CommandOutput, Terminal};

const METHODS: &[(&str, CalibrationMethod)] =
    &[("base_rates", CalibrationMethod::BaseRates), ("personas", CalibrationMethod::Personas)];

#[derive(Args)]
#[command(mut_arg("checkpoint_every", |arg| arg.hide(true).conflicts_with("targets")))]
pub(super) struct CalibrateArgs {
    #[command(flatten)]
    source: SourceArgs,

    /// A file of the shares to fit, or `dictator`
    #[arg(long, value_name = "FILE")]
    targets: String,

    /// The new world's file, which ends in .toml
    #[arg(long, value_name = "FILE")]
    out: PathBuf,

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
    let spec = args.source.spec()?;
    terminal.print_remarks(&spec);
    let options = CalibrationOptions {
        targets: args.targets.clone(),
        method: args.method,
        rounds: args.rounds,
        seeds: args.seeds as u32,
        writer: args.writer.clone(),
        out: args.out.clone(),
    };
    let report = sim_studies::calibrate(&spec, &options, terminal.console.clone())?;
    Ok(terminal.output(&report, describe))
}

fn describe(report: &CalibrationReport) -> String {
    let mut sections = Vec::new();
    let row = |names: &[&str]| names.iter().map(|&name| name.into()).collect::<Vec<String>>();
    for target in &report.targets {
        let mut rows = vec![row(&["class", "target", "before", "after"])];
        for class in &target.classes {
            let shares = [class.target]
                .into_iter()
                .chain(class.share)
                .map(|share| format!("{:.1}%", 100.0 * share));
            rows.push([class.name.clone()].into_iter().chain(shares).collect());
        }
        rows.push(
            row(&["divergence", ""])
                .into_iter()
                .chain(target.divergence.map(|divergence| format!("{divergence:.4}")))
                .collect(),
        );
        sections.push(format!(
            "{}: {}\n{}",
            target.name,
            counted(target.decisions[1], "decision"),
            table(&rows, 1)
        ));
    }
    if !report.expectations.is_empty() {
        let mut rows = vec![row(&["expectation", "before", "after", "holds"])];
        for gap in &report.expectations {
            let [before, after] = gap.difference.map(|gap| format!("{:+.1}", 100.0 * gap));
            rows.push(row(&[
                &gap.expectation,
                &before,
                &after,
                if gap.passed { "yes" } else { "NO" },
            ]));
        }
        sections
            .push(format!("Those with the cue against the rest, in points\n{}", table(&rows, 1)));
    }
    if !report.revisions.is_empty() {
        let lines = report.revisions.iter().map(|revision| {
            hanging(&format!("  {:>4}  ", revision.agents.len()), &one_line(&revision.text))
        });
        sections.push(format!("Revised personas\n{}", lines.collect::<Vec<_>>().join("\n")));
    }
    sections.push(hanging("", &report.outcome()));
    sections.extend(warning_paragraph(&report.warnings));
    sections.push(format!("Wrote {}", report.out));
    sections.join("\n\n")
}
