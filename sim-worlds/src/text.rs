//! A world file's text: read from disk or built in, and edited by `--set`.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use encoding_rs::{Encoding, WINDOWS_1252};
use similar::{Algorithm, DiffTag, capture_diff_slices};
use toml_edit::{DocumentMut, Item, Key, Table, Value};

use crate::LoadError;
use crate::diagnostics::Diagnostics;

/// The worlds in the binary, by name.
pub const BUILT_IN: [(&str, &str); 4] = [
    ("town", include_str!("../../worlds/town.toml")),
    ("campus", include_str!("../../worlds/campus.toml")),
    ("house", include_str!("../../worlds/house.toml")),
    ("contact", include_str!("../../worlds/contact.toml")),
];

const MAX_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug)]
pub struct WorldText {
    /// What messages call it.
    pub(crate) origin: String,
    pub(crate) text: String,
    /// Where each line came from. Settings add lines, and messages must point at the file's own.
    lines: Vec<LineSource>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum LineSource {
    /// With its number there, from 1.
    File(usize),
    /// With the key that was set.
    Setting(Arc<str>),
}

impl WorldText {
    /// `origin` is what messages call it.
    pub fn new(origin: &str, text: &str) -> Self {
        let lines = (1..=text.split('\n').count()).map(LineSource::File).collect();
        Self { origin: origin.into(), text: text.into(), lines }
    }

    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// With every setting written in.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether the two differ in no more than comments, layout and the model's name.
    pub fn says_the_same_as(&self, other: &Self) -> bool {
        let said = |world: &Self| {
            let mut table: toml::Table = world.text.parse().ok()?;
            let mut mind =
                table.remove("mind").and_then(|mind| mind.try_into::<toml::Table>().ok());
            mind.get_or_insert_default().remove("model");
            // Tables compare equal in any order, and in a world the order counts.
            Some((table.to_string(), mind))
        };
        said(self).is_some_and(|own| Some(own) == said(other))
    }

    /// `line` counts from 0.
    pub(crate) fn source_of(&self, line: usize) -> &LineSource {
        &self.lines[line]
    }

    /// `world` is a path or a built-in name. A file wins over a name.
    pub fn read(world: &str) -> Result<Self, LoadError> {
        let path = Path::new(world);
        if let Some((_, text)) = BUILT_IN.iter().find(|(name, _)| *name == world && !path.is_file())
        {
            return Ok(Self::new(world, text));
        }
        if !path.exists() {
            let names = BUILT_IN.map(|(name, _)| name).join(", ");
            return Err(LoadError(format!(
                "cannot read the world `{world}`: there is no such file, and the built-in worlds are: {names}"
            )));
        }
        Self::read_file(path)
    }

    pub fn read_file(path: &Path) -> Result<Self, LoadError> {
        let world = &path.display().to_string();
        let refuse =
            |problem: String| LoadError(format!("cannot read the world `{world}`: {problem}"));
        let mut bytes = Vec::new();
        let read =
            File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        read.map_err(|error| refuse(error.to_string()))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(refuse(format!("it is over the limit of {} MiB", MAX_BYTES >> 20)));
        }
        Ok(Self::new(world, &decode(&bytes).map_err(refuse)?))
    }

    /// Sets a dotted key, keeping the rest of the text and its comments. A value that is not TOML
    /// is taken as a string. Whether the key means anything is found when the world is loaded.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), LoadError> {
        self.put(key, value.trim().parse().unwrap_or_else(|_| value.into()))
    }

    /// Sets a key to a string, whatever it looks like.
    pub fn set_text(&mut self, key: &str, text: &str) -> Result<(), LoadError> {
        self.put(key, text.into())
    }

    fn put(&mut self, key: &str, value: Value) -> Result<(), LoadError> {
        let refuse = |problem: &str| LoadError(format!("cannot set `{key}`: {problem}"));
        let mut document: DocumentMut =
            self.text.parse().map_err(|error: toml_edit::TomlError| {
                Diagnostics::new(self).single(error.span(), error.message())
            })?;
        let keys = Key::parse(key).unwrap_or_default();
        let (last, parents) = keys.split_last().ok_or_else(|| refuse("it is not a dotted key"))?;
        let mut table: &mut dyn toml_edit::TableLike = document.as_table_mut();
        for parent in parents {
            let mut new = Table::new();
            new.set_implicit(true);
            table = (table.entry(parent).or_insert(Item::Table(new)).as_table_like_mut())
                .ok_or_else(|| refuse(&format!("`{}` is not a table", parent.get())))?;
        }
        // Assigning in place keeps the comment above the key.
        *table.entry(last).or_insert(Item::None) = Item::Value(value);
        self.rewrite(document.to_string(), key);
        Ok(())
    }

    fn rewrite(&mut self, text: String, key: &str) {
        let [old, new] = [&self.text, &text].map(|text| text.split('\n').collect::<Vec<_>>());
        let mut lines = vec![LineSource::Setting(key.into()); new.len()];
        for step in capture_diff_slices(Algorithm::Myers, &old, &new) {
            if let (DiffTag::Equal, from, to) = step.as_tag_tuple() {
                lines[to].clone_from_slice(&self.lines[from]);
            }
        }
        (self.text, self.lines) = (text, lines);
    }
}

/// Reads UTF-8, UTF-16 with its byte-order mark, or Windows-1252, with any line endings.
fn decode(bytes: &[u8]) -> Result<String, String> {
    let text = match (Encoding::for_bom(bytes), str::from_utf8(bytes)) {
        (Some((encoding, mark)), _) => encoding
            .decode_without_bom_handling_and_without_replacement(&bytes[mark..])
            .ok_or(format!("it is marked as {} but is not", encoding.name()))?,
        (None, _) if bytes.contains(&0) => return Err("it is not text; save it as UTF-8".into()),
        (None, Ok(text)) => text.into(),
        (None, Err(error)) if bytes[..error.valid_up_to()].is_ascii() => {
            tracing::warn!("the world file is not UTF-8, so it is read as Windows-1252");
            WINDOWS_1252.decode_without_bom_handling(bytes).0
        }
        (None, Err(_)) => return Err("it mixes text encodings; save it as UTF-8".into()),
    };
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let clean = "name = \"café\"\n";
        let utf16: Vec<u8> =
            format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let saved: [&[u8]; 4] = [
            b"name = \"caf\xe9\"\r\n",
            b"\xef\xbb\xbfname = \"caf\xc3\xa9\"\n",
            b"name = \"caf\xe9\"\r",
            &utf16,
        ];
        for bytes in saved {
            assert_eq!(decode(bytes).unwrap(), clean);
        }
        assert!(decode(&utf16[2..]).unwrap_err().contains("UTF-8"));
        assert!(decode(b"\xc3\xa9 \xe9").unwrap_err().contains("mixes"));
    }

    #[test]
    fn comments_do_not_change_what_a_world_says_and_order_does() {
        let is_same =
            |text| WorldText::new("", "a = 1\nb = 2").says_the_same_as(&WorldText::new("", text));
        assert!(is_same("# A note.\na=1\n\nb = 2\n[mind]\nmodel = 'x'"));
        assert!(!is_same("b = 2\na = 1") && !is_same("a = 1\nb = 2\nmind.budget = 3"));
    }

    #[test]
    fn setting_a_key_keeps_the_comments() {
        let mut world = WorldText::new("", "# Days.\nticks = 1\n");
        world.set("ticks", "5").unwrap();
        world.set("mind.model", "a/b").unwrap();
        assert_eq!(world.text, "# Days.\nticks = 5\n\n[mind]\nmodel = \"a/b\"\n");
        assert!(world.set("ticks.x", "1").unwrap_err().to_string().contains("not a table"));
    }
}
