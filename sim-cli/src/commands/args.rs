//! The command line, and its one translation into a [`RunSpec`], a [`Resume`] or a [`Fork`].

use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use clap::{Arg, Args, Parser, Subcommand};
use sim_runner::{Error, Fork, Resume, RunSpec};
use sim_worlds::{LoadError, MAX_AGENTS, MAX_TICKS, MindKind, World, WorldText};

use super::calibrate::CalibrateArgs;
use super::experiment::ExperimentArgs;
use super::export::ExportArgs;
use super::interview::{InterviewArgs, SurveyArgs};
use super::screen::ScreenArgs;
use super::steer::SteerArgs;

/// Simulate a society of language-model agents, and log it to Parquet.
#[derive(Parser)]
#[command(name = "populace", version)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub(super) command: Command,

    /// Print the result as JSON
    #[arg(long, global = true, display_order = 100)]
    pub(super) json: bool,

    /// Log in detail, llama.cpp's messages included
    #[arg(long, global = true, display_order = 100)]
    pub(super) verbose: bool,

    /// Write progress, warnings and errors to stderr as lines of JSON
    #[arg(long, global = true, display_order = 100)]
    pub(super) json_log: bool,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Write a short world file to start from
    New {
        /// The file is NAME.toml
        name: String,

        /// Extend this world, rather than start afresh
        #[arg(long, value_name = "WORLD")]
        from: Option<String>,
    },
    /// Run a world, and write its tables to a new folder
    Run(WorldArgs),
    /// Go on with a run that stopped, or extend one that finished
    Resume(ResumeArgs),
    /// Branch a run at a tick into a new one, with or without changes
    Fork(ForkArgs),
    /// Run the arms of an experiment over seeds, and give each one's effect with an interval
    Experiment(ExperimentArgs),
    /// Recompute a run from its recorded answers, with no model, and check its tables
    Replay {
        /// The run's folder
        run: PathBuf,

        /// It changes no result [default: one for each core]
        #[arg(long, value_name = "N", value_parser = between(1, 1024))]
        threads: Option<usize>,
    },
    /// Forecast a run's questions, tokens, time, memory and disk on this machine
    #[command(mut_args(hiding(&["out"])))]
    Plan(WorldArgs),
    /// Report a world's mistakes, and try its first ticks under the rules
    #[command(mut_args(hiding(&["out", "checkpoint_every", "students"])))]
    Check {
        #[command(flatten)]
        world: WorldArgs,

        /// Print the first prompt of each question that this agent, by id or name, is asked
        #[arg(long, value_name = "AGENT")]
        prompt: Option<String>,
    },
    /// Print the JSON Schema of world files, for an editor
    Schema,
    /// Print a run's status and summary, one life, or an experiment's findings
    Show {
        /// The folder of a run or an experiment
        run: PathBuf,

        /// An id or a name
        agent: Option<String>,
    },
    /// Write a run's or an experiment's report: one HTML file that works offline
    Report {
        /// The folder of a run or an experiment
        run: PathBuf,

        /// It replaces no file but an earlier report [default: RUN/report.html]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,

        /// Give this agent, by id or name, a page although the run is sampled; may be repeated
        #[arg(long, value_name = "AGENT")]
        agent: Vec<String>,

        /// In a long run, draw people's decisions from the ticks that start with this one
        #[arg(long, value_name = "TICK")]
        decisions_from: Option<u32>,
    },
    /// Talk to one of a run's agents, with its memories
    Interview(InterviewArgs),
    /// Put a questionnaire to a sample of a run's agents, and write a table
    Survey(SurveyArgs),
    /// Turn runs into training data, or write a run's people and ties as a graph
    Export(Box<ExportArgs>),
    /// Run a world in which another program answers for some agents, over stdin and stdout
    Play(WorldArgs),
    /// Test whether a model's choices move as the world's author expects
    #[command(mut_args(hiding(&["out", "checkpoint_every", "students", "ticks", "budget", "mind"])))]
    Probe {
        #[command(flatten)]
        world: WorldArgs,

        /// In how many agents' prompts to test each expectation, from 8 to 100
        #[arg(long, value_name = "N", default_value_t = 8, value_parser = between(8, 100))]
        sample: usize,
    },
    /// Test whether a model can be a world's personas, and pass or flag each
    Screen(ScreenArgs),
    /// Find roles' directions in a model's hidden states, and the strength to steer each with
    Steer(SteerArgs),
    /// Fit a world's base rates or personas to the shares that people choose in
    #[command(mut_arg("checkpoint_every", |arg| arg.hide(true).conflicts_with("targets")))]
    Calibrate(CalibrateArgs),
    /// Print a script with which a shell completes commands and flags
    Completions {
        /// The shell that it is for
        shell: clap_complete::Shell,
    },
}

/// Some commands take all of `run`'s flags, so that one line serves for each. Their help leaves out
/// those that they have no use for.
fn hiding(flags: &'static [&str]) -> impl FnMut(Arg) -> Arg {
    move |arg| {
        let is_idle = flags.contains(&arg.get_id().as_str());
        if is_idle { arg.hide(true) } else { arg }
    }
}

impl Command {
    /// What it is doing until it says otherwise.
    pub(super) fn first_task(&self) -> &'static str {
        match self {
            Self::Check { .. } => "checking",
            Self::Show { .. } | Self::Report { .. } | Self::Export(_) | Self::Replay { .. } => {
                "reading the run"
            }
            _ => "preparing",
        }
    }
}

#[derive(Args)]
pub(super) struct WorldArgs {
    /// The run's folder, which must be new or empty [default: runs/WORLD-N]
    #[arg(long, value_name = "DIR")]
    pub(super) out: Option<PathBuf>,

    #[command(flatten)]
    source: SourceArgs,

    /// Start with the students that this run, or this file, has saved
    #[arg(long, value_name = "RUN")]
    students: Option<PathBuf>,
}

#[derive(Args)]
pub(super) struct SourceArgs {
    /// A world file, or the name of a built-in world: town, campus, house, office, fishery, kuhn, contact, rumour, feed, trust, ultimatum, dictator, commons, avalon, werewolf, scenes
    world: String,

    /// The same seed gives the same run
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,

    #[command(flatten)]
    files: FileArgs,

    /// The population; a file's people are resampled to it [default: the world's, or the file's]
    #[arg(long, value_name = "N", value_parser = between(1, MAX_AGENTS.into()))]
    agents: Option<usize>,

    /// The tick to stop at; 0 writes the starting state [default: the world's]
    #[arg(long, value_name = "N", value_parser = between(0, MAX_TICKS.into()))]
    ticks: Option<usize>,

    #[command(flatten)]
    common: CommonArgs,
}

#[derive(Args)]
pub(super) struct ResumeArgs {
    /// The run's folder
    run: PathBuf,

    /// The tick to stop at [default: the one that the run was asked for]
    #[arg(long, value_name = "N", value_parser = between(0, MAX_TICKS.into()))]
    ticks: Option<usize>,

    /// Go on although the world or the model has changed, and record that
    #[arg(long)]
    allow_changes: bool,

    #[command(flatten)]
    common: CommonArgs,
}

#[derive(Args)]
pub(super) struct ForkArgs {
    /// The parent's folder, which is left as it is
    run: PathBuf,

    /// The last tick that the two share
    #[arg(long, value_name = "TICK", value_parser = between(0, MAX_TICKS.into()))]
    at: usize,

    /// The fork's folder, which must be new or empty
    #[arg(long, value_name = "DIR")]
    pub(super) out: PathBuf,

    /// The tick to stop at [default: the one that the parent was asked for]
    #[arg(long, value_name = "N", value_parser = between(0, MAX_TICKS.into()))]
    ticks: Option<usize>,

    /// A file of changes to the world, such as [interventions.NAME]; may be repeated
    #[arg(long, value_name = "FILE")]
    changes: Vec<PathBuf>,

    #[command(flatten)]
    common: CommonArgs,
}

#[derive(Args, Clone)]
pub(super) struct CommonArgs {
    /// Who answers: the model and its student, the model alone, or the world's weights
    #[arg(long, value_parser = PossibleValuesParser::new(MindKind::ALL.map(MindKind::name)))]
    pub(super) mind: Option<String>,

    /// A GGUF file, a LoRA adapter, a Hugging Face repository or folder (add :F16, :BF16, :Q8_0 or :Q4_0 to choose its type), or servers as URL[,URL...][#MODEL]
    #[arg(long, value_name = "REF")]
    pub(super) model: Option<String>,

    /// The most tokens that the model is given in a hybrid run [default: the world's]
    #[arg(long, value_name = "TOKENS", value_parser = between(0, 1_000_000_000_000_000))]
    pub(super) budget: Option<usize>,

    /// It changes no result [default: one for each core]
    #[arg(long, value_name = "N", value_parser = between(1, 1024))]
    pub(super) threads: Option<usize>,

    /// Save a checkpoint this often; it changes no row [default: every 30 s to 10 min]
    #[arg(long, value_name = "TICKS", value_parser = between(1, MAX_TICKS.into()))]
    checkpoint_every: Option<usize>,

    /// Set a parameter, or a key of the world file such as mind.focal=[0,1]; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    pub(super) set: Vec<(String, String)>,
}

pub(super) fn between(low: u64, high: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(low..=high)
}

pub(super) fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

/// Gives a key the value of the flag that stands for it. `set` must not give it another.
pub(super) fn apply_flag<T>(
    set: &[(String, String)],
    [flag, key]: [&str; 2],
    value: Option<T>,
    put: impl FnOnce(&str, T) -> Result<(), LoadError>,
) -> Result<(), Error> {
    match value {
        Some(_) if set.iter().any(|it| it.0.trim() == key) => {
            Err(Error::Usage(format!("{flag} and --set both set `{key}`; drop one of them")))
        }
        value => Ok(value.map_or(Ok(()), |value| put(key, value))?),
    }
}

#[derive(Args)]
pub(super) struct FileArgs {
    /// Read the people from CSV, TSV, xlsx, JSON, JSON Lines, Parquet, or other tools' personas
    #[arg(long, value_name = "FILE")]
    people: Option<String>,

    /// Read the starting ties from an edge list, CSV, GML or GraphML
    #[arg(long, value_name = "FILE")]
    ties: Option<String>,
}

impl FileArgs {
    pub(super) fn is_empty(&self) -> bool {
        self.people.is_none() && self.ties.is_none()
    }

    pub(super) fn edit(&self, source: &mut WorldText, common: &CommonArgs) -> Result<(), Error> {
        for (flag, path) in [
            (["--people", "population.file"], &self.people),
            (["--ties", "network.file"], &self.ties),
        ] {
            apply_flag(&common.set, flag, path.as_ref(), |key, it| source.set_text(key, it))?;
        }
        Ok(())
    }
}

impl CommonArgs {
    /// Flags that change the world are written into its text, so a run's copy is what really ran.
    pub(super) fn edit(&self, source: &mut WorldText, agents: Option<usize>) -> Result<(), Error> {
        for (key, value) in &self.set {
            source.set(key, value)?;
        }
        for (flag, count) in
            [(["--agents", "population.size"], agents), (["--budget", "mind.budget"], self.budget)]
        {
            apply_flag(&self.set, flag, count, |key, it| source.set(key, &it.to_string()))?;
        }
        for (flag, text) in
            [(["--mind", "mind.kind"], &self.mind), (["--model", "mind.model"], &self.model)]
        {
            apply_flag(&self.set, flag, text.as_ref(), |key, it| source.set_text(key, it))?;
        }
        Ok(())
    }

    pub(super) fn check_flags(&self, world: &World) -> Result<(), Error> {
        let mut minds = world.minds().filter(|it| it.kind != MindKind::Rules && it.calibrate);
        if minds.any(|it| sim_llm::is_local_adapter(&it.model)) {
            tracing::warn!(
                "the model is a tuned one, and calibration cancels a preference that it has learned; \
                 to keep that, add --set mind.calibrate=false"
            );
        }
        match [MindKind::Hybrid, MindKind::Model].into_iter().find(|&it| world.has_mind(it)) {
            Some(MindKind::Model) if self.budget.is_some() => Err(Error::Usage(
                "the `model` mind has no budget; drop --budget, or use --mind hybrid".into(),
            )),
            None if self.model.is_some() || self.budget.is_some() => {
                tracing::warn!(
                    "the `rules` mind loads no model, so --model and --budget have no effect on a run"
                );
                Ok(())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn checkpoint_every(&self) -> Option<NonZeroU32> {
        NonZeroU32::new(self.checkpoint_every? as u32)
    }
}

impl SourceArgs {
    pub(super) fn spec(&self) -> Result<RunSpec, Error> {
        let mut source = WorldText::read(&self.world)?;
        self.files.edit(&mut source, &self.common)?;
        self.common.edit(&mut source, self.agents)?;
        let mut spec = RunSpec::new(source, self.seed, self.common.threads)?;
        self.common.check_flags(spec.world())?;
        if let Some(tick) = self.ticks {
            spec = spec.until(tick as u32);
        }
        if let Some(ticks) = self.common.checkpoint_every() {
            spec = spec.checkpoint_every(ticks);
        }
        Ok(spec)
    }
}

impl WorldArgs {
    pub(super) fn spec(&self) -> Result<RunSpec, Error> {
        let spec = self.source.spec()?;
        match &self.students {
            Some(path) => spec.with_students(path),
            None => Ok(spec),
        }
    }

    /// For a command that asks the model, whichever mind the world has.
    pub(super) fn spec_for_model(&self) -> Result<RunSpec, Error> {
        if self.source.common.mind.as_deref() == Some(MindKind::Rules.name()) {
            return Err(Error::Usage(
                "this tests a model, and the `rules` mind has none; drop --mind, or try the rules with `populace check`".into(),
            ));
        }
        self.spec()
    }
}

impl ResumeArgs {
    pub(super) fn resume(&self) -> Result<Resume, Error> {
        let mut resume = Resume::open(&self.run)?;
        self.common.edit(&mut resume.world, None)?;
        if self.common.model.is_some() || self.common.budget.is_some() {
            self.common.check_flags(&World::load(&resume.world)?)?;
        }
        resume.ticks = self.ticks.map(|tick| tick as u32);
        resume.checkpoint_every = self.common.checkpoint_every().or(resume.checkpoint_every);
        resume.caps_budget = self.common.budget.is_some();
        (resume.threads, resume.allow_changes) = (self.common.threads, self.allow_changes);
        Ok(resume)
    }
}

impl ForkArgs {
    pub(super) fn fork(&self) -> Result<Fork, Error> {
        let mut fork = Fork::open(&self.run, self.at as u32)?;
        for path in &self.changes {
            fork.world = fork.world.clone().changed_by(path)?;
        }
        self.common.edit(&mut fork.world, None)?;
        if self.common.model.is_some() || self.common.budget.is_some() {
            self.common.check_flags(&World::load(&fork.world)?)?;
        }
        fork.ticks = self.ticks.map(|tick| tick as u32);
        fork.checkpoint_every = self.common.checkpoint_every().or(fork.checkpoint_every);
        (fork.threads, fork.has_own_budget) = (self.common.threads, self.common.budget.is_some());
        Ok(fork)
    }
}

/// Parses a flag whose value is one of these names.
pub(super) fn one_of<T: Copy + Send + Sync>(
    choices: &'static [(&'static str, T)],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|(name, _)| *name)).try_map(move |given| {
        let choice = choices.iter().find(|(name, _)| *name == given);
        choice.map(|(_, value)| *value).ok_or("it is not one of the possible values")
    })
}
