//! `populace probe` tests whether a model's choices move as the world's author expects.

use clap::Args;
use sim_runner::Error;
use sim_studies::ProbeReport;

use crate::flags::parsers::between;
use crate::flags::world::{WorldArgs, hiding};
use crate::terminal::layout::table;
use crate::terminal::output::{CommandOutput, Terminal};

#[derive(Args)]
#[command(mut_args(hiding(&["out", "checkpoint_every", "students", "ticks", "budget", "mind"])))]
pub(super) struct ProbeArgs {
    #[command(flatten)]
    world: WorldArgs,

    /// In how many agents' prompts to test each expectation, from 8 to 100
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = between(8, 100))]
    sample: usize,
}

pub(super) fn execute(args: &ProbeArgs, terminal: &Terminal) -> Result<CommandOutput, Error> {
    let spec = args.world.spec_for_model()?;
    terminal.print_remarks(&spec);
    let report = sim_studies::probe(&spec, args.sample, terminal.console.clone())?;
    Ok(terminal.output(&report, describe))
}

fn describe(report: &ProbeReport) -> String {
    let mut rows = vec![
        ["question", "expectation", "shift", "lowest", "highest", "result"]
            .map(String::from)
            .into(),
    ];
    for result in &report.expectations {
        let extreme =
            |pick: fn(f32, f32) -> f32| result.shifts.iter().copied().fold(result.shift, pick);
        let mut row = vec![result.question.clone(), result.expectation.clone()];
        row.extend(
            [result.shift, extreme(f32::min), extreme(f32::max)]
                .map(|shift| format!("{shift:+.2}")),
        );
        row.push(if result.passed { "pass" } else { "FAIL" }.into());
        rows.push(row);
    }
    let ProbeReport { passed, total, model, sample, passing_shift, .. } = report;
    let hint = match passed < total {
        true => {
            "\nA FAIL is a cue that this model does not act on: reword it, as docs/minds.md shows."
        }
        false => "",
    };
    format!(
        "{}\n\n{passed} of {total} passed with {model}.\nThe shift is the median change in log-odds over {sample} agents; \
         {passing_shift} the expected way passes.{hint}",
        table(&rows, 2)
    )
}
