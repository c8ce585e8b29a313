//! The URL of an object, or of a prefix, which stands for a folder. Keys are never normalised, so a
//! URL from a listing names exactly the object that was listed.

use std::fmt;
use std::path::Path;

use crate::protocol::address::{SCHEME, is_usable_key};

/// `s3://BUCKET/KEY`, with no `/` at its end. The key is kept exactly as the bucket has it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectUrl(String);

impl ObjectUrl {
    /// Gives `None` for a name that does not start with `s3://`.
    pub fn parse(name: &Path) -> Option<Self> {
        let text = name.to_str()?;
        let rest = text.strip_prefix(SCHEME)?;
        Some(Self(format!("{SCHEME}{}", rest.strip_suffix('/').unwrap_or(rest))))
    }

    fn split(&self) -> (&str, &str) {
        let rest = &self.0[SCHEME.len()..];
        rest.split_once('/').unwrap_or((rest, ""))
    }

    pub fn bucket(&self) -> &str {
        self.split().0
    }

    /// The key is empty for the bucket itself.
    pub fn key(&self) -> &str {
        self.split().1
    }

    /// Whether a request can name this key. A listing may show one that none can.
    pub fn is_usable(&self) -> bool {
        is_usable_key(self.key())
    }

    /// Another object in the same bucket.
    pub fn with_key(&self, key: &str) -> Self {
        Self(format!("{SCHEME}{}", self.bucket())).join(key)
    }

    pub fn join(&self, name: &str) -> Self {
        if name.is_empty() { self.clone() } else { Self(format!("{self}/{name}")) }
    }

    /// A bucket is its own parent.
    pub fn parent(&self) -> Self {
        self.with_key(self.key().rsplit_once('/').map_or("", |(prefix, _)| prefix))
    }

    /// The URL as messages and receipts show it.
    pub fn name(&self) -> &Path {
        Path::new(&self.0)
    }
}

impl fmt::Display for ObjectUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_splits_into_its_bucket_and_its_exact_key() {
        let parse = |text: &str| ObjectUrl::parse(Path::new(text));
        let url = parse("s3://b/in/").unwrap().join("x=1").parent().join("a b.csv");
        assert_eq!((url.bucket(), url.key()), ("b", "in/a b.csv"));
        assert_eq!(Some(url.parent().parent().parent()), parse("s3://b/"));
        assert_eq!(parse("s3://b/in//a").unwrap().key(), "in//a");
        assert_eq!(parse("in/a.csv"), None);
    }
}
