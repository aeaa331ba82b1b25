//! `populace report` writes the report of a run or an experiment, as one HTML file.

use std::path::PathBuf;

use clap::Args;
use indicatif::{DecimalBytes, HumanCount};
use serde_json::json;
use sim_data::ExperimentFolder;
use sim_report::{ReportFocus, WrittenReport};
use sim_runner::Error;
use sim_studies::Experiment;

use crate::terminal::output::{CommandOutput, Terminal};

#[derive(Args)]
pub(super) struct ReportArgs {
    /// The folder of a run or an experiment
    run: PathBuf,

    /// It replaces no file but an earlier report [default: RUN/report.html]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,

    /// Give this agent, by id or name, a page although the run is sampled; may be repeated
    #[arg(long, value_name = "AGENT")]
    agent: Vec<String>,

    /// In a long run, draw people's decisions from the ticks that start with this one
    #[arg(long, value_name = "TICK")]
    decisions_from: Option<u32>,
}

pub(super) fn execute(args: &ReportArgs, terminal: &Terminal) -> Result<CommandOutput, Error> {
    let ReportArgs { run, out, agent, decisions_from } = args;
    let out = out.clone().unwrap_or_else(|| run.join("report.html"));
    if decisions_from.is_none() && agent.is_empty() && ExperimentFolder::is_experiment(run) {
        Experiment::report(run, &out)?;
        let out = out.display().to_string();
        return Ok(terminal.output(&json!({ "out": out }), |_| format!("Wrote {out}")));
    }
    let focus = ReportFocus { agents: agent.clone(), decisions_from: *decisions_from };
    let report = sim_report::write_report(run, &out, &focus, terminal.console.as_ref())?;
    Ok(terminal.output(&report, describe))
}

fn describe(WrittenReport { out, bytes, agents, pages }: &WrittenReport) -> String {
    let size = DecimalBytes(*bytes as u64);
    let people = *agents as usize;
    let some = HumanCount(*pages as u64);
    let all = HumanCount(people as u64);
    let whom =
        if *pages == people { "everyone".into() } else { format!("{some} of the {all} people") };
    format!("Wrote {out}: {size}, with a page for {whom}. Open it in a browser.")
}
