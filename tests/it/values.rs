//! Keys, numbers and names: what a cell means, and that it comes out as it went in.

use crate::support::{Project, rows};

fn join(left: &str, right: &str, args: &[&str]) -> Vec<String> {
    let project = Project::new();
    project.write("a.csv", left).write("b.csv", right);
    rows(&project.joinflow(&[&["join", "a.csv", "b.csv"], args].concat()).exits(0).stdout)
}

#[test]
fn keys_are_text_unless_something_says_otherwise() {
    let (orders, users) = ("id,k\n1,007\n", "k,name\n007,Bond\n7,Ada\n");
    assert_eq!(join(orders, users, &["--on", "k"]), ["1,007,Bond"]);
    let as_numbers = ["--on", "CAST(k AS INTEGER)", "--select", "name"];
    assert_eq!(join(orders, users, &as_numbers), ["Ada", "Bond"]);
}

#[test]
fn the_parts_of_a_key_do_not_run_together() {
    let joined = join("a,b\n1,23\n12,3\n", "a,b,n\n1,23,x\n", &["--on", "a", "--on", "b"]);
    assert_eq!(joined, ["1,23,x"]);
}

#[test]
fn empty_keys_match_nothing() {
    let (left, right) = ("id,k\n1,\n2,\"  \"\n", "k,name\n,x\n\"  \",y\n");
    assert!(join(left, right, &["--on", "k"]).is_empty());
    assert_eq!(join(left, right, &["--on", "k", "--kind", "left"]), ["1,,", "2,  ,"]);
}

#[test]
fn long_json_ids_keep_their_digits() {
    let ids = ["18446744073709551617", "9007199254740992", "9007199254740993"];
    let project = Project::new();
    project.write("a.jsonl", ids.map(|id| format!("{{\"id\": {id}}}\n")).concat());
    project.write("b.csv", format!("id,n\n{},0\n{},1\n{},2\n", ids[0], ids[1], ids[2]));
    let joined = project.joinflow(&["join", "a.jsonl", "b.csv", "--on", "id"]).exits(0);
    assert_eq!(rows(&joined.stdout), [0, 1, 2].map(|n| format!("{},{n}", ids[n])));
}

#[test]
fn a_sum_is_exact_in_any_order_and_across_restarts() {
    for order in [[1, 2, 3], [1, 3, 2], [2, 1, 3], [2, 3, 1], [3, 1, 2], [3, 2, 1]] {
        let project = Project::new();
        project.write(
            "t.toml",
            "source.a = { path = 'in', settle = '0s' }
            aggregate.total = { input = 'a', select = 'sum(amt) AS amt' }
            sink.total = { input = 'total', path = 'total.csv' }",
        );
        for tenths in order {
            project.write(&format!("in/{tenths}.csv"), format!("id,amt\n1,0.{tenths}\n"));
            project.once(&["--workers", &tenths.to_string()]).exits(0);
        }
        assert_eq!(project.read("total.csv"), "amt\n0.6\n");
    }
}

#[test]
fn text_has_a_natural_order_until_it_has_a_type() {
    let project = Project::new();
    project.write("a.csv", "x,y\n9,\n,10\n10,\n");
    let largest = |types: &str, select: &str| {
        let topology = format!(
            "source.a = {{ path = 'a.csv', types = {{ {types} }} }}
            map.m = {{ input = 'a', select = '{select} AS z' }}
            aggregate.top = {{ input = 'm', select = 'max(z)' }}
            sink.top = {{ input = 'top', path = '-' }}"
        );
        project.run(&topology, &[])
    };
    assert_eq!(rows(&largest("", "x").exits(0).stdout), ["10"]);
    assert_eq!(rows(&largest("", "coalesce(y, x)").exits(0).stdout), ["10"]);
    assert_eq!(rows(&largest("x = 'integer'", "x").exits(0).stdout), ["10"]);
    assert_eq!(rows(&largest("x = 'text'", "x").exits(0).stdout), ["9"]);
}

#[test]
fn a_union_goes_by_name_and_keeps_each_row_s_file_and_line() {
    let project = Project::new();
    project.write("a.csv", "id,x\n1,p\n").write("b.csv", "Y,ID\n\nq,2\n");
    let topology = "source.a.path = 'a.csv'\nsource.b.path = 'b.csv'
        map.both = { input = ['a', 'b'], select = ['*', '_file', '_line'] }
        sink.all = { input = 'both', path = '-', sort_by = 'id' }";
    let outcome = project.run(topology, &[]).exits(0);
    assert_eq!(outcome.stdout, "id,x,Y,_file,_line\n1,p,,a.csv,2\n2,,q,b.csv,3\n");
}

#[test]
fn sides_keep_their_names_along_a_chain() {
    let project = Project::new();
    project.write("orders.csv", "id,user,item\n1,7,p\n");
    project.write("users.csv", "user,name\n7,Ada\n").write("items.csv", "item,name\np,pen\n");
    let topology = |select: &str| {
        format!(
            "source.orders.path = 'orders.csv'
            source.users.path = 'users.csv'\nsource.items.path = 'items.csv'
            join.first = {{ left = 'orders', right = 'users', on = 'user' }}
            join.second = {{ left = 'first', right = 'items', on = 'item' }}
            map.m = {{ input = 'second', select = {select} }}
            sink.all = {{ input = 'm', path = '-' }}"
        )
    };
    for (select, expected) in [
        ("'*'", "id,user,item,first_name,items_name\n1,7,p,Ada,pen\n"),
        ("['users.name AS who', 'items.*']", "who,item,name\nAda,p,pen\n"),
    ] {
        assert_eq!(project.run(&topology(select), &[]).exits(0).stdout, expected);
    }
    project.run(&topology("'name'"), &[]).exits(2).says(&["users.name", "items.name"]);
}
