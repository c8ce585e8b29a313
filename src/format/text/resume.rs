//! Finds where the known content of a file ends.

use super::content::Storage;
use super::window::Window;
use crate::format::extent::{Fingerprint, SEGMENT};
use crate::format::{Extent, Fault, File, Relation, Resume};

/// A place in a file's text, with all that comes before it hashed.
pub(super) struct Progress {
    pub window: Window,
    pub fingerprint: Fingerprint,
    /// How many lines come before it.
    pub lines: u64,
}

impl Progress {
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

/// Gives [`Relation::Grew`] and the start of the next line if the known content is a prefix, even
/// if nothing follows it.
pub(super) fn compare(
    file: &File,
    storage: &Storage,
    resume: Resume,
) -> Result<(Relation, Option<Progress>), Fault> {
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
    storage: &Storage,
    known: &Extent,
    resume: Resume,
) -> Result<Option<Progress>, Fault> {
    let mut progress = Progress::new(storage.open(file.input, 0..resume.end())?);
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
