//! Matches paths against a source's `path`, `exclude` and `marker`.
//!
//! Matching uses names alone, and also says whether anything below a folder can match, so a scan
//! can skip the folder. A wildcard never matches a hidden or temporary name.

use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};

use globset::{Glob, GlobMatcher};

use super::address::{SCHEME, SNAPSHOT_SCHEME};

const TEMPORARY_ENDINGS: &[&str] =
    &[".tmp", ".part", ".partial", ".filepart", ".crdownload", "._copying_", "~", ".bak", ".orig"];

/// Whether tools give such a name to files that are not data, are not finished, or are backups.
pub fn is_skipped(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_ascii_lowercase();
    name.starts_with(['.', '_'])
        || name.starts_with("~$")
        || TEMPORARY_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

#[derive(Clone, Debug)]
enum PatternSegment {
    /// A name that is written out also matches itself, brackets and all.
    Name(OsString, Option<GlobMatcher>),
    AnyFolders,
}

/// A file, a folder or a glob. Whatever matches a folder matches all that is in it.
#[derive(Clone, Debug)]
pub struct Pattern {
    /// The root is made of the leading parts that have no wildcard.
    root: PathBuf,
    parts: Vec<PatternSegment>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Outside,
    /// Something below this path may match.
    Above,
    Inside,
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        let scheme = [SCHEME, SNAPSHOT_SCHEME].into_iter().find(|it| text.starts_with(it));
        let (scheme, text) = text.split_at(scheme.map_or(0, str::len));
        let (mut root, mut parts) = (PathBuf::from(scheme), Vec::new());
        for component in Path::new(text).components().filter(|part| *part != Component::CurDir) {
            let name = component.as_os_str();
            let text = name.to_string_lossy();
            // On Windows, a path may start with `\\?\`.
            let is_name = matches!(component, Component::Normal(_));
            let glob = (is_name && text.contains(['*', '?', '[', '{']))
                .then(|| Glob::new(&text).ok())
                .flatten();
            match glob {
                _ if name == "**" => parts.push(PatternSegment::AnyFolders),
                None if parts.is_empty() => root.push(name),
                glob => parts.push(PatternSegment::Name(
                    name.into(),
                    glob.map(|glob| glob.compile_matcher()),
                )),
            }
        }
        Self { root, parts }
    }

    /// Matches one folder, even if its name contains wildcard characters.
    pub fn literal(folder: &str) -> Self {
        Self { root: folder.into(), parts: Vec::new() }
    }

    /// Returns the same pattern, relative to `folder`.
    pub fn within(&self, folder: &Path) -> Self {
        Self { root: folder.join(&self.root), parts: self.parts.clone() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn is_glob(&self) -> bool {
        !self.parts.is_empty()
    }

    /// Whether the pattern is meant to reach into subfolders.
    pub fn is_deep(&self) -> bool {
        !matches!(self.parts[..], [PatternSegment::Name(..)])
    }

    pub fn reach(&self, path: &Path) -> Reach {
        let Ok(rest) = path.strip_prefix(&self.root) else { return Reach::Outside };
        // The next name may match any of these parts. The index after the last part means a full
        // match.
        let mut open = self.closure([0]);
        for name in rest {
            let advance = |&index: &usize| match self.parts.get(index) {
                Some(PatternSegment::Name(written, None)) => (written == name).then_some(index + 1),
                _ if is_skipped(name) => None,
                Some(PatternSegment::Name(written, Some(glob))) => {
                    (written == name || glob.is_match(name)).then_some(index + 1)
                }
                Some(PatternSegment::AnyFolders) | None => Some(index),
            };
            open = self.closure(open.iter().filter_map(advance));
        }
        match open.last() {
            None => Reach::Outside,
            Some(&last) if last == self.parts.len() => Reach::Inside,
            Some(_) => Reach::Above,
        }
    }

    /// `**` may match nothing, so the part after it is open too.
    fn closure(&self, indexes: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut open = Vec::new();
        for index in indexes {
            let skippable = self.parts[index..]
                .iter()
                .take_while(|part| matches!(part, PatternSegment::AnyFolders));
            open.extend(index..=index + skippable.count());
        }
        open.sort_unstable();
        open.dedup();
        open
    }
}

/// A source's `path`, `exclude` and `marker` together.
#[derive(Clone, Debug)]
pub struct Selection {
    pub patterns: Vec<Pattern>,
    excluded: Vec<Pattern>,
    marker: Option<String>,
}

impl Selection {
    /// An exclusion matches relative to the topology's folder, and at any depth within the
    /// source's.
    pub fn new<'a>(
        paths: impl Iterator<Item = &'a str>,
        exclude: &[String],
        marker: Option<String>,
    ) -> Self {
        let patterns: Vec<Pattern> = paths.map(Pattern::new).collect();
        let mut excluded = Vec::new();
        for text in exclude {
            excluded.push(Pattern::new(text));
            let anywhere = Pattern::new(&format!("**/{text}"));
            excluded.extend(patterns.iter().map(|pattern| anywhere.within(&pattern.root)));
        }
        Self { patterns, excluded, marker }
    }

    pub fn of(pattern: Pattern) -> Self {
        Self { patterns: vec![pattern], excluded: Vec::new(), marker: None }
    }

    pub fn reach(&self, pattern: &Pattern, path: &Path) -> Reach {
        match pattern.reach(path) {
            Reach::Outside => Reach::Outside,
            _ if self.excluded.iter().any(|excluded| excluded.reach(path) == Reach::Inside) => {
                Reach::Outside
            }
            reach => reach,
        }
    }

    /// Finds the first pattern that makes this file an input.
    pub fn pattern_of(&self, file: &Path) -> Option<&Pattern> {
        let found = self.patterns.iter().find(|pattern| self.reach(pattern, file) == Reach::Inside);
        found.filter(|_| self.marked_by(file).is_none())
    }

    /// Returns the path of a file's marker, if the source asks for one.
    pub fn marker_of(&self, file: &Path) -> Option<PathBuf> {
        let marker = self.marker.as_ref()?;
        if !marker.starts_with('.') {
            return Some(file.with_file_name(marker));
        }
        let mut name = file.as_os_str().to_owned();
        name.push(marker);
        Some(name.into())
    }

    /// Returns the file or the folder that `path` marks, if `path` is a marker.
    pub fn marked_by(&self, path: &Path) -> Option<PathBuf> {
        let (marker, name) = (self.marker.as_ref()?, path.file_name()?.to_str()?);
        if marker.starts_with('.') {
            return name.strip_suffix(marker).map(|name| path.with_file_name(name));
        }
        path.parent().filter(|_| name == marker).map(Path::to_owned)
    }

    pub fn has_marker_per_file(&self) -> bool {
        self.marker.as_ref().is_some_and(|marker| marker.starts_with('.'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_reach_what_a_user_would_expect() {
        for (pattern, path, expected) in [
            ("./in/", "in/a/b.csv", Reach::Inside),
            ("in", "inbox/b.csv", Reach::Outside),
            ("in", "in/.hidden/b.csv", Reach::Outside),
            ("in", "in/b.csv.FilePart", Reach::Outside),
            ("in/_named.csv", "in/_named.csv", Reach::Inside),
            ("in/*.csv", "in/sub", Reach::Outside),
            ("in/*/a.csv", "in/sub", Reach::Above),
            ("in/2026-*", "in/2026-01/a.csv", Reach::Inside),
            ("in/**/*.csv", "in/a.csv", Reach::Inside),
            ("in/**/*.csv", "in/x/y", Reach::Above),
            ("in/a[1].csv", "in/a[1].csv", Reach::Inside),
            ("*.csv", "a.csv", Reach::Inside),
        ] {
            assert_eq!(Pattern::new(pattern).reach(Path::new(path)), expected, "{pattern} {path}");
        }
    }

    #[test]
    fn exclusions_and_markers_are_not_inputs() {
        let exclude = ["*.md".to_owned(), "in/old".to_owned()];
        let selection = Selection::new(["in"].into_iter(), &exclude, Some(".done".into()));
        let is_input = |path: &str| selection.pattern_of(Path::new(path)).is_some();
        assert!(is_input("in/x/a.csv"));
        assert!(
            !is_input("in/x/read.md") && !is_input("in/old/a.csv") && !is_input("in/a.csv.done")
        );
    }
}
