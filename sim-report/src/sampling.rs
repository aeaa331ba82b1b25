//! Ways to keep a bounded part of what is read. One run always gives the same part.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use sim_data::{Cell, StoredRun};
use sim_runner::Error;
use xxhash_rust::xxh3::xxh3_64;

/// A uniform sample of things with ids: those whose ids have the lowest hashes.
pub(crate) struct Sample<T> {
    most: usize,
    kept: BTreeMap<(u64, i64), T>,
}

impl<T> Sample<T> {
    pub(crate) fn new(most: usize) -> Self {
        Self { most, kept: BTreeMap::new() }
    }

    /// It is made only if it is kept.
    pub(crate) fn offer(&mut self, id: i64, make: impl FnOnce() -> T) {
        let key = key(id);
        if self.kept.len() < self.most || self.kept.last_key_value().is_some_and(|it| key < *it.0) {
            self.kept.entry(key).or_insert_with(make);
            if self.kept.len() > self.most {
                self.kept.pop_last();
            }
        }
    }

    pub(crate) fn get_mut(&mut self, id: i64) -> Option<&mut T> {
        self.kept.get_mut(&key(id))
    }

    /// In the order of their ids.
    pub(crate) fn into_vec(self) -> Vec<T> {
        let by_id: BTreeMap<i64, T> = self.kept.into_iter().map(|((_, id), it)| (id, it)).collect();
        by_id.into_values().collect()
    }
}

fn key(id: i64) -> (u64, i64) {
    (xxh3_64(&id.to_le_bytes()), id)
}

/// At most `most`, which is at least 2, evenly spaced and with both ends.
pub(crate) fn evenly<T: Clone>(all: &[T], most: usize) -> Vec<T> {
    let step = all.len().saturating_sub(1).div_ceil(most - 1).max(1);
    let is_kept = |at: usize| at.is_multiple_of(step) || at + 1 == all.len();
    all.iter().enumerate().filter(|it| is_kept(it.0)).map(|it| it.1.clone()).collect()
}

/// Those that `states` and `ties` have.
pub(crate) fn sampled_ticks(run: &StoredRun) -> Result<Vec<u32>, Error> {
    let mut ticks = BTreeSet::new();
    run.scan("states").each(["tick"], |[tick]| ticks.extend(tick.id()))?;
    Ok(ticks.into_iter().collect())
}

/// A decimal number has four significant digits, and the rest is as it is.
pub(crate) fn rounded(cell: Cell<'_>) -> Value {
    match (cell.list(), cell.number().filter(|_| cell.whole().is_none())) {
        (Some(items), _) => items.map(rounded).collect(),
        (_, Some(number)) => format!("{number:.3e}").parse::<f64>().ok().into(),
        _ => cell.json(),
    }
}

/// The entry of a name, which is copied only when it is new.
pub(crate) fn entry<'a, T: Default>(map: &'a mut Named<T>, name: &str) -> &'a mut T {
    let at = map.get_index_of(name).unwrap_or_else(|| map.insert_full(name.into(), T::default()).0);
    &mut map[at]
}

/// In the order that they were first met.
pub(crate) type Named<T> = indexmap::IndexMap<String, T, xxhash_rust::xxh3::Xxh3DefaultBuilder>;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_even_pick_keeps_both_ends_and_its_limit() {
        for (length, most) in (0..200).flat_map(|length| [2, 7, 60].map(|most| (length, most))) {
            let all: Vec<usize> = (0..length).collect();
            let kept = evenly(&all, most);
            assert!(kept.len() <= most && (length > most || kept == all), "{length} {most}");
            assert_eq!((kept.first(), kept.last()), (all.first(), all.last()));
        }
    }

    #[test]
    fn a_sample_is_spread_out_and_owes_nothing_to_order() {
        let drawn = |ids: Vec<i64>| {
            let mut sample = Sample::new(100);
            ids.into_iter().for_each(|id| sample.offer(id, || id));
            sample.into_vec()
        };
        let kept = drawn((0..10_000).collect());
        assert_eq!(kept, drawn((0..10_000).rev().collect()));
        assert!(kept.len() == 100 && (3500..6500).contains(&kept[50]));
    }
}
