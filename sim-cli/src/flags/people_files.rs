//! Defines `--people` and `--ties`, which read a world's population from files.

use clap::Args;
use sim_runner::Error;
use sim_worlds::WorldText;

use super::settings::{SettingArgs, apply_flag};

#[derive(Args)]
pub(crate) struct PeopleFileArgs {
    /// Read the people from CSV, TSV, xlsx, JSON, JSON Lines, Parquet, SPSS, Stata, or other tools' personas
    #[arg(long, value_name = "FILE")]
    people: Option<String>,

    /// Read the starting ties from a table, a matrix, GraphML, GEXF, GML, Pajek or JSON
    #[arg(long, value_name = "FILE")]
    ties: Option<String>,
}

impl PeopleFileArgs {
    pub(crate) fn is_empty(&self) -> bool {
        self.people.is_none() && self.ties.is_none()
    }

    /// Writes the files' paths into the world's text.
    pub(crate) fn apply(
        &self,
        source: &mut WorldText,
        settings: &SettingArgs,
    ) -> Result<(), Error> {
        for (flag, path) in [
            (["--people", "population.file"], &self.people),
            (["--ties", "network.file"], &self.ties),
        ] {
            apply_flag(&settings.set, flag, path.as_ref(), |key, path| source.set_text(key, path))?;
        }
        Ok(())
    }
}
