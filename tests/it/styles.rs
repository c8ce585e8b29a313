//! A file's decimal mark and time zone follow its text, through any function and any node.

use crate::arrival_changes::joining;
use crate::support::{Outcome, Project, rows};

const OUT: &str = "sink.o = { input = 'm', path = '-' }";

fn run(files: &[(&str, &str)], topology: &str) -> Outcome {
    let project = Project::new();
    files.iter().for_each(|(name, content)| _ = project.write(name, content));
    project.run(&format!("{topology}\n{OUT}"), &[])
}

fn values(file: &str, keys: &str, nodes: &str) -> Vec<String> {
    let topology = format!("source.s = {{ path = 'a.csv'{keys} }}\n{nodes}");
    rows(&run(&[("a.csv", file)], &topology).exits(0).stdout)
}

/// `first`, as `v`, and then `second` in a node of its own.
fn two_maps(first: &str, second: &str) -> String {
    format!(
        "map.a = {{ input = 's', select = \"{first} AS v\" }}
         map.m = {{ input = 'a', select = \"{second} AS x\" }}"
    )
}

#[test]
fn a_decimal_comma_outlasts_text_functions() {
    let cases = [
        ("1,234", "trim(n)"),
        ("1,234", "nullif(n, 'NA')"),
        ("1,234", "lower(n)"),
        ("1,234", "'0' || n"),
        ("1,234", "replace(n, ',', '.')"),
        ("1,234", "concat(split_part(n, ',', 1), '.', split_part(n, ',', 2))"),
        ("1,234 EUR", "replace(n, ' EUR', '')"),
        ("1,234 EUR", "regexp_replace(n, '[^0-9,]', '', 'g')"),
    ];
    for (cell, function) in cases {
        let file = format!("id;n\n1;{cell}\n2;{}\n", cell.replace("1,234", "2,5"));
        for keys in ["", ", decimal_mark = ','"] {
            let read = values(&file, keys, &two_maps(function, "v * 1"));
            assert_eq!(read, ["1.234", "2.5"], "{function}{keys}");
        }
    }
}

#[test]
fn a_mark_in_doubt_is_named_unless_the_topology_removes_it() {
    let files = [("a.csv", "id;n\n1;1,234 EUR\n")];
    let with =
        |first| run(&files, &format!("source.s.path = 'a.csv'\n{}", two_maps(first, "v * 1")));
    assert!(with("replace(n, ' EUR', '')").says(&["decimal_mark"]).stdout.lines().count() <= 1);
    assert_eq!(rows(&with("replace(left(n, 5), ',', '')").exits(0).stdout), ["1234"]);
}

#[test]
fn a_decimal_comma_outlasts_an_aggregate_and_orders_a_sort() {
    let picked = "aggregate.a = { input = 's', group_by = 'id', select = 'any_value(n) AS v' }
                  map.m = { input = 'a', select = 'v * 1 AS x' }";
    assert_eq!(values("id,n\n1,\"1,234\"\n2,\"2,5\"\n", "", picked), ["1.234", "2.5"]);

    let project = Project::new();
    project.write("a.csv", "id;v\n1;10,5\n2;1.000\n3;9,5\n");
    let sorted = "source.s.path = 'a.csv'\nsink.o = { input = 's', path = '-', sort_by = 'v' }";
    let ids: String = project.run(sorted, &[]).exits(0).stdout.lines().map(|it| &it[..1]).collect();
    assert_eq!(ids, "i312");
}

#[test]
fn a_stored_row_keeps_its_mark_or_its_doubt_for_a_later_edit() {
    let late = "b;2;5\n".repeat(2000) + "a;1;1,234\n";
    let cases =
        [("a;1;1,234\nb;2;2,5\n", 0, &["1.234"][..]), ("a;1;1,234\n", 3, &[]), (&late, 3, &[])];
    for (orders, exit, expected) in cases {
        let project = joining("match = 'latest'");
        project.write("orders/a.csv", format!("order;user;amount\n{orders}")).once(&[]).exits(0);
        let added = "\n[map.m]\ninput = 'j'\nselect = 'amount * 1 AS x'
                     [sink.x]\ninput = 'm'\npath = 'x'\n";
        project.append("t.toml", added).write("users/a.csv", "user,name\n1,Ann\n");
        project.once(&[]).exits(exit);
        assert_eq!(project.rows("x"), expected);
    }
}

#[test]
fn trimmed_text_keeps_its_natural_order() {
    let topology =
        "source.s.path = 'a.csv'\naggregate.m = { input = 's', select = 'max(trim(n))' }";
    assert_eq!(rows(&run(&[("a.csv", "n\n9\n10\n")], topology).exits(0).stdout), ["10"]);
}

const TOKYO: &str = ", timezone = 'Asia/Tokyo'";

#[test]
fn a_time_zone_follows_the_text() {
    let file = "t\n2026-01-01 10:00\n";
    for first in ["trim(t)", "upper(t)", "CAST(t AS TEXT)"] {
        let read = values(file, TOKYO, &two_maps(first, "CAST(v AS TIMESTAMP)"));
        assert_eq!(read, ["2026-01-01 01:00:00"], "{first}");
    }
    let as_text = format!("{TOKYO}, types = {{ t = 'text' }}");
    let latest = "aggregate.m = { input = 's', select = 'hour(max(t)) AS x' }";
    assert_eq!(values(file, &as_text, latest), ["1"]);
}

#[test]
fn a_date_keeps_its_day_in_any_zone() {
    for select in ["year(v)", "year(strptime(v, '%Y-%m-%d'))"] {
        assert_eq!(values("t\n2026-01-01\n", TOKYO, &two_maps("t", select)), ["2026"], "{select}");
    }
}

#[test]
fn text_from_two_zones_is_not_read_in_either() {
    let files = ["a.csv", "b.csv"].map(|name| (name, "t\n2026-01-01 10:00\n"));
    let union = |a: &str, b: &str| {
        let sources = format!(
            "source.a = {{ path = 'a.csv'{a} }}\nsource.b = {{ path = 'b.csv'{TOKYO}{b} }}"
        );
        run(
            &files,
            &format!("{sources}\nmap.m = {{ input = ['a', 'b'], select = 'hour(t) AS h' }}"),
        )
    };
    let typed = ", types = { t = 'timestamp' }";
    union("", "").exits(2).says(&["`t` is text from sources with different time zones"]);
    union(typed, "").exits(2).says(&["different time zones"]);
    assert_eq!(rows(&union(typed, typed).exits(0).stdout), ["1", "10"]);
    assert_eq!(rows(&union(TOKYO, "").exits(0).stdout), ["1", "1"]);
}
