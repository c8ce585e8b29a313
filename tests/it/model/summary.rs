//! Aggregates with other keys and functions than those of [`Kind::Aggregate`](super::nodes::Kind).

use std::collections::{BTreeMap, BTreeSet};

use super::Row;

#[derive(Clone, Copy, Debug)]
pub enum Groups {
    /// The keys are `a` and `b`.
    Keys,
    /// One key comes from `v`, so a row that changes may move to another group.
    Values,
    /// All rows make one group, which stays when it is empty.
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Functions {
    Additive,
    Extremes,
    Distinct,
    /// These functions depend on the order of rows.
    Ranked,
}

#[derive(Clone, Copy, Debug)]
pub struct Summary(pub Groups, pub Functions);

impl Summary {
    pub fn toml(self) -> String {
        let (group_by, constants): (_, &[&str]) = match self.0 {
            Groups::Keys => ("group_by = ['a', 'b']", &[]),
            Groups::Values => ("group_by = ['CAST(abs(v + 0) % 3 AS TEXT) AS a', 'b']", &[]),
            Groups::All => ("", &["'1' AS a", "'x' AS b"]),
        };
        let calls = match self.1 {
            Functions::Additive => {
                ["count(v)", "CAST(round(avg(t) * count(t)) AS INTEGER)", "sum(v)"]
            }
            Functions::Extremes => ["count(*)", "min(t)", "max(v + 0)"],
            Functions::Distinct => {
                ["count(DISTINCT b)", "count(DISTINCT t)", "count(DISTINCT v + 0)"]
            }
            Functions::Ranked => ["string_agg(id, '')", "any_value(t)", "arg_min(v + 0, t)"],
        };
        let [id, t, v] = calls;
        let mut select = Vec::from_iter(constants.iter().map(|item| item.to_string()));
        select.extend([
            format!("CAST({id} AS TEXT) AS id"),
            format!("{t} AS t"),
            format!("{v} AS v"),
        ]);
        format!("{group_by}\nselect = {select:?}")
    }

    /// `rows` are all that there are, in order.
    pub fn apply(self, rows: Vec<Row>) -> Vec<Row> {
        let mut groups: BTreeMap<[Option<String>; 2], Vec<Row>> = BTreeMap::new();
        let all = [Some("1".into()), Some("x".into())];
        if let Groups::All = self.0 {
            groups.insert(all.clone(), Vec::new());
        }
        for row in rows {
            let key = match self.0 {
                Groups::Keys => [row.a.as_deref().map(|a| a.trim().to_owned()), row.b.clone()],
                Groups::Values => [row.v.map(|v| (v.abs() % 3).to_string()), row.b.clone()],
                Groups::All => all.clone(),
            };
            groups.entry(key).or_default().push(row);
        }
        let total = |([a, b], rows): ([Option<String>; 2], Vec<Row>)| {
            let (id, t, v) = self.results(&rows);
            let position = rows.first().map_or(vec![0], |first| first.position.clone());
            Row { id, a, b, t, v, position }
        };
        groups.into_iter().map(total).collect()
    }

    fn results(self, rows: &[Row]) -> (String, Option<i64>, Option<i64>) {
        let (ts, vs) = (rows.iter().filter_map(|row| row.t), rows.iter().filter_map(|row| row.v));
        let add = |sum, value| sum + value;
        match self.1 {
            Functions::Additive => (vs.clone().count().to_string(), ts.reduce(add), vs.reduce(add)),
            Functions::Extremes => (rows.len().to_string(), ts.min(), vs.max()),
            Functions::Distinct => {
                let bs = BTreeSet::from_iter(rows.iter().filter_map(|row| row.b.as_ref()));
                let [ts, vs] =
                    [ts.collect(), vs.collect()].map(|all: BTreeSet<_>| all.len() as i64);
                (bs.len().to_string(), Some(ts), Some(vs))
            }
            Functions::Ranked => {
                let least = rows.iter().filter_map(|row| row.t.zip(row.v)).min_by_key(|it| it.0);
                (rows.iter().map(|row| &*row.id).collect(), ts.clone().next(), least.map(|it| it.1))
            }
        }
    }
}
