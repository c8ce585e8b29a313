//! The physical operators of a plan, one for each node. Their expressions address columns by index,
//! so the stages that run them resolve no names.

use std::collections::HashSet;
use std::sync::Arc;

use super::problem;
use super::retention::RetentionPlan;
use crate::data::{Batch, Column, Field, Type, fold_name};
use crate::format::{Header, WantedColumn};
use crate::ops::expr::{Expr, Pruning, SortKey};
use crate::ops::stateful::aggregate::AggregateSpec;
use crate::ops::stateful::distinct::DistinctSpec;
use crate::ops::stateful::join::{JoinSpec, Route};
use crate::ops::stateful::recompute::RecomputeSpec;
use crate::ops::stateless::project::{Keying, Select};
use crate::ops::stateless::unnest::Unnest;
use crate::protocol::arrival::OnChange;
use crate::protocol::stored_table::RowLayout;

#[derive(Debug)]
pub struct SourcePlan {
    /// There is one entry for each column of the source's batches.
    pub wanted: Vec<WantedColumn>,
    pub filter: Option<Expr>,
    /// A row group in which no row would pass the filter need not be read.
    pub pruning: Option<Pruning>,
    pub on_change: OnChange,
    /// A file must have these columns.
    pub required: Vec<String>,
    /// A file may have only these folded columns, since a sink that writes them all has no place
    /// for another.
    pub allowed: Option<Vec<String>>,
    /// The column `_delivery` has this index, if something reads it.
    pub delivery: Option<usize>,
    /// The column `per` of `expect` has this index. Only `watch` reads it.
    pub per: Option<usize>,
    /// The source has this many columns. A `per` that is none of them is wanted after them.
    pub width: usize,
    /// Only a source with `corrections` retains its rows, and only in `watch`.
    pub retention: Option<RetentionPlan>,
}

impl SourcePlan {
    /// The columns to take from the file of this name.
    pub fn wanted_of(&self, name: &str) -> Vec<WantedColumn> {
        let named = |wanted: &WantedColumn| match wanted {
            WantedColumn::File(_) => WantedColumn::File(name.to_owned()),
            other => other.clone(),
        };
        self.wanted.iter().map(named).collect()
    }

    /// Gives rows that came from the file of this rank their `_delivery`.
    pub fn fill_delivery(&self, batch: &mut Batch, rank: u64) {
        if let Some(column) = self.delivery {
            batch.columns[column] = Column::Integer(Arc::new(vec![Some(rank as i64); batch.rows]));
        }
    }

    /// Why a file with these columns cannot be read, if it cannot.
    pub fn incompatibility(&self, header: &Header) -> Option<String> {
        let names: HashSet<String> = header.columns.iter().map(|name| fold_name(name)).collect();
        let is_missing =
            |name: &&String| !header.open && !names.is_empty() && !names.contains(&fold_name(name));
        if let Some(name) = self.required.iter().find(is_missing) {
            let choices: Vec<&str> = header.columns.iter().map(String::as_str).collect();
            let hint = problem::suggest(name, &choices, "columns of this file");
            return Some(format!(
                "it lacks the column `{name}`, which the topology uses ({hint}); if files may lack it, list it in the source's `optional`"
            ));
        }
        if let Some(reason) = self.wanted.iter().find_map(|wanted| other_type(wanted, header)) {
            return Some(reason);
        }
        let allowed = self.allowed.as_ref()?;
        let name =
            header.columns.iter().find(|name| allowed.binary_search(&fold_name(name)).is_err())?;
        Some(format!(
            "it has a new column, `{name}`, that the output has no place for; list it in the source's `optional` to write it, or set `columns` to leave it out"
        ))
    }
}

/// Why a file's column cannot be read as the type that the source's first files gave it.
fn other_type(wanted: &WantedColumn, header: &Header) -> Option<String> {
    let WantedColumn::Typed { name, ty } = wanted else { return None };
    let found = header.types.get(&fold_name(name))?;
    let own = found.storage.ty();
    let what = match (own, *ty) {
        _ if found.is_text => "a timestamp with nanoseconds".to_owned(),
        (Type::Text, _) | (Type::Date, Type::Timestamp) => return None,
        _ if own == *ty || own.is_number() && ty.is_number() => return None,
        _ => format!("of type {}", found.storage),
    };
    Some(format!(
        "its column `{name}` is {what}, but the source's first files gave it the type {}; deliver it \
         with that type, or choose one in the source's `types`, or use `watch --rebuild`",
        ty.name()
    ))
}

/// The steps of a map, which run in the order of these fields.
#[derive(Debug)]
pub struct MapPlan {
    /// A union has one branch for each input, which aligns that input's columns. Other maps have
    /// none.
    pub branches: Vec<Select>,
    /// The rows of the branches have this many words of position.
    pub position_words: usize,
    /// The map's `where` goes with `unnest`, and runs before it, unless it reads an element.
    pub unnest: Option<(Option<Expr>, Unnest)>,
    pub filter: Option<Expr>,
    pub select: Select,
}

/// Says which rows each commit gives a sink.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputMode {
    /// Each commit writes its new rows, which never change.
    Append,
    /// Each commit writes the whole of an updating table.
    Complete,
    /// Each commit writes the groups of an aggregate that have changed.
    Update,
    /// Each commit writes the rows that a table has lost and gained, each with its `_row`.
    RowChanges,
    /// Each commit adds parts for a table's new rows, and rewrites the parts that lose rows.
    Parts,
}

#[derive(Debug)]
pub struct SinkPlan {
    pub output_mode: OutputMode,
    /// The written columns come first, and the values of `partitions` follow.
    pub select: Select,
    pub fields: Vec<Field>,
    /// The columns are final, since every source that they come from has had a file.
    pub is_known: bool,
    pub partitions: Vec<String>,
    /// A Delta table has these columns, which are the fields and the partitions. Other sinks have none.
    pub delta_columns: Vec<Field>,
    pub sort: Option<(Vec<SortKey>, Option<usize>)>,
    /// All rows go to the first process, which alone writes them.
    pub is_gathered: bool,
    /// The input is an aggregate's table, which can be sent again whole.
    pub is_grouped: bool,
    /// An aggregate's update is no change unless it changes one of these input columns. Without the list,
    /// every group that gets a row counts as changed.
    pub compared: Option<Vec<usize>>,
    pub stored: Option<StoredPlan>,
}

impl SinkPlan {
    pub fn stored(&self) -> &StoredPlan {
        self.stored.as_ref().expect("the sink stores its rows")
    }
}

/// How a sink stores the rows of its table.
#[derive(Debug)]
pub struct StoredPlan {
    /// The input has this many columns, of which those at `indexes` are stored.
    pub width: usize,
    pub indexes: Vec<usize>,
    pub layout: RowLayout,
    /// This gives the stored columns, the values of the partitions, and then all else that the sink computes.
    /// It thus fails on the rows that could not be written.
    pub screen: Select,
    /// Rows are sorted and limited as they are written, and not as they come.
    pub order: Option<(Vec<SortKey>, Option<usize>)>,
}

#[derive(Debug)]
pub enum Op {
    Source(SourcePlan),
    Map(MapPlan),
    Join {
        spec: Arc<JoinSpec>,
        keying: Box<[Keying; 2]>,
        route: Route,
        select: Select,
    },
    Aggregate {
        spec: Arc<AggregateSpec>,
        keying: Keying,
        having: Option<Expr>,
        select: Select,
    },
    Distinct {
        spec: DistinctSpec,
        keying: Keying,
    },
    /// A function of each key's rows, whose output passes `select` if there is one.
    Recompute {
        spec: Arc<RecomputeSpec>,
        keying: Keying,
        select: Option<Select>,
    },
    /// The node emits these rows once.
    Values(Batch),
    Sink(SinkPlan),
}

impl Op {
    /// Whether its rows come through an exchange, to an operator of its own.
    pub fn is_reducer(&self) -> bool {
        match self {
            Self::Source(_) | Self::Map(_) => false,
            Self::Sink(sink) => sink.is_gathered,
            Self::Join { .. }
            | Self::Aggregate { .. }
            | Self::Distinct { .. }
            | Self::Recompute { .. }
            | Self::Values(_) => true,
        }
    }
}
