//! Tunes standard input and output where they are pipes. A failure to do so costs only speed.

/// A pipe holds 64 KiB unless asked, which makes its two ends take turns all the time.
#[cfg(target_os = "linux")]
pub fn widen(pipe: impl std::os::fd::AsFd) {
    // The descriptor may be no pipe, or the user may be past their allowance.
    _ = rustix::pipe::fcntl_setpipe_size(pipe, 1 << 20);
}

#[cfg(not(target_os = "linux"))]
pub fn widen<T>(_: T) {}
