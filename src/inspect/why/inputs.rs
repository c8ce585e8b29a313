//! Finds the rows of the sources that hold the value, and says what each source did with them.
//!
//! A file's rows count as read only if its content is the one that a receipt records. Where that
//! content is gone, the retained rows are searched in its place, and what remains is noted as
//! unsearched.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::file_search::{Hit, OpenFile, detached};
use super::found::{FoundRow, InputRow};
use super::input_files::{InputFile, InputFiles, Standing};
use super::inquiry::{Inquiry, some_of};
use super::report::{Fate, Step};
use super::retained::{Place, Places, RetainedFile};
use super::shown::shown;
use crate::data::{Batch, Column, Slot};
use crate::error::Result;
use crate::format::{Fault, Relation, Resume, Survey, WantedColumn};
use crate::job::JobSource;
use crate::ops::stateless::project;
use crate::protocol::ReceiptId;
use crate::protocol::ledger::{Disposition, Receipt, Withdrawal};

/// The rows that are found in one source may take this much memory.
const MOST_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Inputs {
    pub rows: Vec<InputRow>,
    pub has_more: bool,
    /// Some rows that were read could not be searched.
    pub has_gaps: bool,
    /// This many files were searched.
    pub files: usize,
}

impl Inputs {
    /// Each source gets a fair share of the limit, so a user is not crowded out by the user's orders.
    pub fn search(inquiry: &Inquiry, places: &Places) -> Result<Self> {
        let mut receipts: HashMap<String, BTreeMap<ReceiptId, Receipt>> = HashMap::new();
        for entry in inquiry.snapshot.ledger.receipts() {
            let (id, receipt) = entry?;
            if receipt.line_counts.rows > 0 {
                receipts.entry(receipt.key.source.clone()).or_default().insert(id, receipt);
            }
        }
        let (mut all, mut ranked) = (Self::default(), Vec::new());
        for source in inquiry.snapshot.job.sources.values() {
            let listed =
                InputFiles::of(inquiry, source, receipts.remove(&source.name).unwrap_or_default())?;
            let own = SourceSearch::new(inquiry, places, source, listed).run()?;
            ranked.extend(own.rows.into_iter().enumerate());
            all.has_more |= own.has_more;
            all.has_gaps |= own.has_gaps;
            all.files += own.files;
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        all.has_more |= ranked.len() > inquiry.limit;
        all.rows = ranked.into_iter().take(inquiry.limit).map(|(_, row)| row).collect();
        Ok(all)
    }
}

struct SourceSearch<'a> {
    inquiry: &'a Inquiry<'a>,
    places: &'a Places,
    source: &'a JobSource,
    listed: InputFiles,
    /// These count the rows that have been found so far, and their bytes.
    found: [AtomicUsize; 2],
}

/// What the search of one file gave.
#[derive(Default)]
struct Searched {
    hits: Vec<Hit>,
    /// The file has the content of this receipt.
    receipt: Option<ReceiptId>,
}

impl<'a> SourceSearch<'a> {
    fn new(
        inquiry: &'a Inquiry,
        places: &'a Places,
        source: &'a JobSource,
        listed: InputFiles,
    ) -> Self {
        Self { inquiry, places, source, listed, found: Default::default() }
    }

    fn is_full(&self) -> bool {
        self.found[0].load(Relaxed) > self.inquiry.limit || self.found[1].load(Relaxed) > MOST_BYTES
    }

    /// Counts a row, and says whether there is room for another of a file that has `rows` with it.
    fn count(&self, rows: usize, row: Option<&Batch>) -> ControlFlow<()> {
        self.found[0].fetch_add(1, Relaxed);
        let bytes = self.found[1].fetch_add(row.map_or(0, Batch::weight), Relaxed);
        match rows > self.inquiry.limit || bytes > MOST_BYTES {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    }

    fn run(self) -> Result<Inputs> {
        let files = &self.listed.files;
        let results = self.inquiry.each(files, || self.is_full(), |file| self.search(file))?;
        let (mut inputs, mut covered) = (Inputs::default(), HashSet::new());
        for (file, searched) in files.iter().zip(results) {
            let Some(Searched { hits, receipt }) = searched else { continue };
            let is_repeat = receipt.is_some_and(|id| !covered.insert(id));
            inputs.files += 1;
            let is_stray = matches!(file.standing, Standing::Stray);
            if !hits.is_empty() && !(is_stray && (receipt.is_none() || is_repeat)) {
                self.add_rows(file, receipt.filter(|_| !is_repeat), hits, &mut inputs.rows)?;
            }
        }
        if !self.is_full() && !self.inquiry.must_stop() {
            inputs.has_gaps = self.search_the_rest(&covered, &mut inputs.rows)?;
        }
        Ok(Inputs { has_more: self.is_full(), ..inputs })
    }

    /// Gives `None` for a file that cannot be searched.
    fn search(&self, file: &InputFile) -> Result<Option<Searched>> {
        let (inquiry, name) = (self.inquiry, file.name.to_string_lossy());
        let give_up = |fault: Fault| {
            if !matches!(&fault, Fault::Io(it) if it.kind() == std::io::ErrorKind::NotFound) {
                inquiry.note_unsearched(Some(self.source.node), format!("{name}: {fault}"));
            }
            None
        };
        let open = match OpenFile::open(&file.location, &name, &self.source.options) {
            Ok(open) => open,
            Err(fault) => return Ok(give_up(fault)),
        };
        let known = file.receipt.and_then(|id| self.listed.receipts.get(&id));
        // A file that is in another encoding than was stated has other bytes for any other value.
        let is_ascii = inquiry.key.iter().all(|value| value.is_ascii());
        let searched = open.sift(inquiry, &inquiry.sought)?.and_then(|sifted| {
            let is_identified = match (&file.standing, known) {
                (Standing::Stray, _) => false,
                (Standing::Examined, Some(known)) => sifted.len == Some(known.extent.bytes),
                (Standing::Examined, None) => true,
                (_, known) => known.is_none() && is_ascii,
            };
            if sifted.is_empty() && is_identified || inquiry.must_stop() {
                return Ok(Searched { hits: Vec::new(), receipt: file.receipt });
            }
            let resume =
                Resume { follow: self.source.config.readiness.follow, ..Resume::default() };
            let survey = open.survey(inquiry, resume)?;
            let receipt = self.identify(file, &open, &survey, resume)?;
            // A file that was not read may lack what the plan wants.
            let wanted = receipt.map(|_| self.wanted(&name)).unwrap_or_default();
            let mut hits = Vec::new();
            let take = |hit: Hit| {
                let flow = self.count(hits.len() + 1, hit.row.as_ref().ok());
                hits.push(hit);
                flow
            };
            if !sifted.is_empty() {
                _ = open.rows((inquiry, &inquiry.sought), (survey, &sifted), &wanted, take)?;
            }
            Ok(Searched { hits, receipt })
        });
        Ok(searched.map(Some).unwrap_or_else(|fault| {
            let is_unread = matches!(file.standing, Standing::Held(_) | Standing::Unread);
            let most = inquiry.limit.saturating_add(1);
            let lines = is_unread.then(|| open.lines(inquiry, most, &fault)).flatten();
            let lines = lines.filter(|hits| is_ascii || !hits.is_empty());
            lines.map(|hits| Searched { hits, receipt: None }).or_else(|| give_up(fault))
        }))
    }

    fn wanted(&self, name: &str) -> Vec<WantedColumn> {
        let source = self.inquiry.snapshot.plan.source(self.source.node);
        Vec::from_iter(source.wanted_of(name).into_iter().take(source.width))
    }

    /// Finds the receipt whose content a file has, or starts with.
    fn identify(
        &self,
        file: &InputFile,
        open: &OpenFile,
        survey: &Survey,
        resume: Resume,
    ) -> Result<Option<ReceiptId>, Fault> {
        let is_same = |receipt: &Receipt| receipt.extent.hash == survey.extent().hash;
        if let Some(known) = file.receipt.and_then(|id| self.listed.receipts.get(&id)) {
            let resume = Resume { known: Some(&known.extent), ..resume };
            let is_kept = is_same(known)
                || open.survey(self.inquiry, resume)?.relation() != Relation::Different;
            return Ok(file.receipt.filter(|_| is_kept));
        }
        if matches!(file.standing, Standing::Held(_) | Standing::Examined) {
            return Ok(None);
        }
        // A file that is not where its receipt says may have been moved or archived since the commit.
        let is_stray = matches!(file.standing, Standing::Stray);
        let has_moved = |id: ReceiptId, receipt: &Receipt| {
            receipt.disposition == Disposition::Kept
                && self.listed.files.iter().all(|it| it.receipt != Some(id))
        };
        let mut same = self.listed.receipts.iter().rev().filter(|(_, receipt)| is_same(receipt));
        Ok(same.find(|(id, receipt)| is_stray || has_moved(**id, receipt)).map(|(id, _)| *id))
    }

    fn add_rows(
        &self,
        file: &InputFile,
        receipt: Option<ReceiptId>,
        hits: Vec<Hit>,
        rows: &mut Vec<InputRow>,
    ) -> Result<()> {
        let (snapshot, mut ranges) = (self.inquiry.snapshot, Vec::<(u64, Range<u64>)>::new());
        for range in receipt.map_or(Ok(Vec::new()), |id| snapshot.ledger.positions(id))? {
            ranges.extend(snapshot.origins.locate(range.start)?.map(|(_, line)| (line, range)));
        }
        let retained = receipt.map_or(Ok(None), |id| RetainedFile::of(snapshot, id))?;
        let mut taken = Vec::new();
        for Hit { line, cells, columns, row } in hits {
            let at = |(first, range): &(u64, Range<u64>)| {
                Some(range.start + line.checked_sub(*first)?).filter(|it| range.contains(it))
            };
            let (mut origin, mut name) = (ranges.iter().rev().find_map(at), file.name.as_os_str());
            let (step, row) = match receipt.zip(origin) {
                None => (self.not_read(file), None),
                Some((id, position)) => {
                    name = &self.listed.receipts[&id].key.name;
                    let (step, mut row) = self.read(file, (id, position), row)?;
                    if let Some((retained, read)) = retained.as_ref().zip(row.as_mut())
                        && let Some(kept) = retained.find(position, read, &taken)?
                    {
                        (origin, read.positions) = (Some(kept.origin(0)), kept.positions.clone());
                        taken.push(kept.origin(0));
                        self.places.note(kept.origin(0), position);
                    }
                    (step, row)
                }
            };
            let place = Place { file: Some(name.to_string_lossy().into()), line: Some(line) };
            let found = FoundRow { source: Some(self.source.node), place, origin, columns, cells };
            rows.push(InputRow { found, step, row });
        }
        Ok(())
    }

    fn step(&self, outcome: Fate, text: impl Into<String>) -> Step {
        self.inquiry.step(self.source.node, outcome, text.into())
    }

    fn filtered(&self) -> Step {
        let (source, condition) = (&self.source.name, self.source.config.filter.as_ref());
        let condition = condition.map_or("", |it| it.as_str());
        self.step(Fate::Filtered, format!("filtered out by `{condition}` in source {source}"))
    }

    fn not_read(&self, file: &InputFile) -> Step {
        match &file.standing {
            Standing::Held(reason) => self.step(Fate::Held, format!("in a held file: {reason}")),
            _ if self.source.is_pruned(&file.name) => self.filtered(),
            Standing::Unread if file.receipt.is_some() => {
                self.step(Fate::Unread, "in a change to its file that has not been read yet")
            }
            Standing::Unread => self.step(Fate::Unread, "in a file that has not been read yet"),
            _ => self.step(Fate::Skipped, "in a file that was skipped or ignored"),
        }
    }

    /// Does with a row what the source did, which read it at this position.
    fn read(
        &self,
        file: &InputFile,
        (id, position): (ReceiptId, u64),
        row: Result<Batch, String>,
    ) -> Result<(Step, Option<Batch>)> {
        let (snapshot, name) = (self.inquiry.snapshot, &self.source.name);
        let end = |outcome, text: &str| Ok((self.step(outcome, text), None));
        let rejected =
            |reason: &str| end(Fate::Rejected, &format!("rejected by source {name}: {reason}"));
        let (version, source) =
            (snapshot.ledger.version(id)?, snapshot.plan.source(self.source.node));
        if self.listed.receipts[&id].disposition == Disposition::Replaced {
            return end(Fate::Replaced, "replaced, by a later version of its file");
        }
        let mut row = match (version.withdrawal, row) {
            (Some(Withdrawal::Removed), _) => {
                return end(Fate::Withdrawn, "withdrawn, since its file was removed");
            }
            (Some(_), _) => {
                return end(Fate::Withdrawn, "withdrawn with its file, by `joinflow withdraw`");
            }
            (None, Err(reason)) => return rejected(&reason),
            (None, Ok(row)) => row,
        };
        let words = if source.retention.is_some() {
            &Slot::at(position).position(position)[..]
        } else {
            &[position]
        };
        row.positions = words.iter().map(|&word| Arc::new(vec![word])).collect();
        source.fill_delivery(&mut row, version.rank);
        let mut failed = Vec::new();
        let filtered = source.filter.as_ref().map(|it| project::filter(it, &row, &mut failed).1);
        if let Some((_, reason)) = failed.pop().and_then(|it| it.1.into_rows().pop()) {
            return rejected(&reason);
        } else if filtered == Some(1) {
            return Ok((self.filtered(), Some(row)));
        }
        let mut step = self.step(Fate::Read, format!("read by source {name}"));
        step.file = file.archived.as_ref().map(|it| it.to_string_lossy().into());
        step.text.extend(step.file.iter().map(|it| format!(", and archived as {it}")));
        Ok((step, Some(row)))
    }

    /// Searches the retained rows of the receipts that no file covers, and notes what is out of reach.
    /// Returns true if anything is.
    fn search_the_rest(
        &self,
        covered: &HashSet<ReceiptId>,
        rows: &mut Vec<InputRow>,
    ) -> Result<bool> {
        let (snapshot, mut gaps) = (self.inquiry.snapshot, BTreeMap::<String, Vec<String>>::new());
        let present = HashSet::<_>::from_iter(
            self.listed.files.iter().filter(|it| it.archived.is_none()).filter_map(|it| it.receipt),
        );
        for (&id, receipt) in
            self.listed.receipts.iter().rev().filter(|(id, _)| !covered.contains(id))
        {
            let is_in_force = snapshot.ledger.is_in_force(id)?;
            let mut cause = match (&receipt.disposition, self.listed.out_of_reach) {
                (Disposition::Replaced, _) => {
                    "earlier versions, whose rows have been replaced".into()
                }
                _ if !is_in_force => "files that were withdrawn, and are gone".into(),
                (Disposition::Deleted, _) => "files that were deleted after they were read".into(),
                (_, Some(place)) => format!("what lies {place}"),
                (Disposition::Archived(_), _) => {
                    "files that are not in an archive on this disk".into()
                }
                _ if present.contains(&id) => {
                    "what was read of files that have changed since".into()
                }
                _ => String::from("files that were moved or deleted after they were read"),
            };
            if is_in_force && let Some(retained) = RetainedFile::of(snapshot, id)? {
                self.search_retained(&retained, rows)?;
                cause += ", but for the cells that the state retains";
            }
            gaps.entry(cause).or_default().push(receipt.key.name.to_string_lossy().into());
        }
        if let Some(place) = self.listed.out_of_reach.filter(|_| gaps.is_empty()) {
            gaps.insert(format!("what lies {place}"), Vec::new());
        }
        for (cause, names) in &mut gaps {
            names.dedup();
            let names =
                if names.is_empty() { String::new() } else { format!(" ({})", some_of(names)) };
            let text = format!("source {}: {cause}{names}", self.source.name);
            self.inquiry.note_unsearched(Some(self.source.node), text);
        }
        Ok(!gaps.is_empty())
    }

    fn search_retained(&self, retained: &RetainedFile, rows: &mut Vec<InputRow>) -> Result<()> {
        let Inquiry { snapshot, sought, .. } = self.inquiry;
        let source = snapshot.plan.source(self.source.node);
        let named = source.retention.iter().flat_map(|it| &it.columns).filter_map(|column| {
            match &source.wanted[column.index] {
                WantedColumn::Column { name, .. } | WantedColumn::Typed { name, .. } => {
                    Some((name.as_str(), column.index))
                }
                _ => None,
            }
        });
        let (names, indexes): (Vec<_>, Vec<_>) = named.unzip();
        let own = |batch: &Batch| {
            Vec::<Column>::from_iter(indexes.iter().map(|&at| batch.columns[at].clone()))
        };
        let search = |&chunk: &usize| {
            let (batch, mut found) = (retained.read(chunk)?, Vec::new());
            _ = sought.rows(&own(&batch), batch.rows).into_iter().try_for_each(|row| {
                found.push(detached(&batch, row));
                self.count(found.len(), found.last())
            });
            Ok(found)
        };
        let chunks = Vec::from_iter(0..retained.chunks.len());
        for row in self.inquiry.each(&chunks, || self.is_full(), search)?.into_iter().flatten() {
            let (columns, origin) = (own(&row), row.origin(0));
            let named = || names.iter().copied().zip(&columns);
            let found = FoundRow {
                source: Some(self.source.node),
                place: self.places.of(snapshot, origin)?,
                origin: Some(origin),
                columns: named()
                    .filter(|(_, it)| sought.is_in(it))
                    .map(|(name, _)| name.into())
                    .collect(),
                cells: shown(named()),
            };
            let step = self.step(Fate::Read, format!("read by source {}", self.source.name));
            rows.push(InputRow { found, step, row: Some(row) });
        }
        Ok(())
    }
}
