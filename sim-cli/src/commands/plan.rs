//! `populace plan` forecasts a run's questions, tokens, time, memory and disk space.

use clap::Args;
use indicatif::{DecimalBytes, HumanCount};
use sim_runner::{Error, Forecast};

use crate::flags::world::{WorldArgs, hiding};
use crate::terminal::layout::{counted, duration};
use crate::terminal::output::{CommandOutput, Terminal};

#[derive(Args)]
#[command(mut_args(hiding(&["out"])))]
pub(super) struct PlanArgs {
    #[command(flatten)]
    world: WorldArgs,
}

pub(super) fn execute(args: &PlanArgs, terminal: &Terminal) -> Result<CommandOutput, Error> {
    let spec = args.world.spec()?;
    terminal.print_remarks(&spec);
    let forecast = spec.plan(terminal.console.clone())?;
    forecast.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(terminal.output(&forecast, describe))
}

fn describe(forecast: &Forecast) -> String {
    let Forecast { world, agents, ticks, mind, questions, trial, .. } = forecast;
    let by_question =
        questions.iter().map(|(name, &count)| format!("{name} {}", HumanCount(count)));
    let by_question = Some(format!(" ({})", by_question.collect::<Vec<_>>().join(", ")));
    let by_question = by_question.filter(|_| !questions.is_empty()).unwrap_or_default();
    let mut tokens = HumanCount(forecast.model_tokens).to_string();
    let mut time = duration(forecast.seconds);
    if let (Some(model), Some(speed)) = (&forecast.model, forecast.tokens_a_second) {
        tokens += &format!(", at {speed:.0} a second with {model}");
        time += &format!(", of which the model {}", duration(forecast.model_seconds));
    }
    let memory =
        forecast.memory_bytes.map_or("unknown".into(), |bytes| DecimalBytes(bytes).to_string());
    format!(
        "{world}: {}, {}, under `{mind}`\n  questions  {}{by_question}\n  tokens     {tokens}\n  \
         time       {time}\n  memory     {memory}\n  disk       {}\n\
         Scaled up from a trial of {} for {} on this machine.",
        counted(*agents, "agent"),
        counted(*ticks as usize, "tick"),
        HumanCount(questions.values().sum()),
        DecimalBytes(forecast.disk_bytes),
        counted(trial.agents, "agent"),
        counted(trial.ticks as usize, "tick"),
    )
}
