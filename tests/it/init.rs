//! What `init` suggests, and that it and what `join --save` writes run unedited.

use std::path::Path;

use crate::support::{Project, table};

/// Saves the suggestion as `t.toml`, and gives its lines that are not comments.
fn init(project: &Project, paths: &[&str]) -> String {
    project.write("t.toml", "");
    let text = project.joinflow(&[&["init"], paths].concat()).exits(0).stdout;
    project.write("t.toml", &text);
    Vec::from_iter(text.lines().filter(|line| !line.starts_with('#'))).join("\n")
}

#[track_caller]
fn has(text: &str, lines: &[&str]) {
    lines.iter().for_each(|line| assert!(text.contains(line), "`{line}` is not in:\n{text}"));
}

fn run(project: &Project, sink: &str) -> Vec<String> {
    project.joinflow(&["run", "t.toml"]).exits(0);
    project.rows(sink)
}

#[test]
fn two_folders_become_a_live_join_in_either_order() {
    for paths in [["in/orders", "in/users"], ["in/users", "in/orders"]] {
        let project = Project::new();
        // Both have an `id`, and `quantity` lies among the users' too.
        let order = |n| format!("{},{},{}", n + 1, n % 7 + 1, n % 3 + 1);
        project.move_in("in/orders/a.csv", table("id,user_id,quantity", 20, order));
        project.move_in("in/users/u.csv", table("id;name", 9, |n| format!("{};u{n}", n + 1)));
        let keys =
            ["left = \"orders\"", "left_on = \"user_id\"", "right_on = \"id\"", "\"latest\""];
        has(&init(&project, &paths), &keys);
        let _watching = project.watch();
        project.deliver("in/orders/b.csv", "id,user_id,quantity\n99,9,1\n");
        assert_eq!(project.rows("out/joined").len(), 21);
    }
}

#[test]
fn values_find_a_key_that_names_do_not_and_repeats_make_every_pair() {
    let project = Project::new();
    project.write("a/1.csv", "who,n\nann,1\nbo,2\nann,3\nbo,4\ncy,5\n");
    project.write(
        "b/1.jsonl",
        table("", 4, |n| format!(r#"{{"person":"{}","tag":"t{n}"}}"#, ["ann", "bo"][n % 2])),
    );
    has(&init(&project, &["a", "b"]), &["_on = \"who\"", "_on = \"person\"", "match = \"all\""]);
    assert_eq!(run(&project, "out/joined").len(), 8);
}

#[test]
fn a_second_column_makes_a_key_unique_and_spellings_are_evened_out() {
    let project = Project::new();
    project.write("sales/1.csv", "sku,region,n\n007,eu,1\n007,us,1\n008,eu,2\n007,eu,5\n");
    project.write("prices/1.csv", "sku,region,price\n7,eu,10\n7,us,11\n8,eu,12\n");
    has(&init(&project, &["sales", "prices"]), &["regexp_replace(sku", "\"region\"", "\"latest\""]);
    assert_eq!(run(&project, "out/joined").len(), 4);
}

#[test]
fn one_folder_is_sorted_into_sources_and_its_output_is_not_read() {
    let project = Project::new();
    project.write("orders_1.csv", "id,customer_id,total\n1,c1,5\n2,c1,6\n");
    project.write("orders_2.csv", "id,customer_id,total,note\n3,c2,7,x\n");
    project.write("customers/all.csv", b"id,name,country_id\nc1,Zo\xe9,fr\nc2,Bo,fr\n");
    project.write("countries.csv", "id,label\nfr,France\n").write("README.md", "Some, notes\n");
    has(&init(&project, &["."]), &["\"orders*\"", "path = \"customers\"", "windows-1252"]);
    let rows = run(&project, "out/with_countries");
    assert!(rows.len() == 3 && rows[0].contains("Zoé") && rows[0].ends_with("France"), "{rows:?}");

    let project = Project::new();
    project.write("a.csv", "k,v\n1,2\n").write("broken.csv", "k,v\n\"1,2\n");
    init(&project, &["."]);
    assert_eq!([run(&project, "results/data"), run(&project, "results/data")], [["1,2"]; 2]);
}

#[test]
fn files_without_a_header_are_recognised() {
    let project = Project::new();
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/orders_users/data");
    let text = init(&project, &[data.to_str().unwrap()]);
    has(&text, &["header = false", "left_on = \"orderinfo_2\"", "right_on = \"userinfo_1\""]);
    assert!(run(&project, "out/joined")[0].starts_with("order01,u001,u001,Amara"));
}

#[test]
fn odd_names_stay_text_and_what_cannot_be_joined_is_copied() {
    let project = Project::new();
    let header = "\"sel\"\"ect\n[x] id\"";
    project.write("2026 ${A}/1.csv", format!("{header},a\nAB,1\nAB,2\n"));
    project.write("订单/1.csv", format!("{header},b\nab,3\n")).write("other/1.csv", "x,y\nq,r\n");
    std::fs::create_dir(project.path("empty")).unwrap();
    init(&project, &["2026 ${A}", "订单", "other", "empty"]);
    assert_eq!(run(&project, "out/other"), ["q,r"]);
    project.once(&[]).exits(0);
    assert_eq!(project.status()["joins"]["joined"]["emitted"], 2);
    project.joinflow(&["init", "other", "absent"]).exits(2).says(&["absent"]);
}

#[test]
fn public_tables_are_joined_by_their_real_keys() {
    let Some(public) = std::env::var_os("JOINFLOW_PUBLIC_DATA") else { return };
    let shop = Path::new(&public).join("jaffle_shop");
    if shop.is_dir() {
        let text = init(&Project::new(), &[shop.to_str().unwrap()]);
        has(&text, &["left = \"raw_payments\"", "left_on = \"order_id\"", "left_on = \"user_id\""]);
    }
}

#[test]
fn what_join_saves_runs_under_watch_whatever_its_kind() {
    for flags in
        ["--kind=inner", "--kind=left", "--kind=full", "--match=asof --left-time=a --right-time=b"]
    {
        let project = Project::new();
        project.move_in("l/1.csv", "k,a\n1,2026-01-01\n").move_in("r/1.csv", "k,b\n1,2026-01-01\n");
        let line = format!("join l r --on k -o out.csv --save t.toml {flags}");
        project.joinflow(&Vec::from_iter(line.split(' '))).exits(0);
        let _watching = project.watch();
        project.deliver("l/2.csv", "k,a\r\n1,2026-01-01\r\n");
        assert_eq!(project.rows("out.csv").len(), 2, "{flags}");
    }
    let project = Project::new();
    project.write("a.csv", "k\n1\n");
    let saved =
        project.joinflow(&["join", "a.csv", "a.csv", "--on=k", "-o=o.parquet", "--save=t.toml"]);
    saved.exits(0).says(&["t.toml is ready for `run`", "write to a folder"]);
}
