//! `why` shows what each join, distinct and aggregate stores for one key, and says in a sentence
//! what that means. The whole answer is from one commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::committed::well_formed;
use super::hints::{NearMisses, held_files};
use super::key_query::{KeyMatch, KeyQuery};
use super::rows::{ArrivalResolver, Oldest, Row, RowState, Rows, StoredInput, only_cell};
use super::snapshot::{Snapshot, Visitor};
use super::status::HeldFile;
use crate::data::{Column, Type};
use crate::error::Result;
use crate::job::{Settings, Topology};
use crate::ops::expr::Expr;
use crate::ops::shared::near_miss;
use crate::ops::shared::state::Lifetime;
use crate::ops::shared::state::search::StoredRow;
use crate::ops::shared::unmatched_keys::{self, BUCKETS, Tally, UnmatchedKeys};
use crate::ops::stateful::aggregate::AggregateSpec;
use crate::ops::stateful::aggregate::search::{FoundGroup, Search};
use crate::ops::stateful::distinct::DistinctSpec;
use crate::ops::stateful::join::{JoinSpec, Match};
use crate::ops::stateless::project::{self, Select};
use crate::plan::Op;

/// This many keys of each side and log are sampled, to tell whether the keys are numbers.
const KEYS_SAMPLED: usize = 100_000;

/// What the state holds for one key, as of one commit. Nodes go by name.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The key is given as it was asked for.
    pub key: String,
    /// Whether a `watch` is running.
    pub running: bool,
    /// The last commit, which is 0 if `watch` has never run.
    pub commit: u64,
    /// Each join's rows of this key, and of its near misses.
    pub joins: BTreeMap<String, JoinAnswer>,
    /// The row that each distinct has passed.
    pub distincts: BTreeMap<String, Answer>,
    /// Each aggregate's group, as it stands.
    pub aggregates: BTreeMap<String, Answer>,
}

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

/// What each join, distinct and aggregate of a `watch`, running or not, holds for a key.
///
/// `key` has a value for each column. A single value also finds the longer keys that have it in any
/// column. No list has more than `limit` rows.
pub fn why(
    topology: &Topology,
    settings: &Settings,
    key: &[&str],
    limit: usize,
) -> Result<Explanation> {
    let job = well_formed(topology, settings)?;
    Snapshot::read(&job, |snapshot| {
        let (mut joins, mut distincts, mut aggregates) =
            <(BTreeMap<_, _>, BTreeMap<_, _>, BTreeMap<_, _>)>::default();
        for (node, op) in snapshot.plan.ops.iter().enumerate() {
            let lookup = NodeLookup { snapshot, node, key, limit };
            let name = snapshot.plan.graph.nodes[node].name.clone();
            match op {
                Op::Join { spec, .. } => _ = joins.insert(name, lookup.join(spec)?),
                Op::Distinct { spec, keying } => {
                    distincts.insert(name, lookup.distinct(spec, keying.key_types())?);
                }
                Op::Aggregate { spec, having, select, .. } if !spec.key_types.is_empty() => {
                    aggregates.insert(name, lookup.aggregate(spec, having.as_ref(), select)?);
                }
                _ => {}
            }
        }
        let (running, commit) = (job.state()?.is_locked(), snapshot.manifest.commit);
        Ok(Explanation { key: key.join(", "), running, commit, joins, distincts, aggregates })
    })
}

struct NodeLookup<'a> {
    snapshot: &'a Snapshot<'a>,
    node: usize,
    key: &'a [&'a str],
    limit: usize,
}

impl NodeLookup<'_> {
    fn join(&self, spec: &JoinSpec) -> Result<JoinAnswer> {
        let (snapshot, node) = (self.snapshot, self.node);
        let query = KeyQuery::new(self.key, &spec.key_types);
        let layouts = [&spec.left.layout, &spec.right.layout];
        let finder = || Finder::new(&query, &spec.key_types, self.limit);
        let (mut shares, mut found, mut has_words) = (Vec::new(), [vec![], vec![]], false);
        for finder in snapshot.scan(node, &layouts, finder)? {
            shares.push(finder.unmatched);
            found.iter_mut().zip(finder.sides).for_each(|(all, share)| all.push(share));
            has_words |= finder.has_words;
        }
        let [left, right] = found;
        let left = self.side(&StoredInput::of_join(spec, node, 0), left)?;
        let right = self.side(&StoredInput::of_join(spec, node, 1), right)?;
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

    fn side(&self, input: &StoredInput, shares: Vec<SideRows>) -> Result<SideAnswer> {
        let count = shares.iter().map(|share| share.count).sum();
        let unmarked = shares.iter().map(|share| share.unmarked).sum();
        let (exact, near): (Vec<_>, Vec<_>) =
            shares.into_iter().map(|share| (share.exact, share.near)).unzip();
        let rows = |shares| {
            Rows::new(self.snapshot, input, Oldest::merge(shares)).map(|it| it.iter().collect())
        };
        Ok(SideAnswer {
            input: self.snapshot.input_name(self.node, input.side),
            count,
            waiting: if input.unmarked == RowState::Waiting { unmarked } else { 0 },
            rows: rows(exact)?,
            similar: rows(near)?,
        })
    }

    fn distinct(&self, spec: &DistinctSpec, key_types: &[Type]) -> Result<Answer> {
        let query = KeyQuery::new(self.key, key_types);
        let finder = || Finder::new(&query, key_types, self.limit);
        let finders = self.snapshot.scan(self.node, &[&spec.layout], finder)?;
        let found = finders.into_iter().map(|Finder { sides: [only, _], .. }| only).collect();
        let lifetime = Lifetime { wait: None, keep: spec.keep };
        let input = StoredInput {
            node: self.node,
            side: 0,
            key_types,
            lifetime,
            unmarked: RowState::Passed,
        };
        let SideAnswer { count, rows, .. } = self.side(&input, found)?;
        let verdict = match count {
            0 => "it does not know this key, so the next row with it will pass",
            _ => "a row with this key has passed, so later ones are dropped",
        };
        Ok(Answer { verdict: verdict.into(), count, rows })
    }

    fn aggregate(
        &self,
        spec: &Arc<AggregateSpec>,
        having: Option<&Expr>,
        select: &Select,
    ) -> Result<Answer> {
        let query = KeyQuery::new(self.key, &spec.key_types);
        let shares = self.snapshot.each_log(self.node, |log| {
            let mut search = Search::new(spec);
            self.snapshot.records(log, |record| match query.may_be_in(record) {
                true => search.note(record, |key| query.compare(key) == KeyMatch::Exact),
                false => Ok(()),
            })?;
            Ok(search.finish(self.limit))
        })?;
        let count = shares.iter().map(|(count, _)| *count as u64).sum();
        let mut groups: Vec<FoundGroup> = shares.into_iter().flat_map(|(_, found)| found).collect();
        groups.sort_by_key(|group| group.row.origin(0));
        let describe = |FoundGroup { key, row, last_seen }: FoundGroup| {
            let is_hidden =
                having.is_some_and(|it| project::filter(it, &row, &mut vec![]).0.rows == 0);
            let output = select.apply(&row, &mut Vec::new()).unwrap_or_default();
            // A column that nothing reads is not computed.
            let cells =
                (self.snapshot.plan.column_names[self.node].output.iter().zip(&output.columns))
                    .filter(|(_, column)| output.rows == 1 && !matches!(column, Column::Null));
            Ok(Row {
                key: near_miss::describe(&key, &spec.key_types),
                state: if is_hidden { RowState::Hidden } else { RowState::Group },
                arrival: ArrivalResolver::new(self.snapshot).arrival(
                    row.origin(0),
                    last_seen,
                    spec.keep,
                )?,
                cells: cells.map(|(name, column)| (name.clone(), only_cell(column))).collect(),
            })
        };
        let rows: Vec<Row> =
            groups.into_iter().take(self.limit).map(describe).collect::<Result<_>>()?;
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

struct Finder<'a> {
    query: &'a KeyQuery<'a>,
    sides: [SideRows; 2],
    unmatched: UnmatchedKeys<'a>,
    has_words: bool,
}

impl<'a> Finder<'a> {
    fn new(query: &'a KeyQuery, types: &'a [Type], limit: usize) -> Self {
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

impl Visitor for Finder<'_> {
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
