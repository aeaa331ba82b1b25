//! `populace new` writes a short world file to start from.

use std::path::{Path, PathBuf};

use clap::Args;
use serde::Serialize;
use sim_runner::Error;
use sim_worlds::{World, WorldText};

use crate::terminal::output::{CommandOutput, Terminal};

const STARTER: &str = include_str!("../../../data/starter.toml");
const EXTENSION: &str = include_str!("../../../data/extension.toml");
/// The first line of each template names this file.
const SCHEMA: &str = "world.schema.json";

#[derive(Args)]
pub(super) struct NewArgs {
    /// The file is NAME.toml
    name: String,

    /// Extend this world, rather than start afresh
    #[arg(long, value_name = "WORLD")]
    from: Option<String>,
}

#[derive(Debug, Serialize)]
struct CreatedFiles {
    out: String,
    schema: String,
}

pub(super) fn execute(args: &NewArgs, terminal: &Terminal) -> Result<CommandOutput, Error> {
    Ok(terminal.output(&create(&args.name, args.from.as_deref())?, describe))
}

/// Writes `NAME.toml`, which extends the world `from` if there is one, and the schema beside it.
fn create(name: &str, from: Option<&str>) -> Result<CreatedFiles, Error> {
    let stem = name.strip_suffix(".toml").unwrap_or(name);
    let path = PathBuf::from(format!("{stem}.toml"));
    let folder = path.parent().unwrap_or(&path);
    let title = stem.rsplit('/').next().unwrap_or(stem);
    if !(1..=64).contains(&title.trim().chars().count()) || title.contains(char::is_control) {
        return Err(Error::Usage("a world's name has from 1 to 64 characters".into()));
    }
    // A JSON string is also a valid TOML string.
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let with_name = |template: &str| template.replacen("\"NAME\"", &quoted(title), 1);
    let text = match from {
        None => with_name(STARTER),
        Some(from) => {
            World::load(&WorldText::read(from)?)?;
            let base = match Path::new(from).canonicalize().ok().filter(|path| path.is_file()) {
                Some(absolute) if !folder.as_os_str().is_empty() => {
                    relative_path(&absolute, folder)
                }
                _ => from.into(),
            };
            let (head, rest) = EXTENSION.split_once("\"BASE\"").unwrap_or_default();
            format!("{head}{}{}", quoted(&base), with_name(rest))
        }
    };
    if path.symlink_metadata().is_ok() {
        return Err(Error::Usage(format!(
            "{} already exists; choose another name",
            path.display()
        )));
    }
    // The world comes last, so that a failure leaves nothing in the way of another try.
    let schema = folder.join(SCHEMA);
    if !schema.exists() {
        sim_data::replace_file(&schema, (sim_worlds::schema() + "\n").as_bytes())?;
    }
    sim_data::write_new_file(&path, text.as_bytes())?;
    Ok(CreatedFiles { out: path.display().to_string(), schema: schema.display().to_string() })
}

/// Returns the path from `folder`, which need not exist yet, to a file whose `absolute` path is
/// known.
fn relative_path(absolute: &Path, folder: &Path) -> String {
    let folder = folder.canonicalize().or_else(|_| std::path::absolute(folder)).unwrap_or_default();
    let common_ancestor = folder
        .ancestors()
        .enumerate()
        .find_map(|(steps, ancestor)| Some((steps, absolute.strip_prefix(ancestor).ok()?)));
    common_ancestor.map_or(absolute.display().to_string(), |(steps, rest)| {
        format!("./{}{}", "../".repeat(steps), rest.display())
    })
}

fn describe(CreatedFiles { out, schema }: &CreatedFiles) -> String {
    format!(
        "Wrote {out}. An editor finds its keys in {schema}.\nTry it with: populace run {out} --mind rules"
    )
}
