//! Reads `[source.NAME]`. KnownKeys that contradict each other, or that the source's storage cannot
//! honour, are refused here, before any file is looked at.

use std::collections::HashSet;

use toml::de::DeValue;

use super::database::Database;
use super::expect::Expect;
use super::key_reader::{KeyReader, Located, Value, ValueForm, text_of};
use super::suggestions;
use super::values::{self, Variables};
use crate::data::{Micros, TimeFormat, Timestamp, Type, fold_name};
use crate::format::{DeclaredType, Format, ReadOptions};
use crate::plan::problem::Problem;
use crate::protocol::address::is_in_bucket;
use crate::protocol::arrival::{FinalNewline, OnChange, OnDelete, OnDuplicate, Readiness};

/// A file's last lines are kept in memory while it is checked.
const MOST_FOOTER_LINES: usize = 1000;

/// A bucket sends no notifications, so it is polled by default.
const BUCKET_POLL: Micros = 2_000_000;

const DATABASE_POLL: Micros = 60_000_000;

const ON_DUPLICATE: &[(&str, OnDuplicate)] =
    &[("hold", OnDuplicate::Hold), ("skip", OnDuplicate::Skip), ("read", OnDuplicate::Read)];
const FINAL_NEWLINE: &[(&str, FinalNewline)] = &[
    ("auto", FinalNewline::Auto),
    ("optional", FinalNewline::Optional),
    ("required", FinalNewline::Required),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum After {
    Keep,
    Delete,
    Archive(String),
}

#[derive(Clone, Debug)]
pub struct Source {
    pub paths: Vec<Located<String>>,
    pub exclude: Vec<String>,
    pub read: ReadOptions,
    /// The columns that `types` names.
    pub typed: Vec<Located<String>>,
    pub optional: Vec<String>,
    pub filter: Option<Located<String>>,
    pub readiness: Readiness,
    pub on_change: Option<OnChange>,
    /// A file's rows can be taken back for this long after they are read. `Micros::MAX` is for ever.
    pub corrections: Option<Micros>,
    pub on_delete: OnDelete,
    pub on_duplicate: OnDuplicate,
    pub final_newline: FinalNewline,
    pub after: After,
    pub poll: Option<Micros>,
    pub expect: Option<Expect>,
    /// The source is a query, and its one path is the name of the snapshot.
    pub database: Option<Database>,
}

impl Source {
    /// Whether the topology alone shows that every file is Parquet.
    pub fn is_parquet(&self) -> bool {
        let format = |path: &Located<String>| self.read.format.or(Format::from_path(path));
        self.paths.iter().all(|path| format(path) == Some(Format::Parquet))
    }

    pub fn read(table: &mut KeyReader, variables: Variables) -> Self {
        let paths = patterns(table, "path", variables);
        let exclude =
            patterns(table, "exclude", variables).into_iter().map(|at| at.value).collect();
        let (read, typed) = read_options(table);
        let in_bucket = paths.iter().filter(|path| is_in_bucket(&path.value)).count();
        let source = Self {
            paths,
            exclude,
            read,
            typed,
            optional: table
                .list("optional")
                .into_iter()
                .map(|name| name.trim().to_owned())
                .collect(),
            filter: table.text("where"),
            readiness: Readiness {
                settle: table.duration("settle").unwrap_or(1_000_000),
                marker: table.parsed("marker", marker).map(|at| at.value),
                follow: table.flag("follow").unwrap_or(false),
            },
            on_change: table.choice(
                "on_change",
                &[("replace", OnChange::Replace), ("hold", OnChange::Hold), ("new", OnChange::New)],
            ),
            corrections: table
                .read("corrections", ValueForm::FlagOrText, corrections)
                .and_then(|at| at.value),
            on_delete: table
                .choice("on_delete", &[("keep", OnDelete::Keep), ("withdraw", OnDelete::Withdraw)])
                .unwrap_or(OnDelete::Keep),
            on_duplicate: table.choice("on_duplicate", ON_DUPLICATE).unwrap_or(OnDuplicate::Hold),
            final_newline: table
                .choice("final_newline", FINAL_NEWLINE)
                .unwrap_or(FinalNewline::Auto),
            after: table
                .read("after", ValueForm::After, |value| after(value, variables))
                .map_or(After::Keep, |at| at.value),
            poll: table.duration("poll").or((in_bucket > 0).then_some(BUCKET_POLL)),
            expect: Expect::read(table),
            database: Database::read(table, variables),
        };
        table.require_unless("path", &["postgres"], r#""in/orders""#);
        table.refuse_if(
            source.readiness.follow && source.after != After::Keep,
            "after",
            "`after` cannot be used with `follow`",
            "a followed file is never finished, so it cannot be moved or deleted",
        );
        let withdraws = source.on_delete == OnDelete::Withdraw;
        table.refuse_if(
            withdraws && source.corrections.is_none(),
            "on_delete",
            "`on_delete = \"withdraw\"` needs `corrections`",
            "add `corrections = true`, so that joinflow keeps what it needs to take rows back",
        );
        table.refuse_if(
            withdraws && source.after != After::Keep,
            "on_delete",
            "`on_delete = \"withdraw\"` cannot be used with `after`",
            "`after` removes every file that it has read; take one back with `joinflow withdraw`",
        );
        table.refuse_if(source.poll == Some(0), "poll", "`poll` cannot be zero", r#"try "2s""#);
        table.refuse_if(
            in_bucket > 0 && source.readiness.follow,
            "follow",
            "`follow` does not apply to a bucket",
            "an object never grows; one that is uploaded again with more rows adds only those",
        );
        if let After::Archive(folder) = &source.after {
            table.refuse_if(
                in_bucket != if is_in_bucket(folder) { source.paths.len() } else { 0 },
                "after",
                "files cannot be archived between a disk and a bucket",
                "put the archive on the same kind of storage as every `path`",
            );
        }
        source.with_snapshot()
    }

    /// A snapshot is whole when it appears, and replaces the last one.
    fn with_snapshot(mut self) -> Self {
        if let Some(database) = &self.database {
            self.paths = vec![database.name.clone()];
            (self.read.format, self.read.hive) = (Some(Format::Parquet), false);
            (self.readiness.settle, self.on_change) = (0, Some(OnChange::Replace));
            self.poll = self.poll.or(Some(DATABASE_POLL));
        }
        self
    }
}

fn patterns(
    table: &mut KeyReader,
    key: &'static str,
    variables: Variables,
) -> Vec<Located<String>> {
    let written = if key == "path" { table.filled_list(key) } else { table.list(key) };
    let mut expand = |Located { value, span }: Located<String>| {
        let checked = values::path(&value, variables);
        let problem =
            |help| Problem::at(&span, format!("`{key}` cannot have this value")).help(help);
        let value = checked.map_err(|help| table.report(problem(help))).ok()?;
        Some(Located { value, span })
    };
    written.into_iter().filter_map(&mut expand).collect()
}

fn read_options(table: &mut KeyReader) -> (ReadOptions, Vec<Located<String>>) {
    let (types, typed) = read_types(table, ValueForm::Types, declared).into_iter().unzip();
    let encoding = |label: &str| {
        encoding_rs::Encoding::for_label_no_replacement(label.as_bytes())
            .or_else(|| encoding_rs::Encoding::for_label_no_replacement(label.replace(['-', '_'], "").as_bytes()))
            .ok_or(r#"write a label such as "utf-8", "utf-16le", "windows-1252", "gbk" or "shift_jis""#.into())
    };
    let zone = |name: &str| {
        Timestamp::zone_named(name)
            .ok_or_else(|| r#"write a zone's name, such as "UTC" or "Europe/Berlin""#.into())
    };
    let defaults = ReadOptions::default();
    let header = table.flag("header");
    let options = ReadOptions {
        format: table.named("format", &Format::names(), Format::from_name),
        header: header.unwrap_or(true),
        header_is_stated: header.is_some(),
        expected: defaults.expected,
        columns: Some(names(table, "columns", "give each column a name of its own"))
            .filter(|names| !names.is_empty()),
        delimiter: table.parsed("delimiter", values::source_delimiter).map(|at| at.value),
        quote: table.parsed("quote", values::mark).map(|at| at.value),
        escape: table.parsed("escape", values::mark).and_then(|at| at.value),
        skip: table.count("skip"),
        footer: table.count("footer"),
        decimal_mark: table.choice("decimal_mark", &[(".", b'.'), (",", b',')]),
        encoding: table.parsed("encoding", encoding).map(|at| at.value),
        nulls: table.texts("nulls").map(|list| list.iter().map(|at| at.value.clone()).collect()),
        sheets: names(table, "sheet", "name each sheet once"),
        zone: table.parsed("timezone", zone).map_or(defaults.zone, |at| at.value),
        types,
        limits: defaults.limits,
        hive: table.flag("hive").unwrap_or(defaults.hive),
        roots: defaults.roots,
        members: members(table),
        mixed_currencies: table.flag("mixed_currencies").unwrap_or(defaults.mixed_currencies),
    };
    for (key, mark) in [("quote", options.quote.flatten()), ("escape", options.escape)] {
        let delimiters = options.delimiter.as_deref().unwrap_or(",;|").as_bytes();
        let is_delimiter = mark.is_some_and(|mark| delimiters.contains(&mark));
        let message = format!("`{key}` cannot be part of the delimiter");
        table.refuse_if(
            is_delimiter,
            key,
            &message,
            "choose another character, or set `delimiter`",
        );
    }
    table.refuse_if(
        options.footer > Some(MOST_FOOTER_LINES),
        "footer",
        &format!("`footer` cannot be more than {MOST_FOOTER_LINES}"),
        "leave a longer end out with `where`",
    );
    (options, typed)
}

/// A glob matches a member in any folder of its archive.
fn members(table: &mut KeyReader) -> Option<globset::GlobSet> {
    let mut globs = Vec::new();
    for text in table.filled_list("members") {
        match globset::Glob::new(&format!("**/{}", text.value)) {
            Ok(glob) => globs.push(glob),
            Err(error) => table.report(
                Problem::at(&text.span, "`members` cannot have this value")
                    .help(error.kind().to_string()),
            ),
        }
    }
    globset::GlobSet::new(&globs).ok().filter(|set| !set.is_empty())
}

/// Reads a list in which no name may appear twice.
fn names(table: &mut KeyReader, key: &'static str, help: &str) -> Vec<String> {
    let names = table.filled_list(key);
    let mut seen = HashSet::new();
    for name in names.iter().filter(|name| !seen.insert(fold_name(name))) {
        let problem = Problem::at(&name.span, format!("`{}` is in `{key}` twice", name.value));
        table.report(problem.help(format!("{help}; letter case does not count")));
    }
    names.iter().map(|name| name.trim().to_owned()).collect()
}

/// The entries of `types`. `parse` takes a column's name and the text of its type.
pub(super) fn read_types<T>(
    table: &mut KeyReader,
    form: ValueForm,
    parse: impl Fn(&str, &str) -> Result<T, String>,
) -> Vec<(T, Located<String>)> {
    let as_table = |value: Value<'_>| {
        let example = r#"write a table, such as { amount = "decimal", day = "date" }"#;
        let entries = value.get_ref().as_table().ok_or(example)?.iter();
        let entry = |(column, ty): (&toml::Spanned<std::borrow::Cow<str>>, Value)| {
            let name = Located { value: column.get_ref().trim().to_owned(), span: column.span() };
            let declared = text_of(ty).and_then(|text| parse(&name, text));
            (name, ty.span(), declared)
        };
        Ok(entries.map(entry).collect::<Vec<_>>())
    };
    let mut types = Vec::new();
    for (name, span, declared) in
        table.read("types", form, as_table).map(|at| at.value).unwrap_or_default()
    {
        match declared {
            Ok(declared) => types.push((declared, name)),
            Err(help) => table.report(
                Problem::at(&span, format!("`{}` cannot have this type", name.value)).help(help),
            ),
        }
    }
    types
}

fn declared(column: &str, text: &str) -> Result<DeclaredType, String> {
    let text = text.trim();
    let (name, pattern) =
        text.split_once(' ').map_or((text, None), |(name, rest)| (name, Some(rest.trim())));
    let ty = Type::ALL.into_iter().find(|ty| ty.name().eq_ignore_ascii_case(name));
    let ty = ty.ok_or_else(|| suggestions::hint(name, &Type::ALL.map(Type::name), "types"))?;
    if let Some(pattern) = pattern {
        if !ty.is_time() {
            return Err("only a date or a timestamp takes a pattern".into());
        }
        TimeFormat::new(pattern)?;
    }
    Ok(DeclaredType { column: column.to_owned(), ty, pattern: pattern.map(str::to_owned) })
}

fn marker(text: &str) -> Result<String, String> {
    if text.is_empty() || text.contains(['/', '\\']) {
        return Err(r#"write a suffix such as ".done", or a file name such as "_SUCCESS""#.into());
    }
    Ok(text.to_owned())
}

fn corrections(value: Value) -> Result<Option<Micros>, String> {
    match value.get_ref() {
        DeValue::Boolean(is_on) => Ok(is_on.then_some(Micros::MAX)),
        DeValue::String(text) if let Ok(keep @ 1..) = values::duration(text) => Ok(Some(keep)),
        _ => Err(r#"write true, or how long a file can be taken back, such as "30d""#.into()),
    }
}

fn after(value: Value, variables: Variables) -> Result<After, String> {
    let choices = || r#"write "keep", "delete" or { archive = "DIR" }"#.to_owned();
    match value.get_ref() {
        DeValue::String(text) if text == "keep" => Ok(After::Keep),
        DeValue::String(text) if text == "delete" => Ok(After::Delete),
        DeValue::Table(entries) if entries.len() == 1 => {
            let folder = text_of(entries.get("archive").ok_or_else(choices)?)?;
            values::path(folder, variables).map(After::Archive)
        }
        _ => Err(choices()),
    }
}
