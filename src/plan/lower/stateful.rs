//! Lowers joins and distincts, the operators that store rows. `run` stores only the columns that
//! are read later. So does a table, whose readers cannot be edited without a rebuild. A stream in
//! `watch` stores them all, so that an edit may start to use one.

use std::sync::Arc;

use super::demand::Demand;
use super::{Lowering, all};
use crate::ops::expr::{Expr, SortKey};
use crate::ops::operator::{Outlet, Port};
use crate::ops::shared::keys::Nulls;
use crate::ops::shared::state::{Layout, StoredColumn};
use crate::ops::stateful::distinct::DistinctSpec;
use crate::ops::stateful::join::{JoinSpec, Maintenance, Match, Route, Side};
use crate::ops::stateful::recompute::RecomputeSpec;
use crate::ops::stateless::pick::Pick;
use crate::ops::stateless::project::Keying;
use crate::plan::Op;
use crate::plan::bind::BoundJoin;
use crate::plan::topology::{Distinct, Edge, Join, Strategy};

impl Lowering<'_> {
    pub(super) fn join(&mut self, node: usize, join: &Join, bound: &BoundJoin) -> Op {
        let preferred = bound.prefer.iter().map(SortKey::expr);
        let mut pairs = Demand::of(bound.condition.iter().chain(preferred));
        // An emitted row is stored under its key, which is computed from that row again.
        let keying = bound.keys[0].iter().chain(bound.times.iter().map(|[left, _]| left));
        pairs.add(&Demand::of(keying.filter(|_| bound.maintenance == Maintenance::Remembered)));
        let select = pairs.select(all(&bound.select), self.output(node));
        let nulls = if join.is_null_safe { Nulls::MatchEachOther } else { Nulls::MatchNothing };
        let [(left, left_keying), (right, right_keying)] = [0, 1]
            .map(|slot| self.side(node, slot, bound, &pairs))
            .map(|(side, keying)| (side, keying.with_nulls(nulls).with_spaces(join.spaces)));
        let spec = JoinSpec {
            kind: join.kind,
            matching: join.matching.unwrap_or(Match::All),
            maintenance: bound.maintenance,
            left,
            right,
            key_types: bound.keys[0].iter().map(Expr::ty).collect(),
            canonical_keys: bound.canonical_keys.clone(),
            condition: bound.condition.clone(),
            prefer: bound.prefer.clone(),
            tolerance: bound.tolerance,
            right_changes: self.input(node, 1).changes,
            streaming: self.streaming,
            wait: join.wait.filter(|_| self.streaming),
            keep: join.keep.filter(|_| self.streaming),
            max_pairs: self.max_pairs,
        };
        // Workers share memory, so probing where a row was read beats moving it, at any table size.
        let route = match join.strategy {
            _ if spec.matching == Match::Once || spec.maintenance != Maintenance::Append => {
                Route::Owner
            }
            Strategy::Shuffle => Route::Salted,
            Strategy::Auto | Strategy::Broadcast => Route::Local,
        };
        Op::Join {
            spec: Arc::new(spec),
            keying: Box::new([left_keying, right_keying]),
            route,
            select,
        }
    }

    /// `pairs` is the demand on the left columns, followed by the right columns.
    fn side(
        &mut self,
        node: usize,
        slot: usize,
        bound: &BoundJoin,
        pairs: &Demand,
    ) -> (Side, Keying) {
        let port = [Port::Main, Port::Right][slot];
        let outlets = [Outlet::unmatched(port), Outlet::waiting(port)];
        let width = self.input(node, slot).columns.len();
        let mut stored = pairs.part(slot * self.input(node, 0).columns.len(), width);
        let in_pairs = (0..width).map(|column| stored.get(column).is_some()).collect();
        outlets.iter().for_each(|&outlet| stored.add(&self.demands[node][outlet as usize]));
        let time = bound.times.as_ref().map(|times| &times[slot]);
        let (layout, keying) = self.store(node, slot, stored, &bound.keys[slot], time);
        let [has_outlet, shows_waiting] =
            outlets.map(|outlet| self.binder.graph.readers(Edge { node, outlet }).next().is_some());
        (Side { layout, in_pairs, has_outlet, shows_waiting }, keying)
    }

    pub(super) fn distinct(
        &mut self,
        node: usize,
        distinct: &Distinct,
        keys: &[Expr],
        file: Option<&Expr>,
    ) -> Op {
        let (layout, keying) = self.store(node, 0, self.output(node).clone(), keys, file);
        let is_table = self.input(node, 0).changes;
        if is_table || distinct.pick != Pick::First {
            let (function, streaming) = (Box::new(distinct.pick), self.streaming);
            let spec = RecomputeSpec {
                layouts: vec![layout],
                function,
                streaming,
                keeps_only_output: !is_table,
            };
            return Op::Recompute { spec: Arc::new(spec), keying, select: None };
        }
        let keep = distinct.keep.filter(|_| self.streaming);
        Op::Distinct { spec: DistinctSpec { layout, keep }, keying }
    }

    /// Lays out one input's stored rows and their keys. `time` adds a last column, which is stored first.
    pub(super) fn store(
        &mut self,
        node: usize,
        slot: usize,
        stored: Demand,
        keys: &[Expr],
        time: Option<&Expr>,
    ) -> (Layout, Keying) {
        let added = time.map(|time| ("time".to_owned(), time));
        self.store_with(node, slot, stored, keys, added.as_slice())
    }

    /// Each of `added` is a further column with its id. They follow the input's columns in a batch,
    /// and are stored ahead of them.
    pub(super) fn store_with(
        &mut self,
        node: usize,
        slot: usize,
        mut stored: Demand,
        keys: &[Expr],
        added: &[(String, &Expr)],
    ) -> (Layout, Keying) {
        let schema = self.input(node, slot);
        let stores_all = self.streaming && !self.binder.tables(node)[Outlet::Main as usize];
        let mut carried = Vec::new();
        let mut columns = Vec::new();
        for (index, col) in schema.columns.iter().enumerate() {
            if stores_all && col.is_shown() {
                stored.mark(index, None);
            }
            let is_stored = stored.get(index).is_some();
            carried.push(is_stored.then(|| Expr::column(index, col.ty)));
            columns.extend(is_stored.then(|| StoredColumn {
                id: col.id.clone(),
                ty: col.ty,
                index,
            }));
        }
        for (at, &(ref id, expr)) in added.iter().enumerate() {
            columns
                .insert(at, StoredColumn { id: id.clone(), ty: expr.ty(), index: carried.len() });
            carried.push(Some(expr.clone()));
        }
        stored.add(&Demand::of(keys.iter().chain(added.iter().map(|(_, expr)| *expr))));
        self.demand(node, slot, &stored);
        let layout = Layout {
            width: carried.len(),
            columns,
            position_words: schema.position_words,
            has_arrival_time: self.streaming,
        };
        (layout, Keying::new(carried, keys.to_vec(), Nulls::MatchNothing))
    }
}
