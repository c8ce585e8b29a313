//! Explains why rows find no partner: keys that differ only in spelling, columns that do not go
//! together, or a held file. A hint never changes a result.

use serde::Serialize;

use super::snapshot::Snapshot;
use super::status::{HeldFile, Status};
use crate::ops::operator::Outlet;
use crate::ops::shared::near_miss::{self, Difference, Misses};
use crate::ops::stateful::join::JoinSpec;
use crate::plan::remedy::Remedy;
use crate::plan::topology::{Edge, Graph, Node, NodeKind};
use crate::plan::{Op, Plan};
use crate::stage::Control;

/// A key of each side of a join.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KeyPair {
    /// This key has no partner.
    pub key: String,
    /// This key is from the other side.
    pub other: String,
}

/// Keys that would match but for their spelling.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NearMisses {
    /// This many of the rows without a partner have a near miss.
    pub rows: u64,
    /// This many rows without a partner were looked at.
    pub of_rows: u64,
    /// Each is one of `leading zeros`, `a trailing .0`, `letter case` and `the Unicode composition
    /// of accents`.
    pub differences: Vec<&'static str>,
    /// Only the first few near misses are kept.
    pub examples: Vec<KeyPair>,
    /// This edit would make them match.
    pub fix: Remedy,
    /// The join is a part of a query, so the keys of `fix` have to be written there.
    pub is_in_query: bool,
}

fn pair(spec: &JoinSpec, keys: &[Vec<u8>; 2]) -> KeyPair {
    let [key, other] = keys.each_ref().map(|key| near_miss::describe(key, &spec.key_types));
    KeyPair { key, other }
}

impl NearMisses {
    pub(super) fn new(plan: &Plan, node: usize, misses: &Misses) -> Option<Self> {
        let Op::Join { spec, .. } = &plan.ops[node] else { return None };
        let mut all = Difference::default();
        misses.differences.iter().for_each(|&difference| all |= difference);
        Some(Self {
            fix: (misses.rows > 0).then(|| Remedy::new(plan, node, misses))??,
            is_in_query: plan.graph.query_of(&plan.graph.nodes[node]).is_some(),
            rows: misses.rows,
            of_rows: misses.rows_seen,
            differences: all.names().collect(),
            examples: misses.examples.iter().map(|(_, keys)| pair(spec, keys)).collect(),
        })
    }
}

/// A join of a `run` in which most left rows found no partner.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Mismatch {
    /// The join's name.
    pub join: String,
    /// The name of the left input.
    pub left: String,
    /// The name of the right input.
    pub right: String,
    /// The near misses are from a sample of the unmatched rows.
    pub near_misses: Option<NearMisses>,
    /// Without near misses, a key of each side may show that the columns do not go together.
    pub strangers: Option<KeyPair>,
}

/// Whether a join's place in the topology explains why few of its rows match, so that the key is not
/// in doubt.
fn may_match_few(graph: &Graph, join: usize, has_matches: bool) -> bool {
    let is_filter =
        |node: &Node| matches!(&node.kind, NodeKind::Join(it) if !it.kind.emits_pairs());
    let is_leftover = |edge: &Edge| edge.outlet != Outlet::Main;
    let (written, is_upstream) = (&graph.nodes[join], graph.upstream(join));
    let upstream = || graph.nodes.iter().zip(&is_upstream).filter(|it| *it.1).map(|it| it.0);
    // A later pass has only what an earlier one has left, and may well match nothing at all.
    let is_later_pass =
        upstream().any(|node| is_filter(node) || node.inputs.iter().any(|edge| is_leftover(edge)));
    let has_later_pass = graph.nodes.iter().any(|node| {
        !node.is_sink() && node.inputs.iter().any(|edge| edge.node == join && is_leftover(edge))
    });
    let has_where = upstream().any(|node| node.given.contains_key("where"));
    is_later_pass
        || graph.query_of(written).is_some()
        || has_matches && (has_later_pass || has_where)
}

pub(crate) fn mismatches(plan: &Plan, control: &Control, status: &Status) -> Vec<Mismatch> {
    let gauges =
        control.gauges.graph_gauges().into_iter().flat_map(|graph_gauges| &graph_gauges.nodes);
    let mismatch = |(node, misses): (usize, Misses)| {
        let (Op::Join { spec, .. }, written) = (&plan.ops[node], &plan.graph.nodes[node]) else {
            return None;
        };
        let join = status.joins.get(&written.name).filter(|it| 2 * it.unmatched > it.rows_in)?;
        let near_misses = NearMisses::new(plan, node, &misses);
        let strangers = (misses.strangers.as_ref())
            .filter(|_| {
                near_misses.is_none() && !may_match_few(&plan.graph, node, join.matched > 0)
            })
            .map(|keys| pair(spec, keys));
        let [left, right] = [0, 1].map(|side| plan.graph.edge_name(*written.inputs[side]));
        (near_misses.is_some() || strangers.is_some()).then(|| Mismatch {
            join: written.name.clone(),
            left,
            right,
            near_misses,
            strangers,
        })
    };
    gauges.map(|node| node.misses()).enumerate().filter_map(mismatch).collect()
}

/// The held files of the sources that feed one input of a node. A missing partner may be in one.
pub(super) fn held_files(snapshot: &Snapshot, node: usize, side: usize) -> Vec<HeldFile> {
    let graph = &snapshot.plan.graph;
    let upstream = graph.upstream(graph.nodes[node].inputs[side].node);
    let mut status = Status::new(graph, &snapshot.manifest, false);
    let sources = graph.sources().filter(|(source, ..)| upstream[*source]);
    let sources = sources.filter_map(|(_, source, _)| status.sources.remove(&source.name));
    sources.flat_map(|source| source.held).collect()
}
