//! Writes a world that a study has changed to a file of its own.

use std::path::Path;

use sim_runner::{Error, RunSpec};

/// The warning for a world that was made with a served model.
pub(crate) const SERVER_WARNING: &str =
    "a file cannot name a server, so name it again when you run the new world";

/// Fails unless `out` is a new file whose name ends in `.toml`.
pub(crate) fn check_new_toml(out: &Path) -> Result<(), Error> {
    if out.extension().is_none_or(|extension| extension != "toml") {
        return Err(Error::Usage("--out is the new file, and must end in .toml".into()));
    }
    Ok(sim_data::check_new_file(out)?)
}

/// Writes the spec's world to `out` after a `header` of comments, and copies the files that it reads
/// to a folder beside that.
pub(crate) fn write_world(spec: &RunSpec, header: &str, out: &Path) -> Result<(), Error> {
    let mut source = spec.source.clone();
    let folder = out.with_extension("inputs");
    // A file cannot name a server.
    let groups = spec.world.catalog.groups.iter().map(|group| format!("minds.{group}.model"));
    for (key, _) in ["mind.model".into()]
        .into_iter()
        .chain(groups)
        .zip(spec.world.minds())
        .filter(|(_, mind)| sim_llm::is_server(&mind.model))
    {
        source.unset(&key)?;
    }
    let packed =
        spec.world.pack(&source, &folder.file_name().unwrap_or_default().to_string_lossy())?;
    // A file is named by its contents, so an existing file need not be written again.
    for (name, bytes) in packed.files.iter().filter(|(name, _)| !folder.join(name).is_file()) {
        sim_data::write_new_file(&folder.join(name), bytes)?;
    }
    Ok(sim_data::write_new_file(out, format!("{header}{}", packed.text).as_bytes())?)
}
