//! `populace show` prints a run's summary, one agent's life, or an experiment's findings.

use std::path::PathBuf;

use clap::Args;
use indicatif::HumanCount;
use serde_json::Value;
use sim_data::ExperimentFolder;
use sim_report::{LifeSummary, StoryEntry, StorySort, TieSummary};
use sim_runner::Error;
use sim_studies::ExperimentFindings;

use super::experiment::describe_findings;
use crate::terminal::layout::{counted, hanging, one_line, table, wrapped};
use crate::terminal::output::{CommandOutput, Terminal};
use crate::terminal::run_summary;

/// A life lists at most this many ties, and this many kinds of event.
const MAX_LISTED: usize = 12;
/// A life shows the agent's state at no more than this many ticks.
const MAX_STATE_COLUMNS: usize = 5;

#[derive(Args)]
pub(super) struct ShowArgs {
    /// The folder of a run or an experiment
    run: PathBuf,

    /// An id or a name
    agent: Option<String>,
}

pub(super) fn execute(args: &ShowArgs, terminal: &Terminal) -> Result<CommandOutput, Error> {
    let run = &args.run;
    Ok(match &args.agent {
        Some(agent) => terminal.output(&sim_report::read_life(run, agent)?, describe_life),
        None if ExperimentFolder::is_experiment(run) => {
            terminal.output(&ExperimentFindings::read(run)?, describe_findings)
        }
        None => terminal.output(&sim_report::summarise_run(run)?, run_summary::describe),
    })
}

fn describe_life(life: &LifeSummary) -> String {
    let LifeSummary { agent, name, arrived, left, memories, lines, .. } = life;
    let until = left.map(|tick| format!(" to tick {tick}")).unwrap_or_default();
    let mut opening =
        format!("{} (agent {agent}), here from tick {arrived}{until}.", one_line(name));
    let known = life.attributes.iter().filter(|(_, value)| !value.is_null());
    let (long, short): (Vec<_>, Vec<_>) = known
        .map(|(name, value)| format!("{name} {}", value_text(value)))
        .partition(|text| text.len() > 80);
    opening.extend((short.len() + long.len() > 0).then_some(" On arrival:"));
    opening.extend((!short.is_empty()).then(|| format!("\n{}", wrapped(short))));
    opening.extend(long.iter().map(|text| format!("\n{}", hanging("  ", text))));
    let mut sections = vec![opening];
    if !life.story.is_empty() {
        let width = life.story.iter().map(|entry| entry.tick.to_string().len()).max().unwrap_or(0);
        let entries: Vec<_> = life.story.iter().map(|entry| story_line(entry, width)).collect();
        sections.push(format!(
            "Story, by tick\n{}\n  A * marks a milestone. The rest is a selection from {} memories, which the world file\n  words, and {}, which the model wrote.",
            entries.join("\n"),
            HumanCount(*memories),
            counted(*lines as usize, "line"),
        ));
    }
    sections.extend(state_table(life));
    if !life.ties.is_empty() {
        let row = |TieSummary { other, name, kind, affection, respect }: &TieSummary| {
            let rounded = |value: &Value| {
                format!("{:.0}", value.as_f64().unwrap_or(0.0).round_ties_even() + 0.0)
            };
            vec![format!("{name} ({other})"), kind.clone(), rounded(affection), rounded(respect)]
        };
        let mut rows = vec![["to", "kind", "affection", "respect"].map(String::from).into()];
        rows.extend(life.ties.iter().take(MAX_LISTED).map(row));
        sections.push(format!(
            "The dearest of {} ties at the end\n{}",
            life.ties.len(),
            table(&rows, 2)
        ));
    }
    if !life.events.is_empty() {
        let counts = life.events.iter().take(MAX_LISTED);
        let counts = counts.map(|(kind, count)| format!("{kind} {}", HumanCount(*count)));
        sections.push(format!("Most often\n{}", wrapped(counts)));
    }
    sections.join("\n\n")
}

fn story_line(StoryEntry { tick, sort, kind, text, .. }: &StoryEntry, width: usize) -> String {
    let text = if *sort == StorySort::Diary { format!("{text} ({kind})") } else { text.clone() };
    let mark = if *sort == StorySort::Milestone { '*' } else { ' ' };
    hanging(&format!("  {tick:>width$} {mark} "), &text)
}

/// Lays out the values in `states` that change, at a few evenly spaced ticks.
fn state_table(life: &LifeSummary) -> Option<String> {
    let last = life.states.get("tick")?.len().checked_sub(1)?;
    let mut indices: Vec<usize> =
        (0..MAX_STATE_COLUMNS).map(|index| index * last / (MAX_STATE_COLUMNS - 1)).collect();
    indices.dedup();
    let cell = |value: &Value| value_text(value).chars().take(16).collect();
    let rows = life.states.iter().map(|(name, values)| {
        [name.clone()]
            .into_iter()
            .chain(indices.iter().map(|&index| cell(&values[index])))
            .collect()
    });
    let changes = |row: &Vec<String>| last == 0 || row[1..].iter().any(|cell| *cell != row[1]);
    let rows: Vec<_> = rows.filter(changes).collect();
    (rows.len() > 1).then(|| format!("How they fared\n{}", table(&rows, 1)))
}

fn value_text(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => text.clone(),
        other => other
            .as_f64()
            .filter(|_| other.is_f64())
            .map_or(other.to_string(), |number| number.to_string()),
    }
}
