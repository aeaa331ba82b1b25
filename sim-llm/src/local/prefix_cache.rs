//! Caches the model's states for prefixes that it has read, such as a system prompt or a persona.
//! The states are kept from call to call, within a limit on their bytes.
//!
//! The end of a prompt is seldom seen again, and one large call would flush a cache that evicted
//! its oldest entries. So eviction follows the GreedyDual rule: an entry's priority is its worth
//! plus the priority of the last entry evicted. A new block is worth less the further it lies past
//! cached text.

use std::collections::{BTreeSet, HashMap};

use sha2::{Digest, Sha256};

use super::prefix_tree::BLOCK_TOKENS;
use crate::token::TokenId;

/// The worth of a block that has been used again.
const FULL_WORTH: u64 = 1 << 24;

/// A block's key, which hashes the steering and all the tokens up to the block's end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PrefixKey([u8; 32]);

impl PrefixKey {
    /// Returns the key of the empty prefix, when these values are added to the model's layers.
    pub(crate) fn root(steering: &[f32]) -> Self {
        let bytes: Vec<u8> = steering.iter().flat_map(|value| value.to_le_bytes()).collect();
        Self(Sha256::digest(bytes).into())
    }

    /// Returns the key of each whole block of the `tokens` that follow this root.
    pub(crate) fn blocks(self, tokens: &[TokenId]) -> impl Iterator<Item = Self> {
        tokens.as_chunks::<BLOCK_TOKENS>().0.iter().scan(self, |key, block| {
            let block = block.map(TokenId::to_le_bytes);
            key.0 =
                Sha256::new_with_prefix(key.0).chain_update(block.as_flattened()).finalize().into();
            Some(*key)
        })
    }
}

struct CachedBlock {
    state: Vec<u8>,
    priority: u64,
}

#[derive(Default)]
pub(crate) struct PrefixCache {
    entries: HashMap<PrefixKey, CachedBlock>,
    by_priority: BTreeSet<(u64, PrefixKey)>,
    /// The priority of the last entry that was evicted.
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

    pub(crate) fn state(&self, key: PrefixKey) -> Option<&[u8]> {
        Some(&self.entries.get(&key)?.state)
    }

    /// Counts the leading `tokens` whose states are all in the cache.
    pub(crate) fn cached_len(&self, root: PrefixKey, tokens: &[TokenId]) -> usize {
        root.blocks(tokens).take_while(|key| self.entries.contains_key(key)).count() * BLOCK_TOKENS
    }

    /// Records a use of the `tokens`. `state_at` returns the state of a new block, given the
    /// block's first position.
    pub(crate) fn record<E>(
        &mut self,
        root: PrefixKey,
        tokens: &[TokenId],
        mut state_at: impl FnMut(usize) -> Result<Vec<u8>, E>,
    ) -> Result<(), E> {
        let mut distance = 1;
        for (block, key) in root.blocks(tokens).enumerate() {
            let state = match self.remove(key) {
                Some(entry) => entry.state,
                None => {
                    distance += 1;
                    state_at(block * BLOCK_TOKENS)?
                }
            };
            // In a tie the later block is evicted first, since it needs the earlier ones.
            let worth = (FULL_WORTH / (distance * distance)).saturating_sub(block as u64);
            let priority = self.floor + worth;
            self.bytes += state.len();
            self.by_priority.insert((priority, key));
            self.entries.insert(key, CachedBlock { state, priority });
        }
        Ok(())
    }

    /// Evicts entries until the rest are within the capacity.
    pub(crate) fn evict(&mut self) {
        while self.bytes > self.capacity
            && let Some(&(priority, key)) = self.by_priority.first()
        {
            self.floor = priority;
            self.remove(key);
        }
    }

    fn remove(&mut self, key: PrefixKey) -> Option<CachedBlock> {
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
    fn record(cache: &mut PrefixCache, root: PrefixKey, tokens: &[TokenId]) {
        cache.record(root, tokens, |_| Ok::<_, ()>(vec![0])).unwrap();
        cache.evict();
    }

    #[test]
    fn a_block_is_known_only_after_the_same_tokens_and_steering() {
        let mut cache = PrefixCache::new(99);
        let root = PrefixKey::root(&[]);
        let tokens = [[1; BLOCK_TOKENS], [2; BLOCK_TOKENS], [3; BLOCK_TOKENS]].concat();
        record(&mut cache, root, &tokens[..3 * BLOCK_TOKENS - 1]);
        assert_eq!(cache.cached_len(root, &tokens), 2 * BLOCK_TOKENS);
        assert_eq!(cache.cached_len(root, &tokens[BLOCK_TOKENS..]), 0);
        assert_eq!(cache.cached_len(PrefixKey::root(&[0.5]), &tokens), 0);
    }

    #[test]
    fn personas_outlast_rounds_that_are_larger_than_the_cache() {
        let mut cache = PrefixCache::new(1000);
        let root = PrefixKey::root(&[]);
        let prompt = |agent: TokenId, round: TokenId| {
            [&[0; 5 * BLOCK_TOKENS][..], &[agent; 6 * BLOCK_TOKENS], &[round; 12 * BLOCK_TOKENS]]
                .concat()
        };
        for round in 0..20 {
            for agent in 1..=100 {
                let cached_len = cache.cached_len(root, &prompt(agent, round));
                assert!(
                    round < 3 || cached_len == 11 * BLOCK_TOKENS,
                    "{cached_len} in round {round}"
                );
                record(&mut cache, root, &prompt(agent, round));
                assert!(cache.entries.len() <= 1000);
            }
        }
    }
}
