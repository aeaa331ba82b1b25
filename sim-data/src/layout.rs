//! The names of the files and folders inside a run's or an experiment's folder.

pub(crate) const MANIFEST: &str = "manifest.json";
/// The file that marks an experiment's folder.
pub(crate) const DESIGN: &str = "design.json";
pub(crate) const WORLD: &str = "world.toml";
pub(crate) const STUDENTS: &str = "students.bin";
/// The folder that holds the files that a run was given.
pub const INPUTS: &str = "inputs";
/// The folder of the words that were written after the fact. The manifest does not list them.
pub(crate) const VOICED: &str = "voiced";
pub(crate) const SNAPSHOTS: &str = "snapshots";
/// The folder for files that are still being written. It is outside the tables' folders, so readers
/// never see an unfinished part.
pub(crate) const SCRATCH: &str = ".unfinished";
/// The file that marks a fork's folder until the fork has a manifest.
pub(crate) const FORKING: &str = ".unfinished-fork";
pub(crate) const LOCK: &str = ".lock";
/// The part that holds a run's last sample of `states` or `ties`, if that is off the schedule.
pub(crate) const LAST_PART: &str = "part-last.parquet";
