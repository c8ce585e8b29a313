//! `joinflow join`

use std::fs::File;

use crate::support::{Outcome, Project, finish, rows};

fn shop() -> Project {
    let project = Project::new();
    project.write("orders/a.csv", "id,user,name\n1,7,pen\n2,9,ink\n");
    project.write("orders/b.csv", "id,user,name\n3,7,cap\n");
    project.write("users.csv", "user,name\n7,Ada\n8,Bo\n7,Eve\n");
    project
}

/// `line` is split at spaces.
fn join(project: &Project, line: &str) -> Outcome {
    project.joinflow(&Vec::from_iter(["join"].into_iter().chain(line.split(' '))))
}

#[track_caller]
fn joined(project: &Project, line: &str) -> String {
    rows(&join(project, line).exits(0).stdout).join(" ")
}

#[test]
fn the_key_stands_once_and_other_shared_names_get_their_side() {
    let outcome = join(&shop(), "orders/b.csv users.csv --on USER --match latest").exits(0);
    assert_eq!(outcome.stdout, "id,user,b_name,users_name\n3,7,cap,Eve\n");
    outcome.says(&["1 row read from 1 file", "1 joined, 0 unmatched"]);
}

#[test]
fn each_kind_and_match_gives_its_rows() {
    let project = shop();
    for (flags, expected) in [
        ("--kind inner", "1,Ada 1,Eve 3,Ada 3,Eve"),
        ("--kind left --match latest", "1,Eve 2, 3,Eve"),
        ("--kind right --match once", ",Bo 1,Ada 3,Eve"),
        ("--kind full", ",Bo 1,Ada 1,Eve 2, 3,Ada 3,Eve"),
    ] {
        let line = format!("orders users.csv --on user --select id,users.name {flags}");
        assert_eq!(joined(&project, &line), expected, "{flags}");
    }
    assert_eq!(joined(&project, "orders/*.csv users.csv --on user --kind semi"), "1,7,pen 3,7,cap");
    assert_eq!(joined(&project, "orders/ users.csv --on user --kind anti"), "2,9,ink");
}

#[test]
fn keys_may_differ_in_name_and_be_expressions() {
    let project = shop();
    project.write("items.csv", "Item Name,buyer,price\nPEN,7,1.50\nCAP,8,9\n");
    let keys = ["--on", "upper(name)=Item Name", "--on", "user = buyer"];
    let select = ["--select", "id, round(price * 3, 1) AS due", "--select", "Item Name"];
    let outcome =
        project.joinflow(&[&["join", "orders", "items.csv"][..], &keys, &select].concat());
    assert_eq!(outcome.exits(0).stdout, "id,due,Item Name\n1,4.5,PEN\n");
}

#[test]
fn asof_takes_times_or_numbers_and_a_tolerance() {
    let project = Project::new();
    project.write("trades.csv", "k,at,n\nx,2026-01-01 10:04,9\nx,2026-01-01T12:00:00+01:00,30\n");
    project
        .write("quotes.csv", "k,since,m,q\nx,2026-01-01 10:05,10,new\nx,2026-01-01 10:00,8,old\n");
    let start = "trades.csv quotes.csv --on k --match asof --select n,q";
    for (flags, expected) in [
        ("--left-time at --right-time since", "30,new 9,old"),
        ("--left-time at --right-time since --tolerance 4m", "9,old"),
        ("--left-time n --right-time m --tolerance 1.5 --kind left", "30, 9,old"),
    ] {
        assert_eq!(joined(&project, &format!("{start} {flags}")), expected, "{flags}");
    }
    join(&project, start).exits(2).says(&["--left-time", "--right-time"]);
    join(&project, "trades.csv quotes.csv --on k --tolerance 1m").exits(2).says(&["asof"]);
}

#[test]
fn columns_without_a_header_are_numbered() {
    let project = Project::new();
    project.write("a.txt", b"1:7\n2:8\n").write("b.txt", b"7:\xD6\xD0\n");
    let line = "a.txt b.txt --no-header --delimiter : --encoding gbk --on 2=1 --select a.1,b.2";
    assert_eq!(joined(&project, line), "1,中");
}

#[test]
fn either_side_may_be_standard_input() {
    let project = shop();
    for sides in [["-", "users.csv"], ["users.csv", "-"]] {
        let mut command =
            project.command(&["join", sides[0], sides[1], "--on=user", "--select=id"]);
        command.stdin(File::open(project.path("orders/b.csv")).unwrap());
        assert_eq!(finish(&mut command).exits(0).stdout, "id\n3\n3\n");
    }
    join(&project, "- - --on user").exits(2).says(&["only one side"]);
}

#[test]
fn a_side_may_be_a_pipe() {
    let project = shop();
    let (reader, mut writer) = std::io::pipe().unwrap();
    std::io::Write::write_all(&mut writer, b"user,n\n8,1\n").unwrap();
    drop(writer);
    let mut command = project.command(&["join", "/dev/stdin", "users.csv", "--on", "user"]);
    assert_eq!(finish(command.stdin(reader)).exits(0).stdout, "user,n,name\n8,1,Bo\n");
}

#[test]
fn files_named_left_and_right_keep_their_names() {
    let project = Project::new();
    project.write("left.csv", "k,v\n1,L\n").write("right.csv", "k,v\n1,R\n");
    assert_eq!(joined(&project, "right.csv left.csv --on k --select left.v,right.v"), "L,R");
    assert_eq!(joined(&project, "left.csv left.csv --on k --select left.v,right_v"), "L,L");
}

#[test]
fn what_is_saved_runs_from_another_folder() {
    let project = shop();
    let line = "orders/*.csv users.csv --on user --match latest -o out/all.tsv --save jobs/t.toml";
    assert_eq!(join(&project, line).exits(0).stdout, "");
    let written = project.rows("out/all.tsv");
    assert_eq!(written, ["1\t7\tpen\tEve", "3\t7\tcap\tEve"]);
    std::fs::remove_file(project.path("out/all.tsv")).unwrap();
    project.joinflow(&["run", "jobs/t.toml"]).exits(0);
    assert_eq!(project.rows("out/all.tsv"), written);
    project.joinflow(&["check", "jobs/t.toml", "--watch"]).exits(0);
}

#[test]
fn an_input_is_never_overwritten() {
    let project = shop();
    let before = project.read("users.csv");
    for flag in ["-o", "--save"] {
        join(&project, &format!("orders users.csv --on user {flag} users.csv")).exits(2);
        assert_eq!(project.read("users.csv"), before);
    }
}

#[test]
fn a_saved_topology_is_not_replaced_by_another() {
    let project = shop();
    let save = |more| join(&project, &format!("orders users.csv --on user --save t.toml{more}"));
    save("").exits(0);
    let saved = project.read("t.toml");
    save("").exits(0);
    save(" --kind left").exits(2).says(&["would overwrite t.toml"]);
    assert_eq!(project.read("t.toml"), saved);
}

#[test]
fn mistakes_are_named() {
    let project = shop();
    join(&project, "orders users.csv --on usr").exits(2).says(&["did you mean `user`?"]);
    join(&project, "orders users.csv --on 1").exits(2).says(&["no column `1`"]);
    project.write("events.jsonl", r#"{"user": 7}"#);
    join(&project, "events.jsonl users.csv --on buyer=user")
        .exits(0)
        .says(&["`buyer` was not found"]);
    join(&project, "orders user.csv --on user").exits(1).says(&["user.csv does not exist"]);
    join(&project, "orders/*.tsv users.csv --on user").exits(1).says(&["no file matches"]);
    let outcome = join(&project, "orders users.csv --on user --select name").exits(2);
    outcome.says(&["`orders_name`", "`users_name`"]);
    project.write("orders/c.csv", "id,user,name\n4\n");
    join(&project, "orders users.csv --on user").exits(3).says(&["orders/c.csv, line 2"]);
}

#[test]
fn each_key_that_a_message_names_has_a_flag() {
    let project = Project::new();
    project.write("a.txt", "p;amount;day;note\nA;1,234;01/02/2026;x\n").write("b.csv", "p\nA\n");
    let join = |flags: &[&str]| {
        let select = "amount + 1 AS x, month(day) AS m";
        project.joinflow(
            &[&["join", "a.txt", "b.csv", "--on", "p", "--select", select], flags].concat(),
        )
    };
    let (mark, types) = (["--decimal-mark", "a=,"], ["--types", "a.day=date %d/%m/%Y"]);
    assert!(join(&types).stderr.contains("decimal_mark"));
    assert!(join(&mark).stderr.contains("types"));
    let others = ["--format", "a=csv", "--columns", "a=p,amount,day", "--timezone", "Asia/Tokyo"];
    assert_eq!(join(&[&mark[..], &types, &others].concat()).exits(0).stdout, "x,m\n2.234,2\n");
    join(&["--types", "day"]).exits(2).says(&["amount=decimal"]);
}
