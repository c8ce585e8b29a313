//! Rows that are kept only in their node's log, until they are first needed.
//!
//! A join must keep a left row that has found its partners, but reads it again only if its key's right
//! rows change. Many jobs never get there. So such rows go straight to the log, and take no memory.
//! When the operator asks for them, its stage loads them all, and from then on they stay in memory.

use super::{Layout, columnar};
use crate::data::Micros;
use crate::ops::shared::keys::Keyed;

pub struct LoggedRows {
    tag: u8,
    layout: Layout,
    /// The stage has a log for new rows, and has not had to load any.
    is_open: bool,
    is_wanted: bool,
    rows: usize,
    bytes: usize,
    /// These records have not been written yet, and each ends at its entry of `ends`.
    unwritten: Vec<u8>,
    ends: Vec<usize>,
}

impl LoggedRows {
    /// The records get this tag.
    pub fn new(tag: u8, layout: Layout) -> Self {
        let (unwritten, ends) = Default::default();
        Self { tag, layout, is_open: false, is_wanted: false, rows: 0, bytes: 0, unwritten, ends }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Returns false if the caller has to store the rows itself.
    pub fn add(&mut self, all: &Keyed, rows: &[u32], now: Micros) -> bool {
        if self.is_open && !rows.is_empty() {
            let start = self.unwritten.len();
            columnar::write(&mut self.unwritten, (self.tag, &self.layout), (all, rows), now);
            self.ends.push(self.unwritten.len());
            self.rows += rows.len();
            self.bytes += self.unwritten.len() - start;
        }
        self.is_open
    }

    /// Asks for the rows to be loaded before the operator's next step. Returns false if there are none.
    pub fn ask(&mut self) -> bool {
        self.is_wanted = self.rows > 0;
        self.is_wanted
    }
}

/// The stage calls these.
impl LoggedRows {
    pub fn open(&mut self) {
        self.is_open = true;
    }

    pub fn is_wanted(&self) -> bool {
        self.is_wanted
    }

    /// Says whether a record has such rows.
    pub fn owns(&self, record: &[u8]) -> bool {
        self.rows_in(record).is_some()
    }

    fn rows_in(&self, record: &[u8]) -> Option<usize> {
        record.strip_prefix(&[self.tag]).and_then(columnar::rows_in)
    }

    /// Counts a record of an earlier run in place of restoring it. Returns false for any other record.
    pub fn leave_in_log(&mut self, record: &[u8]) -> bool {
        let Some(rows) = self.rows_in(record) else { return false };
        (self.rows, self.bytes) = (self.rows + rows, self.bytes + record.len());
        true
    }

    /// Hands over the records that were added since the last call.
    pub fn write<E>(&mut self, mut write: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        let mut start = 0;
        for end in self.ends.drain(..) {
            write(&self.unwritten[std::mem::replace(&mut start, end)..end])?;
        }
        self.unwritten.clear();
        Ok(())
    }

    /// Notes that the operator now has all the rows.
    pub fn close(&mut self) {
        *self = Self::new(self.tag, self.layout.clone());
    }
}
