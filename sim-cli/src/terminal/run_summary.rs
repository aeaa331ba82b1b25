//! Describes a run's summary in words, for every command that runs a world and for `show`.

use indicatif::HumanCount;
use sim_core::Source;
use sim_data::RunStatus;
use sim_runner::{QuestionSummary, RunSummary};

use super::exit_status::{INTERRUPTED, SUCCESS};
use super::layout::{counted, duration, figure, one_line, table, wrapped};
use super::output::{CommandOutput, Terminal};
use super::server_usage::server_usage;

/// Returns the output of a command that has just run a world.
pub(crate) fn output(summary: &RunSummary, terminal: &Terminal) -> CommandOutput {
    terminal.output(summary, describe).with_status(exit_status_of(summary))
}

pub(crate) fn exit_status_of(summary: &RunSummary) -> u8 {
    if summary.status == RunStatus::Interrupted { INTERRUPTED } else { SUCCESS }
}

pub(crate) fn describe(summary: &RunSummary) -> String {
    let RunSummary { world, agents, tick, ticks, seed, out, status, in_use, .. } = summary;
    let time =
        summary.seconds.map(|seconds| format!(", in {}", duration(seconds))).unwrap_or_default();
    let ending = match status {
        RunStatus::Complete => String::new(),
        RunStatus::Running if *in_use => format!(", and still running to tick {ticks}"),
        RunStatus::Running => format!(", killed on the way to tick {ticks}"),
        RunStatus::Interrupted => ", interrupted".into(),
        RunStatus::Failed => format!(", failed: {}", summary.error.as_deref().unwrap_or("")),
    };
    let world = one_line(world);
    let agents = counted(*agents, "agent");
    let done = counted(*tick as usize, "tick");
    let mut sections = vec![format!("{world}: {agents}, {done}, seed {seed}{time}{ending}")];
    sections.extend(events_and_metrics(summary));
    sections.extend(answer_sources(summary));
    sections.extend(dialogues(summary));
    if !summary.warnings.is_empty() {
        sections.push(format!("Warnings\n  {}", summary.warnings.join("\n  ")));
    }
    sections.push(format!(
        "Tables in {out}\n{}\n  digest {}",
        wrapped(summary.tables.iter().map(|&table| table.into())),
        summary.digest
    ));
    if *status != RunStatus::Complete && !in_use {
        sections.push(format!("To go on: populace resume {out}"));
    }
    sections.join("\n\n")
}

fn events_and_metrics(summary: &RunSummary) -> Vec<String> {
    let mut sections = Vec::new();
    let mut events: Vec<_> = summary.events.iter().collect();
    events.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    if !events.is_empty() {
        let events = events.iter().map(|&(kind, &count)| format!("{kind} {}", HumanCount(count)));
        sections.push(format!("What happened\n{}", wrapped(events)));
    }
    if !summary.metrics.is_empty() {
        let mut rows = vec![["metric", "start", "end"].map(String::from).into()];
        let metrics = summary.metrics.iter();
        rows.extend(metrics.map(|metric| {
            let earlier = metric.last_tick.filter(|&tick| tick < summary.tick);
            let when = earlier.map(|tick| format!("(at tick {tick}) ")).unwrap_or_default();
            vec![metric.name.clone(), figure(metric.first, 2), when + &figure(metric.last, 2)]
        }));
        sections.push(table(&rows, 1));
    }
    sections
}

/// Lays out who answered each question, and the tokens that the models used.
fn answer_sources(summary: &RunSummary) -> Option<String> {
    let mut total = QuestionSummary { name: "all".into(), ..QuestionSummary::default() };
    for question in &summary.questions {
        total.decisions += question.decisions;
        total.audits += question.audits;
        question
            .sources
            .iter()
            .for_each(|(&source, count)| *total.sources.entry(source).or_default() += count);
    }
    let mut sources = vec![Source::Model, Source::Student, Source::Rules];
    let rare = [Source::Fit, Source::External].into_iter();
    sources.extend(rare.filter(|source| total.sources.contains_key(source)));
    let mut header = vec!["question", "decisions"];
    header.extend(sources.iter().map(|source| source.name()));
    if summary.budget.is_some() || total.audits > 0 {
        header.extend(["audits", "student's error", "average's error"]);
    }
    let columns = header.len();
    let is_calibrated = !summary.calibration.is_empty();
    header.extend(is_calibrated.then_some("calibration"));
    let mut rows = vec![header.into_iter().map(String::from).collect::<Vec<_>>()];
    for question in
        summary.questions.iter().chain([&total]).filter(|question| question.decisions > 0)
    {
        let share = |source| match question.sources.get(&source) {
            Some(&count) => format!("{:.3}%", 100.0 * count as f64 / question.decisions as f64),
            None => "-".into(),
        };
        let mut row = vec![question.name.clone(), HumanCount(question.decisions).to_string()];
        row.extend(sources.iter().copied().map(share));
        row.push(HumanCount(question.audits).to_string());
        row.extend([question.student_error, question.average_error].map(|error| figure(error, 3)));
        row.truncate(columns);
        row.extend(
            is_calibrated.then(|| figure(summary.calibration.get(&question.name).copied(), 3)),
        );
        rows.push(row);
    }
    let mut text = format!("Who answered\n{}", table(&rows, 1));
    if sources.contains(&Source::Fit) {
        text += "\n  A fit follows real people's choices, so its levels and effects are inputs.";
    }
    if total.audits > 0 {
        text += "\n  An error is the total variation distance from the model, from 0 to 1, on audits not yet learned.";
    }
    if is_calibrated {
        text += "\n  Calibration moved the model's own answers by this total variation distance, on the panel.";
    }
    if summary.calibrated_as_sft {
        text += "\n  A model was calibrated as one that SFT trained on a world's choices. If that is wrong, set `sft` to false in its mind.";
    }
    let group_models =
        summary.group_models.iter().map(|(group, model)| format!("{model} (for `{group}`)"));
    let model = summary.model.iter().cloned().chain(group_models).collect::<Vec<_>>().join(" and ");
    if !model.is_empty() {
        let limit = summary
            .budget
            .map(|budget| format!(" of a budget of {}", HumanCount(budget)))
            .unwrap_or_default();
        text += &format!("\n  {model} used {} tokens{limit}.", HumanCount(summary.model_tokens));
    }
    for (model, record) in &summary.servers {
        text += &format!("\n  For {}, the servers {}", one_line(model), server_usage(record));
    }
    (total.decisions > 0).then_some(text)
}

fn dialogues(summary: &RunSummary) -> Option<String> {
    let conversations = HumanCount(summary.conversations);
    let turns = HumanCount(summary.turns);
    let voiced = HumanCount(summary.voiced_turns);
    let mut text =
        format!("{conversations} conversations; the model voiced {voiced} of their {turns} turns");
    for dialogue in &summary.dialogues {
        text += &format!("\n  tick {}", dialogue.tick);
        for turn in &dialogue.turns {
            let line = format!("{} ({}): {}", turn.speaker, turn.r#move, turn.text);
            text += &format!("\n    {}", one_line(&line));
        }
    }
    (summary.conversations > 0).then_some(text)
}
