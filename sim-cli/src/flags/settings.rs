//! Defines the flags of every command that starts or continues runs: `--mind`, `--model`,
//! `--budget`, `--threads`, `--checkpoint-every` and `--set`.

use std::num::NonZeroU32;

use clap::Args;
use clap::builder::PossibleValuesParser;
use sim_runner::Error;
use sim_worlds::{LoadError, MAX_TICKS, MindKind, World, WorldText};

use super::parsers::{assignment, between};

#[derive(Args, Clone)]
pub(crate) struct SettingArgs {
    /// Who answers: the model and its student, the model alone, or the world's weights
    #[arg(long, value_parser = PossibleValuesParser::new(MindKind::ALL.map(MindKind::name)))]
    pub(crate) mind: Option<String>,

    /// A GGUF file, a LoRA adapter, a Hugging Face repository or folder (add :F16, :BF16, :Q8_0 or :Q4_0 to choose its type), or servers as URL[,URL...][#MODEL]
    #[arg(long, value_name = "REF")]
    pub(crate) model: Option<String>,

    /// The most tokens that the model is given in a hybrid run [default: the world's]
    #[arg(long, value_name = "TOKENS", value_parser = between(0, 1_000_000_000_000_000))]
    pub(crate) budget: Option<usize>,

    /// It changes no result [default: one for each core]
    #[arg(long, value_name = "N", value_parser = between(1, 1024))]
    pub(crate) threads: Option<usize>,

    /// Save a checkpoint this often; it changes no row [default: every 30 s to 10 min]
    #[arg(long, value_name = "TICKS", value_parser = between(1, MAX_TICKS.into()))]
    checkpoint_every: Option<usize>,

    /// Set a parameter, or a key of the world file such as mind.focal=[0,1]; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    pub(crate) set: Vec<(String, String)>,
}

impl SettingArgs {
    /// Writes the flags that change the world into its text, so that a run's copy of the world is
    /// exactly what ran. `agents` is the value of `--agents`, if the command has that flag.
    pub(crate) fn apply(&self, source: &mut WorldText, agents: Option<usize>) -> Result<(), Error> {
        for (key, value) in &self.set {
            source.set(key, value)?;
        }
        for (flag, count) in
            [(["--agents", "population.size"], agents), (["--budget", "mind.budget"], self.budget)]
        {
            apply_flag(&self.set, flag, count, |key, count| source.set(key, &count.to_string()))?;
        }
        for (flag, text) in
            [(["--mind", "mind.kind"], &self.mind), (["--model", "mind.model"], &self.model)]
        {
            apply_flag(&self.set, flag, text.as_ref(), |key, text| source.set_text(key, text))?;
        }
        Ok(())
    }

    /// Warns of, or refuses, a model or a budget that does not suit the world's minds.
    pub(crate) fn check_flags(&self, world: &World) -> Result<(), Error> {
        match [MindKind::Hybrid, MindKind::Model].into_iter().find(|&kind| world.has_mind(kind)) {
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

    pub(crate) fn checkpoint_every(&self) -> Option<NonZeroU32> {
        NonZeroU32::new(self.checkpoint_every? as u32)
    }
}

/// Writes a flag's `value`, if it was given, to the world's `key` that the flag stands for. Fails
/// if `--set` gives that key a value too.
pub(crate) fn apply_flag<T>(
    set: &[(String, String)],
    [flag, key]: [&str; 2],
    value: Option<T>,
    write: impl FnOnce(&str, T) -> Result<(), LoadError>,
) -> Result<(), Error> {
    match value {
        Some(_) if set.iter().any(|(other, _)| other.trim() == key) => {
            Err(Error::Usage(format!("{flag} and --set both set `{key}`; drop one of them")))
        }
        value => Ok(value.map_or(Ok(()), |value| write(key, value))?),
    }
}
