//! One pass over a text file that checks it, hashes it and cuts it at record boundaries.

use super::content::Storage;
use super::pieces::{Piece, Pieces, Syntax};
use super::resume::{Progress, compare};
use super::{BYTE_ORDER_MARK, View, Window, view_lengths, whole_lines};
use crate::format::delimited::{self, Head, Layout};
use crate::format::{Fault, File, Header, Limits, Relation, Resume, Survey};

/// Small enough to stay in a core's cache through the checks.
const STRIDE: usize = 256 << 10;
/// The first try at seeing the header and some rows.
const SAMPLE: usize = 8 << 10;

pub fn read_header(file: &File) -> Result<Header, Fault> {
    let storage = Storage::of(file)?;
    let mut window = storage.open(file.input, 0..u64::MAX)?;
    Ok(read_head(file, &storage, &mut window, None, false)?.header)
}

pub fn survey(file: &File, resume: Resume) -> Result<Survey, Fault> {
    let storage = Storage::of(file)?;
    let (mut relation, resumed) = compare(file, &storage, resume)?;
    let known = resume.known.filter(|_| resumed.is_some());
    let mut top = Progress::new(storage.open(file.input, 0..u64::MAX)?);
    let layout = known.and_then(|known| known.layout);
    let head = read_head(file, &storage, &mut top.window, layout, resume.follow)?;
    let body = head.bytes as u64;

    let mut progress = match resumed {
        Some(progress) if progress.offset() >= body => progress,
        _ => {
            top.advance_to(body)?;
            Progress { lines: head.lines.end - 1, ..top }
        }
    };
    let earlier = Piece::new(body..progress.offset(), head.lines.end..progress.lines + 1);
    let syntax = Syntax::Delimited { layout: head.layout, quotes: known.is_some() };
    let mut pieces = Pieces::new(storage, syntax, file.options.limits, earlier);
    while prove_more(&mut progress, &mut pieces, &file.options.limits, resume.follow)? {}

    let mut extent = progress.fingerprint.finish(progress.lines);
    extent.layout = (extent.bytes > body).then_some(head.layout);
    if known.is_some_and(|known| known.bytes == extent.bytes) {
        relation = Relation::Same;
    }
    let first_line = known.map_or(0, |known| known.lines) + 1;
    let table = Box::new(pieces);
    Ok(Survey { header: head.header, extent, relation, first_line, header_at: head.lines, table })
}

/// Looks at ever more of the top of the file until the header is clear.
fn read_head(
    file: &File,
    storage: &Storage,
    window: &mut Window,
    known: Option<Layout>,
    follow: bool,
) -> Result<Head, Fault> {
    let limits = file.options.limits;
    let room = Limits { record_bytes: limits.record_bytes.saturating_add(STRIDE), ..limits };
    let mut lengths = view_lengths(SAMPLE, &room).peekable();
    loop {
        let view = window.view(lengths.next().unwrap_or(SAMPLE))?;
        let is_whole = view.is_last && !follow;
        let text = if is_whole { view.text } else { &view.text[..whole_lines(view.text)] };
        storage.check(text, 1)?;
        let mark = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        let sample = delimited::Sample {
            view: View { text: &text[mark..], is_last: is_whole },
            is_all: view.is_last || lengths.peek().is_none(),
        };
        match delimited::read_head(sample, file, known)? {
            Some(head) if view.is_last || !head.header.columns.is_empty() => {
                return Ok(Head { bytes: head.bytes + mark, ..head });
            }
            Some(head) => {
                let (line, limit) = (head.lines.end, limits.record_bytes);
                let rest = View { text: &view.text[head.bytes + mark..], is_last: false };
                let in_quotes = delimited::frame(rest, head.layout.dialect).0.in_quotes;
                return Err(Fault::RecordTooLong { line, limit, in_quotes });
            }
            None => {}
        }
    }
}

/// Takes in the next whole records, and says whether there may be more.
fn prove_more(
    progress: &mut Progress,
    pieces: &mut Pieces,
    limits: &Limits,
    follow: bool,
) -> Result<bool, Fault> {
    let line = progress.lines + 1;
    let mut in_quotes = false;
    for length in view_lengths(STRIDE, limits) {
        let view = progress.window.view(length)?;
        let frame = pieces.syntax.frame(View { is_last: view.is_last && !follow, ..view });
        in_quotes = frame.in_quotes;
        if frame.bytes == 0 && !view.is_last {
            continue;
        }
        let (text, is_last) = (&view.text[..frame.bytes], view.is_last);
        pieces.storage.check(text, line)?;
        if is_last && !follow && in_quotes {
            return Err(Fault::OpenQuote { line: line + frame.lines });
        }
        pieces.add(text, frame.lines);
        progress.fingerprint.add(text);
        progress.window.consume(frame.bytes);
        progress.lines += frame.lines;
        return Ok(!is_last);
    }
    Err(Fault::RecordTooLong { line, limit: limits.record_bytes, in_quotes })
}
