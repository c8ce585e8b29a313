//! The source, whose snapshots replace each other.

use crate::support::postgres::{Database, Server};
use crate::support::watch::until;

const LOOKUP: &str = "source.orders.path = 'in'
source.users = { postgres = '@', query = 'SELECT id, tier FROM users; ', poll = '50ms' }
join.j = { left = 'orders', right = 'users', on = 'id', match = 'latest' }
sink.out = { input = 'j', path = 'out' }";
const USERS: &str = "CREATE TABLE users (id integer, tier text, seen integer);
    INSERT INTO users VALUES (1, 'gold', 0), (2, 'iron', 0)";

#[test]
fn a_snapshot_keeps_its_types_and_values() {
    let Some(database) = Database::new() else { return };
    database.sql(
        r#"CREATE TABLE "A b" (s text, i smallint, n bigint, d numeric(6,2), r real, f float8, b boolean, day date,
             local timestamp, at timestamptz, u uuid, j jsonb, free numeric, list integer[]);
           INSERT INTO "A b" VALUES (E'a\tb\\N\n\b"é', 1, -9223372036854775808, -1.5, 0.1, 'NaN', true, '2026-02-01',
             '2026-02-01 10:00:00.5', '2026-02-01 10:00:00+05:30', gen_random_uuid(), '{"a": [1]}', 1e-50, '{1,2}');
           INSERT INTO "A b" (s, f, b) VALUES ('', '-Infinity', false); INSERT INTO "A b" DEFAULT VALUES"#,
    );
    let copy = "source.s = { postgres = '@', table = 'A b' }\nsink.o = { input = 's', postgres = '@', table = 't' }";
    database.run(copy).exits(0);
    assert_eq!(database.sql("TABLE t"), database.sql(r#"TABLE "A b""#));
    let types = database
        .columns(r#""A b""#)
        .replace("free numeric, list integer[]", "free text, list text");
    assert_eq!(database.columns("t"), types);
    database
        .run(
            &copy.replace(
                "table = 'A b'",
                r#"query = "SELECT 'infinity'::timestamptz AS at -- open""#,
            ),
        )
        .exits(0);
    assert_eq!(database.sql("TABLE t"), ["9999-12-31 00:00:00+00"]);
}

#[test]
fn a_poll_commits_only_when_the_rows_have_changed() {
    let Some(database) = Database::new() else { return };
    database.sql(USERS);
    let project = database.topology(LOOKUP);
    let watching = project.watch();
    let commit = project.deliver("in/1.csv", "id,n\n1,1\n").status()["commit"].clone();
    // The update moves a row, so the same rows come in another order.
    database.sql("UPDATE users SET seen = 1 WHERE id = 1");
    let scans =
        || database.sql("SELECT seq_scan FROM pg_stat_user_tables")[0].parse::<u64>().unwrap();
    let before = scans();
    until(|| scans() > before + 3, true);
    assert_eq!(project.status()["commit"], commit);

    let held = || project.status()["joins"]["j"]["held_right"].clone();
    database.sql("DELETE FROM users WHERE id = 2; UPDATE users SET tier = 'lead'");
    until(held, 1);
    project.deliver("in/2.csv", "id,n\n1,2\n");
    database.sql("DELETE FROM users");
    until(held, 0);
    database.sql("INSERT INTO users VALUES (1, 'gold', 0), (2, 'iron', 0)");
    until(held, 2);
    let rows = watching.stop().code.map(|_| project.status()["sources"]["users"]["rows"].clone());
    project.move_in("in/3.csv", "id,n\n1,3\n").once(&[]).exits(0);
    assert_eq!(Some(project.status()["sources"]["users"]["rows"].clone()), rows);
    assert_eq!(project.rows("out"), ["1,1,gold", "1,2,lead", "1,3,gold"]);
    project.once(&["--rebuild", "--restate"]).exits(0);
    assert_eq!(project.rows("out"), ["1,1,gold", "1,2,gold", "1,3,gold"]);
}

#[test]
fn a_snapshot_that_is_no_lookup_is_a_table() {
    let Some(database) = Database::new() else { return };
    database.sql(USERS);
    let project = database.topology(
        "source.users = { postgres = '@', table = 'public.users' }
         query.n.sql = 'SELECT tier, count(*) AS n FROM users GROUP BY tier'
         sink.out = { input = 'n', path = 'n.csv' }",
    );
    for tier in ["gold", "iron", "gold"] {
        database.sql(&format!("UPDATE users SET tier = '{tier}'"));
        project.once(&[]).exits(0);
        assert_eq!(project.rows("n.csv"), [format!("{tier},2")]);
    }
}

#[test]
fn while_the_database_is_down_the_last_snapshot_serves() {
    let Some(mut server) = Server::new("5432") else { return };
    server.start(&[]);
    let database = server.database();
    database.sql(USERS);
    let project = database.topology(LOOKUP);
    let watching = project.watch();
    let outage = || project.status()["outages"][0]["end"].clone();
    server.crash();
    until(outage, "the database of [source.users]");
    project.deliver("in/1.csv", "id,n\n2,1\n");
    watching.stop();
    let _watching = project.move_in("in/2.csv", "id,n\n1,2\n").spawn_watch(&[]);
    until(outage, "the database of [source.users]");
    server.start(&[]);
    project.wait("in/2.csv").exits(0);
    assert_eq!(
        (project.rows("out"), outage()),
        (vec!["1,2,gold".into(), "2,1,iron".into()], ().into())
    );
}

#[test]
fn mistakes_are_named_and_the_query_cannot_write() {
    let Some(database) = Database::new() else { return };
    database.sql(USERS);
    let run = |keys: &str| {
        database.run(&format!("source.s = {{ {keys} }}\nsink.o = {{ input = 's', path = '-' }}"))
    };
    run("postgres = '@'").exits(2).says(&["either `table` or `query`"]);
    run("postgres = '@', table = 'users', after = 'delete'")
        .exits(2)
        .says(&["`after` does not apply"]);
    run("path = 'in', query = 'SELECT 1'").exits(2).says(&["`query` does not apply"]);
    run("postgres = '@', table = 'userz'")
        .exits(1)
        .says(&["[source.s]", "\"userz\" does not exist"]);
    run("postgres = '@', query = 'DELETE FROM users RETURNING id'").exits(1).says(&["read-only"]);
    assert_eq!(
        run("postgres = '@', query = 'SELECT id FROM users LIMIT 0'").exits(0).stdout,
        "id\n"
    );
}

#[cfg(feature = "cluster")]
#[test]
fn a_cluster_reads_one_snapshot() {
    let Some(database) = Database::new() else { return };
    database.sql("CREATE TABLE users AS SELECT id, md5(id::text) AS tier FROM generate_series(1, 150000) AS id");
    let project = database.topology(LOOKUP).move_in("in/1.csv", "id\n1\n150000\n");
    project.on_cluster(2, &["watch", "t.toml", "--once"]).exits(0);
    let expected = database.sql("SELECT id || ',' || tier FROM users WHERE id IN (1, 150000)");
    assert_eq!(project.rows("out"), expected);
}
