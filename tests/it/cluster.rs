//! `--peers`: what a cluster computes, how it shares the work, and whom it lets in.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::support::cluster::{Peers, SECRET};
use crate::support::watch::{Watching, until};
use crate::support::{Project, files, finish, table};

pub const LOOKUP: &str = r#"
source.orders = { path = "in/orders", settle = "0s" }
source.users = { path = "in/users", settle = "0s" }
join.named = { left = "orders", right = "users", on = "user", match = "latest", strategy = "auto" }
sink.parts = { input = "named", path = "out/parts" }
"#;

fn numbers(list: &Value, name: &str) -> Vec<u64> {
    let number = |item: &Value| item.get(name).unwrap_or(item).as_u64().unwrap();
    list.as_array().unwrap().iter().map(number).collect()
}

/// The largest over the mean.
fn imbalance(shares: &[u64]) -> f64 {
    (*shares.iter().max().unwrap() * shares.len() as u64) as f64 / shares.iter().sum::<u64>() as f64
}

fn with_users(count: usize) -> Project {
    let project = Project::new();
    project
        .write("in/users/a.csv", table("user,city", count, |user| format!("{user},c{}", user % 7)));
    project
}

#[test]
fn every_format_and_sink_gives_what_one_process_does() {
    let project = with_users(500);
    let order = |row: usize| {
        if row % 9000 == 7 { "bad".into() } else { format!("{row},{},{}.5", row % 600, row % 90) }
    };
    project.write("plain.csv", table("order,user,amount", 2000, order));
    for name in ["a.csv.gz", "b.parquet", "c.jsonl", "d.xlsx", "e.json"] {
        let convert = format!(
            "source.s.path = 'plain.csv'\nsink.o = {{ input = 's', path = 'in/orders/{name}' }}"
        );
        project.run(&convert, &[]).exits(3);
    }
    // Several pieces, so that the processes share it.
    project
        .write("in/orders/large.csv", table("order,user,amount", 150_000, |row| order(row + 2000)));
    let topology = LOOKUP.to_owned()
        + r#"
map.few = { input = "named", where = "amount > 89", select = ["order", "city", "amount * 2 AS twice"] }
aggregate.cities = { input = "named", group_by = "city", select = ["sum(amount) AS total", "count(DISTINCT user) AS users"] }
sink.sorted = { input = "few", path = "out/sorted.csv", sort_by = ["city DESC", "order"] }
sink.split = { input = "few", path = "out/split", partition_by = "city" }
sink.columns = { input = "few", path = "out/few.parquet" }
sink.printed = { input = "cities", path = "-", sort_by = "city" }
"#;
    let results = |printed: String| {
        let mut rejects: Vec<String> = files(&project.path("t.rejects"))
            .iter()
            .map(|file| std::fs::read_to_string(file).unwrap())
            .collect();
        rejects = rejects.concat().lines().map(String::from).collect();
        rejects.sort();
        let read_back =
            project.joinflow(&["join", "out/few.parquet", "out/sorted.csv", "--on", "order"]);
        let counts = (read_back.exits(0).stdout.lines().count(), rejects.len());
        (
            counts,
            printed,
            project.read("out/sorted.csv"),
            project.rows("out/split"),
            rejects,
            project.rows("out/parts"),
        )
    };
    let alone = results(project.run(&topology, &[]).exits(3).stdout);
    assert!(alone.0.0 > 1000 && alone.0.1 > 10);
    let together =
        results(project.on_cluster(3, &["run", "t.toml", "--workers", "2"]).exits(3).stdout);
    assert_eq!((&together.0, &together.1), (&alone.0, &alone.1));
    assert!(together == alone);
}

#[test]
fn a_broadcast_moves_no_left_row_and_salting_levels_a_hot_key() {
    let project = with_users(100);
    let order =
        |row: usize| format!("{row},{},{:50}", if row % 10 < 8 { 1 } else { row % 100 }, "x");
    project.write("in/orders/a.csv", table("order,user,note", 180_000, order));
    for (strategy, most_sent) in [("auto", 0.01), ("shuffle", 0.45)] {
        project.write("t.toml", LOOKUP.replace("auto", strategy));
        let status =
            project.on_cluster(3, &["run", "t.toml", "--json", "--workers", "1"]).exits(0).json();
        let (join, processes) = (&status["joins"]["named"], &status["cluster"]["processes"]);
        assert_eq!(join["strategy"], strategy.replace("auto", "broadcast"));
        assert_eq!(
            (project.rows("out/parts").len(), files(&project.path("out/parts")).len()),
            (180_000, 3)
        );
        // Without salting, one would get 2.6 times its share.
        assert!(imbalance(&numbers(&join["reducer_rows"], "")) < 1.8, "{join}");
        let [read, sent] = ["read_bytes", "sent_bytes"].map(|name| numbers(processes, name));
        assert!(imbalance(&read) < 1.3, "{processes}");
        assert!(
            sent.iter().sum::<u64>() as f64 <= most_sent * read.iter().sum::<u64>() as f64,
            "{processes}"
        );
    }
}

#[test]
fn a_process_with_a_small_budget_does_not_wait_for_ever_on_one_with_a_large_budget() {
    const KEYS: usize = 100_000;
    let project = Project::new();
    project.write("in.csv", table("a,b,c,d", KEYS, |key| format!("a{key},b{key},c{key},d{key}")));
    let topology = "source.s.path = 'in.csv'
        distinct.a = { input = 's', on = 'a' }
        distinct.b = { input = 'a', on = 'b' }
        distinct.c = { input = 'b', on = 'c' }
        distinct.d = { input = 'c', on = 'd' }
        sink.o = { input = 'd', path = 'out' }";
    project.write("t.toml", topology);
    for (budgets, workers) in
        [(["48MiB", "8GiB"], "1"), (["8GiB", "48MiB"], "1"), (["48MiB", "8GiB"], "2")]
    {
        let peers = Peers::new(2);
        let running = [0, 1].map(|process| {
            let args = ["run", "t.toml", "--workers", workers, "--memory", budgets[process]];
            Watching::start(peers.enrol(project.command(&args), process))
        });
        running.into_iter().for_each(|process| _ = process.end().exits(0));
        assert_eq!(project.rows("out").len(), KEYS);
    }
}

#[test]
fn a_copied_lookup_table_follows_every_change() {
    let (project, peers) = (with_users(3), Peers::new(3));
    project.write(
        "t.toml",
        LOOKUP
            .replace("auto", "broadcast")
            .replace("orders = {", "orders = { on_duplicate = 'read',"),
    );
    // Three files found together go to three processes.
    let deliver = |round: usize| {
        for name in ["a", "b", "c"] {
            project.write(
                &format!(".next/{name}.csv"),
                table("order,user", 5, |user| format!("{round},{user}")),
            );
        }
        project.rename(".next", &format!("in/orders/{round}"));
        ["a", "b", "c"]
            .iter()
            .for_each(|name| _ = project.wait(&format!("in/orders/{round}/{name}.csv")).exits(0));
    };
    project.write("in/orders/.keep", "");
    let _running = peers.start(|| project.command(&["watch", "t.toml", "--workers", "2"]));
    project.wait("in/users/a.csv").exits(0);
    deliver(1);
    project.deliver("in/users/b.csv", "user,city\n1,new\n3,late\n");
    project.deliver("in/users/a.csv", "user,city\n0,again\n");
    deliver(2);
    let mut expected =
        ["1,0,c0", "1,1,c1", "1,2,c2", "1,3,late", "2,0,again", "2,1,new", "2,3,late"].repeat(3);
    expected.sort_unstable();
    assert_eq!(project.rows("out/parts"), expected);
    assert_eq!(project.status()["joins"]["named"]["strategy"], "broadcast");
}

#[test]
fn state_is_shared_evenly_and_moves_between_one_process_and_four() {
    let project = with_users(20_000);
    project.write("t.toml", LOOKUP).write("in/orders/0.csv", "order,user\n0,20000\n");
    for (round, processes) in [(1, 4), (2, 1), (3, 2), (4, 4)] {
        project.write(
            &format!("in/users/{round}.csv"),
            format!("user,city\n{},late\n", 19_999 + round),
        );
        project.write(
            &format!("in/orders/{round}.csv"),
            format!("order,user\n{round},{}\n", 20_000 + round),
        );
        project.on_cluster(processes, &["watch", "t.toml", "--once", "--workers", "1"]).exits(0);
        let status = project.status();
        assert_eq!(
            (project.rows("out/parts").len(), &status["joins"]["named"]["waiting"]),
            (round, &1.into())
        );
        match processes {
            1 => assert_eq!(status["cluster"], Value::Null),
            _ => assert!(imbalance(&numbers(&status["cluster"]["processes"], "state_bytes")) < 1.1),
        }
    }
}

#[test]
fn strangers_are_refused_and_disturb_nothing() {
    let (project, peers) = (with_users(1), Peers::new(2));
    project.write("t.toml", LOOKUP).write("other.toml", LOOKUP.replace("auto", "shuffle"));
    let running = peers.start(|| project.command(&["watch", "t.toml", "--workers", "1"]));
    project.deliver("in/orders/1.csv", "order,user\n1,0\n");

    let _silent: Vec<TcpStream> =
        peers.0.iter().map(|at| TcpStream::connect(at).unwrap()).collect();
    let (mut stray, mut answer) = (TcpStream::connect(&peers.0[0]).unwrap(), Vec::new());
    stray.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    _ = stray.read_to_end(&mut answer);
    assert!(!String::from_utf8_lossy(&answer).contains(SECRET));
    let elsewhere = Peers(vec![peers.0[0].clone(), Peers::new(1).0.remove(0)]);
    for (args, secret, cause) in [
        (["watch", "t.toml", "--workers", "1"], "another long secret", "the secret differs"),
        (["watch", "other.toml", "--workers", "1"], SECRET, "the topology differs"),
        (
            ["watch", "t.toml", "--workers", "2"],
            SECRET,
            "--workers differs: 1 in process 0, 2 in process 1",
        ),
        (["run", "t.toml", "--workers", "1"], SECRET, "the command differs"),
    ] {
        let mut command = elsewhere.enrol(project.command(&args), 1);
        finish(command.env("JOINFLOW_CLUSTER_SECRET", secret)).exits(1).says(&[cause]);
        until(|| running[0].log().contains(cause), true);
    }
    let twin = Watching::start(
        elsewhere.enrol(project.command(&["watch", "t.toml", "--workers", "1"]), 1),
    );
    until(|| twin.log().contains("it has another process 1 already"), true);

    project.deliver("in/orders/2.csv", "order,user\n2,0\n");
    assert_eq!(project.rows("out/parts"), ["1,0,c0", "2,0,c0"]);
    assert!(
        running.iter().all(|it| !it.log().contains("going back") && !it.log().contains(SECRET))
    );
}

#[test]
fn what_is_not_shared_stops_the_job_before_its_commit() {
    let project = with_users(1000);
    let topology = LOOKUP.replace("in/orders", "${IN:-in}/orders").replace("out/", "${OUT:-out}/");
    project
        .write("t.toml", &topology)
        .write("in/orders/a.csv", table("order,user", 1000, |row| format!("{row},{row}")));
    project.write("in/orders/b.csv", "order,user\n0,0\n").write("apart/t.toml", &topology);
    let cases: [(&[&str], &str, &str); 2] =
        [(&[], "elsewhere", "out/parts"), (&["--state", "own"], "out", "t.state")];
    for (args, out, unshared) in cases {
        let (peers, once) = (Peers::new(2), ["watch", "t.toml", "--once"]);
        let mut apart = peers.enrol(project.command(&[&once, args].concat()), 1);
        project.write("own/.keep", "");
        apart.env("OUT", out);
        let follower = Watching::start(apart);
        finish(&mut peers.enrol(project.command(&once), 0))
            .exits(1)
            .says(&["does not share", unshared]);
        follower.end().exits(1).says(&["does not share"]);
        assert_eq!(project.status()["commit"], 0);
    }
    project.write("in/orders/b.csv", table("order,user", 1000, |row| format!("b{row},{row}")));
    let peers = Peers::new(2);
    let _follower = Watching::start(peers.enrol(project.command(&["run", "apart/t.toml"]), 1));
    finish(&mut peers.enrol(project.command(&["run", "t.toml"]), 0))
        .exits(1)
        .says(&["does not share in/"]);
}

#[test]
fn a_setting_that_cannot_work_is_refused() {
    let project = with_users(1);
    project.write("t.toml", LOOKUP);
    for (args, secret, cause) in [
        ("run t.toml --peers 127.0.0.1:1,127.0.0.1:2", SECRET, "both --peers and --process"),
        ("run t.toml --peers 127.0.0.1:1,127.0.0.1:2 --process 2", SECRET, "counts from 0"),
        ("run t.toml --peers 127.0.0.1:1,b --process 0", SECRET, "`b` in `peers` is not HOST:PORT"),
        ("run t.toml --peers 127.0.0.1:1,127.0.0.1:1 --process 0", SECRET, "twice"),
        ("watch t.toml --peers 127.0.0.1:1,127.0.0.1:2 --process 0", "", "JOINFLOW_CLUSTER_SECRET"),
        (
            "join a b --on k --peers 127.0.0.1:1,127.0.0.1:2 --process 0",
            SECRET,
            "runs in one process",
        ),
    ] {
        let mut command = project.command(&Vec::from_iter(args.split(' ')));
        finish(command.env("JOINFLOW_CLUSTER_SECRET", secret)).exits(2).says(&[cause]);
    }
    project.on_cluster(2, &["run", "t.toml"]).exits(1).says(&["in/orders does not exist"]);
}

#[test]
fn a_rebuild_of_several_commits_keeps_the_parts_of_each() {
    let project = with_users(1);
    project.write("t.toml", LOOKUP);
    for round in 0..3 {
        project.write(&format!("in/users/{round}.csv"), format!("user,city\n0,{round}\n"));
        project.write(&format!("in/orders/{round}.csv"), format!("order,user\n{round},0\n"));
        project.once(&[]).exits(0);
    }
    let live = project.rows("out/parts");
    project.on_cluster(2, &["watch", "t.toml", "--once", "--rebuild"]).exits(0);
    assert_eq!((live.len(), project.rows("out/parts")), (3, live));
}
