//! Cuts one side of a bucket that does not fit in memory into slices that do.
//!
//! Rows are ranked by their key's hash and then by position. So a large key gets slices of its own,
//! in the order of its rows, and a slice need only meet those that share its hashes.

use std::io;
use std::ops::Range;

use smallvec::SmallVec;

use crate::data::Specials;
use crate::ops::operator::{BucketContents, InputKind, OpError, Port};
use crate::ops::shared::spill::TempFile;
use crate::ops::shared::state::{Chunk, Duplicates, Item, Items};

use crate::ops::stateful::join::spec::JoinSpec;

/// A slice's bounds are found from this many of its rows.
const SAMPLES: usize = 16;

type Rank = (u64, SmallVec<[u64; 2]>);

/// A piece is a range of the file. It is a checkpoint record if it has no kind, and otherwise
/// spilled rows.
type SliceRange = (Option<InputKind>, Range<u64>);

pub struct Slices {
    /// Each slice but the first starts at one of these ranks.
    bounds: Vec<Rank>,
    pieces: Vec<Vec<SliceRange>>,
    /// The lists are indexed by [`InputKind`].
    lacks: Vec<Vec<Specials>>,
}

impl Slices {
    pub fn cut(
        (spec, port): (&JoinSpec, Port),
        bucket: &mut dyn BucketContents,
        slice_bytes: usize,
        file: &mut dyn TempFile,
    ) -> Result<Self, OpError> {
        // Rows that replace one another must stay together. Only one of them takes any room.
        let is_lookup = port == Port::Right && spec.right_duplicates() == Duplicates::Latest;
        let words = if is_lookup { 0 } else { spec.side(port).layout.position_words };
        let rank = |item: &Item| -> Rank {
            let position = item.words.as_chunks().0.iter().take(words);
            (item.hash, position.map(|word| u64::from_le_bytes(*word)).collect())
        };

        let (mut samples, mut bytes) = (Vec::new(), 0);
        each_piece((spec, port), bucket, |_, _, items| {
            for item in &items.items {
                bytes += item.bytes.len();
                if bytes >= slice_bytes / SAMPLES {
                    samples.push(rank(item));
                    bytes = 0;
                }
            }
            Ok(())
        })?;
        samples.sort_unstable();
        let mut bounds: Vec<Rank> = samples.into_iter().step_by(SAMPLES).skip(1).collect();
        bounds.dedup();

        let mut pieces = vec![Vec::new(); bounds.len() + 1];
        let mut lacks = vec![Vec::new(); InputKind::ALL.len()];
        each_piece((spec, port), bucket, |kind, own_lacks, items| {
            kind.inspect(|&kind| lacks[kind as usize] = own_lacks.to_vec());
            let slice = |item: &Item| {
                let rank = rank(item);
                bounds.partition_point(|bound| *bound <= rank)
            };
            items.split(slice, &mut |slice, bytes| {
                pieces[slice].push((kind, file.append(bytes)?));
                Ok(())
            })
        })?;
        Ok(Self { bounds, pieces, lacks })
    }

    pub fn bytes(&self) -> u64 {
        self.pieces.iter().flatten().map(|(_, place)| place.end - place.start).sum()
    }

    pub fn len(&self) -> usize {
        self.pieces.len()
    }

    /// Returns the slices of `other` that may have the keys of `slice`. There is at least one.
    pub fn overlap(&self, slice: usize, other: &Self) -> Range<usize> {
        let least = slice.checked_sub(1).map_or(0, |before| self.bounds[before].0);
        let most = self.bounds.get(slice).map_or(u64::MAX, |bound| bound.0);
        other.bounds.partition_point(|bound| bound.0 < least)
            ..other.bounds.partition_point(|bound| bound.0 <= most) + 1
    }

    pub fn stored(
        &self,
        slice: usize,
        file: &dyn TempFile,
    ) -> impl Iterator<Item = io::Result<Vec<u8>>> {
        let records = self.pieces[slice].iter().filter(|(kind, _)| kind.is_none());
        records.map(|(_, place)| file.read_range(place))
    }

    pub fn spilled(
        &self,
        slice: usize,
        file: &dyn TempFile,
    ) -> impl Iterator<Item = io::Result<(InputKind, Chunk)>> {
        let chunks = self.pieces[slice].iter().filter_map(|(kind, place)| kind.zip(Some(place)));
        chunks.map(|(kind, place)| {
            Ok((
                kind,
                Chunk { bytes: file.read_range(place)?, lacks: self.lacks[kind as usize].clone() },
            ))
        })
    }
}

fn each_piece(
    (spec, port): (&JoinSpec, Port),
    bucket: &mut dyn BucketContents,
    mut take: impl FnMut(Option<InputKind>, &[Specials], Items) -> Result<(), OpError>,
) -> Result<(), OpError> {
    let layout = &spec.side(port).layout;
    bucket.each_stored(&mut |record| match (record.first() == Some(&(Port::Right as u8)))
        == (port == Port::Right)
    {
        true => take(None, &[], Items::of_record(record, layout)?),
        false => Ok(()),
    })?;
    for kind in InputKind::ALL.into_iter().filter(|&kind| kind.port() == port) {
        bucket.each_spilled(kind, &mut |chunk| {
            take(Some(kind), &chunk.lacks, Items::of_rows(&chunk.bytes, layout)?)
        })?;
    }
    Ok(())
}
