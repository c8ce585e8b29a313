//! Finds what a node that stores rows has of the traces that come to it: their own rows, and the other
//! rows of their keys.
//!
//! A stored row that holds the value, and that no trace leads to, starts a trace of its own. That is how a
//! row is found whose file is gone. One reading of the node's logs serves all of this and the lookup by
//! key, and a second is needed only for the keys of such rows.

use foldhash::{HashMap, HashSet};
use memchr::memmem::{self, Finder};

use super::found::FoundRow;
use super::keyed::KeyFinder;
use super::shown::{shortened, shown};
use super::trace::{Trace, Tracer};
use super::value::Sought;
use crate::data::{Column, Type};
use crate::error::Result;
use crate::inspect::key_query::{KeyMatch, KeyQuery};
use crate::inspect::snapshot::Visitor;
use crate::ops::shared::keys::Keyed;
use crate::ops::shared::near_miss;
use crate::ops::shared::state::Layout;
use crate::ops::shared::state::search::{self, OwnedRow, StoreSearch, StoredRow};
use crate::ops::stateless::project::Keying;

/// The rows of the traces' keys may take this much memory in each log.
const MOST_BYTES: usize = 32 << 20;

/// What the records with one tag hold.
pub struct Store<'a> {
    pub layout: &'a Layout,
    /// The rows came by this input.
    pub side: usize,
    pub is_unindexed: bool,
    /// The rows have their own cells, and not only those of a partner.
    pub has_cells: bool,
    /// Only this many rows of each key are needed.
    pub most_rows: usize,
}

impl<'a> Store<'a> {
    pub fn new(layout: &'a Layout, side: usize) -> Self {
        Self { layout, side, is_unindexed: false, has_cells: true, most_rows: usize::MAX }
    }
}

/// A trace that has come to the node.
pub struct Arrival {
    pub trace: Trace,
    pub side: usize,
    /// The row as the operator takes it, if its cells are known.
    pub keyed: Option<Keyed>,
    /// The row as it is stored, with the tag of its store.
    pub stored: Option<(usize, OwnedRow)>,
}

impl Arrival {
    /// Gives `None` if the key is null or unknown.
    pub fn key(&self) -> Option<&[u8]> {
        let stored = self.stored.as_ref().map(|(_, row)| row.row().key);
        stored.or_else(|| self.keyed.as_ref()?.keys.text.get(0))
    }
}

/// The rows of one key in one store, in the order of their positions.
#[derive(Default)]
pub struct KeyRows {
    pub rows: Vec<OwnedRow>,
    /// This count includes the rows that there was no room for.
    pub count: usize,
}

#[derive(Default)]
pub struct Stored {
    /// Each key has an entry for each tag.
    keys: HashMap<Vec<u8>, Vec<KeyRows>>,
    /// Each right key here differs from a trace's only in its spelling, and is listed by their loose hash.
    similar: HashMap<u64, Vec<u8>>,
}

impl Stored {
    pub fn rows(&self, key: &[u8], tag: usize) -> &KeyRows {
        static NONE: KeyRows = KeyRows { rows: Vec::new(), count: 0 };
        self.keys.get(key).and_then(|stores| stores.get(tag)).unwrap_or(&NONE)
    }

    pub fn similar(&self, key: &[u8], types: &[Type]) -> Option<String> {
        let other = self.similar.get(&near_miss::loose_hash(key, types))?;
        (other != key).then(|| describe(other, types))
    }

    fn add(&mut self, other: Self) {
        self.similar.extend(other.similar);
        for (key, stores) in other.keys {
            let own = self.keys.entry(key).or_default();
            own.resize_with(stores.len(), KeyRows::default);
            for (own, other) in own.iter_mut().zip(stores) {
                own.count += other.count;
                own.rows.extend(other.rows);
                own.rows.sort_by(|a, b| a.row().position().cmp(b.row().position()));
            }
        }
    }
}

/// Gives false only if a record has none of the keys.
pub fn may_have_key<'k>(record: &[u8], mut keys: impl ExactSizeIterator<Item = &'k [u8]>) -> bool {
    /// With up to this many keys, looking for their bytes is quicker than decoding the record.
    const FEW_KEYS: usize = 8;
    keys.len() > FEW_KEYS || keys.any(|key| memmem::find(record, key).is_some())
}

pub fn describe(key: &[u8], types: &[Type]) -> String {
    shortened(near_miss::describe(key, types).as_bytes())
}

pub struct Lookup<'a> {
    pub node: usize,
    /// Each input has its keying.
    pub keyings: &'a [Keying],
    pub stores: &'a [Store<'a>],
    pub query: &'a KeyQuery<'a>,
}

impl<'a> Lookup<'a> {
    /// Also gives what the lookup by key found in each log.
    pub fn run(&self, tracer: &mut Tracer) -> Result<(Vec<Arrival>, Stored, Vec<KeyFinder<'a>>)> {
        let (inquiry, mut arrivals) = (tracer.inquiry, Vec::new());
        for (side, trace) in tracer.take_arrivals(self.node) {
            let mut rejected = Vec::new();
            let keyed = trace
                .row
                .as_ref()
                .and_then(|row| self.keyings[side].apply(row, &mut rejected).ok());
            let trace = tracer.unless_rejected(trace, self.node, rejected);
            arrivals.extend(trace.map(|trace| Arrival { trace, side, keyed, stored: None }));
        }
        let mut wanted = Wanted::new(self, &arrivals, &inquiry.sought, inquiry.limit);
        wanted.packed = if tracer.has_gaps { inquiry.sought.packed() } else { Vec::new() };
        let (mut stored, mut finders, mut own, mut holding) =
            (Stored::default(), Vec::new(), Vec::new(), Vec::new());
        for share in self.scan(tracer, &wanted)? {
            stored.add(share.stored);
            finders.push(share.finder);
            own.extend(share.own);
            holding.extend(share.holding);
        }
        let mut arrivals = self.attach(tracer, arrivals, own);
        holding.sort_by_key(|(_, row)| row.row().origin());
        for row in holding {
            arrivals.extend(self.start(tracer, row)?);
        }
        let keys =
            arrivals.iter().filter_map(Arrival::key).filter(|key| !wanted.keys.contains(*key));
        let keys = HashSet::from_iter(keys.map(Vec::from));
        if !keys.is_empty() && self.stores.iter().any(|store| store.has_cells) {
            let further = Wanted { keys, ..Wanted::new(self, &[], &inquiry.sought, 0) };
            self.scan(tracer, &further)?.into_iter().for_each(|share| stored.add(share.stored));
        }
        Ok((arrivals, stored, finders))
    }

    fn scan<'w>(
        &self,
        tracer: &Tracer,
        wanted: &'w Wanted<'a, 'w>,
    ) -> Result<Vec<Collector<'a, 'w>>> {
        let search = |store: &Store| match store.is_unindexed {
            true => StoreSearch::unindexed(store.layout.position_words),
            false => StoreSearch::new(store.layout.position_words),
        };
        let (stores, query, types) = (self.stores, self.query, self.keyings[0].key_types());
        let collector = || Collector {
            wanted,
            finder: KeyFinder::new(query, types, wanted.limit),
            stored: Stored::default(),
            own: Vec::new(),
            holding: Vec::new(),
            bytes: 0,
        };
        tracer.inquiry.snapshot.scan_with(
            self.node,
            || stores.iter().map(search).collect(),
            collector,
        )
    }

    /// Gives each trace its stored row. One without cells may be part of several.
    fn attach(
        &self,
        tracer: &mut Tracer,
        arrivals: Vec<Arrival>,
        own: Vec<(usize, OwnedRow)>,
    ) -> Vec<Arrival> {
        let mut by_word: HashMap<u64, Vec<&(usize, OwnedRow)>> = HashMap::default();
        for stored in &own {
            let words = HashSet::from_iter(stored.1.row().position());
            words.into_iter().for_each(|word| by_word.entry(word).or_default().push(stored));
        }
        let mut attached = Vec::new();
        for arrival in arrivals {
            let Arrival { trace, side, keyed, .. } = &arrival;
            let is_own = |(tag, row): &&&(usize, OwnedRow)| {
                self.stores[*tag].side == *side
                    && trace.is_in(row.row().position())
                    && keyed.as_ref().is_none_or(|it| it.keys.text.get(0) == Some(row.row().key))
            };
            let candidates = trace.words.first().and_then(|word| by_word.get(word));
            let rows = Vec::from_iter(candidates.into_iter().flatten().filter(is_own));
            for (tag, row) in &rows {
                let mut trace = trace.clone();
                tracer.confirm(&mut trace, self.node);
                attached.push(self.restore(trace, keyed.clone(), (*tag, row.clone())));
            }
            attached.extend(rows.is_empty().then_some(arrival));
        }
        attached
    }

    /// A trace without cells gets those of its stored row.
    fn restore(
        &self,
        mut trace: Trace,
        keyed: Option<Keyed>,
        (tag, row): (usize, OwnedRow),
    ) -> Arrival {
        let store = &self.stores[tag];
        let restored = || store.has_cells.then(|| search::unpack([row.row()], store.layout));
        let keyed = keyed.or_else(restored).filter(|it| it.batch.rows == 1);
        (trace.words, trace.offset) = (row.row().position().collect(), 0);
        Arrival { trace, side: store.side, keyed, stored: Some((tag, row)) }
    }

    fn start(&self, tracer: &mut Tracer, (tag, row): (usize, OwnedRow)) -> Result<Option<Arrival>> {
        let (inquiry, origin) = (tracer.inquiry, row.row().origin());
        let (snapshot, side) = (inquiry.snapshot, self.stores[tag].side);
        let known = tracer.found.iter().position(|found| found.origin == Some(origin));
        let trace = match known {
            Some(found) => Some(Trace::new(found)),
            None => {
                let names = HashMap::from_iter(snapshot.plan.column_names[self.node].shown(side));
                let cells = row
                    .row()
                    .cells()
                    .into_iter()
                    .map(|(it, column)| (it.id.clone(), column))
                    .collect::<Vec<_>>();
                let named =
                    || cells.iter().filter_map(|(id, column)| Some((*names.get(&**id)?, column)));
                let receipt = snapshot
                    .origins
                    .receipt_at(origin)?
                    .map(|id| snapshot.ledger.receipt(id))
                    .transpose()?;
                let found = FoundRow {
                    source: receipt
                        .and_then(|it| Some(snapshot.job.sources.get(&it.key.source)?.node)),
                    place: tracer.place(origin)?,
                    origin: Some(origin),
                    columns: named()
                        .filter(|(_, it)| inquiry.sought.is_in(it))
                        .map(|(name, _)| name.into())
                        .collect(),
                    cells: shown(named()),
                };
                tracer.start(found)
            }
        };
        Ok(trace.map(|trace| {
            self.restore(Trace { seen_at: Some(self.node), ..trace }, None, (tag, row))
        }))
    }
}

/// Says which rows a reading of the logs is to collect.
struct Wanted<'a, 'w> {
    stores: &'a [Store<'a>],
    types: &'a [Type],
    query: &'a KeyQuery<'a>,
    sought: &'w Sought,
    keys: HashSet<Vec<u8>>,
    /// These are the loose hashes of the keys of the left traces.
    loose: HashSet<u64>,
    /// Each trace is listed by its side, its offset and its first word, with all its words.
    positions: HashMap<(usize, usize, u64), Vec<Vec<u64>>>,
    /// The traces without a key have these offsets.
    offsets: Vec<usize>,
    /// Rows are searched for the value in any column, unless this is empty.
    packed: Vec<Finder<'static>>,
    limit: usize,
}

impl<'a, 'w> Wanted<'a, 'w> {
    fn new(lookup: &Lookup<'a>, arrivals: &[Arrival], sought: &'w Sought, limit: usize) -> Self {
        let (types, mut positions) =
            (lookup.keyings[0].key_types(), HashMap::<_, Vec<_>>::default());
        for Arrival { trace, side, .. } in arrivals {
            let place = trace.words.first().map(|&word| (*side, trace.offset, word));
            place
                .into_iter()
                .for_each(|it| positions.entry(it).or_default().push(trace.words.clone()));
        }
        let offsets = arrivals.iter().filter(|it| it.keyed.is_none()).map(|it| it.trace.offset);
        let left_keys = arrivals.iter().filter(|it| it.side == 0).filter_map(Arrival::key);
        Self {
            stores: lookup.stores,
            types,
            query: lookup.query,
            sought,
            keys: arrivals.iter().filter_map(Arrival::key).map(Vec::from).collect(),
            loose: left_keys.map(|key| near_miss::loose_hash(key, types)).collect(),
            positions,
            offsets: HashSet::from_iter(offsets).into_iter().collect(),
            packed: Vec::new(),
            limit,
        }
    }

    #[inline]
    fn is_traced(&self, side: usize, offset: usize, row: StoredRow) -> bool {
        let first = row.position().nth(offset);
        let traces = first.and_then(|word| self.positions.get(&(side, offset, word)));
        let is_in = |words: &Vec<u64>| {
            row.position().skip(offset).take(words.len()).eq(words.iter().copied())
        };
        traces.is_some_and(|traces| traces.iter().any(is_in))
    }

    #[inline]
    fn is_similar(&self, side: usize, key: &[u8]) -> bool {
        side == 1
            && !self.loose.is_empty()
            && self.loose.contains(&near_miss::loose_hash(key, self.types))
    }

    #[inline]
    fn has_value_in_cells(&self, row: StoredRow) -> bool {
        self.packed.iter().any(|finder| finder.find(row.packed()).is_some()) && {
            let columns =
                Vec::<Column>::from_iter(row.cells().into_iter().map(|(_, column)| column));
            !self.sought.rows(&columns, 1).is_empty()
        }
    }
}

struct Collector<'a, 'w> {
    wanted: &'w Wanted<'a, 'w>,
    finder: KeyFinder<'a>,
    stored: Stored,
    /// These rows are the traces' own. Each has its tag.
    own: Vec<(usize, OwnedRow)>,
    /// These other rows hold the value.
    holding: Vec<(usize, OwnedRow)>,
    bytes: usize,
}

impl Visitor for Collector<'_, '_> {
    fn may_want(&self, record: &[u8]) -> bool {
        let Wanted { query, keys, offsets, packed, .. } = self.wanted;
        !offsets.is_empty()
            || may_have_key(record, keys.iter().map(Vec::as_slice))
            || query.may_be_near_in(record)
            || packed.iter().any(|finder| finder.find(record).is_some())
    }

    #[inline]
    fn wants(&mut self, tag: usize, row: StoredRow) -> bool {
        let (wanted, store) = (self.wanted, &self.wanted.stores[tag]);
        self.finder.wants(store.side, row)
            || !wanted.keys.is_empty() && wanted.keys.contains(row.key)
            || wanted.offsets.iter().any(|&offset| wanted.is_traced(store.side, offset, row))
            || wanted.is_similar(store.side, row.key)
            || store.has_cells && wanted.has_value_in_cells(row)
    }

    fn visit(&mut self, tag: usize, mut row: StoredRow) {
        let (wanted, store) = (self.wanted, &self.wanted.stores[tag]);
        // The stores after those of the two inputs have only rows that no longer wait.
        row.is_marked |= tag > 1;
        let (by_key, is_listed) = (wanted.query.compare(row.key), store.has_cells || tag == 0);
        if by_key != KeyMatch::None && is_listed {
            self.finder.visit(store.side, row);
        }
        let size = size_of::<OwnedRow>() + row.packed().len();
        if wanted
            .offsets
            .iter()
            .chain(&[0])
            .any(|&offset| wanted.is_traced(store.side, offset, row))
        {
            self.own.push((tag, row.keep()));
        } else if is_listed
            && self.holding.len() <= wanted.limit
            && (by_key == KeyMatch::Exact || wanted.has_value_in_cells(row))
        {
            self.holding.push((tag, row.keep()));
        }
        if wanted.keys.contains(row.key) {
            let new = || Vec::from_iter(wanted.stores.iter().map(|_| KeyRows::default()));
            if !self.stored.keys.contains_key(row.key) {
                self.stored.keys.insert(row.key.into(), new());
            }
            let rows = &mut self.stored.keys.get_mut(row.key).expect("it has been added")[tag];
            rows.count += 1;
            if rows.rows.len() < store.most_rows && self.bytes < MOST_BYTES {
                rows.rows.push(row.keep());
                self.bytes += size;
            }
        } else if wanted.is_similar(store.side, row.key) {
            self.stored
                .similar
                .insert(near_miss::loose_hash(row.key, wanted.types), row.key.into());
        }
    }
}
