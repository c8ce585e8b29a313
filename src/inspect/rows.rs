//! Stored rows, as `why` and `pending` show them. Rows stay packed until they are printed, and only
//! the oldest are kept, so a listing takes memory in proportion to its limit.

use std::collections::HashMap;

use serde::{Serialize, Serializer};

use super::snapshot::Snapshot;
use crate::data::{Column, Micros, Type};
use crate::error::Result;
use crate::ops::shared::near_miss;
use crate::ops::shared::state::Lifetime;
use crate::ops::shared::state::search::{OwnedRow, StoredRow};
use crate::ops::stateful::join::JoinSpec;
use crate::protocol::ledger::Origins;

/// Where a row came from, and when.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Arrival {
    /// A joined row has its left row's file, and a group has its first row's, if it has any.
    pub file: Option<String>,
    /// The line of that file on which the row starts.
    pub line: Option<u64>,
    /// The time of the row's commit, in RFC 3339. A group has that of the last commit that changed
    /// it.
    pub since: String,
    /// The seconds that have passed since that commit.
    pub age_seconds: f64,
    /// The seconds until `wait` or `keep` ends, if either applies. An overdue row has 0.
    pub expires_in_seconds: Option<f64>,
}

/// A row's file and line, if the ledger knows them.
type Place = Option<(std::sync::Arc<str>, u64)>;

/// Turns positions and times into an [`Arrival`].
#[derive(Clone)]
pub(super) struct ArrivalResolver {
    origins: Origins,
    now: Micros,
    clock_offset: Micros,
}

impl ArrivalResolver {
    pub fn new(snapshot: &Snapshot) -> Self {
        let clock_offset = snapshot.manifest.clock_offset;
        Self { origins: snapshot.origins.clone(), now: snapshot.now, clock_offset }
    }

    pub fn arrival(
        &self,
        position: u64,
        arrived_at: Micros,
        lifetime: Option<Micros>,
    ) -> Result<Arrival> {
        Ok(self.arrival_from(self.origins.locate(position)?, arrived_at, lifetime))
    }

    fn arrival_from(&self, place: Place, arrived_at: Micros, lifetime: Option<Micros>) -> Arrival {
        let seconds = |micros: Micros| (micros.max(0) / 1000) as f64 / 1000.0;
        let (file, line) = place.unzip();
        let age = self.now.saturating_sub(arrived_at);
        Arrival {
            file: file.map(|file| file.to_string()),
            line,
            since: format!(
                "{:.3}",
                jiff::Timestamp::from_microsecond(arrived_at - self.clock_offset)
                    .unwrap_or_default()
            ),
            age_seconds: seconds(age),
            expires_in_seconds: lifetime.map(|lifetime| seconds(lifetime.saturating_sub(age))),
        }
    }
}

/// Why the state stores a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RowState {
    /// The row has had no partner yet.
    Waiting,
    /// The row has had a partner, and may get more.
    Matched,
    /// The row is stored for later partners, and waits for none.
    Held,
    /// A distinct has let the row through.
    Passed,
    /// The row is a group of an aggregate.
    Group,
    /// The row is a group that `having` hides.
    Hidden,
}

/// A row that the state holds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Row {
    /// The row's key, with commas between the parts.
    pub key: String,
    /// The reason why the row is stored.
    pub state: RowState,
    /// The file, the line and the time at which the row came.
    #[serde(flatten)]
    pub arrival: Arrival,
    /// Each cell has its column's name. A distinct stores no cells.
    #[serde(serialize_with = "as_map")]
    pub cells: Vec<(String, Option<String>)>,
}

pub(super) fn as_map<S: Serializer>(
    cells: &[(String, Option<String>)],
    out: S,
) -> Result<S::Ok, S::Error> {
    out.collect_map(cells.iter().map(|(name, cell)| (name, cell)))
}

pub(super) fn only_cell(column: &Column) -> Option<String> {
    column.to_text(1).get(0).map(|cell| String::from_utf8_lossy(cell).into_owned())
}

/// Keeps the oldest of the rows that it is shown.
pub(super) struct Oldest {
    limit: usize,
    rows: Vec<OwnedRow>,
    /// A row that ranks at or after this cannot be among the oldest.
    cutoff: (Micros, u64),
}

impl Oldest {
    pub fn new(limit: usize) -> Self {
        Self { limit, rows: Vec::new(), cutoff: (Micros::MAX, u64::MAX) }
    }

    #[inline]
    pub fn add(&mut self, row: StoredRow) {
        if self.limit > 0 && (row.arrived_at(), row.origin()) < self.cutoff {
            self.rows.push(row.keep());
            if self.rows.len() / 2 >= self.limit {
                self.trim();
            }
        }
    }

    fn trim(&mut self) {
        let rank = |kept: &OwnedRow| (kept.row().arrived_at(), kept.row().origin());
        self.rows.sort_by_key(rank);
        self.rows.truncate(self.limit);
        self.cutoff = self.rows.last().map_or(self.cutoff, rank);
    }

    /// Gives the oldest rows of all shares, in order.
    pub fn merge(shares: impl IntoIterator<Item = Self>) -> Vec<OwnedRow> {
        let all = shares.into_iter().reduce(|mut all, share| {
            all.rows.extend(share.rows);
            all
        });
        all.map_or(Vec::new(), |mut all| {
            all.trim();
            all.rows
        })
    }
}

/// Rows, the oldest first. Each is decoded only when it is reached, as there may be millions.
#[derive(Clone)]
pub struct Rows {
    rows: Vec<(Place, OwnedRow)>,
    /// A stored column's name is found here by its id.
    names: HashMap<String, String>,
    key_types: Vec<Type>,
    lifetime: Lifetime,
    /// The state of a row that has not matched.
    unmarked: RowState,
    arrivals: ArrivalResolver,
}

/// One input of a join or a distinct.
pub(super) struct StoredInput<'a> {
    pub node: usize,
    pub side: usize,
    pub key_types: &'a [Type],
    pub lifetime: Lifetime,
    pub unmarked: RowState,
}

impl<'a> StoredInput<'a> {
    pub fn of_join(spec: &'a JoinSpec, node: usize, side: usize) -> Self {
        let (lifetime, waits) = match side {
            0 => (spec.left_lifetime(), true),
            _ => (spec.right_lifetime(), spec.tracks_right()),
        };
        let unmarked = if waits { RowState::Waiting } else { RowState::Held };
        Self { node, side, key_types: &spec.key_types, lifetime, unmarked }
    }

    /// How long a row stays.
    pub fn lifetime(lifetime: Lifetime, is_marked: bool) -> Option<Micros> {
        lifetime.wait.filter(|_| !is_marked).or(lifetime.keep)
    }
}

impl Rows {
    pub(super) fn new(
        snapshot: &Snapshot,
        input: &StoredInput,
        rows: Vec<OwnedRow>,
    ) -> Result<Self> {
        let names = snapshot.plan.column_names[input.node].shown(input.side);
        let place = |row: OwnedRow| Ok((snapshot.origins.locate(row.row().origin())?, row));
        Ok(Self {
            rows: rows.into_iter().map(place).collect::<Result<_>>()?,
            names: names.map(|(id, name)| (id.to_owned(), name.to_owned())).collect(),
            key_types: input.key_types.to_vec(),
            lifetime: input.lifetime,
            unmarked: input.unmarked,
            arrivals: ArrivalResolver::new(snapshot),
        })
    }

    /// Decodes the rows one by one.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Row> {
        self.rows.iter().map(|(place, kept)| self.decode(place.clone(), kept.row()))
    }

    fn decode(&self, place: Place, row: StoredRow) -> Row {
        let cells = row.cells().into_iter().filter_map(|(stored, column)| {
            Some((self.names.get(&stored.id)?.clone(), only_cell(&column)))
        });
        let lifetime = StoredInput::lifetime(self.lifetime, row.is_marked);
        Row {
            key: near_miss::describe(row.key, &self.key_types),
            state: if row.is_marked { RowState::Matched } else { self.unmarked },
            arrival: self.arrivals.arrival_from(place, row.arrived_at(), lifetime),
            cells: cells.collect(),
        }
    }
}

impl Serialize for Rows {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.iter())
    }
}

impl std::fmt::Debug for Rows {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_list().entries(self.iter()).finish()
    }
}
