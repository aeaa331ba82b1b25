//! `calibrate`.

use std::path::PathBuf;

use clap::Args;
use sim_studies::{CalibrationMethod, CalibrationOptions, CalibrationReport};

use super::args::{SourceArgs, between, one_of};
use crate::terminal::layout::{counted, hanging, one_line, table, warned};

const METHODS: &[(&str, CalibrationMethod)] =
    &[("base_rates", CalibrationMethod::BaseRates), ("personas", CalibrationMethod::Personas)];

#[derive(Args)]
pub(super) struct CalibrateArgs {
    #[command(flatten)]
    pub(super) source: SourceArgs,

    /// A file of the shares to fit, or `dictator`
    #[arg(long, value_name = "FILE")]
    targets: String,

    /// The new world's file, which ends in .toml
    #[arg(long, value_name = "FILE")]
    out: PathBuf,

    /// What is changed
    #[arg(long, default_value = "base_rates", value_parser = one_of(METHODS))]
    method: CalibrationMethod,

    /// The most rounds of running the world and changing it
    #[arg(long, value_name = "N", default_value_t = 6, value_parser = between(1, 1000))]
    rounds: usize,

    /// How many seeds to fit on, from --seed; it is tested on as many more
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = between(1, 1000))]
    seeds: usize,

    /// The model that drafts revised personas [default: the world's]
    #[arg(long, value_name = "REF")]
    writer: Option<String>,
}

impl CalibrateArgs {
    pub(super) fn calibration(&self) -> CalibrationOptions {
        let (targets, writer, out) = (self.targets.clone(), self.writer.clone(), self.out.clone());
        CalibrationOptions {
            targets,
            method: self.method,
            rounds: self.rounds,
            seeds: self.seeds as u32,
            writer,
            out,
        }
    }
}

pub(super) fn calibrated(it: &CalibrationReport) -> String {
    let (mut parts, header) =
        (Vec::new(), |names: &[&str]| names.iter().map(|&it| it.into()).collect::<Vec<String>>());
    for target in &it.targets {
        let mut rows = vec![header(&["class", "target", "before", "after"])];
        for class in &target.classes {
            let shares = [class.target]
                .into_iter()
                .chain(class.share)
                .map(|it| format!("{:.1}%", 100.0 * it));
            rows.push([class.name.clone()].into_iter().chain(shares).collect());
        }
        rows.push(
            header(&["divergence", ""])
                .into_iter()
                .chain(target.divergence.map(|it| format!("{it:.4}")))
                .collect(),
        );
        parts.push(format!(
            "{}: {}\n{}",
            target.name,
            counted(target.decisions[1], "decision"),
            table(&rows, 1)
        ));
    }
    if !it.expectations.is_empty() {
        let mut rows = vec![header(&["expectation", "before", "after", "holds"])];
        for claim in &it.expectations {
            let [before, after] = claim.difference.map(|it| format!("{:+.1}", 100.0 * it));
            rows.push(header(&[
                &claim.expectation,
                &before,
                &after,
                if claim.passed { "yes" } else { "NO" },
            ]));
        }
        parts.push(format!("Those with the cue against the rest, in points\n{}", table(&rows, 1)));
    }
    if !it.revisions.is_empty() {
        let lines = it
            .revisions
            .iter()
            .map(|it| hanging(&format!("  {:>4}  ", it.agents.len()), &one_line(&it.text)));
        parts.push(format!("Revised personas\n{}", lines.collect::<Vec<_>>().join("\n")));
    }
    parts.push(hanging("", &it.outcome()));
    parts.extend(warned(&it.warnings));
    parts.push(format!("Wrote {}", it.out));
    parts.join("\n\n")
}
