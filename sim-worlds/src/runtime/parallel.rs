//! Runs work that may fail in parallel, and keeps its results in a fixed order.

use std::ops::Range;

use sim_core::parallel;

use crate::expr::{BATCH, EvalError};

/// Runs `work` in parallel on each range of `size` indices below `count`, and returns each range's
/// output in order. If there are several errors, it returns the first, whichever thread met it.
pub(super) fn parallel_ranges<O: Default + Send>(
    count: usize,
    size: usize,
    work: impl Fn(Range<usize>, &mut O) -> Result<(), EvalError> + Sync,
) -> Result<Vec<O>, EvalError> {
    let outputs = parallel::map_ranges(count, size, |range| {
        let mut out = O::default();
        work(range, &mut out).map(|()| out)
    });
    outputs.into_iter().collect()
}

/// Runs `work` in parallel for each index below `count`. A batch of indices shares one output.
pub(crate) fn parallel_parts<O: Default + Send>(
    count: usize,
    work: impl Fn(usize, &mut O) -> Result<(), EvalError> + Sync,
) -> Result<Vec<O>, EvalError> {
    parallel_ranges(count, BATCH, |mut range, out| range.try_for_each(|index| work(index, out)))
}

/// Runs `work` in parallel for each index below `count`, and returns all that it pushes, in order.
pub(crate) fn parallel_collect<T: Send>(
    count: usize,
    work: impl Fn(usize, &mut Vec<T>) -> Result<(), EvalError> + Sync,
) -> Result<Vec<T>, EvalError> {
    parallel_parts(count, work).map(concat)
}

pub(crate) fn concat<T>(parts: Vec<Vec<T>>) -> Vec<T> {
    let mut all = Vec::with_capacity(parts.iter().map(Vec::len).sum());
    parts.into_iter().for_each(|part| all.extend(part));
    all
}
