//! The command line, and its one translation into a [`Job`].

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, RangedU64ValueParser};
use clap::{Args, Parser, Subcommand};
use sim_cli::{Error, Job};
use sim_worlds::{MAX_AGENTS, MAX_TICKS, MindKind, WorldText};

/// Simulate a society of language-model agents, and log it to Parquet.
#[derive(Parser)]
#[command(name = "populace", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,

    /// Print the result as JSON
    #[arg(long, global = true, display_order = 100)]
    pub(crate) json: bool,

    /// Log in detail, llama.cpp's messages included
    #[arg(long, global = true, display_order = 100)]
    pub(crate) verbose: bool,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run a world, and write its tables to a new folder
    Run(WorldArgs),
    /// Validate a world without running it
    Check(WorldArgs),
    /// Test whether a model's choices move as the world's author expects
    Probe {
        #[command(flatten)]
        world: WorldArgs,

        /// In how many agents' prompts to test each expectation, from 8 to 100
        #[arg(long, value_name = "N", default_value_t = 8, value_parser = between(8, 100))]
        sample: usize,
    },
}

#[derive(Args)]
pub(crate) struct WorldArgs {
    /// A world file, or the name of a built-in world: town, contact
    world: String,

    /// The run's folder, which must be new or empty [default: runs/WORLD-N]
    #[arg(long, value_name = "DIR")]
    pub(crate) out: Option<PathBuf>,

    /// The same seed gives the same run
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,

    /// The population [default: the world's]
    #[arg(long, value_name = "N", value_parser = between(1, MAX_AGENTS.into()))]
    agents: Option<usize>,

    /// The tick to stop at; 0 writes the starting state [default: the world's]
    #[arg(long, value_name = "N", value_parser = between(0, MAX_TICKS.into()))]
    ticks: Option<usize>,

    /// Who answers: the model and its student, the model alone, or the world's weights
    #[arg(long, value_parser = PossibleValuesParser::new(MindKind::ALL.map(MindKind::name)))]
    mind: Option<String>,

    /// A GGUF file, or a Hugging Face repository or folder; add :Q4_0 or the like for a quantization
    #[arg(long, value_name = "REF")]
    model: Option<String>,

    /// The most tokens that the model evaluates in a hybrid run [default: the world's]
    #[arg(long, value_name = "TOKENS", value_parser = between(0, 1_000_000_000_000_000))]
    budget: Option<usize>,

    /// It changes no result [default: one for each core]
    #[arg(long, value_name = "N", value_parser = between(1, 1024))]
    threads: Option<usize>,

    /// Set a key of the world file, such as mind.focal=[0,1]; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
}

fn between(low: u64, high: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(low..=high)
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

impl WorldArgs {
    /// Flags that change the world are written into its text, so a run's copy is what really ran.
    pub(crate) fn job(&self) -> Result<Job, Error> {
        let mut source = WorldText::read(&self.world)?;
        for (key, value) in &self.set {
            source.set(key, value)?;
        }
        let numbers = [("population.size", self.agents), ("mind.budget", self.budget)];
        for (key, value) in numbers {
            value.map_or(Ok(()), |value| source.set(key, &value.to_string()))?;
        }
        for (key, value) in [("mind.kind", &self.mind), ("mind.model", &self.model)] {
            value.as_ref().map_or(Ok(()), |value| source.set_text(key, value))?;
        }
        let mut job = Job::new(source, self.seed, self.threads)?;
        if let Some(tick) = self.ticks {
            job = job.until(tick as u32);
        }
        if job.world().mind.kind == MindKind::Model && self.budget.is_some() {
            return Err(Error::Usage(
                "the `model` mind has no budget; drop --budget, or use --mind hybrid".into(),
            ));
        }
        Ok(job)
    }

    pub(crate) fn names_a_model(&self) -> bool {
        self.model.is_some() || self.budget.is_some()
    }
}
