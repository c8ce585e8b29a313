//! Every change to the disk goes through here, one step at a time, so that tests can fail any step
//! and track what has been synced.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crate::error::{Error, IoContext, Result};
use crate::format::Input;

#[cfg(test)]
pub mod observer;
mod step;

pub use step::DiskStep;

#[cfg_attr(test, track_caller)]
pub(super) fn step<T>(
    step: DiskStep,
    path: &Path,
    act: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    #[cfg(test)]
    return observer::observe(step, path, act);
    #[cfg(not(test))]
    {
        let _ = (step, path);
        act()
    }
}

/// A file that is written at its end.
pub struct Writer {
    file: File,
    path: PathBuf,
    len: u64,
    /// The system has been asked to write the bytes before this offset to the disk.
    written_back: u64,
}

impl Writer {
    /// Opens or creates a file, and cuts off whatever follows its first `len` bytes.
    pub fn at(path: &Path, len: u64) -> Result<Self> {
        Self::open(path, len, true)
    }

    /// Opens or creates a file, to write over whatever follows its first `len` bytes.
    pub fn over(path: &Path, len: u64) -> Result<Self> {
        Self::open(path, len, false)
    }

    fn open(path: &Path, len: u64, cuts: bool) -> Result<Self> {
        let open = || {
            let mut file =
                OpenOptions::new().write(true).create(len == 0).truncate(false).open(path)?;
            match file.metadata()?.len() {
                found if found < len => {
                    return Err(io::Error::new(ErrorKind::NotFound, "part of it has gone"));
                }
                found if found > len && cuts => file.set_len(len)?,
                _ => {}
            }
            file.seek(SeekFrom::Start(len))?;
            Ok(file)
        };
        let file = step(DiskStep::Create, path, open).context("write", path)?;
        Ok(Self { file, path: path.to_owned(), len, written_back: len })
    }

    pub fn offset(&self) -> u64 {
        self.len
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_all(bytes).context("write", &self.path)
    }

    /// Starts to write a large file to the disk while it grows, so that its sync has little left to do.
    pub fn write_back(&mut self) {
        const STEP: u64 = 8 << 20;
        if self.len - self.written_back >= STEP {
            #[cfg(target_os = "linux")]
            {
                use std::os::fd::AsRawFd;
                let (from, len) = (self.written_back as _, (self.len - self.written_back) as _);
                // SAFETY: the call touches no memory, and the file is open. The sync reports any failure.
                unsafe {
                    libc::sync_file_range(
                        self.file.as_raw_fd(),
                        from,
                        len,
                        libc::SYNC_FILE_RANGE_WRITE,
                    )
                };
            }
            self.written_back = self.len;
        }
    }

    /// Gives the file the permissions of the one that it is to replace, if there is one, and its owner
    /// and group as far as this user may.
    pub fn copy_access(&self, original: &Path) -> Result<()> {
        let Ok(original) = original.metadata() else { return Ok(()) };
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            let (owner, group) = (Some(original.uid()), Some(original.gid()));
            _ = fchown(&self.file, owner, group).or_else(|_| fchown(&self.file, None, group));
        }
        if self.file.metadata().is_ok_and(|own| own.permissions() == original.permissions()) {
            return Ok(());
        }
        self.file.set_permissions(original.permissions()).context("write", &self.path)
    }

    pub fn set_modified(&self, time: std::time::SystemTime) -> Result<()> {
        self.file.set_modified(time).context("write", &self.path)
    }

    #[cfg_attr(test, track_caller)]
    pub fn sync(&self) -> Result<()> {
        step(DiskStep::SyncFile, &self.path, || self.file.sync_data()).context("sync", &self.path)
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = step(DiskStep::Write, &self.path, || self.file.write(bytes))?;
        self.len += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes a whole file and syncs it, but not its folder.
pub fn write_synced(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut writer = Writer::at(path, 0)?;
    writer.append(bytes)?;
    writer.sync()
}

/// Puts `bytes` in the place of a file, whole or not at all, and durably.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let temporary = path.with_added_extension("new");
    write_synced(&temporary, bytes)?;
    rename(&temporary, path)?;
    sync_folder(parent(path))
}

/// Makes the names in a folder durable. A rename is atomic, so a sync of either of its folders will
/// do.
#[cfg_attr(test, track_caller)]
pub fn sync_folder(path: &Path) -> Result<()> {
    // Only Unix can open a folder, and only one that it may list. Some network file systems have
    // nothing to sync.
    let sync = || match cfg!(unix).then(|| File::open(path).map(|folder| folder.sync_all())) {
        Some(Err(error)) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
        Some(Ok(Err(error)))
            if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) =>
        {
            Ok(())
        }
        result => result.map_or(Ok(()), Result::flatten),
    };
    step(DiskStep::SyncFolder, path, sync).context("sync", path)
}

/// Passes over the folders that someone has removed.
#[cfg_attr(test, track_caller)]
pub fn sync_folders(folders: BTreeSet<PathBuf>) -> Result<()> {
    for folder in folders {
        match sync_folder(&folder) {
            Err(error) if is_not_found(&error) => {}
            synced => synced?,
        }
    }
    Ok(())
}

pub fn is_not_found(error: &Error) -> bool {
    matches!(error, Error::Io { source, .. } if source.kind() == ErrorKind::NotFound)
}

pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Creates a folder and those above it, durably. Returns the ones that were new, outermost first.
pub fn create_folders(path: &Path) -> Result<Vec<PathBuf>> {
    let is_missing = |folder: &&Path| !folder.as_os_str().is_empty() && !folder.is_dir();
    let mut created: Vec<PathBuf> =
        path.ancestors().take_while(is_missing).map(Path::to_owned).collect();
    created.reverse();
    // Nothing is put in a folder before its name is durable. So an empty one may be the last thing
    // that a dying process made.
    let is_empty = |folder: &&Path| folder.read_dir().is_ok_and(|mut names| names.next().is_none());
    let suspect = path.ancestors().nth(created.len()).filter(is_empty);
    for folder in suspect.into_iter().chain(created.iter().map(PathBuf::as_path)) {
        match step(DiskStep::Create, folder, || fs::create_dir(folder)) {
            Err(_) if folder.is_dir() => {}
            result => result.context("create the folder", folder)?,
        }
        sync_folder(parent(folder))?;
    }
    Ok(created)
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    step(DiskStep::Rename, to, || fs::rename(from, to)).context("write", to)
}

/// Fails with `AlreadyExists` rather than replace a file.
pub fn rename_if_free(from: &Path, to: &Path) -> io::Result<()> {
    step(DiskStep::Rename, to, || {
        let mut file = tempfile::TempPath::try_from_path(from)?;
        file.disable_cleanup(true);
        match file.persist_noclobber(to).map_err(|failure| failure.error) {
            // Where a rename cannot refuse to replace, as on NFS, `tempfile` makes a hard link. Linux
            // forbids one to another user's file, and some file systems have none. A look just before
            // a plain rename is then the best that can be done, as it is for `mv -n`.
            Err(error)
                if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::Unsupported) =>
            {
                match missing_is_none(to.symlink_metadata())? {
                    Some(_) => Err(ErrorKind::AlreadyExists.into()),
                    None => fs::rename(from, to),
                }
            }
            renamed => renamed,
        }
    })
}

/// A file that is already gone is no error.
pub fn remove(path: &Path) -> Result<()> {
    missing_is_none(step(DiskStep::Remove, path, || fs::remove_file(path)))
        .map(drop)
        .context("remove", path)
}

/// Leaves a folder that is not empty.
pub fn remove_folder_if_empty(path: &Path) {
    _ = step(DiskStep::Remove, path, || fs::remove_dir(path));
}

pub fn missing_is_none<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}

/// A file's length, if it exists.
pub fn len(path: &Path) -> Result<Option<u64>> {
    Ok(missing_is_none(fs::metadata(path)).context("read", path)?.map(|metadata| metadata.len()))
}

pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    missing_is_none(fs::read(path)).context("read", path)
}

/// Several threads may read one file at once.
fn read_some_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_at(file, buffer, offset);
    #[cfg(windows)]
    return std::os::windows::fs::FileExt::seek_read(file, buffer, offset);
}

impl Input for File {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        read_some_at(self, buffer, offset)
    }
}

/// Fills all of `buffer`.
pub fn read_at(input: &(impl Input + ?Sized), buffer: &mut [u8], offset: u64) -> io::Result<()> {
    let mut filled = 0;
    while filled < buffer.len() {
        match input.read_at(&mut buffer[filled..], offset + filled as u64)? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            read => filled += read,
        }
    }
    Ok(())
}

/// The names in a folder that are text, each with whether it is a folder. A missing folder has none.
pub fn list(folder: &Path) -> Result<Vec<(String, bool)>> {
    let mut names = Vec::new();
    for entry in
        missing_is_none(fs::read_dir(folder)).context("read", folder)?.into_iter().flatten()
    {
        let entry = entry.context("read", folder)?;
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
        names.extend(entry.file_name().into_string().ok().map(|name| (name, is_folder)));
    }
    Ok(names)
}

/// The path with every link resolved, as far as it exists.
pub fn resolved(path: &Path) -> PathBuf {
    let absolute =
        std::path::absolute(Path::new(".").join(path)).unwrap_or_else(|_| path.to_owned());
    let Some((mut resolved, rest)) = absolute
        .ancestors()
        .find_map(|start| start.canonicalize().ok().zip(absolute.strip_prefix(start).ok()))
    else {
        return absolute;
    };
    for name in rest {
        if name == ".." {
            resolved.pop();
        } else {
            resolved.push(name);
        }
    }
    resolved
}
