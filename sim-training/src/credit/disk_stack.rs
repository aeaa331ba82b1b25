//! A stack in a temporary file, for a pass that goes over a run the other way than the one before.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sim_data::Error;

const ENCODING: bincode::config::Configuration = bincode::config::standard();

/// Each item is followed by its length.
pub(crate) struct Spool<T> {
    file: File,
    end: u64,
    items: PhantomData<T>,
}

fn failed(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::write(&std::env::temp_dir())(io::Error::other(error))
}

impl<T: Serialize + DeserializeOwned> Spool<T> {
    pub(crate) fn new() -> Result<Self, Error> {
        Ok(Self { file: tempfile::tempfile().map_err(failed)?, end: 0, items: PhantomData })
    }

    pub(crate) fn push(&mut self, item: &T) -> Result<(), Error> {
        let mut bytes = bincode::serde::encode_to_vec(item, ENCODING).map_err(failed)?;
        bytes.extend((bytes.len() as u64).to_le_bytes());
        self.file.seek(SeekFrom::Start(self.end)).map_err(failed)?;
        self.end += bytes.len() as u64;
        self.file.write_all(&bytes).map_err(failed)
    }

    pub(crate) fn pop(&mut self) -> Result<Option<T>, Error> {
        if self.end == 0 {
            return Ok(None);
        }
        let mut length = [0; 8];
        self.take(&mut length).map_err(failed)?;
        let mut bytes = vec![0; u64::from_le_bytes(length) as usize];
        self.take(&mut bytes).map_err(failed)?;
        let (item, _) = bincode::serde::decode_from_slice(&bytes, ENCODING).map_err(failed)?;
        Ok(Some(item))
    }

    fn take(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        self.end -= bytes.len() as u64;
        self.file.seek(SeekFrom::Start(self.end))?;
        self.file.read_exact(bytes)
    }
}
