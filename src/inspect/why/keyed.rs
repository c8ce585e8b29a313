//! Looks the value up as a key: what each join, distinct and aggregate stores under it, and a sentence on
//! what that means. The counts cover all such rows, whatever the limit.

use serde::Serialize;

use super::inquiry::Inquiry;
use super::retained::{Place, Places};
use crate::data::{Column, Type};
use crate::error::Result;
use crate::inspect::hints::{NearMisses, held_files};
use crate::inspect::key_query::{KeyMatch, KeyQuery};
use crate::inspect::rows::{ArrivalResolver, Oldest, Row, RowState, Rows, StoredInput, only_cell};
use crate::inspect::snapshot::{Snapshot, Visitor};
use crate::inspect::status::HeldFile;
use crate::ops::expr::Expr;
use crate::ops::shared::near_miss;
use crate::ops::shared::state::Lifetime;
use crate::ops::shared::state::search::StoredRow;
use crate::ops::shared::unmatched_keys::{self, BUCKETS, Tally, UnmatchedKeys};
use crate::ops::stateful::aggregate::AggregateSpec;
use crate::ops::stateful::aggregate::search::FoundGroup;
use crate::ops::stateful::join::{JoinSpec, Match};
use crate::ops::stateless::project::{self, Select};

/// This many keys of each side and log are sampled, to tell whether the keys are numbers.
const KEYS_SAMPLED: usize = 100_000;

/// What a join holds for a key.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct JoinAnswer {
    /// A sentence that explains the join's rows.
    pub verdict: String,
    /// The left rows.
    pub left: SideAnswer,
    /// The right rows.
    pub right: SideAnswer,
    /// The near misses are those of the rows that wait.
    pub near_misses: Option<NearMisses>,
    /// The held files that a missing partner may be in.
    pub held: Vec<HeldFile>,
}

/// What one side of a join holds for a key.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SideAnswer {
    /// The input's name.
    pub input: String,
    /// How many rows have the key.
    pub count: u64,
    /// How many of the rows with the key wait.
    pub waiting: u64,
    /// The oldest of the rows with the key.
    pub rows: Vec<Row>,
    /// The oldest rows whose key differs only in its spelling.
    pub similar: Vec<Row>,
}

/// What a distinct or an aggregate holds for a key.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Answer {
    /// A sentence that explains the node's rows.
    pub verdict: String,
    /// The number of rows or groups, which exceeds one only if a part of the key was given.
    pub count: u64,
    /// The first of the rows or groups.
    pub rows: Vec<Row>,
}

impl Answer {
    /// Rewords the answer of a distinct that stores the rows which it picks among.
    pub(super) fn pick_among_stored(&mut self, stores_only_picked: bool) {
        if self.count > 0 {
            self.verdict =
                "it stores rows with this key, and passes those that `pick` chooses".into();
        }
        if !stores_only_picked {
            self.rows.iter_mut().for_each(|row| row.state = RowState::Held);
        }
    }
}

/// `finders` has what was found in each log.
pub(super) fn join(
    inquiry: &Inquiry,
    places: &Places,
    (node, spec): (usize, &JoinSpec),
    finders: Vec<KeyFinder>,
) -> Result<JoinAnswer> {
    let snapshot = inquiry.snapshot;
    let (mut shares, mut found, mut has_words) = (Vec::new(), [vec![], vec![]], false);
    for finder in finders {
        shares.push(finder.unmatched);
        found.iter_mut().zip(finder.sides).for_each(|(all, share)| all.push(share));
        has_words |= finder.has_words;
    }
    let [left, right] = found;
    let left = side(snapshot, places, &StoredInput::of_join(spec, node, 0), left)?;
    let right = side(snapshot, places, &StoredInput::of_join(spec, node, 1), right)?;
    let mut misses = Tally::new(&shares, 0..BUCKETS, 0).misses;
    misses.has_words |= has_words;
    let lacking = [&left, &right].iter().position(|side| side.count == 0);
    Ok(JoinAnswer {
        verdict: verdict(spec, &left, &right),
        near_misses: NearMisses::new(&snapshot.plan, node, &misses),
        held: match lacking {
            Some(side) if left.waiting + right.waiting > 0 => held_files(snapshot, node, side),
            _ => Vec::new(),
        },
        left,
        right,
    })
}

fn side(
    snapshot: &Snapshot,
    places: &Places,
    input: &StoredInput,
    shares: Vec<SideRows>,
) -> Result<SideAnswer> {
    let count = shares.iter().map(|share| share.count).sum();
    let unmarked = shares.iter().map(|share| share.unmarked).sum();
    let (exact, near): (Vec<_>, Vec<_>) =
        shares.into_iter().map(|share| (share.exact, share.near)).unzip();
    let rows = |shares| {
        let stored = Oldest::merge(shares);
        let origins = Vec::from_iter(stored.iter().map(|row| row.row().origin()));
        let rows = Rows::new(snapshot, input, stored)?;
        rows.iter()
            .zip(origins)
            .map(|(row, origin)| placed(snapshot, places, row, origin))
            .collect::<Result<_>>()
    };
    Ok(SideAnswer {
        input: snapshot.input_name(input.node, input.side),
        count,
        waiting: if input.unmarked == RowState::Waiting { unmarked } else { 0 },
        rows: rows(exact)?,
        similar: rows(near)?,
    })
}

/// Gives a row that a corrected file has kept the line that it has now.
fn placed(snapshot: &Snapshot, places: &Places, mut row: Row, origin: u64) -> Result<Row> {
    Place { file: row.arrival.file, line: row.arrival.line } = places.of(snapshot, origin)?;
    Ok(row)
}

pub(super) fn distinct(
    inquiry: &Inquiry,
    places: &Places,
    (node, key_types): (usize, &[Type]),
    lifetime: Lifetime,
    finders: Vec<KeyFinder>,
) -> Result<Answer> {
    let found = finders.into_iter().map(|KeyFinder { sides: [only, _], .. }| only).collect();
    let input = StoredInput { node, side: 0, key_types, lifetime, unmarked: RowState::Passed };
    let SideAnswer { count, rows, .. } = side(inquiry.snapshot, places, &input, found)?;
    let verdict = match count {
        0 => "it does not know this key, so the next row with it will pass",
        _ => "a row with this key has passed, so later ones are dropped",
    };
    Ok(Answer { verdict: verdict.into(), count, rows })
}

/// `shares` has the number of groups in each log, and the first of them.
pub(super) fn aggregate(
    inquiry: &Inquiry,
    places: &Places,
    (node, spec): (usize, &AggregateSpec),
    (having, select): (Option<&Expr>, &Select),
    shares: Vec<(usize, Vec<FoundGroup>)>,
) -> Result<Answer> {
    let snapshot = inquiry.snapshot;
    let count = shares.iter().map(|(count, _)| *count as u64).sum();
    let mut groups: Vec<FoundGroup> = shares.into_iter().flat_map(|(_, found)| found).collect();
    groups.sort_by_key(|group| group.row.origin(0));
    let describe = |FoundGroup { key, row, last_seen }: FoundGroup| {
        let is_hidden = having.is_some_and(|it| project::filter(it, &row, &mut vec![]).0.rows == 0);
        let output = select.apply(&row, &mut Vec::new()).unwrap_or_default();
        // A column that nothing reads is not computed.
        let cells = (snapshot.plan.column_names[node].output.iter().zip(&output.columns))
            .filter(|(_, column)| output.rows == 1 && !matches!(column, Column::Null));
        let group = Row {
            key: near_miss::describe(&key, &spec.key_types),
            state: if is_hidden { RowState::Hidden } else { RowState::Group },
            arrival: ArrivalResolver::new(snapshot).arrival(row.origin(0), last_seen, spec.keep)?,
            cells: cells.map(|(name, column)| (name.clone(), only_cell(column))).collect(),
        };
        placed(snapshot, places, group, row.origin(0))
    };
    let rows: Vec<Row> =
        groups.into_iter().take(inquiry.limit).map(describe).collect::<Result<_>>()?;
    let verdict = match (count, &rows[..]) {
        (0, _) => "it has no group with this key".into(),
        (1, [Row { state: RowState::Hidden, .. }]) => {
            "it has this group, but `having` hides it".into()
        }
        (1, _) => "it has this group".into(),
        _ => format!("it has {count} groups with this in their key"),
    };
    Ok(Answer { verdict, count, rows })
}

fn verdict(spec: &JoinSpec, left: &SideAnswer, right: &SideAnswer) -> String {
    let (own, other) = if left.waiting > 0 { (left, right) } else { (right, left) };
    let waits = match own.waiting {
        1 => format!("1 row of {} waits", own.input),
        rows => format!("{rows} rows of {} wait", own.input),
    };
    let (name, used_up) = (&other.input, spec.matching == Match::Once);
    match (own.waiting > 0, other.count > 0) {
        (true, false) if used_up => {
            format!("{waits}, because {name} has no free row with this key")
        }
        (true, false) => format!("{waits}, because {name} has no row with this key"),
        (true, true) if spec.matching == Match::Asof => {
            format!("{waits} until {name} has a row at or after that time, or `wait` ends")
        }
        (true, true) if spec.condition.is_some() => {
            format!("{waits}, because no row of {name} with this key meets `condition`")
        }
        (true, true) => format!("{waits}, because no row of {name} has the whole key"),
        (false, true) => format!("no row waits; the rows of {name} with this key have been joined"),
        (false, false) if right.count > 0 => format!(
            "no row waits; {} has this key, and a row of {name} leaves the state once it is decided",
            right.input
        ),
        (false, false) => {
            "it stores no row with this key: none has come, or all have left, joined or unmatched"
                .into()
        }
    }
}

/// One side's rows in one log.
struct SideRows {
    count: u64,
    unmarked: u64,
    exact: Oldest,
    near: Oldest,
    keys_sampled: usize,
}

/// Takes the rows of one log whose key is the value, or a near miss of it.
pub(super) struct KeyFinder<'a> {
    query: &'a KeyQuery<'a>,
    sides: [SideRows; 2],
    unmatched: UnmatchedKeys<'a>,
    has_words: bool,
}

impl<'a> KeyFinder<'a> {
    pub fn new(query: &'a KeyQuery, types: &'a [Type], limit: usize) -> Self {
        let sides = [(); 2].map(|()| SideRows {
            count: 0,
            unmarked: 0,
            exact: Oldest::new(limit),
            near: Oldest::new(limit),
            keys_sampled: 0,
        });
        Self { query, sides, unmatched: UnmatchedKeys::new(types, None), has_words: false }
    }
}

impl Visitor for KeyFinder<'_> {
    #[inline]
    fn wants(&mut self, side: usize, StoredRow { key, .. }: StoredRow) -> bool {
        if self.sides[side].keys_sampled < KEYS_SAMPLED {
            self.sides[side].keys_sampled += 1;
            self.has_words |= !near_miss::is_integer(key);
        }
        self.query.compare(key) != KeyMatch::None
    }

    fn visit(&mut self, side: usize, row: StoredRow) {
        let found = &mut self.sides[side];
        if self.query.compare(row.key) == KeyMatch::Exact {
            found.count += 1;
            found.unmarked += u64::from(!row.is_marked);
            found.exact.add(row);
        } else {
            found.near.add(row);
        }
        if side == 1 {
            self.unmatched.add_other(row.key);
        } else if !row.is_marked {
            self.unmatched.add(row.key, unmatched_keys::RowSummary::one(row));
        }
    }
}
