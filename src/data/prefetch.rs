//! Software prefetching, which hides the cache misses of hash table lookups. A prefetch is only a
//! hint: it changes no result, and does nothing on a processor other than x86-64 or AArch64.

/// A loop prefetches this many rows ahead of the row that it works on.
pub const LOOKAHEAD: usize = 48;

/// Starts loading `slice[index]` into the second-level cache, which can wait for many more lines at
/// once than the first. The index may be out of bounds.
#[inline(always)]
pub fn prefetch<T>(slice: &[T], index: usize) {
    let address = slice.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE, and a prefetch is a hint that never faults, at any address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch is a hint that never faults, at any address, and changes no register.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_index_is_harmless() {
        let values = [7u64];
        [0, 1, usize::MAX].into_iter().for_each(|index| super::prefetch(&values, index));
        assert_eq!(values, [7]);
    }
}
