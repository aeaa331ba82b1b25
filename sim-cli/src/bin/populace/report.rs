//! Results in words.

use indicatif::{DecimalBytes, HumanCount};
use sim_cli::{
    Checked, Created, Forecast, ProbeReport, QuestionSummary, Replay, ShownPrompt, Summary,
};
use sim_core::Source;
use sim_data::{Exported, Status, TABLES};

const WIDTH: usize = 96;

/// Keeps a world's or a model's text from steering the terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}")
}

pub(crate) fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        whole @ ..60 => format!("{whole}s"),
        whole @ ..3600 => format!("{}m {:02}s", whole / 60, whole % 60),
        whole @ ..172_800 => format!("{}h {:02}m", whole / 3600, whole / 60 % 60),
        whole => format!("{}d {:02}h", whole / 86_400, whole / 3600 % 24),
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count as u64), if count == 1 { "" } else { "s" })
}

pub(crate) fn remarks(notes: &[String], warnings: &[String]) -> Vec<String> {
    let notes = notes.iter().map(|note| format!("note: {note}"));
    notes.chain(warnings.iter().map(|warning| format!("warning: {warning}"))).collect()
}

pub(crate) fn checked(checked: &Checked) -> String {
    let Checked { world, agents, ties, ticks, ticks_tried, questions, cues, expectations, .. } =
        checked;
    let counts = [
        (*agents, "agent"),
        (*ties, "tie"),
        (*ticks as usize, "tick"),
        (*cues, "cue"),
        (*expectations, "expectation"),
    ];
    let [agents, ties, ticks, cues, expectations] =
        counts.map(|(count, noun)| counted(count, noun));
    let mut lines = remarks(&checked.notes, &checked.warnings);
    lines.push(format!(
        "{world} is valid: {agents}, {ties}, {ticks} ({ticks_tried} tried), {cues}, {expectations}\nquestions: {}",
        if questions.is_empty() { "none".into() } else { questions.join(", ") }
    ));
    for ShownPrompt { agent, name, question, tick, system, user, begun, options } in
        &checked.prompts
    {
        lines.push(format!("\n{question}, for {name} (agent {agent}) at tick {tick}"));
        let options = options.iter().map(|option| option.trim()).collect::<Vec<_>>().join(" | ");
        let parts =
            [("system", system), ("user", user), ("assistant", begun), ("options", &options)];
        lines.extend(
            parts
                .iter()
                .filter(|it| !it.1.is_empty())
                .map(|(part, text)| format!("  {part:<9}  {text}")),
        );
    }
    lines.join("\n")
}

pub(crate) fn created(Created { file, schema }: &Created) -> String {
    format!(
        "Wrote {file}. An editor finds its keys in {schema}.\nTry it with: populace run {file} --mind rules"
    )
}

pub(crate) fn exported(Exported { out, tick, agents, ties }: &Exported) -> String {
    format!("Wrote {out}: {agents} agents and {ties} directed ties, at tick {tick}")
}

pub(crate) fn probe(report: &ProbeReport) -> String {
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
    let ProbeReport { passed, total, model, agents, passing_shift, .. } = report;
    format!(
        "{}\n\n{passed} of {total} passed with {model}.\nThe shift is the median change in log-odds over {agents} agents; \
         {passing_shift} the expected way passes.",
        table(&rows, 2)
    )
}

pub(crate) fn replay(replay: &Replay) -> String {
    /// The most damaged files that are named.
    const NAMED: usize = 10;
    let Replay { run, tick, digest, damage, warnings, .. } = replay;
    let mut lines = vec![match &replay.difference {
        Some(first) => format!("{run} first differs at tick {}: {}", first.tick, first.problem),
        None if damage.is_empty() => {
            format!("{run} is verified: every row of its {tick} ticks, and the digest {digest}")
        }
        None => format!("{run} has the right rows in the parts that it lists, but"),
    }];
    lines.extend(damage.iter().take(NAMED).map(|problem| format!("  {problem}")));
    if damage.len() > NAMED {
        lines.push(format!("  and {} more, which --json lists", damage.len() - NAMED));
    }
    lines.extend(warnings.iter().map(|warning| format!("warning: {warning}")));
    lines.join("\n")
}

pub(crate) fn forecast(forecast: &Forecast) -> String {
    let Forecast { world, agents, ticks, mind, questions, trial, .. } = forecast;
    let each = questions.iter().map(|(name, &count)| format!("{name} {}", HumanCount(count)));
    let each = Some(format!(" ({})", each.collect::<Vec<_>>().join(", ")));
    let each = each.filter(|_| !questions.is_empty()).unwrap_or_default();
    let (mut tokens, mut time) =
        (HumanCount(forecast.tokens).to_string(), duration(forecast.seconds));
    if let (Some(model), Some(speed)) = (&forecast.model, forecast.tokens_a_second) {
        tokens += &format!(", at {speed:.0} a second with {model}");
        time += &format!(", of which the model {}", duration(forecast.model_seconds));
    }
    let memory =
        forecast.memory_bytes.map_or("unknown".into(), |its| DecimalBytes(its).to_string());
    format!(
        "{world}: {} agents, {ticks} ticks, under `{mind}`\n  questions  {}{each}\n  tokens     {tokens}\n  \
         time       {time}\n  memory     {memory}\n  disk       {}\n\
         Scaled up from a trial of {} agents for {} ticks on this machine.",
        HumanCount(*agents as u64),
        HumanCount(questions.values().sum()),
        DecimalBytes(forecast.disk_bytes),
        HumanCount(trial.agents as u64),
        trial.ticks,
    )
}

pub(crate) fn summary(summary: &Summary) -> String {
    let Summary { world, agents, tick, seed, out, .. } = summary;
    let ending = if summary.status == Status::Interrupted { ", interrupted" } else { "" };
    let (agents, time) = (counted(*agents, "agent"), duration(summary.seconds));
    let mut sections =
        vec![format!("{world}: {agents}, {tick} ticks, seed {seed}, in {time}{ending}")];
    sections.extend(happenings(summary));
    sections.extend(answers(summary));
    sections.extend(dialogues(summary));
    if !summary.warnings.is_empty() {
        sections.push(format!("Warnings\n  {}", summary.warnings.join("\n  ")));
    }
    sections.push(format!(
        "Tables in {out}\n{}\n  digest {}",
        wrapped(TABLES.map(String::from)),
        summary.digest
    ));
    if summary.status == Status::Interrupted {
        sections.push(format!("To go on: populace resume {out}"));
    }
    sections.join("\n\n")
}

fn happenings(summary: &Summary) -> Vec<String> {
    let mut sections = Vec::new();
    let mut events: Vec<_> = summary.events.iter().collect();
    events.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    if !events.is_empty() {
        let events = events.iter().map(|&(kind, &count)| format!("{kind} {}", HumanCount(count)));
        sections.push(format!("What happened\n{}", wrapped(events)));
    }
    if !summary.metrics.is_empty() {
        let mut rows = vec![["metric", "start", "end"].map(String::from).into()];
        let each = summary.metrics.iter();
        rows.extend(each.map(|metric| {
            vec![metric.name.clone(), figure(metric.first, 2), figure(metric.last, 2)]
        }));
        sections.push(table(&rows, 1));
    }
    sections
}

fn answers(summary: &Summary) -> Option<String> {
    let mut all = QuestionSummary { name: "all".into(), ..QuestionSummary::default() };
    for question in &summary.questions {
        all.decisions += question.decisions;
        all.audits += question.audits;
        question
            .sources
            .iter()
            .for_each(|(&source, count)| *all.sources.entry(source).or_default() += count);
    }
    let header = [
        "question",
        "decisions",
        "model",
        "student",
        "rules",
        "audits",
        "student's error",
        "average's error",
    ];
    let columns = if summary.budget.is_some() { header.len() } else { 5 };
    let mut rows = vec![header.map(String::from).to_vec()];
    for question in summary.questions.iter().chain([&all]).filter(|question| question.decisions > 0)
    {
        let share = |source| match question.sources.get(&source) {
            Some(&count) => format!("{:.3}%", 100.0 * count as f64 / question.decisions as f64),
            None => "-".into(),
        };
        let mut row = vec![question.name.clone(), HumanCount(question.decisions).to_string()];
        row.extend([Source::Model, Source::Student, Source::Rules].map(share));
        row.push(HumanCount(question.audits).to_string());
        row.extend([question.student_error, question.average_error].map(|error| figure(error, 3)));
        rows.push(row);
    }
    rows.iter_mut().for_each(|row| row.truncate(columns));
    let mut text = format!("Who answered\n{}", table(&rows, 1));
    if all.audits > 0 {
        text += "\n  An error is the total variation distance from the model, from 0 to 1, on audits not yet learned.";
    }
    if let Some(model) = &summary.model {
        let limit = summary
            .budget
            .map(|budget| format!(" of a budget of {}", HumanCount(budget)))
            .unwrap_or_default();
        text +=
            &format!("\n  {model} evaluated {} tokens{limit}.", HumanCount(summary.model_tokens));
    }
    (all.decisions > 0).then_some(text)
}

fn dialogues(summary: &Summary) -> Option<String> {
    let [conversations, turns, voiced] =
        [summary.conversations, summary.turns, summary.voiced_turns].map(HumanCount);
    let mut text =
        format!("{conversations} conversations; the model voiced {voiced} of their {turns} turns");
    for dialogue in &summary.dialogues {
        text += &format!("\n  tick {}", dialogue.tick);
        for turn in &dialogue.turns {
            text += &format!("\n    {} ({}): {}", turn.speaker, turn.r#move, turn.text);
        }
    }
    (summary.conversations > 0).then_some(text)
}

fn figure(value: Option<f64>, decimals: usize) -> String {
    value.map_or("-".into(), |value| format!("{value:.decimals$}"))
}

/// Indented columns: the first `left` are set to the left, and the rest to the right.
fn table(rows: &[Vec<String>], left: usize) -> String {
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows[0].len()).map(width).collect();
    let line =
        |row: &Vec<String>| -> String {
            let cells = row.iter().zip(&widths).enumerate();
            cells
                .map(|(at, (cell, &width))| {
                    if at < left {
                        format!("  {cell:<width$}")
                    } else {
                        format!("  {cell:>width$}")
                    }
                })
                .collect()
        };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// An indented list, over as many lines as it needs.
fn wrapped(items: impl IntoIterator<Item = String>) -> String {
    let mut lines: Vec<String> = Vec::new();
    for item in items {
        match lines.last_mut() {
            Some(line) if line.len() + item.len() + 3 <= WIDTH => *line += &format!(", {item}"),
            _ => lines.push(format!("  {item}")),
        }
    }
    lines.join(",\n")
}
