//! Parquet files and sinks that are large in one direction stay within `--memory`.

use parquet::data_type::Int32Type;
use parquet::file::properties::WriterProperties;
use parquet::file::reader::FileReader;

use crate::support::parquet::{self as file, open, write_with};
use crate::support::watch::until;
use crate::support::{Project, files, table};

const MIB: usize = 1 << 20;
const SIZES: &str = "map.m = { input = 's', select = 'length(x || \"x\") AS size' }
    aggregate.g = { input = 'm', select = ['count(*) AS n', 'sum(size) AS size'] }
    sink.out = { input = 'g', path = 'out.csv' }";

/// Reads one file with a budget of 64 MiB, and checks how much the process grows meanwhile.
#[track_caller]
fn within_budget(name: &str, content: impl AsRef<[u8]>, nodes: &str) -> Project {
    let project = Project::new();
    project.write("t.toml", format!("source.s = {{ path = 'in', settle = '0s' }}\n{nodes}"));
    project.write("in/.keep", "").write(name, content);
    let watch = project.watch_with(&["--memory", "64MiB", "--workers", "2"]);
    let idle = watch.figure("status", "VmHWM:") << 10;
    project.rename(name, &format!("in/{name}"));
    until(|| project.status()["files"].as_array().unwrap().len(), 1);
    project.joinflow(&["wait", "t.toml", &format!("in/{name}")]).exits(0);
    let growth = (watch.figure("status", "VmHWM:") << 10) - idle;
    assert!(growth < 64 * MIB, "it grew by {} MiB", growth / MIB);
    project
}

#[test]
fn long_lists_are_read_a_few_at_a_time() {
    let mut writer = file::writer("repeated int32 x;", WriterProperties::builder());
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    // The short lists come first, so that the first rows say nothing of the later ones.
    for len in [1; 100].into_iter().chain([10_000; 400]) {
        let repetitions = Vec::from_iter((0..len).map(|at| i16::from(at > 0)));
        let (values, definitions) = (vec![7; len], vec![1; len]);
        let typed = column.typed::<Int32Type>();
        typed.write_batch(&values, Some(&definitions), Some(&repetitions)).unwrap();
    }
    column.close().unwrap();
    group.close().unwrap();
    let project = within_budget("a.parquet", writer.into_inner().unwrap(), SIZES);
    assert_eq!(project.rows("out.csv"), [format!("500,{}", 2 * (100 * 3 + 400 * 20_001))]);
}

#[test]
fn large_cells_are_read_a_few_at_a_time() {
    let cell = "x".repeat(500_000);
    let options = || WriterProperties::builder().set_write_batch_size(1);
    let delta = parquet::basic::Encoding::DELTA_BYTE_ARRAY;
    let plain = || options().set_dictionary_enabled(false);
    for options in [options(), plain(), plain().set_encoding(delta)] {
        let bytes = write_with("binary x (STRING)", &[&[&*cell; 200]], options);
        assert_eq!(within_budget("a.parquet", bytes, SIZES).rows("out.csv"), ["200,200000000"]);
    }
}

#[test]
fn a_page_that_outgrows_the_budget_is_refused_unless_its_column_is_unused() {
    let row = format!("1|{}", "x".repeat(500_000));
    let options = WriterProperties::builder().set_dictionary_enabled(false);
    let options = options.set_data_page_size_limit(1 << 30);
    let project = Project::new();
    project.write("a.parquet", write_with("int32 n; binary x (STRING)", &[&[&*row; 40]], options));
    let run = |column: &str, memory| {
        let topology = format!(
            "source.s.path = 'a.parquet'
             aggregate.g = {{ input = 's', select = 'count({column})' }}
             sink.out = {{ input = 'g', path = '-' }}"
        );
        project.run(&topology, &["--memory", memory])
    };
    run("x", "64MiB").exits(1).says(&["column `x` has a page of 19.1 MiB", "--memory"]);
    assert!(run("x", "128MiB").exits(0).stdout.ends_with("\n40\n"));
    assert!(run("n", "64MiB").exits(0).stdout.ends_with("\n40\n"));
}

#[test]
fn thousands_of_partitions_get_few_row_groups() {
    let note = "x".repeat(100);
    let text = table("key,id,a,b,note", 100_000, |row| format!("{},{row},1,,{note}", row % 2000));
    let sink = "[sink.out]\ninput = 's'\npath = 'out'\nformat = 'parquet'\npartition_by = 'key'
        types = { id = 'integer', a = 'decimal(5,1)' }";
    let project = within_budget("a.csv", text, sink);
    let parts = files(&project.path("out"));
    assert_eq!(parts.len(), 2000);
    assert!(parts.iter().all(|part| open(part).num_row_groups() <= 2));
    let expected = (0..50).map(|round| format!("{}|1.0|null|\"{note}\"", 2000 * round + 1999));
    let mut expected = Vec::from_iter(expected);
    expected.sort();
    assert_eq!(file::rows(&project.path("out/key=1999")), expected);
    let rows = parts.iter().map(|part| open(part).metadata().file_metadata().num_rows());
    assert_eq!(rows.sum::<i64>(), 100_000);
}

#[test]
fn thousands_of_columns_are_written_within_the_budget() {
    let line = |prefix: &str| Vec::from_iter((0..8000).map(|at| format!("{prefix}{at}"))).join(",");
    let text = table(&line("c"), 40, |row| line(&format!("r{}-", row % 3)));
    let project = within_budget(
        "a.csv",
        text,
        "sink.out = { input = 's', path = 'out', format = 'parquet' }",
    );
    let rows = file::rows(&project.path("out"));
    assert_eq!((rows.len(), rows[39].rsplit('|').next()), (40, Some("\"r2-7999\"")));
}
