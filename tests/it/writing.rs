//! What each output format makes of the same rows.

use std::fs;

use crate::reading::copy;
use crate::support::{Outcome, Project, files, rows};

fn write(text: &str, source: &str, path: &str, sink: &str) -> (Project, Outcome) {
    let project = Project::new();
    let topology = format!(
        "[source.s]\npath = 'in.csv'\n{source}\n[sink.out]\ninput = 's'\npath = 'out/{path}'\n{sink}"
    );
    let outcome =
        project.write("in.csv", text).write("t.toml", topology).joinflow(&["run", "t.toml"]);
    (project, outcome)
}

/// The file that a sink at `name` makes of some CSV.
pub fn convert(text: &str, source: &str, name: &str, sink: &str) -> Vec<u8> {
    let (project, outcome) = write(text, source, name, sink);
    outcome.exits(0);
    fs::read(project.path("out").join(name)).unwrap()
}

const ROWS: &str = "id,note,n,ratio,ok,day,at
007,\"é, \"\"q\"\"\ttab\\\",-3,0.5,true,2026-01-31,2026-01-31 14:30:00
=1+1,,,,,,
";
const TYPES: &str =
    "types = { n = 'integer', ratio = 'float', ok = 'boolean', day = 'date', at = 'timestamp' }";

#[test]
fn every_format_reads_back_as_it_was_written() {
    let many = format!("{ROWS}{}", ROWS.split_once('\n').unwrap().1.repeat(3000));
    for name in [
        "a.csv",
        "a.tsv.gz",
        "a.csv.zst",
        "a.jsonl",
        "a.jsonl.zst",
        "a.json.gz",
        "a.parquet",
        "a.xlsx",
    ] {
        let back = copy(name, convert(&many, TYPES, name, ""), "").exits(0).stdout;
        assert_eq!(back.lines().next(), many.lines().next(), "{name}");
        assert!(rows(&back) == rows(&many), "{name}");
    }
}

#[test]
fn an_empty_result_is_a_valid_file() {
    for name in ["a.csv", "a.csv.gz", "a.parquet", "a.xlsx"] {
        let back = copy(name, convert("id,amt\n", "", name, ""), "").exits(0);
        assert_eq!(back.stdout, "id,amt\n", "{name}");
    }
    assert_eq!(convert("id\n", "", "a.json", "").trim_ascii(), b"[\n\n]");
}

#[test]
fn parts_are_named_for_their_format_and_compression() {
    for (sink, ending) in [
        ("compression = 'gzip'", ".csv.gz"),
        ("format = 'jsonl'\ncompression = 'zstd'", ".jsonl.zst"),
        ("format = 'parquet'\ncompression = 'zstd'", ".parquet"),
        ("format = 'parquet'\ncompression = 'gzip'", ".parquet"),
        ("format = 'parquet'\ncompression = 'none'", ".parquet"),
    ] {
        let (project, outcome) = write(ROWS, TYPES, "parts", sink);
        outcome.exits(0);
        let [part] = &files(&project.path("out/parts"))[..] else { panic!("{sink}: not one part") };
        assert!(part.to_string_lossy().ends_with(ending), "{part:?}");
        assert_eq!(copy(&format!("a{ending}"), fs::read(part).unwrap(), "").stdout, ROWS);
    }
}

#[test]
fn json_quotes_text_and_times_only() {
    let json = String::from_utf8(convert(ROWS, TYPES, "a.jsonl", "")).unwrap();
    let expected = r#"{"id":"007","note":"é, \"q\"\ttab\\","n":-3,"ratio":0.5,"ok":true,"day":"2026-01-31","at":"2026-01-31 14:30:00"}
{"id":"=1+1","note":null,"n":null,"ratio":null,"ok":null,"day":null,"at":null}
"#;
    assert_eq!(json, expected);
}

#[test]
fn csv_for_excel_has_a_mark_and_no_formulas() {
    let bytes = convert("a,@b\n=1+1,-5\n+x,\"-2,5\"\n", "", "a.csv", "excel = true");
    assert_eq!(String::from_utf8(bytes).unwrap(), "\u{feff}a,'@b\n'=1+1,-5\n'+x,\"-2,5\"\n");
}

#[test]
fn any_delimiter_is_quoted_where_a_cell_holds_it() {
    let bytes = convert(
        "day,x\n2026-01-31,a\n",
        "types = { day = 'date' }",
        "a.csv",
        "delimiter = '-'\nheader = false",
    );
    assert_eq!(bytes, b"\"2026-01-31\"-a\n");
}

#[test]
fn what_a_format_cannot_hold_is_an_error_and_leaves_no_file() {
    let long = format!("note\n{}\n", "x".repeat(40_000));
    let (project, outcome) = write(&long, "", "a.xlsx", "");
    outcome.exits(1).says(&["column `note`"]);
    assert!(files(&project.path("out")).is_empty());
}
