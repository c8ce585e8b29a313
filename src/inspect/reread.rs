//! Reads the files that a source has committed once more, to prove that an edit changes nothing in
//! them. Each is looked for at its last known paths and in the archive, and counts only if it still
//! has the content that was read.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::data::{Column, Date, fold_name, parse_float};
use crate::error::Result;
use crate::format::{self, Fault, File, Input, ReadOptions, Relation, Resume, WantedColumn};
use crate::job::{Job, JobSource};
use crate::plan::Plan;
use crate::plan::edits::{FileTest, Precondition};
use crate::protocol::ledger::{Disposition, Ledger, Receipt};
use crate::storage::location::Location;
use crate::storage::sources;

/// Gives a clause about the first file for which a precondition fails, or cannot be shown to hold.
pub fn counterexample(
    job: &Job,
    plan: &Plan,
    ledger: &Ledger,
    precondition: &Precondition,
) -> Result<Option<String>> {
    let source = &job.sources[&plan.graph.nodes[precondition.source].name];
    let mut names: HashMap<_, Vec<PathBuf>> = HashMap::new();
    for entry in ledger.links(&source.name) {
        let (key, link) = entry?;
        names.entry(link.receipt).or_default().push(key.name.into());
    }
    let counts = |receipt: &Receipt| {
        receipt.key.source == source.name
            && receipt.line_counts.rows > 0
            && (precondition.includes_replaced || receipt.disposition != Disposition::Replaced)
    };
    let objection = |(id, receipt): (_, Receipt)| {
        let name = Path::new(&receipt.key.name);
        let mut copies: Vec<(Location, &Path)> = names
            .get(&id)
            .into_iter()
            .flatten()
            .map(|it| (source.scanner.locate(it), &**it))
            .collect();
        if let Disposition::Archived(archived) = &receipt.disposition {
            copies.push((Location::new(&job.base, archived), name));
        }
        let passes = |(path, name): &(Location, &Path)| {
            passes(source, plan, &precondition.test, (path, name), &receipt).ok().flatten()
        };
        let name = name.display();
        match (copies.iter().find_map(passes), &precondition.test) {
            (Some(true), _) => None,
            (None, _) if precondition.passes_if_gone => None,
            (None, _) => Some(format!("{name} is gone or has changed, so it cannot be read again")),
            (Some(false), FileTest::SameRows(_)) => {
                Some(format!("{name} would now give other rows"))
            }
            (Some(false), FileTest::LacksColumn(_)) => Some(format!("{name} has that column")),
        }
    };
    let counted = ledger
        .receipts()
        .map(|entry| Ok(Some(entry?).filter(|it| counts(&it.1)).and_then(objection)));
    counted.filter_map(Result::transpose).next().transpose()
}

/// Gives `None` if the file at `path` is not the one that the receipt is for.
fn passes(
    source: &JobSource,
    plan: &Plan,
    test: &FileTest,
    (path, name): (&Location, &Path),
    receipt: &Receipt,
) -> Result<Option<bool>, Fault> {
    let input = sources::open(path).map_err(Fault::Io)?;
    let (size, name) = (input.stamp().map_err(Fault::Io)?.size, &*name.to_string_lossy());
    let input: Arc<dyn Input> = input;
    // These three options come from the job and not from the source's keys, so the edit has not
    // changed them.
    let former = match test {
        FileTest::SameRows(former) => &ReadOptions {
            limits: source.options.limits,
            roots: source.options.roots.clone(),
            expected: source.options.expected.clone(),
            ..(**former).clone()
        },
        FileTest::LacksColumn(_) => &*source.options,
    };
    let file = |options| File { input: &input, name, size, options };
    let resume = Resume { follow: source.config.readiness.follow, ..Resume::default() };
    let known = Resume { known: Some(&receipt.extent), ..resume };
    if format::survey(&file(former), known)?.relation() == Relation::Different {
        return Ok(None);
    }
    Ok(Some(match test {
        FileTest::LacksColumn(column) => {
            let header = format::read_header(&file(former))?;
            header.columns.iter().all(|name| fold_name(name) != fold_name(column))
        }
        FileTest::SameRows(_) => {
            let wanted = plan.source(source.node).wanted_of(name);
            let before = digest(&file(former), resume, &wanted)?;
            digest(&file(&source.options), resume, &wanted).is_ok_and(|now| now == before)
        }
    }))
}

/// A hash of each wanted column, so that it does not matter where batches end.
fn digest(file: &File, resume: Resume, wanted: &[WantedColumn]) -> Result<Vec<u64>, Fault> {
    let reader = format::survey(file, resume)?.bind(file, wanted, 0)?;
    let (mut hashers, mut rows) = (vec![DefaultHasher::new(); wanted.len()], 0);
    for parsed in reader.read_all(file.input) {
        let batch = parsed?.batch;
        rows += batch.rows as u64;
        for (column, hasher) in batch.columns.iter().zip(&mut hashers) {
            hash_cells(column, batch.rows, hasher);
        }
    }
    Ok(hashers.iter().map(Hasher::finish).chain([rows]).collect())
}

/// The same bytes can be another number or another date, so those readings are hashed too.
fn hash_cells(column: &Column, rows: usize, hasher: &mut DefaultHasher) {
    let text = column.to_text(rows);
    for cell in (0..rows).map(|row| text.cell(row)) {
        let readings = cell.map(|cell| {
            (cell.bytes, parse_float(cell).map(f64::to_bits), Date::parse(cell).map(|date| date.0))
        });
        readings.hash(hasher);
    }
}
