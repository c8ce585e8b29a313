//! Notices JSON that wraps its rows, as the answer of an API does: `{"data": [{...}, {...}]}`.
//!
//! Read as it stands, such a file is one row of nulls. An order with its list of items has the same
//! shape and is one row indeed, so the names that the topology uses decide between the two.

use std::collections::HashSet;

use crate::data::fold_name;
use crate::format::Ambiguity;

/// The keys under which APIs usually put their rows.
const WRAPPERS: [&str; 6] = ["data", "features", "records", "results", "rows", "value"];

/// Fails if the rows seem to be the objects of a list.
///
/// `keys` are the top-level keys, each with the start of its first value. `expected` are the folded
/// names that the topology uses. `is_document` says that the file is a single object.
pub(super) fn check(
    keys: &[(&str, &str)],
    expected: &HashSet<String>,
    is_document: bool,
) -> Result<(), Ambiguity> {
    let is_used = |key: &str| expected.contains(&fold_name(key));
    let lists = Vec::from_iter(keys.iter().filter(|(_, value)| has_list_of_objects(value)));
    if lists.is_empty() || lists.iter().any(|(key, _)| is_used(key)) {
        return Ok(());
    }
    let outer = HashSet::<_>::from_iter(keys.iter().map(|(key, _)| fold_name(key)));
    let used_outer = expected.iter().filter(|name| outer.contains(*name)).count();
    for (key, value) in lists {
        let inner = inner_keys(value);
        let used_inner = Vec::from_iter(expected.iter().filter(|name| inner.contains(*name)));
        let fits_better =
            used_inner.len() >= used_outer && used_inner.iter().any(|it| !outer.contains(*it));
        let is_wrapper = keys.len() == 1 || WRAPPERS.contains(&&*fold_name(key));
        if fits_better || is_document && used_outer == 0 && is_wrapper {
            return Err(Ambiguity::WrappedRows((*key).to_owned()));
        }
    }
    Ok(())
}

fn has_list_of_objects(value: &str) -> bool {
    value.starts_with(['[', '{'])
        && value.split('[').skip(1).any(|rest| rest.trim_start().starts_with('{'))
}

/// Gives the folded keys at any depth of a value, which may be cut short.
fn inner_keys(value: &str) -> HashSet<String> {
    let parts = Vec::from_iter(value.split('"'));
    let keys = parts.windows(2).filter(|pair| pair[1].trim_start().starts_with(':'));
    keys.map(|pair| fold_name(pair[0])).collect()
}
