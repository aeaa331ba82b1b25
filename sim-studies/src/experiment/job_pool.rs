//! Does jobs side by side, as many as the cores and the memory allow.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use sim_llm::Progress;
use sim_runner::{Stage, Watcher};

/// Another job starts only if the free memory is this many times the most that one has taken.
const MARGIN: u64 = 2;

/// Follows one job. The user hears only of the whole, and can stop that.
pub(super) struct JobWatcher {
    whole: Arc<dyn Watcher>,
    /// Whether it has run a tick of its own, and so has taken most of the memory that it will.
    is_under_way: AtomicBool,
    is_running: AtomicBool,
    /// The tick that it has reached, and its last.
    ticks: [AtomicU32; 2],
}

impl Progress for JobWatcher {
    fn bytes(&self, task: &str, done: u64, total: u64) {
        self.whole.bytes(task, done, total);
    }

    fn note(&self, line: &str) {
        self.whole.note(line);
    }

    fn cancelled(&self) -> bool {
        self.whole.cancelled()
    }
}

impl Watcher for JobWatcher {
    fn started(&self, stage: Stage) {
        self.is_running.store(stage.task == "running", Ordering::Relaxed);
        self.ticks[0].store(stage.from, Ordering::Relaxed);
        self.ticks[1].store(stage.to, Ordering::Relaxed);
    }

    fn ticked(&self, tick: u32) {
        self.ticks[0].store(tick, Ordering::Relaxed);
        self.is_under_way.fetch_or(self.is_running.load(Ordering::Relaxed), Ordering::Relaxed);
    }

    fn stopping(&self) -> bool {
        self.whole.stopping()
    }
}

pub(super) struct JobPool {
    watcher: Arc<dyn Watcher>,
    done: u32,
    /// This process's memory before any job, the most jobs at once, and the most that one has taken.
    base: u64,
    widest: u64,
    each: Option<u64>,
    free_memory: fn() -> Option<u64>,
}

impl JobPool {
    pub(super) fn new(watcher: Arc<dyn Watcher>) -> Self {
        Self { watcher, done: 0, base: used_memory(), widest: 1, each: None, free_memory }
    }

    /// Does the `work` for each item, with at most `most` at once, until the user stops it.
    pub(super) fn work<T: Sync>(
        &mut self,
        items: &[T],
        most: usize,
        work: impl Fn(&T, Arc<JobWatcher>) + Sync,
    ) {
        /// Says that a job is over, however it ended.
        struct Ending(mpsc::Sender<usize>, usize);
        impl Drop for Ending {
            fn drop(&mut self) {
                let _ = self.0.send(self.1);
            }
        }
        let ((sender, ended), work) = (mpsc::channel(), &work);
        let (mut waiting, mut busy) =
            (items.iter().enumerate(), Vec::<(usize, Arc<JobWatcher>)>::new());
        std::thread::scope(|scope| {
            loop {
                let starting =
                    busy.iter().filter(|it| !it.1.is_under_way.load(Ordering::Relaxed)).count();
                if starting < busy.len() {
                    self.measure();
                }
                let is_wanted = busy.len() < most && waiting.len() > 0 && !self.watcher.stopping();
                if is_wanted
                    && (busy.is_empty() || self.has_room(starting))
                    && let Some((at, item)) = waiting.next()
                {
                    let (is_under_way, is_running, ticks) = Default::default();
                    let whole = self.watcher.clone();
                    let (job_watcher, ending) = (
                        Arc::new(JobWatcher { whole, is_under_way, is_running, ticks }),
                        Ending(sender.clone(), at),
                    );
                    busy.push((at, job_watcher.clone()));
                    self.widest = self.widest.max(busy.len() as u64);
                    scope.spawn(move || (work(item, job_watcher), drop(ending)));
                } else if busy.is_empty() {
                    break;
                } else if let Ok(over) = ended.recv_timeout(Duration::from_millis(50)) {
                    self.measure();
                    busy.retain(|it| it.0 != over);
                    self.done += 1;
                    self.watcher.ticked(self.done);
                } else {
                    let [tick, last] =
                        busy[0].1.ticks.each_ref().map(|it| it.load(Ordering::Relaxed));
                    self.watcher.detail(&format!("the next at tick {tick} of {last}"));
                }
            }
        });
    }

    fn measure(&mut self) {
        self.each = self.each.max(Some(used_memory().saturating_sub(self.base) / self.widest));
    }

    /// For one more, besides those that are still `starting`. The first must have shown its size.
    fn has_room(&self, starting: usize) -> bool {
        let needed = self.each.map(|each| each * MARGIN * (starting as u64 + 1));
        needed.is_some_and(|needed| (self.free_memory)().is_none_or(|free| free > needed))
    }
}

fn used_memory() -> u64 {
    memory_stats::memory_stats().map_or(0, |stats| stats.physical_mem as u64)
}

/// Within a container's limit, if there is one. Its own figure for what is free leaves out the disk cache.
fn free_memory() -> Option<u64> {
    let mut system = sysinfo::System::new().ok()?;
    system.refresh_memory();
    let limit = system.cgroup_limits().map(|it| it.total_memory.saturating_sub(it.rss));
    Some(system.available_memory().min(limit.unwrap_or(u64::MAX)))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use super::*;

    #[test]
    fn jobs_overlap_only_as_far_as_the_limit_and_the_memory_allow() {
        let widest = |most: usize, free_memory: fn() -> Option<u64>| {
            let mut job_pool = JobPool { free_memory, ..JobPool::new(Arc::new(sim_llm::Quiet)) };
            let (began, expected) =
                (AtomicUsize::new(0), if free_memory() == Some(0) { 1 } else { most });
            job_pool.work(&[(); 6], most, |(), job_watcher| {
                job_watcher.started(Stage::new("running", 0, 1));
                job_watcher.ticked(1);
                began.fetch_add(1, Ordering::Relaxed);
                let patience = std::time::Instant::now();
                while began.load(Ordering::Relaxed) < expected && patience.elapsed().as_secs() < 20
                {
                    std::thread::yield_now();
                }
                std::thread::sleep(Duration::from_millis(60));
            });
            assert_eq!(job_pool.done, 6);
            job_pool.widest
        };
        assert_eq!([widest(3, || Some(u64::MAX)), widest(3, || Some(0))], [3, 1]);
    }
}
