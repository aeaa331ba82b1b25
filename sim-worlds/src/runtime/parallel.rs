//! Runs work in parallel, and keeps its results in a fixed order.

use rayon::prelude::*;

use crate::expr::EvalError;

/// The number of items that one parallel task handles.
const CHUNK_SIZE: usize = 128;

/// The results of parallel tasks, in order. They are copied into one list only where that is
/// needed.
pub(crate) struct Chunks<T>(pub(crate) Vec<Vec<T>>);

impl<T> Chunks<T> {
    pub(crate) fn into_vec(self) -> Vec<T> {
        let mut all = Vec::with_capacity(self.0.iter().map(Vec::len).sum());
        self.0.into_iter().for_each(|chunk| all.extend(chunk));
        all
    }
}

impl<T> IntoIterator for Chunks<T> {
    type Item = T;
    type IntoIter = std::iter::Flatten<std::vec::IntoIter<Vec<T>>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter().flatten()
    }
}

/// Runs `work` in parallel for each index below `count`, and keeps what it pushes in order. If
/// there are several errors, it returns the one with the lowest index, whichever thread met it.
pub(crate) fn parallel_collect<T: Send>(
    count: usize,
    work: impl Fn(usize, &mut Vec<T>) -> Result<(), EvalError> + Sync,
) -> Result<Chunks<T>, EvalError> {
    // A chunk is likely to need the same capacity as the previous chunk on its thread.
    let run_chunk = |capacity: &mut usize, chunk: usize| {
        let mut out = Vec::with_capacity(*capacity);
        (chunk * CHUNK_SIZE..count.min((chunk + 1) * CHUNK_SIZE))
            .try_for_each(|index| work(index, &mut out))?;
        *capacity = out.len() + out.len() / 8;
        Ok(out)
    };
    let chunks: Vec<_> =
        (0..count.div_ceil(CHUNK_SIZE)).into_par_iter().map_with(0, run_chunk).collect();
    chunks.into_iter().collect::<Result<_, _>>().map(Chunks)
}
