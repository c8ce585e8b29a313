//! The PostgreSQL sink and source, against real servers. `psql` is the witness of what a table holds.

mod access;
mod recovery;
mod relay;
mod sink;
mod source;

/// `orders` can be corrected. The sinks take it as it is, and through an aggregate.
const CORRECTED: &str = "
source.orders = { path = 'in', corrections = true, on_change = 'replace', types = { amount = 'integer' } }
aggregate.totals = { input = 'orders', group_by = 'city', select = ['sum(amount) AS total'] }
sink.orders = { input = 'orders', postgres = '@', table = 'orders' }
sink.totals = { input = 'totals', postgres = '@', table = 'reports.totals' }";
const STREAM: &str =
    "source.s.path = 'in'\nsink.out = { input = 's', postgres = '@', table = 't' }";
