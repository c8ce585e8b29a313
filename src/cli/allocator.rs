//! Tunes mimalloc, the allocator of the binary and of the Python module.

use mimalloc::sys;

/// Returns freed memory to the system at once. That costs time, but the tens of megabytes that
/// mimalloc keeps for reuse would break a small budget.
///
/// # Safety
///
/// No other thread may be running, since mimalloc reads its options without a lock.
pub unsafe fn keep_nothing_freed() {
    // SAFETY: this stores a number, and the caller promises that no other thread reads it.
    unsafe { sys::mi_option_set(sys::mi_option_purge_delay, 0) };
}
