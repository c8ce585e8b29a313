//! The relational tree that a query is bound to.
//!
//! Operators name columns by id, never by position, so a rewrite moves an expression without
//! renumbering it. No operator but an aggregate and a union hides a column; the unused ones are
//! pruned at the end. A column that a tree reads and does not make is *free*: it belongs to a query
//! further out.

use super::predicate::conjuncts;
use super::scalar::{ColumnId, ColumnSet, Scalar, SortKey};

pub type Definitions = Vec<(ColumnId, Scalar)>;

#[derive(Clone, Debug)]
pub struct Relation {
    pub op: Operator,
    pub inputs: Vec<Relation>,
}

#[derive(Clone, Debug)]
pub enum Operator {
    /// Reads a node of the topology. Each column has its name there.
    Table {
        node: String,
        rows: f64,
        columns: Vec<(ColumnId, String)>,
    },
    /// Reads a relation that several parts of the query use. Each column has its id there.
    Shared {
        index: usize,
        columns: Vec<(ColumnId, ColumnId)>,
    },
    Values {
        columns: Vec<ColumnId>,
        rows: Vec<Vec<Scalar>>,
    },
    /// Passes the rows for which all conditions are true.
    Filter(Vec<Scalar>),
    /// Adds columns.
    Compute(Definitions),
    /// Makes a row for each element of the arrays.
    Unnest(Definitions),
    Join {
        kind: JoinKind,
        on: Vec<Scalar>,
    },
    /// Without groups, it has exactly one row.
    Aggregate {
        groups: Definitions,
        calls: Definitions,
    },
    /// Adds a column for each call, which has its own order and frame.
    Window {
        partition: Vec<Scalar>,
        calls: Definitions,
    },
    /// Passes a range of each partition's rows.
    Top {
        partition: Vec<Scalar>,
        order: Vec<SortKey>,
        limit: Option<u64>,
        offset: u64,
    },
    /// Each input has a branch, which gives the value of each column.
    Union {
        columns: Vec<ColumnId>,
        branches: Vec<Vec<Scalar>>,
    },
}

/// A right join is a left join with its inputs swapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Full,
    Semi,
    Anti,
}

impl JoinKind {
    pub fn shows_right(self) -> bool {
        !matches!(self, Self::Semi | Self::Anti)
    }
}

/// Lists an operator's expressions, by shared or by mutable reference.
macro_rules! scalars {
    ($op:expr, $iter:ident, $($reference:tt)+) => {
        match $op {
            Operator::Table { .. } | Operator::Shared { .. } | Operator::Values { .. } => Vec::new(),
            Operator::Filter(all) | Operator::Join { on: all, .. } => all.$iter().collect(),
            Operator::Compute(all) | Operator::Unnest(all) => all.$iter().map(|it| $($reference)+ it.1).collect(),
            Operator::Aggregate { groups, calls } => groups.$iter().chain(calls).map(|it| $($reference)+ it.1).collect(),
            Operator::Window { partition, calls } => calls.$iter().map(|it| $($reference)+ it.1).chain(partition).collect(),
            Operator::Top { partition, order, .. } => order.$iter().map(|it| $($reference)+ it.value).chain(partition).collect(),
            Operator::Union { branches, .. } => branches.$iter().flatten().collect(),
        }
    };
}

impl Operator {
    pub fn scalars(&self) -> Vec<&Scalar> {
        scalars!(self, iter, &)
    }

    pub fn scalars_mut(&mut self) -> Vec<&mut Scalar> {
        scalars!(self, iter_mut, &mut)
    }

    pub fn reads(&self) -> ColumnSet {
        let mut columns = ColumnSet::new();
        self.scalars().iter().for_each(|scalar| scalar.add_columns(&mut columns));
        columns
    }

    /// Gives the columns that the operator makes itself.
    pub fn defines(&self) -> ColumnSet {
        match self {
            Self::Table { columns, .. } => columns.iter().map(|it| it.0).collect(),
            Self::Shared { columns, .. } => columns.iter().map(|it| it.0).collect(),
            Self::Values { columns, .. } | Self::Union { columns, .. } => {
                columns.iter().copied().collect()
            }
            Self::Compute(all) | Self::Unnest(all) | Self::Window { calls: all, .. } => {
                all.iter().map(|it| it.0).collect()
            }
            Self::Aggregate { groups, calls } => {
                groups.iter().chain(calls).map(|it| it.0).collect()
            }
            Self::Filter(_) | Self::Join { .. } | Self::Top { .. } => ColumnSet::new(),
        }
    }

    /// The columns of this many inputs, from the first on, are in the output too.
    fn passed_inputs(&self) -> usize {
        match self {
            Self::Aggregate { .. } | Self::Union { .. } => 0,
            Self::Join { kind, .. } if kind.shows_right() => 2,
            _ => 1,
        }
    }

    pub fn over(self, inputs: impl Into<Vec<Relation>>) -> Relation {
        Relation { op: self, inputs: inputs.into() }
    }
}

impl Relation {
    pub fn filter(self, conditions: impl IntoIterator<Item = Scalar>) -> Self {
        let conditions = Vec::from_iter(conditions.into_iter().flat_map(conjuncts));
        if conditions.is_empty() { self } else { Operator::Filter(conditions).over([self]) }
    }

    pub fn compute(self, columns: Definitions) -> Self {
        if columns.is_empty() { self } else { Operator::Compute(columns).over([self]) }
    }

    pub fn join(self, kind: JoinKind, right: Self, on: Vec<Scalar>) -> Self {
        Operator::Join { kind, on: on.into_iter().flat_map(conjuncts).collect() }
            .over([self, right])
    }

    pub fn aggregate(self, groups: Definitions, calls: Definitions) -> Self {
        Operator::Aggregate { groups, calls }.over([self])
    }

    pub fn window(self, partition: Vec<Scalar>, calls: Definitions) -> Self {
        Operator::Window { partition, calls }.over([self])
    }

    /// Keeps one row for each combination of `columns`, and no other column.
    pub fn distinct(self, columns: &[ColumnId]) -> Self {
        let columns = ColumnSet::from_iter(columns.iter().copied());
        self.aggregate(columns.into_iter().map(|id| (id, id.into())).collect(), Vec::new())
    }

    /// Takes the only input, or the right one of a join.
    pub fn take_input(&mut self) -> Self {
        self.inputs.pop().expect("the operator has an input")
    }

    pub fn columns(&self) -> ColumnSet {
        let mut columns = ColumnSet::new();
        self.add_columns(&mut columns);
        columns
    }

    fn add_columns(&self, columns: &mut ColumnSet) {
        columns.extend(self.op.defines());
        self.inputs.iter().take(self.op.passed_inputs()).for_each(|it| it.add_columns(columns));
    }

    pub fn free_columns(&self) -> ColumnSet {
        let (mut read, mut defined) = (ColumnSet::new(), ColumnSet::new());
        self.visit(&mut |op| {
            read.extend(op.reads());
            defined.extend(op.defines());
        });
        &read - &defined
    }

    pub fn visit(&self, visit: &mut impl FnMut(&Operator)) {
        visit(&self.op);
        self.inputs.iter().for_each(|input| input.visit(visit));
    }

    pub fn each_scalar(&mut self, visit: &mut impl FnMut(&mut Scalar)) {
        self.op.scalars_mut().into_iter().for_each(&mut *visit);
        self.inputs.iter_mut().for_each(|input| input.each_scalar(visit));
    }

    pub fn has_one_row(&self) -> bool {
        match &self.op {
            Operator::Aggregate { groups, .. } => groups.is_empty(),
            Operator::Values { rows, .. } => rows.len() == 1,
            Operator::Compute(_) | Operator::Window { .. } => self.inputs[0].has_one_row(),
            _ => false,
        }
    }
}
