//! Collects the distinct headers among files that are found together.
//!
//! A source's columns are settled from one sample of each header, so memory does not grow with the
//! number of files.

use std::cmp::Reverse;
use std::sync::Mutex;

use foldhash::HashMap;
use twox_hash::XxHash3_128;

use crate::data::codec;
use crate::format::Header;
use crate::storage::locked;

/// Stands for all files of a source whose headers have the same names and types. The header is that
/// of the first of them.
pub struct HeaderGroup {
    pub source: String,
    pub header: Header,
    /// Whether the files' first line may be a row after all.
    pub is_in_doubt: bool,
    pub files: usize,
    /// The first of the files has this index.
    first: usize,
}

#[derive(Default)]
pub struct Headers(Mutex<HashMap<u128, HeaderGroup>>);

impl Headers {
    /// Notes the header of the file with this index. Threads may do so in any order.
    pub fn add(&self, index: usize, source: &str, header: &Header, is_in_doubt: bool) {
        let mut shape = codec::encode(&(source, is_in_doubt));
        for Header { columns, open, types, partitions, records, samples, .. } in
            [header].into_iter().chain(&header.members)
        {
            let is_dense = Vec::from_iter(samples.iter().map(Option::is_some));
            let part = (columns, open, types, partitions, *records > 1, is_dense);
            codec::encode_into(&part, &mut shape);
        }
        let new = || HeaderGroup {
            source: source.to_owned(),
            header: header.clone(),
            is_in_doubt,
            files: 0,
            first: index,
        };
        let mut samples = locked(&self.0);
        let sample = samples.entry(XxHash3_128::oneshot(&shape)).or_insert_with(new);
        if index < sample.first {
            *sample = HeaderGroup { files: sample.files, ..new() };
        }
        sample.files += 1;
    }

    /// Gives the columns of the header that most of a source's files have so far.
    pub fn usual_columns(&self, source: &str) -> Vec<String> {
        let samples = locked(&self.0);
        let own =
            samples.values().filter(|it| it.source == source && !it.header.columns.is_empty());
        let usual = own.max_by_key(|sample| (sample.files, Reverse(sample.first)));
        usual.map(|sample| sample.header.columns.clone()).unwrap_or_default()
    }

    /// The samples come in the order of their first files.
    pub fn into_samples(self) -> Vec<HeaderGroup> {
        let mut samples = Vec::from_iter(std::mem::take(&mut *locked(&self.0)).into_values());
        samples.sort_by_key(|sample| sample.first);
        samples
    }
}
