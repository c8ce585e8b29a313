//! `unnest` in a map.

use crate::support::{Outcome, Project, rows};

const ORDERS: &str = r#"{"id": 1, "items": [{"sku": "a", "n": 2}, {"sku": "b", "n": 10}], "tags": ["x,\"y", null, 1.50]}
{"id": 2, "items": [], "tags": []}
{"id": 3, "items": null}
{"id": 4, "items": [{"sku": "a", "n": 5}], "tags": [[1, 2]]}
"#;

/// `rest` may have further nodes, and the last one that it has is `last`.
fn unnested(orders: &str, keys: &str, rest: &str) -> Outcome {
    let last = if rest.is_empty() { "m" } else { "last" };
    let topology = format!(
        "source.orders.path = 'orders.jsonl'\n{rest}
        sink.all = {{ input = '{last}', path = '-' }}
        [map.m]\ninput = 'orders'\n{keys}"
    );
    Project::new().write("orders.jsonl", orders).run(&topology, &[])
}

#[test]
fn each_element_is_a_row_whose_fields_can_be_named() {
    let keys = "select = ['id', 'unnest(items) AS item']";
    let total = "aggregate.last = { input = 'm', group_by = 'item.sku', select = 'sum(item.n)' }";
    let outcome = unnested(ORDERS, keys, total).exits(0).says(&["map m: 3 passed, 2 filtered"]);
    assert_eq!(rows(&outcome.stdout), ["a,7", "b,10"]);
}

#[test]
fn the_same_map_can_use_an_element() {
    let keys = "select = ['id', 'item.sku AS sku', 'UNNEST (items) AS item']\nwhere = 'item.n > 2'";
    let outcome = unnested(ORDERS, keys, "map.last = { input = 'm', select = ['id', 'sku'] }");
    assert_eq!(rows(&outcome.exits(0).stdout), ["1,b", "4,a"]);
}

#[test]
fn values_keep_their_spelling_and_the_array_s_name() {
    let outcome = unnested(ORDERS, "select = ['id', 'unnest(tags)']", "").exits(0);
    assert_eq!(outcome.stdout, "id,tags\n1,\"x,\"\"y\"\n1,\n1,1.50\n4,\"[1,2]\"\n");
}

#[test]
fn several_arrays_run_side_by_side() {
    let keys = "select = ['unnest(a) AS x', 'unnest(b) AS y']";
    let outcome = unnested(r#"{"a": [1, 2], "b": [3]}"#, keys, "").exits(0);
    assert_eq!(outcome.stdout, "x,y\n1,3\n2,\n");
    let outcome = unnested(ORDERS, "select = ['unnest(items).sku', 'unnest(items).n AS n']", "");
    assert_eq!(outcome.exits(0).stdout, "items.sku,n\na,2\nb,10\na,5\n");
}

#[test]
fn a_cell_that_is_no_array_is_rejected_unless_it_is_filtered() {
    let orders = "{\"id\": 1, \"a\": [7]}\n{\"id\": 2, \"a\": \"none\"}\n";
    let outcome = unnested(orders, "select = 'unnest(a)'", "").exits(3);
    assert_eq!(outcome.says(&["line 2", "JSON array"]).stdout, "a\n7\n");
    unnested(orders, "select = 'unnest(a)'\nwhere = 'id = 1'", "").exits(0);
}

#[test]
fn the_elements_of_a_long_array_keep_their_order() {
    let numbers: Vec<usize> = (0..5000).collect();
    let first = "distinct.last = { input = 'm', on = 'n % 2500' }";
    let outcome = unnested(&format!("{{\"a\": {numbers:?}}}"), "select = 'unnest(a) AS n'", first);
    let mut passed: Vec<usize> =
        rows(&outcome.exits(0).stdout).iter().flat_map(|n| n.parse()).collect();
    passed.sort();
    assert_eq!(passed, numbers[..2500]);
}

#[test]
fn misuse_is_explained() {
    unnested(ORDERS, "select = 'upper(unnest(tags))'", "").exits(2).says(&["entry of its own"]);
    unnested(ORDERS, "select = 'unnest(id + 1)'", "").exits(2).says(&["JSON arrays"]);
    unnested(ORDERS, "select = 'unnest(itms)'", "").exits(2).says(&["did you mean `items`"]);
    let largest = "aggregate.last = { input = 'm', select = 'max(tags)' }";
    unnested(ORDERS, "select = 'unnest(tags)'", largest).exits(3).says(&["have no order", "CAST"]);
}
