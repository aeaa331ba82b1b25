//! Renders an experiment's report as one HTML file with no script.

use sim_report::{escape_html, html_table, table_page};

use super::config::OutcomeMeasure;
use super::findings::{ArmEffect, ExperimentFindings};

pub(super) fn html(findings: &ExperimentFindings) -> String {
    let ExperimentFindings { name, warm_up, ticks, seeds, arms, runs, .. } = findings;
    let complete = arms.iter().map(|arm| arm.complete).sum::<usize>();
    let mut body = format!(
        "<header><h1>{}</h1><p class=note>{} arms, {seeds} seeds, ticks {} to {ticks}. {complete} of {} runs are complete.</p></header>\n<main>\n",
        escape_html(name),
        arms.len(),
        warm_up + 1,
        runs.len(),
    );
    for (outcome, effects) in findings.outcomes.iter().zip(findings.effects.chunks(arms.len())) {
        body += &section(outcome, findings.headings(), effects);
    }
    body += &format!(
        "<p class=note>{} {}</p>\n",
        escape_html(&findings.minds()),
        escape_html(&findings.caveat())
    );
    if arms.iter().any(|arm| arm.audits > 0) {
        let error = |error: Option<f64>| error.map_or("-".into(), |error| format!("{error:.3}"));
        let rows = arms.iter().map(|arm| {
            [
                escape_html(&arm.label),
                arm.audits.to_string(),
                error(arm.student_error),
                error(arm.average_error),
            ]
        });
        body += &format!(
            "<h2>The student's error</h2>{}<p class=note>An error is the total variation distance from the model, from 0 to 1.</p>\n",
            html_table("", &["arm", "audits", "student's error", "average's error"], rows)
        );
    }
    let failed: Vec<_> = runs
        .iter()
        .filter_map(|run| Some([escape_html(&run.run), escape_html(run.error.as_ref()?)]))
        .collect();
    if !failed.is_empty() {
        body += &format!("<h2>Failed runs</h2>{}", html_table("causes", &["run", "cause"], failed));
    }
    table_page(name, body, &findings.warnings)
}

/// Renders one outcome's table. The arms' intervals are drawn to one scale, with a line at zero
/// effect.
fn section(outcome: &OutcomeMeasure, headings: &[&str], effects: &[ArmEffect]) -> String {
    let ends =
        || effects.iter().flat_map(|effect| [effect.low, effect.effect, effect.high]).flatten();
    let lowest = ends().fold(0.0, f64::min);
    let highest = ends().fold(0.0, f64::max);
    let x = |value: f64| {
        format!(
            "{:.1}%",
            if highest > lowest {
                4.0 + 92.0 * (value - lowest) / (highest - lowest)
            } else {
                50.0
            }
        )
    };
    let row = |effect: &ArmEffect| {
        let mut marks =
            format!(r#"<line x1="{0}" x2="{0}" y1="-6" y2="26" stroke="var(--faint)"/>"#, x(0.0));
        marks.extend(effect.low.zip(effect.high).map(|(low, high)| {
            format!(
                r#"<line x1="{}" x2="{}" y1="10" y2="10" stroke="var(--c0)" stroke-width="2"/>"#,
                x(low),
                x(high)
            )
        }));
        marks.extend(
            effect.effect.map(|value| {
                format!(r#"<circle cx="{}" cy="10" r="4" fill="var(--c0)"/>"#, x(value))
            }),
        );
        let figures = effect.figures(effects).into_iter().take(headings.len());
        let picture = format!(r#"<svg width="100%" height="20" aria-hidden="true">{marks}</svg>"#);
        [escape_html(&effect.label), effect.seeds.to_string()]
            .into_iter()
            .chain(figures)
            .chain([picture])
            .collect::<Vec<_>>()
    };
    let table =
        html_table("", &[&["arm", "seeds"], headings, &[""]].concat(), effects.iter().map(row));
    format!(
        "<h2>{}</h2><p class=note>{}</p>{table}\n",
        escape_html(&outcome.name),
        escape_html(&outcome.to_string())
    )
}
