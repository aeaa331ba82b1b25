//! Snapshots and saved students: a line that names the kind, a version, bincode, and a checksum of
//! all three. Nothing else here knows of bincode.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_128;

use crate::Error;
use crate::disk::{STUDENTS, Summed};

pub(crate) struct Kind {
    name: &'static str,
    /// bincode does not describe itself, so any change to the types that are saved needs a new one,
    /// and a reader for each that has been released.
    version: u32,
}

pub(crate) const SNAPSHOT: Kind = Kind { name: "snapshot", version: 1 };
pub(crate) const STUDENT: Kind = Kind { name: "students", version: 1 };

impl Kind {
    fn mark(&self) -> String {
        format!("populace {}\n", self.name)
    }

    pub(crate) fn write(&self, value: &impl Serialize, to: impl Write) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(1 << 18, Summed::new(to));
        out.write_all(self.mark().as_bytes())?;
        out.write_all(&self.version.to_le_bytes())?;
        let encoded =
            bincode::serde::encode_into_std_write(value, &mut out, bincode::config::standard());
        encoded.map_err(|error| match error {
            bincode::error::EncodeError::Io { inner, .. } => inner,
            other => io::Error::other(other.to_string()),
        })?;
        let mut out = out.into_inner()?;
        out.write_all(&out.sum().0.to_le_bytes())
    }

    /// The whole of a file. One of another kind is refused by its first bytes.
    pub(crate) fn read(&self, path: &Path) -> Result<Vec<u8>, Error> {
        let (mark, mut bytes) = (self.mark(), Vec::new());
        let mut file = File::open(path).map_err(Error::read(path))?;
        (&mut file).take(mark.len() as u64).read_to_end(&mut bytes).map_err(Error::read(path))?;
        if bytes != mark.as_bytes() {
            return Err(Error::unusable(path, format!("is not a populace {} file", self.name)));
        }
        file.read_to_end(&mut bytes).map_err(Error::read(path))?;
        Ok(bytes)
    }

    pub(crate) fn decode<T: DeserializeOwned>(
        &self,
        path: &Path,
        bytes: &[u8],
    ) -> Result<T, Error> {
        let damaged = || Error::unusable(path, "is damaged: its checksum does not match");
        let (body, sum) = bytes.split_last_chunk().ok_or_else(damaged)?;
        let rest = body.get(self.mark().len()..).filter(|_| xxh3_128(body).to_le_bytes() == *sum);
        let (version, payload) = rest.and_then(<[u8]>::split_first_chunk).ok_or_else(damaged)?;
        let (found, known) = (u32::from_le_bytes(*version), self.version);
        if found != known {
            let problem = format!("has version {found}, and this populace reads version {known}");
            return Err(Error::unusable(path, problem));
        }
        match bincode::serde::decode_from_slice(payload, bincode::config::standard()) {
            Ok((value, length)) if length == payload.len() => Ok(value),
            _ => Err(Error::unusable(path, "holds something that this populace cannot read")),
        }
    }
}

/// The students of an earlier run.
#[derive(Clone)]
pub struct SavedStudents<T> {
    pub students: T,
    bytes: Vec<u8>,
}

impl<T: DeserializeOwned> SavedStudents<T> {
    /// `path` is a file of students, or the run that saved it.
    pub fn read(path: &Path) -> Result<Self, Error> {
        if path.is_dir() && !path.join(STUDENTS).exists() {
            let problem = format!("has no {STUDENTS}, which a `hybrid` run saves when it stops");
            return Err(Error::unusable(path, problem));
        }
        let path = &if path.is_dir() { path.join(STUDENTS) } else { path.into() };
        let bytes = STUDENT.read(path)?;
        Ok(Self { students: STUDENT.decode(path, &bytes)?, bytes })
    }

    /// The file as it was read.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sealed(kind: &Kind) -> Vec<u8> {
        let mut bytes = Vec::new();
        kind.write(&(7u32, "seven"), &mut bytes).unwrap();
        bytes
    }

    fn opened(bytes: &[u8]) -> Result<(u32, String), String> {
        SNAPSHOT.decode(Path::new("f"), bytes).map_err(|error| error.to_string())
    }

    #[test]
    fn any_changed_byte_or_cut_is_noticed() {
        let bytes = sealed(&SNAPSHOT);
        assert_eq!(opened(&bytes), Ok((7, "seven".into())));
        for at in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[at] ^= 1;
            assert!(opened(&changed).is_err() && opened(&bytes[..at]).is_err(), "{at}");
        }
    }

    #[test]
    fn another_version_is_named() {
        let error = opened(&sealed(&Kind { version: 9, ..SNAPSHOT })).unwrap_err();
        assert_eq!(error, "f has version 9, and this populace reads version 1");
    }
}
