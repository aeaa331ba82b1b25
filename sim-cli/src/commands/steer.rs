//! `populace steer` finds roles' directions in a model's hidden states, and the strength to steer
//! each with.

use std::path::PathBuf;

use clap::Args;
use sim_runner::Error;
use sim_studies::{SteeringReport, SteeringSweep, SteeringTrial};

use crate::flags::parsers::between;
use crate::terminal::layout::{figure, hanging, table};
use crate::terminal::output::{CommandOutput, Terminal};

#[derive(Args)]
pub(super) struct SteerArgs {
    /// A file of roles and axes, or `examples`
    roles: String,

    /// A new or empty folder for the control vectors and the tables
    #[arg(long, value_name = "DIR")]
    out: PathBuf,

    /// A GGUF file, or a Hugging Face repository or folder
    #[arg(long, value_name = "REF", default_value = sim_worlds::DEFAULT_MODEL)]
    model: String,

    /// A model or server that rates the fit on six dimensions [default: none, and the model's own likelihoods decide]
    #[arg(long, value_name = "REF")]
    judge: Option<String>,

    /// The strengths to try
    #[arg(long, value_name = "N,...", value_delimiter = ',', default_value = "1,1.5,2,2.5", value_parser = coefficient)]
    coefficients: Vec<f64>,

    /// The layer whose output is read and pushed, counting from 0 [default: the middle one]
    #[arg(long, value_name = "N")]
    layer: Option<usize>,

    /// How many questions find each direction; as many others try it
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = between(2, 12))]
    questions: usize,

    /// The same seed gives the same directions
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,

    /// It changes no result [default: one for each core]
    #[arg(long, value_name = "N", value_parser = between(1, 1024))]
    threads: Option<usize>,
}

fn coefficient(text: &str) -> Result<f64, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|&number| number > 0.0 && number <= 100.0)
        .ok_or("each must be a number above 0, up to 100")
}

pub(super) fn execute(args: &SteerArgs, terminal: &Terminal) -> Result<CommandOutput, Error> {
    let sweep = SteeringSweep {
        roles: args.roles.clone(),
        model: args.model.clone(),
        judge: args.judge.clone(),
        coefficients: args.coefficients.clone(),
        layer: args.layer,
        questions: args.questions,
        seed: args.seed,
        threads: args.threads,
        out: args.out.clone(),
    };
    Ok(terminal.output(&sweep.run(terminal.console.clone())?, describe))
}

fn describe(report: &SteeringReport) -> String {
    let SteeringReport { out, model, judge, layer, questions, roles } = report;
    let fit = trial_table(report, |trial| figure(Some(trial.fit), 2));
    let diversity = trial_table(report, |trial| figure(Some(trial.diversity), 2));
    let mut sections = vec![
        format!("{model}, at layer {layer}, on {} new questions", questions.len()),
        format!("Fit: how much likelier an answer is in the role, in nats a word\n{fit}"),
        format!("Diversity: the share of word pairs that are distinct\n{diversity}"),
    ];
    if let Some(judge) = judge {
        let rating = trial_table(report, |trial| figure(trial.rating, 0));
        sections.push(format!(
            "Rating by {judge}: the mean of six dimensions, from 0 to 100\n{rating}"
        ));
    }
    sections.push("Each column is a coefficient, with the control's figure in brackets.".into());
    let verdicts = roles.iter().map(|role| {
        let verdict = match role.coefficient {
            Some(coefficient) => format!("coefficient {coefficient}"),
            None => format!("FLAG: {}", role.flag.unwrap_or_default()),
        };
        vec![role.name.clone(), verdict]
    });
    let verdicts = table(&verdicts.collect::<Vec<_>>(), 2);
    sections.push(verdicts.lines().map(str::trim_end).collect::<Vec<_>>().join("\n"));
    let written = format!(
        "Wrote ROLE.gguf for each, sweep.parquet and answers.parquet to {out}. A world uses one in \
         [steering.NAME]."
    );
    sections.push(hanging("", &written));
    sections.join("\n\n")
}

/// Lays out one figure of every trial, with a row for each role and a column for each coefficient.
fn trial_table(report: &SteeringReport, cell: fn(&SteeringTrial) -> String) -> String {
    let first_trials = report.roles.iter().take(1).flat_map(|role| &role.trials);
    let mut header = vec!["role".into(), "0".into()];
    header.extend(first_trials.map(|trial| trial.coefficient.to_string()));
    let mut rows = vec![header];
    for role in &report.roles {
        let mut row = vec![role.name.clone(), cell(&role.unsteered)];
        let pairs = role.trials.iter().zip(&role.controls);
        row.extend(pairs.map(|(trial, control)| format!("{} ({})", cell(trial), cell(control))));
        rows.push(row);
    }
    table(&rows, 1)
}
