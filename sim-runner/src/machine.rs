//! Measures the memory and the disk space that this process may still take.

use std::fmt;
use std::path::Path;

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// The memory that is left under the tightest of this process's limits.
#[derive(Clone, Copy)]
pub struct FreeMemory {
    pub bytes: u64,
    limit: &'static str,
}

impl FreeMemory {
    /// Returns what is left, if that is less than `needed` bytes.
    pub fn short_of(needed: u64) -> Option<Self> {
        let limits = system_limits().into_iter().flatten().chain(process_limit(needed));
        limits.min_by_key(|free| free.bytes).filter(|free| free.bytes < needed)
    }
}

impl fmt::Display for FreeMemory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} leaves {}", self.limit, size_text(self.bytes))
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
    let machine =
        FreeMemory { bytes: system.available_memory() + system.free_swap(), limit: "the machine" };
    Some(groups.chain((system.total_memory() > 0).then_some(machine)).collect())
}

/// Returns what `ulimit` leaves of `needed` bytes. It counts address space, of which threads and the
/// allocator reserve far more than they use. So this asks for the bytes, and touches none.
#[cfg(unix)]
fn process_limit(needed: u64) -> Option<FreeMemory> {
    use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
    /// Large lists need their space in one piece.
    const MAX_BLOCK_BYTES: u64 = 30 << 20;
    /// The allocator keeps the space that it is asked for, so this much is held back for C libraries.
    const SPARED_BYTES: usize = 32 << 20;
    let limits = [(Resource::RLIMIT_AS, "`ulimit -v`"), (Resource::RLIMIT_DATA, "`ulimit -d`")];
    let limits =
        limits.into_iter().filter_map(|(resource, name)| Some((getrlimit(resource).ok()?.0, name)));
    let (_, limit) = limits.filter(|&(bytes, _)| bytes != RLIM_INFINITY).min()?;
    let _spared = memmap2::MmapMut::map_anon(SPARED_BYTES);
    let block_bytes = (needed / 4).clamp(1, MAX_BLOCK_BYTES);
    let reserve = |_| {
        let mut block = Vec::<u8>::new();
        block.try_reserve_exact(block_bytes as usize).ok().map(|()| std::hint::black_box(block))
    };
    let blocks: Vec<_> = (0..needed.div_ceil(block_bytes)).map_while(reserve).collect();
    Some(FreeMemory { bytes: blocks.len() as u64 * block_bytes, limit })
}

#[cfg(not(unix))]
fn process_limit(_needed: u64) -> Option<FreeMemory> {
    None
}

/// Words an amount of memory or of disk space.
pub(crate) fn size_text(bytes: u64) -> String {
    match bytes as f64 / 1e6 {
        megabytes @ ..1000.0 => format!("{megabytes:.0} MB"),
        megabytes => format!("{:.1} GB", megabytes / 1e3),
    }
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
