//! Checks the spelling of `s3://BUCKET/KEY` in a topology or a setting.
//!
//! An address that passes has a plain bucket name and no credentials, so messages may show it.
//! Storage turns it into a location.

pub const SCHEME: &str = "s3://";
/// The snapshot of a query has a name of this form, which no topology can write as a path.
pub const SNAPSHOT_SCHEME: &str = "postgres://";
pub const NOT_BUILT: &str = "this joinflow was built without the Cargo feature `s3`";

pub fn is_in_bucket(text: &str) -> bool {
    text.starts_with(SCHEME)
}

/// A bucket allows any key, but one that is not a plain path cannot be asked for.
pub fn is_usable_key(key: &str) -> bool {
    let is_plain = |name: &str| !["", ".", ".."].contains(&name);
    key.is_empty()
        || key.strip_suffix('/').unwrap_or(key).split('/').all(is_plain)
            && !key.contains(|letter: char| letter.is_ascii_control())
}

/// Accepts a well-formed `s3://` address, and any path that is not a URL. The error is a hint that
/// repeats none of the text, which may contain a secret.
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
    fn only_plain_addresses_pass() {
        assert_eq!(check("s3://b/in/*.csv").is_ok(), cfg!(feature = "s3"));
        for text in ["gs://b/a", "s3://", "s3://../a", "s3://k:s@b/a", "s3://b//a", "s3://b/../a"] {
            assert!(check(text).is_err(), "{text}");
        }
    }
}
