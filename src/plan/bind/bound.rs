//! What the binder makes of each kind of node: its expressions, with every name resolved to a
//! column's index and every type known. Lowering takes these, and cannot fail.

use super::schema::Schema;
use crate::data::{Batch, CanonicalText, Decimal, Field};
use crate::ops::accumulate::Call;
use crate::ops::custom::{Placement, Transform};
use crate::ops::expr::{Expr, SortKey};
use crate::ops::stateful::join::Maintenance;
use crate::ops::window::PartitionFunction;
use crate::plan::OutputMode;

/// A node's expressions.
pub enum Bound {
    Source {
        filter: Option<Expr>,
    },
    Map(BoundMap),
    Join(Box<BoundJoin>),
    Aggregate(BoundAggregate),
    /// With `pick = "last_file"`, `file` gives the rank of a row's file.
    Distinct {
        keys: Vec<Expr>,
        file: Option<Expr>,
    },
    Window(BoundWindow),
    /// The batch has no positions yet.
    Values(Batch),
    Sink(BoundSink),
}

/// A window node or a top node.
pub struct BoundWindow {
    pub keys: Vec<Expr>,
    pub function: PartitionFunction,
    /// `select` reads the input's columns, followed by the result of each window call.
    pub select: Vec<Expr>,
}

pub struct BoundMap {
    /// A union has one branch for each input, which aligns that input's columns. Other maps have
    /// none.
    pub branches: Vec<Vec<Option<Expr>>>,
    /// The input, or the union, has this many columns and this many words of position.
    pub width: usize,
    pub position_words: usize,
    /// The arguments of `unnest`.
    pub arrays: Vec<Expr>,
    /// `filter` and `select` read the input's columns, followed by one element of each array.
    pub filter: Option<Expr>,
    pub select: Vec<Expr>,
    /// The mapper reads what `select` gives.
    pub mapper: Option<Transform>,
}

pub struct BoundJoin {
    pub maintenance: Maintenance,
    /// Each outlet but the main one has its schema here.
    pub outlets: Vec<Schema>,
    /// The left keys read the left input, and the right keys the right input.
    pub keys: [Vec<Expr>; 2],
    /// A key has an entry if it is text that stands for values of a type.
    pub canonical_keys: [Vec<Option<CanonicalText>>; 2],
    pub times: Option<[Expr; 2]>,
    pub tolerance: Option<Decimal>,
    /// `condition`, `prefer` and `select` read the left columns, followed by the right columns.
    pub condition: Option<Expr>,
    pub prefer: Vec<SortKey>,
    pub select: Vec<Expr>,
}

#[derive(Default)]
pub struct BoundAggregate {
    /// These expressions, and the arguments of `calls`, read the input's columns.
    pub groups: Vec<Expr>,
    pub calls: Vec<Call>,
    /// `having` and `select` read the group columns, followed by the results of `calls`.
    pub having: Option<Expr>,
    pub select: Vec<Expr>,
    /// A custom reducer has two steps. The first reads the groups and the arguments, and the second
    /// reads what `select` gives.
    pub around: Option<[Transform; 2]>,
    pub placement: Option<Placement>,
}

/// The expressions read the input's columns. A sink of changes also has `_commit`, `_deleted` and
/// perhaps `_row` after those.
pub struct BoundSink {
    pub output_mode: OutputMode,
    pub is_grouped: bool,
    pub is_stored: bool,
    pub written: Vec<(Field, Expr)>,
    pub partitions: Vec<(String, Expr)>,
    pub delta_columns: Vec<Field>,
    pub sort: Vec<SortKey>,
}
