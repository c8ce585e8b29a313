//! Follows rows into a sink, and looks for the file that has each.
//!
//! A trace with cells is looked for as the row that the sink would write. One without is taken to be a row
//! that holds the value and agrees with the found row in all columns of the same name. Each written row
//! stands for one row of a source, and those that no trace explains are listed by themselves.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::needle::without_padding;
use super::output_search::{Hits, OutputFiles};
use super::report::{Cells, Fate, OutputRow, Step};
use super::shown::shown;
use super::trace::{Trace, Tracer};
use super::value::Sought;
use crate::data::{Column, fold_name};
use crate::error::Result;
use crate::format::Format;
use crate::plan::{OutputMode, SinkPlan};
use crate::protocol::outputs::SinkKind;
use crate::storage::locked;

/// A sink of changes adds these columns, which a trace does not have.
const CHANGE_COLUMNS: [&str; 3] = ["_commit", "_deleted", "_row"];
/// The search for a trace's row ends after this many other rows that hold the value.
const MOST_OTHERS: usize = 20_000;
/// Only to name a row's part, this many bytes are searched for further values, or decoded.
const SPARE_BYTES: u64 = 256 << 20;

/// The cells of a row, in the order of the sink's columns, in a spelling that all formats share.
type Spelling = Vec<Vec<u8>>;

struct Written {
    trace: Trace,
    cells: Option<Cells>,
    /// The file with this index has the row.
    file: Option<usize>,
}

/// Gives the rows that hold the value, and that no trace leads to.
pub fn follow(tracer: &mut Tracer, node: usize, sink: &SinkPlan) -> Result<Vec<OutputRow>> {
    let (inquiry, arrivals) = (tracer.inquiry, tracer.take_arrivals(node));
    let mut rows = Vec::from_iter(
        arrivals.into_iter().filter_map(|(_, trace)| as_written(tracer, node, sink, trace)),
    );
    // Without a gap, each row that holds the value comes of a trace, unless the value was computed.
    let is_thorough = !tracer.has_more && (tracer.has_gaps || tracer.found.is_empty());
    if rows.is_empty() && !is_thorough {
        return Ok(Vec::new());
    }
    let label = inquiry.label(node);
    let files = OutputFiles::of(inquiry, node)?;
    let (mut others, mut is_searched) = (Vec::new(), Vec::new());
    match &files {
        Some(files) => {
            let names = sink
                .fields
                .iter()
                .map(|it| it.name.as_str())
                .filter(|it| !CHANGE_COLUMNS.contains(it));
            let search =
                SinkSearch { node, files, names: names.map(fold_name).collect(), is_thorough };
            (others, is_searched) = search.run(tracer, &mut rows)?;
            if tracer.has_gaps && rows.is_empty() && sink.output_mode == OutputMode::Append {
                inquiry.note_unsearched(
                    Some(node),
                    format!("of {label}, any part that a reader has taken away"),
                );
            }
        }
        None if tracer.has_gaps => inquiry
            .note_unsearched(Some(node), format!("{label}, whose output is not on this disk")),
        None => {}
    }
    is_searched.resize(rows.len(), false);
    for (Written { mut trace, file, .. }, is_searched) in rows.into_iter().zip(is_searched) {
        let file = files.as_ref().zip(file).map(|(files, index)| files.files[index].name.clone());
        let step = match file {
            Some(file) => {
                tracer.confirm(&mut trace, node);
                let text = format!("written to {label}, in {file}");
                Step { file: Some(file), ..inquiry.step(node, Fate::Written, text) }
            }
            None => not_seen(tracer, node, &trace, is_searched)?,
        };
        tracer.end(trace, step);
    }
    Ok(others)
}

fn as_written(tracer: &mut Tracer, node: usize, sink: &SinkPlan, trace: Trace) -> Option<Written> {
    let Some(mut row) = trace.row.clone() else {
        return Some(Written { trace, cells: None, file: None });
    };
    row.columns.extend(CHANGE_COLUMNS.map(|_| Column::Null));
    let mut rejected = Vec::new();
    let row = sink.select.apply(&row, &mut rejected).ok()?;
    let trace = tracer.unless_rejected(trace, node, rejected)?;
    let names = sink
        .fields
        .iter()
        .map(|it| it.name.as_str())
        .chain(sink.partitions.iter().map(String::as_str));
    Some(Written { trace, cells: Some(shown(names.zip(&row.columns))), file: None })
}

/// Words the last step of a row that was not seen in any file. It `is_searched` if all were searched for it.
fn not_seen(tracer: &Tracer, node: usize, trace: &Trace, is_searched: bool) -> Result<Step> {
    // A row whose cells are unknown may be in a file, and lack the value there.
    let is_absent = is_searched && trace.row.is_some();
    let (inquiry, snapshot) = (tracer.inquiry, tracer.inquiry.snapshot);
    let (label, written) = (inquiry.label(node), snapshot.plan.graph.sink(node));
    let (path, state) = (written.path.as_str(), snapshot.manifest.sinks.get(written.path.as_str()));
    let is_behind = snapshot.manifest.has_open_parts(path)
        || state.is_some_and(|it| it.table.is_some_and(|it| it.behind_since.is_some()))
        || snapshot.job.sinks.unpublished(&snapshot.manifest)?.iter().any(|it| it.sink.0 == path);
    let (outcome, text) = match &written.kind {
        _ if is_behind => (
            Fate::Written,
            format!("committed for {label}, which has yet to publish its latest rows"),
        ),
        _ if is_searched && let Some(end) = &trace.possible_end => {
            (Fate::Unknown, format!("not found in {label}, so it may have been {end}"))
        }
        _ if is_absent && written.limit.is_some() => {
            (Fate::Filtered, format!("left out by the `limit` of {label}"))
        }
        _ if is_absent && tracer.predates(trace, node) => (
            Fate::Unknown,
            format!("not found in {label}, which was added or edited after the row came"),
        ),
        _ if is_absent => {
            (Fate::Written, format!("written to {label}, but is not in what is now at {path}"))
        }
        _ if written.limit.is_some() => {
            (Fate::Written, format!("written to {label}, unless its `limit` leaves it out"))
        }
        SinkKind::File | SinkKind::Folder | SinkKind::Delta => {
            (Fate::Written, format!("written to {label}, at {path}"))
        }
        _ => (Fate::Written, format!("written to {label}")),
    };
    Ok(inquiry.step(node, outcome, text))
}

struct SinkSearch<'a> {
    node: usize,
    files: &'a OutputFiles<'a>,
    /// These folded names are those of the columns that are compared.
    names: Vec<String>,
    /// All rows that hold the value are wanted, and not only those of the traces.
    is_thorough: bool,
}

impl SinkSearch<'_> {
    /// Gives the rows that no trace explains, and says of each trace whether every file was searched for it.
    fn run(&self, tracer: &Tracer, rows: &mut [Written]) -> Result<(Vec<OutputRow>, Vec<bool>)> {
        let inquiry = tracer.inquiry;
        let holds =
            |sought: &Sought, row: &Written| row.cells.as_ref().is_none_or(|it| holds(sought, it));
        let (order, is_every_file) = self.order(tracer, rows)?;
        let (mut others, mut is_searched) = (Vec::new(), vec![false; rows.len()]);
        let mut look_for = |sought: &Sought, is_asked: bool, rows: &mut [Written]| {
            let wanted =
                (0..rows.len()).filter(|&at| rows[at].file.is_none() && holds(sought, &rows[at]));
            let wanted = Vec::from_iter(wanted.filter(|&at| is_asked || rows[at].cells.is_some()));
            let wants_all =
                is_asked && (self.is_thorough || wanted.iter().any(|&at| rows[at].cells.is_none()));
            if wanted.is_empty() && !wants_all {
                return Ok(Vec::new());
            }
            let hits = Collected::new(
                self,
                wanted.iter().map(|&at| &rows[at]),
                wants_all.then_some(inquiry.limit),
            );
            let is_whole = self.files.search(sought, &order, &hits)? && is_every_file;
            wanted.iter().for_each(|&at| is_searched[at] = is_whole);
            Ok::<_, crate::error::Error>(self.assign(tracer, rows, &wanted, hits.into_rows()))
        };
        let unexplained = look_for(&inquiry.sought, true, rows)?;
        let sink = &inquiry.node(self.node).name;
        let output = |(file, cells): (usize, Cells)| OutputRow {
            sink: sink.clone(),
            file: self.files.files[file].name.clone(),
            cells,
        };
        others.extend(unexplained.into_iter().filter(|_| !tracer.has_more).map(output));
        // A row that lacks the value is looked for by its longest cell.
        let cost: u64 = order.iter().map(|&at| self.files.files[at].size.max(64 << 10)).sum();
        let mut tried = Vec::new();
        for at in 0..rows.len() {
            let cells = rows[at].cells.iter().flatten().filter_map(|(_, cell)| cell.clone());
            let longest = cells.filter(|it| !it.ends_with('…')).max_by_key(String::len);
            if let Some(longest) =
                longest.filter(|it| rows[at].file.is_none() && !tried.contains(it))
                && !holds(&inquiry.sought, &rows[at])
                && (tried.len() as u64 + 1) * cost <= SPARE_BYTES
            {
                look_for(&Sought::new(&[&longest]), false, rows)?;
                tried.push(longest);
            }
        }
        Ok((others, is_searched))
    }

    /// Lists the files to search, the most likely first, and says whether those are all.
    fn order(&self, tracer: &Tracer, rows: &[Written]) -> Result<(Vec<usize>, bool)> {
        let (snapshot, files) = (tracer.inquiry.snapshot, &self.files.files);
        let (mut order, mut first) = (Vec::from_iter(0..files.len()), u64::MAX);
        for origin in rows.iter().filter_map(|row| tracer.found[row.trace.found].origin) {
            let receipt =
                snapshot.origins.receipt_at(origin)?.map(|id| snapshot.ledger.receipt(id));
            first = first.min(receipt.transpose()?.map_or(0, |it| it.commit));
        }
        if snapshot.plan.sink(self.node).output_mode == OutputMode::Append && !self.is_thorough {
            let later = files.partition_point(|file| file.commit >= Some(first));
            order[..later].reverse();
        }
        let write = &snapshot.plan.graph.sink(self.node).write;
        if !tracer.has_gaps && (write.format == Format::Parquet || write.compression.is_archive()) {
            let mut bytes = 0;
            order.retain(|&at| {
                // Decoding costs many times as much as a search of bytes.
                bytes += 16 * files[at].size;
                bytes <= SPARE_BYTES
            });
        }
        let is_every_file = order.len() == files.len();
        if !is_every_file && self.is_thorough {
            let text = format!(
                "the older parts of {}, which could have the value only as a result",
                tracer.inquiry.label(self.node)
            );
            tracer.inquiry.note_unsearched(Some(self.node), text);
        }
        Ok((order, is_every_file))
    }

    fn spelling(&self, cells: &Cells) -> Spelling {
        let by_name =
            HashMap::<_, _>::from_iter(cells.iter().map(|(name, cell)| (fold_name(name), cell)));
        self.names.iter().map(|name| spelled(by_name.get(name).copied().unwrap_or(&None))).collect()
    }

    /// Gives the wanted traces their files, and returns the hits that none has taken.
    fn assign(
        &self,
        tracer: &Tracer,
        rows: &mut [Written],
        wanted: &[usize],
        hits: Vec<(usize, Cells)>,
    ) -> Vec<(usize, Cells)> {
        let spellings = Vec::from_iter(hits.iter().map(|(_, cells)| self.spelling(cells)));
        let mut by_spelling = HashMap::<&Spelling, Vec<usize>>::new();
        spellings
            .iter()
            .enumerate()
            .for_each(|(hit, it)| by_spelling.entry(it).or_default().push(hit));
        // Each hit lists the source and the position of the traces that have taken it.
        let mut taken: Vec<Vec<(Option<usize>, Vec<u64>)>> = vec![Vec::new(); hits.len()];
        let (known, unknown): (Vec<usize>, Vec<usize>) =
            wanted.iter().partition(|&&at| rows[at].cells.is_some());
        for at in known.into_iter().chain(unknown) {
            let (row, found) = (&rows[at], &tracer.found[rows[at].trace.found]);
            let candidates = match &row.cells {
                Some(cells) => by_spelling.get(&self.spelling(cells)).cloned().unwrap_or_default(),
                None => (0..hits.len()).filter(|&hit| agree(&found.cells, &hits[hit].1)).collect(),
            };
            let is_same = |words: &[u64]| row.trace.is_in(words.iter().copied());
            let is_free = |hit: &&usize| {
                taken[**hit].iter().all(|(source, words)| *source != found.source || is_same(words))
            };
            let current = || candidates.iter().filter(|&&hit| !is_deletion(&hits[hit].1));
            let shared = current().find(|&&hit| taken[hit].iter().any(|(_, words)| is_same(words)));
            if let Some(&hit) = shared.or_else(|| current().find(is_free)) {
                taken[hit].push((found.source, row.trace.words.clone()));
                rows[at].file = Some(hits[hit].0);
            }
        }
        hits.into_iter()
            .zip(taken)
            .filter(|(_, takers)| takers.is_empty())
            .map(|(hit, _)| hit)
            .collect()
    }
}

fn spelled(cell: &Option<String>) -> Vec<u8> {
    without_padding(cell.as_deref().unwrap_or_default().trim_ascii().as_bytes()).to_vec()
}

fn holds(sought: &Sought, cells: &Cells) -> bool {
    let columns = cells.iter().map(|(_, cell)| Column::Text([cell.as_ref()].into_iter().collect()));
    !sought.rows(&Vec::from_iter(columns), 1).is_empty()
}

/// Whether two rows have a column of the same name, and equal cells in all such columns.
fn agree(own: &Cells, other: &Cells) -> bool {
    let other =
        HashMap::<_, _>::from_iter(other.iter().map(|(name, cell)| (fold_name(name), cell)));
    let mut pairs = own
        .iter()
        .filter_map(|(name, cell)| Some((cell, *other.get(&fold_name(name))?)))
        .peekable();
    pairs.peek().is_some() && pairs.all(|(own, other)| spelled(own) == spelled(other))
}

pub fn is_deletion(cells: &Cells) -> bool {
    cells.iter().any(|(name, cell)| name == "_deleted" && cell.as_deref() == Some("true"))
}

/// Collects the rows of some traces, and ends the search once it has them all.
struct Collected<'a> {
    search: &'a SinkSearch<'a>,
    /// The traces want this many rows of each spelling.
    wanted: HashMap<Spelling, usize>,
    /// One more than this many other rows are wanted too.
    others: Option<usize>,
    state: Mutex<Collection>,
    is_done: AtomicBool,
}

#[derive(Default)]
struct Collection {
    /// Each row has its file, and its spelling if a trace wants it.
    rows: Vec<(usize, Cells, Option<Spelling>)>,
    counts: HashMap<Spelling, usize>,
    others: usize,
}

impl<'a> Collected<'a> {
    fn new<'r>(
        search: &'a SinkSearch,
        rows: impl Iterator<Item = &'r Written>,
        others: Option<usize>,
    ) -> Self {
        let spelled =
            rows.filter_map(|row| Some((search.spelling(row.cells.as_ref()?), &row.trace.words)));
        let mut wanted = HashMap::new();
        for (spelling, _) in std::collections::HashSet::<_>::from_iter(spelled) {
            *wanted.entry(spelling).or_default() += 1;
        }
        Self { search, wanted, others, state: Mutex::default(), is_done: AtomicBool::new(false) }
    }

    /// The rows of the latest file come first.
    fn into_rows(self) -> Vec<(usize, Cells)> {
        let mut rows = std::mem::take(&mut locked(&self.state).rows);
        rows.sort_by_key(|(file, ..)| *file);
        rows.into_iter().map(|(file, cells, _)| (file, cells)).collect()
    }
}

impl Hits for Collected<'_> {
    fn add(&self, file: usize, cells: Cells) {
        let (spelling, state) = (self.search.spelling(&cells), &mut *locked(&self.state));
        let count = state.counts.get(&spelling).copied().unwrap_or(0);
        if self.wanted.get(&spelling).is_some_and(|&wanted| count < wanted) && !is_deletion(&cells)
        {
            state.counts.insert(spelling.clone(), count + 1);
            state.rows.push((file, cells, Some(spelling)));
        } else {
            state.others += 1;
            // A trace without cells may take one of these, so there is room for twice the limit.
            let has_room = self.others.is_some_and(|most| state.others / 2 <= most);
            state.rows.extend(has_room.then_some((file, cells, None)));
        }
        let has_others = self.others.is_none_or(|most| state.others / 2 > most);
        let has_wanted = state.counts.len() == self.wanted.len() && state.counts == self.wanted;
        self.is_done.fetch_or(has_others && (has_wanted || state.others > MOST_OTHERS), Relaxed);
    }

    fn forget(&self, file: usize) {
        let state = &mut *locked(&self.state);
        for (.., spelling) in state.rows.extract_if(.., |row| row.0 == file) {
            match spelling.and_then(|it| state.counts.get_mut(&it)) {
                Some(count) => *count -= 1,
                None => state.others -= 1,
            }
        }
    }

    fn is_done(&self) -> bool {
        self.is_done.load(Relaxed)
    }
}
