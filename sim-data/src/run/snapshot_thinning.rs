//! Chooses which snapshots a run keeps.

use crate::disk::checksum::FileRecord;

/// Drops a snapshot if the gap between its two neighbours is no more than the later neighbour's
/// age. The last two always stay, and the number kept grows with the logarithm of the run's length.
/// A snapshot at one of the `pinned` ticks stays too.
pub(crate) fn thin(snapshots: &mut Vec<FileRecord>, pinned: &[u32]) {
    let now = snapshots.last().map_or(0, |last| last.tick);
    let mut index = 0;
    let mut before = 0;
    while let Some(next) = snapshots.get(index + 1) {
        if next.tick - before <= now - next.tick && !pinned.contains(&snapshots[index].tick) {
            snapshots.remove(index);
        } else {
            before = snapshots[index].tick;
            index += 1;
        }
    }
}

/// Returns how many snapshots are kept, out of `taken` evenly spaced ones.
pub fn snapshots_kept(taken: u32) -> usize {
    let mut kept = Vec::new();
    for tick in 1..=taken.min(1 << 20) {
        kept.push(FileRecord { tick, ..FileRecord::default() });
        thin(&mut kept, &[]);
    }
    kept.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_few_snapshots_and_the_last_two() {
        let mut kept = Vec::new();
        for tick in 1..=100_000 {
            kept.push(FileRecord { tick, ..FileRecord::default() });
            thin(&mut kept, &[]);
            assert!(kept.len() as u32 <= 2 * (tick.ilog2() + 1), "{tick}: {}", kept.len());
            assert!(tick < 2 || kept[kept.len() - 2].tick == tick - 1);
        }
        assert!(kept[0].tick <= 50_000, "the early run is covered too");
    }
}
