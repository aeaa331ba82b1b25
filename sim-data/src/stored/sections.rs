//! Named, versioned sections, each encoded by itself, so that one can change or be added alone.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::Error;

const ENCODING: bincode::config::Configuration = bincode::config::standard();

/// A stored type that is one section of a file.
pub trait Section: Serialize + DeserializeOwned {
    const NAME: &str;
    const VERSION: u32;

    /// Returns about how many bytes a large section takes, so that they are not copied as they grow.
    fn size_hint(&self) -> usize {
        0
    }
}

/// The contents of a snapshot or of a students' file.
#[derive(Default)]
pub struct Sections {
    /// The file that the sections were read from, for messages.
    path: PathBuf,
    /// Each section's version and bytes, by name.
    encoded: BTreeMap<String, (u32, Vec<u8>)>,
}

impl Sections {
    pub fn put<S: Section>(&mut self, section: &S) {
        let mut bytes = Vec::with_capacity(section.size_hint());
        let written = bincode::serde::encode_into_std_write(section, &mut bytes, ENCODING);
        written.expect("stored types are plain values, which always encode");
        self.encoded.insert(S::NAME.into(), (S::VERSION, bytes));
    }

    /// Removes and decodes a section that every such file has.
    pub fn take<S: Section>(&mut self) -> Result<S, Error> {
        let section = self.take_optional()?;
        section.ok_or_else(|| Error::unusable(&self.path, format!("has no section `{}`", S::NAME)))
    }

    /// Removes and decodes a section, if the file has it.
    pub fn take_optional<S: Section>(&mut self) -> Result<Option<S>, Error> {
        let Some((version, bytes)) = self.encoded.remove(S::NAME) else { return Ok(None) };
        if version != S::VERSION {
            let problem = format!(
                "has version {version} of the section `{}`, and this populace reads version {}",
                S::NAME,
                S::VERSION
            );
            // Only a build between releases can have written an earlier version.
            return Err(if version > S::VERSION {
                self.is_later(problem)
            } else {
                Error::unusable(&self.path, problem)
            });
        }
        decode_all(&self.path, &bytes).map(Some)
    }

    /// Removes a section that the reader has no use for, whatever its version.
    pub fn skip<S: Section>(&mut self) {
        self.encoded.remove(S::NAME);
    }

    /// Fails if a section was neither taken nor skipped, since going on would lose its state.
    pub fn finish(self) -> Result<(), Error> {
        match self.encoded.keys().next() {
            Some(name) => {
                Err(self
                    .is_later(format!("has a section `{name}` that this populace does not know")))
            }
            None => Ok(()),
        }
    }

    fn is_later(&self, problem: String) -> Error {
        Error::Later { path: self.path.clone(), problem }
    }

    pub(super) fn of_file(path: &Path) -> Self {
        Self { path: path.into(), encoded: BTreeMap::new() }
    }

    /// Writes each section's name, version and length, and then its bytes.
    pub(super) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        for (name, (version, bytes)) in &self.encoded {
            let header = bincode::serde::encode_to_vec((name, version, bytes.len()), ENCODING);
            out.write_all(&header.map_err(io::Error::other)?)?;
            out.write_all(bytes)?;
        }
        Ok(())
    }

    pub(super) fn read(path: &Path, mut payload: &[u8]) -> Result<Self, Error> {
        let mut sections = Self::of_file(path);
        while !payload.is_empty() {
            let ((name, version, length), header_length) =
                bincode::serde::decode_from_slice(payload, ENCODING)
                    .map_err(|_| unreadable(path))?;
            let (bytes, rest) = payload[header_length..]
                .split_at_checked(length)
                .ok_or_else(|| unreadable(path))?;
            sections.encoded.insert(name, (version, bytes.into()));
            payload = rest;
        }
        Ok(sections)
    }
}

/// Decodes a value that takes up all of `bytes`, which came from the file at `path`.
pub(super) fn decode_all<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T, Error> {
    match bincode::serde::decode_from_slice(bytes, ENCODING) {
        Ok((value, length)) if length == bytes.len() => Ok(value),
        _ => Err(unreadable(path)),
    }
}

fn unreadable(path: &Path) -> Error {
    Error::unusable(path, "holds something that this populace cannot read")
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Weather<const VERSION: u32>(String);

    impl<const VERSION: u32> Section for Weather<VERSION> {
        const NAME: &str = "weather";
        const VERSION: u32 = VERSION;
    }

    fn written_and_read() -> Sections {
        let mut sections = Sections::default();
        sections.put(&Weather::<2>("rain".into()));
        let mut bytes = Vec::new();
        sections.write(&mut bytes).unwrap();
        Sections::read(Path::new("f"), &bytes).unwrap()
    }

    #[test]
    fn a_section_is_read_once_and_a_missing_one_is_named() {
        let mut sections = written_and_read();
        assert_eq!(sections.take::<Weather<2>>().unwrap(), Weather("rain".into()));
        assert_eq!(sections.take_optional::<Weather<2>>().unwrap(), None);
        assert_eq!(
            sections.take::<Weather<2>>().unwrap_err().to_string(),
            "f has no section `weather`"
        );
        sections.finish().unwrap();
    }

    #[test]
    fn a_later_or_unknown_section_is_refused_and_never_dropped() {
        assert_eq!(
            written_and_read().take::<Weather<1>>().unwrap_err().to_string(),
            "f has version 2 of the section `weather`, and this populace reads version 1; upgrade to open it"
        );
        assert_eq!(
            written_and_read().finish().unwrap_err().to_string(),
            "f has a section `weather` that this populace does not know; upgrade to open it"
        );
    }
}
