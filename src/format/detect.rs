//! Tells what a file is where its name does not, as with `part-00000` or standard input.
//!
//! A format's signature counts for more than an extension, and `format` for more than either. A file
//! that is none of joinflow's formats is named for what it is, but only once reading it has failed,
//! so no text is ever refused for how it starts.

use super::compression::FileCompression;
use super::framing::BYTE_ORDER_MARK;
use super::input::{Slice, first_bytes};
use super::{Fault, File, Format, ReadOptions, text, zip};

/// This many bytes reach the signature of a tar archive.
const HEAD: usize = 512;

const UNPACK: &str = "unpack it, or pack each file with gzip, zstd, bzip2, xz or zip";
const EXPORT: &str = "export it as CSV, JSON Lines or Parquet";
const SAVE: &str = "save it as .xlsx without a password, or as CSV";

/// Each signature with its offset, what it shows, and what to do about that.
const FOREIGN: [(usize, &[u8], &str, &str); 18] = [
    (257, b"ustar", "a tar archive", UNPACK),
    (0, b"7z\xbc\xaf\x27\x1c", "a 7z archive", UNPACK),
    (0, b"Rar!\x1a\x07", "a RAR archive", UNPACK),
    (0, b"\x04\x22\x4d\x18", "packed with LZ4", UNPACK),
    (0, b"\xff\x06\0\0sNaPpY", "packed with Snappy", UNPACK),
    (0, b"\x89LZO", "packed with lzop", UNPACK),
    (0, b"LZIP\x01", "packed with lzip", UNPACK),
    (0, b"\x5d\0\0", "packed with LZMA", UNPACK),
    (0, b"\x1f\x9d", "packed with compress", UNPACK),
    (0, b"\xd0\xcf\x11\xe0", "an .xls workbook, or one with a password", SAVE),
    (0, b"Obj\x01", "an Avro file", EXPORT),
    (0, b"ORC\n", "an ORC file", EXPORT),
    (0, b"ARROW1\0", "an Arrow (Feather) file", EXPORT),
    (0, b"SQLite format 3\0", "an SQLite database", EXPORT),
    (8, b"DUCK", "a DuckDB database", EXPORT),
    (0, b"%PDF-", "a PDF document", EXPORT),
    (0, b"\x89PNG", "a PNG image", EXPORT),
    (0, b"\xff\xd8\xff", "a JPEG image", EXPORT),
];

/// The formats that have no sure signature, by extension.
const FOREIGN_ENDINGS: [(&str, &str, &str); 6] = [
    ("orc", "an ORC file", EXPORT),
    ("br", "packed with Brotli", UNPACK),
    ("snappy", "packed with Snappy", UNPACK),
    ("deflate", "packed with zlib", UNPACK),
    ("gpg", "an encrypted file", "decrypt it"),
    ("pgp", "an encrypted file", "decrypt it"),
];

pub(super) enum DetectedContent {
    /// A file that one format's reader takes as a whole.
    Single(Format),
    /// A zip archive that is not a workbook.
    Archive,
}

impl DetectedContent {
    /// `was_delimited` says that an earlier part of the file has been read as delimited text.
    pub fn of(file: &File, was_delimited: bool) -> Result<Self, Fault> {
        let (options, by_name) = (file.options, Format::from_packed_path(file.name));
        let head = first_bytes(Slice::new(file.input, 0..file.size), FileCompression::HEAD)?;
        if is_zip(&head) && Format::from_path(file.name) != Some(Format::Xlsx) {
            return Ok(if zip::is_workbook(file)? {
                Self::Single(Format::Xlsx)
            } else {
                Self::Archive
            });
        }
        let is_delimited = was_delimited || !options.header || options.delimiter.is_some();
        Ok(Self::Single(match options.format {
            Some(format) => format,
            None if is_parquet(&head) => Format::Parquet,
            None if by_name.is_none() && !is_delimited && is_json(&text::top(file, HEAD)?) => {
                Format::Jsonl
            }
            None => by_name.unwrap_or_default(),
        }))
    }
}

impl File<'_> {
    /// Whether the file is lines of text as they stand, so that any start of it can be read.
    pub fn is_plain_text(&self) -> Result<bool, Fault> {
        let head = first_bytes(Slice::new(self.input, 0..self.size), FileCompression::HEAD)?;
        let is_text = matches!(DetectedContent::of(self, false)?, DetectedContent::Single(format) if format.is_text());
        Ok(is_text && FileCompression::of(&head).is_none())
    }

    /// Calls `read` with this file as one of `format`, and names what the file is if that fails.
    pub(super) fn read_as<T>(
        &self,
        format: Format,
        read: impl FnOnce(&File) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let outcome = if format == self.format() {
            read(self)
        } else {
            read(&File {
                options: &ReadOptions { format: Some(format), ..self.options.clone() },
                ..*self
            })
        };
        outcome.map_err(|fault| match fault {
            Fault::Nul { .. } | Fault::Encoding { .. } | Fault::Damaged { .. } => {
                foreign(self).unwrap_or(fault)
            }
            fault => fault,
        })
    }
}

fn is_zip(head: &[u8]) -> bool {
    head.starts_with(b"PK\x03\x04") || head.starts_with(b"PK\x05\x06")
}

/// A page's header, or the footer of a file without rows, starts with a Thrift field that no text has.
fn is_parquet(head: &[u8]) -> bool {
    head.starts_with(b"PAR1\x15")
}

/// Whether the text opens an object, or an array of them.
fn is_json(top: &[u8]) -> bool {
    let top = top.strip_prefix(BYTE_ORDER_MARK).unwrap_or(top);
    let mut marks = top.iter().filter(|byte| !byte.is_ascii_whitespace()).peekable();
    marks.next_if_eq(&&b'[');
    marks.next() == Some(&b'{') && matches!(marks.next(), Some(b'"' | b'}'))
}

fn foreign(file: &File) -> Option<Fault> {
    let stored = first_bytes(Slice::new(file.input, 0..file.size), FileCompression::HEAD).ok()?;
    let options = ReadOptions { encoding: None, ..file.options.clone() };
    let head = text::top(&File { options: &options, ..*file }, HEAD).ok()?;
    if FileCompression::of(&stored).is_some() {
        let format = if is_parquet(&head) { Format::Parquet } else { file.format() };
        if matches!(format, Format::Parquet | Format::Xlsx) {
            return Some(Fault::Packed { format: format.name() });
        } else if is_zip(&head) || FileCompression::of(&head).is_some() {
            return Some(nested_archive());
        }
    }
    let is_at = |offset: usize, mark| head.get(offset..).is_some_and(|rest| rest.starts_with(mark));
    let by_mark = FOREIGN.iter().find(|(offset, mark, ..)| is_at(*offset, mark));
    let extension = file.name.rsplit('.').next()?;
    let by_name =
        FOREIGN_ENDINGS.iter().find(|(ending, ..)| ending.eq_ignore_ascii_case(extension));
    let (what, fix) = by_mark.map(|it| (it.2, it.3)).or(by_name.map(|it| (it.1, it.2)))?;
    Some(Fault::Foreign { what, fix })
}

pub(super) fn nested_archive() -> Fault {
    Fault::Foreign { what: "an archive inside an archive", fix: "unpack the outer one" }
}
