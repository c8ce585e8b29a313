//! Folders named `key=value`, and the folders of lake tables.

use std::fs;
use std::path::Path;

use crate::reading::run;
use crate::support::{Project, rows};

const OSLO: (&str, &[u8]) = ("year=2025/city=Oslo/a.csv", b"id,amt\n1,10\n");
const ROME: (&str, &[u8]) = ("year=2026/city=Rome/a.csv", b"id,amt\n2,20\n");

fn with_cities() -> Project {
    let project = Project::new();
    for (name, content) in [OSLO, ROME] {
        project.write(&format!("in/{name}"), content);
    }
    project.write("cities.csv", "city,country\nOslo,NO\nRome,IT\n");
    project
}

#[test]
fn folders_give_columns_after_the_files_own() {
    let files = [
        OSLO,
        ("year=__HIVE_DEFAULT_PARTITION__/city=S%C3%A3o%20Paulo/b.jsonl", br#"{"id":3,"amt":5}"#),
        ("year=07/city=Folder/c.csv", b"id,amt,city\n4,6,File\n"),
        ("d.csv", b"id,amt\n5,7\n"),
    ];
    assert_eq!(run(&[OSLO], "", "", &[]).1.exits(0).stdout, "id,amt,year,city\n1,10,2025,Oslo\n");
    assert_eq!(run(&[OSLO], "hive = false", "", &[]).1.exits(0).stdout, "id,amt\n1,10\n");
    let all = run(&files, "optional = 'year'\ntypes.year = 'integer'", "", &[]).1.exits(0);
    assert_eq!(rows(&all.stdout), ["1,10,Oslo,2025", "3,5,São Paulo,", "4,6,File,7", "5,7,,"]);
    let bare =
        run(&[OSLO], "header = false\ncolumns = ['a', 'b']\nskip = 1\noptional = 'city'", "", &[]);
    assert_eq!(bare.1.exits(0).stdout, "a,b,city\n1,10,Oslo\n");
    run(&[OSLO], "types.city = 'date'", "", &[]).1.exits(1).says(&["folder", "`city`", "\"Oslo\""]);
}

#[test]
fn join_check_and_init_see_the_columns() {
    let project = with_cities();
    let join = |more: &[&str]| {
        project.joinflow(&[&["join", "in", "cities.csv", "--on", "city"], more].concat())
    };
    let expected = ["1,10,2025,Oslo,NO", "2,20,2026,Rome,IT"];
    assert_eq!(rows(&join(&[]).exits(0).stdout), expected);
    join(&["--no-hive"]).exits(2).says(&["no column `city`"]);
    project.write("t.toml", project.joinflow(&["init", "in", "cities.csv"]).exits(0).stdout);
    project.joinflow(&["check", "t.toml"]).exits(0);
    project.joinflow(&["run", "t.toml"]).exits(0);
    assert_eq!(project.rows("out/joined"), ["Oslo,NO,1,10,2025", "Rome,IT,2,20,2026"]);
}

#[test]
fn partitioned_output_is_read_back_whole() {
    let text = "id,city,_k\n1,Oslo,a\n2,,a\n3,a/b=c %41,a\n4,x.tmp,.\n5,São Paulo~,_\n6,Oslo,b\n";
    for format in ["csv", "parquet", "jsonl"] {
        let project = Project::new();
        let sink = format!(
            "input = 's', path = 'out', format = '{format}', partition_by = ['city', '_k']"
        );
        project
            .write("a.csv", text)
            .run(&format!("source.s.path = 'a.csv'\nsink.o = {{ {sink} }}"), &[])
            .exits(0);
        let back = project
            .run("source.s.path = 'out'\nsink.o = { input = 's', path = '-' }", &[])
            .exits(0);
        assert!(back.stdout.starts_with("id,city,_k\n"));
        assert_eq!(rows(&back.stdout), rows(text), "{format}");
    }
}

#[test]
fn folders_that_where_rules_out_are_not_read() {
    let broken = ("year=2024/city=Bern/a.csv", &b"id,amt\n\"\xff"[..]);
    for (condition, expected) in [
        ("city = 'Oslo'", &["1,10,2025,Oslo"][..]),
        ("s.year >= 2025 AND amt > 15", &["2,20,2026,Rome"]),
        (
            "lower(city) IN ('rome') OR year = 2025 AND id = '1'",
            &["1,10,2025,Oslo", "2,20,2026,Rome"],
        ),
        ("city = 'Lima'", &[]),
    ] {
        let (project, outcome) =
            run(&[broken, OSLO, ROME], &format!("where = \"{condition}\""), "", &[]);
        assert!(outcome.stdout.starts_with("id,amt,year,city\n"), "{condition}: {outcome:?}");
        assert_eq!(rows(&outcome.exits(0).stdout), expected, "{condition}");
        assert!(!project.joinflow(&["check", "t.toml"]).exits(0).stderr.contains("Bern"));
    }
    run(&[broken, OSLO], "where = \"city = 'Oslo' OR amt > 5\"", "", &[])
        .1
        .exits(1)
        .says(&["Bern"]);

    let own = [("day=1/a.csv", &b"id,day\n1,2\n"[..]), ("day=2/a.csv", b"id,day\n2,2\n")];
    assert_eq!(rows(&run(&own, "where = 'day = 2'", "", &[]).1.exits(0).stdout), ["1,2", "2,2"]);
}

const BY_CITY: &str = "source.s = { path = 'in', settle = '0s', where = \"city <> 'Bern'\" }
aggregate.a = { input = 's', group_by = 'city', select = 'sum(amt)' }
sink.o = { input = 'a', path = 'o.csv' }";

#[test]
fn watch_reads_new_partitions_and_passes_over_those_ruled_out() {
    let project = with_cities();
    let watching = project.write("t.toml", BY_CITY).watch();
    project.deliver("in/year=2026/city=Bern/a.csv", "id,amt\n\"");
    project.deliver("in/year=2026/city=Lima/a.csv", OSLO.1);
    assert_eq!(project.rows("o.csv"), ["Lima,10", "Oslo,10", "Rome,20"]);
    assert!(!watching.stop().stderr.contains("Bern"));
    project.once(&["--rebuild"]).exits(0);
    assert_eq!(project.rows("o.csv"), ["Lima,10", "Oslo,10", "Rome,20"]);
}

#[test]
fn a_new_key_is_held_like_any_new_column() {
    let project = with_cities();
    project.write(
        "t.toml",
        "source.s = { path = 'in', settle = '0s' }\nsink.o = { input = 's', path = 'out' }",
    );
    project.once(&[]).exits(0);
    project.write("in/year=2026/city=Rome/shop=1/a.csv", "id,amt\n3,5\n");
    project.once(&[]).says(&["a new column, `shop`"]);
}

#[cfg(feature = "cluster")]
#[test]
fn a_cluster_gives_each_file_its_partition() {
    let project = with_cities();
    project.write("t.toml", BY_CITY).on_cluster(2, &["run", "t.toml"]).exits(0);
    assert_eq!(project.rows("o.csv"), ["Oslo,10", "Rome,20"]);
}

#[cfg(feature = "s3")]
#[test]
fn a_bucket_has_partitions_and_tables_too() {
    let Some(bucket) = crate::support::bucket::Bucket::new() else { return };
    bucket.project.write("t.toml", BY_CITY.replace("'in'", "'${B}/in'"));
    bucket.put("in/city=S%C3%A3o/a.csv", OSLO.1).put("in/city=Bern/a.csv", "id,amt\n\"");
    bucket.joinflow(&["run", "t.toml"]).exits(0);
    assert_eq!(bucket.project.rows("o.csv"), ["São,10"]);
    bucket.put("in/city=Oslo/p.parquet", "x").put("in/_delta_log/0.json", "{}");
    bucket.joinflow(&["run", "t.toml"]).exits(2).says(&["Delta Lake"]);
}

#[test]
fn the_folder_of_a_lake_table_is_refused() {
    for (log, part, paths, kind) in [
        (
            "_delta_log/0.json",
            "day=1/p.parquet",
            ["lake", "lake/t/day=1", "lake/t/**/*.parquet"],
            "Delta",
        ),
        (".hoodie/hoodie.properties", "2026/p.parquet", ["lake", "lake/t", "lake/*"], "Hudi"),
        (
            "metadata/v1.metadata.json",
            "data/p.parquet",
            ["lake", "lake/t", "lake/t/data"],
            "Iceberg",
        ),
    ] {
        let (project, part) = (with_cities(), format!("lake/t/{part}"));
        let copy = |from: &str, to: &str| {
            format!("source.s.path = '{from}'\nsink.o = {{ input = 's', path = '{to}' }}")
        };
        project.run(&copy("cities.csv", &part), &[]).exits(0);
        project.write(&format!("lake/t/{log}"), "{}");
        for path in paths {
            project.run(&copy(path, "-"), &[]).exits(2).says(&["lake/t is", kind, "removed"]);
        }
        project.once(&[]).exits(2).says(&[kind]);
        project.joinflow(&["check", "t.toml"]).exits(2).says(&[kind]);
        project.joinflow(&["init", "lake"]).exits(2).says(&[kind]);
        project.run(&copy(&part, "-"), &[]).exits(0);
    }
}

fn copy_tree(from: &Path, to: &Path) {
    if from.is_dir() {
        fs::create_dir_all(to).unwrap();
        for entry in from.read_dir().unwrap().map(Result::unwrap) {
            copy_tree(&entry.path(), &to.join(entry.file_name()));
        }
    } else {
        fs::copy(from, to).unwrap();
    }
}

/// Release 0.1.0 made the sample. It read the folders as plain ones, and order 2 still waits for user 8.
#[test]
fn a_state_from_before_hive_columns_resumes_with_the_columns_that_it_had() {
    let project = Project::new();
    copy_tree(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/format-1-hive"),
        &project.path(""),
    );
    project.write("in/orders/city=Rome/b.csv", "id,user,amt\n3,7,5\n");
    project.write("in/users/tier=gold/b.csv", "user,city\n8,Bern\n");
    for id in [4, 5] {
        project.write(&format!("in/orders/city=Lima/{id}.csv"), format!("id,user,amt\n{id},8,1\n"));
        assert!(
            !project
                .joinflow(&["check", "t.toml", "--watch"])
                .exits(0)
                .stderr
                .contains("cannot use")
        );
        project.once(&[]).exits(0);
    }
    assert!(project.read("out/named.csv").starts_with("id,user,amt,city\n"));
    let named = ["1,7,10,Bergen", "2,8,20,Bern", "3,7,5,Bergen", "4,8,1,Bern", "5,8,1,Bern"];
    assert_eq!(project.rows("out/named.csv"), named);
    assert_eq!(project.rows("out/cities.csv"), ["Bergen,15", "Bern,22"]);
}
