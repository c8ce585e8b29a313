//! Delimited text as people save it, and the files that must be refused.

use std::io::Write;

use crate::support::{Outcome, Project, rows};

const HEADER: &str = "id,amt\n";

/// Runs `files` from a source with the keys in `source`, through `nodes`, to standard output.
/// The last node is called `last`.
pub fn run(
    files: &[(&str, &[u8])],
    source: &str,
    nodes: &str,
    flags: &[&str],
) -> (Project, Outcome) {
    let project = Project::new();
    for (name, content) in files {
        project.write(&format!("in/{name}"), content);
    }
    let input = if nodes.is_empty() { "s" } else { "last" };
    let sink = format!("[sink.out]\ninput = '{input}'\npath = '-'");
    project.write("t.toml", format!("[source.s]\npath = 'in'\n{source}\n{nodes}\n{sink}"));
    let outcome = project.joinflow(&[&["run", "t.toml"], flags].concat());
    (project, outcome)
}

pub fn copy(name: &str, content: impl AsRef<[u8]>, source: &str) -> Outcome {
    run(&[(name, content.as_ref())], source, "", &[]).1
}

/// Counts the rows and sums `amt`.
pub fn total(files: &[(&str, &[u8])], flags: &[&str]) -> (Project, Outcome) {
    let aggregate = "[aggregate.last]\ninput = 's'\ngroup_by = []\nselect = ['count(*) AS n', 'sum(amt) AS amt']";
    run(files, "", aggregate, flags)
}

pub fn gzip(text: &str) -> Vec<u8> {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(text.as_bytes()).unwrap();
    packed.finish().unwrap()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

const CLEAN: &str = "id,name,amt,day,at,paid
007,Zoë,1234.50,2026-01-31,2026-01-31 14:30:00,true
8,\"36\"\" LCD\",-0.75,2026-02-01,2026-02-01 09:05:00,false
";
const TYPED: &str = "columns = ['id', 'name', 'amt', 'day', 'at', 'paid']
types = { amt = 'decimal', day = 'date', at = 'timestamp', paid = 'boolean' }";

#[track_caller]
fn reads_as_clean(form: &str, content: impl AsRef<[u8]>, more: &str) {
    let outcome = copy("a.csv", content, &format!("{TYPED}\n{more}"));
    assert_eq!(
        (outcome.code, outcome.stdout.as_str()),
        (Some(0), CLEAN),
        "{form}: {}",
        outcome.stderr
    );
}

fn edited(edits: &[(&str, &str)]) -> String {
    edits.iter().fold(CLEAN.to_owned(), |text, (old, new)| text.replace(old, new))
}

#[test]
fn each_layout_reads_as_the_clean_file() {
    let reversed = |line: &str| line.rsplit(',').collect::<Vec<_>>().join(",") + "\n";
    for (form, text) in [
        ("clean", CLEAN.to_owned()),
        ("tabs", edited(&[(",", "\t")])),
        ("semicolons", edited(&[(",", ";")])),
        ("bars", edited(&[(",", "|")])),
        ("sep line", format!("sep=^\r\n{}", edited(&[(",", "^")]))),
        ("CRLF", edited(&[("\n", "\r\n")])),
        ("CR", edited(&[("\n", "\r")])),
        ("no last line end", CLEAN.trim_end().to_owned()),
        ("title", format!("Sales, January\n\n{CLEAN}")),
        ("padded title", format!("Sales,,,,,\n,,,,,\n{CLEAN}")),
        ("empty rows", edited(&[("\n", "\n\n,,,,,\n  \n")])),
        ("trailing delimiter", edited(&[("\n", ",\n")])),
        ("trailing delimiter on rows", edited(&[("e\n", "e,\n")])),
        ("spaces", edited(&[(",", ", ")])),
        ("capitals", edited(&[("id,name", " ID ,Name")])),
        ("order", CLEAN.lines().map(reversed).collect()),
        ("repeated and empty names", edited(&[("paid\n", "paid,id,\n"), ("e\n", "e,x,y\n")])),
        ("stray quote", edited(&[("\"36\"\" LCD\"", "36\" LCD")])),
    ] {
        reads_as_clean(form, text, "");
    }
    reads_as_clean("skip", format!("a,b,c,d,e,\"f\n{CLEAN}"), "skip = 1");
    let body = CLEAN.split_once('\n').unwrap().1;
    reads_as_clean("no header", body, "header = false");
    let spaced = body.replace(',', ", ").replace(", \"", ",\"");
    reads_as_clean("no header, and spaces but for before quotes", spaced, "header = false");
}

#[test]
fn a_column_may_come_and_go_only_as_the_topology_allows() {
    let files: [(&str, &[u8]); 2] = [("a.csv", b"id,amt\n1,10\n"), ("b.csv", b"note,id\nx,2\n")];
    let outcome = run(&files, "", "", &[]).1.exits(0);
    assert!(outcome.stdout.starts_with("id,amt,note\n"));
    assert_eq!(rows(&outcome.stdout), ["1,10,", "2,,x"]);
    total(&files, &[]).1.exits(1).says(&["b.csv", "`amt`", "`optional`"]);
    let fixed = run(&files, "columns = ['id', 'amt']\noptional = ['amt']", "", &[]).1.exits(0);
    assert_eq!(rows(&fixed.stdout), ["1,10", "2,"]);
}

#[test]
fn each_spelling_of_values_reads_as_the_clean_file() {
    for edits in [
        &[("1234.50", "\"1,234.50\"")][..],
        &[(",", ";"), (".", ",")],
        &[(",", ";"), (".", ","), ("1234", "1.234")],
        &[(",", "\t"), (".", ","), ("1234", "1\u{a0}234")],
        &[("1234.50", "\"1234,50\""), ("-0.75", "\"-0,75\"")],
        &[("2026-01-31", "31/01/2026"), ("2026-02-01", "01/02/2026")],
        &[("2026-01-31", "1/31/2026"), ("2026-02-01", "2/1/2026"), ("14:30:00", "2:30 PM")],
        &[("2026-01-31", "31.01.2026"), ("2026-02-01", "1 Feb 2026")],
        &[(" 14:30:00", "T15:30:00+01:00"), ("true", "YES"), ("false", "0")],
    ] {
        reads_as_clean(&format!("{edits:?}"), edited(edits), "");
    }
}

#[test]
fn each_encoding_and_archive_reads_as_the_clean_file() {
    reads_as_clean("UTF-8 mark", format!("\u{feff}{CLEAN}"), "");
    reads_as_clean("UTF-16LE", utf16(CLEAN, u16::to_le_bytes), "");
    reads_as_clean("UTF-16BE", utf16(CLEAN, u16::to_be_bytes), "encoding = 'gbk'");
    reads_as_clean("1252", encoding_rs::WINDOWS_1252.encode(CLEAN).0, "encoding = 'windows-1252'");
    reads_as_clean("gzip", gzip(CLEAN), "");
    reads_as_clean("zstd", zstd::encode_all(CLEAN.as_bytes(), 1).unwrap(), "");
}

#[test]
fn a_file_with_two_readings_names_the_setting_that_settles_it() {
    let (text, types) = ("id;amt\n1;1,234\n", "types = { amt = 'decimal' }");
    copy("a.csv", text, types).exits(1).says(&["a.csv", "line 2", "1,234", "decimal_mark"]);
    assert_eq!(
        rows(&copy("a.csv", text, &format!("{types}\ndecimal_mark = ','")).stdout),
        ["1,1.234"]
    );
    assert_eq!(
        rows(&copy("a.csv", text, &format!("{types}\ndecimal_mark = '.'")).stdout),
        ["1,1234"]
    );

    let text = "day\n01/02/2026\n";
    copy("a.csv", text, "types = { day = 'date' }").exits(1).says(&["line 2", "date %d/%m/%Y"]);
    assert_eq!(
        rows(&copy("a.csv", text, "types = { day = 'date %d/%m/%Y' }").stdout),
        ["2026-02-01"]
    );
}

#[test]
fn a_cell_far_down_settles_the_decimal_mark_of_a_sum() {
    let text = format!("id;amt\n1;1.000\n{}3;0,5\n", "2;0\n".repeat(20_000));
    assert_eq!(
        rows(&total(&[("a.csv", text.as_bytes())], &[]).1.exits(0).stdout),
        ["20002,1000.5"]
    );
}

#[test]
fn nulls_are_the_empty_cell_and_what_the_source_lists() {
    let select = "[map.last]\ninput = 's'\nselect = ['a IS NULL AS a', 'b IS NULL AS b']";
    let nulls =
        |source| rows(&run(&[("a.csv", b"a,b\n,NA\n")], source, select, &[]).1.exits(0).stdout);
    assert_eq!(nulls(""), ["true,false"]);
    assert_eq!(nulls("nulls = ['NA']"), ["true,true"]);
    assert_eq!(nulls("nulls = []"), ["false,false"]);
}

#[test]
fn each_file_is_matched_by_name_after_its_byte_order_mark() {
    let files = [
        ("a.csv", "id,amt\n1,10\n"),
        ("b.csv", "\u{feff}\"id\",\"amt\"\n2,20\n"),
        ("c.csv", "AMT,Id\n30,3\n"),
    ];
    let outcome = run(&files.map(|(name, text)| (name, text.as_bytes())), "", "", &[]).1.exits(0);
    assert!(outcome.stdout.starts_with(HEADER));
    assert_eq!(rows(&outcome.stdout), ["1,10", "2,20", "3,30"]);
}

#[test]
fn a_line_feed_byte_inside_a_utf16_character_ends_no_line() {
    let outcome = copy("a.csv", utf16("id,amt\n上,1\n", u16::to_le_bytes), "").exits(0);
    assert_eq!(rows(&outcome.stdout), ["上,1"]);
}

#[test]
fn another_encoding_must_be_named() {
    let text = b"id,amt\n1,\xD6\xD0\n";
    assert_eq!(rows(&copy("a.csv", text, "encoding = 'gbk'").exits(0).stdout), ["1,中"]);
    copy("a.csv", text, "").exits(1).says(&["a.csv", "line 2", "`encoding`"]);
    copy("a.csv", b"id,amt\n1,2\n3,\0\n", "").exits(1).says(&["line 3", "NUL"]);
}

#[test]
fn line_ends_inside_quotes_survive_any_piece_size_and_worker_count() {
    let text = format!("{HEADER}{}", "\"one\n2,2\nthree\",1\n".repeat(100_000));
    for (workers, piece) in [("1", "16MiB"), ("3", "16MiB"), ("8", "4099B")] {
        let flags = ["--workers", workers, "--max-record", piece];
        let outcome = total(&[("a.csv", text.as_bytes())], &flags).1.exits(0);
        assert_eq!(rows(&outcome.stdout), ["100000,100000"]);
    }
}

/// The line and text of each rejected row.
pub fn rejected(project: &Project) -> Vec<(u64, String)> {
    let files = crate::support::files(&project.path("t.rejects"));
    let text: String = files.iter().map(|file| std::fs::read_to_string(file).unwrap()).collect();
    let entries = text.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    entries
        .map(|it| (it["line"].as_u64().unwrap(), it["raw"].as_str().unwrap().to_owned()))
        .collect()
}

#[test]
fn a_row_with_the_wrong_number_of_fields_is_rejected_alone() {
    let (project, outcome) = total(&[("a.csv", b"id,amt\n1,10,x\n2\n3,30\n")], &[]);
    assert_eq!(rows(&outcome.exits(3).stdout), ["1,30"]);
    assert_eq!(rejected(&project), [(2, "1,10,x".into()), (3, "2".into())]);
}

#[test]
fn a_quote_that_never_closes_names_its_line() {
    let outcome =
        copy("a.csv", "id,amt\n1,10\n2,\"20\n3,30\n", "").exits(1).says(&["line 3", "quote"]);
    assert!(rows(&outcome.stdout).is_empty());
}

#[test]
fn an_archive_is_read_whole_or_not_at_all() {
    let members = [gzip("id,amt\n1,10\n"), gzip("2,20\n")].concat();
    assert_eq!(rows(&copy("a.csv.gz", &members, "").exits(0).stdout), ["1,10", "2,20"]);
    let outcome = copy("a.csv.gz", &members[..members.len() - 3], "").exits(1).says(&["cut short"]);
    assert!(rows(&outcome.stdout).is_empty());
}

#[test]
fn a_file_without_rows_leaves_a_left_join_its_left_rows() {
    for (right, expected) in [("id,name\n", "id,amt,name\n1,10,\n"), ("", "id,amt\n1,10\n")] {
        let project = Project::new();
        project.write("a.csv", "id,amt\n1,10\n").write("b.csv", right);
        let outcome = project.joinflow(&["join", "a.csv", "b.csv", "--on", "id", "--kind", "left"]);
        assert_eq!(outcome.exits(0).stdout, expected);
    }
}

#[test]
fn an_empty_cell_alone_on_its_line_is_a_row() {
    assert_eq!(copy("a.csv", "id\n\"\"\n\n1\n", "").exits(0).stdout, "id\n\"\"\n1\n");
}

#[test]
fn each_limit_names_its_flag_and_can_be_raised() {
    let long = format!("{HEADER}1,{}\n", "9".repeat(2000));
    let deep = format!("{{\"a\":{}{}}}", "[".repeat(200), "]".repeat(200));
    for (name, text, flag, low, high) in [
        ("a.csv", long.as_str(), "--max-record", "1KiB", "2KiB"),
        ("a.csv", "a,b,c\n1,2,3\n", "--max-columns", "2", "3"),
        ("a.jsonl", "{\"a\":1}\n{\"b\":1,\"c\":1}", "--max-columns", "2", "3"),
        ("a.jsonl", &deep, "--max-nesting", "200", "201"),
    ] {
        run(&[(name, text.as_bytes())], "", "", &[flag, low]).1.exits(1).says(&[name, flag]);
        run(&[(name, text.as_bytes())], "", "", &[flag, high]).1.exits(0);
    }
}

#[test]
fn an_archive_of_one_endless_line_is_refused_without_being_unpacked() {
    let megabyte = zstd::encode_all(&[b'x'; 1 << 20][..], 1).unwrap();
    let outcome =
        run(&[("a.csv.zst", &megabyte.repeat(50_000))], "", "", &["--max-record", "1MiB"]).1;
    outcome.exits(1).says(&["line 1", "--max-record"]);
}
