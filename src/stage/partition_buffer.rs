//! Buffers the rows of a Parquet sink's partitions that have no encoder of their own.
//!
//! An encoder takes memory for each column, and each row group stays in memory as an entry of its
//! file's footer. So thousands of partitions can neither all be open nor be written a few rows at a
//! time. Their rows wait here instead, packed, and spill to a temporary file when there are many.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use crate::data::{Batch, Block, Field, Specials};
use crate::ops::shared::cells;
use crate::ops::shared::spill::{Disk, TempFile};

/// Rows come back in batches of about this many bytes.
const BATCH_BYTES: usize = 256 << 10;

#[derive(Default)]
struct BufferedRows {
    /// The earlier rows have spilled to these ranges of the temporary file.
    on_disk: Vec<Range<u64>>,
    packed: Vec<u8>,
}

#[derive(Default)]
pub struct PartitionBuffer {
    partitions: BTreeMap<String, BufferedRows>,
    file: Option<Box<dyn TempFile>>,
    /// The buffers in memory take this many bytes.
    weight: usize,
}

impl PartitionBuffer {
    pub fn is_empty(&self) -> bool {
        self.partitions.is_empty()
    }

    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn add(&mut self, partition: String, batch: &Batch, rows: &[u32]) {
        let packed = &mut self.partitions.entry(partition).or_default().packed;
        self.weight -= packed.capacity();
        for &row in rows {
            batch.columns.iter().for_each(|column| cells::pack(packed, column, row as usize));
        }
        self.weight += packed.capacity();
    }

    pub fn spill(&mut self, disk: &dyn Disk) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(disk.create()?),
        };
        for rows in self.partitions.values_mut().filter(|rows| !rows.packed.is_empty()) {
            rows.on_disk.push(file.append(&std::mem::take(&mut rows.packed))?);
        }
        self.weight = 0;
        Ok(())
    }

    /// Takes one partition out, and gives its rows in the order in which they came.
    pub fn pop<'a>(
        &'a mut self,
        fields: &'a [Field],
    ) -> Option<(String, impl Iterator<Item = io::Result<Batch>>)> {
        let (partition, BufferedRows { on_disk, packed }) = self.partitions.pop_first()?;
        self.weight -= packed.capacity();
        let file = self.file.as_deref();
        let read = move |range: Range<u64>| {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            file.map_or(Ok(()), |file| file.read_at(&mut bytes, range.start)).map(|()| bytes)
        };
        let mut runs = on_disk.into_iter().map(read).chain([Ok(packed)]);
        let (mut block, mut at) = (Block::new(Vec::new()), 0);
        let batches = std::iter::from_fn(move || {
            while at == block.bytes().len() {
                match runs.next()? {
                    Ok(bytes) => (block, at) = (Block::new(bytes), 0),
                    Err(error) => return Some(Err(error)),
                }
            }
            Some(Ok(unpack(&block, &mut at, fields)))
        });
        Some((partition, batches))
    }
}

/// Reads a batch of rows that starts at `at`, and moves `at` past them.
fn unpack(block: &Block, at: &mut usize, fields: &[Field]) -> Batch {
    let (end, mut cursors) = (block.bytes().len().min(*at + BATCH_BYTES), Vec::new());
    while *at < end {
        cursors.push(*at as u32);
        *at = fields.iter().fold(*at, |at, _| cells::read(block.padded(), at).1);
    }
    let rows = cursors.len();
    let column = |field: &Field| {
        cells::unpack(block, cells::read_each(block, &mut cursors), field.ty, Specials::NONE)
    };
    Batch { rows, columns: fields.iter().map(column).collect(), ..Batch::default() }
}
