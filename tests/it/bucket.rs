//! `s3://` sources, sinks and state.

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crate::support::bucket::{Bucket, KEY, KEY_ID, with_keys};
use crate::support::proxy::{self, Fate};
use crate::support::watch::{Watching, until};
use crate::support::{Project, finish, rows, table};

pub const TOPOLOGY: &str = r#"
source.orders = { path = "${B}/in/orders", poll = "50ms" }
source.users = { path = "${B}/in/users/*.csv", poll = "50ms" }
join.named = { left = "orders", right = "users", on = "user", match = "latest" }
aggregate.cities = { input = "named", group_by = "city", select = "count(*) AS orders" }
sink.parts = { input = "named", path = "${B}/out/parts" }
sink.cities = { input = "cities", path = "${B}/out/cities.csv" }
"#;
pub const ONCE: [&str; 5] = ["watch", "t.toml", "--once", "--state", "@state"];

#[test]
fn run_reads_and_replaces_objects_of_any_size_and_leaves_only_its_output() {
    let Some(bucket) = Bucket::new() else { return };
    bucket.project.write("t.toml", TOPOLOGY);
    bucket
        .put("in/users/a b.csv", "user,city\n0,Oslo\n1,Rome\n")
        .put("in/users/notes.txt", "no data");
    // Several ranges to read, and several pieces to upload.
    let large = table("order,user,note", 100_000, |row| format!("{row},{},{:0200}", row % 2, row));
    bucket
        .put("in/orders/2026/large.csv", large)
        .put("in/orders/_skipped.csv", "x")
        .put("in/orders-2/a.csv", "x");
    bucket.put("out/parts/mine.txt", "");
    for _ in 0..2 {
        bucket.joinflow(&["run", "t.toml", "--workers", "1"]).exits(0);
        let joined = bucket.rows("out/parts");
        assert_eq!((joined.len(), &joined[0]), (100_000, &format!("0,0,{:0200},Oslo", 0)));
    }
    assert_eq!(rows(&bucket.text("out/cities.csv")), ["Oslo,50000", "Rome,50000"]);
    assert_eq!(
        (bucket.all("out").len(), std::fs::read_dir(bucket.project.path("tmp")).unwrap().count()),
        (3, 1)
    );

    bucket
        .joinflow(&[
            "join",
            "@out/cities.csv",
            "@in/users/*.csv",
            "--on",
            "city",
            "-o",
            "@both.parquet",
        ])
        .exits(0);
    let read_back = bucket
        .joinflow(&["join", "@both.parquet", "@in/users/a b.csv", "--on", "user,city"])
        .exits(0);
    assert_eq!(rows(&read_back.stdout), ["Oslo,50000,0", "Rome,50000,1"]);
    assert!(
        bucket
            .joinflow(&["init", "@in/orders", "@in/users/*.csv"])
            .exits(0)
            .stdout
            .contains("on = \"user\"")
    );
    bucket
        .joinflow(&["join", "@nothing", "@both.parquet", "--on", "user"])
        .exits(1)
        .says(&["does not exist"]);
}

#[test]
fn a_listing_of_several_pages_is_read_whole() {
    let Some(bucket) = Bucket::new() else { return };
    (0..1003).for_each(|file| _ = bucket.put(&format!("in/{file}.csv"), format!("n\n{file}\n")));
    bucket
        .project
        .write("t.toml", "source.s.path = '${B}/in'\nsink.o = { input = 's', path = '-' }");
    assert_eq!(rows(&bucket.joinflow(&["run", "t.toml"]).exits(0).stdout).len(), 1003);
}

#[test]
fn watch_keeps_the_rules_of_arrival_and_answers_questions() {
    let Some(bucket) = Bucket::new() else { return };
    bucket
        .project
        .write("t.toml", TOPOLOGY.to_owned() + "sink.printed = { input = 'named', path = '-' }");
    let ask = |args: &[&str]| {
        bucket.joinflow(&[&[args[0], "t.toml", "--state", "@state"], &args[1..]].concat())
    };
    let deliver = |name: &str, content: &str| {
        bucket.put(name, content).joinflow(&[
            "wait",
            "t.toml",
            &format!("@{name}"),
            "--state",
            "@state",
        ])
    };
    let watching = Watching::start(bucket.command(&["watch", "t.toml", "--state", "@state"]));
    deliver("in/orders/a.csv", "order,user\n1,7\n2,8\n").exits(0);
    deliver("in/users/a.csv", "user,city\n7,Oslo\n").exits(0);
    assert!(ask(&["pending"]).exits(0).stdout.contains("in/orders/a.csv"));
    assert_eq!(ask(&["status", "--json"]).json()["running"], true);
    bucket.joinflow(&ONCE).exits(1).says(&["locked"]);

    // Sent again, grown, and then changed.
    deliver("in/orders/a.csv", "order,user\n1,7\n2,8\n").exits(0);
    deliver("in/orders/a.csv", "order,user\n1,7\n2,8\n3,7\n").exits(0);
    deliver("in/orders/a.csv", "order,user\n4,7\n").exits(3);
    ask(&["resolve", "@in/orders/a.csv", "--as-new"]).exits(0);
    until(|| bucket.rows("out/parts"), ["1,7,Oslo", "3,7,Oslo", "4,7,Oslo"]);
    ask(&["wait", "@in/orders/a.csv"]).exits(0);
    let stopped = watching.stop();
    assert_eq!(rows(&stopped.stdout), bucket.rows("out/parts"));

    bucket.put("in/users/b.csv", "user,city\n8,Rome\n").joinflow(&ONCE).exits(0);
    assert_eq!(rows(&bucket.text("out/cities.csv")), ["Oslo,3", "Rome,1"]);
    bucket.joinflow(&["run", "t.toml"]).exits(1).says(&["holds the output of a `watch`"]);
    let stored =
        bucket.all("state").into_iter().chain(bucket.all("out")).map(|name| bucket.get(&name));
    let all =
        String::from_utf8_lossy(&Vec::from_iter(stored.flatten())).into_owned() + &stopped.stderr;
    assert!(!all.contains(KEY) && !all.contains(KEY_ID));
}

#[test]
fn markers_release_objects_which_are_archived_and_rebuilt_from() {
    let Some(bucket) = Bucket::new() else { return };
    let after = r#"orders", marker = ".done", after = { archive = "${B}/done" }"#;
    bucket.project.write("t.toml", TOPOLOGY.replacen(r#"orders""#, after, 1));
    bucket
        .put("in/users/a.csv", "user,city\n7,Oslo\n")
        .put("in/orders/early.csv", "order,user\n0,7\n");
    for order in 1..=2 {
        bucket
            .put("in/orders/x/a.csv", format!("order,user\n{order},7\n"))
            .put("in/orders/x/a.csv.done", "");
        bucket.joinflow(&ONCE).exits(0);
    }
    assert_eq!(bucket.names("in/orders"), ["in/orders/early.csv"]);
    assert_eq!(bucket.names("done"), ["done/x/a.csv", "done/x/a~2.csv"]);
    bucket.delete("in/orders/early.csv");
    bucket.joinflow(&[&ONCE[..], &["--rebuild"]].concat()).exits(0);
    assert_eq!(bucket.rows("out/parts"), ["1,7,Oslo", "2,7,Oslo"]);
    // Only the archive says now what was read.
    bucket.put("state/manifest", "damaged").joinflow(&ONCE).exits(1).says(&["is damaged"]);
    bucket.joinflow(&[&ONCE[..], &["--rebuild"]].concat()).exits(0);
    assert_eq!((bucket.rows("out/parts").len(), bucket.names("out/parts").len()), (2, 1));
}

#[test]
fn wrong_keys_a_missing_bucket_and_an_unfit_server_are_named_quickly() {
    let Some(bucket) = Bucket::new() else { return };
    bucket.project.write("t.toml", TOPOLOGY);
    bucket.put("in/orders/a.csv", "order,user\n").put("in/users/a.csv", "user,city\n");
    let lax = format!("http://{}", proxy::start(&bucket.server, |_| Fate::IgnoreConditions));
    for (name, value, cause) in [
        ("AWS_SECRET_ACCESS_KEY", "not-the-key", "access is refused"),
        ("B", "s3://no-such-bucket/x", "no such bucket"),
        ("AWS_ENDPOINT_URL", &lax, "ignores the conditions"),
    ] {
        for args in [&ONCE[..], &["run", "t.toml"]] {
            let (start, failed) = (
                Instant::now(),
                finish(bucket.command(args).env(name, value)).exits(1).says(&[cause]),
            );
            assert!(
                start.elapsed() < Duration::from_secs(20) && !failed.stderr.contains("not-the-key")
            );
        }
    }
}

#[test]
fn a_server_that_is_away_or_refuses_is_named_without_a_secret() {
    let project = Project::new();
    let away = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let refusing = proxy::start(&away, |_| Fate::Refuse(403, "SignatureDoesNotMatch"));
    for (server, cause) in [(&away, "no answer"), (&refusing, "SignatureDoesNotMatch")] {
        let mut command = project.command(&["join", "s3://b/a.csv", "s3://b/b.csv", "--on", "k"]);
        let failed =
            finish(with_keys(&mut command, server).env("AWS_SESSION_TOKEN", "a-session-token"));
        let said = failed.exits(1).says(&["s3://b/a.csv", cause]).stderr;
        assert!(!said.contains(KEY_ID) && !said.contains("a-session-token"), "{said}");
    }
}

#[test]
fn what_a_bucket_cannot_do_is_refused() {
    let (project, server) = (Project::new(), proxy::start("", |_| Fate::Refuse(404, "NoSuchKey")));
    for (source, sink, cause) in [
        (
            "path = 's3://b/in', follow = true",
            "path = 'out'",
            "`follow` does not apply to a bucket",
        ),
        (
            "path = 'in', after = { archive = 's3://b/done' }",
            "path = 'out'",
            "between a disk and a bucket",
        ),
        ("path = 'in'", "path = 's3://b/out', roll = '5m'", "`roll` appends"),
        ("path = 'in'", "path = 's3://b/out.csv'", "write to a prefix"),
        ("path = 's3://b/in'", "path = 's3://b/in/out'", "would read the output"),
        ("path = 'gs://b/in'", "path = 'out'", "only `s3://`"),
    ] {
        project.write(
            "t.toml",
            format!("source.s = {{ {source} }}\nsink.o = {{ input = 's', {sink} }}"),
        );
        finish(with_keys(&mut project.command(&["watch", "t.toml", "--once"]), &server))
            .exits(2)
            .says(&[cause]);
    }
}

/// Copies the rows of `in` to `out`, which is on the disk. `keys` are the source's.
fn copying(keys: &str) -> Option<Bucket> {
    let bucket = Bucket::new()?;
    let source = format!("[source.s]\npath = '${{B}}/in'\npoll = '50ms'\n{keys}");
    bucket.project.write("t.toml", format!("sink.all = {{ input = 's', path = 'out' }}\n{source}"));
    bucket.put("in/a.csv", "id\n1\n");
    Some(bucket)
}

fn through(bucket: &Bucket, proxy: &str, args: &[&str]) -> std::process::Command {
    let mut command = bucket.command(args);
    with_keys(&mut command, proxy);
    command
}

#[test]
fn an_object_with_an_unusable_key_or_in_glacier_is_named_and_the_others_go_on() {
    let Some(bucket) = copying("") else { return };
    bucket.put("in/frozen.csv", "id\n2\n");
    // MinIO refuses to store such keys.
    let prefix = bucket.url("in").replace("s3://tests/", "");
    let entry = |(name, size)| {
        format!(
            "<Contents><Key>{prefix}/{name}</Key><Size>{size}</Size><ETag>e</ETag>\
             <LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
        )
    };
    let entries: &str = [("logs//x&amp;y.txt", 5), ("empty//", 0)].map(entry).concat().leak();
    let proxy = proxy::start(&bucket.server, move |request| match request {
        _ if request.contains("list-type") && request.contains("in%2F ") => {
            Fate::AddToListing(entries)
        }
        _ if request.contains("list-type") && request.contains("%2F%2F") => {
            Fate::AddToListing(entries)
        }
        _ if request.contains("in%2F&") => Fate::AddToListing(entries),
        _ if request.starts_with("GET") && request.contains("/frozen.csv") => {
            Fate::Refuse(403, "InvalidObjectState")
        }
        _ => Fate::Pass,
    });
    let causes = ["in/logs//x&y.txt", "holds `//`", "frozen.csv", "Glacier"];
    let once = || finish(&mut through(&bucket, &proxy, &["watch", "t.toml", "--once"]));
    let said = once().exits(3).says(&causes).stderr;
    assert!(!said.contains("AWS_ACCESS_KEY_ID") && !said.contains("empty"), "{said}");
    assert_eq!(bucket.project.rows("out"), ["1"]);

    let watching = Watching::start(through(&bucket, &proxy, &["watch", "t.toml"]));
    bucket.put("in/b.csv", "id\n3\n");
    until(|| bucket.project.rows("out"), ["1", "3"]);
    watching.stop().says(&causes);
    bucket.project.append("t.toml", "exclude = ['logs', 'frozen.csv']");
    once().exits(0);
}

#[test]
fn after_spares_a_version_that_is_uploaded_just_before_the_delete() {
    let Some(bucket) = copying("after = 'delete'") else { return };
    let (bucket, is_first) = (Arc::new(bucket), AtomicBool::new(true));
    let uploader = bucket.clone();
    let proxy = proxy::start(&bucket.server, move |request| {
        let is_delete = request.starts_with("DELETE") || request.contains("?delete");
        match is_delete && is_first.swap(false, SeqCst) {
            true => (uploader.put("in/a.csv", "id\n2\n"), Fate::FailCondition).1,
            // The delete of that version meets a server that refuses the condition.
            false if request.starts_with("DELETE") => Fate::Refuse(501, "NotImplemented"),
            false => Fate::Pass,
        }
    });
    let _watching = Watching::start(through(&bucket, &proxy, &["watch", "t.toml"]));
    until(|| bucket.project.rows("out"), ["1", "2"]);
    until(|| bucket.names("in").len(), 0);
}

#[test]
fn a_copy_may_take_longer_than_other_requests() {
    let Some(bucket) = copying("after.archive = '${B}/done'") else { return };
    let proxy = proxy::start(&bucket.server, |request| {
        if request.starts_with("PUT") {
            std::thread::sleep(Duration::from_secs(4));
        }
        Fate::Pass
    });
    // This takes the place of the usual 30 seconds.
    let mut command = through(&bucket, &proxy, &["watch", "t.toml", "--once"]);
    let said = finish(command.env("AWS_TIMEOUT", "3s")).exits(0).stderr;
    assert!(!said.contains("trying again"), "{said}");
    assert_eq!([bucket.names("in"), bucket.names("done")].concat(), ["done/a.csv"]);
}

#[test]
fn watch_sets_aside_an_object_and_keeps_its_state_out_of_a_source() {
    let Some(bucket) = Bucket::new() else { return };
    bucket.project.write("t.toml", TOPOLOGY);
    bucket.put("in/orders/a.csv", "order,user\n1,7\n").put("in/users/a.csv", "user,city\n7,Oslo\n");
    bucket.joinflow(&["watch", "t.toml", "--once", "--state", "@in"]).exits(2).says(&["reads it"]);
    bucket.put("out/cities.csv", "mine").joinflow(&ONCE).exits(0).says(&["cities.csv.~1~"]);
    assert_eq!(bucket.text("out/cities.csv.~1~"), "mine");
}
