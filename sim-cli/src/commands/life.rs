//! One life in words.

use indicatif::HumanCount;
use serde_json::Value;
use sim_report::{LifeSummary, StoryEntry, StorySort, TieSummary};

use crate::terminal::layout::{hanging, one_line, table, wrapped};

/// The most ties, and the most kinds of event, that are listed.
const LISTED: usize = 12;
/// The most ticks whose figures are shown.
const COLUMNS: usize = 5;

pub(super) fn life(life: &LifeSummary) -> String {
    let LifeSummary { agent, name, arrived, left, memories, lines, .. } = life;
    let until = left.map(|tick| format!(" to tick {tick}")).unwrap_or_default();
    let mut opening =
        format!("{} (agent {agent}), here from tick {arrived}{until}.", one_line(name));
    let known = life.attributes.iter().filter(|(_, value)| !value.is_null());
    let (long, short): (Vec<_>, Vec<_>) =
        known.map(|(name, value)| format!("{name} {}", plain(value))).partition(|it| it.len() > 80);
    opening.extend((short.len() + long.len() > 0).then_some(" On arrival:"));
    opening.extend((!short.is_empty()).then(|| format!("\n{}", wrapped(short))));
    opening.extend(long.iter().map(|text| format!("\n{}", hanging("  ", text))));
    let mut sections = vec![opening];
    if !life.story.is_empty() {
        let width = life.story.iter().map(|it| it.tick.to_string().len()).max().unwrap_or(0);
        let told: Vec<_> = life.story.iter().map(|it| moment(it, width)).collect();
        sections.push(format!(
            "Story, by tick\n{}\n  A * marks a milestone. The rest is a selection from {} memories, which the world file\n  words, and {} lines, which the model wrote.",
            told.join("\n"),
            HumanCount(*memories),
            HumanCount(*lines),
        ));
    }
    sections.extend(figures(life));
    if !life.ties.is_empty() {
        let row = |TieSummary { other, name, kind, affection, respect }: &TieSummary| {
            let whole = |value: &Value| {
                format!("{:.0}", value.as_f64().unwrap_or(0.0).round_ties_even() + 0.0)
            };
            vec![format!("{name} ({other})"), kind.clone(), whole(affection), whole(respect)]
        };
        let mut rows = vec![["to", "kind", "affection", "respect"].map(String::from).into()];
        rows.extend(life.ties.iter().take(LISTED).map(row));
        sections.push(format!(
            "The dearest of {} ties at the end\n{}",
            life.ties.len(),
            table(&rows, 2)
        ));
    }
    if !life.events.is_empty() {
        let each = life.events.iter().take(LISTED);
        let each = each.map(|(kind, count)| format!("{kind} {}", HumanCount(*count)));
        sections.push(format!("Most often\n{}", wrapped(each)));
    }
    sections.join("\n\n")
}

fn moment(StoryEntry { tick, sort, kind, text, .. }: &StoryEntry, width: usize) -> String {
    let text = if *sort == StorySort::Diary { format!("{text} ({kind})") } else { text.clone() };
    let mark = if *sort == StorySort::Milestone { '*' } else { ' ' };
    hanging(&format!("  {tick:>width$} {mark} "), &text)
}

/// The columns of `states` that ever change, at a few ticks.
fn figures(life: &LifeSummary) -> Option<String> {
    let last = life.states.get("tick")?.len().checked_sub(1)?;
    let mut places: Vec<usize> = (0..COLUMNS).map(|at| at * last / (COLUMNS - 1)).collect();
    places.dedup();
    let cell = |value: &Value| plain(value).chars().take(16).collect();
    let rows = life.states.iter().map(|(name, values)| {
        [name.clone()].into_iter().chain(places.iter().map(|&at| cell(&values[at]))).collect()
    });
    let changes = |row: &Vec<String>| last == 0 || row[1..].iter().any(|it| *it != row[1]);
    let rows: Vec<_> = rows.filter(changes).collect();
    (rows.len() > 1).then(|| format!("How they fared\n{}", table(&rows, 1)))
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => text.clone(),
        other => {
            other.as_f64().filter(|_| other.is_f64()).map_or(other.to_string(), |it| it.to_string())
        }
    }
}
