//! The threads that a run works with.

use rayon::ThreadPool;

use crate::error::Error;

pub fn pool(threads: Option<usize>) -> Result<ThreadPool, Error> {
    Ok(rayon::ThreadPoolBuilder::new().num_threads(threads.unwrap_or_else(cores)).build()?)
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
