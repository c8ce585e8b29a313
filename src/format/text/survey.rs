//! One pass over a text file that checks it, hashes it and cuts it at record boundaries.
//!
//! If the file starts with content that was read before, the survey covers only what follows that
//! content.

use twox_hash::XxHash3_64;

use super::Sharding;
use super::content::TextStorage;
use super::footer::{LastLines, LineStart};
use super::pieces::{Piece, Pieces};
use super::prove::prove_more;
use super::resume::{TextPosition, extent_at, find_known};
use super::syntax::Preamble;
use crate::format::extent::{AboveFooter, SettledLayout};
use crate::format::framing::first_line;
use crate::format::layout::describe_titles;
use crate::format::{Fault, File, Header, Relation, Resume, Survey, TextBoundaries};

/// Only this much of a file's first lines is hashed to recognise the file.
const OPENING_BYTES: usize = 4 << 10;

/// JSON has no header, so all of it is read for its keys.
pub fn read_header(file: &File) -> Result<Header, Fault> {
    let storage = TextStorage::of(file)?;
    let top =
        Preamble::read(file, &storage, &mut storage.open(file.input, 0..u64::MAX)?, None, false)?;
    let header = top.syntax.header()?;
    if header.open { Ok(survey(file, Resume::default(), None)?.header) } else { Ok(header) }
}

pub fn survey(file: &File, resume: Resume, shards: Option<Sharding>) -> Result<Survey, Fault> {
    let storage = TextStorage::of(file)?;
    let resume = Resume { follow: resume.follow || stops_early(file, &storage, resume)?, ..resume };
    let (mut relation, resumed) = find_known(file, &storage, resume)?;
    let known = resume.known.filter(|_| resumed.is_some());
    // `kept` is the known content that stays read. It lacks a footer that new rows have moved down.
    let (kept, resumed) = resumed.unzip();
    let mut fresh = TextPosition::new(storage.open(file.input, 0..resume.end())?);
    let layout = known.and_then(|known| known.layout.layout());
    let Preamble { mut syntax, bytes: body, header_lines, first_rows, title } =
        Preamble::read(file, &storage, &mut fresh.window, layout, resume.follow)?;
    let opening = opening(fresh.window.peek(OPENING_BYTES)?, header_lines.end);

    let mut progress = match resumed {
        Some(progress) if progress.offset() >= body => {
            syntax.resume();
            progress
        }
        _ => {
            fresh.advance_to(body)?;
            TextPosition { lines: header_lines.end - 1, ..fresh }
        }
    };
    // An array numbers its records from 1, even if blank lines before it were once read as lines.
    let mut first_line = kept.map_or(0, |kept| kept.lines).min(progress.lines) + 1;
    let (limits, follow) = (file.options.limits, resume.follow && syntax.can_follow());
    let earlier = Piece::new(body..progress.offset(), header_lines.end..progress.lines + 1);
    let mut pieces = Pieces::new(storage, syntax, limits, earlier);
    pieces.last_lines = LastLines::new(file.options.footer);
    if let Some(shards) = shards.filter(|_| resume.until.is_none()) {
        shards.prove(file, &mut progress, &mut pieces)?;
    }
    while prove_more(&mut progress, &mut pieces, &limits, follow)? {}

    let mut extent = progress.fingerprint.finish(progress.lines);
    let layout = pieces.syntax.rules().map(|rules| rules.layout).filter(|_| extent.bytes > body);
    extent.layout = layout.map_or(SettledLayout::Nothing, SettledLayout::Layout);
    let former = known.and_then(|known| known.layout.above_footer());
    if let Some(known) =
        known.filter(|known| (known.bytes, known.hash) == (extent.bytes, extent.hash))
    {
        (relation, first_line) = (Relation::Same, known.lines + 1);
        pieces.clear();
        if let (Some(layout), Some(former)) = (layout, former) {
            extent.layout = SettledLayout::WithFooter(layout, Box::new(former.clone()));
        }
    } else if let (Some(layout), Some(rules)) = (layout, pieces.syntax.rules()) {
        let rows = LineStart { offset: body, line: header_lines.end }..pieces.end();
        let (mut footer, end) =
            pieces.last_lines.footer(file, &storage, rules, &first_rows, rows)?;
        let above = match end {
            Some(end) => {
                let extent = extent_at(file, &storage, Resume { known: kept, ..resume }, end)?;
                Some(AboveFooter { extent, is_labelled: footer.is_labelled })
            }
            // Only blank lines have come since the file was last read.
            None => former.filter(|_| kept == known && pieces.last_lines.is_empty()).cloned(),
        };
        if let Some(above) = above {
            extent.layout = SettledLayout::WithFooter(layout, Box::new(above));
        }
        footer.skipped.retain(|&line| line >= first_line);
        let titles = title.map(|title| describe_titles(&title, header_lines.start));
        pieces.notes = titles.into_iter().chain(footer.describe()).collect();
        pieces.footer = footer.into();
    }
    if first_line == 1 {
        pieces.syntax.check_wrapping(file)?;
    }
    pieces.former_footer = known.map_or(0, |known| known.lines + 1 - first_line);
    let is_whole =
        extent.has_final_newline() || storage.is_packed() || pieces.syntax.closes_last_record();
    let ends = Some(TextBoundaries { opening, may_be_cut: extent.lines > 0 && !is_whole });
    let (header, table) = (pieces.syntax.header()?, Box::new(pieces));
    Ok(Survey { header, extent, relation, ends, first_line, header_at: header_lines, table })
}

/// Whether the text goes on where `until` ends it. Rows that were put above a footer since then have
/// moved the end of that step into the middle of a record, which must be left for the next.
fn stops_early(file: &File, storage: &TextStorage, resume: Resume) -> Result<bool, Fault> {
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
