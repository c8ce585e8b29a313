//! Rows that repeat or make large cells stay within `--memory`, in every operator.

use std::io::Read;
use std::process::Stdio;

use crate::support::{Project, rows, table};

const MIB: usize = 1 << 20;
const BUDGET: usize = 64 * MIB;

/// Runs a topology, and gives the lines and the bytes that it printed, without keeping them.
/// It may take the budget beyond what a tiny job takes, which is mostly a debug build's code.
#[track_caller]
fn printed(project: &Project, topology: &str, code: i32) -> (usize, usize) {
    let tiny = "source.s.path = 'tiny.csv'\nsink.o = { input = 's', path = '-' }";
    let (idle, _) =
        measure(project.write("tiny.csv", table("id", 50_000, |id| id.to_string())), tiny, 0);
    let (peak, printed) = measure(project, topology, code);
    assert!(peak <= idle + BUDGET, "it grew by {} MiB in {topology:.300}", (peak - idle) / MIB);
    printed
}

/// Gives the peak memory of a run, and its numbers of lines and bytes.
#[track_caller]
fn measure(project: &Project, topology: &str, code: i32) -> (usize, (usize, usize)) {
    let args = ["run", "t.toml", "--memory", &BUDGET.to_string(), "--workers", "2"];
    let mut command = project.write("t.toml", topology).command(&args);
    let log = std::fs::File::create(project.path("log")).unwrap();
    let mut child = command.stdout(Stdio::piped()).stderr(log).spawn().unwrap();
    let (mut stdout, id) = (child.stdout.take().unwrap(), child.id());
    let reader = std::thread::spawn(move || {
        let (mut buffer, mut lines, mut bytes) = (vec![0; MIB], 0, 0);
        while let read @ 1.. = stdout.read(&mut buffer).unwrap() {
            lines += memchr::memchr_iter(b'\n', &buffer[..read]).count();
            bytes += read;
        }
        (lines, bytes)
    });
    let (mut peak, path) = (0, format!("/proc/{id}/status"));
    // The figure is gone once the process has ended.
    while let Some((_, rest)) = std::fs::read_to_string(&path).unwrap().split_once("VmHWM:") {
        peak = rest.split_whitespace().next().unwrap().parse::<usize>().unwrap() << 10;
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    assert_eq!(child.wait().unwrap().code(), Some(code), "{}", project.read("log"));
    (peak, reader.join().unwrap())
}

/// One record with a cell of 1 MB and an array of 300 items, among small ones.
fn with_large_record() -> Project {
    let (project, items) = (Project::new(), Vec::from_iter(0..300));
    let large = serde_json::json!({ "id": 0, "note": "x".repeat(1_000_000), "items": items });
    let small = String::from_iter((1..1000).map(|id| format!("{{\"id\":{id},\"items\":[]}}\n")));
    project.write("in.jsonl", format!("{small}{large}\n{small}"));
    project
}

const UNNEST: &str = "source.s.path = 'in.jsonl'
    map.m = { input = 's', select = ['note', 'unnest(items) AS item'] }\n";

#[test]
fn unnest_beside_a_large_cell() {
    let topology = UNNEST.to_owned() + "sink.o = { input = 'm', path = '-' }";
    let (lines, bytes) = printed(&with_large_record(), &topology, 0);
    assert_eq!((lines, bytes / 1_000_000), (301, 300));
}

#[test]
fn the_elements_of_a_long_array_are_not_all_held_at_once() {
    let project = Project::new();
    project.write("in.jsonl", format!("{{\"items\":[{}7]}}\n", "7,".repeat(1_499_999)));
    let topology = "source.s.path = 'in.jsonl'
        map.m = { input = 's', select = 'unnest(items) AS item' }
        sink.o = { input = 'm', path = '-' }";
    assert_eq!(printed(&project, topology, 0).0, 1_500_001);
}

#[test]
fn repeated_cells_go_through_each_stateful_operator() {
    for nodes in [
        "distinct.n = { input = 'm', on = 'item' }\nsink.o = { input = 'n', path = '-' }",
        "sink.o = { input = 'm', path = '-', sort_by = 'item DESC' }",
        "aggregate.n = { input = 'm', group_by = 'item', select = 'max(note::TEXT) AS note' }
         sink.o = { input = 'n', path = '-' }",
        "aggregate.n = { input = 'm', group_by = ['item', 'note'], select = 'count(*) AS n' }
         sink.o = { input = 'n', path = '-' }",
    ] {
        let topology = UNNEST.replace("'s', ", "'s', where = 'item + 0 < 100', ") + nodes;
        let (lines, bytes) = printed(&with_large_record(), &topology, 0);
        assert_eq!((lines, bytes / 1_000_000), (101, 100), "{nodes}");
    }
}

#[test]
fn a_join_repeats_a_large_cell_for_many_partners() {
    let project = with_large_record();
    project.write("many.csv", table("id,n", 300, |row| format!("0,{row}")));
    for sides in ["left = 's', right = 'many'", "left = 'many', right = 's'"] {
        let topology = format!(
            "source.s.path = 'in.jsonl'
            source.many.path = 'many.csv'
            join.j = {{ {sides}, on = 'id', select = ['n', 'note'] }}
            sink.o = {{ input = 'j', path = '-' }}"
        );
        let (lines, bytes) = printed(&project, &topology, 0);
        assert_eq!((lines, bytes / 1_000_000), (301, 300), "{sides}");
    }
}

#[test]
fn functions_and_constants_make_large_cells_of_small_rows() {
    let project = Project::new();
    project.write("in.csv", table("id,text", 2000, |row| format!("{row},{}", "a".repeat(100))));
    let long = "b".repeat(1000);
    let grown = format!("replace(text, 'a', '{long}')");
    for (keys, sink, lines, megabytes) in [
        (format!("select = \"{grown} AS x\""), String::new(), 2001, 200),
        ("select = \"lpad('', 100000, 'c') AS x\"".into(), String::new(), 2001, 200),
        (format!("where = \"{grown} <> id\""), String::new(), 2001, 0),
        ("select = '*'".into(), format!(", sort_by = \"{grown} = id\""), 2001, 0),
    ] {
        let topology = format!(
            "source.s.path = 'in.csv'
            map.m = {{ input = 's', {keys} }}
            sink.o = {{ input = 'm', path = '-'{sink} }}"
        );
        let found = printed(&project, &topology, 0);
        assert_eq!((found.0, found.1 / 1_000_000), (lines, megabytes), "{keys:.40}");
    }
}

#[test]
fn an_encoder_writes_many_names_and_nulls_for_small_rows() {
    let project = Project::new();
    let names = Vec::from_iter((0..300).map(|column| format!("{column:x>200}")));
    project.write("wide.csv", format!("id,{}\n", names.join(",")));
    project.write("in.csv", table("id", 2000, |row| row.to_string()));
    let topology = "source.s.path = 'in.csv'
        source.wide.path = 'wide.csv'
        join.j = { left = 's', right = 'wide', on = 'id', kind = 'left' }
        sink.o = { input = 'j', path = '-', format = 'jsonl' }";
    assert_eq!(printed(&project, topology, 0).0, 2000);
}

#[test]
fn rejected_elements_each_repeat_their_large_record() {
    let project = with_large_record();
    let topology = "source.s.path = 'in.jsonl'
        map.m = { input = 's', where = 'item + 0 < 60', select = ['unnest(items) AS item', 'item::DATE AS day'] }
        sink.o = { input = 'm', path = '-' }";
    printed(&project, topology, 3);
    assert!(project.read("log").contains("60 rows rejected"));
}

#[test]
fn changes_that_are_cut_into_pieces_delete_only_what_has_gone() {
    let project = Project::new();
    let topology = "source.s = { path = 'in', settle = '0s' }
        aggregate.a = { input = 's', group_by = 'id', select = 'count(*) AS n', having = 'count(*) < 3' }
        map.m = { input = 'a', select = ['id', 'n', \"length(replace(lpad(id, 100, 'a'), 'a', lpad('', 1000, 'b'))) > 0 AS long\"] }
        sink.o = { input = 'm', path = 'out' }";
    project.write("t.toml", topology).write("in/1.csv", table("id", 200, |id| id.to_string()));
    project.once(&["--workers", "1"]).exits(0);
    let again = table("id", 202, |row| [row, 0, 199][row.saturating_sub(199)].to_string());
    project.write("in/2.csv", again).once(&["--workers", "1"]).exits(0);
    let last = crate::support::files(&project.path("out")).pop().unwrap();
    let changes = rows(&std::fs::read_to_string(last).unwrap());
    let deleted = Vec::from_iter(changes.iter().filter(|row| row.ends_with(",true")));
    assert_eq!(changes.len(), 200);
    assert_eq!(deleted, ["0,1,true,2,true", "199,1,true,2,true"]);
}
