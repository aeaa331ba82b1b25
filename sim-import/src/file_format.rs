//! Reads a file's bytes, and tells its format from them, because its extension may be wrong.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;

use crate::context::{MAX_BYTES, ReadResult, check_bytes};

const GZIP: &[u8] = b"\x1f\x8b";
const UNPACK: &str = "unpack it, or compress it with gzip";
const FROM_R: &str = "in R, save it with write.csv";
const AS_CSV: &str = "save it as CSV";

/// Formats that are not read: their first bytes, what they are, and how to convert them.
const UNREADABLE: [(&[u8], &str, &str); 17] = [
    (b"\xd0\xcf\x11\xe0", "an old or an encrypted Excel file", "save it as xlsx or CSV"),
    (GZIP, "compressed twice", UNPACK),
    (b"BZh91AY", "compressed with bzip2", UNPACK),
    (b"\xfd7zXZ", "compressed with xz", UNPACK),
    (b"\x28\xb5\x2f\xfd", "compressed with Zstandard", UNPACK),
    (b"7z\xbc\xaf", "a 7-Zip archive", UNPACK),
    (b"X\n\0\0", "an RDS file", FROM_R),
    (b"RDX2\n", "an RData file", FROM_R),
    (b"RDX3\n", "an RData file", FROM_R),
    (b"\0\0\0\0\0\0\0\0\0\0\0\0\xc2\xea\x81\x60", "a SAS data set", AS_CSV),
    (b"HEADER RECORD*******", "a SAS transport file", AS_CSV),
    (b"ARROW1\0", "an Arrow or Feather file", "save it as Parquet"),
    (b"SQLite format 3", "an SQLite database", "save one of its tables as CSV"),
    (b"\x93NUMPY", "a NumPy array", "save it with numpy.savetxt"),
    (b"\x80\x04\x95", "a Python pickle", "save it as CSV or GraphML"),
    (b"\x80\x05\x95", "a Python pickle", "save it as CSV or GraphML"),
    (b"%PDF-", "a PDF document", "save its table as CSV"),
];

/// Reads a file of at most `max_bytes`. Only a regular file is opened, because a pipe or a device
/// might never end.
pub fn read_up_to(path: &Path, max_bytes: u64) -> Result<Vec<u8>, String> {
    let describe = |error: std::io::Error| match error.kind() {
        ErrorKind::NotFound => "there is no such file".into(),
        _ => error.to_string(),
    };
    let metadata = path.metadata().map_err(describe)?;
    let mut bytes = Vec::new();
    if !metadata.is_file() {
        return Err(
            if metadata.is_dir() { "it is a folder" } else { "it is not a regular file" }.into()
        );
    } else if metadata.len() > max_bytes {
        return Err(format!("it is over the limit of {} MiB", max_bytes >> 20));
    }
    File::open(path)
        .and_then(|file| file.take(max_bytes).read_to_end(&mut bytes))
        .map_err(describe)?;
    Ok(bytes)
}

/// Reads a file of people or ties, and unpacks it if it is compressed with gzip.
pub(crate) fn read_unpacked(path: &Path) -> ReadResult<Vec<u8>> {
    let bytes = read_up_to(path, MAX_BYTES)?;
    if !bytes.starts_with(GZIP) {
        return Ok(bytes);
    }
    let mut unpacked = Vec::new();
    let read = MultiGzDecoder::new(&bytes[..]).take(MAX_BYTES + 1).read_to_end(&mut unpacked);
    let length = read.map_err(|error| format!("it cannot be unpacked as gzip: {error}"))?;
    check_bytes(length as u64).map(|()| unpacked)
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FileFormat {
    Parquet,
    Xlsx,
    Spss,
    Stata,
    Png,
    Text,
}

impl FileFormat {
    pub(crate) fn detect(bytes: &[u8]) -> ReadResult<Self> {
        if let Some((_, format, remedy)) =
            UNREADABLE.iter().find(|(start, ..)| bytes.starts_with(start))
        {
            return Err(format!("it is {format}; {remedy}"));
        }
        Ok(match bytes {
            [b'P', b'A', b'R', b'1', ..] => Self::Parquet,
            [b'P', b'K', 3, 4, ..] => Self::Xlsx,
            [b'$', b'F', b'L', b'2' | b'3', ..] => Self::Spss,
            // Before Stata 13, a file began with its release, its byte order and a 1.
            [102..=115, 0..=2, 1, ..] => Self::Stata,
            _ if bytes.starts_with(b"<stata_dta>") => Self::Stata,
            [0x89, b'P', b'N', b'G', ..] => Self::Png,
            _ => Self::Text,
        })
    }
}
