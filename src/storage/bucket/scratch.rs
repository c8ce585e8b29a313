//! This process's folder in `TMPDIR`, for what is on its way to or from a bucket. Its lock also tells
//! other processes on the machine whether this one lives.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, OnceLock};
use std::time::Duration;

use crate::error::{IoContext, Result};
use crate::storage::{disk, locked, random};

const PREFIX: &str = "joinflow-scratch-";
/// The emptied folder of a dead process stays until it is this old, as proof of that death.
const PROOF_KEPT: Duration = Duration::from_secs(24 * 3600);

/// No other process, on any machine, has this number.
pub static PROCESS: LazyLock<u64> = LazyLock::new(random);
/// How many [`Scratch`]es have a folder, and the lock while there are any.
static USERS: Mutex<(usize, Option<File>)> = Mutex::new((0, None));

fn root(process: u64) -> PathBuf {
    std::env::temp_dir().join(format!("{PREFIX}{process:016x}"))
}

/// Gives `None` if that process is not known on this machine.
pub fn is_alive(process: u64) -> Option<bool> {
    let lock = File::open(root(process).join("lock")).ok()?;
    Some(matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// A subfolder of this process's folder. It is made when first needed, and removed when dropped.
#[derive(Debug, Default)]
pub struct Scratch(OnceLock<PathBuf>);

impl Scratch {
    pub fn folder(&self) -> Result<&Path> {
        let (mut users, root) = (locked(&USERS), root(*PROCESS));
        if let Some(folder) = self.0.get() {
            return Ok(folder);
        }
        if users.1.is_none() {
            remove_abandoned_folders();
            users.1 = Some(create(&root).context("create the folder", &root)?);
        }
        let folder = root.join("data").join(format!("{:016x}", random()));
        fs::create_dir(&folder).context("create the folder", &folder)?;
        users.0 += 1;
        Ok(self.0.get_or_init(|| folder))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let Some(folder) = self.0.take() else { return };
        let mut users = locked(&USERS);
        users.0 -= 1;
        _ = fs::remove_dir_all(if users.0 == 0 { root(*PROCESS) } else { folder });
        users.1 = users.1.take().filter(|_| users.0 > 0);
    }
}

fn create(root: &Path) -> io::Result<File> {
    let builder = &mut DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(builder, 0o700);
    builder.create(root)?;
    let lock = File::create(root.join("lock"))?;
    lock.lock()?;
    builder.create(root.join("data")).map(|()| lock)
}

fn remove_abandoned_folders() {
    let temporary = std::env::temp_dir();
    let names = disk::list(&temporary).unwrap_or_default().into_iter();
    for (name, _) in names.filter(|(name, is_folder)| *is_folder && name.starts_with(PREFIX)) {
        let root = temporary.join(name);
        // Holding the lock keeps a process that is just starting from making its `data`.
        if let Ok(lock) = File::open(root.join("lock"))
            && lock.try_lock_shared().is_ok()
        {
            let age = lock.metadata().and_then(|about| about.modified()).map(|time| time.elapsed());
            let is_old = matches!(age, Ok(Ok(age)) if age > PROOF_KEPT);
            _ = fs::remove_dir_all(if is_old { root } else { root.join("data") });
        }
    }
}
