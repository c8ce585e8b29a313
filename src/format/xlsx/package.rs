//! Measures a workbook's parts before the library loads any, since a small archive can unpack to
//! more than there is memory for. The sizes that an archive declares are not trusted.

use std::io::{BufReader, Read};

use memchr::memmem;

use crate::format::binary::Seekable;
use crate::format::{Fault, Format};

/// A workbook's cells are held in memory.
pub(super) const MOST_BYTES: usize = 512 << 20;
/// The library spends this much memory on a string, for each of the tags around it.
const TAG_BYTES: usize = 8;
/// Buffers overlap by more than the longest word that is looked for.
const OVERLAP: usize = 32;

/// The features that a workbook may use. Each takes another pass over a sheet, which most workbooks
/// are spared.
#[derive(Clone, Copy, Default)]
pub(super) struct Features {
    pub formulas: bool,
    pub merged_cells: bool,
    /// The workbook asks for its formulas to be computed when it is opened.
    pub awaits_results: bool,
}

pub(super) fn inspect(source: Seekable) -> Result<Features, Fault> {
    let mut features = Features::default();
    // The library has the better words for what is no archive, such as a workbook with a password.
    let Ok(mut archive) = zip::ZipArchive::new(BufReader::new(source)) else { return Ok(features) };
    let damaged = |error: &dyn std::error::Error| Fault::damaged(Format::Xlsx, &error.to_string());
    let too_large = |what| Err(Fault::TooLarge { what, limit: MOST_BYTES });
    let (mut loaded, mut buffer) = (0, vec![0; 64 << 10]);
    for index in 0..archive.len() {
        let mut part = archive.by_index(index).map_err(|error| damaged(&error))?;
        let name = String::from_utf8_lossy(part.name_raw()).to_ascii_lowercase();
        let is_loaded = ["sharedstrings", "styles", "workbook", "theme", ".rels"];
        let is_loaded = is_loaded.iter().any(|word| name.contains(word));
        if !is_loaded && !name.ends_with(".xml") || name.contains("pivotcache") {
            continue;
        }
        let (mut kept, mut run) = (0, 0);
        if is_loaded && part.size() > MOST_BYTES as u64 {
            return too_large("its shared text");
        }
        while let count @ 1.. = part.read(&mut buffer[kept..]).map_err(|error| damaged(&error))? {
            let (text, new) = (&buffer[..kept + count], &buffer[kept..kept + count]);
            let has = |word: &[u8]| memmem::find(text, word).is_some();
            if is_loaded {
                loaded += count + TAG_BYTES * memchr::memchr_iter(b'<', new).count();
                features.awaits_results |= name.contains("workbook") && has(b"fullCalcOnLoad=\"1");
            } else {
                features.formulas = features.formulas || has(b"</f>") || has(b":f>");
                features.merged_cells = features.merged_cells || has(b"mergeCell ");
            }
            run = memchr::memrchr(b'<', new).map_or(run + count, |at| count - at);
            if loaded > MOST_BYTES {
                return too_large("its shared text");
            } else if run > MOST_BYTES {
                return too_large("one of its cells");
            }
            let end = text.len();
            kept = end.min(OVERLAP);
            buffer.copy_within(end - kept..end, 0);
        }
    }
    Ok(features)
}
