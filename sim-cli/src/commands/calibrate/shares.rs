//! Describes a calibration to the shares in which people choose.

use sim_studies::CalibrationReport;

use crate::terminal::layout::{counted, hanging, one_line, table, warning_paragraph};

pub(super) fn describe(report: &CalibrationReport) -> String {
    let mut sections = Vec::new();
    let row = |names: &[&str]| names.iter().map(|&name| name.into()).collect::<Vec<String>>();
    for target in &report.targets {
        let mut rows = vec![row(&["class", "target", "before", "after"])];
        for class in &target.classes {
            let shares = [class.target]
                .into_iter()
                .chain(class.share)
                .map(|share| format!("{:.1}%", 100.0 * share));
            rows.push([class.name.clone()].into_iter().chain(shares).collect());
        }
        rows.push(
            row(&["divergence", ""])
                .into_iter()
                .chain(target.divergence.map(|divergence| format!("{divergence:.4}")))
                .collect(),
        );
        sections.push(format!(
            "{}: {}\n{}",
            target.name,
            counted(target.decisions[1], "decision"),
            table(&rows, 1)
        ));
    }
    if !report.expectations.is_empty() {
        let mut rows = vec![row(&["expectation", "before", "after", "holds"])];
        for gap in &report.expectations {
            let [before, after] = gap.difference.map(|gap| format!("{:+.1}", 100.0 * gap));
            rows.push(row(&[
                &gap.expectation,
                &before,
                &after,
                if gap.passed { "yes" } else { "NO" },
            ]));
        }
        sections
            .push(format!("Those with the cue against the rest, in points\n{}", table(&rows, 1)));
    }
    if !report.revisions.is_empty() {
        let lines = report.revisions.iter().map(|revision| {
            hanging(&format!("  {:>4}  ", revision.agents.len()), &one_line(&revision.text))
        });
        sections.push(format!("Revised personas\n{}", lines.collect::<Vec<_>>().join("\n")));
    }
    sections.push(hanging("", &report.outcome()));
    sections.extend(warning_paragraph(&report.warnings));
    sections.push(format!("Wrote {}", report.out));
    sections.join("\n\n")
}
