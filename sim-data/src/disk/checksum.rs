//! Records each file's checksum as it is written, and verifies the file against it later.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use crate::error::Error;
use crate::tables::digest::Digest;

/// The manifest's record of one committed file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FileRecord {
    pub file: String,
    /// The tick that the file was written at or, for a part, the tick of its last row.
    pub tick: u32,
    /// The number of rows, if the file is a part.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
    pub bytes: u64,
    pub xxh3: Digest,
}

/// A writer that counts and hashes the bytes that pass through it.
pub(crate) struct ChecksumWriter<W> {
    inner: W,
    bytes: u64,
    hasher: Box<Xxh3Default>,
}

impl<W> ChecksumWriter<W> {
    pub(crate) fn new(inner: W) -> Self {
        Self { inner, bytes: 0, hasher: Box::default() }
    }

    pub(crate) fn checksum(&self) -> Digest {
        Digest(self.hasher.digest128())
    }

    /// Fails unless the bytes, which came from the file at `path`, have the recorded checksum.
    pub(crate) fn check(&self, path: &Path, record: &FileRecord) -> Result<(), Error> {
        let problem = "is damaged or altered: its checksum has changed";
        (self.checksum() == record.xxh3).then_some(()).ok_or_else(|| Error::unusable(path, problem))
    }

    /// Returns the manifest's record of the file that has been written.
    pub(crate) fn record(&self, file: String, tick: u32) -> FileRecord {
        FileRecord { file, tick, rows: None, bytes: self.bytes, xxh3: self.checksum() }
    }
}

impl<W: Write> Write for ChecksumWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.inner.write(bytes)?;
        self.hasher.update(&bytes[..count]);
        self.bytes += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

impl ChecksumWriter<File> {
    pub(crate) fn sync(&self) -> io::Result<()> {
        self.inner.sync_all()
    }
}

/// Fails unless the file in `folder` still has its recorded checksum.
pub(crate) fn verify_file(folder: &Path, record: &FileRecord) -> Result<(), Error> {
    let path = folder.join(&record.file);
    let mut writer = ChecksumWriter::new(io::sink());
    let file = File::open(&path).map_err(Error::read(&path))?;
    io::copy(&mut BufReader::with_capacity(1 << 18, file), &mut writer)
        .map_err(Error::read(&path))?;
    writer.check(&path, record)
}
