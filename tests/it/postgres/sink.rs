//! What the sink writes, and what it leaves alone.

use super::{CORRECTED, STREAM};
use crate::support::postgres::Database;
use crate::support::table;

#[test]
fn a_new_table_has_typed_columns_and_every_value() {
    let Some(database) = Database::new() else { return };
    database.project.write(
        "in/a.jsonl",
        r#"{"s":"a\tb\\N\r\n\\.","n":-9223372036854775808,"d":"1.50","f":"-inf","b":true,"day":"2026-02-01","at":"2026-02-01 10:00:00.5+02:00","p":"2.345"}
           {"s":"","n":null,"d":"0.000000000000000000000001"}"#,
    );
    let types =
        "n = 'integer', d = 'decimal', f = 'float', b = 'boolean', day = 'date', at = 'timestamp'";
    database.sql("DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET timezone = ''Asia/Tokyo''', current_database()); END $$");
    let topology = STREAM.replace("'t'", "'t', types = { p = 'decimal(5,2)' }");
    database.run(&format!("source.s.types = {{ {types} }}\n{topology}")).exits(0);
    assert_eq!(
        database.columns("t"),
        "s text, n bigint, d numeric, f double precision, b boolean, day date, at timestamp with time zone, \
         p numeric(5,2)"
    );
    assert_eq!(
        database.sql("SELECT to_json(s), n, d, f, b, day, at, p FROM t"),
        [
            r#"""|NULL|0.000000000000000000000001|NULL|NULL|NULL|NULL|NULL"#,
            r#""a\tb\\N\r\n\\."|-9223372036854775808|1.50|-Infinity|t|2026-02-01|2026-02-01 08:00:00.5+00|2.35"#
        ]
    );
}

#[test]
fn names_stay_data_and_those_past_a_limit_are_refused() {
    let Some(database) = Database::new() else { return };
    database.sql("CREATE TABLE kept ()");
    database
        .project
        .write("in/a.csv", "\"a\"\"); DROP TABLE kept; --\",Größe,select,$1\n1,2,3,4\n");
    let odd = STREAM.replace("'t'", r#""it's.x\"; DROP TABLE kept; --""#);
    database.run(&odd).exits(0);
    database.run(&odd).exits(0);
    let columns = r#""a""); DROP TABLE kept; --", "Größe", "select", "$1""#;
    let rows = database
        .sql(&format!(r#"TABLE kept; SELECT {columns} FROM "it's"."x""; DROP TABLE kept; --""#));
    assert_eq!(rows, ["1|2|3|4"]);
    let wide = Vec::from_iter((0..1601).map(|n| format!("c{n}"))).join(",");
    for (header, cause) in
        [(&*"é".repeat(32), "63 bytes"), ("xmin", "system column"), (&wide, "1600 columns")]
    {
        database.project.write("in/a.csv", format!("{header}\n"));
        database.run(STREAM).exits(2).says(&[cause]);
    }
}

#[test]
fn run_replaces_the_rows_and_leaves_views_grants_and_indexes() {
    let Some(database) = Database::new() else { return };
    database.project.write("in/a.csv", "id,old,seen\n1,a,b\n");
    database.run(STREAM).exits(0);
    database.sql("CREATE VIEW v AS SELECT id, seen FROM t; CREATE INDEX own ON t (id); GRANT SELECT ON t TO PUBLIC");
    database.project.write("in/a.csv", "new,ID\nx,2\n");
    database.run(STREAM).exits(0);
    assert_eq!(database.columns("t"), "id text, seen text, new text");
    let kept = "SELECT to_regclass('own'), has_table_privilege('public', 't', 'SELECT'), * FROM v";
    assert_eq!(database.sql(kept), ["own|t|2|NULL"]);
    // A table of this size is truncated.
    database.project.write("in/a.csv", table("id,new", 25_000, |n| format!("{n},{n:01500}")));
    database.run(STREAM).exits(0);
    database.project.write("in/a.csv", "id,new\n3,4\n");
    database.run(&STREAM.replace("'t'", "'t', types = { new = 'int32' }")).exits(0);
    assert_eq!(database.sql("SELECT id, new + 1, pg_relation_size('t') < 1e5 FROM t"), ["3|5|t"]);
}

#[test]
fn rows_of_anyone_else_are_never_touched() {
    let Some(database) = Database::new() else { return };
    let project = database.project.move_in("in/a.csv", "n\n1\n");
    database.sql("CREATE TABLE t AS SELECT 'mine' AS n");
    database.run(STREAM).exits(1).says(&["rows that joinflow did not write"]);
    project.once(&["--rebuild"]).exits(1).says(&["rows that joinflow did not write"]);
    database.sql("DELETE FROM t");
    database.run(STREAM).exits(0);
    database.sql("INSERT INTO t VALUES ('mine')");
    database.run(STREAM).exits(1).says(&["rows that joinflow did not write"]);
    assert_eq!(database.sql("DELETE FROM t WHERE n = 'mine'; TABLE t"), ["1"]);

    let watching = project.watch();
    project.wait("in/a.csv").exits(0);
    database
        .run(STREAM)
        .exits(1)
        .says(&["the table t of [sink.out] holds the output of a `watch`"]);
    project.once(&["--state", "other"]).exits(1).says(&["holds the output of a `watch`"]);
    project.once(&["--state", "other", "--rebuild"]).exits(0);
    project.move_in("in/b.csv", "n\n2\n");
    watching.end().exits(1).says(&["holds the output of a `watch`"]);
    assert_eq!(database.sql("TABLE t"), ["1"]);

    let twice = "\nsink.again = { input = 's', postgres = '@', table = 'public.u' }";
    database
        .run(&(STREAM.replace("'t'", "'u'") + twice))
        .exits(1)
        .says(&["give each sink its own"]);
}

#[test]
fn a_value_that_the_server_cannot_store_costs_only_its_row() {
    let Some(database) = Database::new() else { return };
    database.sql(
        "CREATE TABLE t (id integer PRIMARY KEY, note varchar(5), added date DEFAULT '2026-01-01')",
    );
    let project = database.topology(STREAM);
    let watching = project.watch();
    let row = |n| match n {
        7 => r#"{"ID":"seven"}"#.into(),
        500 => r#"{"ID":1}"#.into(),
        30_000 => r#"{"ID":30000,"note":"far too long"}"#.into(),
        _ => format!(r#"{{"ID":{n},"note":"fine"}}"#),
    };
    project.deliver("in/a.jsonl", table(r#"{"ID":-1,"note":"a\u0000"}"#, 40_000, row));
    project.deliver("in/b.jsonl", r#"{"ID":7,"note":"later"}"#);
    assert_eq!(database.sql("SELECT count(*), count(added) FROM t"), ["39998|39998"]);
    let status = project.status();
    assert_eq!((&status["rejected"], &status["sinks"]["out"]["rows"]), (&4.into(), &39_998.into()));
    let rejects = crate::support::files(&project.path("t.rejects"));
    let rejects: String =
        rejects.iter().map(|file| std::fs::read_to_string(file).unwrap()).collect();
    assert!(rejects.lines().count() == 4 && rejects.contains("far too long"), "{rejects}");
    watching.stop();

    project.write("in/a.jsonl", r#"{"ID":1,"note":"a\u0000"}"#);
    database.run(&STREAM.replace("'t'", "'u'")).exits(3).says(&["1 row rejected"]);
    assert_eq!(database.sql("TABLE u"), ["7|later"]);
}

#[test]
fn rows_that_the_server_refuses_are_announced_once() {
    let Some(database) = Database::new() else { return };
    database.sql("CREATE TABLE t (id integer PRIMARY KEY)");
    let notify = "\n[notify]\ncommand = ['sh', '-c', 'cat >> events']";
    let project = database.topology(&(STREAM.to_owned() + notify));
    project.write("in/a.csv", "id\n1\n1\nseven\n").once(&[]).exits(3);
    project.once(&[]);
    project.write("in/b.csv", "id\n1\n2\n").once(&[]).exits(3);
    let events = project.read("events");
    let message = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["message"].take();
    let messages = Vec::from_iter(events.lines().map(message));
    assert_eq!(messages, ["sink.out rejected 2 rows", "sink.out rejected 1 row"]);
}

#[test]
fn a_table_loses_rows_by_an_indexed_key_and_a_rebuild_keeps_its_views() {
    let Some(database) = Database::new() else { return };
    let project = database.topology(CORRECTED);
    let watching = project.watch();
    project
        .deliver("in/a.csv", "city,amount\nOslo,1\nOslo,1\n,5\n")
        .deliver("in/b.csv", "city,amount\nRome,2\n");
    database.sql("CREATE UNIQUE INDEX ON reports.totals (city); CREATE VIEW v AS SELECT city, total FROM reports.totals");
    project.deliver("in/a.csv", "city,amount\nOslo,1\n,7\n");
    assert_eq!(database.sql("TABLE v"), ["NULL|7", "Oslo|1", "Rome|2"]);
    project.joinflow(&["withdraw", "t.toml", "in/b.csv"]).exits(0);
    assert_eq!(database.sql("SELECT city, amount FROM orders"), ["NULL|7", "Oslo|1"]);
    assert_eq!(
        database.sql("SELECT count(*) FROM pg_indexes WHERE indexdef LIKE '%(_row)'"),
        ["2"]
    );
    watching.stop();

    database
        .topology(&CORRECTED.replace("sum(amount)", "sum(amount) * 2"))
        .once(&["--rebuild"])
        .exits(0);
    assert_eq!(database.sql("TABLE v"), ["NULL|14", "Oslo|2"]);
    project.move_in("in/a.csv", "city,amount\nOslo,4\n").once(&[]).exits(0);
    assert_eq!(database.sql("TABLE v"), ["Oslo|8"]);
}

#[test]
fn the_table_of_an_aggregate_can_be_added_and_edited_without_a_rebuild() {
    let Some(database) = Database::new() else { return };
    let counts = "source.s.path = 'in'\nsink.file = { input = 'n', path = 'n.csv' }
        aggregate.n = { input = 's', group_by = 'city', select = ['count(*) AS n'] }\n";
    let mirror = "map.m = { input = 'n', where = 'n > 0' }\nsink.db = { input = 'm', postgres = '@', table = 't' }";
    let project = database.topology(counts).move_in("in/a.csv", "city\nOslo\nOslo\nRome\n");
    project.once(&[]).exits(0);
    database.topology(&[counts, mirror].concat()).once(&[]).exits(0);
    assert_eq!(database.sql("SELECT city, n FROM t"), ["Oslo|2", "Rome|1"]);
    database.topology(&[counts, &mirror.replace("n > 0", "n > 1")].concat()).once(&[]).exits(0);
    project.move_in("in/b.csv", "city\nOslo\n").once(&[]).exits(0);
    assert_eq!(database.sql("SELECT city, n FROM t"), ["Oslo|3"]);
}

#[test]
fn columns_that_come_late_are_added() {
    let Some(database) = Database::new() else { return };
    let project = database.topology(
        "source.s.path = 'in'\nsource.users.path = 'users'
         join.j = { left = 's', right = 'users', on = 'id', kind = 'left', match = 'all' }
         sink.out = { input = 'j', postgres = '@', table = 't' }",
    );
    std::fs::create_dir(project.path("users")).unwrap();
    let _watching = project.watch();
    project
        .deliver("in/a.csv", "id,name\n1,pen\n2,ink\n")
        .deliver("users/u.csv", "id,name,city\n1,Ada,Oslo\n");
    let rows = database.sql("SELECT to_jsonb(t) - '_row' FROM t");
    let file = "source.s.path = 'in'\nsource.users.path = 'users'
         join.j = { left = 's', right = 'users', on = 'id', kind = 'left', match = 'all' }
         sink.out = { input = 'j', postgres = '@', table = 'once' }";
    project
        .write("once.toml", file.replace('@', &database.url))
        .joinflow(&["run", "once.toml"])
        .exits(0);
    assert_eq!(rows, database.sql("SELECT to_jsonb(once) FROM once"));
}
