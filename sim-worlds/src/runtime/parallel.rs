//! Runs work in parallel, and keeps its results in a fixed order.

use rayon::prelude::*;

use crate::expr::EvalError;

/// The items that one parallel task takes.
const CHUNK: usize = 128;

/// What parallel tasks made, in order. It is copied together only where a list is needed.
pub(crate) struct Chunks<T>(pub(crate) Vec<Vec<T>>);

impl<T> Chunks<T> {
    pub(crate) fn joined(self) -> Vec<T> {
        let mut all = Vec::with_capacity(self.0.iter().map(Vec::len).sum());
        self.0.into_iter().for_each(|piece| all.extend(piece));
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

/// Runs `work` for each index below `count`, in parallel, and keeps what it pushes in order. Of
/// several faults it returns the first, whichever thread met it.
pub(crate) fn gather<T: Send>(
    count: usize,
    work: impl Fn(usize, &mut Vec<T>) -> Result<(), EvalError> + Sync,
) -> Result<Chunks<T>, EvalError> {
    // A piece is likely to need the room that its thread's last one did.
    let piece = |room: &mut usize, chunk: usize| {
        let mut out = Vec::with_capacity(*room);
        (chunk * CHUNK..count.min((chunk + 1) * CHUNK)).try_for_each(|at| work(at, &mut out))?;
        *room = out.len() + out.len() / 8;
        Ok(out)
    };
    let pieces: Vec<_> = (0..count.div_ceil(CHUNK)).into_par_iter().map_with(0, piece).collect();
    pieces.into_iter().collect::<Result<_, _>>().map(Chunks)
}
