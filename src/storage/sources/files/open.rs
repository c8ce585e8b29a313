//! An open file on a disk. The descriptor keeps to the file that was opened, so a rename or a
//! removal cannot change what is read.

use std::fs::File;
use std::io;

use crate::protocol::Stamp;
use crate::storage::sources::interface::InputFile;
use crate::storage::stamp::stamp_of_open;

/// How many inputs may stay open ahead of their turn: an eighth of what the process may have open.
pub fn spare_descriptors() -> usize {
    const MOST: usize = 128;
    #[cfg(target_os = "linux")]
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    // macOS allows 256 by default, and Windows far more.
    #[cfg(not(target_os = "linux"))]
    let limit = Some(256_u64);
    limit.map_or(MOST, |limit| MOST.min(limit as usize / 8))
}

impl InputFile for File {
    fn stamp(&self) -> io::Result<Stamp> {
        stamp_of_open(self)
    }

    /// Linux refuses a read lease on such a file. Only its owner may ask, and a network file system
    /// refuses for reasons of its own.
    #[cfg(target_os = "linux")]
    fn has_writer(&self) -> Option<bool> {
        use std::os::fd::AsRawFd;
        const F_SETSIG: i32 = 10;
        const NETWORK_MAGICS: [u32; 4] = [0x6969, 0x517b, 0xff53_4d42, 0xfe53_4d42];
        let descriptor = self.as_raw_fd();
        // SAFETY: the descriptor is open, and these commands take an integer and touch no memory.
        let control = |command, value: i32| unsafe { libc::fcntl(descriptor, command, value) } == 0;
        // A writer that comes while the lease is held raises a signal, by default a fatal one.
        if !control(F_SETSIG, libc::SIGURG) {
            return None;
        }
        if control(libc::F_SETLEASE, libc::F_RDLCK) {
            control(libc::F_SETLEASE, libc::F_UNLCK);
            return Some(false);
        }
        let is_refused = io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock;
        // SAFETY: all zeros is a valid `statfs`, and the call writes only to it.
        let kind = unsafe {
            let mut about: libc::statfs = std::mem::zeroed();
            libc::fstatfs(descriptor, &raw mut about);
            about.f_type as u32
        };
        (is_refused && !NETWORK_MAGICS.contains(&kind)).then_some(true)
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_writer_is_seen_while_it_has_the_file_open() {
        let writer = tempfile::NamedTempFile::new().unwrap();
        let input = File::open(writer.path()).unwrap();
        assert_eq!(input.has_writer(), Some(true));
        let _path = writer.into_temp_path();
        assert_eq!(input.has_writer(), Some(false));
    }
}
