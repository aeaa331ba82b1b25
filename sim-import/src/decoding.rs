//! Turns bytes into text.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};

use crate::wording::quoted;

/// The detector sees this many bytes, from the first that is not ASCII.
const DETECTION_BYTES: usize = 1 << 16;

/// An encoding that a user has named.
#[derive(Clone, Copy)]
pub struct TextEncoding(pub(crate) &'static Encoding);

impl TextEncoding {
    /// Finds an encoding by one of its labels in the WHATWG Encoding Standard.
    pub fn named(label: &str) -> Result<Self, String> {
        Encoding::for_label_no_replacement(label.as_bytes()).map(Self).ok_or_else(|| {
            format!(
                "there is no encoding {}; some are utf-8, utf-16, windows-1252, windows-1251, \
                 macintosh, gbk and shift_jis",
                quoted(label)
            )
        })
    }
}

pub struct DecodedText {
    /// Every line ends with `\n`, however it was saved.
    pub text: String,
    /// The name of the encoding, if it was a guess. The caller must tell the user.
    pub guess: Option<&'static str>,
}

/// Decodes text by its byte order mark, or else as `encoding`, or else as the detector guesses.
pub fn decode(bytes: &[u8], encoding: Option<TextEncoding>) -> Result<DecodedText, String> {
    let assumed = encoding.map(|TextEncoding(encoding)| encoding).unwrap_or_else(|| {
        let end = bytes.len().min(Encoding::ascii_valid_up_to(bytes) + DETECTION_BYTES);
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(&bytes[..end], end == bytes.len());
        detector.guess(None, Utf8Detection::Allow)
    });
    let (text, used, is_malformed) = assumed.decode(bytes);
    if is_malformed || text.contains('\0') {
        return Err(format!("it is not text in {}", used.name()));
    }
    let is_guess = encoding.is_none() && used == assumed && used != UTF_8;
    let text = match text.contains('\r') {
        true => text.replace("\r\n", "\n").replace('\r', "\n"),
        false => text.into_owned(),
    };
    Ok(DecodedText { text, guess: is_guess.then(|| used.name()) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_reads_the_same_however_it_was_saved_and_a_guess_is_named() {
        let utf_16 =
            |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        let saved: [(&[u8], _, _); 6] = [
            ("café\n".as_bytes(), None, None),
            ("\u{feff}café\r\n".as_bytes(), Some("gbk"), None),
            (b"caf\xe9\r", None, Some("windows-1252")),
            (b"caf\x8e\n", Some("macintosh"), None),
            (&utf_16("\u{feff}café\r\n"), None, None),
            (&utf_16("café\n"), Some("utf-16"), None),
        ];
        for (bytes, label, guess) in saved {
            let encoding = label.map(|label| TextEncoding::named(label).unwrap());
            let decoded = decode(bytes, encoding).unwrap();
            assert_eq!((&*decoded.text, decoded.guess), ("café\n", guess));
        }
        assert!(decode(b"caf\xe9", TextEncoding::named("utf-8").ok()).is_err());
        assert!(decode(b"abc\0", None).is_err());
    }
}
