//! SQL expressions: bound to an edge's columns once, then evaluated a column at a time.

mod args;
mod bind;
mod bounds;
mod constants;
mod error;
mod eval;
mod functions;
mod kernel;
mod natural;
mod node;
mod operand;
mod order;
mod origin;
mod partial;
mod rewrite;
mod scope;
mod sizing;
mod sort_key;
mod storage;
mod syntax;
#[cfg(test)]
pub(super) mod tests;
mod types;
mod zone;

pub(super) use bind::{BindHook, Binder};
pub use bind::{bind, bind_condition, bind_item, bind_list, split_alias};
pub use bounds::Pruning;
pub use constants::column_of_constants;
pub use error::ExprError;
pub use eval::Program;
pub use functions::WINDOW_FUNCTIONS;
pub(super) use functions::call as call_function;
pub(super) use functions::{AGGREGATES, check_arity, unknown_function};
pub(super) use kernel::{Ranked, TextWriter, with_scalar_type};
pub(super) use natural::{CellClass, TypeHint};
pub use node::Expr;
pub(super) use order::{Order, write_position};
pub use origin::Origin;
pub use scope::{Item, ResolvedColumn, Scope};
pub(super) use sort_key::direction;
pub use sort_key::{SortKey, bind_order};
pub use storage::Storage;
pub(super) use syntax::{ExprText, Invocation};
pub(super) use types::unify;
pub use types::wider;
pub use zone::Zone;
