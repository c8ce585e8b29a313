//! Hands a staged file's rows to a program's callback. They are staged as JSON Lines, which keeps
//! null and empty text apart.

use std::iter::from_fn;
use std::path::Path;
use std::sync::Arc;

use crate::data::Batch;
use crate::error::{Error, IoContext, Result};
use crate::format::{self, Fault, File, Format, Input, Limits, Parsed, ReadOptions, Wanted};
use crate::ops::custom::{Code, Commit};
use crate::protocol::outputs::Token;
use crate::storage::disk;
use crate::storage::input::InputFile;

/// Removes the file once the callback has taken it.
pub fn deliver(
    code: &Code,
    name: &str,
    (token, id): (Token, u64),
    columns: &[String],
    staged: &Path,
) -> Result<()> {
    let failed = |source| Error::Callback { name: name.to_owned(), commit: id, source };
    let callback = code.callbacks.get(name).ok_or_else(|| {
        failed("it has yet to take these rows, but the program no longer has it".into())
    })?;
    let input = InputFile::open(staged).context("read", staged)?;
    let size = input.stamp().context("read", staged)?.size;
    let mut batches = read(input, size, columns).map_err(|fault| Error::damaged(staged, fault))?;
    // The callback may swallow a failure to read, and the rows must not be lost for that.
    let mut damage = None;
    let mut next = || {
        let next = batches.next().transpose();
        Ok(next.inspect_err(|cause| damage = Some(cause.clone()))?)
    };
    let outcome = callback.call(&mut Commit::new(id, token.to_string(), columns, &mut next));
    drop(batches);
    match damage {
        Some(cause) => Err(Error::damaged(staged, cause)),
        None => outcome.map_err(failed).and_then(|()| disk::remove(staged)),
    }
}

fn read(
    input: InputFile,
    size: u64,
    columns: &[String],
) -> Result<impl Iterator<Item = Result<Batch, String>>, Fault> {
    let options = ReadOptions {
        format: Some(Format::Jsonl),
        limits: Limits {
            record_bytes: Limits::MOST_RECORD_BYTES,
            columns: 1 << 24,
            nesting: 1 << 24,
            ..Limits::default()
        },
        ..ReadOptions::default()
    };
    let input: Arc<dyn Input> = Arc::new(input);
    let file = File { input: &input, name: "", size, options: &options };
    let want = |name: &String| Wanted::Column { name: name.clone(), read_as: None };
    let wanted: Vec<Wanted> = columns.iter().map(want).collect();
    let reader = Arc::new(format::survey(&file, Default::default())?.bind(&file, &wanted, 0)?);
    let pieces = (0..reader.pieces()).map(move |piece| reader.open(piece, Some(input.clone())));
    let parsed = pieces.flat_map(|mut piece| from_fn(move || piece.next_rows().transpose()));
    Ok(parsed.map(|parsed| {
        let Parsed { batch, mut bad, .. } = parsed.map_err(|fault| fault.to_string())?;
        bad.pop().map_or(Ok(batch), |bad| Err(bad.reason))
    }))
}
