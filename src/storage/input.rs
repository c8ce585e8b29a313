//! An open input file, and what the system can tell about it.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::Path;
use std::sync::OnceLock;
use std::time::{SystemTime, UNIX_EPOCH};

use same_file::Handle;

use super::bucket::download::Download;
use super::bucket::objects;
use super::location::Location;
use crate::error::Result;
use crate::format::Input;
use crate::protocol::{Identity, Stamp};

fn nanos(time: io::Result<SystemTime>) -> i64 {
    match time.map(|time| time.duration_since(UNIX_EPOCH)) {
        Ok(Ok(after)) => after.as_nanos().try_into().unwrap_or(i64::MAX),
        Ok(Err(before)) => -before.duration().as_nanos().try_into().unwrap_or(i64::MAX),
        Err(_) => 0,
    }
}

/// Device, inode and the time of the last change.
#[cfg(unix)]
fn numbers(metadata: &Metadata, _: impl FnOnce() -> io::Result<Handle>) -> (u64, u64, i64) {
    use std::os::unix::fs::MetadataExt;
    let changed =
        metadata.ctime().saturating_mul(1_000_000_000).saturating_add(metadata.ctime_nsec());
    (metadata.dev(), metadata.ino(), changed)
}

#[cfg(not(unix))]
use numbers_by_handle as numbers;

/// Windows numbers a file only once it is open. Without that, files that were made in one tick would
/// pass for one file.
#[cfg(any(test, not(unix)))]
fn numbers_by_handle(
    metadata: &Metadata,
    open: impl FnOnce() -> io::Result<Handle>,
) -> (u64, u64, i64) {
    use std::hash::{BuildHasher, BuildHasherDefault};
    let hasher = BuildHasherDefault::<twox_hash::XxHash3_64>::default();
    (0, open().map_or(0, |handle| hasher.hash_one(handle)), nanos(metadata.modified()))
}

fn stamp(metadata: &Metadata, open: impl FnOnce() -> io::Result<Handle>) -> Stamp {
    let (born, modified) = (nanos(metadata.created()), nanos(metadata.modified()));
    let (device, inode, changed) = numbers(metadata, open);
    Stamp { identity: Identity { device, inode, born }, size: metadata.len(), modified, changed }
}

/// `metadata` is that of `path`.
pub fn stamp_of(path: &Path, metadata: &Metadata) -> Stamp {
    stamp(metadata, || Handle::from_path(path))
}

pub fn stamp_of_open(file: &File) -> io::Result<Stamp> {
    Ok(stamp(&file.metadata()?, || Handle::from_file(file.try_clone()?)))
}

/// Follows links. Gives `None` if nothing can be found there.
pub fn stamp_at(path: &Path) -> Option<Stamp> {
    path.metadata().ok().map(|metadata| stamp_of(path, &metadata))
}

/// Like [`stamp_at`], for any location. A bucket that does not answer is not taken to be empty.
pub fn look_at(location: &Location) -> Result<Option<Stamp>> {
    match location {
        Location::Disk(path) => Ok(stamp_at(path)),
        Location::Bucket(url) => Ok(objects::head(url)?.map(|object| object.stamp())),
    }
}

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

pub enum InputFile {
    File(File),
    Object(Download),
}

impl InputFile {
    pub fn open(location: &Location) -> io::Result<Self> {
        match location {
            Location::Disk(path) => Self::open_path(path),
            Location::Bucket(url) => Download::open(url).map(Self::Object),
        }
    }

    /// `-` is standard input. That, like any pipe, is copied to a temporary file first, since a file
    /// is proven before it is read.
    pub fn open_path(path: &Path) -> io::Result<Self> {
        if path == Path::new("-") {
            super::pipe::widen(io::stdin());
            return Self::spool(io::stdin().lock());
        }
        let file = File::open(path)?;
        if file.metadata()?.is_file() { Ok(Self::File(file)) } else { Self::spool(file) }
    }

    fn spool(mut pipe: impl Read) -> io::Result<Self> {
        let mut file = tempfile::tempfile()?;
        io::copy(&mut pipe, &mut file)?;
        Ok(Self::File(file))
    }

    pub fn stamp(&self) -> io::Result<Stamp> {
        match self {
            Self::File(file) => stamp_of_open(file),
            Self::Object(download) => download.stamp(),
        }
    }

    /// Reads the whole file, in order.
    pub fn into_reader(self) -> Box<dyn Read> {
        match self {
            Self::File(file) => Box::new(file),
            Self::Object(download) => Box::new(download.into_reader()),
        }
    }

    /// Whether any process has the file open for writing, where the system can tell.
    ///
    /// Linux refuses a read lease on such a file. Only its owner may ask, and a network file system
    /// refuses for reasons of its own.
    #[cfg(target_os = "linux")]
    pub fn has_writer(&self) -> Option<bool> {
        use std::os::fd::AsRawFd;
        const F_SETSIG: i32 = 10;
        const NETWORK_MAGICS: [u32; 4] = [0x6969, 0x517b, 0xff53_4d42, 0xfe53_4d42];
        let Self::File(file) = self else { return Some(false) };
        let descriptor = file.as_raw_fd();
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

    #[cfg(not(target_os = "linux"))]
    pub fn has_writer(&self) -> Option<bool> {
        None
    }
}

impl Input for InputFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        match self {
            Self::File(file) => super::disk::read_some_at(file, buffer, offset),
            Self::Object(download) => download.read_at(buffer, offset),
        }
    }
}

/// A file that is opened only if it is read after all.
pub struct Reopening(Location, OnceLock<InputFile>);

impl Reopening {
    pub fn new(location: &Location) -> Self {
        Self(location.clone(), OnceLock::new())
    }
}

impl Input for Reopening {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let file = match self.1.get() {
            Some(file) => file,
            None => InputFile::open(&self.0).map(|file| self.1.get_or_init(|| file))?,
        };
        file.read_at(buffer, offset)
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_handle_tells_twins_apart_and_follows_a_rename() {
        let folder = tempfile::tempdir().unwrap();
        let [a, b, c] = ["a", "b", "c"].map(|name| folder.path().join(name));
        let number = |path: &Path| {
            numbers_by_handle(&path.metadata().unwrap(), || Handle::from_path(path)).1
        };
        [&a, &b].iter().for_each(|path| std::fs::write(path, "").unwrap());
        let before = number(&a);
        std::fs::rename(a, &c).unwrap();
        assert!(number(&b) != before && number(&c) == before);
    }

    #[test]
    fn a_writer_is_seen_while_it_has_the_file_open() {
        let writer = tempfile::NamedTempFile::new().unwrap();
        let input = InputFile::open_path(writer.path()).unwrap();
        assert_eq!(input.has_writer(), Some(true));
        let _path = writer.into_temp_path();
        assert_eq!(input.has_writer(), Some(false));
    }
}
