//! Named, versioned sections, each encoded by itself, so that one can change or be added alone.
//!
//! bincode does not describe itself, so a released section's stored type is never edited: a change
//! raises that section's version. Stored types are made of plain numbers and text, and never of
//! live types, which are free to change.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bincode::enc::write::SizeWriter;
use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};

const ENCODING: bincode::config::Configuration = bincode::config::standard();
const ALWAYS_ENCODES: &str = "stored types are plain values, which always encode";

/// A stored type that is one section of a file.
pub trait Section: Serialize + DeserializeOwned {
    const NAME: &str;
    const VERSION: u32;
}

/// A component or a resource that a snapshot keeps, in a section of its own.
pub trait Saved: Sized {
    const SECTION: &str;
    const VERSION: u32 = 1;
    type Stored: Serialize + DeserializeOwned;

    fn store(&self) -> Self::Stored;

    fn load(stored: Self::Stored) -> Self;
}

/// The reason why a file's sections cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{} {problem}", path.display())]
pub struct SectionError {
    pub path: PathBuf,
    pub problem: String,
    /// Whether a later version of populace wrote the file.
    pub is_later: bool,
}

/// The contents of a snapshot or of a students' file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sections {
    /// The file that the sections were read from, for messages.
    path: PathBuf,
    /// Each section's version and bytes, by name.
    encoded: BTreeMap<String, (u32, Vec<u8>)>,
    /// The sections that a reader may leave untaken.
    spare: BTreeSet<String>,
}

impl Sections {
    pub fn of_file(path: &Path) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    pub fn put<S: Section>(&mut self, section: &S) {
        self.put_value(S::NAME, S::VERSION, section);
    }

    pub(crate) fn put_value(&mut self, name: &str, version: u32, value: &impl Serialize) {
        self.encoded.insert(name.into(), (version, encode(value)));
    }

    /// Adds a section that is a list, without holding all of its items at once.
    pub(crate) fn put_list(
        &mut self,
        name: &str,
        version: u32,
        items: impl ExactSizeIterator<Item: Serialize> + Clone,
    ) {
        // A buffer that outgrew its room would be held twice while it was copied.
        let step = items.len().div_ceil(100).max(1);
        let sample = encode(&items.clone().step_by(step).collect::<Vec<_>>());
        let mut bytes = Vec::with_capacity(sample.len() * step * 5 / 4);
        bincode::serde::encode_into_std_write(LazyList(items), &mut bytes, ENCODING)
            .expect(ALWAYS_ENCODES);
        self.encoded.insert(name.into(), (version, bytes));
    }

    /// Adds a section that a migration made. An old format stored state for blocks that the world
    /// may not have, so nothing is lost if the section is never taken.
    pub fn put_spare(&mut self, name: &str, version: u32, value: &impl Serialize) {
        self.put_value(name, version, value);
        self.spare.insert(name.into());
    }

    /// Moves all of `other`'s sections here.
    pub(crate) fn append(&mut self, mut other: Self) {
        self.encoded.append(&mut other.encoded);
    }

    /// Removes and decodes a section that every such file has.
    pub fn take<S: Section>(&mut self) -> Result<S, SectionError> {
        let section = self.take_optional()?;
        section.ok_or_else(|| self.error(format!("has no section `{}`", S::NAME), false))
    }

    /// Removes and decodes a section, if the file has it.
    pub fn take_optional<S: Section>(&mut self) -> Result<Option<S>, SectionError> {
        self.take_value(S::NAME, S::VERSION)
    }

    pub(crate) fn take_value<T: DeserializeOwned>(
        &mut self,
        name: &str,
        version: u32,
    ) -> Result<Option<T>, SectionError> {
        self.take_bytes(name, version)?.map(|bytes| self.decode_all(&bytes)).transpose()
    }

    /// Removes a section that is a list, if the file has it, and passes on each item as it is
    /// decoded.
    pub(crate) fn take_list<T: DeserializeOwned>(
        &mut self,
        name: &str,
        version: u32,
        mut receive: impl FnMut(T),
    ) -> Result<(), SectionError> {
        let Some(bytes) = self.take_bytes(name, version)? else { return Ok(()) };
        let rest = &mut &bytes[..];
        for _ in 0..self.decode::<u64>(rest)? {
            receive(self.decode(rest)?);
        }
        self.decode_all(rest)
    }

    fn take_bytes(&mut self, name: &str, wanted: u32) -> Result<Option<Vec<u8>>, SectionError> {
        let Some((version, bytes)) = self.encoded.remove(name) else { return Ok(None) };
        if version != wanted {
            let problem = format!(
                "has version {version} of the section `{name}`, and this populace reads version \
                 {wanted}"
            );
            // Only a build between releases can have written an earlier version.
            return Err(self.error(problem, version > wanted));
        }
        Ok(Some(bytes))
    }

    /// Removes a section that the reader has no use for, whatever its version.
    pub fn skip<S: Section>(&mut self) {
        self.encoded.remove(S::NAME);
    }

    /// Fails if a section was neither taken nor skipped, since going on would lose its state.
    pub fn finish(self) -> Result<(), SectionError> {
        self.encoded.keys().find(|name| !self.spare.contains(*name)).map_or(Ok(()), |name| {
            let problem = format!("has a section `{name}` that this populace does not know");
            Err(self.error(problem, true))
        })
    }

    /// Returns the two parts that are written for each section: a header with its name, version
    /// and length, and then its bytes.
    pub fn parts(&self) -> impl Iterator<Item = (Vec<u8>, &[u8])> {
        let sections = self.encoded.iter();
        sections.map(|(name, (version, bytes))| (encode(&(name, version, bytes.len())), &bytes[..]))
    }

    /// Reads the [`parts`](Self::parts) that were written to the file at `path`.
    pub fn read(path: &Path, mut payload: &[u8]) -> Result<Self, SectionError> {
        let mut sections = Self::of_file(path);
        while !payload.is_empty() {
            let (name, version, length): (_, _, usize) = sections.decode(&mut payload)?;
            let bytes = payload.split_off(..length).ok_or_else(|| sections.unreadable())?;
            sections.encoded.insert(name, (version, bytes.into()));
        }
        Ok(sections)
    }

    /// Decodes a value that takes up all of `bytes`, which came from this file.
    pub fn decode_all<T: DeserializeOwned>(&self, mut bytes: &[u8]) -> Result<T, SectionError> {
        let value = self.decode(&mut bytes)?;
        bytes.is_empty().then_some(value).ok_or_else(|| self.unreadable())
    }

    /// Decodes a value from the start of `bytes`, and moves past it.
    fn decode<T: DeserializeOwned>(&self, bytes: &mut &[u8]) -> Result<T, SectionError> {
        let (value, length) =
            bincode::serde::decode_from_slice(bytes, ENCODING).map_err(|_| self.unreadable())?;
        *bytes = &bytes[length..];
        Ok(value)
    }

    fn unreadable(&self) -> SectionError {
        self.error("holds something that this populace cannot read".into(), false)
    }

    fn error(&self, problem: String, is_later: bool) -> SectionError {
        SectionError { path: self.path.clone(), problem, is_later }
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    // The size is found first, since a buffer that grew would be held twice while it was copied.
    let mut size = SizeWriter::default();
    bincode::serde::encode_into_writer(value, &mut size, ENCODING).expect(ALWAYS_ENCODES);
    let mut bytes = vec![0; size.bytes_written];
    bincode::serde::encode_into_slice(value, &mut bytes, ENCODING).expect(ALWAYS_ENCODES);
    bytes
}

/// A list whose items are made as they are encoded.
struct LazyList<I>(I);

impl<I: ExactSizeIterator<Item: Serialize> + Clone> Serialize for LazyList<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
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
        let parts = sections.parts().flat_map(|(header, bytes)| [&header, bytes].concat());
        let bytes: Vec<u8> = parts.collect();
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
        let later = written_and_read().take::<Weather<1>>().unwrap_err();
        assert_eq!(
            (later.is_later, &*later.to_string()),
            (true, "f has version 2 of the section `weather`, and this populace reads version 1")
        );
        let unknown = written_and_read().finish().unwrap_err();
        assert_eq!(
            (unknown.is_later, &*unknown.to_string()),
            (true, "f has a section `weather` that this populace does not know")
        );
    }
}
