//! JSON, Parquet and workbooks as input, and public files with known answers.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::reading::{copy, gzip, rejected, run, total};
use crate::support::{Project, files, rows};
use crate::writing::convert;

#[test]
fn json_numbers_keep_their_digits_as_keys() {
    let ids = ["18446744073709551617", "9007199254740992", "9007199254740993"];
    let project = Project::new();
    project.write("a.jsonl", ids.map(|id| format!("{{\"id\":{id}}}\n")).concat());
    project.write("b.csv", format!("id,n\n{}", ids.map(|id| format!("{id},1.50\n")).concat()));
    let outcome = project.joinflow(&["join", "a.jsonl", "b.csv", "--on", "id"]).exits(0);
    assert_eq!(rows(&outcome.stdout), ids.map(|id| format!("{id},1.50")));
}

#[test]
fn a_bad_line_of_json_lines_is_rejected_alone() {
    let (project, outcome) =
        total(&[("a.jsonl", b"{\"amt\":1}\n{\"amt\":\n[2]\n{\"amt\":\"4\"}")], &[]);
    assert_eq!(rows(&outcome.exits(3).stdout), ["2,5"]);
    assert_eq!(rejected(&project), [(2, "{\"amt\":".into()), (3, "[2]".into())]);
}

#[test]
fn a_key_that_first_appears_late_is_a_column() {
    let text = format!("{}{{\"late\":2}}\n", "{\"id\":1}\n".repeat(40_000));
    let outcome = copy("a.jsonl", text, "").exits(0);
    assert!(outcome.stdout.starts_with("id,late\n") && outcome.stdout.contains("\n,2\n"));
}

#[test]
fn expressions_reach_inside_json() {
    let text = br#"[{"user": {"id": 7}, "items": [{"sku": "a"}]}, {"items": []}]"#;
    let map = "[map.last]\ninput = 's'\nselect = ['user.id AS id', 'items[0].sku AS sku', 'items', '_line']";
    let outcome = run(&[("a.json", text)], "", map, &[]).1.exits(0);
    assert_eq!(rows(&outcome.stdout), [",,[],2", r#"7,a,"[{""sku"":""a""}]",1"#]);
}

#[test]
fn one_source_mixes_formats_and_a_key_matches_across_them() {
    let project = Project::new();
    let (text, types) = ("id,amt\n7,1\n", "types = { id = 'float', amt = 'integer' }");
    project.write("in/a.parquet", convert(text, types, "a.parquet", ""));
    project.write("in/b.xlsx", convert(text, types, "b.xlsx", ""));
    project.write("in/c.jsonl.gz", gzip("{\"AMT\":1,\"id\":7}")).write("in/d", "amt\tid\n1\t7\n");
    project.write("users.csv", "id,name\n7,Bo\n");
    let outcome = project.joinflow(&["join", "in", "users.csv", "--on", "id"]).exits(0);
    assert_eq!(rows(&outcome.stdout), ["7,1,Bo"; 4]);
}

#[test]
fn a_file_that_is_cut_short_gives_no_rows() {
    for name in ["a.parquet", "a.xlsx", "a.json"] {
        let whole = convert("id,amt\n1,10\n2,20\n", "", name, "");
        let outcome = copy(name, &whole[..whole.len() - 5], "").exits(1).says(&[name]);
        assert!(rows(&outcome.stdout).is_empty());
    }
}

/// `None` unless `JOINFLOW_PUBLIC_DATA` names the folder of public files.
fn public(folder: &str) -> Option<PathBuf> {
    std::env::var_os("JOINFLOW_PUBLIC_DATA").map(|root| Path::new(&root).join(folder))
}

/// The header and the sorted rows.
fn records(text: &str) -> (csv::StringRecord, Vec<Vec<String>>) {
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let cells =
        |record: csv::Result<csv::StringRecord>| record.unwrap().iter().map(Into::into).collect();
    let mut rows: Vec<_> = reader.records().map(cells).collect();
    rows.sort();
    (reader.headers().unwrap().clone(), rows)
}

#[test]
fn each_csv_spectrum_file_reads_as_its_json_twin() {
    let Some(folder) = public("csv-spectrum") else { return };
    let twins = files(&folder.join("json"));
    assert!(!twins.is_empty());
    for twin in twins {
        let csv = folder.join("csvs").join(twin.with_extension("csv").file_name().unwrap());
        let json = convert(&fs::read_to_string(&csv).unwrap(), "nulls = []", "a.json", "");
        let parse = |json: &[u8]| serde_json::from_slice::<Value>(json).unwrap();
        assert_eq!(parse(&json), parse(&fs::read(&twin).unwrap()), "{csv:?}");
    }
}

#[test]
fn each_parquet_testing_file_opens_and_agrees_with_its_csv() {
    let Some(folder) = public("parquet-testing") else { return };
    let mut compared = 0;
    for path in
        files(&folder).iter().filter(|path| path.extension().is_some_and(|it| it == "parquet"))
    {
        let (header, found) =
            records(&copy("a.parquet", fs::read(path).unwrap(), "").exits(0).stdout);
        assert!(!header.is_empty() && !found.is_empty(), "{path:?}");
        let expected = path.to_string_lossy().replace(".parquet", "_expect.csv");
        if let Ok(expected) = fs::read_to_string(expected) {
            assert!(found == records(&expected).1, "{path:?}");
            compared += 1;
        }
    }
    assert_eq!(compared, 4);
}

#[test]
fn json_batches_that_end_early_keep_their_escaped_values() {
    let long = format!("{{\"k0\":\"{}\"}}\n", "x".repeat(3 << 20));
    let sparse = (0..3000).map(|row| format!("{{\"k{}\":\"a\\u0062{row}\"}}\n", row % 1500));
    let text = long + &sparse.collect::<String>();
    let outcome = copy("a.jsonl", text, "").exits(0);
    let cells = outcome.stdout.lines().skip(2).map(|line| line.trim_matches(','));
    assert!(cells.eq((0..3000).map(|row| format!("ab{row}"))));
}

const WITH_AMT: (&str, &[u8]) = ("b.jsonl", b"{\"id\":1,\"amt\":10}\n{\"id\":2,\"amt\":20}\n");

#[test]
fn a_key_that_is_renamed_between_files_is_named() {
    for (name, text, key) in [
        ("c.jsonl", r#"{"id":3,"amount":5}"#, "`amount`"),
        ("a.jsonl", r#"{"amount":5,"extra":true,"id":3}"#, "`amount`"),
        ("c.json", r#"[{"id":3,"total":5},{"id":4,"total":"6"}]"#, "`total`"),
    ] {
        let (project, outcome) = total(&[WITH_AMT, (name, text.as_bytes())], &[]);
        outcome.exits(1).says(&[name, "`amt`", key, "`optional`"]);
        let checked = project.joinflow(&["check", "t.toml"]);
        assert!((checked.stderr + &checked.stdout).contains(key));
    }
}

#[test]
fn sparse_files_stay_ordinary() {
    for (text, expected) in [
        (r#"{"id":3}"#, "3,30"),
        (r#"{"id":3,"note":"late"}"#, "3,30"),
        (r#"{"id":3,"AMT":5}"#, "3,35"),
        (r#"{"id":3,"amt":null,"amount":5}"#, "3,30"),
        ("{\"id\":3,\"fee\":1}\n{\"id\":4}", "4,30"),
        (r#"{"id":3,"url":"/","status":200}"#, "3,30"),
    ] {
        let (_, outcome) = total(&[WITH_AMT, ("c.jsonl", text.as_bytes())], &[]);
        assert_eq!(rows(&outcome.exits(0).stdout), [expected], "{text}");
    }
    let together = br#"{"id":3,"amt":1,"qty":2}"#;
    let (_, outcome) =
        total(&[WITH_AMT, ("c.jsonl", together), ("d.jsonl", br#"{"id":4,"qty":2}"#)], &[]);
    assert_eq!(rows(&outcome.exits(0).stdout), ["4,31"]);
}

#[test]
fn the_advice_for_a_renamed_key_reads_both() {
    let sum = "[aggregate.last]\ninput = 's'\ngroup_by = []\nselect = 'sum(coalesce(amt, amount))'";
    let files = [WITH_AMT, ("c.jsonl", br#"{"id":3,"amount":5}"#)];
    let (_, outcome) = run(&files, "optional = ['amt', 'amount']", sum, &[]);
    assert_eq!(rows(&outcome.exits(0).stdout), ["35"]);
}

#[test]
fn watch_holds_the_renamed_file_across_restarts() {
    for is_among_the_first in [false, true] {
        let project = Project::new();
        project.write("in/b.jsonl", WITH_AMT.1).write(
            "t.toml",
            "source.s = { path = 'in', settle = '0s' }
             aggregate.a = { input = 's', select = 'sum(amt)' }
             sink.o = { input = 'a', path = 'o.csv' }",
        );
        if !is_among_the_first {
            project.once(&[]).exits(0);
        }
        project
            .write("in/c.jsonl", "{\"id\":3,\"amount\":5}\n")
            .write("in/d.jsonl", "{\"id\":4}\n");
        for _ in 0..2 {
            project.once(&[]);
            let status = project.status();
            assert_eq!(status["sources"]["s"]["held"].as_array().unwrap().len(), 1, "{status}");
        }
    }
}

#[test]
fn json_that_wraps_its_rows_is_named() {
    let rows_of =
        |text: &str, source, nodes| run(&[("a.json", text.as_bytes())], source, nodes, &[]).1;
    let list = r#"[{"id": 1, "amt": 10}, {"id": 2, "amt": 20}]"#;
    let wrapped = format!(r#"{{"data": {list}}}"#);
    for text in [
        wrapped.clone(),
        format!("{{\n \"page\": 1,\n \"orders\": {list}\n}}\n"),
        format!(r#"{{"answer": {{"orders": {list}}}}}"#),
        format!("{wrapped}\n{wrapped}\n"),
    ] {
        total(&[("a.json", text.as_bytes())], &[]).1.exits(1).says(&["a.json", "unnest("]);
    }
    rows_of(&wrapped, "", "").exits(1).says(&["unnest(data)", "`optional = [\"data\"]`"]);
    assert_eq!(rows(&rows_of(&wrapped, "optional = ['data']", "").exits(0).stdout).len(), 1);
    let map = "[map.last]\ninput = 's'\nselect = ['unnest(data).amt AS amt']";
    assert_eq!(rows(&rows_of(&wrapped, "", map).exits(0).stdout), ["10", "20"]);

    let order = format!(r#"{{"amt": 30, "items": {list}}}"#);
    assert_eq!(rows(&total(&[("a.json", order.as_bytes())], &[]).1.exits(0).stdout), ["1,30"]);
    assert_eq!(rows(&rows_of(&order, "", "").exits(0).stdout).len(), 1);
}
