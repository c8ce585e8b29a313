//! Pages of long lists. A page is bounded in bytes as well as in items, and says where the next one
//! starts.

use crate::error::{Error, Result};

/// A page ends once its items take this much, so that very long rows come a few at a time.
const MOST_BYTES: usize = 1 << 20;

/// Says which part of a list is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Page {
    /// The first page starts at 0, and any other at the `next` of the page before it.
    pub from: u64,
    /// The page has at most this many items.
    pub limit: usize,
}

/// Picks one page out of items that are offered in order.
pub(super) struct PageCollector<T> {
    page: Page,
    pub items: Vec<T>,
    bytes: usize,
    offered: u64,
}

impl<T> PageCollector<T> {
    pub fn new(page: Page) -> Self {
        Self { page, items: Vec::new(), bytes: 0, offered: 0 }
    }

    /// Counts an item of about this size, and makes it only if it is on the page.
    pub fn offer(&mut self, bytes: usize, make: impl FnOnce() -> T) {
        let has_room = self.items.len() < self.page.limit && self.bytes < MOST_BYTES;
        if self.offered >= self.page.from && has_room {
            self.items.push(make());
            self.bytes += bytes;
        }
        self.offered += 1;
    }

    /// Gives the start of the next page, once an item of that page has been offered.
    pub fn next(&self) -> Option<u64> {
        Some(self.page.from + self.items.len() as u64).filter(|&next| self.offered > next)
    }

    /// Gives how many more items it takes at most to fill the page and to tell whether another follows.
    pub fn wanted(&self) -> usize {
        let end = self.page.from.saturating_add(self.page.limit as u64);
        end.saturating_add(1).saturating_sub(self.offered) as usize
    }
}

/// Finds text in any letter case. An empty search finds everything.
pub(super) struct TextSearch(regex::bytes::Regex);

impl TextSearch {
    pub fn new(text: &str) -> Result<Self> {
        let built =
            regex::bytes::RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build();
        built.map(Self).map_err(|_| Error::Usage("the search is too long".into()))
    }

    pub fn finds(&self, text: impl AsRef<[u8]>) -> bool {
        self.0.is_match(text.as_ref())
    }
}
