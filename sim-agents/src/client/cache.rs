//! A bounded cache of what is known about texts, so that the same text is not paid for twice.

use indexmap::IndexMap;
use sim_llm::{Prompt, ScoreRequest, Steer};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128, xxh3_128_with_seed};

/// The number of entries that a cache holds, unless it needs room for a whole population.
pub(crate) const CAPACITY: usize = 1 << 15;

/// A hash of some texts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TextHash(pub u128);

impl TextHash {
    /// Hashes a request's texts, its options in the order in which they are listed, and its
    /// steering.
    pub(crate) fn of(request: &ScoreRequest) -> Self {
        let ScoreRequest { prompt: Prompt { system, user, begun, steering }, options, order } =
            request;
        let reordered = order.iter().filter(|_| !order.is_sorted()).map(|&index| &options[index]);
        let own = Self::of_texts([system, user, begun].into_iter().chain(options).chain(reordered));
        steering.iter().fold(own, |key, steer| Self(key.0.wrapping_add(Self::of_steer(steer).0)))
    }

    pub(crate) fn of_text(text: &str) -> Self {
        Self(xxh3_128(text.as_bytes()))
    }

    /// Returns a different hash for each `number`. The number 0 changes nothing.
    pub(crate) fn numbered(self, number: usize) -> Self {
        Self(self.0.wrapping_add(number as u128))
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

/// Lists of numbers by the hash of a text, oldest first. A full cache drops its oldest entries.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TextCache<T>(IndexMap<TextHash, Box<[T]>>);

impl<T: Copy> TextCache<T> {
    pub(crate) fn get(&self, key: TextHash) -> Option<&[T]> {
        self.0.get(&key).map(|values| &**values)
    }

    /// Returns the entries, oldest first.
    pub fn entries(&self) -> impl Iterator<Item = (TextHash, &[T])> {
        self.0.iter().map(|(&key, values)| (key, &**values))
    }

    /// Adds an entry, and keeps the cache to [`CAPACITY`].
    pub(crate) fn insert(&mut self, key: TextHash, values: &[T]) {
        self.insert_and_keep_all(key, values);
        self.trim(CAPACITY);
    }

    pub(crate) fn insert_and_keep_all(&mut self, key: TextHash, values: &[T]) {
        self.0.insert(key, values.into());
    }

    /// Drops the oldest entries if there are more than `capacity`, which must be at least
    /// [`CAPACITY`].
    pub(crate) fn trim(&mut self, capacity: usize) {
        if let Some(excess) = self.0.len().checked_sub(capacity + 1) {
            // Dropping entries moves all the others, so many go at once.
            self.0.drain(..excess + CAPACITY / 8);
        }
    }
}

impl<T> FromIterator<(TextHash, Vec<T>)> for TextCache<T> {
    /// Rebuilds a cache from its [entries](Self::entries).
    fn from_iter<I: IntoIterator<Item = (TextHash, Vec<T>)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(key, values)| (key, values.into())).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_cache_drops_its_oldest_entries() {
        let mut cache = TextCache::default();
        for key in (0..CAPACITY as u128).chain([5, 5, u128::MAX]) {
            cache.insert(TextHash(key), &[1.0]);
        }
        assert_eq!(cache.0.len(), CAPACITY + 1 - CAPACITY / 8);
        assert_eq!(
            [5, 5000, u128::MAX].map(|key| cache.get(TextHash(key)).is_some()),
            [false, true, true]
        );
    }

    #[test]
    fn a_key_knows_where_each_text_ends() {
        assert_ne!(TextHash::of_texts(["ab", "c"]), TextHash::of_texts(["a", "bc"]));
    }
}
