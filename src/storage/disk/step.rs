//! The kinds of change to a disk, which tests can watch and fail one by one.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiskStep {
    Create,
    Write,
    SyncFile,
    SyncFolder,
    Rename,
    Remove,
}
