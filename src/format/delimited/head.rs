//! Settles a file's delimiter, title lines and header.

use std::cmp::Reverse;
use std::ops::Range;

use super::Layout;
use super::reading::Reading;
use crate::format::text::{View, first_line, line_count};
use crate::format::{Fault, File, Format, Header};

const DELIMITERS: [u8; 4] = *b",\t;|";
/// So many rows are enough to go by.
const ENOUGH_ROWS: usize = 24;

pub(in crate::format) struct Head {
    pub header: Header,
    pub layout: Layout,
    /// Where the rows begin.
    pub bytes: usize,
    /// The header's own, counted from 1.
    pub lines: Range<u64>,
}

/// Goes by whole lines from the top of a file. `None` if it takes more of them, and `is_all` is not
/// set. A `known` layout stands, unless the options differ.
pub(in crate::format) fn read_head(
    sample: View,
    is_all: bool,
    file: &File,
    known: Option<Layout>,
) -> Result<Option<Head>, Fault> {
    let (text, options) = (sample.text, file.options);
    let known = known.filter(|known| {
        options.delimiter.is_none_or(|delimiter| delimiter == known.dialect.delimiter)
            && options.skip.is_none_or(|skip| skip as u64 <= known.title_lines)
    });
    let declared = declared_delimiter(text);
    let skip = known.map(|known| known.title_lines as usize).or(options.skip);
    let start = skip_lines(text, skip.unwrap_or(0).max(declared.is_some().into()));
    let view = View { text: &text[start..], ..sample };
    let read = |delimiter| Reading::new(view, delimiter, options, skip.is_none());
    let (reading, rival) = match (known, options.delimiter.or(declared)) {
        (Some(known), _) => (Reading::with(view, known.dialect, options, false), None),
        (None, Some(delimiter)) => (read(delimiter), None),
        (None, None) => choose(view.text, file, read),
    };
    if !is_all && reading.rows() < if known.is_some() { 1 } else { ENOUGH_ROWS } {
        return Ok(None);
    }
    if let Some(rival) = rival {
        return Err(Fault::AmbiguousDelimiter(reading.dialect.delimiter, rival));
    }

    let first = reading.first_record().unwrap_or(reading.bytes()..reading.bytes());
    let title_lines = line_count(&text[..start + first.start]);
    let header_text = if options.header { &view.text[first.clone()] } else { &[] };
    let (line, limit) = (title_lines + 1, options.limits.record_bytes);
    if header_text.trim_ascii_end().len() > limit {
        return Err(Fault::RecordTooLong { line, limit, in_quotes: false });
    }
    if first.is_empty() && reading.in_quotes() && view.is_last {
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
    Ok(Some(Head {
        header,
        layout: Layout { dialect: reading.dialect, title_lines, width, trailing },
        bytes: start + first.start + header_text.len(),
        lines: line..line + line_count(header_text),
    }))
}

/// Excel's `sep=;` line, which gains delimiters when it is saved again.
fn declared_delimiter(text: &[u8]) -> Option<u8> {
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

/// The delimiter that fits the most rows, and another if that one is as likely.
fn choose<'a>(
    text: &[u8],
    file: &File,
    read: impl Fn(u8) -> Reading<'a>,
) -> (Reading<'a>, Option<u8>) {
    let has_header = file.options.header;
    let rank = |reading: &Reading| {
        (
            reading.fitting_rows(),
            !reading.has_inner_quotes(),
            // Cells often hold commas and seldom tabs.
            reading.dialect.delimiter == b'\t',
            !reading.splits_only_numbers(),
            // Names seldom hold a delimiter, and hardly ever more than they are divided by.
            if has_header { reading.width } else { 0 },
        )
    };
    let is_tsv = file.format() == Format::Tsv;
    let present = DELIMITERS.into_iter().filter(|&byte| memchr::memchr(byte, text).is_some());
    let candidates = present.filter(|&byte| has_header || !is_tsv || byte == b'\t');
    let mut readings: Vec<_> = candidates.map(&read).filter(|reading| reading.width > 1).collect();
    readings.sort_by_cached_key(|reading| Reverse(rank(reading)));
    let mut readings = readings.into_iter();
    let Some(best) = readings.next() else {
        let usual = read(file.format().usual_delimiter());
        let is_decimal_comma =
            usual.splits_only_numbers() && 2 * usual.fitting_rows() <= usual.rows();
        return (if is_decimal_comma { read(b';') } else { usual }, None);
    };
    let rival = readings.next().filter(|next| best.fitting_rows() > 0 && rank(next) == rank(&best));
    (best, rival.map(|rival| rival.dialect.delimiter))
}
