//! The paths of a table's data files.
//!
//! The engine keeps a part's name when it rewrites the part, but a file of a Delta table never changes.
//! So a later revision has its commit in its name: `part-0000000007-TOKEN-0.9.parquet` is what commit 9
//! made of `part-0000000007-TOKEN-0.parquet`.

use std::path::{Component, Path};

use crate::protocol::outputs::Token;

const EXTENSION: &str = "parquet";

/// Splits a path into its partition, with the last slash, and the file's name.
pub fn split(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

/// Gives the path of the file that holds a part as of this commit.
pub fn revision(part: String, token: Token, commit: u64) -> String {
    match split(&part).1.starts_with(&token.part_prefix(commit)) {
        true => part,
        false => format!("{}{commit}.{EXTENSION}", stem(&part)),
    }
}

pub fn is_revision(path: &str) -> bool {
    stem(path).len() + EXTENSION.len() < path.len()
}

/// All revisions of one part, and no other files, start with this.
pub fn stem(path: &str) -> &str {
    let (partition, name) = split(path);
    &path[..partition.len() + name.find('.').map_or(name.len(), |dot| dot + 1)]
}

/// Two tries at one version of the table merge the same files, so they may share a name.
pub fn merged(partition: &str, (token, commit): (Token, u64), version: u64, nth: usize) -> String {
    format!("{partition}{}v{version}m{nth}.{EXTENSION}", token.part_prefix(commit))
}

/// Gives the job that wrote a file. The log is open to other writers, so a path that leaves the table's
/// folder is nobody's, and is never read or deleted.
pub fn author(path: &str) -> Option<Token> {
    let is_plain = |step| matches!(step, Component::Normal(_));
    let is_inside = Path::new(path).components().all(is_plain) && !path.contains(':');
    Token::of_part(split(path).1).filter(|_| is_inside)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn revisions_share_a_stem_with_their_part_alone() {
        let token = Token::new(true, 0);
        let part = |number| format!("a=1.5/{}", token.part_name(7, number, EXTENSION));
        let later = revision(part(1), token, 9);
        assert_eq!(revision(part(1), token, 7), part(1));
        assert!(is_revision(&later) && !is_revision(&part(1)));
        assert!(later.starts_with(stem(&part(1))) && !part(10).starts_with(stem(&later)));
        assert_eq!(author(&later), Some(token));
        for outside in ["../", "/", "s3://other/"] {
            assert_eq!(author(&format!("{outside}{later}")), None);
        }
    }
}
