//! The threads that one model computes on. They share out work as they come free and sleep when there
//! is none, so a thread whose core is busy does not hold up the rest.

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::Error;

pub(super) struct Workers(ThreadPool);

impl Workers {
    pub(super) fn new(threads: usize) -> Result<Self, Error> {
        let pool = ThreadPoolBuilder::new().num_threads(threads).stack_size(8 << 20).build();
        pool.map(Self).map_err(|error| Error::Backend(error.to_string()))
    }

    /// Waits for `work`. A caller from another rayon pool would run that pool's other tasks meanwhile,
    /// and they may need a lock that it holds. So a plain thread does the waiting on this pool.
    pub(super) fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let ended = std::thread::scope(|scope| scope.spawn(|| self.0.install(work)).join());
        ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
