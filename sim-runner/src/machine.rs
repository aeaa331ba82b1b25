//! Measures the memory and the disk space that this process may still take.

use std::fmt;
use std::path::Path;

use indicatif::DecimalBytes;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// The memory that is left under the tightest of this process's limits.
#[derive(Clone, Copy)]
pub struct FreeMemory {
    pub bytes: u64,
    limit: &'static str,
}

impl FreeMemory {
    /// Returns `None` if the system reports no limit.
    pub fn measure() -> Option<Self> {
        let limits = system_limits().into_iter().flatten().chain(process_limits());
        limits.min_by_key(|free| free.bytes)
    }
}

impl fmt::Display for FreeMemory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} leaves {}", self.limit, DecimalBytes(self.bytes))
    }
}

/// A container's own figure for free memory is not used, because it counts the disk cache as taken.
fn system_limits() -> Option<Vec<FreeMemory>> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    let id = sysinfo::get_current_pid().ok()?;
    let own = ProcessesToUpdate::Some(&[id]);
    system.refresh_processes_specifics(own, false, ProcessRefreshKind::nothing().without_tasks());
    let own_group = system.process(id).and_then(|process| process.cgroup_limits());
    let groups = own_group.into_iter().chain(system.cgroup_limits());
    let groups =
        groups.filter(|group| group.total_memory < system.total_memory()).map(|group| FreeMemory {
            bytes: group.total_memory.saturating_sub(group.rss),
            limit: "the container's or the job's limit",
        });
    let machine = FreeMemory { bytes: system.available_memory(), limit: "the machine" };
    Some(groups.chain((system.total_memory() > 0).then_some(machine)).collect())
}

/// These limits count address space, of which the allocator reserves more than it uses.
#[cfg(unix)]
fn process_limits() -> Vec<FreeMemory> {
    use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
    const USABLE_SHARE: f64 = 0.7;
    let limits = [(Resource::RLIMIT_AS, "`ulimit -v`"), (Resource::RLIMIT_DATA, "`ulimit -d`")];
    let free = |(resource, limit)| {
        let (bytes, _) = getrlimit(resource).ok().filter(|&(bytes, _)| bytes != RLIM_INFINITY)?;
        let usable = (bytes as f64 * USABLE_SHARE) as u64;
        Some(FreeMemory { bytes: usable.saturating_sub(resident_bytes()), limit })
    };
    limits.into_iter().filter_map(free).collect()
}

#[cfg(not(unix))]
fn process_limits() -> Vec<FreeMemory> {
    Vec::new()
}

/// Returns the bytes that this process has in memory, or 0 if the system does not say.
pub fn resident_bytes() -> u64 {
    memory_stats::memory_stats().map_or(0, |stats| stats.physical_mem as u64)
}

/// Returns the bytes that are free on the disk of `folder`, if the system says.
pub(crate) fn free_disk_bytes(folder: &Path) -> Option<u64> {
    #[cfg(unix)]
    return nix::sys::statvfs::statvfs(folder)
        .ok()
        .map(|disk| (disk.blocks_available() as f64 * disk.fragment_size() as f64) as u64);
    #[cfg(not(unix))]
    None
}
