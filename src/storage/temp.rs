//! Temporary files for spilled state and downloads. They have no name, so the system frees them
//! however the process ends.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;

use super::disk;
use crate::error::Error;
use crate::ops::shared::spill::{Disk, TempFile};

#[derive(Clone)]
pub struct TempFolder(pub PathBuf);

impl TempFolder {
    fn explain(&self, source: io::Error) -> io::Error {
        io::Error::other(Error::Spill { folder: self.0.clone(), source })
    }
}

impl Disk for TempFolder {
    fn create(&self) -> io::Result<Box<dyn TempFile>> {
        let file = tempfile::tempfile_in(&self.0).map_err(|error| self.explain(error))?;
        Ok(Box::new(UnnamedFile { file, len: 0, folder: self.clone() }))
    }
}

struct UnnamedFile {
    file: File,
    len: u64,
    folder: TempFolder,
}

impl TempFile for UnnamedFile {
    fn append(&mut self, bytes: &[u8]) -> io::Result<Range<u64>> {
        // On Windows, a read moves the position.
        let written =
            self.file.seek(SeekFrom::Start(self.len)).and_then(|_| self.file.write_all(bytes));
        written.map_err(|error| self.folder.explain(error))?;
        self.len += bytes.len() as u64;
        Ok(self.len - bytes.len() as u64..self.len)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        disk::read_at(&self.file, buffer, offset).map_err(|error| self.folder.explain(error))
    }
}
