//! Parquet as output: the types that are written, one schema for all parts, and statistics.

use parquet::basic::ColumnOrder;
use parquet::file::reader::FileReader;

use crate::support::parquet::{open, rows, schema, write};
use crate::support::watch::until;
use crate::support::{Project, files, table};

const COPY: &str = "source.s.path = 'in.parquet'\nsink.out = { input = 's', path = 'out.parquet' }";

/// Each is a column as the library prints it, and its least and its greatest value.
const EVERY_TYPE: [(&str, &str, &str); 21] = [
    ("BOOLEAN ok", "false", "true"),
    ("INT32 i8 (INTEGER(8,true))", "-128", "127"),
    ("INT32 u16 (INTEGER(16,false))", "0", "65535"),
    ("INT32 i32", "-5", "7"),
    ("INT32 u32 (INTEGER(32,false))", "1", "-1"),
    ("INT64 i64", "-9223372036854775808", "9223372036854775807"),
    ("INT64 u64 (INTEGER(64,false))", "1", "-1"),
    ("FLOAT f", "-0.1", "3.4e38"),
    ("DOUBLE d", "-inf", "0.30000000000000004"),
    ("INT32 small (DECIMAL(5,2))", "-99999", "150"),
    ("INT64 price (DECIMAL(12,2))", "-1", "999999999999"),
    (
        "FIXED_LEN_BYTE_ARRAY (16) big (DECIMAL(38,10))",
        "-1",
        "99999999999999999999999999999999999999",
    ),
    ("INT32 day (DATE)", "-1", "20484"),
    ("INT64 millis (TIMESTAMP(MILLIS,true))", "-1", "1"),
    ("INT64 local (TIMESTAMP(MICROS,false))", "-1", "1"),
    ("INT64 whole (TIMESTAMP(NANOS,false))", "-1000", "1000"),
    ("INT64 fine (TIMESTAMP(NANOS,true))", "-1", "1769817600123456789"),
    ("INT64 clock (TIME(MICROS,false))", "1", "86399999999"),
    ("FIXED_LEN_BYTE_ARRAY (16) key (UUID)", "1", "-1"),
    ("BYTE_ARRAY blob", r"\xFF\x5C", "a!b"),
    ("BYTE_ARRAY name (STRING)", "007", "é"),
];

fn with_every_type() -> Project {
    let columns = EVERY_TYPE.map(|it| it.0).join(";");
    let [least, most] =
        [EVERY_TYPE.map(|it| it.1), EVERY_TYPE.map(|it| it.2)].map(|it| it.join("|"));
    let project = Project::new();
    project.write("in.parquet", write(&columns, &[&[&most, &"|".repeat(20), &least]]));
    project
}

#[test]
fn parquet_in_and_out_keeps_types_values_and_statistics() {
    let project = with_every_type();
    project.run(COPY, &[]).exits(0);
    let [input, output] = ["in.parquet", "out.parquet"].map(|name| project.path(name));
    assert_eq!(schema(&output), EVERY_TYPE.map(|it| it.0));
    assert_eq!(rows(&output), rows(&input));
    let [theirs, ours] = [input, output].map(|path| open(&path).metadata().row_group(0).clone());
    for (theirs, ours) in theirs.columns().iter().zip(ours.columns()) {
        let [expected, found] = [theirs, ours].map(|chunk| {
            let it = chunk.statistics().unwrap();
            (it.min_bytes_opt().unwrap(), it.max_bytes_opt().unwrap(), it.null_count_opt())
        });
        assert_eq!(found, expected, "{}", ours.column_path());
    }
}

#[test]
fn the_join_command_keeps_types() {
    let project = with_every_type();
    project.write("b.csv", "i32,note\n7,x\n");
    project.joinflow(&["join", "in.parquet", "b.csv", "--on", "i32", "-o", "o.parquet"]).exits(0);
    assert_eq!(schema(&project.path("o.parquet"))[..21], EVERY_TYPE.map(|it| it.0));
}

#[test]
fn float_columns_have_the_order_that_older_readers_know() {
    let project = Project::new();
    project.write("in.parquet", write("double x; float y", &[&["NaN|0", "1|0"]]));
    project.run(COPY, &[]).exits(0);
    let metadata = open(&project.path("out.parquet")).metadata().clone();
    let orders = metadata.file_metadata().column_orders().unwrap();
    assert!(orders.iter().all(|order| matches!(order, ColumnOrder::TYPE_DEFINED_ORDER(_))));
    let [x, y] = [0, 1].map(|column| metadata.row_group(0).column(column).statistics().unwrap());
    assert_eq!((x.max_bytes_opt(), x.nan_count_opt()), (None, Some(1)));
    assert_eq!(y.min_bytes_opt().unwrap(), (-0f32).to_le_bytes());
}

#[test]
fn a_decimals_scale_follows_from_the_plan() {
    let project = Project::new();
    project.write("in.parquet", write("int64 p (DECIMAL(12,2)); int32 q", &[&["150|3"]]));
    let cases = [
        ("sum(p)", "38,2", "1.50"),
        ("max(p)", "12,2", "1.50"),
        ("any_value(p * q)", "22,2", "4.50"),
        ("sum(p * (1 - 0.125))", "38,5", "1.31250"),
        ("coalesce(min(p), 0)", "12,2", "1.50"),
        ("min(CASE WHEN q > 0 THEN p + 0.001 END)", "14,3", "1.501"),
        ("round(avg(p) / 7, 3)", "38,3", "0.214"),
        ("sum(q)::DECIMAL(6,1)", "6,1", "3.0"),
        ("avg(p / 70000)", "38,18", "0.000021428571428571"),
    ];
    let select =
        Vec::from_iter(cases.iter().enumerate().map(|(at, it)| format!("{} AS c{at}", it.0)));
    let nodes = format!("aggregate.g = {{ input = 's', select = {select:?} }}");
    project.run(&format!("{}\n{nodes}", COPY.replace("'s'", "'g'")), &[]).exits(0);
    let output = project.path("out.parquet");
    for (column, (text, size, _)) in schema(&output).iter().zip(cases) {
        assert!(column.ends_with(&format!("(DECIMAL({size}))")), "{text}: {column}");
    }
    assert_eq!(rows(&output), [cases.map(|it| it.2).join("|")]);
}

fn watching(select: &str, sink: &str) -> String {
    format!(
        "source.s = {{ path = 'in', settle = '0s' }}
         map.m = {{ input = 's', select = {select} }}
         [sink.out]\ninput = 'm'\npath = 'out'\nformat = 'parquet'\n{sink}"
    )
}

#[test]
fn quotients_of_two_commits_have_one_schema() {
    let project = Project::new();
    project.write("t.toml", watching("['amount / qty AS each']", ""));
    project.write("in/1.csv", "amount,qty\n10.00,4\n").once(&[]).exits(0);
    project.write("in/2.csv", "amount,qty\n1,30000\n").once(&[]).exits(0);
    assert_eq!(schema(&project.path("out")), ["FIXED_LEN_BYTE_ARRAY (16) each (DECIMAL(38,18))"]);
    assert_eq!(rows(&project.path("out")), ["0.000033333333333333", "2.500000000000000000"]);
}

#[test]
fn a_late_value_with_many_digits_costs_at_most_its_row() {
    let project = Project::new();
    project.write("t.toml", watching("['x::DECIMAL AS x']", ""));
    let odd = ["0.1234567890123", "0.1234567890123456789", "123456789012345678901"];
    project.write("in/1.csv", table("x", 600_000, |_| "1.5".into()) + &odd.join("\n") + "\n");
    project.once(&[]).exits(3);
    project.write("in/2.csv", "x\n2\n").once(&[]).exits(0);
    let parts = files(&project.path("out"));
    let count = |part| open(part).metadata().file_metadata().num_rows();
    assert_eq!(parts.iter().map(|part| count(part)).sum::<i64>(), 600_002);
    let rejects = std::fs::read_to_string(&files(&project.path("t.rejects"))[0]).unwrap();
    assert_eq!(rejects.matches("does not fit decimal(38,18)").count(), 2, "{rejects}");
    assert!(rejects.contains("`types`") && rejects.contains(odd[1]) && rejects.contains(odd[2]));
}

#[test]
fn a_sinks_types_set_what_is_written() {
    let project = Project::new();
    let types = "types = { Revenue = 'decimal(12, 2)', n = 'smallint', day = 'date', r = 'real' }";
    let lines = "1.005,7,31.01.2026,0.1\n1e10,1,,\n1,40000,,\nN/A,1,,\n";
    project.write("in/1.csv", format!("revenue,n,day,r\n{lines}"));
    project.run(&watching("'*'", &format!("{types}\npartition_by = 'day'")), &[]).exits(3);
    let output = project.path("out/day=2026-01-31");
    let expected = ["INT64 revenue (DECIMAL(12,2))", "INT32 n (INTEGER(16,true))", "FLOAT r"];
    assert_eq!(schema(&output), expected);
    assert_eq!(rows(&project.path("out")), ["1.01|7|0.1"]);

    let json = "source.s = { path = 'in', where = 'n = 7' }\n[sink.out]\ninput = 's'\npath = '-'";
    assert_eq!(
        project.run(&format!("{json}\nformat = 'jsonl'\n{types}"), &[]).exits(0).stdout,
        "{\"revenue\":1.01,\"n\":7,\"day\":\"2026-01-31\",\"r\":0.1}\n"
    );
}

#[test]
fn mistakes_in_a_sinks_types_are_named() {
    let project = Project::new();
    project.write("in/1.csv", "revenue\n1\n");
    for (types, phrase) in [
        ("revenu = 'float'", "did you mean `revenue`"),
        ("revenue = 'decimal(50,2)'", "1 to 38 digits"),
        ("revenue = 'flaot'", "float"),
    ] {
        project
            .run(&watching("'*'", &format!("types = {{ {types} }}")), &[])
            .exits(2)
            .says(&[phrase]);
    }
}

#[test]
fn an_edit_never_gives_a_folder_a_second_schema() {
    let project = Project::new();
    let topology = |select, sink| project.write("t.toml", watching(select, sink));
    topology("'round(x, 2) AS x'", "").write("in/1.csv", "x\n1.255\n").once(&[]).exits(0);
    topology("'round(x, 1) AS x'", "").write("in/2.csv", "x\n2.25\n").once(&[]).exits(0);
    assert_eq!(rows(&project.path("out")), ["1.26", "2.30"]);
    for (select, sink) in [("'x::DOUBLE AS x'", ""), ("'x'", "types = { x = 'decimal(9,3)' }")] {
        topology(select, sink).once(&[]).exits(2).says(&["decimal(38,2)", "--rebuild"]);
    }
    project.once(&["--rebuild"]).exits(0);
    assert_eq!(schema(&project.path("out")), ["INT32 x (DECIMAL(9,3))"]);
}

#[test]
fn a_sources_first_file_never_gives_a_folder_a_second_schema() {
    let project = Project::new();
    project.write("a/.keep", "").write("b/.keep", "").write(
        "t.toml",
        "source.a = { path = 'a', settle = '0s' }
         source.b = { path = 'b', settle = '0s' }
         sink.out = { input = 'j', path = 'out', format = 'parquet' }
         [join.j]\nleft = 'a'\nright = 'b'\non = 'id'\nkind = 'left'\nmatch = 'latest'
         wait = '0s'\nselect = ['a.id', 'b.n']",
    );
    let (watching, parts) = (project.watch(), || files(&project.path("out")).len());
    project.deliver("a/1.csv", "id\nx\n");
    until(parts, 1);
    project.deliver("b/1.parquet", write("binary id (STRING); int32 n", &[&["y|7"]]));
    project.deliver("a/2.csv", "id\ny\n");
    watching.stop();
    assert_eq!(schema(&project.path("out"))[1], "BYTE_ARRAY n (STRING)");
    assert_eq!(rows(&project.path("out")), [r#""x"|null"#, r#""y"|"7""#]);
}

/// Polars reads every file below a folder that is not empty, even a hidden one.
#[test]
fn a_sinks_folder_has_no_other_content_than_its_parts() {
    let project = Project::new();
    project.write("t.toml", watching("'*'", "")).write("in/1.csv", "x\n1\n").once(&[]).exits(0);
    let hidden = project.path("out/.joinflow").read_dir().unwrap();
    let sizes = Vec::from_iter(hidden.map(|entry| entry.unwrap().metadata().unwrap().len()));
    assert_eq!(sizes, [0, 0]);
}
