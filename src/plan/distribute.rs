//! Adapts a plan to workers in several processes: each join broadcasts or shuffles, and a sink that
//! is one file is gathered at the leader. The result is the same as in one process.

use super::topology::{Edge, NodeKind, Strategy};
use super::{Mode, Op, Plan};
use crate::ops::operator::{Outlet, Port};
use crate::ops::stateful::join::Route;

impl Plan {
    /// Whether a join should copy its right side to every process, rather than move its left rows.
    /// `input_bytes` has the size of each source, at its node's index. `watch` cannot know how its
    /// sides will grow.
    pub fn prefers_broadcast(&self, node: usize, input_bytes: &[u64], processes: usize) -> bool {
        let written = &self.graph.nodes[node];
        let (NodeKind::Join(join), Op::Join { route: Route::Local, .. }) =
            (&written.kind, &self.ops[node])
        else {
            return false;
        };
        let bytes = |side: usize| {
            let sources = self.graph.upstream(written.inputs[side].node).into_iter();
            sources.zip(input_bytes).map(|(feeds, &bytes)| u64::from(feeds) * bytes).sum::<u64>()
        };
        join.strategy == Strategy::Broadcast
            || self.mode == Mode::Run && bytes(1).saturating_mul(processes as u64) <= bytes(0)
    }

    /// `broadcasts` has an entry for each node. Every process can add parts to a folder, but only
    /// one can add rows to a file, or net the changes of a stored table.
    pub fn distribute(mut self, broadcasts: &[bool]) -> Self {
        for (node, op) in self.ops.iter_mut().enumerate() {
            match op {
                Op::Join { route: route @ Route::Local, .. } if !broadcasts[node] => {
                    *route = Route::Salted
                }
                Op::Sink(sink) => {
                    let written = self.graph.sink(node);
                    let rolls = written.roll.is_some() && self.mode == Mode::Watch;
                    sink.is_gathered |= !written.kind.has_parts() || rolls || sink.stored.is_some();
                }
                _ => {}
            }
        }
        self
    }

    /// The reducers that a source's or a reducer's stage sends rows to, each with the port.
    pub fn exits(&self, node: usize) -> Vec<(usize, Port)> {
        let mut exits = Vec::new();
        for outlet in Outlet::ALL {
            for (reader, slot) in self.graph.readers(Edge { node, outlet }) {
                match &self.ops[reader] {
                    Op::Map(_) => exits.extend(self.exits(reader)),
                    Op::Join { .. } if slot == 1 => exits.push((reader, Port::Right)),
                    op => exits.extend(op.is_reducer().then_some((reader, Port::Main))),
                }
            }
        }
        exits.sort_by_key(|&(node, port)| (node, port as u8));
        exits.dedup();
        exits
    }
}
