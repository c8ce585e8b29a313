//! Cuts a store's records, and parked rows, into smaller ones without loading them.

use super::Layout;
use super::journal::{Kind, next_body};
use crate::data::codec::{self, Malformed};
use crate::ops::cells::{self, array};
use crate::ops::keys;
use crate::ops::operator::OpError;
use crate::ops::spill::BucketWriter;

/// A row, or the name of one.
pub struct Item<'a> {
    /// As it stands in its record.
    pub bytes: &'a [u8],
    /// The row's position and time of arrival.
    pub words: &'a [u8],
    pub hash: u64,
}

pub struct Items<'a> {
    /// What any record made of them has to start with.
    lead: &'a [u8],
    pub items: Vec<Item<'a>>,
}

/// The names in a list of removals or marks.
pub(super) fn listed(list: &[u8], words_len: usize) -> impl Iterator<Item = Item<'_>> {
    list.chunks_exact(words_len + 8).map(move |bytes| Item {
        bytes,
        words: &bytes[..words_len],
        hash: u64::from_le_bytes(array(bytes, words_len)),
    })
}

impl<'a> Items<'a> {
    /// `record` starts with its tag.
    pub fn of_record(record: &'a [u8], layout: &Layout) -> Result<Self, Malformed> {
        let mut rest = record;
        let (_, kind): (u8, Kind) = codec::decode(&mut rest)?;
        let lead = &record[..record.len() - rest.len()];
        Ok(match kind {
            Kind::Rows { .. } => Self { lead, ..Self::of_rows(rest, layout)? },
            _ => Self { lead, items: listed(rest, 8 * layout.words()).collect() },
        })
    }

    pub fn of_rows(mut rest: &'a [u8], layout: &Layout) -> Result<Self, Malformed> {
        let (words_len, mut items) = (8 * layout.words(), Vec::new());
        while let from @ [_, ..] = rest {
            let body = next_body(&mut rest, words_len, &[])
                .ok_or_else(|| Malformed("a held row is cut short".into()))?;
            let (words, cells) = body.split_at(words_len);
            let hash = keys::hash(cells::split(cells).0);
            items.push(Item { bytes: &from[..from.len() - rest.len()], words, hash });
        }
        Ok(Self { lead: &[], items })
    }

    /// Writes one record for each part that has items.
    pub fn split(&self, part: impl Fn(&Item) -> usize, write: BucketWriter) -> Result<(), OpError> {
        let mut items: Vec<_> = self.items.iter().map(|item| (part(item), item.bytes)).collect();
        items.sort_by_key(|(part, _)| *part);
        let mut record = self.lead.to_vec();
        for same in items.chunk_by(|a, b| a.0 == b.0) {
            record.truncate(self.lead.len());
            same.iter().for_each(|(_, bytes)| record.extend_from_slice(bytes));
            write(same[0].0, &record)?;
        }
        Ok(())
    }

    pub fn split_by_bucket(&self, write: BucketWriter) -> Result<(), OpError> {
        self.split(|item| keys::bucket(item.hash), write)
    }
}
