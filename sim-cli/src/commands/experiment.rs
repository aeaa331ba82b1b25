//! `populace experiment`: its flags, and its findings in words.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use indicatif::HumanCount;
use sim_data::RunStatus;
use sim_runner::{Error, RunSummary, Watcher};
use sim_studies::{
    Experiment, ExperimentFindings, ExperimentResources, ExperimentText, PreparedExperiment,
};
use sim_worlds::{MAX_AGENTS, MAX_TICKS, World};

use super::args::{CommonArgs, FileArgs, between};
use crate::terminal::layout::{counted, figure, hanging, one_line, table};

/// The most failed runs that are named.
const FAILURES: usize = 10;

#[derive(Args)]
#[command(
    mut_arg("threads", |it| it.help("For each run; it changes no result [default: the cores, shared out]")),
    mut_arg("budget", |it| it.help("The tokens that teach a hybrid experiment's student [default: the world's]")),
    mut_arg("set", |it| it.help("Set a parameter or a key of the world; as arms.NAME.KEY, in one arm; may be repeated")),
)]
pub(super) struct ExperimentArgs {
    /// An experiment's file, its folder to go on with, or a built-in one: cash-transfer, correction
    experiment: String,

    /// Its folder. Runs that are complete there are not done again [default: runs/NAME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// How many seeds each arm runs with [default: the file's]
    #[arg(long, value_name = "N", value_parser = between(1, 100_000))]
    seeds: Option<usize>,

    #[command(flatten)]
    files: FileArgs,

    /// The population [default: the world's]
    #[arg(long, value_name = "N", value_parser = between(1, MAX_AGENTS.into()))]
    agents: Option<usize>,

    /// The tick to stop at, warm-up included [default: the file's]
    #[arg(long, value_name = "N", value_parser = between(1, MAX_TICKS.into()))]
    ticks: Option<usize>,

    /// The most runs at once [default: as many as the cores and the memory allow]
    #[arg(long, conflicts_with = "step", value_name = "N", value_parser = between(1, 1024))]
    jobs: Option<usize>,

    /// Only check it, write the folder, teach the student, and list the runs that are left
    #[arg(long, group = "step")]
    prepare: bool,

    /// Only do this one run of a prepared folder, such as runs/control/seed-1
    #[arg(long, value_name = "RUN", group = "step")]
    only: Option<String>,

    /// Only write the table and the report, of the runs as they stand
    #[arg(long, group = "step")]
    collect: bool,

    #[command(flatten)]
    common: CommonArgs,
}

pub(super) enum Done {
    Prepared(PreparedExperiment),
    One(Box<RunSummary>),
    All(Box<ExperimentFindings>),
}

impl ExperimentArgs {
    pub(super) fn run(&self, watcher: Arc<dyn Watcher>) -> Result<Done, Error> {
        let (common, path) = (&self.common, Path::new(&self.experiment));
        let resources = ExperimentResources {
            jobs: self.jobs,
            threads: common.threads,
            checkpoint_every: common.checkpoint_every(),
        };
        let is_example = sim_studies::BUILT_IN_EXPERIMENTS.iter().any(|it| it.0 == self.experiment);
        let is_folder =
            sim_data::ExperimentFolder::is_experiment(path) || (path.is_dir() && !is_example);
        let sizes = [self.seeds, self.agents, self.ticks, common.budget];
        let changes = self.out.is_some()
            || sizes.iter().any(Option::is_some)
            || !self.files.is_empty()
            || common.mind.is_some()
            || !common.set.is_empty();
        let experiment = match &self.only {
            _ if is_folder && changes => {
                return Err(Error::Usage("a folder goes on as it was designed; to change that, give the experiment's file".into()));
            }
            Some(_) if !is_folder => {
                return Err(Error::Usage(
                    "--only needs the folder that --prepare has written".into(),
                ));
            }
            Some(run) => {
                let summary =
                    Experiment::run_one(path, run, common.model.as_deref(), resources, watcher)?;
                return Ok(Done::One(summary.into()));
            }
            None if is_folder => Experiment::open(path, common.model.as_deref(), &watcher)?,
            None => self.prepared(&watcher)?,
        };
        Ok(match (self.prepare, self.collect) {
            (true, _) => Done::Prepared(experiment.pending()),
            (_, true) => Done::All(experiment.collect()?.into()),
            _ => Done::All(experiment.run(resources, watcher)?.into()),
        })
    }

    fn prepared(&self, watcher: &Arc<dyn Watcher>) -> Result<Experiment, Error> {
        let (mut text, mut common, mut of_arms) =
            (ExperimentText::read(&self.experiment)?, self.common.clone(), Vec::new());
        common.set.retain(|(key, value)| {
            let of_arm = key.strip_prefix("arms.").and_then(|rest| rest.split_once('.'));
            of_arms.extend(of_arm.map(|(arm, key)| [arm, key, value].map(String::from)));
            of_arm.is_none()
        });
        self.files.edit(&mut text.world, &common)?;
        common.edit(&mut text.world, self.agents)?;
        let world = World::load(&text.world)?;
        common.check_flags(&world)?;
        world.remarks.notes.iter().for_each(|note| watcher.note(&format!("note: {note}")));
        text.seeds = self.seeds.map_or(text.seeds, |it| it as u32);
        text.ticks = self.ticks.map(|it| it as u32).or(text.ticks);
        let name = crate::terminal::layout::folder_name(&text.name);
        let out = self.out.clone().unwrap_or_else(|| Path::new(super::RUNS).join(name));
        Experiment::prepare(text, &of_arms, &out, common.threads, watcher)
    }
}

pub(super) fn prepared(PreparedExperiment { out, runs, .. }: &PreparedExperiment) -> String {
    let lines = runs.iter().map(|it| match &it.needs {
        Some(warm_up) => format!("\n  {}, after {warm_up}", it.run),
        None => format!("\n  {}", it.run),
    });
    format!(
        "{out} is prepared, with {} left{}",
        counted(runs.len(), "run"),
        lines.collect::<String>()
    )
}

pub(super) fn findings(findings: &ExperimentFindings) -> String {
    let ExperimentFindings { name, out, warm_up, ticks, seeds, arms, runs, .. } = findings;
    let row = |cells: &[&str]| cells.iter().map(|&it| it.to_owned()).collect::<Vec<_>>();
    let complete: usize = arms.iter().map(|it| it.complete).sum();
    let start = if *warm_up > 0 { format!(", the first {warm_up} shared") } else { String::new() };
    let mut sections = vec![format!(
        "{}: {} arms, {}, {}{start}; {complete} of {} runs are complete",
        one_line(name),
        arms.len(),
        counted(*seeds as usize, "seed"),
        counted(*ticks as usize, "tick"),
        runs.len()
    )];
    for (outcome, effects) in findings.outcomes.iter().zip(findings.effects.chunks(arms.len())) {
        let mut rows = vec![row(&["arm", "seeds", "mean", "effect", "95% interval"])];
        for it in effects {
            let [mean, effect, interval] = it.figures(effects);
            rows.push(row(&[&it.label, &it.seeds.to_string(), &mean, &effect, &interval]));
        }
        let lines: Vec<_> = table(&rows, 1).lines().map(|it| it.trim_end().to_owned()).collect();
        sections.push(format!("{}: {outcome}\n{}", one_line(&outcome.name), lines.join("\n")));
    }
    if arms.iter().any(|it| it.audits > 0) {
        let mut rows = vec![row(&["arm", "audits", "student's error", "average's error"])];
        for it in arms {
            let errors = [it.student_error, it.average_error].map(|it| figure(it, 3));
            rows.push(row(&[
                &it.label,
                &HumanCount(it.audits).to_string(),
                &errors[0],
                &errors[1],
            ]));
        }
        let tokens = HumanCount(findings.teaching_tokens.unwrap_or(0));
        sections.push(format!(
            "The student, taught with {tokens} tokens and then frozen\n{}\n  An error is the total variation distance from the model, from 0 to 1.",
            table(&rows, 1)
        ));
    }
    sections.push(hanging("", &format!("{} {}", findings.minds(), findings.caveat())));
    let failed: Vec<_> = runs
        .iter()
        .filter_map(|it| Some(format!("\n  {}: {}", it.run, it.error.as_ref()?)))
        .collect();
    if !failed.is_empty() {
        let more =
            failed.get(FAILURES).map(|_| format!("\n  and {} more", failed.len() - FAILURES));
        sections.push(format!(
            "Failed runs{}",
            failed.into_iter().take(FAILURES).chain(more).collect::<String>()
        ));
    }
    if !findings.warnings.is_empty() {
        sections.push(format!("Warnings\n  {}", findings.warnings.join("\n  ")));
    }
    sections.push(format!(
        "In {out}\n  outcomes.parquet, report.html, and each run as runs/ARM/seed-N"
    ));
    if findings.status != RunStatus::Complete {
        sections.push(format!("To go on: populace experiment {out}"));
    }
    sections.join("\n\n")
}
