//! Settles a file's delimiter, title lines and header, by offering its top to the layout module.
//!
//! A file that has grown keeps the layout that its receipt records, so that its new rows are read
//! as its old ones were.

use std::ops::Range;
use std::sync::Arc;

use super::Rules;
use super::later_header::HeaderFinder;
use super::records::Grammar;
use super::trial::TrialParse;
use crate::format::dialect::TableLayout;
use crate::format::framing::{first_line, line_count};
use crate::format::layout::{self, DELIMITERS, Row, SAMPLE_ROWS};
use crate::format::window::View;
use crate::format::{Ambiguity, Fault, File, Format, Header};

/// This many rows are enough to go by, if they are so long that they fill [`ENOUGH_BYTES`].
const ENOUGH_ROWS: usize = 24;
const ENOUGH_BYTES: usize = 64 << 10;
/// This byte stands in as the delimiter of a single column whose cells hold commas.
const UNIT_SEPARATOR: u8 = 0x1f;

pub(in crate::format) struct Head {
    pub header: Header,
    pub rules: Rules,
    /// The rows begin at this offset.
    pub bytes: usize,
    /// The header takes these lines, counted from 1.
    pub lines: Range<u64>,
    pub first_rows: Vec<Row>,
    /// Only the first title that was detected is kept. Lines that `skip` leaves out do not count.
    pub title: Option<Row>,
}

/// Settles the layout from whole lines at the top of a file. Gives `None` if it needs more lines
/// and `is_all` is not set. A `known` layout stands, unless the options contradict it.
pub(in crate::format) fn read_head(
    sample: View,
    is_all: bool,
    file: &File,
    known: Option<TableLayout>,
) -> Result<Option<Head>, Fault> {
    let (text, options) = (sample.text, file.options);
    let stated = options.delimiter.as_ref().map(String::as_bytes);
    let known = known.filter(|known| {
        stated.is_none_or(|delimiter| delimiter[0] == known.dialect.delimiter)
            && options.skip.is_none_or(|skip| skip as u64 <= known.title_lines)
    });
    let declared = declared_delimiter(text).map(|delimiter| [delimiter]);
    let skip = known.map(|known| known.title_lines as usize).or(options.skip).unwrap_or(0);
    let start = skip_lines(text, skip.max(declared.is_some().into()));
    let (view, line) = (View { text: &text[start..], ..sample }, line_count(&text[..start]) + 1);
    let read = |delimiter: &[u8]| TrialParse::new(view, line, delimiter, options);
    let (mut reading, rival) = match (known, stated.or(declared.as_ref().map(|it| &it[..]))) {
        (Some(TableLayout { dialect, .. }), _) => {
            let found = [dialect.delimiter];
            let grammar = Grammar::new(stated.unwrap_or(&found), dialect.padding, options);
            (TrialParse::settled(view, line, grammar, options), None)
        }
        (None, Some(delimiter)) => (read(delimiter), None),
        (None, None) => choose(view.text, file, read),
    };
    let enough = match known {
        Some(_) => 1,
        None if text.len() < ENOUGH_BYTES => SAMPLE_ROWS,
        None => ENOUGH_ROWS,
    };
    if !is_all && reading.sampled < enough {
        return Ok(None);
    }
    if let Some(ambiguity) = rival.or(reading.heading.ambiguity.take()) {
        return Err(ambiguity.into());
    }

    let first = reading.first_record().unwrap_or(reading.bytes..reading.bytes);
    let title_lines = line_count(&text[..start + first.start]);
    let header_text = if options.header { &view.text[first.clone()] } else { &[] };
    let (line, limit) = (title_lines + 1, options.limits.record_bytes);
    if header_text.trim_ascii_end().len() > limit {
        return Err(Fault::RecordTooLong { line, limit, in_quotes: false });
    }
    if first.is_empty() && reading.in_quotes && view.is_last {
        return Err(Fault::OpenQuote { line });
    }
    let (width, trailing) = match known {
        Some(known) if options.header || options.columns.is_none() => (known.width, known.trailing),
        _ => (reading.width, reading.trailing),
    };
    let header = if options.header {
        let names = reading.names(width.min(options.limits.columns.saturating_add(1)));
        Header::new(&names, &options.limits)?
    } else if first.is_empty() {
        Header::default()
    } else {
        Header::unnamed(width, file)?
    };
    let width = header.columns.len().max(1);
    let layout = TableLayout { dialect: reading.grammar.dialect(), title_lines, width, trailing };
    let finder = reading.can_tell_repeats().then(|| {
        Arc::new(HeaderFinder::new(&reading.table()[0], reading.body(), &reading.grammar, options))
    });
    let TrialParse { grammar, mut rows, heading, .. } = reading;
    let first_rows = rows.split_off(rows.len().min(heading.at + usize::from(options.header)));
    Ok(Some(Head {
        header,
        rules: Rules { grammar, layout, quote_is_stated: options.quote.is_some(), finder },
        bytes: start + first.start + header_text.len(),
        lines: line..line + line_count(header_text),
        first_rows,
        title: rows.into_iter().take(heading.at).next(),
    }))
}

/// Reads Excel's `sep=;` line, which gains delimiters when the file is saved again.
pub(in crate::format) fn declared_delimiter(text: &[u8]) -> Option<u8> {
    let line = &text[..first_line(text).unwrap_or(text.len())];
    let (key, rest) = line.strip_prefix(b"\"").unwrap_or(line).split_at_checked(4)?;
    let (&delimiter, rest) = rest.split_first()?;
    let is_declaration = key.eq_ignore_ascii_case(b"sep=")
        && (delimiter == b'\t' || delimiter.is_ascii_punctuation() && delimiter != b'"')
        && rest.iter().all(|&byte| byte == delimiter || b"\" \r\n".contains(&byte));
    is_declaration.then_some(delimiter)
}

fn skip_lines(text: &[u8], lines: usize) -> usize {
    let next = |&at: &usize| first_line(&text[at..]).map(|length| at + length);
    std::iter::successors(Some(0), next).nth(lines).unwrap_or(text.len())
}

/// Gives the reading of the likeliest delimiter, and any ambiguity about that delimiter.
fn choose<'a>(
    text: &[u8],
    file: &File,
    read: impl Fn(&[u8]) -> TrialParse<'a>,
) -> (TrialParse<'a>, Option<Ambiguity>) {
    let (options, is_tsv) = (file.options, file.format() == Format::Tsv);
    let present = DELIMITERS.into_iter().filter(|&byte| memchr::memchr(byte, text).is_some());
    let tried = present.filter(|&byte| options.header || !is_tsv || byte == b'\t');
    let mut readings: Vec<_> =
        tried.map(|byte| read(&[byte])).filter(TrialParse::has_columns).collect();
    let candidates: Vec<_> = readings.iter().map(TrialParse::candidate).collect();
    let (reading, rival) = match layout::choose_delimiter(&candidates) {
        Some((best, rival)) => (readings.swap_remove(best), rival),
        None => {
            let usual = read(&[file.format().usual_delimiter()]);
            let is_mostly_parted = 2 * usual.fitting_rows() <= usual.table().len();
            if usual.splits_only_numbers() && is_mostly_parted {
                (read(b";"), None)
            } else if !is_tsv
                && options.header
                && usual.heading.ambiguity.is_none()
                && is_mostly_parted
                && layout::is_one_column(usual.body())
            {
                (read(&[UNIT_SEPARATOR]), None)
            } else {
                (usual, None)
            }
        }
    };
    let ambiguity = rival.or_else(|| reading.other_dialect());
    (reading, ambiguity)
}
