//! Makes the thread pool that a run works in.

use rayon::ThreadPool;

use crate::error::Error;

/// Makes a pool of `threads` threads, or of one for each core.
pub fn thread_pool(threads: Option<usize>) -> Result<ThreadPool, Error> {
    Ok(rayon::ThreadPoolBuilder::new().num_threads(threads.unwrap_or_else(core_count)).build()?)
}

pub fn core_count() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
