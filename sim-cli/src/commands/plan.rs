//! `populace plan` forecasts a run's or an experiment's questions, tokens, time, memory and disk space.

use clap::Args;
use indicatif::{DecimalBytes, HumanCount};
use sim_runner::{Error, Forecast, ServerTokens};
use sim_studies::ExperimentForecast;

use crate::flags::world::{WorldArgs, hiding};
use crate::terminal::layout::{counted, duration, one_line};
use crate::terminal::output::{CommandOutput, Terminal};

#[derive(Args)]
#[command(mut_args(hiding(&["out"])))]
pub(super) struct PlanArgs {
    #[command(flatten)]
    world: WorldArgs,
}

pub(super) fn execute(args: &PlanArgs, terminal: &Terminal) -> Result<CommandOutput, Error> {
    if let Some((text, settings, threads)) = args.world.experiment()? {
        let forecast = text.plan(&settings, threads, terminal.console.clone())?;
        forecast.baseline.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        return Ok(terminal.output(&forecast, describe_experiment));
    }
    let spec = args.world.spec()?;
    terminal.print_remarks(&spec);
    let forecast = spec.plan(terminal.console.clone())?;
    forecast.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(terminal.output(&forecast, describe))
}

fn describe_experiment(forecast: &ExperimentForecast) -> String {
    let baseline = &forecast.baseline;
    let mut tokens = HumanCount(forecast.model_tokens).to_string();
    if forecast.teaching_tokens > 0 {
        tokens = format!(
            "at most {tokens}, of which {} teach the students",
            HumanCount(forecast.teaching_tokens)
        );
    }
    tokens += &server_tokens(forecast.server_tokens);
    format!(
        "{}: {} of {} for {}, under `{}`\n  tokens     {tokens}\n  time       {}, one run at a time\n  \
         memory     {} for each run\n  disk       {}\n\
         Scaled up from a trial of the baseline on this machine.",
        one_line(&forecast.experiment),
        counted(forecast.runs, "run"),
        counted(baseline.agents, "agent"),
        counted(baseline.ticks as usize, "tick"),
        baseline.mind,
        duration(forecast.seconds),
        memory(baseline),
        DecimalBytes(forecast.disk_bytes),
    )
}

/// Returns a further line on the tokens that servers will count, if any model is served.
fn server_tokens(tokens: Option<ServerTokens>) -> String {
    let Some(ServerTokens { input, output, cap }) = tokens else { return String::new() };
    let stop = cap.filter(|&cap| cap < input + output);
    let stop = stop.map(|cap| format!("; POPULACE_TOKEN_CAP would stop it at {}", HumanCount(cap)));
    let [input, output] = [input, output].map(HumanCount);
    format!("\n  servers    read {input} tokens and write {output}{}", stop.unwrap_or_default())
}

fn memory(forecast: &Forecast) -> String {
    forecast.memory_bytes.map_or("unknown".into(), |bytes| DecimalBytes(bytes).to_string())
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
    tokens += &server_tokens(forecast.server_tokens);
    let memory = memory(forecast);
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
