//! A stack in a temporary file. It lets one pass read a run's ticks in the opposite order to the
//! pass before, without holding them all in memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sim_data::Error;

const ENCODING: bincode::config::Configuration = bincode::config::standard();

/// A stack whose items are stored one after another in a file, each followed by its length.
pub(crate) struct DiskStack<T> {
    file: File,
    /// The offset at which the top item ends.
    end: u64,
    items: PhantomData<T>,
}

fn temp_file_error(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::write(&std::env::temp_dir())(io::Error::other(error))
}

impl<T: Serialize + DeserializeOwned> DiskStack<T> {
    pub(crate) fn new() -> Result<Self, Error> {
        Ok(Self {
            file: tempfile::tempfile().map_err(temp_file_error)?,
            end: 0,
            items: PhantomData,
        })
    }

    pub(crate) fn push(&mut self, item: &T) -> Result<(), Error> {
        let mut bytes = bincode::serde::encode_to_vec(item, ENCODING).map_err(temp_file_error)?;
        bytes.extend((bytes.len() as u64).to_le_bytes());
        self.file.seek(SeekFrom::Start(self.end)).map_err(temp_file_error)?;
        self.end += bytes.len() as u64;
        self.file.write_all(&bytes).map_err(temp_file_error)
    }

    pub(crate) fn pop(&mut self) -> Result<Option<T>, Error> {
        if self.end == 0 {
            return Ok(None);
        }
        let mut length = [0; 8];
        self.pop_bytes(&mut length).map_err(temp_file_error)?;
        let mut bytes = vec![0; u64::from_le_bytes(length) as usize];
        self.pop_bytes(&mut bytes).map_err(temp_file_error)?;
        let (item, _) =
            bincode::serde::decode_from_slice(&bytes, ENCODING).map_err(temp_file_error)?;
        Ok(Some(item))
    }

    /// Calls `visit` with each item from the top down, and leaves them all on the stack.
    pub(crate) fn each(&mut self, mut visit: impl FnMut(T)) -> Result<(), Error> {
        let end = self.end;
        while let Some(item) = self.pop()? {
            visit(item);
        }
        self.end = end;
        Ok(())
    }

    /// Fills `bytes` from the top of the stack, and removes them from it.
    fn pop_bytes(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        self.end -= bytes.len() as u64;
        self.file.seek(SeekFrom::Start(self.end))?;
        self.file.read_exact(bytes)
    }
}
