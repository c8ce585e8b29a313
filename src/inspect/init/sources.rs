//! Groups the files at each path into sources, by their columns. Each source gets the widest path
//! that reads its files and no other source's, so that later files are read too.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::sample::{self, Sample};
use crate::data::fold_name;
use crate::error::{Error, Result};
use crate::format::{self, Fault, Format, Limits, ReadOptions};
use crate::plan::topology::values::stem;
use crate::protocol::address;
use crate::protocol::manifest::SourceColumns;
use crate::protocol::pattern::{Pattern, Reach, Selection};
use crate::storage::sources::{Scan, Scanner};
use crate::storage::stamp::stamp_at;

/// At most this many headers are read at one path, spread evenly over its files.
const MAX_HEADERS: usize = 2000;

pub struct SuggestedSource {
    pub name: String,
    pub paths: Vec<String>,
    /// Files that are not data, or cannot be read, each with the reason.
    pub left_out: Vec<(PathBuf, String)>,
    pub files: usize,
    pub bytes: u64,
    pub columns: Vec<String>,
    /// The keys of Hive folders, where `columns` names only the files' own cells.
    pub partitions: Vec<String>,
    pub options: ReadOptions,
    /// The sample has only the columns that every file has.
    pub sample: Sample,
}

/// Files with much the same columns.
struct FileGroup {
    files: Vec<PathBuf>,
    all: SourceColumns,
    common: Vec<String>,
    /// The options include the settings that the group's first file needs.
    options: ReadOptions,
}

pub fn find(paths: &[&str], limits: Limits) -> Result<Vec<SuggestedSource>> {
    let mut sources = Vec::new();
    for path in paths {
        let options = ReadOptions { limits, roots: vec![root_of(path)], ..ReadOptions::default() };
        address::check(path).map_err(|hint| Error::Usage(hint.into()))?;
        let selection = Selection::new([*path].into_iter(), &[], None);
        let Scan { files, failure, .. } =
            Scanner::new(Path::new(""), selection, Vec::new()).scan(None);
        failure.map_or(Ok(()), Err)?;
        if files.is_empty() && !Path::new(path).is_dir() {
            return Err(Error::Usage(format!("there is no file or folder at {path}")));
        }
        let files: Vec<PathBuf> = files.into_iter().map(|(name, _)| name).collect();
        let (groups, left_out) = groups(&files, &options);
        if let ([], [(file, reason), ..]) = (&groups[..], &left_out[..]) {
            return Err(Error::BadFile {
                file: file.display().to_string(),
                reason: reason.clone(),
            });
        }
        let mut add = |paths, group| {
            let source = SuggestedSource::new(paths, group, &left_out, &options, &sources);
            sources.push(source);
        };
        match &groups[..] {
            [] | [_] => add(vec![(*path).to_owned()], groups.first()),
            all => all.iter().for_each(|group| add(group.paths(Path::new(path), all), Some(group))),
        }
    }
    Ok(sources)
}

fn root_of(path: &str) -> PathBuf {
    Pattern::new(path).root().to_owned()
}

fn groups(files: &[PathBuf], options: &ReadOptions) -> (Vec<FileGroup>, Vec<(PathBuf, String)>) {
    let (mut groups, mut left_out) = (Vec::<FileGroup>::new(), Vec::new());
    for file in files.iter().step_by(files.len().div_ceil(MAX_HEADERS).max(1)) {
        let found = match FileGroup::of(file, options) {
            Err(Fault::Encoding { .. }) => FileGroup::of(file, &in_windows_1252(options)),
            found => found,
        };
        match found {
            Ok(found) if found.common.is_empty() => {}
            Ok(found) if is_prose(file, found.common.len()) => {
                left_out.push((file.clone(), "it does not look like a table".into()));
            }
            Ok(found) => match groups.iter_mut().find(|group| group.resembles(&found)) {
                Some(group) => group.add(found),
                None => groups.push(found),
            },
            Err(fault) => left_out.push((file.clone(), fault.to_string())),
        }
    }
    (groups, left_out)
}

/// Any text can be read as a table, a `README` too.
fn is_prose(file: &Path, columns: usize) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let is_notice = name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'-');
    Format::from_packed_path(&name).is_none()
        && (columns == 1 || is_notice || name.ends_with(".md") || name.ends_with(".toml"))
}

/// The commonest encoding that is not UTF-8, in which any bytes can be read.
fn in_windows_1252(options: &ReadOptions) -> ReadOptions {
    ReadOptions { encoding: Some(encoding_rs::WINDOWS_1252), ..options.clone() }
}

impl FileGroup {
    /// Without a header, the patterns of the first row's cells stand in for the names.
    fn of(file: &Path, options: &ReadOptions) -> Result<Self, Fault> {
        let read =
            |options: &ReadOptions| sample::with_file(file, options, |it| format::read_header(&it));
        let header = match read(options) {
            // Each guess settles the ambiguity that it answers, so few follow each other.
            Err(Fault::Layout(ambiguity)) => {
                return Self::of(file, &ambiguity.guess(options).ok_or(ambiguity)?);
            }
            header => header?,
        };
        let mut names = header.own_columns().to_vec();
        if !options.header {
            let first = read(&ReadOptions {
                header: true,
                skip: options.skip.or(Some(0)),
                ..options.clone()
            })?;
            let first = first.columns.first().map(|cell| sample::pattern(cell.as_bytes()));
            let first = String::from_utf8_lossy(&first.unwrap_or_default()).into_owned();
            names = (0..names.len()).map(|at| format!("{first} {at}/{}", names.len())).collect();
        }
        let all = SourceColumns {
            names: names.clone(),
            open: header.open,
            types: header.types,
            ignores_partitions: false,
        };
        Ok(Self { files: vec![file.to_owned()], all, common: names, options: options.clone() })
    }

    /// Over half of the columns of the two together are in both, and so is the first of each:
    /// customers and suppliers may differ in little else.
    fn resembles(&self, other: &Self) -> bool {
        let mut both = self.all.clone();
        both.add(&other.all.names);
        let shared = self.all.names.len() + other.all.names.len() - both.names.len();
        let has_first = |own: &Self, other: &Self| {
            own.all.names.iter().any(|name| fold_name(name) == fold_name(&other.all.names[0]))
        };
        let dialect = |it: &Self| (it.options.delimiter.clone(), it.options.quote, it.options.skip);
        dialect(self) == dialect(other)
            && 2 * shared > both.names.len()
            && has_first(self, other)
            && has_first(other, self)
    }

    fn add(&mut self, other: Self) {
        let theirs: HashSet<String> = other.common.iter().map(|name| fold_name(name)).collect();
        self.common.retain(|name| theirs.contains(&fold_name(name)));
        self.all.add(&other.all.names);
        self.files.extend(other.files);
    }

    /// The widest path below `root` that has these files and none of the other families, so that
    /// files to come are read too. Failing that, a list of the files.
    fn paths(&self, root: &Path, all: &[Self]) -> Vec<String> {
        let first = &self.files[0];
        let mut folders: Vec<&Path> =
            first.ancestors().skip(1).take_while(|it| *it != root).collect();
        folders.reverse();
        let name = first.file_name().unwrap_or_default().to_string_lossy();
        let start = name.split(|letter: char| letter.is_numeric() || letter == '.').next();
        let starts = [name.split(|letter: char| !letter.is_alphabetic()).next(), start];
        let starts =
            starts.into_iter().flatten().map(|start| start.trim_end_matches(['-', '_', ' ']));
        let globs = starts
            .filter(|start| !start.is_empty())
            .map(|start| first.with_file_name(format!("{start}*")));
        let fits = |path: &String| {
            let pattern = Pattern::new(path);
            all.iter().all(|group| {
                let is_read = |file: &PathBuf| pattern.reach(file) == Reach::Inside;
                group.files.iter().all(|file| is_read(file) == std::ptr::eq(group, self))
            })
        };
        let written = |path: &Path| path.to_string_lossy().into_owned();
        let mut candidates =
            folders.into_iter().map(written).chain(globs.map(|glob| written(&glob)));
        candidates
            .find(fits)
            .map_or_else(|| self.files.iter().map(|it| written(it)).collect(), |path| vec![path])
    }
}

impl SuggestedSource {
    fn new(
        paths: Vec<String>,
        group: Option<&FileGroup>,
        left_out: &[(PathBuf, String)],
        options: &ReadOptions,
        earlier: &[Self],
    ) -> Self {
        let wanted = stem(&paths[0], "data")
            .to_lowercase()
            .replace(|it: char| !it.is_ascii_alphanumeric(), "_");
        let wanted = match wanted.trim_matches('_') {
            name if name.starts_with(char::is_alphabetic) => name.to_owned(),
            name => format!("data_{name}").trim_end_matches('_').to_owned(),
        };
        let name = free_name(&wanted, |name| earlier.iter().any(|source| source.name == name));
        let is_read =
            |file: &Path| paths.iter().any(|it| Pattern::new(it).reach(file) == Reach::Inside);
        let mut source = Self {
            left_out: left_out.iter().filter(|(file, _)| is_read(file)).cloned().collect(),
            name,
            options: ReadOptions {
                roots: paths.iter().map(|it| root_of(it)).collect(),
                ..options.clone()
            },
            partitions: Vec::new(),
            paths,
            files: 0,
            bytes: 0,
            columns: Vec::new(),
            sample: Sample::default(),
        };
        group.inspect(|group| source.read(group));
        source
    }

    fn read(&mut self, group: &FileGroup) {
        let mut common = group.common.clone();
        self.columns = group.all.names.clone();
        self.options = ReadOptions { encoding: self.options.encoding, ..group.options.clone() };
        if !self.options.header {
            common = (1..=common.len()).map(|number| format!("{}_{number}", self.name)).collect();
            self.columns = common.clone();
            self.options.columns = Some(common.clone());
        }
        for partition in self.options.partitions(&group.files[0]) {
            let is_it = |name: &String| fold_name(name) == fold_name(&partition.key);
            if !self.columns.iter().any(is_it) {
                common.push(partition.key.clone());
                if self.options.header { &mut self.columns } else { &mut self.partitions }
                    .push(partition.key);
            }
        }
        let (mut sample, mut faults) = Sample::of(&group.files, &common, &self.options);
        // `encoding` covers every file, so it would garble those that are UTF-8 beyond ASCII.
        let is_ascii = sample.columns.iter().flat_map(|it| &it.cells).all(|cell| cell.is_ascii());
        if is_ascii && faults.iter().any(|(_, fault)| matches!(fault, Fault::Encoding { .. })) {
            self.options = in_windows_1252(&self.options);
            (sample, faults) = Sample::of(&group.files, &common, &self.options);
        }
        let sizes = group.files.iter().filter_map(|file| stamp_at(file));
        self.bytes = sizes.map(|stamp| stamp.size).sum();
        (self.sample, self.files) = (sample, group.files.len() - faults.len());
        self.left_out.extend(faults.into_iter().map(|(file, fault)| (file, fault.to_string())));
    }
}

pub fn free_name(wanted: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2..).map(|number| format!("{wanted}_{number}"));
    let mut names = [wanted.to_owned()].into_iter().chain(numbered);
    names.find(|name| !is_taken(name)).unwrap_or_default()
}
