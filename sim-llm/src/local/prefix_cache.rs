//! The model's saved states for prefixes that it has read, such as a world's setting and its agents'
//! personas. They outlast a tree and a call, within a limit on their bytes.
//!
//! Most of a prompt's end is never seen again, and a round of many agents would flush a cache that
//! dropped its oldest entries. So the GreedyDual rule decides: an entry's priority is its worth plus
//! the priority of the last entry dropped. A block is worth less the further it lies past known text.

use std::collections::{BTreeSet, HashMap};

use sha2::{Digest, Sha256};

use super::prefix_tree::{BLOCK, Token};

/// The worth of a block that has been used again.
const FULL_WORTH: u64 = 1 << 24;

/// A hash of some steering and of all the tokens up to a block's end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key([u8; 32]);

impl Key {
    /// Gives the key of no tokens, with these values added to the model's layers.
    pub(crate) fn root(steering: &[f32]) -> Self {
        let bytes: Vec<u8> = steering.iter().flat_map(|value| value.to_le_bytes()).collect();
        Self(Sha256::digest(bytes).into())
    }

    /// Gives the key of each whole block of the `tokens` that follow this root.
    pub(crate) fn blocks(self, tokens: &[Token]) -> impl Iterator<Item = Self> {
        tokens.as_chunks::<BLOCK>().0.iter().scan(self, |key, block| {
            let block = block.map(Token::to_le_bytes);
            key.0 =
                Sha256::new_with_prefix(key.0).chain_update(block.as_flattened()).finalize().into();
            Some(*key)
        })
    }
}

struct Entry {
    state: Vec<u8>,
    priority: u64,
}

#[derive(Default)]
pub(crate) struct PrefixCache {
    entries: HashMap<Key, Entry>,
    by_priority: BTreeSet<(u64, Key)>,
    /// The priority of the last entry that was dropped.
    floor: u64,
    bytes: usize,
    capacity: usize,
}

impl PrefixCache {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { capacity, ..Self::default() }
    }

    pub(crate) fn spare_bytes(&self) -> usize {
        self.capacity.saturating_sub(self.bytes)
    }

    pub(crate) fn state(&self, key: Key) -> Option<&[u8]> {
        Some(&self.entries.get(&key)?.state)
    }

    /// Counts the first of the `tokens` whose states are all here.
    pub(crate) fn known(&self, root: Key, tokens: &[Token]) -> usize {
        root.blocks(tokens).take_while(|key| self.entries.contains_key(key)).count() * BLOCK
    }

    /// Notes a use of the `tokens`. `state_at` gives the state of a new block, from its first position.
    pub(crate) fn record<E>(
        &mut self,
        root: Key,
        tokens: &[Token],
        mut state_at: impl FnMut(usize) -> Result<Vec<u8>, E>,
    ) -> Result<(), E> {
        let mut distance = 1;
        for (block, key) in root.blocks(tokens).enumerate() {
            let state = match self.remove(key) {
                Some(entry) => entry.state,
                None => {
                    distance += 1;
                    state_at(block * BLOCK)?
                }
            };
            // Among equals a later block goes first, since it is of no use without the earlier ones.
            let worth = (FULL_WORTH / (distance * distance)).saturating_sub(block as u64);
            let priority = self.floor + worth;
            self.bytes += state.len();
            self.by_priority.insert((priority, key));
            self.entries.insert(key, Entry { state, priority });
        }
        Ok(())
    }

    /// Drops entries until the rest are within the capacity.
    pub(crate) fn trim(&mut self) {
        while self.bytes > self.capacity
            && let Some(&(priority, key)) = self.by_priority.first()
        {
            self.floor = priority;
            self.remove(key);
        }
    }

    fn remove(&mut self, key: Key) -> Option<Entry> {
        let entry = self.entries.remove(&key)?;
        self.by_priority.remove(&(entry.priority, key));
        self.bytes -= entry.state.len();
        Some(entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Records a prompt, with one byte for each block.
    fn record(cache: &mut PrefixCache, root: Key, tokens: &[Token]) {
        cache.record(root, tokens, |_| Ok::<_, ()>(vec![0])).unwrap();
        cache.trim();
    }

    #[test]
    fn a_block_is_known_only_after_the_same_tokens_and_steering() {
        let (mut cache, root) = (PrefixCache::new(99), Key::root(&[]));
        let tokens = [[1; BLOCK], [2; BLOCK], [3; BLOCK]].concat();
        record(&mut cache, root, &tokens[..3 * BLOCK - 1]);
        assert_eq!(cache.known(root, &tokens), 2 * BLOCK);
        assert_eq!(cache.known(root, &tokens[BLOCK..]), 0);
        assert_eq!(cache.known(Key::root(&[0.5]), &tokens), 0);
    }

    #[test]
    fn personas_outlast_rounds_that_are_larger_than_the_cache() {
        let (mut cache, root) = (PrefixCache::new(1000), Key::root(&[]));
        let prompt = |agent: Token, round: Token| {
            [&[0; 5 * BLOCK][..], &[agent; 6 * BLOCK], &[round; 12 * BLOCK]].concat()
        };
        for round in 0..20 {
            for agent in 1..=100 {
                let known = cache.known(root, &prompt(agent, round));
                assert!(round < 3 || known == 11 * BLOCK, "{known} in round {round}");
                record(&mut cache, root, &prompt(agent, round));
                assert!(cache.entries.len() <= 1000);
            }
        }
    }
}
