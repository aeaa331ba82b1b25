//! `populace screen` tests whether a model can play a world's personas.

use std::path::PathBuf;

use clap::Args;
use indicatif::HumanCount;
use sim_runner::{Error, RunSpec};
use sim_studies::{ScreenOptions, ScreenPart, ScreenReport};
use sim_worlds::WorldText;

use crate::flags::parsers::{assignment, between, one_of};
use crate::flags::settings::apply_flag;
use crate::terminal::layout::{hanging, table, warning_paragraph};
use crate::terminal::output::{CommandOutput, Terminal};

/// The terminal lists at most this many personas or roles.
const MAX_LISTED: usize = 40;

const PARTS: &[(&str, ScreenPart)] = &[
    ("traits", ScreenPart::Traits),
    ("change", ScreenPart::Change),
    ("word_and_deed", ScreenPart::WordAndDeed),
    ("character", ScreenPart::Character),
    ("artefacts", ScreenPart::Artefacts),
];

#[derive(Args)]
pub(super) struct ScreenArgs {
    /// A world file, or the name of a built-in world
    world: String,

    /// How many personas to test, drawn at random from the adults
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = between(4, 1000))]
    sample: usize,

    /// How many of those live through the life events, which cost the most
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = between(2, 1000))]
    change_sample: usize,

    /// Pass or flag each role: each value of this attribute
    #[arg(long, value_name = "ATTRIBUTE")]
    by: Option<String>,

    /// Only these parts
    #[arg(long, value_name = "PART,...", value_delimiter = ',', value_parser = one_of(PARTS))]
    only: Vec<ScreenPart>,

    /// A new or empty folder for the tables and the report
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// A GGUF file, a Hugging Face repository or folder, or servers [default: the world's]
    #[arg(long, value_name = "REF")]
    model: Option<String>,

    /// Read the people from this file
    #[arg(long, value_name = "FILE")]
    people: Option<String>,

    /// The same seed draws the same personas
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,

    /// It changes no result [default: one for each core]
    #[arg(long, value_name = "N", value_parser = between(1, 1024))]
    threads: Option<usize>,

    /// Set a parameter, or a key of the world file such as mind.form=chat; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
}

pub(super) fn execute(args: &ScreenArgs, terminal: &Terminal) -> Result<CommandOutput, Error> {
    let spec = args.spec()?;
    terminal.print_remarks(&spec);
    let report = sim_studies::screen(&spec, &args.options(), terminal.console.clone())?;
    Ok(terminal.output(&report, describe))
}

impl ScreenArgs {
    fn spec(&self) -> Result<RunSpec, Error> {
        let mut source = WorldText::read(&self.world)?;
        self.set.iter().try_for_each(|(key, value)| source.set(key, value))?;
        for (flag, text) in [
            (["--people", "population.file"], &self.people),
            (["--model", "mind.model"], &self.model),
        ] {
            apply_flag(&self.set, flag, text.as_ref(), |key, text| source.set_text(key, text))?;
        }
        RunSpec::new(source, self.seed, self.threads)
    }

    fn options(&self) -> ScreenOptions {
        let Self { sample, change_sample, .. } = *self;
        ScreenOptions {
            sample,
            change_sample,
            by: self.by.clone(),
            only: self.only.clone(),
            out: self.out.clone(),
        }
    }
}

fn describe(report: &ScreenReport) -> String {
    let form = if report.calibrated { "calibrated" } else { "raw" };
    let mut sections = vec![
        format!(
            "{}: {}, {form}, {} tokens",
            report.world,
            report.model,
            HumanCount(report.model_tokens)
        ),
        table(&report.check_rows(), 2),
    ];
    let (noun, verdicts) = if report.roles.is_empty() {
        ("persona", &report.personas)
    } else {
        ("role", &report.roles)
    };
    if verdicts.iter().any(|verdict| !verdict.measures.is_empty()) {
        let mut list = table(
            &ScreenReport::verdict_rows(noun, &verdicts[..verdicts.len().min(MAX_LISTED)]),
            1,
        );
        list.extend(
            (verdicts.len() > MAX_LISTED).then(|| {
                format!("\n  and {} more, in --json or --out", verdicts.len() - MAX_LISTED)
            }),
        );
        sections.push(list + "\n  * falls short");
    }
    sections.push(hanging("", &report.outcome()));
    sections.extend(warning_paragraph(&report.warnings));
    sections
        .extend(report.out.iter().map(|out| format!("Wrote the tables and report.html to {out}")));
    sections.join("\n\n")
}
