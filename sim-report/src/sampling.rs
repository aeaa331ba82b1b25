//! Keeps a bounded sample of what is read. The same run always gives the same sample.

use std::collections::{BTreeMap, BTreeSet};

use sim_data::StoredRun;
use sim_runner::Error;
use xxhash_rust::xxh3::xxh3_64;

/// A uniform sample of items that have ids. It keeps the items whose ids have the lowest hashes.
pub(crate) struct HashSample<T> {
    limit: usize,
    kept: BTreeMap<(u64, i64), T>,
}

impl<T> HashSample<T> {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, kept: BTreeMap::new() }
    }

    /// Offers an item to the sample. `make` is called only if the item is kept.
    pub(crate) fn offer(&mut self, id: i64, make: impl FnOnce() -> T) {
        let key = key(id);
        if self.kept.len() < self.limit
            || self.kept.last_key_value().is_some_and(|(highest, _)| key < *highest)
        {
            self.kept.entry(key).or_insert_with(make);
            if self.kept.len() > self.limit {
                self.kept.pop_last();
            }
        }
    }

    pub(crate) fn get_mut(&mut self, id: i64) -> Option<&mut T> {
        self.kept.get_mut(&key(id))
    }

    /// Returns the items in the order of their ids.
    pub(crate) fn into_vec(self) -> Vec<T> {
        let by_id: BTreeMap<i64, T> =
            self.kept.into_iter().map(|((_, id), item)| (id, item)).collect();
        by_id.into_values().collect()
    }
}

fn key(id: i64) -> (u64, i64) {
    (xxh3_64(&id.to_le_bytes()), id)
}

/// Picks at most `limit` evenly spaced items, including the first and the last. `limit` must be at
/// least 2.
pub(crate) fn evenly_spaced<T: Clone>(all: &[T], limit: usize) -> Vec<T> {
    let step = all.len().saturating_sub(1).div_ceil(limit - 1).max(1);
    let is_kept = |index: usize| index.is_multiple_of(step) || index + 1 == all.len();
    all.iter()
        .enumerate()
        .filter(|&(index, _)| is_kept(index))
        .map(|(_, item)| item.clone())
        .collect()
}

/// Returns the ticks that `states` and `ties` have rows for, in order.
pub(crate) fn sampled_ticks(run: &StoredRun) -> Result<Vec<u32>, Error> {
    let mut ticks = BTreeSet::new();
    run.scan("states").each(["tick"], |[tick]| ticks.extend(tick.id()))?;
    Ok(ticks.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_even_pick_keeps_both_ends_and_its_limit() {
        for (length, limit) in (0..200).flat_map(|length| [2, 7, 60].map(|limit| (length, limit))) {
            let all: Vec<usize> = (0..length).collect();
            let kept = evenly_spaced(&all, limit);
            assert!(kept.len() <= limit && (length > limit || kept == all), "{length} {limit}");
            assert_eq!((kept.first(), kept.last()), (all.first(), all.last()));
        }
    }

    #[test]
    fn a_sample_is_spread_out_and_does_not_depend_on_order() {
        let drawn = |ids: Vec<i64>| {
            let mut sample = HashSample::new(100);
            ids.into_iter().for_each(|id| sample.offer(id, || id));
            sample.into_vec()
        };
        let kept = drawn((0..10_000).collect());
        assert_eq!(kept, drawn((0..10_000).rev().collect()));
        assert!(kept.len() == 100 && (3500..6500).contains(&kept[50]));
    }
}
