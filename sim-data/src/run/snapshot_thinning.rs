//! Which snapshots to keep.

use crate::disk::FileRecord;

/// Drops each snapshot whose neighbours are no farther apart than the later of them is old. The
/// last two always stay, and the number kept grows with the logarithm of the run's length.
pub(crate) fn thin(snapshots: &mut Vec<FileRecord>) {
    let now = snapshots.last().map_or(0, |last| last.tick);
    let (mut at, mut before) = (0, 0);
    while let Some(next) = snapshots.get(at + 1) {
        if next.tick - before <= now - next.tick {
            snapshots.remove(at);
        } else {
            (at, before) = (at + 1, snapshots[at].tick);
        }
    }
}

/// How many are left of `taken` that were evenly spaced.
pub fn snapshots_kept(taken: u32) -> usize {
    let mut kept = Vec::new();
    for tick in 1..=taken.min(1 << 20) {
        kept.push(FileRecord { tick, ..FileRecord::default() });
        thin(&mut kept);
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
            thin(&mut kept);
            assert!(kept.len() as u32 <= 2 * (tick.ilog2() + 1), "{tick}: {}", kept.len());
            assert!(tick < 2 || kept[kept.len() - 2].tick == tick - 1);
        }
        assert!(kept[0].tick <= 50_000, "the early run is covered too");
    }
}
