//! Reads `[sink.NAME]`. The keys choose the kind of sink, and a key that does not apply to that
//! kind is refused, never ignored.

use super::key_reader::{KeyReader, Located, ValueForm};
use super::sink_kinds::{self, SinkOptions, SinkSyntax};
use super::source::read_types;
use super::suggestions;
use super::values::{self, Variables};
use crate::data::{Micros, StorageType};
use crate::format::{Compression, Format, WriteOptions};
use crate::protocol::outputs::{Roll, SinkKind};

/// Says how a sink shows a table in `watch`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SinkMode {
    Table,
    Changes,
}

const MODES: [(&str, SinkMode); 2] = [("table", SinkMode::Table), ("changes", SinkMode::Changes)];

#[derive(Clone, Debug)]
pub struct Sink {
    /// The path as it is written, or the name that a keyed kind has given the sink.
    pub path: Located<String>,
    pub kind: SinkKind,
    pub keyed: Option<SinkSyntax>,
    pub is_callback: bool,
    pub options: SinkOptions,
    pub mode: Option<SinkMode>,
    pub write: WriteOptions,
    pub partition_by: Vec<Located<String>>,
    pub sort_by: Vec<Located<String>>,
    pub limit: Option<usize>,
    pub roll: Option<Roll>,
    /// A Delta table keeps its earlier versions for this long.
    pub history: Option<Micros>,
    pub types: Vec<(StorageType, Located<String>)>,
}

impl Sink {
    pub fn read(table: &mut KeyReader, variables: Variables, kinds: &[SinkSyntax]) -> Self {
        let path = table.parsed("path", |text| values::path(text, variables));
        let (keyed, target) = sink_kinds::choose(table, variables, kinds).unzip();
        let (path, is_callback, options) = match target.flatten() {
            Some(target) => (Some(target.name), target.is_callback, target.options),
            None => (path, false, None),
        };
        let is_known = path.is_some();
        let path = path.unwrap_or(Located { value: String::new(), span: table.span.clone() });
        let name = path.rsplit(std::path::is_separator).next().unwrap_or_default();
        let has_format = keyed.is_none_or(|keyed| keyed.file_keys.contains(&"format"));
        let (format, is_delta) = if has_format { read_format(table) } else { (None, false) };
        let kind = match (keyed, path.as_str()) {
            (Some(keyed), _) => SinkKind::Keyed(keyed.key.into()),
            (_, "-") => SinkKind::Stdout,
            _ if is_delta => SinkKind::Delta,
            _ if Format::from_path(name).is_some() || name.to_lowercase().ends_with(".txt") => {
                SinkKind::File
            }
            _ => SinkKind::Folder,
        };
        let is_misplaced = is_delta && kind != SinkKind::Delta;
        table.refuse_if(
            is_misplaced,
            "format",
            "a Delta table is a folder",
            "write it to a folder's `path`",
        );
        let sink = Self {
            write: match has_format {
                true => {
                    write_options(table, format, if kind == SinkKind::File { name } else { "" })
                }
                false => WriteOptions { format: Format::Jsonl, ..WriteOptions::default() },
            },
            path,
            kind,
            keyed,
            is_callback,
            options,
            mode: table.choice("mode", &MODES),
            partition_by: table.list("partition_by"),
            sort_by: table.list("sort_by"),
            limit: table.count("limit"),
            roll: table.parsed("roll", roll).map(|at| at.value),
            history: table.duration("history"),
            types: read_types(table, ValueForm::SinkTypes, |_, text| storage_type(text)),
        };
        let keys = Vec::from_iter(kinds.iter().map(|kind| kind.key));
        table.require_unless("path", &keys, r#""out/result""#);
        table.refuse_if(
            !is_delta,
            "history",
            "`history` is for a Delta table",
            r#"set `format = "delta"`"#,
        );
        if is_known {
            sink.check_mode(table);
        }
        if keyed.is_none() && is_known {
            sink.check(table);
        }
        sink
    }

    pub fn is_mirror(&self) -> bool {
        self.keyed.is_some_and(|keyed| keyed.is_mirror)
    }

    fn check_mode(&self, table: &mut KeyReader) {
        let message = match (&self.kind, self.mode) {
            (SinkKind::File, Some(SinkMode::Changes)) => "a file holds the whole table",
            (_, Some(SinkMode::Changes)) if self.is_mirror() => "this sink holds the whole table",
            (SinkKind::Stdout | SinkKind::Keyed(_), Some(SinkMode::Table)) if !self.is_mirror() => {
                "this sink cannot take rows back, so it gets changes"
            }
            _ => return,
        };
        table.refuse_if(true, "mode", message, "remove `mode`, or write to a folder");
    }

    fn check(&self, table: &mut KeyReader) {
        let is_folder = self.kind.has_parts();
        for key in ["partition_by", "roll"] {
            let message = format!("`{key}` needs a folder");
            table.refuse_if(
                !is_folder,
                key,
                &message,
                "give `path` a name without a file extension",
            );
        }
        table.refuse_if(
            is_folder,
            "limit",
            "`limit` needs a single file",
            "end `path` in an extension such as .csv",
        );
        table.refuse_if(
            crate::protocol::address::is_in_bucket(&self.path.value),
            "roll",
            "`roll` appends to a part, which a bucket does not allow",
            "remove `roll`; a longer `poll` on the sources makes fewer parts",
        );
        table.refuse_if(
            !self.sort_by.is_empty() || !self.write.format.is_text(),
            "roll",
            "`roll` appends to a part, so it needs a text format and no `sort_by`",
            "remove `roll`: each commit then makes parts of its own",
        );
    }
}

/// Gives the format of the files, and whether they are those of a Delta table.
fn read_format(table: &mut KeyReader) -> (Option<Format>, bool) {
    const DELTA: &str = "delta";
    let find = |name: &str| match name.eq_ignore_ascii_case(DELTA) {
        true => Some((Some(Format::Parquet), true)),
        false => Format::from_name(name).map(|format| (Some(format), false)),
    };
    table.named("format", &[Format::names(), vec![DELTA]].concat(), find).unwrap_or_default()
}

fn write_options(table: &mut KeyReader, format: Option<Format>, file_name: &str) -> WriteOptions {
    let compression = table.named("compression", &Compression::names(), Compression::from_name);
    let options = WriteOptions {
        format: format.or(Format::from_path(file_name)).unwrap_or_default(),
        compression: compression.unwrap_or(Compression::from_path(file_name)),
        header: table.flag("header").unwrap_or(true),
        delimiter: table.parsed("delimiter", values::delimiter).map(|at| at.value),
        excel: table.flag("excel").unwrap_or(false),
    };
    let (format, is_workbook) = (options.format, options.format == Format::Xlsx);
    for (key, applies, formats) in [
        ("delimiter", format.is_delimited(), "csv and tsv"),
        ("header", format.is_delimited() || is_workbook, "csv, tsv and xlsx"),
        ("excel", format.is_delimited() || is_workbook, "csv, tsv and xlsx"),
    ] {
        let message = format!("`{key}` does not apply to {}", format.name());
        table.refuse_if(!applies, key, &message, &format!("it is for {formats}"));
    }
    check_compression(table, format, options.compression, file_name);
    options
}

/// A file's name must tell a reader whether to unpack it.
fn check_compression(
    table: &mut KeyReader,
    format: Format,
    compression: Compression,
    file_name: &str,
) {
    let by_name = Compression::from_path(file_name);
    let packs_itself = matches!(format, Format::Parquet | Format::Xlsx);
    let message = format!("{} cannot have this compression", format.name());
    if packs_itself && by_name.is_archive() {
        table.refuse_if(true, "path", &message, "it is compressed inside; drop the last extension");
    } else if format == Format::Xlsx {
        table.refuse_if(true, "compression", &message, "a workbook is a zip archive already");
    } else if compression == Compression::Snappy {
        let help = r#""snappy" is for parquet; write "gzip", "zstd" or "none""#;
        table.refuse_if(!packs_itself, "compression", &message, help);
    } else if !packs_itself && !file_name.is_empty() {
        table.refuse_if(
            compression != by_name && (compression.is_archive() || by_name.is_archive()),
            "compression",
            "`compression` does not fit the file's name",
            "end `path` in .gz for gzip or in .zst for zstd; that alone is enough",
        );
    }
}

fn storage_type(text: &str) -> Result<StorageType, String> {
    StorageType::parse(text).ok_or_else(|| match text.contains('(') {
        true => "a size is for a decimal of 1 to 38 digits, such as \"decimal(12,2)\"".into(),
        false => suggestions::hint(text, &StorageType::names(), "types"),
    })
}

fn roll(text: &str) -> Result<Roll, String> {
    let size =
        || text.parse::<bytesize::ByteSize>().ok().filter(|_| text.to_lowercase().ends_with('b'));
    (values::duration(text).ok().map(Roll::After))
        .or_else(|| size().map(|size| Roll::AtBytes(size.as_u64())))
        .ok_or(r#"write a duration such as "5m", or a size such as "128MiB""#.into())
}
