//! Defines the flags that choose a world and say how to run it, and turns them into a [`RunSpec`].
//! `run`, `plan`, `check`, `play` and `probe` take [`WorldArgs`]. `calibrate` takes only its part
//! [`SourceArgs`].

use std::path::PathBuf;

use clap::{Arg, Args};
use sim_runner::{Error, RunSpec};
use sim_studies::{ArmSetting, ExperimentText};
use sim_worlds::{MAX_AGENTS, MAX_TICKS, MindKind, WorldText};

use super::experiment::read_experiment;
use super::parsers::between;
use super::people_files::PeopleFileArgs;
use super::settings::SettingArgs;

type ExperimentWithFlags = (ExperimentText, Vec<ArmSetting>, Option<usize>);

#[derive(Args)]
pub(crate) struct WorldArgs {
    /// The run's folder, which must be new or empty [default: runs/WORLD-N]
    #[arg(long, value_name = "DIR")]
    pub(crate) out: Option<PathBuf>,

    #[command(flatten)]
    source: SourceArgs,

    /// Start with the students that this run, or this file, has saved
    #[arg(long, value_name = "RUN")]
    students: Option<PathBuf>,
}

impl WorldArgs {
    pub(crate) fn spec(&self) -> Result<RunSpec, Error> {
        let spec = self.source.spec()?;
        match &self.students {
            Some(path) => spec.with_students(path),
            None => Ok(spec),
        }
    }

    /// Returns the experiment, its settings for single arms and its threads, if the file is an
    /// experiment's and not a world's.
    pub(crate) fn experiment(&self) -> Result<Option<ExperimentWithFlags>, Error> {
        let SourceArgs { world: name, files, settings, agents, ticks, .. } = &self.source;
        if !ExperimentText::is_named_by(name) {
            return Ok(None);
        }
        let (mut text, arm_settings, settings) = read_experiment(name, files, settings, *agents)?;
        text.ticks = ticks.map(|ticks| ticks as u32).or(text.ticks);
        Ok(Some((text, arm_settings, settings.threads)))
    }

    /// Makes the spec for a command that asks the model, whichever mind the world has. Refuses
    /// `--mind rules`.
    pub(crate) fn spec_for_model(&self) -> Result<RunSpec, Error> {
        if self.source.settings.mind.as_deref() == Some(MindKind::Rules.name()) {
            return Err(Error::Usage(
                "this tests a model, and the `rules` mind has none; drop --mind, or try the rules with `populace check`".into(),
            ));
        }
        self.spec()
    }
}

#[derive(Args)]
pub(crate) struct SourceArgs {
    /// A world file, or the name of a built-in world: town, campus, house, office, fishery, kuhn, contact, rumour, feed, trust, ultimatum, dictator, dilemma, commons, avalon, werewolf, scenes
    world: String,

    /// The same seed gives the same run
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,

    #[command(flatten)]
    files: PeopleFileArgs,

    /// The population; a file's people are resampled to it [default: the world's, or the file's]
    #[arg(long, value_name = "N", value_parser = between(1, MAX_AGENTS.into()))]
    agents: Option<usize>,

    /// The tick to stop at; 0 writes the starting state [default: the world's]
    #[arg(long, value_name = "N", value_parser = between(0, MAX_TICKS.into()))]
    ticks: Option<usize>,

    #[command(flatten)]
    settings: SettingArgs,
}

impl SourceArgs {
    pub(crate) fn spec(&self) -> Result<RunSpec, Error> {
        let spec = self.spec_with(&self.settings)?;
        self.settings.check_flags(spec.world()).map(|()| spec)
    }

    /// Makes the spec without `--mind`, for a command in which that flag is no part of the world.
    pub(crate) fn spec_with_own_mind(&self) -> Result<RunSpec, Error> {
        let mut settings = self.settings.clone();
        settings.mind = None;
        self.spec_with(&settings)
    }

    /// Returns the value of `--mind`.
    pub(crate) fn mind(&self) -> Option<&str> {
        self.settings.mind.as_deref()
    }

    fn spec_with(&self, settings: &SettingArgs) -> Result<RunSpec, Error> {
        let mut source = WorldText::read(&self.world)?;
        self.files.apply(&mut source, settings)?;
        settings.apply(&mut source, self.agents)?;
        let mut spec = RunSpec::new(source, self.seed, settings.threads)?;
        if let Some(tick) = self.ticks {
            spec = spec.until(tick as u32);
        }
        if let Some(ticks) = settings.checkpoint_every() {
            spec = spec.checkpoint_every(ticks);
        }
        Ok(spec)
    }
}

/// Hides these `flags` from a command's help. Some commands accept all of `run`'s flags, so that
/// one line of flags works for each of them, but have no use for some.
pub(crate) fn hiding(flags: &'static [&str]) -> impl FnMut(Arg) -> Arg {
    move |arg| {
        let is_unused = flags.contains(&arg.get_id().as_str());
        if is_unused { arg.hide(true) } else { arg }
    }
}
