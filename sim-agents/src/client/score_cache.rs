//! A cache of the latest prompts' scores, so that identical prompts are scored once.

use std::collections::{BTreeMap, VecDeque};

use sim_llm::{Prompt, ScoreRequest, Steer};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128_with_seed};

const CAPACITY: usize = 1 << 15;

/// A hash of some texts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TextHash(pub u128);

impl TextHash {
    /// Hashes a request's texts, options and steering.
    pub(crate) fn of(request: &ScoreRequest) -> Self {
        let ScoreRequest { prompt: Prompt { system, user, begun, steering }, options } = request;
        let own = Self::of_texts([system, user, begun].into_iter().chain(options));
        steering.iter().fold(own, |key, steer| Self(key.0.wrapping_add(Self::of_steer(steer).0)))
    }

    pub(crate) fn hex(self) -> String {
        format!("{:032x}", self.0)
    }

    pub(crate) fn of_steer(steer: &Steer) -> Self {
        Self(xxh3_128_with_seed(&steer.vector, steer.coefficient.to_bits().into()))
    }

    pub(crate) fn of_texts(texts: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let mut hasher = Xxh3Default::new();
        for text in texts {
            hasher.update(text.as_ref().as_bytes());
            // UTF-8 never has this byte, so it marks the end of a text.
            hasher.update(&[0xff]);
        }
        Self(hasher.digest128())
    }
}

/// Scores by the hash of their request. When the cache is full, it drops its oldest entry.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScoreCache {
    scores: BTreeMap<TextHash, Vec<f32>>,
    oldest_first: VecDeque<TextHash>,
}

impl ScoreCache {
    pub(crate) fn get(&self, key: TextHash) -> Option<&[f32]> {
        self.scores.get(&key).map(Vec::as_slice)
    }

    /// Returns the entries, oldest first. Inserting them in that order gives the same cache.
    pub fn entries(&self) -> impl Iterator<Item = (TextHash, &[f32])> {
        self.oldest_first.iter().map(|&key| (key, self.scores[&key].as_slice()))
    }

    pub fn insert(&mut self, key: TextHash, scores: &[f32]) {
        if self.scores.insert(key, scores.into()).is_none() {
            self.oldest_first.push_back(key);
        }
        if self.oldest_first.len() > CAPACITY
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.scores.remove(&oldest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_cache_drops_its_oldest_entry() {
        let mut cache = ScoreCache::default();
        for key in (0..CAPACITY as u128).chain([5, 5, u128::MAX]) {
            cache.insert(TextHash(key), &[1.0]);
        }
        assert_eq!(cache.scores.len(), CAPACITY);
        assert_eq!(
            [0, 1, u128::MAX].map(|key| cache.get(TextHash(key)).is_some()),
            [false, true, true]
        );
    }

    #[test]
    fn a_key_knows_where_each_text_ends() {
        assert_ne!(TextHash::of_texts(["ab", "c"]), TextHash::of_texts(["a", "bc"]));
    }
}
