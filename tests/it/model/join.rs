//! A join, by nested loops.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{Expiry, Key, Row};

pub const KINDS: [&str; 6] = ["inner", "left", "semi", "anti", "right", "full"];
pub const MATCHES: [&str; 4] = ["all", "once", "latest", "asof"];
pub const STRATEGIES: [&str; 3] = ["auto", "shuffle", "broadcast"];

#[derive(Clone, Debug)]
pub struct Join {
    pub kind: &'static str,
    pub matching: &'static str,
    pub strategy: &'static str,
    pub key: Key,
    pub has_condition: bool,
    pub tolerance: Option<i64>,
    /// Whether `.unmatched` and `.unmatched_right` are read.
    pub outlets: [bool; 2],
}

impl Join {
    pub fn is_lookup(&self) -> bool {
        ["latest", "asof"].contains(&self.matching)
    }

    pub fn is_allowed(&self) -> bool {
        let refused = (self.is_lookup() && self.pads()[1])
            || (self.matching == "once" && self.strategy == "broadcast");
        !refused
    }

    fn makes_pairs(&self) -> bool {
        !["semi", "anti"].contains(&self.kind)
    }

    /// By side: whether a row without a partner is emitted.
    fn pads(&self) -> [bool; 2] {
        [["left", "full", "anti"].contains(&self.kind), ["right", "full"].contains(&self.kind)]
    }

    fn shows(&self, side: usize) -> bool {
        self.pads()[side] || self.outlets[side]
    }

    fn right_rows_wait(&self) -> bool {
        self.shows(1) || self.matching == "once"
    }

    pub fn toml(&self, expiry: Expiry) -> String {
        let Self { kind, matching, strategy, .. } = self;
        let mut lines = vec![
            format!("on = {}\nkind = '{kind}'\nmatch = '{matching}'", self.key.toml()),
            format!("strategy = '{strategy}'"),
            format!("wait = '{}'\nkeep = '{}'", expiry.wait(), expiry.keep()),
        ];
        if self.has_condition {
            lines.push("condition = 'left.v + 0 <= right.v'".into());
        }
        if self.matching == "asof" {
            lines.push("left_time = 't'\nright_time = 't'".into());
            lines.extend(self.tolerance.map(|limit| format!("tolerance = {limit}")));
        }
        if self.makes_pairs() {
            let select = [
                "concat(left.id, '+', right.id) AS id",
                "coalesce(left.a, right.a) AS a",
                "coalesce(right.b, left.b) AS b",
                "left.t",
                "right.v",
            ];
            lines.push(format!("select = {select:?}"));
        }
        lines.join("\n")
    }

    fn passes(&self, left: &Row, right: &Row) -> bool {
        !self.has_condition || left.v.zip(right.v).is_some_and(|(left, right)| left <= right)
    }
}

#[derive(Clone)]
struct Held {
    row: Row,
    key: String,
    is_new: bool,
    has_matched: bool,
}

#[derive(Clone, Default)]
pub struct JoinState {
    /// By side, each in order of position.
    held: [Vec<Held>; 2],
    /// The length of each side's positions.
    pub words: [usize; 2],
    /// The main output, `.unmatched` and `.unmatched_right`, of the round in hand.
    out: [Vec<Row>; 3],
    rows_in: usize,
    emitted: usize,
    unmatched: [usize; 2],
    rejected: usize,
    is_watching: bool,
}

impl JoinState {
    pub fn forget_right(&mut self) {
        self.held[1].clear();
    }

    pub fn round(&mut self, join: &Join, inputs: [&[Row]; 2], expiry: Expiry) -> [Vec<Row>; 3] {
        self.is_watching = expiry != Expiry::Input;
        self.rows_in += inputs[0].len();
        (0..2).for_each(|side| self.take(join, side, inputs[side]));
        for mut left in std::mem::take(&mut self.held[0]) {
            if self.probe(join, &mut left, expiry) {
                self.held[0].push(left);
            }
        }
        (0..2).for_each(|side| self.expire(join, side, expiry));
        self.emitted += self.out[0].len();
        std::mem::take(&mut self.out)
    }

    fn take(&mut self, join: &Join, side: usize, rows: &[Row]) {
        self.held[side].iter_mut().for_each(|held| held.is_new = false);
        for row in rows.iter().cloned() {
            match join.key.of(&row) {
                Some(key) => {
                    self.held[side].push(Held { row, key, is_new: true, has_matched: false })
                }
                None => self.give_up(join, side, &row),
            }
        }
        self.held[side].sort_by(|a, b| a.row.position.cmp(&b.row.position));
        if side == 1 && join.matching == "latest" {
            let mut keys = HashSet::new();
            self.held[1].reverse();
            self.held[1].retain(|held| keys.insert(held.key.clone()));
        }
    }

    /// Returns whether the left row stays.
    fn probe(&mut self, join: &Join, left: &mut Held, expiry: Expiry) -> bool {
        let right = &self.held[1];
        let mut partners: Vec<usize> =
            (0..right.len()).filter(|&at| right[at].key == left.key).collect();
        let mut is_decided = false;
        match join.matching {
            "all" => partners.retain(|&at| left.is_new || right[at].is_new),
            "once" => partners.retain(|&at| !right[at].has_matched),
            "latest" => {}
            _ => {
                let time = left.row.t;
                is_decided = time.is_none()
                    || expiry.of_row(left.is_new) != Expiry::Nothing
                    || partners.iter().any(|&at| right[at].row.t >= time);
                let gap = |at: usize| Some(time? - right[at].row.t?).filter(|&gap| gap >= 0);
                let newest = partners.iter().rev().filter_map(|&at| Some((gap(at)?, at)));
                let newest = newest.min_by_key(|(gap, _)| *gap);
                let is_near = |gap| join.tolerance.is_none_or(|limit| gap <= limit);
                let partner = newest.filter(|(gap, _)| is_decided && is_near(*gap));
                partners = Vec::from_iter(partner.map(|(_, at)| at));
            }
        }
        partners.retain(|&at| join.passes(&left.row, &right[at].row));
        partners.truncate(if join.matching == "once" { 1 } else { usize::MAX });
        for at in partners {
            self.held[1][at].has_matched = true;
            if join.makes_pairs() || (join.kind == "semi" && !left.has_matched) {
                let partner = Some(&self.held[1][at].row).filter(|_| join.makes_pairs());
                self.out[0].push(self.pair(join, [Some(&left.row), partner]));
            }
            left.has_matched = true;
        }
        if is_decided && !left.has_matched {
            self.give_up(join, 0, &left.row);
        }
        join.matching == "all" || !(left.has_matched || is_decided)
    }

    fn expire(&mut self, join: &Join, side: usize, expiry: Expiry) {
        let waits = side == 0 || join.right_rows_wait();
        let is_permanent = side == 1 && join.matching == "latest";
        for held in std::mem::take(&mut self.held[side]) {
            let expiry = expiry.of_row(held.is_new);
            if waits && !held.has_matched && expiry >= Expiry::Wait {
                self.give_up(join, side, &held.row);
            } else if is_permanent || expiry < Expiry::WaitAndKeep {
                self.held[side].push(held);
            }
        }
    }

    fn give_up(&mut self, join: &Join, side: usize, row: &Row) {
        if side == 1 && !join.right_rows_wait() {
            return;
        }
        self.unmatched[side] += 1;
        self.rejected += usize::from(self.is_watching && !join.shows(side));
        self.out[1 + side].push(row.clone());
        if join.pads()[side] {
            self.out[0].push(self.pair(join, [0, 1].map(|at| (at == side).then_some(row))));
        }
    }

    fn pair(&self, join: &Join, sides: [Option<&Row>; 2]) -> Row {
        let [left, right] = [0, 1].map(|side| {
            let absent = Row { position: vec![u64::MAX; self.words[side]], ..Row::default() };
            sides[side].cloned().unwrap_or(absent)
        });
        let position = [left.position.clone(), right.position].concat();
        if !join.makes_pairs() {
            return Row { position, ..left };
        }
        let id = format!("{}+{}", left.id, right.id);
        Row { id, a: left.a.or(right.a), b: right.b.or(left.b), t: left.t, v: right.v, position }
    }

    /// As `status --json` names them.
    pub fn counts(&self, join: &Join) -> Value {
        let waiting = |side: usize| self.held[side].iter().filter(|it| !it.has_matched).count();
        let waiting_right = if self.is_watching && join.right_rows_wait() { waiting(1) } else { 0 };
        json!({
            "rows_in": self.rows_in,
            "matched": self.rows_in - waiting(0) - self.unmatched[0],
            "emitted": self.emitted,
            "waiting": waiting(0),
            "waiting_right": waiting_right,
            "unmatched": self.unmatched[0],
            "unmatched_right": self.unmatched[1],
            "rejected": self.rejected,
        })
    }
}
