//! Asks the system, once, how much memory this process may use. The default budget follows from that.

use std::sync::LazyLock;

use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

/// A system that does not tell is taken to have this much.
const ASSUMED: usize = 2 << 30;

/// The machine's memory, or the limit of this process's container or service.
pub fn available() -> usize {
    static BYTES: LazyLock<Option<usize>> = LazyLock::new(ask);
    BYTES.unwrap_or(ASSUMED)
}

fn ask() -> Option<usize> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let nothing = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, nothing);
    let limits = system.process(pid).and_then(|process| process.cgroup_limits());
    let bytes = limits.map_or(system.total_memory(), |limits| limits.total_memory);
    usize::try_from(bytes).ok().filter(|&bytes| bytes > 0)
}
