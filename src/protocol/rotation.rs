//! Tells from two names whether one is an older generation of the other, as logrotate names them.
//!
//! Content alone cannot tell a rotation from a backup that was made before a correction. So the
//! name decides whether the file that follows at the old path is a new one.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use twox_hash::XxHash3_64;

use crate::format::without_packed_ending;

fn file_name(name: &OsStr) -> Cow<'_, str> {
    Path::new(name).file_name().unwrap_or_default().to_string_lossy()
}

/// Whether the name is that of the other file, compressed, as `a.csv.gz` is of `a.csv`.
fn is_packed_name(name: &OsStr, of: &OsStr) -> bool {
    without_packed_ending(&file_name(name)) == Some(&file_name(of))
}

fn is_of_number(character: char) -> bool {
    character.is_ascii_digit() || ".-_".contains(character)
}

/// A rotation adds a number or a date after the whole name: `app.log` becomes `app.log.1` or
/// `old/app.log-20260101.gz`. A log that is followed may also get its number before the extension, as
/// in `app.1.log`.
pub fn is_generation(name: &OsStr, of: &OsStr, is_followed: bool) -> bool {
    let (name, original) = (file_name(name), file_name(of));
    let plain = without_packed_ending(&name).unwrap_or(&name);
    let is_number =
        |added: &str| added.starts_with(['.', '-', '_']) && added.chars().all(is_of_number);
    let (stem, extension) = original.split_at(original.rfind('.').unwrap_or(original.len()));
    let within = plain.strip_prefix(stem).and_then(|rest| rest.strip_suffix(extension));
    plain.strip_prefix(&*original).is_some_and(is_number)
        || is_followed && within.is_some_and(is_number)
}

/// Names the log that a file would be a generation of: `app.log` for `app.log.2.gz`.
pub fn log_of(name: &OsStr, is_followed: bool) -> Option<OsString> {
    let own = file_name(name);
    let plain = without_packed_ending(&own).unwrap_or(&own);
    let (stem, extension) = plain.split_at(plain.rfind('.').unwrap_or(plain.len()));
    let logs = [(plain, ""), (stem, extension)].map(|(numbered, extension)| {
        Path::new(name)
            .with_file_name(numbered.trim_end_matches(is_of_number).to_owned() + extension)
    });
    logs.into_iter().map(OsString::from).find(|log| is_generation(name, log, is_followed))
}

/// Whether a name has the other file's stem as a whole word, as `old/pay.csv`, `pay (1).csv` and
/// `copy_of_pay.csv` have that of `pay.csv`.
pub fn is_named_after(name: &OsStr, of: &OsStr) -> bool {
    let (name, original) = (file_name(name), file_name(of));
    let plain = without_packed_ending(&original).unwrap_or(&original);
    let stem = plain.rsplit_once('.').map_or(plain, |(stem, _)| stem);
    name.match_indices(stem).any(|(at, _)| {
        !name[..at].ends_with(char::is_alphanumeric)
            && !name[at + stem.len()..].starts_with(char::is_alphanumeric)
    })
}

/// Hashes the part of a name that all its generations share.
pub fn family(name: &OsStr) -> u64 {
    let name = file_name(name);
    XxHash3_64::oneshot(name.split(['.', '-']).next().unwrap_or_default().as_bytes())
}

/// Whether a copy of this name has taken the original's content away, so that the file which now has
/// the original's name is another one. `gzip` removes the original and `gzip -k` leaves it to be
/// edited, so a name that is only compressed counts if that file has a new inode, or is followed.
pub fn is_rotated(name: &OsStr, of: &OsStr, is_followed: bool, has_new_inode: bool) -> bool {
    is_generation(name, of, is_followed)
        || is_packed_name(name, of) && (is_followed || has_new_inode)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rotation_is_told_from_a_copy_and_from_a_sibling() {
        let is = |name: &str, is_followed| {
            is_generation(name.as_ref(), "in/app1.log".as_ref(), is_followed)
        };
        for name in ["in/app1.log.1", "in/old/app1.log-20260101.gz"] {
            assert!(
                is(name, false) && family(name.as_ref()) == family("app1.log".as_ref()),
                "{name}"
            );
        }
        assert!(is_packed_name("old/app1.log.gz".as_ref(), "in/app1.log".as_ref()));
        assert!(is("in/app1.2.log", true) && !is("in/app1.2.log", false));
        for name in
            ["in/app1 (1).log", "in/app2.log", "in/app12.log", "in/app1.log.old", "in/x/app1.log"]
        {
            assert!(!is(name, true), "{name}");
        }
    }
}
