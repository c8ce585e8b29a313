//! The settings with which a source's files are read and a sink's files are written.
//!
//! The settings are plain values. The planner validates them, and a reader settles from each file
//! whatever they leave open.

use std::collections::HashSet;
use std::path::PathBuf;

use jiff::tz::TimeZone;

use crate::data::Type;

/// The endings that compression adds to a file's name.
const PACKED_ENDINGS: [&str; 7] = ["gz", "gzip", "zst", "zstd", "bz2", "xz", "zip"];

/// Gives `a.csv` for `a.csv.bz2`, and `None` for a name that shows no compression.
pub fn without_packed_ending(name: &str) -> Option<&str> {
    let (stem, ending) = name.rsplit_once('.')?;
    PACKED_ENDINGS.iter().any(|known| known.eq_ignore_ascii_case(ending)).then_some(stem)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Csv,
    Tsv,
    Jsonl,
    Json,
    Parquet,
    Xlsx,
}

impl Format {
    const ALL: &[Self] =
        &[Self::Csv, Self::Tsv, Self::Jsonl, Self::Json, Self::Parquet, Self::Xlsx];

    /// Lists the extensions, of which the first is the format's name.
    fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Csv => &["csv"],
            Self::Tsv => &["tsv", "tab"],
            Self::Jsonl => &["jsonl", "ndjson"],
            Self::Json => &["json"],
            Self::Parquet => &["parquet", "pq"],
            Self::Xlsx => &["xlsx", "xlsm"],
        }
    }

    pub fn name(self) -> &'static str {
        self.extensions()[0]
    }

    pub fn names() -> Vec<&'static str> {
        Self::ALL.iter().map(|format| format.name()).collect()
    }

    pub fn from_name(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        Self::ALL.iter().copied().find(|format| format.extensions().contains(&name.as_str()))
    }

    /// Goes by the extension, looking through `.gz` and `.zst`.
    pub fn from_path(path: &str) -> Option<Self> {
        let (stem, extension) = path.rsplit_once('.')?;
        match Compression::from_path(path) {
            Compression::None => Self::from_name(extension),
            _ => Self::from_name(stem.rsplit_once('.')?.1),
        }
    }

    /// Goes by the extension, looking through any compression that can be read.
    pub fn from_packed_path(path: &str) -> Option<Self> {
        Self::from_path(without_packed_ending(path).unwrap_or(path))
    }

    /// Whether rows can be appended to a finished file.
    pub fn is_text(self) -> bool {
        self.is_delimited() || self == Self::Jsonl
    }

    pub fn is_delimited(self) -> bool {
        matches!(self, Self::Csv | Self::Tsv)
    }

    pub(super) fn usual_delimiter(self) -> u8 {
        if self == Self::Tsv { b'\t' } else { b',' }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Compression {
    /// No compression was asked for, which in Parquet means Snappy.
    #[default]
    None,
    Gzip,
    Zstd,
    /// Only Parquet can use Snappy.
    Snappy,
    Uncompressed,
}

impl Compression {
    pub fn names() -> Vec<&'static str> {
        vec!["none", "gzip", "zstd", "snappy"]
    }

    pub fn from_name(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "none" | "uncompressed" => Some(Self::Uncompressed),
            "snappy" => Some(Self::Snappy),
            "gzip" | "gz" => Some(Self::Gzip),
            "zstd" | "zst" => Some(Self::Zstd),
            _ => None,
        }
    }

    /// Whether this compression wraps a whole file.
    pub fn is_archive(self) -> bool {
        matches!(self, Self::Gzip | Self::Zstd)
    }

    pub fn from_path(path: &str) -> Self {
        let extension = path.rsplit_once('.').map(|(_, extension)| extension);
        extension.and_then(Self::from_name).filter(|it| it.is_archive()).unwrap_or_default()
    }
}

/// A file that passes one of these is held, or fails a `run`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Limits {
    /// The longest record. More than [`Limits::MOST_RECORD_BYTES`] counts as that.
    pub record_bytes: usize,
    /// The most columns in a file.
    pub columns: usize,
    /// The deepest nesting in JSON and Parquet.
    pub nesting: usize,
    /// Text that had to be unpacked is kept up to this size, rather than unpacked again.
    pub(crate) kept_text: usize,
    /// The most earlier text that a decompressor may keep in memory to refer back to.
    pub(crate) window_bytes: usize,
    /// The largest page of a Parquet file, once it is unpacked.
    pub(crate) page_bytes: usize,
}

impl Limits {
    /// A cell's length has to fit beside its style in 32 bits.
    pub const MOST_RECORD_BYTES: usize = 256 << 20;
    /// The window that `zstd` itself allows by default, which is enough for every level of `xz` too.
    pub(crate) const LEAST_WINDOW_BYTES: usize = 128 << 20;
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            record_bytes: 16 << 20,
            columns: 20_000,
            nesting: 128,
            kept_text: 64 << 20,
            window_bytes: Self::LEAST_WINDOW_BYTES,
            page_bytes: usize::MAX,
        }
    }
}

/// One entry of a source's `types`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeclaredType {
    pub column: String,
    pub ty: Type,
    /// A strptime format, for a date or a timestamp.
    pub pattern: Option<String>,
}

/// Whatever is `None` is settled for each file.
#[derive(Clone, Debug)]
pub struct ReadOptions {
    pub format: Option<Format>,
    pub header: bool,
    /// Whether `header` was written out, so that a first line that looks like a row is still a
    /// header.
    pub header_is_stated: bool,
    pub columns: Option<Vec<String>>,
    /// Folded names that a file is likely to have. They help to find its header and its sheet.
    pub expected: HashSet<String>,
    /// A stated delimiter is never empty.
    pub delimiter: Option<String>,
    /// The quote is `Some(None)` if no character quotes a cell.
    pub quote: Option<Option<u8>>,
    pub escape: Option<u8>,
    pub skip: Option<usize>,
    pub footer: Option<usize>,
    pub decimal_mark: Option<u8>,
    pub encoding: Option<&'static encoding_rs::Encoding>,
    /// The empty cell is null too, unless this is the empty list.
    pub nulls: Option<Vec<String>>,
    /// If no sheet is named, the sheet is found in each workbook.
    pub sheets: Vec<String>,
    pub zone: TimeZone,
    pub types: Vec<DeclaredType>,
    pub limits: Limits,
    /// Whether folders named `key=value` give columns.
    pub hive: bool,
    /// The source's paths up to their first wildcard. Only folders below one can be partitions.
    pub roots: Vec<PathBuf>,
    /// The members of a zip archive to read.
    pub members: Option<globset::GlobSet>,
    /// Whether amounts in several currencies may share a column.
    pub mixed_currencies: bool,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            format: None,
            header: true,
            header_is_stated: false,
            columns: None,
            expected: HashSet::new(),
            delimiter: None,
            quote: None,
            escape: None,
            skip: None,
            footer: None,
            decimal_mark: None,
            encoding: None,
            nulls: None,
            sheets: Vec::new(),
            zone: TimeZone::UTC,
            types: Vec::new(),
            limits: Limits::default(),
            hive: true,
            roots: Vec::new(),
            members: None,
            mixed_currencies: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WriteOptions {
    pub format: Format,
    pub compression: Compression,
    pub header: bool,
    pub delimiter: Option<u8>,
    /// Start with a byte-order mark, and keep a spreadsheet from taking text for a formula.
    pub excel: bool,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self {
            format: Format::Csv,
            compression: Compression::None,
            header: true,
            delimiter: None,
            excel: false,
        }
    }
}

impl WriteOptions {
    /// Gives the delimiter that delimited text is written with.
    pub(crate) fn separator(&self) -> u8 {
        self.delimiter.unwrap_or(self.format.usual_delimiter())
    }

    /// Gives the extension without its first dot, such as `csv.gz`.
    pub fn extension(&self) -> String {
        let suffix = match self.compression {
            _ if self.format == Format::Parquet => "",
            Compression::Gzip => ".gz",
            Compression::Zstd => ".zst",
            _ => "",
        };
        format!("{}{suffix}", self.format.name())
    }
}
