//! Splits work among threads, and keeps its results in a fixed order.
//!
//! Work that is split runs in a `parallel` span, whatever the number of threads. A tick's time
//! outside those spans is the serial part, which more cores cannot shorten.

use std::ops::Range;

use rayon::prelude::*;
use tracing::trace_span;

/// Runs `work` on each of the `parts`, and returns the results in order.
pub fn map<P: Send, R: Send>(parts: Vec<P>, work: impl Fn(P) -> R + Sync) -> Vec<R> {
    if parts.len() <= 1 {
        return parts.into_iter().map(work).collect();
    }
    let _span = trace_span!("parallel").entered();
    if rayon::current_num_threads() == 1 {
        return parts.into_iter().map(work).collect();
    }
    parts.into_par_iter().map(&work).collect()
}

/// Runs `work` on each range of `size` indices below `count`, and returns the results in order.
pub fn map_ranges<R: Send>(
    count: usize,
    size: usize,
    work: impl Fn(Range<usize>) -> R + Sync,
) -> Vec<R> {
    map((0..count).step_by(size).map(|start| start..count.min(start + size)).collect(), work)
}

/// Returns the `item` for each index below `count`. A thread makes at least `size` at a time.
pub fn collect<R: Send>(count: usize, size: usize, item: impl Fn(usize) -> R + Sync) -> Vec<R> {
    if count < 2 * size {
        return (0..count).map(item).collect();
    }
    let _span = trace_span!("parallel").entered();
    (0..count).into_par_iter().with_min_len(size).map(&item).collect()
}

/// Drops a long list whose items own memory.
pub fn free<T: Send>(items: Vec<T>) {
    if items.len() >= 2048 {
        let _span = trace_span!("parallel").entered();
        items.into_par_iter().with_min_len(1024).for_each(drop);
    }
}

/// Sorts items of which no two are equal, so that every way of sorting them gives the same order.
pub fn sort_distinct<T: Ord + Send>(items: &mut [T]) {
    if items.len() < 2048 {
        return items.sort_unstable();
    }
    let _span = trace_span!("parallel").entered();
    items.par_sort_unstable();
}
