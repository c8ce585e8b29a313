//! Binds a join's keys, times, condition and output. The keys of both sides get one type, so equal
//! values hash alike. In `watch`, a join must also say what it stores and how long rows wait.

use super::schema::Schema;
use super::scope::NameScope;
use super::{Binder, Bound, BoundJoin};
use crate::data::{CanonicalText, Decimal, Type};
use crate::ops::expr::{AmbiguousDates, Expr, ExprError, Scope, bind_order, wider};
use crate::ops::operator::Outlet;
use crate::ops::stateful::join::{Maintenance, Match};
use crate::plan::Mode;
use crate::plan::topology::{Edge, Join, Located, Node, Tolerance};

const MATCHES_EXPLAINED: &str = "\
`match = \"latest\"`: the right side is a lookup table, and each left row is emitted once.
`match = \"all\"`: every pair, as in SQL; both sides are held, for `keep` or for ever.
`match = \"once\"`: one to one, earliest first.
`match = \"asof\"`: the right row in force at the left row's time.";

/// A position grows by a word with each join of joins, and is part of every stored row.
const MAX_POSITION_WORDS: usize = 1024;

impl Binder<'_> {
    pub(super) fn join(
        &mut self,
        index: usize,
        node: &Node,
        join: &Join,
    ) -> Option<(Bound, Schema)> {
        let maintenance = self.maintenance(node, join);
        if self.mode == Mode::Watch {
            self.check_for_watch(index, node, join, maintenance);
        }
        let sides = [0, 1].map(|side| self.input_names(*node.inputs[side]));
        let [left, right] = [0, 1].map(|side| self.exprs(&join.keys[side], &sides[side]));
        let times = join.times.as_ref().and_then(|texts| {
            let [left, right] = [0, 1].map(|side| self.exprs(&texts[side..=side], &sides[side]));
            self.comparable_times(join, [left?.pop()?, right?.pop()?])
        });
        let written = left.zip(right).map(<[_; 2]>::from);
        let keys = written.as_ref().and_then(|written| self.comparable_keys(join, written));
        // A faulty key is reported. Binding goes on without it, to find the other mistakes.
        let written = written.unwrap_or_else(|| plain_keys(join, &sides));

        let mut names = self.pair_names(node, join.kind, &written, true);
        let condition = self.condition(&join.condition, &names);
        let prefer = join
            .prefer
            .iter()
            .map(|text| self.check(text, bind_order(text, &names, AmbiguousDates::Rejected)));
        let prefer = prefer.flatten().collect();
        if !join.kind.emits_pairs() {
            names = self.pair_names(node, join.kind, &written, false);
        }
        let (select, mut schema) =
            self.select(node, &join.select, &names.before_select(&join.select))?;
        // `left` and `right` mean the sides of this join only.
        let is_side = |name: &String| ["left", "right"].contains(&name.as_str());
        schema.columns.iter_mut().for_each(|col| col.qualifiers.retain(|name| !is_side(name)));
        schema
            .wildcards
            .iter_mut()
            .for_each(|wildcard| wildcard.qualifiers.retain(|name| !is_side(name)));
        schema.position_words = self.position_words(node)?;
        schema.changes = maintenance != Maintenance::Append;
        let outlet_schema = |outlet: Outlet| {
            let side = outlet.side()?;
            let changes =
                schema.changes || self.mode == Mode::Watch && outlet == Outlet::waiting(side);
            Some(Schema {
                changes,
                is_grouped: false,
                ..self.schema(*node.inputs[side as usize]).clone()
            })
        };
        let outlets = Outlet::ALL.into_iter().filter_map(outlet_schema).collect();
        let tolerance = join.tolerance.as_ref().map(|given| match given.value {
            Tolerance::Time(micros) => Decimal::from(micros),
            Tolerance::Number(number) => number,
        });
        let (keys, canonical_keys) = in_canonical_form(keys.unwrap_or_default());
        let bound = BoundJoin {
            maintenance,
            outlets,
            keys,
            canonical_keys,
            times,
            tolerance,
            condition,
            prefer,
            select,
        };
        Some((Bound::Join(Box::new(bound)), schema))
    }

    fn position_words(&mut self, node: &Node) -> Option<usize> {
        let words = node.inputs.iter().map(|input| self.schema(**input).position_words).sum();
        if words > MAX_POSITION_WORDS {
            let message = format!("a row here is made of over {MAX_POSITION_WORDS} input rows");
            self.report(&node.span, message, "that is the limit; split the job in two");
        }
        (words <= MAX_POSITION_WORDS).then_some(words)
    }

    fn maintenance(&self, node: &Node, join: &Join) -> Maintenance {
        let [left, right] = [0, 1].map(|side| self.schema(*node.inputs[side]).changes);
        let is_outer = join.kind.emits_unmatched_left() || join.kind.emits_unmatched_right();
        let changes = left || right || is_outer && !node.given.contains_key("wait");
        match join.matching.unwrap_or(Match::All) {
            _ if self.mode == Mode::Run => Maintenance::Append,
            _ if join.is_exact => Maintenance::Recomputed,
            Match::All if changes => Maintenance::Delta,
            Match::Once if changes => Maintenance::Recomputed,
            Match::Latest | Match::Asof if left => Maintenance::Remembered,
            _ => Maintenance::Append,
        }
    }

    fn check_for_watch(
        &mut self,
        index: usize,
        node: &Node,
        join: &Join,
        maintenance: Maintenance,
    ) {
        if !node.given.contains_key("match") {
            let message =
                format!("in `watch`, [{}] needs `match`, which decides what is kept", node.title);
            return self.report(node.span_of("match"), message, MATCHES_EXPLAINED);
        }
        if matches!(maintenance, Maintenance::Delta | Maintenance::Recomputed) {
            let reason =
                self.table_input(node).unwrap_or("an outer join without `wait` is a table".into());
            return self.refuse_expiry(node, &reason);
        }
        let is_asof = join.matching == Some(Match::Asof);
        let is_lookup = is_asof || join.matching == Some(Match::Latest);
        let gives_up = join.kind.emits_unmatched_left();
        let is_read = |outlet| self.graph.readers(Edge { node: index, outlet }).next().is_some();
        let (shows_right, right_waits) =
            (is_read(Outlet::UnmatchedRight), is_read(Outlet::WaitingRight));
        let mut report = |key: &str, message: &str, help: &str| {
            self.report(node.span_of(key), format!("in `watch`, [{}] {message}", node.title), help);
        };
        if !node.given.contains_key("wait") && (gives_up || is_asof) {
            let help = "say how long a row waits for its partner, such as `wait = \"1h\"`";
            report(if gives_up { "kind" } else { "match" }, "needs `wait`", help);
        }
        if is_lookup && shows_right {
            let help = "a lookup row can match at any time; use `all` or `once`, or `run`";
            report("match", "has no `unmatched_right`", help);
        }
        if maintenance == Maintenance::Remembered && right_waits {
            let help =
                "a lookup does not count a row's partners, which a table can take back; use `all`";
            report("match", "has no `waiting_right`", help);
        }
    }

    /// An untyped key is read as the type of the other side's.
    fn comparable_keys(&mut self, join: &Join, keys: &[Vec<Expr>; 2]) -> Option<[Vec<Expr>; 2]> {
        let mut comparable = [Vec::new(), Vec::new()];
        for ((left, right), text) in keys[0].iter().zip(&keys[1]).zip(&join.keys[1]) {
            let ty = match (left.ty(), right.ty()) {
                (Type::Text, other) | (other, Type::Text) => Some(other),
                (left, right) => wider(left, right),
            };
            let Some(ty) = ty else {
                let (left, right) = (left.ty().name(), right.ty().name());
                let message = format!("the left key has the type {left}, and the right {right}");
                self.report(&text.span, message, "give both the same type, or cast one");
                return None;
            };
            for (side, (own, other)) in [(left, right), (right, left)].into_iter().enumerate() {
                let key = self.read_as(own, ty, text)?;
                // A type that only the other side's file implies was not asked for, so a key that
                // does not fit it is null and not rejected.
                let is_implied = other.as_column().is_some() && other.storage().known().is_some();
                comparable[side].push(match (own.ty(), ty) {
                    (Type::Text, _) if is_implied && ty != Type::Text => key.or_null(),
                    _ => key,
                });
            }
        }
        Some(comparable)
    }

    /// Times are timestamps, unless a type or the tolerance says that they are numbers.
    fn comparable_times(&mut self, join: &Join, times: [Expr; 2]) -> Option<[Expr; 2]> {
        let tolerance = join.tolerance.as_ref();
        let by_tolerance = tolerance.is_some_and(|given| matches!(**given, Tolerance::Number(_)));
        let is_untyped = times.iter().all(|time| time.ty() == Type::Text);
        let is_numeric =
            times.iter().any(|time| time.ty().is_number()) || (is_untyped && by_tolerance);
        let ty = if is_numeric { Type::Decimal } else { Type::Timestamp };
        for (time, text) in times.iter().zip(join.times.as_ref()?) {
            if time.ty() != Type::Text && wider(time.ty(), ty).is_none() {
                let message = format!("this time has the type {}", time.ty().name());
                self.report(
                    &text.span,
                    message,
                    "both times must be dates or timestamps, or both numbers",
                );
                return None;
            }
        }
        if let Some(given) = tolerance.filter(|_| by_tolerance != is_numeric) {
            let help = match is_numeric {
                true => "the times are numbers, so write a number",
                false => "write a duration, such as \"5m\"",
            };
            self.report(&given.span, "`tolerance` does not fit the times", help);
        }
        let [left, right] = join.times.as_ref()?;
        Some([self.read_as(&times[0], ty, left)?, self.read_as(&times[1], ty, right)?])
    }

    fn read_as(&mut self, expr: &Expr, ty: Type, text: &Located<String>) -> Option<Expr> {
        let report = |error: ExprError| {
            self.report(&text.span, error.message, error.help.unwrap_or_default());
        };
        expr.cast_zone(ty).map(|zone| expr.clone().cast(ty, zone)).map_err(report).ok()
    }
}

/// Where two keys are text, and a file gave one of them a type, both are printed in one form.
fn in_canonical_form(
    [mut left, mut right]: [Vec<Expr>; 2],
) -> ([Vec<Expr>; 2], [Vec<Option<CanonicalText>>; 2]) {
    let mut forms = [Vec::new(), Vec::new()];
    for pair in left.iter_mut().zip(&mut right).map(<[_; 2]>::from) {
        let mut known = pair.iter().filter_map(|key| key.storage().known());
        let storage = known.find(|it| it.ty() != Type::Text).filter(|_| pair[0].ty() == Type::Text);
        for (key, forms) in pair.into_iter().zip(&mut forms) {
            let form = storage.and_then(|storage| {
                Some(CanonicalText { storage, zone: key.cast_zone(storage.ty()).ok()? })
            });
            if let Some(form) = &form {
                *key = key.clone().in_canonical_form(form.clone());
            }
            forms.push(form);
        }
    }
    ([left, right], forms)
}

/// Gives the pairs of keys that are plain columns on both sides.
fn plain_keys(join: &Join, sides: &[NameScope; 2]) -> [Vec<Expr>; 2] {
    let column = |side: usize, text: &str| sides[side].exact(text).map(Expr::from);
    let pairs = join.keys[0].iter().zip(&join.keys[1]);
    let (left, right) =
        pairs.filter_map(|(left, right)| column(0, left).zip(column(1, right))).unzip();
    [left, right]
}
