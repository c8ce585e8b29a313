//! Reads an aggregate's table out of a state's logs, and takes it through the maps that follow. The rows
//! are those that a sink of its changes has been told of, whatever has become of that sink's files.

use std::path::Path;
use std::sync::Arc;

use crate::data::Batch;
use crate::error::Result;
use crate::ops::shared::batching;
use crate::ops::stateful::aggregate::search::Search;
use crate::ops::stateless::project;
use crate::plan::{Op, Plan};
use crate::protocol::manifest::{LogRef, Manifest};
use crate::storage::log;

pub struct GroupRows<'a> {
    pub plan: &'a Plan,
    pub manifest: &'a Manifest,
    /// Gives the folder on this machine that has a log.
    pub folder_of: &'a dyn Fn(&LogRef) -> Result<&'a Path>,
    /// Only the groups with these keys are read.
    pub is_wanted: &'a dyn Fn(&[u8]) -> bool,
}

impl GroupRows<'_> {
    /// Visits the rows that leave a node. A row's position is the hash of its group's key, followed by
    /// the branch that it took in each union, so the same row has the same position in any state.
    pub fn scan(&self, node: usize, visit: &mut dyn FnMut(Batch) -> Result<()>) -> Result<()> {
        let (written, op) = (&self.plan.graph.nodes[node], &self.plan.ops[node]);
        let Op::Aggregate { spec, .. } = op else {
            let mut inputs = written.inputs.iter().enumerate();
            return inputs.try_for_each(|(slot, input)| {
                self.scan(input.node, &mut |batch| refine(op, slot, batch, visit))
            });
        };
        let state = self.manifest.nodes.get(&written.title);
        for log in state.into_iter().flat_map(|it| it.logs.iter().flatten()) {
            let mut search = Search::new(spec);
            log::replay((self.folder_of)(log)?, log, |record| search.note(record, self.is_wanted))?;
            search.rows_by_key().try_for_each(|batch| refine(op, 0, batch, visit))?;
        }
        Ok(())
    }
}

/// Does to a table's rows what a node does. A row that fails was rejected, and never reached the sink.
fn refine(
    op: &Op,
    slot: usize,
    batch: Batch,
    visit: &mut dyn FnMut(Batch) -> Result<()>,
) -> Result<()> {
    let (branch, filter, select) = match op {
        Op::Aggregate { having, select, .. } => (None, having, select),
        Op::Map(map) => (map.branches.get(slot), &map.filter, &map.select),
        _ => return visit(batch),
    };
    let lined_up = branch.map_or(Ok(batch.clone()), |branch| branch.apply(&batch, &mut Vec::new()));
    let refined = lined_up.and_then(|mut rows| {
        rows.positions.extend(branch.map(|_| Arc::new(vec![slot as u64; rows.rows])));
        let passed =
            filter.as_ref().map(|filter| project::filter(filter, &rows, &mut Vec::new()).0);
        select.apply(&passed.unwrap_or(rows), &mut Vec::new())
    });
    match refined {
        Ok(rows) => visit(rows),
        Err(_oversized) => {
            batching::halves(&batch).into_iter().try_for_each(|half| refine(op, slot, half, visit))
        }
    }
}
