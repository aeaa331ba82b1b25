//! Holds the rules of text generation that local and served models share.

/// A token with less than this share of the likeliest token's probability is never sampled.
pub(crate) const MIN_P: f32 = 0.08;

/// Tells whether `text` stops at the end of a sentence. A full stop after a number or a title, as
/// in "Mr.", does not count.
pub(crate) fn ends_sentence(text: &str) -> bool {
    let last_word = text.rsplit(' ').next().unwrap_or_default();
    match last_word.strip_suffix('.') {
        Some(word) => {
            word.ends_with(char::is_lowercase) && !["Mr", "Mrs", "Ms", "Dr", "St"].contains(&word)
        }
        None => text.ends_with(['!', '?']),
    }
}
