//! Removes the columns that nothing reads, and puts a shared relation that is read only once in the
//! place of its reader, where conditions can move into it.

use crate::plan::sql::context::Context;
use crate::plan::sql::relation::{Operator, Relation};
use crate::plan::sql::scalar::ColumnSet;

impl Context {
    /// Gives the columns that are read of each shared relation, or `None` for one that is not read.
    pub fn prune(&mut self, root: &mut Relation, wanted: &ColumnSet) -> Vec<Option<ColumnSet>> {
        let mut demands = vec![None; self.shared.len()];
        prune(root, wanted.clone(), &mut demands);
        for (index, relation) in self.shared.iter_mut().enumerate().rev() {
            if let Some(wanted) = demands[index].clone() {
                prune(relation, wanted, &mut demands);
            }
        }
        demands
    }

    pub(super) fn inline_single_uses(&mut self, root: &mut Relation) {
        let mut uses = vec![0; self.shared.len()];
        count_uses(root, &mut uses);
        for (index, relation) in self.shared.iter().enumerate().rev() {
            if uses[index] > 0 {
                count_uses(relation, &mut uses);
            }
        }
        for index in (0..uses.len()).filter(|&index| uses[index] > 1) {
            let mut relation = self.take_shared(index);
            self.inline(&mut relation, &uses);
            self.shared[index] = relation;
        }
        self.inline(root, &uses);
    }

    /// Leaves a relation without rows or columns behind.
    pub fn take_shared(&mut self, index: usize) -> Relation {
        let empty = Operator::Values { columns: Vec::new(), rows: Vec::new() }.over([]);
        std::mem::replace(&mut self.shared[index], empty)
    }

    fn inline(&mut self, relation: &mut Relation, uses: &[usize]) {
        while let Operator::Shared { index, columns } = &relation.op
            && uses[*index] == 1
        {
            let renamed = columns.iter().filter(|(own, inner)| own != inner);
            let renamed = renamed.map(|(own, inner)| (*own, (*inner).into())).collect();
            *relation = self.take_shared(*index).compute(renamed);
        }
        relation.inputs.iter_mut().for_each(|input| self.inline(input, uses));
    }
}

fn count_uses(relation: &Relation, uses: &mut [usize]) {
    relation.visit(&mut |op| {
        if let Operator::Shared { index, .. } = op {
            uses[*index] += 1;
        }
    });
}

fn prune(relation: &mut Relation, mut wanted: ColumnSet, demands: &mut [Option<ColumnSet>]) {
    match &mut relation.op {
        Operator::Table { columns, .. } => columns.retain(|(id, _)| wanted.contains(id)),
        Operator::Shared { index, columns } => {
            columns.retain(|(id, _)| wanted.contains(id));
            demands[*index].get_or_insert_default().extend(columns.iter().map(|it| it.1));
        }
        Operator::Compute(columns) | Operator::Window { calls: columns, .. } => {
            columns.retain(|(id, _)| wanted.contains(id));
            if columns.is_empty() {
                *relation = relation.take_input();
                return prune(relation, wanted, demands);
            }
        }
        Operator::Aggregate { calls, .. } => {
            calls.retain(|(id, _)| wanted.contains(id));
            wanted.clear();
        }
        Operator::Union { columns, branches } => {
            for branch in branches {
                let mut ids = columns.iter();
                branch.retain(|_| ids.next().is_some_and(|id| wanted.contains(id)));
            }
            columns.retain(|id| wanted.contains(id));
            wanted.clear();
        }
        _ => {}
    }
    wanted.extend(relation.op.reads());
    relation.inputs.iter_mut().for_each(|input| prune(input, wanted.clone(), demands));
}
