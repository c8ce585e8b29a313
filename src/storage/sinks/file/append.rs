//! Adds committed rows to the end of a file, once, however often that is tried. A reader may take the
//! file at any time, and someone else may write to it.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use crate::error::{IoContext, Result};
use crate::protocol::Identity;
use crate::storage::disk::{self, Writer};
use crate::storage::stamp::stamp_at;

pub struct Append<'a> {
    pub staged: &'a Path,
    pub target: &'a Path,
    /// The file that was there when the rows were committed, and its length then.
    pub file: Identity,
    pub offset: u64,
    pub preamble: &'a [u8],
}

impl Append<'_> {
    /// Writes all the rows, over whatever an earlier try left of them: after a failed sync, bytes
    /// that can be read back may still not be on the disk.
    pub fn carry_out(&self) -> Result<()> {
        let start = self.start().context("read", self.target)?;
        let mut writer = Writer::over(self.target, start)?;
        let mut bytes = self.bytes_at(start).context("read", self.staged)?;
        io::copy(&mut bytes, &mut writer).context("write", self.target)?;
        writer.sync()?;
        if start == 0 {
            disk::sync_folder(disk::parent(self.target))?;
        }
        disk::remove(self.staged)
    }

    /// The rows start at the offset; at 0, if a reader has taken the file; or after what someone else has written.
    fn start(&self) -> io::Result<u64> {
        let Some(found) = stamp_at(self.target) else { return Ok(0) };
        let is_same_file = found.identity.may_be(&self.file);
        for start in if is_same_file { [self.offset, 0] } else { [0, self.offset] } {
            if start == found.size || start < found.size && self.was_begun_at(start)? {
                return Ok(start);
            }
        }
        Ok(found.size)
    }

    /// Whether all from `start` on is as it would be written, or the zeros that a power cut leaves.
    fn was_begun_at(&self, start: u64) -> io::Result<bool> {
        let mut file = File::open(self.target)?;
        file.seek(SeekFrom::Start(start))?;
        let mut expected = self.bytes_at(start)?.bytes();
        for found in BufReader::new(file).bytes() {
            let found = found?;
            if expected.next().transpose()?.is_none_or(|byte| found != byte && found != 0) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn bytes_at(&self, start: u64) -> io::Result<BufReader<impl Read>> {
        let lead = if start == 0 { self.preamble } else { &[] };
        Ok(BufReader::with_capacity(1 << 16, lead.chain(File::open(self.staged)?)))
    }
}
