//! Proves a file before any of it is emitted.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::binary::{self, Opened};
use super::detect::{Content, nested_archive};
use super::table::Table;
use super::{
    Ends, Extent, Fault, File, Format, Limits, Reader, Relation, Resume, Wanted, parquet, text,
    xlsx, zip,
};
use crate::data::{FileTypes, fold_name};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// Trimmed, and unique after [`fold_name`]. Empty for an empty file.
    pub columns: Vec<String>,
    /// Any other name is just null, as in JSON.
    pub open: bool,
    /// For Parquet: the types of the columns.
    pub types: FileTypes,
    /// How many of the last columns come from the names of the file's folders.
    pub partitions: usize,
    /// For JSON: how many objects the file has.
    pub records: u64,
    /// For JSON, by column: the start of the first value of a key that every object has.
    pub samples: Vec<Option<String>>,
    /// For an archive of several JSON files: the header of each.
    pub members: Vec<Header>,
}

impl Header {
    /// The headers of an archive's JSON members, or else this one.
    pub fn parts(&self) -> &[Self] {
        if self.members.is_empty() { std::slice::from_ref(self) } else { &self.members }
    }

    /// An empty name becomes `column_N`, and a repeated one `name_2`, `name_3` and so on.
    pub(super) fn new(names: &[impl AsRef<str>], limits: &Limits) -> Result<Self, Fault> {
        if names.len() > limits.columns {
            return Err(Fault::TooManyColumns { limit: limits.columns });
        }
        let mut taken: HashSet<_> = names.iter().map(|name| fold_name(name.as_ref())).collect();
        let mut uses = HashMap::new();
        let unique = |(index, name): (usize, &str)| {
            let stem = if name.is_empty() { format!("column_{}", index + 1) } else { name.into() };
            let count = uses.entry(fold_name(name)).or_insert(0);
            *count += 1;
            if if name.is_empty() { taken.insert(stem.clone()) } else { *count == 1 } {
                return stem;
            }
            *count = (*count).max(2);
            while !taken.insert(fold_name(&format!("{stem}_{count}"))) {
                *count += 1;
            }
            format!("{stem}_{count}")
        };
        let names = names.iter().map(|name| name.as_ref().trim());
        Ok(Self { columns: names.enumerate().map(unique).collect(), ..Self::default() })
    }

    /// For a file with no header line.
    pub(super) fn unnamed(width: usize, file: &File) -> Result<Self, Fault> {
        let limits = &file.options.limits;
        match &file.options.columns {
            Some(names) => Self::new(names, limits),
            None => {
                let numbers = (1..=width).take(limits.columns.saturating_add(1));
                Self::new(&numbers.map(|number| number.to_string()).collect::<Vec<_>>(), limits)
            }
        }
    }
}

/// Reads no more of the file than it must: for delimited text, only its top.
pub fn read_header(file: &File) -> Result<Header, Fault> {
    let mut header = match Content::of(file, false)? {
        Content::Archive => survey_archive(file, Resume::default())?.header,
        Content::Table(format) => file.read_as(format, |file| {
            open_binary(file)?.map_or_else(|| text::read_header(file), |opened| Ok(opened.header))
        })?,
    };
    header.add_partitions(file.partitions());
    Ok(header)
}

/// Checks archive, encoding, quotes and limits, and finds the header, the pieces and the
/// fingerprint. The result does not depend on the plan.
pub fn survey(file: &File, resume: Resume) -> Result<Survey, Fault> {
    survey_in_lanes(file, resume, None)
}

/// Like [`survey`], and with the same result, but a large file may be proven by several threads.
pub fn survey_in_lanes(
    file: &File,
    resume: Resume,
    lanes: Option<text::Lanes>,
) -> Result<Survey, Fault> {
    let mut survey = match content(file, resume)? {
        Content::Archive => survey_archive(file, resume),
        Content::Table(format) => survey_table(file, format, resume, lanes),
    }?;
    survey.header.add_partitions(file.partitions());
    Ok(survey)
}

fn content(file: &File, resume: Resume) -> Result<Content, Fault> {
    Content::of(file, resume.known.is_some_and(|known| known.layout.layout().is_some()))
}

fn survey_archive(file: &File, resume: Resume) -> Result<Survey, Fault> {
    zip::survey(file, resume, |member, resume| match content(member, resume)? {
        Content::Archive => Err(nested_archive()),
        Content::Table(format) => survey_table(member, format, resume, None),
    })
}

fn survey_table(
    file: &File,
    format: Format,
    resume: Resume,
    lanes: Option<text::Lanes>,
) -> Result<Survey, Fault> {
    file.read_as(format, |file| match open_binary(file)? {
        Some(opened) => binary::survey(file, resume, opened),
        None => text::survey(file, resume, lanes),
    })
}

/// `None` for a text format.
pub(super) fn open_binary(file: &File) -> Result<Option<Opened>, Fault> {
    let open = match file.format() {
        Format::Parquet => parquet::open,
        Format::Xlsx => xlsx::open,
        Format::Csv | Format::Tsv | Format::Jsonl | Format::Json => return Ok(None),
    };
    if file.size == 0 {
        return Ok(Some(Opened::empty()));
    }
    open(file).map(Some)
}

/// Covers the new end of a file that grew, nothing of one that is the same, and all of any other.
pub struct Survey {
    pub(super) header: Header,
    pub(super) extent: Extent,
    pub(super) relation: Relation,
    pub(super) ends: Option<Ends>,
    pub(super) first_line: u64,
    /// The lines of the header, which follow those of the title. Both count from the file's top.
    pub(super) header_at: Range<u64>,
    pub(super) table: Box<dyn Table>,
}

impl Survey {
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Leaves the keys of Hive folders out of the header. A plan that wants one still gets it.
    pub fn hide_partitions(&mut self) {
        self.header.hide_partitions();
    }

    pub fn extent(&self) -> &Extent {
        &self.extent
    }

    pub fn relation(&self) -> Relation {
        self.relation
    }

    /// Only a text file has them.
    pub fn ends(&self) -> Option<Ends> {
        self.ends
    }

    /// Whether the whole file, and not only its new end, has any line below its header.
    pub fn has_rows(&self) -> bool {
        self.extent.lines >= self.header_at.end.max(1)
    }

    /// The line numbers covered, counted from 1.
    pub fn lines(&self) -> Range<u64> {
        self.first_line..self.extent.lines + 1
    }

    /// How many of [`Survey::lines`] stand above the header.
    pub fn title_lines(&self) -> u64 {
        self.header_at.start.saturating_sub(self.first_line)
    }

    /// How many of [`Survey::lines`] the header takes.
    pub fn header_lines(&self) -> u64 {
        self.header_at.end.saturating_sub(self.header_at.start.max(self.first_line))
    }

    /// A small file, or one that is costly to unpack, keeps its content so that it is read once.
    pub fn kept_bytes(&self) -> usize {
        self.table.kept_bytes()
    }

    /// Drops the kept content; the reader will need the file.
    pub fn release(&mut self) {
        self.table.release();
    }

    /// Matches `wanted` to this file's columns, and settles how its numbers and dates are written.
    /// The first line covered gets `first_position`.
    pub fn bind(
        self,
        file: &File,
        wanted: &[Wanted],
        first_position: u64,
    ) -> Result<Reader, Fault> {
        Reader::new(self, file, wanted, first_position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_and_empty_names_become_unique() {
        let names = [" id", "ID", "", "id_2", "column_3", "id", ""];
        let header = Header::new(&names, &Limits::default()).unwrap();
        assert_eq!(
            header.columns,
            ["id", "ID_3", "column_3_2", "id_2", "column_3", "id_4", "column_7"]
        );
    }
}
