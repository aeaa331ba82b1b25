//! Reads a file's bytes, and decodes them as text.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE, WINDOWS_1252};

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

/// Decodes UTF-8, UTF-16 or Windows-1252, and turns every line ending into `\n`. Warnings call the
/// file `name`.
pub fn decode(bytes: Vec<u8>, name: &str, warnings: &mut Vec<String>) -> Result<String, String> {
    let without_bom = match bytes[..] {
        [1..=255, 0, 1..=255, 0, ..] => Some((UTF_16LE, 0)),
        [0, 1..=255, 0, 1..=255, ..] => Some((UTF_16BE, 0)),
        _ => None,
    };
    let text = match Encoding::for_bom(&bytes).or(without_bom) {
        Some((encoding, bom_length)) => encoding
            .decode_without_bom_handling_and_without_replacement(&bytes[bom_length..])
            .ok_or(format!("it starts as {} but is not; save it as UTF-8", encoding.name()))?
            .into(),
        None => match String::from_utf8(bytes) {
            Ok(text) => text,
            Err(error) if error.as_bytes().utf8_chunks().all(|part| part.valid().is_ascii()) => {
                warnings.push(format!("{name} is not UTF-8, so it is read as Windows-1252"));
                let (text, _) = WINDOWS_1252.decode_without_bom_handling(error.as_bytes());
                text.into()
            }
            Err(_) => return Err("it is not text in one encoding; save it as UTF-8".into()),
        },
    };
    if text.contains('\0') {
        return Err("it is not text; save it as UTF-8".into());
    }
    // Concatenated files may have a byte order mark in the middle, and DOS ended a file with
    // control-Z.
    Ok(match text.contains(['\r', '\u{feff}', '\u{1a}']) {
        true => text.replace("\r\n", "\n").replace('\r', "\n").replace(['\u{feff}', '\u{1a}'], ""),
        false => text,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_reads_the_same_however_it_was_saved() {
        let decoded = |bytes: &[u8]| decode(bytes.into(), "", &mut Vec::new());
        let utf_16 =
            |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        let saved: [&[u8]; 4] = [
            "\u{feff}café\r\n".as_bytes(),
            b"caf\xe9\r",
            &utf_16("\u{feff}café\r\n"),
            &utf_16("café\n"),
        ];
        for bytes in saved {
            assert_eq!(decoded(bytes).as_deref(), Ok("café\n"));
        }
        assert!(decoded(b"caf\xe9 caf\xc3\xa9").is_err() && decoded(b"abc\0").is_err());
    }
}
