//! The shorter results in words.

use indicatif::{DecimalBytes, HumanCount};
use sim_report::WrittenReport;
use sim_runner::{CheckReport, Forecast, ReplayReport, ShownPrompt};
use sim_studies::{ProbeReport, SurveyReport};
use sim_training::{ExportedDataset, ExportedGraph};

use super::new::Created;
use crate::terminal::layout::{counted, duration, hanging, table};

pub(super) fn remarks(notes: &[String], warnings: &[String]) -> Vec<String> {
    let notes = notes.iter().map(|note| format!("note: {note}"));
    notes.chain(warnings.iter().map(|warning| format!("warning: {warning}"))).collect()
}

pub(super) fn checked(checked: &CheckReport) -> String {
    let CheckReport {
        world, agents, ties, ticks, ticks_tried, questions, cues, expectations, ..
    } = checked;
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
    for ShownPrompt { agent, name, question, tick, system, user, begun, texts, steering } in
        &checked.prompts
    {
        lines.push(format!("\n{question}, for {name} (agent {agent}) at tick {tick}"));
        let options = texts.iter().map(|option| option.trim()).collect::<Vec<_>>().join(" | ");
        let steering = steering
            .iter()
            .map(|(name, by)| format!("{name} × {by}"))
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
                .filter(|it| !it.1.is_empty())
                .map(|(part, text)| format!("  {part:<9}  {text}")),
        );
    }
    lines.join("\n")
}

pub(super) fn created(Created { out, schema }: &Created) -> String {
    format!(
        "Wrote {out}. An editor finds its keys in {schema}.\nTry it with: populace run {out} --mind rules"
    )
}

pub(super) fn exported(ExportedGraph { out, tick, agents, ties }: &ExportedGraph) -> String {
    format!("Wrote {out}: {agents} agents and {ties} directed ties, at tick {tick}")
}

pub(super) fn dataset(made: &ExportedDataset) -> String {
    let ExportedDataset { out, format, model_share, left_out, notes, .. } = made;
    let [train, test] = [made.train, made.test].map(HumanCount);
    let mut lines = vec![format!(
        "Wrote {out}: {train} `{format}` rows to train on and {test} to test on, and a card."
    )];
    lines.extend(model_share.map(|share| {
        format!(
            "The model made {:.1}% of the decisions in a row's trajectory, on average.",
            100.0 * share
        )
    }));
    lines.extend((!left_out.is_empty()).then(|| "Decisions left out:".into()));
    lines.extend(left_out.iter().map(|it| format!("  {}: {}", HumanCount(it.count), it.message)));
    lines.extend(remarks(notes, &[]));
    lines.join("\n")
}

pub(super) fn probe(report: &ProbeReport) -> String {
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

pub(super) fn replay(replay: &ReplayReport) -> String {
    /// The most damaged files that are named.
    const NAMED: usize = 10;
    let ReplayReport { out, tick, digest, damage, warnings, .. } = replay;
    let mut lines = vec![match &replay.difference {
        Some(first) => format!("{out} first differs at tick {}: {}", first.tick, first.problem),
        None if damage.is_empty() => {
            let ticks = counted(*tick as usize, "tick");
            format!("{out} is verified: every row of its {ticks}, and the digest {digest}")
        }
        None => format!("{out} has the right rows in the parts that it lists, but"),
    }];
    lines.extend(damage.iter().take(NAMED).map(|problem| format!("  {problem}")));
    if damage.len() > NAMED {
        lines.push(format!("  and {} more, which --json lists", damage.len() - NAMED));
    }
    lines.extend(warnings.iter().map(|warning| format!("warning: {warning}")));
    lines.join("\n")
}

pub(super) fn forecast(forecast: &Forecast) -> String {
    let Forecast { world, agents, ticks, mind, questions, trial, .. } = forecast;
    let each = questions.iter().map(|(name, &count)| format!("{name} {}", HumanCount(count)));
    let each = Some(format!(" ({})", each.collect::<Vec<_>>().join(", ")));
    let each = each.filter(|_| !questions.is_empty()).unwrap_or_default();
    let (mut tokens, mut time) =
        (HumanCount(forecast.model_tokens).to_string(), duration(forecast.seconds));
    if let (Some(model), Some(speed)) = (&forecast.model, forecast.tokens_a_second) {
        tokens += &format!(", at {speed:.0} a second with {model}");
        time += &format!(", of which the model {}", duration(forecast.model_seconds));
    }
    let memory =
        forecast.memory_bytes.map_or("unknown".into(), |its| DecimalBytes(its).to_string());
    format!(
        "{world}: {}, {}, under `{mind}`\n  questions  {}{each}\n  tokens     {tokens}\n  \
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

pub(super) fn reported(WrittenReport { out, bytes, agents, pages }: &WrittenReport) -> String {
    let (size, people) = (DecimalBytes(*bytes as u64), *agents as usize);
    let [some, all] = [*pages, people].map(|count| HumanCount(count as u64));
    let whom =
        if *pages == people { "everyone".into() } else { format!("{some} of the {all} people") };
    format!("Wrote {out}: {size}, with a page for {whom}. Open it in a browser.")
}

pub(super) fn surveyed(
    SurveyReport { out, tick, sample, model, calibrated, items, .. }: &SurveyReport,
) -> String {
    let agents = counted(*sample, "agent");
    let mut sections = vec![format!("{model} answered for {agents}, as at tick {tick}.")];
    for item in items {
        let mean = item.mean.map(|mean| format!(", with a mean of {mean:.2}")).unwrap_or_default();
        let mut lines = vec![format!("{}: {}{mean}", item.name, counted(item.answers, "answer"))];
        let row = |(option, share): &(String, f64)| {
            vec![option.clone(), format!("{:.1}%", 100.0 * share)]
        };
        let rows: Vec<_> = item.shares.iter().map(row).collect();
        lines.extend((!rows.is_empty()).then(|| table(&rows, 1)));
        lines.extend(item.examples.iter().map(|answer| hanging("  - ", answer)));
        sections.push(lines.join("\n"));
    }
    if *calibrated {
        sections.push(
            "The options are calibrated, so compare groups, ticks or runs, and not levels.".into(),
        );
    }
    sections.push(format!("Wrote {out}"));
    sections.join("\n\n")
}
