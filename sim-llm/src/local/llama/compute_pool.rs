//! The thread pool that one model computes on. Threads take work as they become free and sleep when
//! there is none, so a thread on a busy core does not hold up the rest.

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::Error;

pub(super) struct ComputePool(ThreadPool);

impl ComputePool {
    pub(super) fn new(threads: usize) -> Result<Self, Error> {
        let pool = ThreadPoolBuilder::new().num_threads(threads).stack_size(8 << 20).build();
        pool.map(Self).map_err(|error| Error::Backend(error.to_string()))
    }

    /// Runs `work` on the pool and waits for it.
    ///
    /// A caller from another rayon pool would run that pool's other tasks while it waited, and
    /// those may need a lock that it holds. So a plain thread waits on this pool instead.
    pub(super) fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let outcome = std::thread::scope(|scope| scope.spawn(|| self.0.install(work)).join());
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
