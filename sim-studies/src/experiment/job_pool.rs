//! Runs jobs side by side, as many at once as the cores and the free memory allow.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use sim_llm::Progress;
use sim_runner::{FreeMemory, Stage, Watcher, resident_bytes};

/// Another job starts only if the free memory is this many times the most that one job has used.
const MEMORY_MARGIN: u64 = 2;

/// Follows one job's progress. The user sees only the progress of all the jobs together, and can
/// stop them all.
pub(super) struct JobWatcher {
    /// The watcher of the whole experiment.
    parent: Arc<dyn Watcher>,
    /// Whether the job has run a tick of its own, and so has taken most of the memory that it will.
    is_under_way: AtomicBool,
    /// Whether the job's current stage is the run itself, and not a preparation for it.
    is_running: AtomicBool,
    tick: AtomicU32,
    last_tick: AtomicU32,
}

impl JobWatcher {
    fn new(parent: Arc<dyn Watcher>) -> Self {
        Self {
            parent,
            is_under_way: AtomicBool::new(false),
            is_running: AtomicBool::new(false),
            tick: AtomicU32::new(0),
            last_tick: AtomicU32::new(0),
        }
    }
}

impl Progress for JobWatcher {
    fn bytes(&self, task: &str, done: u64, total: u64) {
        self.parent.bytes(task, done, total);
    }

    fn note(&self, line: &str) {
        self.parent.note(line);
    }

    fn cancelled(&self) -> bool {
        self.parent.cancelled()
    }
}

impl Watcher for JobWatcher {
    fn started(&self, stage: Stage) {
        self.is_running.store(stage.task == "running", Ordering::Relaxed);
        self.tick.store(stage.from, Ordering::Relaxed);
        self.last_tick.store(stage.to, Ordering::Relaxed);
    }

    fn ticked(&self, tick: u32) {
        self.tick.store(tick, Ordering::Relaxed);
        self.is_under_way.fetch_or(self.is_running.load(Ordering::Relaxed), Ordering::Relaxed);
    }

    fn stopping(&self) -> bool {
        self.parent.stopping()
    }
}

/// Starts each job on a thread of its own, once there is room for it.
pub(super) struct JobPool {
    watcher: Arc<dyn Watcher>,
    done: u32,
    /// The memory that this process used before any job started, in bytes.
    base_memory: u64,
    /// The most jobs that have run at once.
    peak_jobs: u64,
    /// The most memory that one job has been estimated to use, in bytes.
    memory_per_job: Option<u64>,
    /// Returns whether this many more bytes fit in memory.
    fits: fn(u64) -> bool,
}

impl JobPool {
    pub(super) fn new(watcher: Arc<dyn Watcher>) -> Self {
        Self {
            watcher,
            done: 0,
            base_memory: resident_bytes(),
            peak_jobs: 1,
            memory_per_job: None,
            fits: |bytes| FreeMemory::short_of(bytes).is_none(),
        }
    }

    /// Does the `work` for each item, with at most `max_jobs` at once, until all are done or the
    /// user stops them.
    pub(super) fn run_all<T: Sync>(
        &mut self,
        items: &[T],
        max_jobs: usize,
        work: impl Fn(&T, Arc<JobWatcher>) + Sync,
    ) {
        /// Sends a job's index when the job ends, even if it panics.
        struct EndSignal {
            sender: mpsc::Sender<usize>,
            index: usize,
        }
        impl Drop for EndSignal {
            fn drop(&mut self) {
                let _ = self.sender.send(self.index);
            }
        }
        let (sender, ended) = mpsc::channel();
        let work = &work;
        let mut waiting = items.iter().enumerate();
        let mut busy = Vec::<(usize, Arc<JobWatcher>)>::new();
        let mut panic = None;
        std::thread::scope(|scope| {
            // Each thread is joined, since glibc can crash in detaching one that is just ending.
            let mut threads = BTreeMap::new();
            loop {
                let starting = busy
                    .iter()
                    .filter(|(_, job)| !job.is_under_way.load(Ordering::Relaxed))
                    .count();
                if starting < busy.len() {
                    self.measure_memory();
                }
                let is_wanted =
                    busy.len() < max_jobs && waiting.len() > 0 && !self.watcher.stopping();
                if is_wanted
                    && (busy.is_empty() || self.has_room(starting))
                    && let Some((index, item)) = waiting.next()
                {
                    let job_watcher = Arc::new(JobWatcher::new(self.watcher.clone()));
                    let end_signal = EndSignal { sender: sender.clone(), index };
                    busy.push((index, job_watcher.clone()));
                    self.peak_jobs = self.peak_jobs.max(busy.len() as u64);
                    let thread = scope.spawn(move || {
                        work(item, job_watcher);
                        drop(end_signal);
                    });
                    threads.insert(index, thread);
                } else if busy.is_empty() {
                    break;
                } else if let Ok(ended_index) = ended.recv_timeout(Duration::from_millis(50)) {
                    self.measure_memory();
                    if let Some(Err(payload)) =
                        threads.remove(&ended_index).map(|thread| thread.join())
                    {
                        panic.get_or_insert(payload);
                    }
                    busy.retain(|&(index, _)| index != ended_index);
                    self.done += 1;
                    self.watcher.ticked(self.done);
                } else {
                    let (_, oldest) = &busy[0];
                    let tick = oldest.tick.load(Ordering::Relaxed);
                    let last = oldest.last_tick.load(Ordering::Relaxed);
                    self.watcher.detail(&format!("the next at tick {tick} of {last}"));
                }
            }
        });
        if let Some(payload) = panic {
            std::panic::resume_unwind(payload);
        }
    }

    fn measure_memory(&mut self) {
        self.memory_per_job = self
            .memory_per_job
            .max(Some(resident_bytes().saturating_sub(self.base_memory) / self.peak_jobs));
    }

    /// Returns whether there is memory for one more job, besides those that are still `starting`.
    /// There is none until the first job has shown how much it uses.
    fn has_room(&self, starting: usize) -> bool {
        let needed = self
            .memory_per_job
            .map(|memory_per_job| memory_per_job * MEMORY_MARGIN * (starting as u64 + 1));
        needed.is_some_and(self.fits)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use super::*;

    #[test]
    fn jobs_overlap_only_as_far_as_the_limit_and_the_memory_allow() {
        let peak_jobs = |max_jobs: usize, fits: fn(u64) -> bool| {
            let mut job_pool = JobPool { fits, ..JobPool::new(Arc::new(sim_llm::Quiet)) };
            let began = AtomicUsize::new(0);
            let expected = if fits(1) { max_jobs } else { 1 };
            job_pool.run_all(&[(); 6], max_jobs, |(), job_watcher| {
                job_watcher.started(Stage::new("running", 0, 1));
                job_watcher.ticked(1);
                began.fetch_add(1, Ordering::Relaxed);
                let wait_start = std::time::Instant::now();
                while began.load(Ordering::Relaxed) < expected
                    && wait_start.elapsed().as_secs() < 20
                {
                    std::thread::yield_now();
                }
                std::thread::sleep(Duration::from_millis(60));
            });
            assert_eq!(job_pool.done, 6);
            job_pool.peak_jobs
        };
        assert_eq!([peak_jobs(3, |_| true), peak_jobs(3, |_| false)], [3, 1]);
    }
}
