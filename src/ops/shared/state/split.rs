//! Cuts a record of a store's log by bucket, for a node whose state moves to disk.

use std::borrow::Cow;

use super::{BucketWriter, Items, Layout, columnar};
use crate::ops::shared::error::OpError;
use crate::ops::shared::keys;

/// `record` starts with its tag.
pub fn split_by_bucket(record: &[u8], layout: &Layout, write: BucketWriter) -> Result<(), OpError> {
    let (tag, untagged) = record.split_at(record.len().min(1));
    let record: Cow<[u8]> = match columnar::as_rows(untagged)? {
        Cow::Owned(rows) => [tag, &rows].concat().into(),
        Cow::Borrowed(_) => record.into(),
    };
    Items::of_record(&record, layout)?.split(|item| keys::bucket(item.hash), write)
}
