//! `populace experiment` runs an experiment's arms over seeds, and prints each arm's effect.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use indicatif::HumanCount;
use sim_data::RunStatus;
use sim_runner::{Error, Watcher};
use sim_studies::{Experiment, ExperimentFindings, ExperimentResources, PreparedExperiment};
use sim_worlds::{MAX_AGENTS, MAX_TICKS, World};

use crate::flags::experiment::read_experiment;
use crate::flags::out_folder;
use crate::flags::parsers::between;
use crate::flags::people_files::PeopleFileArgs;
use crate::flags::settings::SettingArgs;
use crate::terminal::layout::{counted, figure, hanging, one_line, table};
use crate::terminal::output::{CommandOutput, Terminal};
use crate::terminal::{exit_status, run_summary};

/// At most this many failed runs are named.
const MAX_NAMED_FAILURES: usize = 10;

#[derive(Args)]
#[command(
    mut_arg("threads", |arg| arg.help("For each run; it changes no result [default: the cores, shared out]")),
    mut_arg("budget", |arg| arg.help("The tokens that teach a hybrid experiment's students [default: the world's, or worked out from the arms]")),
    mut_arg("set", |arg| arg.help("Set a parameter or a key of the world; as arms.NAME.KEY, in one arm; may be repeated")),
)]
pub(super) struct ExperimentArgs {
    /// An experiment's file, its folder to go on with, or a built-in one: cash-transfer,
    /// closing-shops, correction, seeding
    experiment: String,

    /// Its folder. Runs that are complete there are not done again [default: runs/NAME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// How many seeds each arm runs with [default: the file's]
    #[arg(long, value_name = "N", value_parser = between(1, 100_000))]
    seeds: Option<usize>,

    #[command(flatten)]
    files: PeopleFileArgs,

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
    settings: SettingArgs,
}

pub(super) fn execute(args: &ExperimentArgs, terminal: &Terminal) -> Result<CommandOutput, Error> {
    let watcher: Arc<dyn Watcher> = terminal.console.clone();
    let path = Path::new(&args.experiment);
    let model = args.settings.model.as_deref();
    let resources = ExperimentResources {
        jobs: args.jobs,
        threads: args.settings.threads,
        checkpoint_every: args.settings.checkpoint_every(),
    };
    let is_folder = args.names_a_folder();
    if is_folder && args.changes_the_design() {
        let message =
            "a folder goes on as it was designed; to change that, give the experiment's file";
        return Err(Error::Usage(message.into()));
    }
    if let Some(run) = &args.only {
        if !is_folder {
            return Err(Error::Usage("--only needs the folder that --prepare has written".into()));
        }
        let summary = Experiment::run_one(path, run, model, resources, watcher)?;
        return Ok(run_summary::output(&summary, terminal));
    }
    let experiment = if is_folder {
        Experiment::open(path, model, &watcher)?
    } else {
        args.prepare_from_file(&watcher)?
    };
    if args.prepare {
        return Ok(terminal.output(&experiment.pending(), describe_prepared));
    }
    let findings = if args.collect {
        experiment.collect(watcher.as_ref())?
    } else {
        experiment.run(resources, watcher)?
    };
    let status = match findings.status {
        RunStatus::Complete => exit_status::SUCCESS,
        _ if terminal.console.stopping() => exit_status::INTERRUPTED,
        _ => exit_status::FAILURE,
    };
    Ok(terminal.output(&findings, describe_findings).with_status(status))
}

impl ExperimentArgs {
    /// A folder that has the name of a built-in experiment counts only if it holds an experiment.
    fn names_a_folder(&self) -> bool {
        let path = Path::new(&self.experiment);
        let is_built_in =
            sim_studies::BUILT_IN_EXPERIMENTS.iter().any(|(name, _)| *name == self.experiment);
        sim_data::ExperimentFolder::is_experiment(path) || (path.is_dir() && !is_built_in)
    }

    fn changes_the_design(&self) -> bool {
        let sizes = [self.seeds, self.agents, self.ticks, self.settings.budget];
        self.out.is_some()
            || sizes.iter().any(Option::is_some)
            || !self.files.is_empty()
            || self.settings.mind.is_some()
            || !self.settings.set.is_empty()
    }

    /// Reads the experiment's file, applies the flags to it, and prepares its folder.
    fn prepare_from_file(&self, watcher: &Arc<dyn Watcher>) -> Result<Experiment, Error> {
        let (mut text, arm_settings, settings) =
            read_experiment(&self.experiment, &self.files, &self.settings, self.agents)?;
        let out = self.out.clone().unwrap_or_else(|| out_folder::for_experiment(&text.name));
        text.world.is_first_format = Experiment::has_first_format(&out);
        let world = World::load(&text.world)?;
        settings.check_flags(&world)?;
        world.remarks.notes.iter().for_each(|note| watcher.note(&format!("note: {note}")));
        text.seeds = self.seeds.map_or(text.seeds, |seeds| seeds as u32);
        text.ticks = self.ticks.map(|ticks| ticks as u32).or(text.ticks);
        Experiment::prepare(text, &arm_settings, &out, settings.threads, watcher)
    }
}

fn describe_prepared(PreparedExperiment { out, runs, .. }: &PreparedExperiment) -> String {
    let lines = runs.iter().map(|run| match &run.needs {
        Some(warm_up) => format!("\n  {}, after {warm_up}", run.run),
        None => format!("\n  {}", run.run),
    });
    format!(
        "{out} is prepared, with {} left{}",
        counted(runs.len(), "run"),
        lines.collect::<String>()
    )
}

pub(super) fn describe_findings(findings: &ExperimentFindings) -> String {
    let ExperimentFindings { name, out, warm_up, ticks, seeds, arms, runs, .. } = findings;
    let row = |cells: &[&str]| cells.iter().map(|&cell| cell.to_owned()).collect::<Vec<_>>();
    let complete: usize = arms.iter().map(|arm| arm.complete).sum();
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
        let headings = findings.headings();
        let mut rows = vec![row(&[&["arm", "seeds"], headings].concat())];
        for effect in effects {
            let figures = effect.figures(effects).into_iter().take(headings.len());
            rows.push(
                [effect.label.clone(), effect.seeds.to_string()]
                    .into_iter()
                    .chain(figures)
                    .collect(),
            );
        }
        let lines: Vec<_> =
            table(&rows, 1).lines().map(|line| line.trim_end().to_owned()).collect();
        sections.push(format!("{}: {outcome}\n{}", one_line(&outcome.name), lines.join("\n")));
    }
    if arms.iter().any(|arm| arm.audits > 0) {
        let mut rows = vec![row(&["arm", "audits", "student's error", "average's error"])];
        for arm in arms {
            let errors = [arm.student_error, arm.average_error].map(|error| figure(error, 3));
            rows.push(row(&[
                &arm.label,
                &HumanCount(arm.audits).to_string(),
                &errors[0],
                &errors[1],
            ]));
        }
        let tokens = HumanCount(findings.teaching_tokens.unwrap_or(0));
        sections.push(format!(
            "The students, taught with {tokens} tokens and then frozen\n{}\n  An error is the total variation distance from the model, from 0 to 1.",
            table(&rows, 1)
        ));
    }
    sections.push(hanging("", &format!("{} {}", findings.minds(), findings.caveat())));
    let failed: Vec<_> = runs
        .iter()
        .filter_map(|run| Some(format!("\n  {}: {}", run.run, run.error.as_ref()?)))
        .collect();
    if !failed.is_empty() {
        let more = failed
            .get(MAX_NAMED_FAILURES)
            .map(|_| format!("\n  and {} more", failed.len() - MAX_NAMED_FAILURES));
        sections.push(format!(
            "Failed runs{}",
            failed.into_iter().take(MAX_NAMED_FAILURES).chain(more).collect::<String>()
        ));
    }
    if !findings.warnings.is_empty() {
        sections.push(format!("Warnings\n  {}", findings.warnings.join("\n  ")));
    }
    // An experiment that was killed has not written these yet.
    let is_collected = Path::new(out).join("outcomes.parquet").exists();
    let files = if is_collected { "outcomes.parquet, report.html, and " } else { "" };
    sections.push(format!("In {out}\n  {files}each run as runs/ARM/seed-N"));
    if findings.status != RunStatus::Complete {
        sections.push(format!("To go on: populace experiment {out}"));
    }
    sections.join("\n\n")
}
