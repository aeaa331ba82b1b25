//! Describes the held-out scores of a fit to people's choices.

use indicatif::HumanCount;
use sim_studies::{FitReport, IntervalEstimate, QuestionScores, SubgroupGaps};

use crate::terminal::layout::{counted, hanging, one_line, table, warning_paragraph};

/// The most subgroups that are shown for one question.
const MAX_SUBGROUPS: usize = 12;

pub(super) fn describe(report: &FitReport) -> String {
    let held_out = report.split.as_ref().map_or("person".into(), |column| format!("`{column}`"));
    let mut sections = Vec::new();
    for scores in &report.questions {
        sections.push(format!(
            "{}: {} of {} people, held out by {held_out} in {}\n{}",
            scores.question,
            counted(scores.rows, "choice"),
            HumanCount(scores.people as u64),
            counted(scores.folds, "fold"),
            score_table(scores)
        ));
        sections.extend(gap_table(scores));
        sections.push(hanging("", &scores.verdict));
    }
    let tokens = HumanCount(report.model_tokens as u64);
    let model =
        report.model.as_ref().map(|model| format!(" {} used {tokens} tokens.", one_line(model)));
    sections.push(hanging(
        "",
        &format!("Lower is better, and ± is half of a 95% interval.{}", model.unwrap_or_default()),
    ));
    sections.extend(warning_paragraph(&report.warnings));
    sections.extend(report.out.as_ref().map(|out| format!("Wrote {out}")));
    sections.join("\n\n")
}

fn score_table(QuestionScores { reference, scores, .. }: &QuestionScores) -> String {
    let above = format!("above the {}'s", reference.label());
    let mut rows = vec![["", "log loss", &above, "calibration error"].map(String::from).to_vec()];
    for score in scores {
        let figures = [Some(score.log_loss), score.difference, Some(score.calibration_error)];
        let figures =
            figures.map(|figure| figure.map(|figure| figure.to_string()).unwrap_or_default());
        rows.push([score.predictor.label().to_owned()].into_iter().chain(figures).collect());
    }
    table(&rows, 1)
}

/// Lays out the subgroups in which the last predictor is furthest out, for the width of its interval.
fn gap_table(QuestionScores { subgroups, scores, .. }: &QuestionScores) -> Option<String> {
    let surprise = |subgroup: &SubgroupGaps| {
        let gap = subgroup.gaps.last().map(|last| last.gap);
        gap.and_then(|gap| Some(gap.value.abs() / gap.margin()?.max(1e-9))).unwrap_or(0.0)
    };
    // A subgroup is shown by its worst option.
    let of_options = subgroups.chunk_by(|a, b| (&a.column, &a.value) == (&b.column, &b.value));
    let has_options = of_options.clone().any(|options| options.len() > 1);
    let worst = of_options
        .filter_map(|options| options.iter().max_by(|a, b| surprise(a).total_cmp(&surprise(b))));
    let mut shown: Vec<_> = worst.enumerate().collect();
    let count = shown.len();
    shown.sort_by(|(_, a), (_, b)| surprise(b).total_cmp(&surprise(a)));
    shown.truncate(MAX_SUBGROUPS);
    shown.sort_by_key(|&(index, _)| index);
    let option = &shown.first()?.1.option;
    let (unit, decimals) = if option.is_some() { (100.0, 0) } else { (1.0, 2) };
    let cell = |gap: IntervalEstimate| {
        let margin = gap.margin().map(|margin| format!(" ± {:.decimals$}", unit * margin));
        // Adding zero turns -0 into 0.
        let step = 10f64.powi(decimals as i32);
        let value = (unit * gap.value * step).round() / step + 0.0;
        format!("{value:+.decimals$}{}", margin.unwrap_or_default())
    };
    let labels = scores.iter().map(|score| score.predictor.label()).map(|label| match label {
        "calibrated model" => "calibrated",
        "fit, no model" => "no model",
        other => other,
    });
    let mut rows =
        vec![["", "observed"].into_iter().chain(labels).map(String::from).collect::<Vec<_>>()];
    for (_, SubgroupGaps { column, value, option, observed, gaps, .. }) in &shown {
        let option = option.as_ref().filter(|_| has_options).map(|option| format!(" ({option})"));
        let name = format!(
            "{column}: {}{}",
            &value[..value.floor_char_boundary(24)],
            option.unwrap_or_default()
        );
        let observed = format!("{:.decimals$}", unit * observed);
        rows.push(
            [name, observed].into_iter().chain(gaps.iter().map(|gap| cell(gap.gap))).collect(),
        );
    }
    let measure = match option {
        None => "The mean answer".into(),
        Some(_) if has_options => "The per cent who chose an option".into(),
        Some(option) => format!("The per cent who chose {}", one_line(option)),
    };
    let which = match count > MAX_SUBGROUPS {
        true => format!(
            ", in the {MAX_SUBGROUPS} subgroups of {count} with the clearest gaps (--json has all)"
        ),
        false => String::new(),
    };
    Some(format!(
        "{}\n{}",
        hanging("", &format!("{measure}, and each prediction's gap from it{which}")),
        table(&rows, 1)
    ))
}
