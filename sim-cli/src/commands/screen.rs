//! `screen`.

use std::path::PathBuf;

use clap::Args;
use indicatif::HumanCount;
use sim_runner::{Error, RunSpec};
use sim_studies::{ScreenOptions, ScreenPart, ScreenReport};
use sim_worlds::WorldText;

use super::args::{apply_flag, assignment, between, one_of};
use crate::terminal::layout::{hanging, table, warned};

/// The most personas that the terminal lists.
const LISTED: usize = 40;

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

impl ScreenArgs {
    pub(super) fn spec(&self) -> Result<RunSpec, Error> {
        let mut source = WorldText::read(&self.world)?;
        self.set.iter().try_for_each(|(key, value)| source.set(key, value))?;
        for (flag, text) in [
            (["--people", "population.file"], &self.people),
            (["--model", "mind.model"], &self.model),
        ] {
            apply_flag(&self.set, flag, text.as_ref(), |key, it| source.set_text(key, it))?;
        }
        RunSpec::new(source, self.seed, self.threads)
    }

    pub(super) fn screen(&self) -> ScreenOptions {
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

pub(super) fn screened(it: &ScreenReport) -> String {
    let form = if it.calibrated { "calibrated" } else { "raw" };
    let mut parts = vec![
        format!("{}: {}, {form}, {} tokens", it.world, it.model, HumanCount(it.model_tokens)),
        table(&it.check_rows(), 2),
    ];
    let (noun, verdicts) =
        if it.roles.is_empty() { ("persona", &it.personas) } else { ("role", &it.roles) };
    if verdicts.iter().any(|it| !it.measures.is_empty()) {
        let mut list =
            table(&ScreenReport::verdict_rows(noun, &verdicts[..verdicts.len().min(LISTED)]), 1);
        list.extend(
            (verdicts.len() > LISTED)
                .then(|| format!("\n  and {} more, in --json or --out", verdicts.len() - LISTED)),
        );
        parts.push(list + "\n  * falls short");
    }
    parts.push(hanging("", &it.outcome()));
    parts.extend(warned(&it.warnings));
    parts.extend(it.out.iter().map(|out| format!("Wrote the tables and report.html to {out}")));
    parts.join("\n\n")
}
