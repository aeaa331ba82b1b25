//! Writes a new world file, to start from.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use sim_runner::Error;
use sim_worlds::{World, WorldText};

const STARTER: &str = include_str!("../../../data/starter.toml");
const EXTENSION: &str = include_str!("../../../data/extension.toml");
/// The templates' first line names it.
const SCHEMA: &str = "world.schema.json";

#[derive(Debug, Serialize)]
pub(crate) struct Created {
    pub out: String,
    pub schema: String,
}

/// Writes `NAME.toml`, which extends the world `from` if there is one, and the schema beside it.
pub(crate) fn create(name: &str, from: Option<&str>) -> Result<Created, Error> {
    let stem = name.strip_suffix(".toml").unwrap_or(name);
    let path = PathBuf::from(format!("{stem}.toml"));
    let (folder, title) = (path.parent().unwrap_or(&path), stem.rsplit('/').next().unwrap_or(stem));
    if !(1..=64).contains(&title.trim().chars().count()) || title.contains(char::is_control) {
        return Err(Error::Usage("a world's name has from 1 to 64 characters".into()));
    }
    // JSON's strings are TOML's too.
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let named = |template: &str| template.replacen("\"NAME\"", &quoted(title), 1);
    let text = match from {
        None => named(STARTER),
        Some(from) => {
            World::load(&WorldText::read(from)?)?;
            let base = match Path::new(from).canonicalize().ok().filter(|it| it.is_file()) {
                Some(whole) if !folder.as_os_str().is_empty() => relative(&whole, folder),
                _ => from.into(),
            };
            let (head, rest) = EXTENSION.split_once("\"BASE\"").unwrap_or_default();
            format!("{head}{}{}", quoted(&base), named(rest))
        }
    };
    let failed = |path: &Path| {
        let path = path.to_owned();
        move |source| Error::from(sim_data::Error::Write { path, source })
    };
    fs::create_dir_all(folder).map_err(failed(folder))?;
    match File::create_new(&path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            return Err(Error::Usage(format!(
                "{} already exists; choose another name",
                path.display()
            )));
        }
        file => file.and_then(|mut file| file.write_all(text.as_bytes())).map_err(failed(&path))?,
    }
    let schema = folder.join(SCHEMA);
    if !schema.exists() {
        fs::write(&schema, sim_worlds::schema() + "\n").map_err(failed(&schema))?;
    }
    Ok(Created { out: path.display().to_string(), schema: schema.display().to_string() })
}

/// The path from `folder`, which need not exist yet, to a file whose `whole` path is known.
fn relative(whole: &Path, folder: &Path) -> String {
    let folder = folder.canonicalize().or_else(|_| std::path::absolute(folder)).unwrap_or_default();
    let up = folder
        .ancestors()
        .enumerate()
        .find_map(|(steps, above)| Some((steps, whole.strip_prefix(above).ok()?)));
    up.map_or(whole.display().to_string(), |(steps, rest)| {
        format!("./{}{}", "../".repeat(steps), rest.display())
    })
}
