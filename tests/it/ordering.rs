//! `sort_by`, `limit`, `partition_by` and `compression`.

use crate::support::{Project, files, table};

fn written(input: &str, keys: &str) -> Project {
    let project = Project::new();
    project.write("in/a.csv", input).write("in/b.csv", "city,n\nOslo,5\n");
    let topology = format!("source.a.path = 'in'\nsink.o = {{ input = 'a', {keys} }}");
    project.run(&topology, &["--workers", "3"]).exits(0);
    project
}

#[test]
fn untyped_numbers_sort_as_numbers_and_nulls_last() {
    let input = "city,n\nRome,9\nOslo,\nRome,10\nOslo,-1.5\n";
    let project = written(input, "path = 'o.csv', sort_by = ['city', 'n DESC']");
    assert_eq!(project.read("o.csv"), "city,n\nOslo,5\nOslo,-1.5\nOslo,\nRome,10\nRome,9\n");
}

#[test]
fn untyped_cells_are_ordered_as_their_file_writes_them() {
    for (cells, least, greatest) in [
        (["13/01/2026", "02/03/2025", "01/02/2026"], "02/03/2025", "01/02/2026"),
        (["1/13/2026", "12/3/2025", "2/1/2026"], "12/3/2025", "2/1/2026"),
        (["9 Jan 2026", "2026-01-08 23:30-02:00", "Jan 10, 2026"], "9 Jan 2026", "Jan 10, 2026"),
        (["10,5", "9,75", "1.000,25"], "9,75", "1.000,25"),
        (["$10", "$9.50", "$1,000"], "$9.50", "$1,000"),
    ] {
        let project = Project::new();
        project.write("a.csv", table("k,x", 3, |row| format!("k,\"{}\"", cells[row])));
        let topology = "source.a.path = 'a.csv'
            aggregate.ends = { input = 'a', select = ['min(x)', 'max(x)'] }
            sink.ends = { input = 'ends', path = 'ends.tsv', header = false }
            map.x = { input = 'a', select = 'x' }
            sink.sorted = { input = 'x', path = 'sorted.tsv', header = false, sort_by = 'x' }";
        project.run(topology, &[]).exits(0);
        assert_eq!(project.read("ends.tsv"), format!("{least}\t{greatest}\n"));
        let middle = cells.into_iter().find(|cell| ![least, greatest].contains(cell)).unwrap();
        assert_eq!(project.read("sorted.tsv"), format!("{least}\n{middle}\n{greatest}\n"));
    }
}

#[test]
fn a_group_with_a_number_and_a_word_is_rejected_with_the_fix() {
    let project = Project::new();
    project.write("a.csv", "k,x\na,9\na,10\na, \nb,9\nb,N/A\nc,pear\nc,apple\n");
    let topology = "source.a.path = 'a.csv'
        aggregate.top = { input = 'a', group_by = 'k', select = 'max(x)' }
        sink.top = { input = 'top', path = 'top.csv' }";
    project.run(topology, &[]).exits(3).says(&["N/A", "types = { x = \"decimal\" }"]);
    assert_eq!(project.rows("top.csv"), ["a,10", "c,pear"]);
}

#[test]
fn a_limit_takes_the_first_rows_of_all() {
    let input = table("city,n", 10_000, |row| format!("c,{}", row * 7919 % 10_000));
    let project = written(&input, "path = 'o.csv', sort_by = 'n DESC', limit = 2");
    assert_eq!(project.read("o.csv"), "city,n\nc,9999\nc,9998\n");
    let project = written(&input, "path = 'o.csv', limit = 2");
    assert_eq!(project.read("o.csv"), "city,n\nc,0\nc,7919\n");
    assert_eq!(written(&input, "path = 'o.csv', limit = 0").read("o.csv"), "city,n\n");
}

#[test]
fn partitions_are_folders_whose_names_are_safe() {
    let input = "city,n\nOslo,20\n../a b,1\n,2\nOslo,3\n";
    let project = written(input, "path = 'out', partition_by = 'city', sort_by = 'n'");
    let describe = |part: &std::path::PathBuf| {
        let folder = part.parent().unwrap().strip_prefix(project.path("out")).unwrap();
        format!("{} {}", folder.display(), std::fs::read_to_string(part).unwrap())
    };
    let parts: Vec<String> = files(&project.path("out")).iter().map(describe).collect();
    let null = "city=__HIVE_DEFAULT_PARTITION__ n\n2\n";
    assert_eq!(parts, ["city=..%2Fa%20b n\n1\n", "city=Oslo n\n3\n5\n20\n", null]);
}

#[test]
fn each_compression_that_fits_a_format_is_read_back() {
    for (keys, extension) in [
        ("compression = 'gzip'", ".csv.gz"),
        ("format = 'jsonl', compression = 'zstd'", ".jsonl.zst"),
        ("format = 'parquet', compression = 'snappy'", ".parquet"),
        ("format = 'parquet', compression = 'none'", ".parquet"),
        ("format = 'xlsx', excel = true", ".xlsx"),
    ] {
        let project = written("city,n\nRome,007\n", &format!("path = 'out', {keys}"));
        assert!(files(&project.path("out"))[0].to_str().unwrap().ends_with(extension));
        let back = "source.a.path = 'out'\nsink.o = { input = 'a', path = '-', sort_by = 'city' }";
        assert_eq!(project.run(back, &[]).exits(0).stdout, "city,n\nOslo,5\nRome,007\n");
    }
}

#[test]
fn a_date_with_two_readings_is_rejected_by_a_sort_until_it_has_a_format() {
    let project = Project::new();
    project.write("a.csv", "day\n01/02/2026\n02/01/2026\n03/03/2024\nnever\n");
    for query in [
        "SELECT day FROM 'a.csv' ORDER BY day",
        "SELECT day FROM (FROM 'a.csv' ORDER BY day LIMIT 2) ORDER BY length(day) DESC",
        "SELECT day FROM 'a.csv' QUALIFY rank() OVER (ORDER BY day) < 3 ORDER BY length(day) DESC",
    ] {
        let sorted =
            project.joinflow(&["sql", query]).exits(3).says(&["2 rows rejected", "%d/%m/%Y"]);
        assert_eq!(sorted.stdout, "day\n03/03/2024\nnever\n");
    }
    let as_text = "source.a.path = 'a.csv'\nsink.o = { input = 'a', path = '-', sort_by = 'day' }";
    assert_eq!(project.run(as_text, &[]).exits(0).stdout.lines().count(), 5);
    project.write("a.csv", "day\n01/02/2026\n02/01/2026\n");
    let typed = ["sql", "FROM 'a.csv' ORDER BY day", "--types", "day=date %d/%m/%Y"];
    assert_eq!(project.joinflow(&typed).exits(0).stdout, "day\n2026-01-02\n2026-02-01\n");
}
