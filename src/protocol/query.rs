//! A compiled query, as the manifest keeps it.
//!
//! The state of a query belongs to the nodes that it was compiled to. Those are stored, so the state
//! still fits after the files have grown, or after the planner has learnt a better plan.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct QueryPlan {
    /// The nodes are written as in a topology. The last is a map with the query's name.
    pub nodes: String,
    /// A sink that reads the query takes these entries for its `sort_by`.
    pub sort_by: Vec<String>,
    /// This many last columns serve only `sort_by`, and are no part of the result.
    pub hidden: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CompiledQuery {
    pub plan: QueryPlan,
    /// The plan holds for as long as this text is the same. It has the query without its layout, and
    /// the keys of the nodes upstream.
    pub definition: String,
    /// The joins were ordered for tables with this many rows. The plan of an edited query uses the
    /// same figures, so that the parts which were not edited stay as they are.
    pub rows: BTreeMap<String, f64>,
}

/// The key is a query's name.
pub type CompiledQueries = BTreeMap<String, CompiledQuery>;
