//! `s3://BUCKET/KEY`. It travels as a path, whose first two components are the scheme and the bucket.

use std::path::{Path, PathBuf};

pub const SCHEME: &str = "s3://";
pub const NOT_BUILT: &str = "this joinflow was built without the Cargo feature `s3`";

pub fn is_in_bucket(path: impl AsRef<Path>) -> bool {
    path.as_ref().as_os_str().as_encoded_bytes().starts_with(SCHEME.as_bytes())
}

/// Where a name leads that is written in a topology in `base`.
pub fn locate(base: &Path, name: impl AsRef<Path>) -> PathBuf {
    if is_in_bucket(&name) { name.as_ref().to_owned() } else { base.join(name) }
}

/// The bucket and the key, which has no `/` at its end.
pub fn split(path: &Path) -> (String, String) {
    let mut names = path.iter().skip(1).map(|name| name.to_string_lossy());
    (names.next().unwrap_or_default().into(), names.collect::<Vec<_>>().join("/"))
}

pub fn join(bucket: &str, key: &str) -> PathBuf {
    let mut path = PathBuf::from(format!("{SCHEME}{bucket}"));
    path.extend(key.split('/').filter(|name| !name.is_empty()));
    path
}

/// A bucket allows any key, but one that is not a plain path cannot be asked for.
pub fn is_usable_key(key: &str) -> bool {
    let is_plain = |name: &str| !["", ".", ".."].contains(&name);
    key.is_empty()
        || key.strip_suffix('/').unwrap_or(key).split('/').all(is_plain)
            && !key.contains(|letter: char| letter.is_ascii_control())
}

/// The key of an object that a listing has shown, if [`is_usable_key`] does not hold of it.
pub fn unusable_key(path: &Path) -> Option<&str> {
    let (_, key) = path.to_str()?.strip_prefix(SCHEME)?.split_once('/')?;
    (!is_usable_key(key)).then_some(key)
}

/// Passes any path that is no URL. An error is a hint, and repeats nothing of what may be a secret.
pub fn check(text: &str) -> Result<(), &'static str> {
    let Some(rest) = text.strip_prefix(SCHEME) else {
        return match text.contains("://") {
            true => Err("only `s3://` and paths on a local or mounted file system are supported"),
            false => Ok(()),
        };
    };
    let mut names = rest.strip_suffix('/').unwrap_or(rest).split('/');
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-._".contains(letter);
    let is_bucket =
        |name: &str| name.starts_with(char::is_alphanumeric) && name.chars().all(is_plain);
    if !cfg!(feature = "s3") {
        Err(NOT_BUILT)
    } else if !names.next().is_some_and(is_bucket) {
        Err("write s3://BUCKET/KEY, with a bucket's plain name; keys go in AWS_ACCESS_KEY_ID and \
             AWS_SECRET_ACCESS_KEY, and a server's address in AWS_ENDPOINT_URL")
    } else if names.any(|name| ["", ".", ".."].contains(&name)) {
        Err("a key cannot hold `//`, `/./` or `/../`")
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_survives_what_is_done_to_paths() {
        let path = locate(Path::new("base"), "s3://b/in/").join("x=1").with_file_name("a b.csv");
        assert_eq!(split(&path), ("b".into(), "in/a b.csv".into()));
        assert_eq!(join("b", "in/a b.csv").as_os_str(), path.as_os_str());
        assert_eq!(split(Path::new("s3://b/")), ("b".into(), String::new()));
    }

    #[test]
    fn only_plain_addresses_pass() {
        assert_eq!(check("s3://b/in/*.csv").is_ok(), cfg!(feature = "s3"));
        for text in ["gs://b/a", "s3://", "s3://../a", "s3://k:s@b/a", "s3://b//a", "s3://b/../a"] {
            assert!(check(text).is_err(), "{text}");
        }
    }
}
