//! One pass over a text file that checks it, hashes it and cuts it at record boundaries.

use twox_hash::XxHash3_64;

use super::closing::{LastLines, Place};
use super::content::Storage;
use super::pieces::{Piece, Pieces};
use super::resume::{Progress, extent_at, find_known};
use super::syntax::Top;
use super::{Lanes, View, first_line, view_lengths};
use crate::format::extent::{AboveFooter, Settled};
use crate::format::layout::describe_titles;
use crate::format::{Ends, Fault, File, Header, Limits, Relation, Resume, Survey};

/// Small enough to stay in a core's cache through the checks.
const STRIDE: usize = 256 << 10;
/// A longer opening is known by this much of it.
const OPENING_BYTES: usize = 4 << 10;

/// JSON has no header, so all of it is read for its keys.
pub fn read_header(file: &File) -> Result<Header, Fault> {
    let storage = Storage::of(file)?;
    let top = Top::read(file, &storage, &mut storage.open(file.input, 0..u64::MAX)?, None, false)?;
    let header = top.syntax.header()?;
    if header.open { Ok(survey(file, Resume::default(), None)?.header) } else { Ok(header) }
}

pub fn survey(file: &File, resume: Resume, lanes: Option<Lanes>) -> Result<Survey, Fault> {
    let storage = Storage::of(file)?;
    let resume = Resume { follow: resume.follow || stops_early(file, &storage, resume)?, ..resume };
    let (mut relation, resumed) = find_known(file, &storage, resume)?;
    let known = resume.known.filter(|_| resumed.is_some());
    // The part of the known content that stays read. It lacks a footer that rows have moved down.
    let (kept, resumed) = resumed.unzip();
    let mut fresh = Progress::new(storage.open(file.input, 0..resume.end())?);
    let layout = known.and_then(|known| known.layout.layout());
    let Top { mut syntax, bytes: body, header_lines, first_rows, title } =
        Top::read(file, &storage, &mut fresh.window, layout, resume.follow)?;
    let opening = opening(fresh.window.peek(OPENING_BYTES)?, header_lines.end);

    let mut progress = match resumed {
        Some(progress) if progress.offset() >= body => {
            syntax.resume();
            progress
        }
        _ => {
            fresh.advance_to(body)?;
            Progress { lines: header_lines.end - 1, ..fresh }
        }
    };
    let (limits, follow) = (file.options.limits, resume.follow && syntax.can_follow());
    let earlier = Piece::new(body..progress.offset(), header_lines.end..progress.lines + 1);
    let mut pieces = Pieces::new(storage, syntax, limits, earlier);
    pieces.last_lines = LastLines::new(file.options.footer);
    if let Some(lanes) = lanes.filter(|_| resume.until.is_none()) {
        lanes.prove(file, &mut progress, &mut pieces)?;
    }
    while prove_more(&mut progress, &mut pieces, &limits, follow)? {}

    let mut extent = progress.fingerprint.finish(progress.lines);
    let mut first_line = kept.map_or(0, |kept| kept.lines) + 1;
    let layout = pieces.syntax.rules().map(|rules| rules.layout).filter(|_| extent.bytes > body);
    extent.layout = layout.map_or(Settled::Nothing, Settled::Layout);
    let former = known.and_then(|known| known.layout.above_footer());
    if let Some(known) =
        known.filter(|known| (known.bytes, known.hash) == (extent.bytes, extent.hash))
    {
        (relation, first_line) = (Relation::Same, known.lines + 1);
        pieces.clear();
        if let (Some(layout), Some(former)) = (layout, former) {
            extent.layout = Settled::WithFooter(layout, Box::new(former.clone()));
        }
    } else if let (Some(layout), Some(rules)) = (layout, pieces.syntax.rules()) {
        let rows = Place { offset: body, line: header_lines.end }..pieces.end();
        let (mut footer, end) =
            pieces.last_lines.footer(file, &storage, rules, &first_rows, rows)?;
        let above = match end {
            Some(end) => {
                let extent = extent_at(file, &storage, Resume { known: kept, ..resume }, end)?;
                Some(AboveFooter { extent, is_labelled: footer.is_labelled })
            }
            // Only blank lines have come since.
            None => former.filter(|_| kept == known && pieces.last_lines.is_empty()).cloned(),
        };
        if let Some(above) = above {
            extent.layout = Settled::WithFooter(layout, Box::new(above));
        }
        footer.skipped.retain(|&line| line >= first_line);
        let titles = title.map(|title| describe_titles(&title, header_lines.start));
        pieces.notes = titles.into_iter().chain(footer.describe()).collect();
        pieces.footer = footer.into();
    }
    pieces.former_footer = known.map_or(0, |known| known.lines + 1 - first_line);
    let is_whole =
        extent.has_final_newline() || storage.is_packed() || pieces.syntax.closes_last_record();
    let ends = Some(Ends { opening, may_be_cut: extent.lines > 0 && !is_whole });
    let (header, table) = (pieces.syntax.header()?, Box::new(pieces));
    Ok(Survey { header, extent, relation, ends, first_line, header_at: header_lines, table })
}

/// Whether the text goes on where `until` ends it. Rows that were put above a footer since then have
/// moved the end of that step into the middle of a record, which must be left for the next.
fn stops_early(file: &File, storage: &Storage, resume: Resume) -> Result<bool, Fault> {
    let Some(until) = resume.until else { return Ok(false) };
    let mut window = storage.open(file.input, until..until.saturating_add(1))?;
    Ok(window.peek(1)?.iter().any(|byte| !b"\r\n".contains(byte)))
}

/// Hashes the first lines of a text without the last line end, which may come later.
fn opening(text: &[u8], lines: u64) -> u64 {
    let mut end = 0;
    for _ in 0..lines.min(OPENING_BYTES as u64) {
        end += first_line(&text[end..]).unwrap_or(text.len() - end);
    }
    XxHash3_64::oneshot(text[..end].trim_ascii_end())
}

/// Takes in the next whole records, and says whether there may be more.
pub(super) fn prove_more(
    progress: &mut Progress,
    pieces: &mut Pieces,
    limits: &Limits,
    follow: bool,
) -> Result<bool, Fault> {
    let line = pieces.syntax.line_of(progress.lines + 1);
    let mut in_quotes = false;
    for length in view_lengths(STRIDE, limits) {
        let view = progress.window.view(length)?;
        let whole = View { is_last: view.is_last && !follow, ..view };
        let frame = pieces.syntax.frame(whole, progress.lines + 1)?;
        in_quotes = frame.in_quotes;
        if frame.bytes == 0 && !view.is_last {
            continue;
        }
        let (text, is_last) = (&view.text[..frame.bytes], view.is_last);
        pieces.has_backslash |= pieces.storage.check(text, line)?;
        if whole.is_last && in_quotes {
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
