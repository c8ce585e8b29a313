//! Caches the groups of a few short keys by their raw cells. Rows with those keys need not be
//! trimmed, packed, hashed and looked up.

use super::groups::Groups;
use crate::data::{Column, Text, take_positions};
use crate::ops::operator::OpError;
use crate::ops::shared::cells::{array, short_mask};
use crate::ops::stateless::project::Unkeyed;

/// A smaller batch would not repay the effort.
const MIN_ROWS: usize = 64;
/// The cache is not used once there are more groups than this.
const MAX_KEYS: usize = 4096;
/// The table is sparse, so that a search seldom probes a second slot.
const SLOTS: usize = 8 * MAX_KEYS;

/// A signature has a key's cells side by side, each in the width of its column. Equal signatures
/// mean equal keys.
type Signature = u128;

#[derive(Clone, Copy)]
struct Entry {
    signature: Signature,
    group: u32,
    /// One of the group's rows has a position that starts with this word. A row with a larger word
    /// cannot be the group's earliest.
    position: u64,
}

/// Empty slots point to this entry. No position is larger than its own, so every row misses on it.
const ABSENT: Entry = Entry { signature: 0, group: 0, position: u64::MAX };

#[derive(Default)]
pub struct GroupCache {
    /// Each key column takes this many bytes in a signature.
    widths: Vec<usize>,
    /// An open-addressed table of indexes into `entries`.
    slots: Vec<u16>,
    entries: Vec<Entry>,
}

impl GroupCache {
    /// Returns each row's group, or `None` if the keys are too long or too many for the cache.
    pub fn assign(
        &mut self,
        rows: &Unkeyed,
        groups: &mut Groups,
    ) -> Result<Option<Vec<u32>>, OpError> {
        if rows.batch.rows < MIN_ROWS
            || groups.live() > MAX_KEYS
            || self.fit(&rows.key_columns).is_none()
        {
            return Ok(None);
        }
        let signatures = self.signatures(&rows.key_columns, rows.batch.rows);
        let positions = &rows.batch.positions[0][..];
        let (mut numbers, missed) = self.lookup(&signatures, positions);
        if !missed.is_empty() {
            let taken = take_positions(&rows.batch.positions, &missed);
            let found = groups.assign(&rows.keys_of(&missed), &taken, 0)?;
            for (row, group) in missed.into_iter().map(|row| row as usize).zip(found) {
                numbers[row] = group;
                self.note(Entry { signature: signatures[row], group, position: positions[row] });
            }
        }
        Ok(Some(numbers))
    }

    /// Widens the columns to fit these cells, if a signature has the room. Widening empties the
    /// cache.
    fn fit(&mut self, columns: &[Column]) -> Option<()> {
        let known = self.widths.iter().copied().chain(std::iter::repeat(0));
        let wider = |(column, known): (_, usize)| Some(known.max(width(column)?));
        let widths: Vec<usize> = columns.iter().zip(known).map(wider).collect::<Option<_>>()?;
        if widths.iter().sum::<usize>() > size_of::<Signature>() {
            return None;
        }
        if widths != self.widths || self.slots.is_empty() {
            *self = Self { widths, slots: vec![0; SLOTS], entries: vec![ABSENT] };
        }
        Some(())
    }

    fn signatures(&self, columns: &[Column], rows: usize) -> Vec<Signature> {
        let mut signatures = Vec::new();
        for (column, &width) in columns.iter().zip(&self.widths) {
            let number = |value: Option<u64>| value.map_or(0, |it| Signature::from(it) << 8 | 1);
            match column {
                Column::Text(text) => append(&mut signatures, width, text_cells(text)),
                Column::Integer(values) => {
                    let cells = values.iter().map(|value| number(value.map(|it| it as u64)));
                    append(&mut signatures, width, cells);
                }
                Column::Date(values) => {
                    let days = values.iter().map(|date| date.map(|it| u64::from(it.0 as u32)));
                    append(&mut signatures, width, days.map(number));
                }
                _ => unreachable!("no other column has a width"),
            }
        }
        signatures.resize(rows, 0);
        signatures
    }

    /// Returns each row's group, and the rows that missed: their key is not cached, or they may be
    /// their group's earliest.
    fn lookup(&self, signatures: &[Signature], positions: &[u64]) -> (Vec<u32>, Vec<u32>) {
        let (mut groups, mut missed) = (vec![0; signatures.len()], Vec::new());
        let (slots, entries) = (&self.slots[..SLOTS], &self.entries[..]);
        let rows = signatures.iter().zip(positions).zip(&mut groups);
        for (row, ((&signature, &position), group)) in rows.enumerate() {
            let entry = search(slots, entries, signature).1;
            *group = entry.group;
            if position <= entry.position {
                std::hint::cold_path();
                missed.push(row as u32);
            }
        }
        (groups, missed)
    }

    fn note(&mut self, entry: Entry) {
        let slot = search(&self.slots, &self.entries, entry.signature).0;
        match usize::from(self.slots[slot]) {
            0 if self.entries.len() > MAX_KEYS => {}
            0 => {
                self.slots[slot] = self.entries.len() as u16;
                self.entries.push(entry);
            }
            known => {
                self.entries[known].position = self.entries[known].position.min(entry.position)
            }
        }
    }
}

/// Returns the slot where a signature is or would go, and that slot's entry.
#[inline(always)]
fn search<'a>(slots: &[u16], entries: &'a [Entry], signature: Signature) -> (usize, &'a Entry) {
    let low = (signature as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let high = ((signature >> 64) as u64).wrapping_mul(0xc2b2_ae3d_27d4_eb4f);
    let mut slot = (low.wrapping_add(high) >> (64 - SLOTS.ilog2())) as usize;
    loop {
        let entry = &entries[usize::from(slots[slot])];
        if entry.signature == signature || slots[slot] == 0 {
            return (slot, entry);
        }
        slot = (slot + 1) % SLOTS;
    }
}

/// A cell takes one extra byte, which has a text's length or tells a number from null.
fn width(column: &Column) -> Option<usize> {
    match column {
        Column::Text(text) => text.spans().iter().map(|span| 1 + span.len() as u32).max(),
        Column::Integer(_) => Some(1 + i64::BITS / 8),
        Column::Date(_) => Some(1 + i32::BITS / 8),
        _ => None,
    }
    .map(|width| width as usize)
}

fn text_cells(text: &Text) -> impl Iterator<Item = Signature> {
    let padded = text.block().padded();
    text.spans().iter().map(move |span| {
        let bytes = Signature::from_le_bytes(array(padded, span.start()));
        let len_or_null = span.len() + usize::from(!span.is_null());
        (bytes << 8 | len_or_null as Signature) & short_mask(span.len())
    })
}

#[inline(always)]
fn append(signatures: &mut Vec<Signature>, width: usize, cells: impl Iterator<Item = Signature>) {
    if signatures.is_empty() {
        return signatures.extend(cells);
    }
    for (signature, cell) in signatures.iter_mut().zip(cells) {
        *signature = *signature << (8 * width) | cell;
    }
}
