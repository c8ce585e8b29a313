//! Opens a file with the reader of its format.
//!
//! No other module knows all the readers. Each way in detects the format alike, so a header, a
//! survey and a survey that is restored from its proof agree about a file.

use super::binary::{self, OpenedTable};
use super::detect::{DetectedContent, nested_archive};
use super::text::Pieces;
use super::{
    Fault, File, Format, Header, Proof, Relation, Resume, Survey, parquet, text, xlsx, zip,
};
use crate::data::codec;

/// Reads a file's header from no more bytes than it must, which for delimited text is only its top.
pub fn read_header(file: &File) -> Result<Header, Fault> {
    let mut header = match DetectedContent::of(file, false)? {
        DetectedContent::Archive => survey_archive(file, Resume::default())?.header,
        DetectedContent::Single(format) => file.read_as(format, |file| {
            open_binary(file)?.map_or_else(|| text::read_header(file), |opened| Ok(opened.header))
        })?,
    };
    header.add_partitions(file.partitions());
    Ok(header)
}

/// Opens the text of a file, unless its format is binary or it is a zip archive.
pub fn text_lines(file: &File) -> Result<Option<text::TextLines>, Fault> {
    match DetectedContent::of(file, false)? {
        DetectedContent::Archive | DetectedContent::Single(Format::Parquet | Format::Xlsx) => {
            Ok(None)
        }
        DetectedContent::Single(format) => {
            text::TextLines::new(file, !format.is_delimited()).map(Some)
        }
    }
}

/// Checks archive, encoding, quotes and limits, and finds the header, the pieces and the
/// fingerprint. The result does not depend on the plan.
pub fn survey(file: &File, resume: Resume) -> Result<Survey, Fault> {
    survey_in_shards(file, resume, None)
}

/// Gives the same result as [`survey`], but may prove a large file on several threads.
pub fn survey_in_shards(
    file: &File,
    resume: Resume,
    shards: Option<text::Sharding>,
) -> Result<Survey, Fault> {
    let mut survey = match content(file, resume)? {
        DetectedContent::Archive => survey_archive(file, resume),
        DetectedContent::Single(format) => survey_table(file, format, resume, shards),
    }?;
    survey.header.add_partitions(file.partitions());
    Ok(survey)
}

fn content(file: &File, resume: Resume) -> Result<DetectedContent, Fault> {
    DetectedContent::of(file, resume.known.is_some_and(|known| known.layout.layout().is_some()))
}

fn survey_archive(file: &File, resume: Resume) -> Result<Survey, Fault> {
    zip::survey(file, resume, |member, resume| match content(member, resume)? {
        DetectedContent::Archive => Err(nested_archive()),
        DetectedContent::Single(format) => survey_table(member, format, resume, None),
    })
}

fn survey_table(
    file: &File,
    format: Format,
    resume: Resume,
    shards: Option<text::Sharding>,
) -> Result<Survey, Fault> {
    file.read_as(format, |file| match open_binary(file)? {
        Some(opened) => binary::survey(file, resume, opened),
        None => text::survey(file, resume, shards),
    })
}

/// Opens a file that is read by offset, and gives `None` for a text format.
fn open_binary(file: &File) -> Result<Option<OpenedTable>, Fault> {
    let open = match file.format() {
        Format::Parquet => parquet::open,
        Format::Xlsx => xlsx::open,
        Format::Csv | Format::Tsv | Format::Jsonl | Format::Json => return Ok(None),
    };
    if file.size == 0 {
        return Ok(Some(OpenedTable::empty()));
    }
    open(file).map(Some)
}

impl Proof {
    /// `file` must be the one that was proven.
    pub fn into_survey(self, file: &File) -> Result<Survey, Fault> {
        let table = match (DetectedContent::of(file, true)?, &self.pieces) {
            (DetectedContent::Archive, Some(cuts)) => zip::reopen(file, cuts)?,
            (DetectedContent::Single(_), Some(cuts)) => {
                Box::new(codec::decode::<Pieces>(&mut &cuts[..]).map_err(|_| Fault::Changed)?)
            }
            (DetectedContent::Single(format), None) if self.relation != Relation::Same => {
                file.read_as(format, open_binary)?.ok_or(Fault::Changed)?.table
            }
            (_, None) => OpenedTable::empty().table,
        };
        Ok(self.with_table(table))
    }
}
