//! Finds where the known content of a file ends.
//!
//! Content counts as known only if its hash matches the receipt's, so a rewritten file is never
//! taken for one that grew.

use super::content::TextStorage;
use super::footer::LineStart;
use crate::format::extent::{Fingerprint, SEGMENT};
use crate::format::window::Window;
use crate::format::{Extent, Fault, File, Relation, Resume};

/// A position in a file's text, with all that comes before it hashed.
pub(super) struct TextPosition {
    pub window: Window,
    pub fingerprint: Fingerprint,
    /// This many lines come before the position.
    pub lines: u64,
}

impl TextPosition {
    pub fn new(window: Window) -> Self {
        Self { window, fingerprint: Fingerprint::default(), lines: 0 }
    }

    pub fn offset(&self) -> u64 {
        self.fingerprint.bytes()
    }

    /// Stops early at the end of the text.
    pub fn advance_to(&mut self, offset: u64) -> Result<(), Fault> {
        while self.offset() < offset {
            let text = self.window.peek((offset - self.offset()).min(4 * SEGMENT) as usize)?;
            let length = text.len();
            if length == 0 {
                break;
            }
            self.fingerprint.add(text);
            self.window.consume(length);
        }
        Ok(())
    }
}

/// An extent that a file starts with, and the place after it.
type KnownPrefix<'a> = (&'a Extent, TextPosition);

/// Does what [`compare`] does, and also gives the extent that the file starts with. That is the
/// extent above the footer if rows have been added above the footer, or below an unlabelled one.
pub(super) fn find_known<'a>(
    file: &File,
    storage: &TextStorage,
    resume: Resume<'a>,
) -> Result<(Relation, Option<KnownPrefix<'a>>), Fault> {
    let (relation, mut whole) = compare(file, storage, resume)?;
    if let Some(above) = resume.known.and_then(|known| known.layout.above_footer()) {
        let stays = match &mut whole {
            Some(whole) => above.is_labelled || whole.window.peek(1)?.is_empty(),
            None => false,
        };
        let shorter = Resume { known: Some(&above.extent), ..resume };
        if !stays && let (relation, Some(progress)) = compare(file, storage, shorter)? {
            return Ok((relation, Some((&above.extent, progress))));
        }
    }
    Ok((relation, resume.known.zip(whole)))
}

/// Gives the extent of a file's text up to `end`, which must not lie within the known content.
pub(super) fn extent_at(
    file: &File,
    storage: &TextStorage,
    resume: Resume,
    end: LineStart,
) -> Result<Extent, Fault> {
    let mut progress = match resume.known {
        Some(known) => pass_known(file, storage, known, resume)?.ok_or(Fault::Changed)?,
        None => TextPosition::new(storage.open(file.input, 0..end.offset)?),
    };
    progress.advance_to(end.offset)?;
    Ok(progress.fingerprint.finish(end.line - 1))
}

/// Gives [`Relation::Grew`] and the start of the next line if the known content is a prefix, even
/// if nothing follows it.
fn compare(
    file: &File,
    storage: &TextStorage,
    resume: Resume,
) -> Result<(Relation, Option<TextPosition>), Fault> {
    let Some(known) = resume.known else { return Ok((Relation::New, None)) };
    let Some(mut progress) = pass_known(file, storage, known, resume)? else {
        return Ok((Relation::Different, None));
    };
    let line_end = match (known.last_byte(), progress.window.peek(2)?) {
        // All that was known is a byte-order mark.
        _ if known.lines == 0 => 0,
        (Some(b'\r'), [b'\n', ..]) => 1,
        (Some(b'\r' | b'\n') | None, _) | (_, []) => 0,
        (_, [b'\r', b'\n']) => 2,
        (_, [b'\r' | b'\n', ..]) => 1,
        _ => return Ok((Relation::CutShort { line: known.lines }, None)),
    };
    progress.advance_to(known.bytes + line_end)?;
    progress.lines = known.lines;
    Ok((Relation::Grew, Some(progress)))
}

fn pass_known(
    file: &File,
    storage: &TextStorage,
    known: &Extent,
    resume: Resume,
) -> Result<Option<TextPosition>, Fault> {
    let mut progress = TextPosition::new(storage.open(file.input, 0..resume.end())?);
    if resume.appended && storage.is_plain() && known.tail_start() > SEGMENT {
        progress.advance_to(SEGMENT)?;
        if !progress.fingerprint.skip_to_tail(known) {
            return Ok(None);
        }
        progress.window = storage.open(file.input, known.tail_start()..resume.end())?;
    }
    progress.advance_to(known.bytes)?;
    let same = progress.offset() == known.bytes && progress.fingerprint.hash() == known.hash;
    Ok(same.then_some(progress))
}
