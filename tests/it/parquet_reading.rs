//! Parquet as input: its types, its keys against text, and the row groups that are skipped.

use std::path::Path;

use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, SerializedFileReader};

use crate::support::parquet::{self as file, write};
use crate::support::{Outcome, Project, rows};

const WIDE_DECIMAL: &str = "fixed_len_byte_array(16) id (DECIMAL(38,10))";

/// Runs `nodes` over the source `s`, and prints the node `last`.
fn run(files: &[Vec<u8>], source: &str, nodes: &str) -> Outcome {
    let project = Project::new();
    for (number, bytes) in files.iter().enumerate() {
        project.write(&format!("in/{number}.parquet"), bytes);
    }
    let last = if nodes.is_empty() { "s" } else { "last" };
    let sink = format!("[sink.out]\ninput = '{last}'\npath = '-'");
    project.run(&format!("[source.s]\npath = 'in'\n{source}\n{nodes}\n{sink}"), &[])
}

#[test]
fn columns_have_their_types_without_a_setting() {
    let columns = "int32 n; int64 price (DECIMAL(12,2)); int32 day (DATE); float f; \
                   int64 at (TIMESTAMP(NANOS,false))";
    let bytes = write(columns, &[&["9|150|0|0.1|1000", "10|25|31|2|86400000000000", "||||"]]);
    let select = "['max(n)', 'sum(price)', 'max(day) + 1', 'min(f)', 'max(at)', 'count(n)']";
    let outcome = run(&[bytes], "", &format!("[aggregate.last]\ninput = 's'\nselect = {select}"));
    assert_eq!(rows(&outcome.exits(0).stdout), ["10,1.75,1970-02-02,0.1,1970-01-02 00:00:00,2"]);
}

#[test]
fn a_sources_settings_apply_to_typed_columns() {
    let columns = "int32 n; int32 day; int64 local (TIMESTAMP(MILLIS,false)); \
                   int64 utc (TIMESTAMP(MILLIS,true))";
    let bytes = write(columns, &[&["-1|20260131|0|0", "2|||"]]);
    let source = "nulls = ['-1']\ntimezone = 'Europe/Berlin'\ntypes = { day = 'date' }";
    assert_eq!(
        rows(&run(&[bytes], source, "").exits(0).stdout),
        [",2026-01-31,1969-12-31 23:00:00,1970-01-01 00:00:00", "2,,,"]
    );
}

#[test]
fn files_that_differ_give_the_type_that_holds_both() {
    let files = [
        write("int32 a; int32 b; int32 c (UNKNOWN)", &[&["1|1|"]]),
        write("int32 a (DECIMAL(5,2)); binary b (STRING); int64 c", &[&["250|x|3"]]),
    ];
    let map = "[map.last]\ninput = 's'\nselect = ['a', 'b', 'c']\nwhere = 'a < c OR c IS NULL'";
    assert_eq!(rows(&run(&files, "", map).exits(0).stdout), ["1,1,", "2.50,x,3"]);
}

/// Each is a column, a stored value, and the spellings that must match it.
const KEYS: [(&str, &str, &[&str]); 8] = [
    (WIDE_DECIMAL, "70000000000", &["7", "7.0"]),
    ("int32 id (DECIMAL(5,2))", "750", &["7.50", "7.5"]),
    ("int32 id", "7", &["7", " 7 ", "7.0"]),
    ("int64 id (INTEGER(64,false))", "-1", &["18446744073709551615"]),
    ("double id", "7", &["7", "7.0"]),
    ("float id", "0.1", &["0.1"]),
    ("int32 id (DATE)", "20484", &["2026-01-31", "2026/1/31"]),
    ("int64 id (TIMESTAMP(NANOS,true))", "0", &["1970-01-01 00:00:00", "1970-01-01T01:00+01:00"]),
];

#[test]
fn a_typed_key_matches_each_spelling_of_its_value_and_rejects_no_other() {
    for (column, stored, spellings) in KEYS {
        let project = Project::new();
        project
            .write("a.parquet", write(&format!("{column}; int32 n"), &[&[&format!("{stored}|1")]]));
        let lines: String = spellings.iter().map(|key| format!("{key},yes\n")).collect();
        project.write("b.csv", format!("id,matches\n{lines}guest,no\n8,no\n"));
        let join = |args: &[&str]| {
            let args = [&["join", "--on", "id", "--select", "matches,n"], args].concat();
            rows(&project.joinflow(&args).exits(0).stdout)
        };
        let expected = vec!["yes,1"; spellings.len()];
        assert_eq!(join(&["a.parquet", "b.csv"]), expected, "{column}");
        let with_unmatched = [&["no,", "no,"], &expected[..]].concat();
        assert_eq!(join(&["b.csv", "a.parquet", "--kind", "left"]), with_unmatched, "{column}");
    }
}

const JOIN: &str = "source.a = { path = 'a', settle = '0s' }
    source.b = { path = 'b', settle = '0s' }
    join.j = { left = 'a', right = 'b', on = 'id', match = 'all', select = ['name', 'n'] }
    aggregate.g = { input = 'j', group_by = 'name', select = 'max(n) AS n' }
    sink.out = { input = 'g', path = 'out.csv' }";

#[test]
fn in_watch_a_typed_key_matches_text_whichever_comes_first() {
    for (column, stored, spellings) in KEYS {
        let typed = write(&format!("{column}; int32 n"), &[&[&format!("{stored}|1")]]);
        let text = format!("id,name\n{},Bo\n", spellings[0]).into_bytes();
        let files = [("a/1.csv", &text), ("b/1.parquet", &typed)];
        for order in [[0, 1], [1, 0]] {
            let project = Project::new();
            project.write("t.toml", JOIN);
            for (name, bytes) in order.map(|index| files[index]) {
                project.write(name, bytes).once(&[]).exits(0);
            }
            project.write("a/2.csv", format!("id,name\n{},Al\n", spellings[0])).once(&[]).exits(0);
            assert_eq!(project.rows("out.csv"), ["Al,1", "Bo,1"], "{column} {order:?}");
        }
    }
}

#[test]
fn in_watch_each_spelling_of_a_key_matches_or_holds_the_first_typed_file() {
    for (column, stored, spellings) in KEYS {
        let typed = write(&format!("{column}; int32 n"), &[&[&format!("{stored}|1")]]);
        let (plain, other) = (spellings[0], spellings[spellings.len() - 1]);
        let project = Project::new();
        project.write("t.toml", JOIN).write("a/1.csv", format!("id,name\n{plain},Bo\nguest,Cy\n"));
        project.once(&[]).exits(0);
        project.write("b/1.parquet", &typed).once(&[]).exits(0);
        project.write("a/2.csv", format!("id,name\n{other},Al\n")).once(&[]).exits(0);
        assert_eq!(project.rows("out.csv"), ["Al,1", "Bo,1"], "{column}");
        if other == plain {
            continue;
        }
        let project = Project::new();
        project.write("t.toml", JOIN).write("a/1.csv", format!("id,name\n{other},Bo\n"));
        project.once(&[]).exits(0);
        let outcome = project.write("b/1.parquet", &typed).once(&[]);
        outcome.exits(3).says(&["1.parquet", other, "--rebuild", "`types`"]);
        project.once(&["--rebuild"]).exits(0);
        assert_eq!(project.rows("out.csv"), ["Bo,1"], "{column}");
    }
}

#[test]
fn a_key_with_nanoseconds_matches_only_its_own_instant() {
    let project = Project::new();
    project
        .write("a.parquet", write("int64 id (TIMESTAMP(NANOS,true)); int32 n", &[&["0|1", "1|2"]]));
    project.write("b.csv", "id,name\n1970-01-01T00:00Z,Al\n1970-01-01 00:00:00.000000001,Bo\n");
    let args = ["join", "a.parquet", "b.csv", "--on", "id", "--select", "name,n"];
    assert_eq!(rows(&project.joinflow(&args).exits(0).stdout), ["Al,1", "Bo,2"]);
}

#[test]
fn the_end_of_a_day_is_not_its_start() {
    let file = write("int32 t (TIME(MILLIS,false))", &[&["0", "86400000"]]);
    assert_eq!(rows(&run(&[file], "", "").exits(0).stdout), ["00:00:00", "24:00:00"]);
}

#[test]
fn decimal_bounds_that_their_writer_got_wrong_skip_no_row() {
    // Each case has a writer, its values, and the minimum that it recorded in place of the first.
    for (writer, values, wrong) in [
        ("parquet-cpp version 1.5.1-SNAPSHOT", ["127", "128", "256"], 128i128),
        ("another", ["-1", "0", "1"], 2),
    ] {
        let options = WriterProperties::builder().set_created_by(writer.into());
        let column = "fixed_len_byte_array(16) id (DECIMAL(38,0))";
        let mut bytes = file::write_with(column, &[&values], options);
        let right = values[0].parse::<i128>().unwrap().to_be_bytes();
        let at = bytes.windows(16).rposition(|window| window == right).unwrap();
        bytes[at..at + 16].copy_from_slice(&wrong.to_be_bytes());
        let outcome = run(&[bytes], &format!("where = 'id = {}'", values[0]), "").exits(0);
        assert_eq!(rows(&outcome.stdout), [values[0]], "{writer}");
    }
}

#[test]
fn in_watch_two_typed_keys_match_though_one_comes_later() {
    let project = Project::new();
    project.write("t.toml", JOIN);
    project.write("a/1.parquet", write("int32 id; binary name (STRING)", &[&["7|Bo"]]));
    project.once(&[]).exits(0);
    project.write("b/1.parquet", write(&format!("{WIDE_DECIMAL}; int32 n"), &[&["70000000000|1"]]));
    project.once(&[]).exits(0);
    assert_eq!(project.rows("out.csv"), ["Bo,1"]);
}

#[test]
fn watch_waits_for_the_types_of_columns_that_a_parquet_source_lists() {
    let project = Project::new();
    project.write(
        "t.toml",
        "source.s = { path = 'in/*.parquet', settle = '0s', columns = ['day'] }
         aggregate.g = { input = 's', select = 'max(day) AS day' }
         sink.out = { input = 'g', path = 'out.csv' }",
    );
    project.write("in/1.parquet", write("int32 day (DATE)", &[&["1", "0"]])).once(&[]).exits(0);
    assert_eq!(project.rows("out.csv"), ["1970-01-02"]);
}

#[test]
fn in_watch_later_files_are_read_as_the_first_ones_types_or_held() {
    let project = Project::new();
    project.write(
        "t.toml",
        "source.s = { path = 'in', settle = '0s' }
         aggregate.g = { input = 's', select = ['sum(n) AS n', 'max(day) AS day'] }
         sink.out = { input = 'g', path = 'out.csv' }",
    );
    project.write("in/.keep", "").once(&[]).exits(0);
    project.write("in/1.parquet", write("int32 n; int32 day (DATE)", &[&["1|0"]]));
    project.once(&[]).exits(0);
    project.write("in/2.parquet", write("double n; int32 day (DATE)", &[&["2|1"]]));
    project.write("in/3.csv", "n,day\n4,1970-01-03\n").once(&[]).exits(0);
    project
        .write("in/4.parquet", write("int32 n; int64 day (TIMESTAMP(MILLIS,true))", &[&["8|1"]]));
    project.once(&[]).exits(3).says(&["4.parquet", "`day`", "type date"]);
    assert_eq!(project.rows("out.csv"), ["7,1970-01-03"]);
}

#[test]
fn in_watch_text_that_the_first_files_type_would_change_is_rejected_until_a_rebuild() {
    let project = Project::new();
    project.write(
        "t.toml",
        "source.s = { path = 'in', settle = '0s' }
         aggregate.g = { input = 's', group_by = 'sku', select = 'sum(n) AS n' }
         sink.out = { input = 'g', path = 'out.csv' }",
    );
    project.write("in/1.parquet", write("int32 sku; int32 n", &[&["7|10"]])).once(&[]).exits(0);
    project.write("in/2.csv", "sku,n\n007,5\n7,2.50\n7,1\n0,0\n");
    project.once(&[]).exits(3).says(&["2 rows rejected", "leading zeros", "watch --rebuild"]);
    assert_eq!(project.rows("out.csv"), ["0,0", "7,11"]);
    project.once(&["--rebuild"]).exits(0);
    assert_eq!(project.rows("out.csv"), ["0,0", "007,5", "7,13.50"]);
}

/// The released binary wrote the sample, and stored its Parquet keys as text.
#[test]
fn a_format_1_state_goes_on_matching_the_keys_that_it_stored() {
    let project = Project::new();
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/format-1-parquet");
    crate::stored_state::copy_folder(&sample, &project.path(""));
    project.rename("parquet.toml", "t.toml").rename("parquet.state", "t.state");
    project.rename("later/orders.parquet", "in/orders/2.parquet");
    project.rename("later/users.parquet", "in/users/2.parquet").once(&[]).exits(0);
    // One order waited for its user, and the other finds a user who was stored.
    let joined = project.path("out/joined");
    assert_eq!(
        file::rows(&joined),
        [r#""1"|"Ada"|1.500000000"#, r#""2"|"Bo"|2.250000000"#, r#""3"|"Ada"|4.000000000"#]
    );
    assert_eq!(file::schema(&joined)[2], "FIXED_LEN_BYTE_ARRAY (16) amount (DECIMAL(38,9))");
    assert_eq!(project.rows("out/totals.csv"), ["7,7.00,5.50", "8,8.50,2.25"]);
    assert!(!joined.join(".joinflow/owner").exists());
}

/// Three row groups, of which only the one at `sound` can be decoded.
fn spoilt_but_for(sound: usize) -> Vec<u8> {
    let columns = "int32 n; int64 price (DECIMAL(12,2)); int32 day (DATE); double x; \
                   binary city (STRING); boolean ok; int32 u (INTEGER(32,false))";
    let mut bytes = write(
        columns,
        &[
            &["1|100|0|1|Bern|false|1", "2|200|1|2|Graz|false|2"],
            &["5|500|31|5|Oslo|true|-1", "6||32|6|Pune|false|3"],
            &["8|800|365|8|Rome|false|4", "9|900|366|NaN|Rome|false|"],
        ],
    );
    let reader = SerializedFileReader::new(bytes::Bytes::from(bytes.clone())).unwrap();
    for (_, group) in reader.metadata().row_groups().iter().enumerate().filter(|it| it.0 != sound) {
        for (start, len) in group.columns().iter().map(|chunk| chunk.byte_range()) {
            bytes[start as usize..][..len as usize].fill(0xff);
        }
    }
    bytes
}

#[test]
fn row_groups_that_a_where_rules_out_are_not_read() {
    for (condition, group, expected) in [
        ("n = 5", 1, "5"),
        ("2 >= n", 0, "1 2"),
        ("n BETWEEN 3 AND 5.5", 1, "5"),
        ("n IN (6, 7, 100)", 1, "6"),
        ("NOT (n < 9 OR n > 20) AND length(city) = 4", 2, "9"),
        ("price > 8.5", 2, "9"),
        ("price IS NULL", 1, "6"),
        ("day >= DATE '1971-01-01'", 2, "8 9"),
        ("day < TIMESTAMP '1970-01-01 12:00'", 0, "1"),
        ("x < 1.5", 0, "1"),
        ("x > 100", 2, "9"),
        ("city = 'Oslo' OR city = 'Pune'", 1, "5 6"),
        ("city <> 'Rome' AND n > 2", 1, "5 6"),
        ("ok", 1, "5"),
        ("u > 4000000000", 1, "5"),
    ] {
        let (filter, map) =
            (format!("where = \"{condition}\""), "[map.last]\ninput = 's'\nselect = 'n'");
        for (source, nodes) in [(&*filter, map.to_owned()), ("", format!("{map}\n{filter}"))] {
            let outcome = run(&[spoilt_but_for(group)], source, &nodes).exits(0);
            assert_eq!(rows(&outcome.stdout).join(" "), expected, "{condition}");
        }
    }
    run(&[spoilt_but_for(1)], "where = 'n = 5 OR n % 2 = 0'", "").exits(1).says(&["0.parquet"]);
}

#[test]
fn a_receipt_counts_the_rows_of_skipped_groups_as_filtered() {
    let project = Project::new();
    let topology = "source.s = { path = 'in', settle = '0s', where = 'n = 5' }
        sink.out = { input = 's', path = 'out.csv' }";
    project.write("t.toml", topology).write("in/a.parquet", spoilt_but_for(1)).once(&[]).exits(0);
    let receipt = &project.status()["files"][0];
    assert_eq!([&receipt["rows"], &receipt["filtered"]], [6, 5], "{receipt}");
}

#[test]
fn skipping_never_changes_the_rows_that_pass() {
    let mut rng = fastrand::Rng::with_seed(14);
    let cell = |rng: &mut fastrand::Rng, base: i32| match rng.u8(..5) {
        0 => String::new(),
        _ => (base + rng.i32(0..2)).to_string(),
    };
    let groups = Vec::from_iter((0..60).map(|group| {
        let bases = [(); 3].map(|()| rng.i32(-3..3));
        let row = |row| format!("{group}.{row}|{}", bases.map(|it| cell(&mut rng, it)).join("|"));
        Vec::from_iter((0..2).map(row))
    }));
    let groups = Vec::from_iter(groups.iter().map(|it| Vec::from_iter(it.iter().map(|it| &**it))));
    let groups = Vec::from_iter(groups.iter().map(Vec::as_slice));
    let project = Project::new();
    let columns = "binary id (STRING); int32 a; double b; binary c (STRING)";
    project.write("a.parquet", write(columns, &groups));
    let mut topology = String::new();
    for number in 0..80 {
        let condition = random_condition(&mut rng, 2);
        let nulls = ["", ", nulls = ['1']"][number % 2];
        // No statistics can be applied to the second form.
        for (form, text) in [("a", condition.clone()), ("b", format!("({condition}) IS TRUE"))] {
            topology += &format!(
                "source.{form}{number} = {{ path = 'a.parquet', where = \"{text}\"{nulls} }}
                 sink.{form}{number} = {{ input = '{form}{number}', path = '{form}{number}.csv' }}\n"
            );
        }
    }
    project.run(&topology, &[]).exits(0);
    for number in 0..80 {
        let [skipping, reading] =
            ["a", "b"].map(|form| project.rows(&format!("{form}{number}.csv")));
        assert_eq!(skipping, reading, "{}", topology.lines().nth(4 * number).unwrap());
    }
}

fn random_condition(rng: &mut fastrand::Rng, depth: u8) -> String {
    let (column, value) = (["a", "b"][rng.usize(..2)], rng.i32(-3..4));
    let symbol = ["=", "<>", "<", "<=", ">", ">="][rng.usize(..6)];
    let mut part = || random_condition(&mut rng.fork(), depth.saturating_sub(1));
    let (first, second) = if depth > 0 { (part(), part()) } else { Default::default() };
    match rng.u8(..if depth > 0 { 12 } else { 6 }) {
        0 => format!("{column} {symbol} {value}"),
        1 => format!("{value}.5 {symbol} {column}"),
        2 => format!("{column} IN ({value}, 2)"),
        3 => format!("{} IS NULL", ["a", "c"][rng.usize(..2)]),
        4 => format!("c = '{value}'"),
        5 => format!("c {symbol} {value}"),
        6 | 7 => format!("NOT ({first})"),
        8 | 9 => format!("({first}) AND ({second})"),
        _ => format!("({first}) OR ({second})"),
    }
}
