//! The vectors of free texts. A text's vector is the sum of its sentences' vectors, which predicts
//! the model better than one vector of the whole text does.

use indexmap::{IndexMap, IndexSet};
use sim_core::sentence_ends;
use xxhash_rust::xxh3::xxh3_64;

use super::cache::{TextCache, TextHash};

/// The number of values in a vector. Students learn as well from these as from MiniLM's 384.
pub(crate) const WIDTH: usize = 128;
/// The length of one sentence's vector, whose values are rounded to whole numbers.
pub(crate) const SENTENCE_LENGTH: f32 = 256.0;

/// The vectors of the texts that prompts have shown, and of their latest sentences.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TextVectors {
    /// A text that was met without an encoder has an empty vector. These are trimmed only before
    /// a round, so that none of its texts loses its vector.
    pub texts: TextCache<i16>,
    pub sentences: TextCache<i16>,
}

impl TextVectors {
    /// Returns the distinct sentences of these texts that have no vector.
    pub(super) fn new_sentences<'a>(&self, texts: &[&'a str]) -> Vec<String> {
        let mut seen = IndexSet::new();
        let is_new = |sentence: &&'a str| {
            self.sentences.get(TextHash::of_text(sentence)).is_none() && seen.insert(*sentence)
        };
        texts.iter().flat_map(|text| sentences(text)).filter(is_new).map(String::from).collect()
    }

    /// Adds the `texts`, given the vector of each of their [new sentences](Self::new_sentences).
    pub(super) fn add(&mut self, texts: &[&str], encoded: &[(&str, &[i16])]) {
        let new: IndexMap<&str, &[i16]> = encoded.iter().copied().collect();
        for text in texts {
            let mut sum = Vec::<i16>::new();
            for sentence in sentences(text) {
                let cached = || self.sentences.get(TextHash::of_text(sentence));
                let Some(vector) = new.get(sentence).copied().or_else(cached) else { continue };
                sum.resize(WIDTH, 0);
                sum.iter_mut()
                    .zip(vector)
                    .for_each(|(sum, &value)| *sum = sum.saturating_add(value));
            }
            self.texts.insert_and_keep_all(TextHash::of_text(text), &sum);
        }
        for (sentence, vector) in encoded {
            self.sentences.insert(TextHash::of_text(sentence), vector);
        }
    }
}

fn sentences(text: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    let sentence = move |end: usize| text[std::mem::replace(&mut start, end)..end].trim();
    sentence_ends(text).chain([text.len()]).map(sentence).filter(|sentence| !sentence.is_empty())
}

/// Shortens an encoder's vector to [`WIDTH`] whole numbers. Each value is added to one of them with
/// a fixed random sign, which keeps distances on average (a count sketch).
pub(super) fn shortened(vector: &[f32]) -> Vec<i16> {
    let mut sums = [0.0; WIDTH];
    for (index, value) in vector.iter().enumerate() {
        let is_negated = xxh3_64(&(index as u64).to_le_bytes()) & 1 == 1;
        sums[index % WIDTH] += if is_negated { -value } else { *value };
    }
    sums.iter().map(|sum| (sum * SENTENCE_LENGTH).round() as i16).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sentence_is_encoded_once_and_a_text_is_the_sum_of_its_sentences() {
        let mut vectors = TextVectors::default();
        let texts = ["Dr. Li is shy.  She reads.", "She reads.\n\nShe reads."];
        assert_eq!(vectors.new_sentences(&texts), ["Dr. Li is shy.", "She reads."]);
        vectors.add(&texts, &[("Dr. Li is shy.", &[1; WIDTH]), ("She reads.", &[5; WIDTH])]);
        let first_value = |text| vectors.texts.get(TextHash::of_text(text)).unwrap()[0];
        assert_eq!(texts.map(first_value), [6, 10]);
        assert_eq!(vectors.new_sentences(&["She reads. She swims"]), ["She swims"]);
    }
}
