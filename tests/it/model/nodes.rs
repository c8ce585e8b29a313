//! Each kind of node: how a topology writes it, and what it does in a round.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::join::{Join, JoinState};
use super::summary::Summary;
use super::{Expiry, Key, LINES_PER_FILE, Row};

/// A node, and its main output (0), `.unmatched` (1) or `.unmatched_right` (2).
pub type Edge = (usize, usize);

pub fn edge_name((node, outlet): Edge) -> String {
    format!("n{node}{}", ["", ".unmatched", ".unmatched_right"][outlet])
}

#[derive(Clone, Debug)]
pub enum Kind {
    Source,
    Join(Join),
    /// Passes the rows whose `v` is over 2. With several inputs it is a union.
    Filter,
    Distinct(Key),
    /// Groups by `a` and `b`. With `having`, a group shows while its size is odd, and its `id`
    /// counts distinct times.
    Aggregate {
        has_having: bool,
    },
    /// This kind and the next two keep nothing from one round to the next.
    Summary(Summary),
    /// Picks the last row of each key, or all rows that its last file has.
    Last {
        key: Key,
        is_by_file: bool,
    },
    /// Gives each row twice: with `v` as it is, and with `t` as `v`. A row with a null gives none.
    Unnest,
}

#[derive(Clone)]
pub struct Node {
    pub kind: Kind,
    pub inputs: Vec<Edge>,
    /// The length of its positions.
    words: usize,
    /// It comes from an aggregate, so each round gives the whole table.
    pub is_table: bool,
    join: JoinState,
    seen: BTreeSet<String>,
    groups: BTreeMap<[Option<String>; 2], Vec<Row>>,
    rows_in: usize,
    emitted: usize,
}

impl Node {
    pub fn new(kind: Kind, inputs: Vec<Edge>, earlier: &[Self]) -> Self {
        let words_of = |&(node, outlet): &Edge| match outlet {
            0 => earlier[node].words,
            _ => earlier[node].join.words[outlet - 1],
        };
        let lengths: Vec<usize> = inputs.iter().map(words_of).collect();
        let mut join = JoinState::default();
        let words = match (&kind, &lengths[..]) {
            (Kind::Join(_), &[left, right]) => {
                join.words = [left, right];
                left + right
            }
            (Kind::Unnest, &[only]) => only + 1,
            (_, &[only]) => only,
            _ => lengths.iter().max().unwrap_or(&0) + 1,
        };
        let is_table = match kind {
            Kind::Aggregate { .. } => true,
            Kind::Filter => inputs.iter().all(|input| earlier[input.0].is_table),
            _ => false,
        };
        let (seen, groups) = Default::default();
        Self { kind, inputs, words, is_table, join, seen, groups, rows_in: 0, emitted: 0 }
    }

    pub fn needs_wait(&self) -> bool {
        matches!(&self.kind, Kind::Join(it) if it.matching == "asof" || !["inner", "semi"].contains(&it.kind))
    }

    pub fn section(&self) -> &'static str {
        match self.kind {
            Kind::Source => "source",
            Kind::Join(_) => "join",
            Kind::Filter | Kind::Unnest => "map",
            Kind::Distinct(_) | Kind::Last { .. } => "distinct",
            Kind::Aggregate { .. } | Kind::Summary(_) => "aggregate",
        }
    }

    /// The outputs that get a sink, and that other nodes may read.
    pub fn outlets(&self) -> Vec<usize> {
        let is_read = |&outlet: &usize| {
            outlet == 0 || matches!(&self.kind, Kind::Join(join) if join.outlets[outlet - 1])
        };
        (0..3).filter(is_read).collect()
    }

    pub fn toml(&self, index: usize, expiry: Expiry) -> String {
        let inputs: Vec<String> = self.inputs.iter().copied().map(edge_name).collect();
        let held = || format!("input = '{}'\nkeep = '{}'", inputs[0], expiry.keep());
        let keys = match &self.kind {
            Kind::Source => {
                format!("path = 'in/n{index}'\nsettle = '0s'\ntypes = {{ t = 'integer' }}")
            }
            Kind::Join(join) => {
                format!("left = '{}'\nright = '{}'\n{}", inputs[0], inputs[1], join.toml(expiry))
            }
            Kind::Filter => format!("input = {inputs:?}\nwhere = 'v > 2'"),
            Kind::Distinct(key) => format!("{}\non = {}", held(), key.toml()),
            Kind::Last { key, is_by_file } => {
                let pick = if *is_by_file { "last_file" } else { "last" };
                format!("{}\non = {}\npick = '{pick}'", held(), key.toml())
            }
            Kind::Unnest => {
                let v = "unnest('[' || CAST(v AS TEXT) || ',' || CAST(t AS TEXT) || ']') AS v";
                format!("input = {inputs:?}\nselect = {:?}", ["id", "a", "b", "t", v])
            }
            Kind::Summary(summary) => format!("{}\n{}", held(), summary.toml()),
            Kind::Aggregate { has_having } => {
                let id = format!(
                    "CAST(count({}) AS TEXT) AS id",
                    if *has_having { "DISTINCT t" } else { "*" }
                );
                let select = [&id, "max(t) AS t", "sum(v) AS v"];
                let having = if *has_having { "having = 'count(*) % 2 = 1'" } else { "" };
                format!("{}\ngroup_by = ['a', 'b']\nselect = {select:?}\n{having}", held())
            }
        };
        format!("[{}.n{index}]\n{keys}\n", self.section())
    }

    /// A source's input is its new rows. `right_is_table` applies to a join.
    pub fn round(
        &mut self,
        inputs: &[&[Row]],
        right_is_table: bool,
        expiry: Expiry,
    ) -> [Vec<Row>; 3] {
        let rows = match self.kind.clone() {
            Kind::Join(join) => {
                if right_is_table {
                    self.join.forget_right();
                }
                return self.join.round(&join, [inputs[0], inputs[1]], expiry);
            }
            Kind::Source => inputs[0].to_vec(),
            Kind::Filter => self.filter(inputs),
            Kind::Distinct(key) => self.distinct(key, inputs[0], expiry),
            Kind::Aggregate { has_having } => self.aggregate(has_having, inputs[0], expiry),
            Kind::Summary(summary) => summary.apply(in_order(inputs[0])),
            Kind::Last { key, is_by_file } => last(key, is_by_file, inputs[0]),
            Kind::Unnest => inputs[0].iter().flat_map(unnest).collect(),
        };
        self.rows_in += inputs.iter().map(|rows| rows.len()).sum::<usize>();
        self.emitted += rows.len();
        [rows, Vec::new(), Vec::new()]
    }

    fn filter(&self, inputs: &[&[Row]]) -> Vec<Row> {
        let mut passed = Vec::new();
        for (branch, rows) in inputs.iter().enumerate() {
            for mut row in rows.iter().filter(|row| row.v > Some(2)).cloned() {
                if inputs.len() > 1 {
                    row.position.resize(self.words - 1, u64::MAX);
                    row.position.push(branch as u64);
                }
                passed.push(row);
            }
        }
        passed
    }

    fn distinct(&mut self, key: Key, rows: &[Row], expiry: Expiry) -> Vec<Row> {
        let (mut rows, old) = (in_order(rows), self.seen.clone());
        rows.retain(|row| key.of(row).is_none_or(|key| self.seen.insert(key)));
        if expiry == Expiry::WaitAndKeep {
            self.seen.retain(|key| !old.contains(key));
        }
        rows
    }

    fn aggregate(&mut self, has_having: bool, rows: &[Row], expiry: Expiry) -> Vec<Row> {
        let mut touched = BTreeSet::new();
        for row in in_order(rows) {
            let key = [row.a.as_deref().map(|a| a.trim().to_owned()), row.b.clone()];
            touched.insert(key.clone());
            self.groups.entry(key).or_default().push(row);
        }
        if expiry == Expiry::WaitAndKeep {
            self.groups.retain(|key, _| touched.contains(key));
        }
        let total = |([a, b], rows): (&[Option<String>; 2], &Vec<Row>)| Row {
            id: match has_having {
                true => BTreeSet::from_iter(rows.iter().filter_map(|row| row.t)).len().to_string(),
                false => rows.len().to_string(),
            },
            a: a.clone(),
            b: b.clone(),
            t: rows.iter().filter_map(|row| row.t).max(),
            v: rows.iter().filter_map(|row| row.v).reduce(|sum, v| sum + v),
            position: rows[0].position.clone(),
        };
        let shown = self.groups.iter().filter(|(_, rows)| !has_having || rows.len() % 2 == 1);
        shown.map(total).collect()
    }

    /// As `status --json` names them.
    pub fn counts(&self) -> Value {
        let Self { rows_in, emitted, .. } = self;
        match &self.kind {
            Kind::Source => json!({ "rows": rows_in, "rejected": 0 }),
            Kind::Join(join) => self.join.counts(join),
            Kind::Aggregate { .. } => json!({ "rows_in": rows_in, "groups": self.groups.len() }),
            _ if self.is_table => json!({ "rejected": 0 }),
            _ => json!({ "rows_in": rows_in, "emitted": emitted, "filtered": rows_in - emitted }),
        }
    }
}

fn last(key: Key, is_by_file: bool, rows: &[Row]) -> Vec<Row> {
    let rank = |row: &Row| match is_by_file {
        true => vec![row.position[0] / LINES_PER_FILE],
        false => row.position.clone(),
    };
    let is_last = |row: &&Row| {
        let mut same = rows.iter().filter(|other| key.of(other) == key.of(row));
        key.of(row).is_none() || same.all(|other| rank(other) <= rank(row))
    };
    rows.iter().filter(is_last).cloned().collect()
}

fn unnest(row: &Row) -> impl Iterator<Item = Row> {
    let values = row.v.zip(row.t).into_iter().flat_map(<[i64; 2]>::from);
    values.zip(0..).map(|(v, index)| Row {
        v: Some(v),
        position: [&row.position[..], &[index]].concat(),
        ..row.clone()
    })
}

fn in_order(rows: &[Row]) -> Vec<Row> {
    let mut rows = rows.to_vec();
    rows.sort_by(|a, b| a.position.cmp(&b.position));
    rows
}
