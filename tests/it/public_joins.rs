//! Known answers from public data sets, in the folder that JOINFLOW_PUBLIC_DATA names.

use std::path::Path;

use crate::support::{Outcome, Project, finish, rows};

/// `None` without the data. Each of `tables` is a source, named for its file's stem.
fn run(set: &str, tables: &[&str], nodes: &str) -> Option<Outcome> {
    let folder = Path::new(&std::env::var_os("JOINFLOW_PUBLIC_DATA")?).join(set);
    let source = |file: &&str| {
        let name = file.replace(".csv", "").replace('.', "_");
        format!("source.{name} = {{ path = '${{SET}}/{file}', nulls = 'NULL' }}\n")
    };
    let sources: String = tables.iter().map(source).collect();
    let project = Project::new();
    project.write("t.toml", format!("{sources}{nodes}\nsink.o = {{ input = 'last', path = '-' }}"));
    let folder = std::path::absolute(folder).unwrap();
    Some(finish(project.command(&["run", "t.toml"]).env("SET", folder)))
}

fn answer(set: &str, tables: &[&str], nodes: &str, expected: &[&str]) {
    if let Some(outcome) = run(set, tables, nodes) {
        assert_eq!(rows(&outcome.exits(0).stdout), expected);
    }
}

#[test]
fn northwind_s_joined_details_are_those_nested_in_its_json() {
    let nodes = "
        join.flat = { left = 'order_details', right = 'orders', on = 'orderID' }
        map.nested = { input = 'orders_json', select = ['orderID', 'customerID', 'unnest(details) AS d'] }
        join.both = { left = 'flat', right = 'nested', kind = 'full', match = 'once', left_on = ['orderID', 'customerID', 'productID', 'unitPrice * quantity * (1 - discount)'], right_on = ['orderID', 'customerID', 'd.productID', 'd.unitPrice * d.quantity * (1 - d.discount)'] }
        aggregate.last = { input = 'both', select = ['count(*)', 'count(d)', 'sum(unitPrice * quantity * (1 - discount))'] }";
    let tables = ["orders.csv", "order_details.csv", "orders.json"];
    answer("northwind", &tables, nodes, &["2155,2155,1265793.0395"]);
}

#[test]
fn northwind_has_two_customers_without_orders() {
    let nodes = "join.last = { left = 'customers', right = 'orders', on = 'customerID', kind = 'anti', select = 'customerID' }";
    answer("northwind", &["customers.csv", "orders.csv"], nodes, &["FISSA", "PARIS"]);
}

#[test]
fn northwind_s_unit_price_is_on_both_sides() {
    let nodes = "join.last = { left = 'order_details', right = 'products', on = 'productID', select = 'unitPrice' }";
    if let Some(outcome) = run("northwind", &["order_details.csv", "products.csv"], nodes) {
        outcome.exits(2).says(&["order_details_unitPrice", "products_unitPrice"]);
    }
}

#[test]
fn jaffle_shop_s_orders_find_their_customers_and_payments() {
    let nodes = "
        join.named = { left = 'raw_orders', right = 'raw_customers', left_on = 'user_id', right_on = 'id' }
        aggregate.paid = { input = 'raw_payments', group_by = 'order_id', select = 'sum(amount) AS amount' }
        join.all = { left = 'named', right = 'paid', left_on = 'raw_orders.id', right_on = 'order_id' }
        aggregate.last = { input = 'all', select = ['count(*)', 'count(DISTINCT user_id)', 'sum(amount)'] }";
    let tables = ["raw_orders.csv", "raw_customers.csv", "raw_payments.csv"];
    answer("jaffle_shop", &tables, nodes, &["99,62,167200"]);
}
