//! A program's own mappers, reducers, combiners and partitioners, and the builder.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use joinflow::{
    Builder, CodeError, Columns, Combiner, Error, Mapper, Output, Partitioner, Reducer, Row, Rows,
    Settings, Summary, Topology, Type, Value, WatchOptions,
};

use crate::reading::rejected;
use crate::support::{Project, table};

/// Emits each word of `text`, and fails at the word `bad`.
struct Words;

impl Mapper for Words {
    const COLUMNS: &[(&str, Type)] = &[("word", Type::Text)];

    fn map(&self, row: Row, out: &mut Output) -> Result<(), CodeError> {
        for word in row.get::<Option<&str>>("TEXT")?.unwrap_or_default().split_whitespace() {
            out.emit((Some(word).filter(|&word| word != "bad").ok_or("a bad word")?,))?;
        }
        Ok(())
    }
}

/// Numbers a group's values of `n`, which are sorted by their last digit alone.
struct Ranks;

impl Reducer for Ranks {
    type Value = i64;
    const COLUMNS: &[(&str, Type)] = &[("rank", Type::Integer), ("n", Type::Integer)];

    fn value(&self, row: Row) -> Result<i64, CodeError> {
        Ok(row.get("n")?)
    }

    fn order(&self, a: &i64, b: &i64) -> std::cmp::Ordering {
        (a % 10).cmp(&(b % 10))
    }

    fn reduce(&self, key: Row, values: &[i64], out: &mut Output) -> Result<(), CodeError> {
        if key.get::<&str>(0).is_ok_and(|key| key == "bad") {
            return Err("a bad group".into());
        }
        Ok((1..).zip(values).try_for_each(|(rank, &n)| out.emit((rank, n)))?)
    }
}

/// Counts the different values of `n`.
struct Different;

impl Reducer for Different {
    type Value = BTreeSet<i64>;
    const COLUMNS: &[(&str, Type)] = &[("different", Type::Integer)];

    fn value(&self, row: Row) -> Result<BTreeSet<i64>, CodeError> {
        Ok([row.get("n")?].into())
    }

    fn reduce(&self, _: Row, sets: &[Self::Value], out: &mut Output) -> Result<(), CodeError> {
        Ok(out.emit((sets.iter().flatten().collect::<BTreeSet<_>>().len() as i64,))?)
    }
}

impl Combiner for Different {
    type Value = BTreeSet<i64>;

    fn combine(&self, into: &mut BTreeSet<i64>, other: BTreeSet<i64>) {
        into.extend(other);
    }
}

/// The worker is the key's number plus this.
struct Shifted(usize);

impl Partitioner for Shifted {
    fn partition(&self, key: Row, _: usize) -> usize {
        key.get::<i64>("key").unwrap() as usize + self.0
    }
}

pub fn reading(project: &Project) -> Builder {
    Topology::builder(project.path("")).source("s", "in").set("settle", "0s")
}

pub fn settings(project: &Project, workers: usize) -> Settings {
    Settings::default().with_workers(workers).with_state(project.path("state"))
}

pub fn once(project: &Project, topology: &Topology, workers: usize) -> joinflow::Result<Summary> {
    once_with(topology, &settings(project, workers))
}

fn once_with(topology: &Topology, settings: &Settings) -> joinflow::Result<Summary> {
    let mut options = WatchOptions::default();
    options.once = true;
    joinflow::watch(topology, settings, options)?.join()
}

#[track_caller]
fn fails_saying<T>(result: joinflow::Result<T>, phrase: &str) -> Error {
    let error = result.err().expect("it succeeded");
    assert!(error.to_string().contains(phrase), "`{phrase}` is not in:\n{error}");
    error
}

#[test]
fn a_mapper_that_fails_rejects_its_row_and_all_that_it_had_emitted() {
    let project = Project::new();
    let text = "source.s.path = 'in'\nmap.m = { input = 's', where = 'id > 0', mapper = 'words' }
        sink.out = { input = 'm', path = 'out.csv' }";
    project.write("t.toml", text).write("in/a.csv", "id,text\n0,no\n1,a b\n2,c bad\n3,\n4,d\n");
    project.joinflow(&["run", "t.toml"]).exits(2).says(&["no mapper named `words`", "library"]);
    let topology = Topology::from_path(project.path("t.toml")).unwrap().with_mapper("words", Words);
    let summary = joinflow::run(&topology, &Settings::default()).unwrap();
    assert_eq!(project.read("out.csv"), "word\na\nb\nd\n");
    assert_eq!(rejected(&project), [(4, "2,c bad".into())]);
    let map = &summary.status.maps["m"];
    assert_eq!((map.rows_in, map.filtered, map.rejected, map.emitted), (5, 1, 1, 3));
    assert_eq!(summary.causes[0].reason, "a bad word");
}

#[test]
fn an_emitted_row_must_fit_its_columns_even_if_the_error_is_ignored() {
    struct Careless;
    impl Mapper for Careless {
        const COLUMNS: &[(&str, Type)] =
            &[("n", Type::Integer), ("price", Type::Decimal), ("day", Type::Date)];

        fn map(&self, row: Row, out: &mut Output) -> Result<(), CodeError> {
            _ = match row.get::<i64>(0)? {
                1 => out.emit((1, "1.50", "2026-01-31")),
                2 => out.emit(&[Value::Null, 2.into(), Value::Null][..]),
                3 => out.emit((3,)),
                4 => out.emit(("four", 4, "2026-01-31")),
                5 => out.emit((5, 5, "soon")),
                _ => out.emit((row.get::<i64>("absent")?, 6, "2026-01-31")),
            };
            Ok(())
        }
    }
    let project = Project::new();
    project.write("in/a.csv", "case\n1\n2\n3\n4\n5\n6\nx\n");
    let topology = reading(&project).map("m", "s").mapper(Careless).sink("o", "m", "out.csv");
    let summary = joinflow::run(&topology.build().unwrap(), &Settings::default()).unwrap();
    assert_eq!(project.read("out.csv"), "n,price,day\n1,1.50,2026-01-31\n,2,\n");
    for (line, phrase) in (4..).zip(["1 cell", "`n`", "`day`", "`absent`", "not an integer"]) {
        let cause = summary.causes.iter().find(|cause| cause.line == line).unwrap();
        assert!(cause.reason.contains(phrase), "{cause:?}");
    }
}

/// Counts the rows that it was given one at a time. It declines every batch unless `takes_batches`.
#[derive(Clone, Default)]
struct Parts {
    takes_batches: bool,
    single_rows: Arc<AtomicUsize>,
}

impl Parts {
    /// The result is borrowed from either column, borrowed from the program, owned, or null.
    fn either<'a>(text: Option<&'a str>, note: &'a str, n: i64) -> Value<'a> {
        match n % 700 {
            600 => "fixed".into(),
            601 => note.to_uppercase().into(),
            _ if n % 2 == 0 => text.into(),
            _ => note.into(),
        }
    }
}

impl Mapper for Parts {
    const COLUMNS: &[(&str, Type)] = &[
        ("tail", Type::Text),
        ("either", Type::Text),
        ("n", Type::Integer),
        ("price", Type::Decimal),
    ];

    fn map(&self, row: Row, out: &mut Output) -> Result<(), CodeError> {
        self.single_rows.fetch_add(1, Relaxed);
        let (text, note, n): (Option<&str>, _, _) =
            (row.get("text")?, row.get("note")?, row.get("n")?);
        let tail = text.and_then(|text| text.get(1..));
        Ok(out.emit((tail, Self::either(text, note, n), n, row.get::<&str>("price")?))?)
    }

    fn map_batch(&self, rows: &Rows, out: &mut Columns) -> Result<(), CodeError> {
        self.takes_batches.then_some(()).ok_or("declined")?;
        let texts = rows.get::<Option<&str>>("TEXT")?;
        let (notes, numbers) = (rows.get::<&str>("note")?, rows.get::<i64>("n")?);
        out.push(texts.iter().map(|&text| text?.get(1..)))?;
        out.push((0..rows.count()).map(|row| Self::either(texts[row], notes[row], numbers[row])))?;
        out.push(numbers)?;
        // An error that is ignored still sends the rows through `map`.
        _ = out.push(rows.get::<&str>("price")?);
        Ok(())
    }
}

impl Reducer for Parts {
    type Value = i64;
    const COLUMNS: &[(&str, Type)] = &[("first", Type::Integer), ("total", Type::Integer)];

    fn value(&self, row: Row) -> Result<i64, CodeError> {
        self.single_rows.fetch_add(1, Relaxed);
        Ok(row.get("n")?)
    }

    fn values(&self, rows: &Rows) -> Result<Vec<i64>, CodeError> {
        self.takes_batches.then_some(()).ok_or("declined")?;
        Ok(rows.get("n")?)
    }

    fn reduce(&self, _: Row, values: &[i64], out: &mut Output) -> Result<(), CodeError> {
        Ok(out.emit((values[0], values.iter().sum::<i64>()))?)
    }
}

#[test]
fn batches_give_the_rows_and_rejects_that_single_rows_do() {
    let project = Project::new();
    for file in 0..20 {
        let line = |row: usize| {
            let n = if (file, row) == (3, 7) { "x".into() } else { (300 * file + row).to_string() };
            let price = if (file, row) == (5, 9) { "soon" } else { "1.50" };
            let text = ["", "a", "éa", "aé", "\"\""][row * 7 % 5];
            let note = if file % 2 == 0 { "plain" } else { "\"a, \"\"b\"\"\"" };
            format!("{text},{note},{n},{price}")
        };
        project.write(&format!("in/{file:02}.csv"), table("text,note,n,price", 300, line));
    }
    let [by_row, by_batch] = [false, true].map(|takes_batches| {
        let code = Parts { takes_batches, ..Parts::default() };
        let topology = (reading(&project).map("m", "s").mapper(code.clone()))
            .sink("mapped", "m", "mapped.csv")
            .aggregate("g", "s", ["text"])
            .set("select", "n")
            .reducer(code.clone())
            .sink("reduced", "g", "reduced.csv");
        let summary = joinflow::run(&topology.build().unwrap(), &Settings::default()).unwrap();
        let causes = summary.causes.iter().map(|cause| (cause.line, cause.reason.clone()));
        let results =
            (project.rows("mapped.csv"), project.rows("reduced.csv"), BTreeSet::from_iter(causes));
        (results, code.single_rows.load(Relaxed))
    });
    assert!(by_batch.0 == by_row.0);
    assert_eq!((by_row.0.0.len(), by_row.1), (5998, 12_000));
    assert!((3..=900).contains(&by_batch.1), "{} rows came one at a time", by_batch.1);
}

#[test]
fn a_reducer_gets_values_in_its_order_and_then_the_inputs_at_any_number_of_workers() {
    let project = Project::new();
    let n = |row: usize| row * 7919 % 1000;
    for file in 0..3 {
        let line = |row| format!("{},{}", row % 5, n(file * 3000 + row));
        project.write(&format!("in/{file}.csv"), table("key,n", 3000, line));
    }
    project.write("in/3.csv", "key,n\nbad,1\n0,x\n");
    let mut expected = Vec::new();
    for key in 0..5 {
        let mut values: Vec<usize> = (0..9000).filter(|row| row % 5 == key).map(n).collect();
        values.sort_by_key(|n| n % 10);
        expected.extend((1..).zip(values).map(|(rank, n)| format!("{key},{rank},{n}")));
    }
    expected.sort();
    let source = reading(&project).set("on_duplicate", "read");
    let topology = source.aggregate("g", "s", ["key"]).reducer(Ranks);
    let topology = topology.sink("o", "g", "out").build().unwrap();
    for workers in [1, 4] {
        let summary = joinflow::run(&topology, &settings(&project, workers)).unwrap();
        assert!(project.rows("out") == expected, "{workers} workers");
        assert_eq!(summary.rejected, 2);
    }
}

#[test]
fn a_late_row_replaces_the_rows_of_its_group_after_a_restart() {
    let project = Project::new();
    let topology = reading(&project).aggregate("g", "s", ["key"]).reducer(Ranks);
    let topology = topology.sink("t", "g", "table.csv").sink("c", "g", "changes").build().unwrap();
    once(project.write("in/a.csv", "key,n\na,5\nb,7\n"), &topology, 2).unwrap();
    std::fs::remove_dir_all(project.path("changes")).unwrap();
    once(project.write("in/b.csv", "key,n\na,15\na,3\n"), &topology, 3).unwrap();
    assert_eq!(project.rows("table.csv"), ["a,1,3", "a,2,5", "a,3,15", "b,1,7"]);
    assert_eq!(project.rows("changes"), ["a,1,3,2,false", "a,2,5,2,false", "a,3,15,2,false"]);
}

fn different(project: &Project, shift: usize) -> Builder {
    let custom = reading(project).aggregate("custom", "s", ["key"]).reducer(Different);
    (custom.combiner(Different).partitioner(Shifted(shift)).sink("a", "custom", "custom.csv"))
        .aggregate("built_in", "s", ["key"])
        .set("select", "count(DISTINCT n) AS different")
        .sink("b", "built_in", "built_in.csv")
}

#[test]
fn combined_state_is_restored_at_any_number_of_workers() {
    let (project, mut random) = (Project::new(), fastrand::Rng::with_seed(7));
    let topology = different(&project, 0).build().unwrap();
    for (file, workers) in [1, 3, 3, 2, 5, 1].into_iter().enumerate() {
        let lines = (0..500).map(|_| format!("{},{}\n", random.u32(..40), random.u32(..60)));
        project.write(&format!("in/{file}.csv"), format!("key,n\n{}", String::from_iter(lines)));
        let status = once(&project, &topology, workers).unwrap().status;
        assert_eq!(project.rows("custom.csv"), project.rows("built_in.csv"));
        assert_eq!(status.aggregates["custom"].groups, 40);
        assert!(status.aggregates["custom"].partials < status.aggregates["custom"].rows_in / 2);
    }
}

#[test]
fn groups_that_a_partitioner_placed_go_to_disk_and_come_back() {
    let (project, mut random) = (Project::new(), fastrand::Rng::with_seed(7));
    let topology = different(&project, 0).build().unwrap();
    let mut options = WatchOptions::default();
    options.once = true;
    for (file, memory) in [1 << 30, 1, 1, 1 << 30, 1 << 30].into_iter().enumerate() {
        let lines = (0..200).map(|_| format!("{},{}\n", random.u32(..40), random.u32(..60)));
        project.write(&format!("in/{file}.csv"), format!("key,n\n{}", String::from_iter(lines)));
        let settings = settings(&project, 3).with_memory(memory);
        joinflow::watch(&topology, &settings, options).unwrap().join().unwrap();
        assert_eq!(project.rows("custom.csv"), project.rows("built_in.csv"));
    }
    let watched = project.rows("custom.csv");
    ["custom.csv", "built_in.csv"]
        .iter()
        .for_each(|name| std::fs::remove_file(project.path(name)).unwrap());
    joinflow::run(&topology, &settings(&project, 3).with_memory(1)).unwrap();
    assert_eq!(project.rows("custom.csv"), watched);
}

#[test]
fn custom_state_goes_to_disk_and_back_at_any_number_of_workers() {
    let (project, mut random) = (Project::new(), fastrand::Rng::with_seed(8));
    let listed = different(&project, 0).aggregate("listed", "s", ["key"]).reducer(Different);
    let topology =
        listed.partitioner(Shifted(1)).sink("c", "listed", "listed.csv").build().unwrap();
    for (file, (workers, memory)) in
        [(2, None), (2, Some(1)), (3, Some(1)), (3, Some(1)), (2, None)].into_iter().enumerate()
    {
        let lines = (0..300).map(|_| format!("{},{}\n", random.u32(..100), random.i64(..) >> 60));
        project.write(&format!("in/{file}.csv"), format!("key,n\n{}", String::from_iter(lines)));
        let mut settings = settings(&project, workers);
        settings.memory = memory;
        once_with(&topology, &settings).unwrap();
        assert_eq!(project.rows("custom.csv"), project.rows("built_in.csv"), "file {file}");
        assert_eq!(project.rows("listed.csv"), project.rows("built_in.csv"), "file {file}");
    }
}

#[test]
fn a_partitioner_also_places_the_rows_that_bypass_the_combiner() {
    let project = Project::new();
    project.write("in/a.csv", table("key,n", 160_000, |row| format!("{},{row}", row % 150_000)));
    let topology = reading(&project).aggregate("g", "s", ["key"]).set("select", "count(*) AS n");
    let topology = topology.partitioner(Shifted(1)).sink("o", "g", "out").build().unwrap();
    let summary = joinflow::run(&topology, &settings(&project, 2)).unwrap();
    assert_eq!(summary.status.aggregates["g"].groups, 150_000);
}

#[test]
fn state_that_other_code_left_is_refused() {
    let project = Project::new();
    project.write("in/a.csv", "key,n\n1,1\n2,2\n");
    once(&project, &different(&project, 0).build().unwrap(), 2).unwrap();
    let moved = different(&project, 1).build().unwrap();
    fails_saying(once(&project, &moved, 2), "partitioner has changed");

    let text = different(&project, 0).to_string().replace("reducer = \"custom\"", "reducer = 'v2'");
    let renamed = Topology::from_text(&text, project.path("")).with_reducer("v2", Different);
    let renamed = renamed.with_combiner("custom", Different).with_partitioner("custom", Shifted(0));
    fails_saying(once(&project, &renamed, 2), "`aggregate.custom.reducer` has changed");
}

#[test]
fn without_groups_a_reducer_runs_once_even_on_no_rows() {
    let project = Project::new();
    let topology = reading(&project).aggregate("g", "s", []).reducer(Different).combiner(Different);
    let topology = topology.sink("o", "g", "out.csv").build().unwrap();
    for (text, expected) in [("n\n", "0"), ("n\n1\n2\n1\n", "2")] {
        joinflow::run(&topology, &settings(project.write("in/a.csv", text), 3)).unwrap();
        assert_eq!(project.rows("out.csv"), [expected]);
    }
}

#[test]
fn a_panic_in_a_programs_code_is_an_error_and_leaves_no_output() {
    let project = Project::new();
    project.write("in/a.csv", "key,n\nnot a number,1\n");
    let outcome = joinflow::run(&different(&project, 0).build().unwrap(), &settings(&project, 2));
    assert!(matches!(fails_saying(outcome, "not an integer"), Error::Panic { .. }));
    assert!(!project.path("built_in.csv").exists());
}

#[test]
fn mistakes_in_a_built_topology_are_named() {
    let project = Project::new();
    project.write("in/a.csv", "key,n\n");
    let group = || reading(&project).aggregate("g", "s", ["key"]);
    for (builder, phrase) in [
        (Topology::builder("").set("path", "x"), "before any node"),
        (group().set("kep", "1h"), "did you mean `keep`?"),
        (group().set("keep", None::<i64>), "`keep` cannot have this value"),
        (group().aggregate("g", "s", ["n"]), "duplicate key"),
        (group().combiner(Different), "needs a `reducer`"),
        (group().reducer(Ranks).combiner(Different), "but the reducer `i64`"),
        (group().reducer(Ranks).set("having", "n > 1"), "a reducer's rows"),
        (reading(&project).aggregate("g", "s", ["n"]).reducer(Ranks), "two columns named `n`"),
        (group().callback("c", "g", |_| Ok(())).set("format", "csv"), "apply to a callback"),
    ] {
        let topology = builder.sink("o", "g", "out").build();
        fails_saying(topology.and_then(|it| joinflow::run(&it, &Settings::default())), phrase);
    }
}
