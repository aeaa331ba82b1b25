//! `populace check` reports a world's or an experiment's mistakes, and tries its first ticks under the rules.

use clap::Args;
use sim_runner::{CheckReport, Error, ShownPrompt};
use sim_studies::ExperimentCheck;

use crate::flags::world::{WorldArgs, hiding};
use crate::terminal::layout::{counted, one_line, remark_lines};
use crate::terminal::output::{CommandOutput, Terminal};

#[derive(Args)]
#[command(mut_args(hiding(&["out", "checkpoint_every", "students"])))]
pub(super) struct CheckArgs {
    #[command(flatten)]
    world: WorldArgs,

    /// Print the first prompt of each question that this agent, by id or name, is asked
    #[arg(long, value_name = "AGENT")]
    prompt: Option<String>,
}

pub(super) fn execute(args: &CheckArgs, terminal: &Terminal) -> Result<CommandOutput, Error> {
    if let Some((text, settings, threads)) = args.world.experiment()? {
        let checked = text.check(&settings, threads, args.prompt.as_deref())?;
        return Ok(terminal.output(&checked, describe_experiment));
    }
    let checked = args.world.spec()?.check(args.prompt.as_deref())?;
    Ok(terminal.output(&checked, describe))
}

fn describe_experiment(checked: &ExperimentCheck) -> String {
    let ExperimentCheck { experiment, seeds, outcomes, arms, warnings } = checked;
    let mut lines = remark_lines(&[], warnings);
    lines.push(format!(
        "{} is valid: {}, {}\noutcomes: {}",
        one_line(experiment),
        counted(arms.len(), "arm"),
        counted(*seeds as usize, "seed"),
        one_line(&outcomes.join(", "))
    ));
    lines.extend(
        arms.iter()
            .map(|(label, arm)| format!("\nIn the arm `{}`:\n{}", one_line(label), describe(arm))),
    );
    lines.join("\n")
}

fn describe(checked: &CheckReport) -> String {
    let CheckReport {
        world, agents, ties, ticks, ticks_tried, questions, cues, expectations, ..
    } = checked;
    let agents = counted(*agents, "agent");
    let ties = counted(*ties, "tie");
    let ticks = counted(*ticks as usize, "tick");
    let cues = counted(*cues, "cue");
    let expectations = counted(*expectations, "expectation");
    let mut lines = remark_lines(&checked.notes, &checked.warnings);
    lines.push(format!(
        "{world} is valid: {agents}, {ties}, {ticks} ({ticks_tried} tried), {cues}, {expectations}\nquestions: {}",
        if questions.is_empty() { "none".into() } else { questions.join(", ") }
    ));
    for ShownPrompt { agent, name, question, tick, system, user, begun, texts, steering } in
        &checked.prompts
    {
        lines.push(format!("\n{question}, for {name} (agent {agent}) at tick {tick}"));
        let options = texts.iter().map(|option| option.trim()).collect::<Vec<_>>().join(" | ");
        let steering = steering
            .iter()
            .map(|(name, coefficient)| format!("{name} × {coefficient}"))
            .collect::<Vec<_>>()
            .join(", ");
        let parts = [
            ("system", system),
            ("user", user),
            ("assistant", begun),
            ("options", &options),
            ("steering", &steering),
        ];
        lines.extend(
            parts
                .iter()
                .filter(|(_, text)| !text.is_empty())
                .map(|(part, text)| format!("  {part:<9}  {text}")),
        );
    }
    lines.join("\n")
}
