//! A join's keys, its times, and the names of its output.

use std::collections::HashSet;

use jiff::tz::TimeZone;

use super::scope::{Col, Entry, Names, Schema, Visibility};
use super::union::wider;
use super::{Binder, Bound};
use crate::data::{Decimal, Type, fold_name};
use crate::ops::expr::Expr;
use crate::ops::join::{Kind, Match};
use crate::ops::operator::Outlet;
use crate::plan::Mode;
use crate::plan::problem::Problem;
use crate::plan::topology::{Edge, Join, Node, Tolerance};

/// A position grows by a word with each join of joins, and is stored with every held row.
const MAX_POSITION_WORDS: usize = 1024;

pub struct BoundJoin {
    /// Left and right, each over its own side.
    pub keys: [Vec<Expr>; 2],
    pub times: Option<[Expr; 2]>,
    pub tolerance: Option<Decimal>,
    /// Over the left columns followed by the right's, as is `select`.
    pub condition: Option<Expr>,
    pub select: Vec<Expr>,
}

impl Binder<'_> {
    pub(super) fn join(
        &mut self,
        index: usize,
        node: &Node,
        join: &Join,
    ) -> Option<(Bound, Schema)> {
        if self.mode == Mode::Watch {
            self.check_for_watch(index, node, join);
        }
        let sides = [0, 1].map(|side| self.input_names(*node.inputs[side]));
        let [left, right] = [0, 1].map(|side| self.exprs(&join.keys[side], &sides[side]));
        let times = self.times(join, &sides);
        let written = [left?, right?];
        let keys = self.comparable_keys(join, &written, &sides)?;

        let mut names = self.pair_names(node, join.kind, &written, true);
        let condition = self.condition(&join.condition, &names);
        if !join.kind.emits_pairs() {
            names = self.pair_names(node, join.kind, &written, false);
        }
        let (select, mut schema) = self.select(node, &join.select, &names)?;
        for col in &mut schema.columns {
            col.qualifiers.retain(|name| name != "left" && name != "right");
        }
        schema.position_words =
            node.inputs.iter().map(|input| self.schema(**input).position_words).sum();
        if schema.position_words > MAX_POSITION_WORDS {
            self.problems.push(Problem::at(
                &node.place,
                format!(
                    "a row here is made of over {MAX_POSITION_WORDS} input rows, which is the limit"
                ),
            ));
            return None;
        }
        let (times, tolerance) = times.unzip();
        let bound = BoundJoin { keys, times, tolerance: tolerance.flatten(), condition, select };
        Some((Bound::Join(Box::new(bound)), schema))
    }

    fn check_for_watch(&mut self, index: usize, node: &Node, join: &Join) {
        self.refuse_changes(&node.inputs[0], "the left side of a join");
        if join.matching != Some(Match::Latest) {
            self.refuse_changes(&node.inputs[1], "this join");
        }
        let mut report = |key: &str, message: &str, help: &str| {
            self.problems.push(
                Problem::at(node.place_of(key), format!("in `watch`, [{}] {message}", node.title))
                    .help(help),
            );
        };
        if !node.given.contains_key("match") {
            report(
                "match",
                "needs `match`, which decides what is kept",
                "`match = \"latest\"`: the right side is a lookup table, and each left row is emitted once.\n\
                 `match = \"all\"`: every pair, as in SQL; both sides are held, for `keep` or for ever.\n\
                 `match = \"once\"`: one to one, earliest first.\n\
                 `match = \"asof\"`: the right row in force at the left row's time.",
            );
        }
        let must_give_up = join.kind.emits_unmatched_left() || join.kind.emits_unmatched_right();
        if !node.given.contains_key("wait") && (must_give_up || join.matching == Some(Match::Asof))
        {
            report(
                "kind",
                "needs `wait`",
                "say how long a row waits for its partner, such as `wait = \"1h\"`",
            );
        }
        let is_lookup = matches!(join.matching, Some(Match::Latest | Match::Asof));
        if is_lookup
            && self
                .graph
                .readers(Edge { node: index, outlet: Outlet::UnmatchedRight })
                .next()
                .is_some()
        {
            report(
                "match",
                "has no `unmatched_right`",
                "a lookup row can match at any time; use `all` or `once`, or `run`",
            );
        }
    }

    /// An untyped key is read as the type of the other side's.
    fn comparable_keys(
        &mut self,
        join: &Join,
        keys: &[Vec<Expr>; 2],
        sides: &[Names; 2],
    ) -> Option<[Vec<Expr>; 2]> {
        let mut comparable = [Vec::new(), Vec::new()];
        for (pair, (left, right)) in keys[0].iter().zip(&keys[1]).enumerate() {
            let ty = match (left.ty(), right.ty()) {
                (Type::Text, other) | (other, Type::Text) => Some(other),
                (left, right) => wider(left, right),
            };
            let Some(ty) = ty else {
                let message =
                    format!("a {} key cannot equal a {} key", left.ty().name(), right.ty().name());
                self.problems.push(
                    Problem::at(&join.keys[1][pair].place, message)
                        .help("give both the same type, or cast one"),
                );
                return None;
            };
            comparable[0].push(read_as(left, ty, &sides[0]));
            comparable[1].push(read_as(right, ty, &sides[1]));
        }
        Some(comparable)
    }

    /// Times are timestamps, unless a type or the tolerance says that they are numbers.
    fn times(&mut self, join: &Join, sides: &[Names; 2]) -> Option<([Expr; 2], Option<Decimal>)> {
        let texts = join.times.as_ref()?;
        let [left, right] = [0, 1].map(|side| self.exprs(&texts[side..=side], &sides[side]));
        let times = [left?.pop()?, right?.pop()?];
        let by_tolerance = join
            .tolerance
            .as_ref()
            .is_some_and(|given| matches!(given.value, Tolerance::Number(_)));
        let is_untyped = times.iter().all(|time| time.ty() == Type::Text);
        let is_numeric =
            times.iter().any(|time| time.ty().is_number()) || (is_untyped && by_tolerance);
        let ty = if is_numeric { Type::Decimal } else { Type::Timestamp };
        for (time, text) in times.iter().zip(texts) {
            if time.ty() != Type::Text && wider(time.ty(), ty).is_none() {
                let problem =
                    Problem::at(&text.place, format!("this time is a {}", time.ty().name()));
                self.problems
                    .push(problem.help("both times must be dates or timestamps, or both numbers"));
                return None;
            }
        }
        if let Some(given) = join.tolerance.as_ref().filter(|_| by_tolerance != is_numeric) {
            let help = if is_numeric {
                "the times are numbers, so write a number"
            } else {
                "write a duration, such as \"5m\""
            };
            self.problems
                .push(Problem::at(&given.place, "`tolerance` does not fit the times").help(help));
        }
        let tolerance = join.tolerance.as_ref().map(|given| match given.value {
            Tolerance::Time(micros) => Decimal::from(micros),
            Tolerance::Number(number) => number,
        });
        Some(([0, 1].map(|side| read_as(&times[side], ty, &sides[side])), tolerance))
    }
}

impl<'a> Binder<'a> {
    /// The left columns, then the right's if `with_right`.
    fn pair_names(
        &self,
        node: &Node,
        kind: Kind,
        keys: &[Vec<Expr>; 2],
        with_right: bool,
    ) -> Names<'a> {
        let mut labels = [0, 1].map(|side| self.graph.edge_name(*node.inputs[side]));
        let owner = format!("`{}`", labels[..=usize::from(with_right)].join("` or `"));
        if labels[0] == labels[1] {
            labels = ["left", "right"].map(String::from);
        }
        let side = |side: usize, name: &str| {
            let input = *node.inputs[side];
            self.schema(input).clone().qualified(&self.graph.nodes[input.node].name).qualified(name)
        };
        let (left, right) = (side(0, "left"), side(1, "right"));
        let mut entries = [left.entries(0), right.entries(left.columns.len())];
        let mut wholes = left.wholes;
        if with_right {
            wholes.extend(right.wholes);
            entries[1].iter_mut().for_each(|(col, _)| col.id = format!("{}/{}", node.name, col.id));
            merge_keys(&mut entries, kind, keys);
            rename_clashes(&mut entries, &labels);
        } else {
            entries[1].clear();
        }
        Names::new(owner, entries.concat(), wholes, self.findings)
    }
}

fn read_as(expr: &Expr, ty: Type, names: &Names) -> Expr {
    let origin = names.column_of(expr).and_then(|col| col.origin.as_ref());
    expr.clone().cast(ty, origin.map_or(TimeZone::UTC, |(_, origin)| origin.zone.clone()))
}

/// A key with one name on both sides stands once, in the left's place.
fn merge_keys([left, right]: &mut [Vec<Entry>; 2], kind: Kind, keys: &[Vec<Expr>; 2]) {
    let columns = keys[0]
        .iter()
        .zip(&keys[1])
        .filter_map(|(left, right)| left.as_column().zip(right.as_column()));
    for (at_left, at_right) in columns {
        let ((own, own_expr), (other, other_expr)) =
            (left[at_left].clone(), right[at_right].clone());
        if !own.is_shown() || !other.is_shown() || fold_name(&own.name) != fold_name(&other.name) {
            continue;
        }
        right[at_right].0.visibility = Visibility::Qualified;
        if kind.emits_unmatched_right() {
            let ty = wider(own.ty, other.ty).unwrap_or(Type::Text);
            let either = [&own_expr, &other_expr].map(|expr| expr.clone().cast(ty, TimeZone::UTC));
            left[at_left] =
                (Col { ty, qualifiers: Vec::new(), ..own.clone() }, Expr::coalesce(either.into()));
            left.push((
                Col { visibility: Visibility::Qualified, id: format!("{}/left", other.id), ..own },
                own_expr,
            ));
        }
    }
}

fn rename_clashes(entries: &mut [Vec<Entry>; 2], labels: &[String; 2]) {
    let is_bare = |col: &Col| col.visibility != Visibility::Qualified;
    let names_of = |side: &Vec<Entry>| -> HashSet<String> {
        side.iter().filter(|(col, _)| is_bare(col)).map(|(col, _)| fold_name(&col.name)).collect()
    };
    let names = entries.each_ref().map(names_of);
    let mut taken: HashSet<String> = names[0].union(&names[1]).cloned().collect();
    for (side, entries) in entries.iter_mut().enumerate() {
        let clashes = |col: &Col| is_bare(col) && names[1 - side].contains(&fold_name(&col.name));
        for (col, _) in entries.iter_mut().filter(|(col, _)| clashes(col)) {
            let wanted = format!("{}_{}", labels[side].replace('.', "_"), col.name);
            let numbered = (2..).map(|number| format!("{wanted}_{number}"));
            let free = [wanted.clone()]
                .into_iter()
                .chain(numbered)
                .find(|name| taken.insert(fold_name(name)));
            let old = std::mem::replace(&mut col.name, free.unwrap_or(wanted));
            col.was.get_or_insert(old);
        }
    }
}
