//! Records since when each node has passed rows as it does now.
//!
//! Many edits need no rebuild, and apply only to later rows. `why` works out a row's path with the
//! present topology, so it has to know which rows came before such an edit.

use twox_hash::XxHash3_64;

use crate::data::codec;
use crate::plan::Plan;
use crate::plan::topology::{Node, NodeKind};
use crate::protocol::manifest::{Manifest, Revision};

/// These keys decide which rows leave a node, with which cells, and where they go.
const KEYS: [&str; 8] = ["input", "left", "right", "where", "condition", "select", "path", "table"];

/// A state that has no record yet is taken to have had this topology from its start.
pub fn record(plan: &Plan, manifest: &mut Manifest) {
    let since = if manifest.revisions.is_empty() { 0 } else { manifest.next_position };
    let revision = |node: &Node| {
        let keys = if matches!(node.kind, NodeKind::Source(_)) { &["where"][..] } else { &KEYS };
        let values = keys.iter().map(|key| node.given.get(*key).map(|it| &it.value));
        let hash = XxHash3_64::oneshot(&codec::encode(&Vec::from_iter(values)));
        let kept = manifest.revisions.get(&node.title).filter(|known| known.hash == hash);
        (node.title.clone(), kept.copied().unwrap_or(Revision { hash, since }))
    };
    manifest.revisions = plan.graph.nodes.iter().map(revision).collect();
}
