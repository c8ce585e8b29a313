//! What `--listen` serves, and to whom.

mod lists;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;

use serde_json::Value;

use crate::pending::{LOOKUP, shop};
use crate::support::watch::{Watching, until};
use crate::support::{Project, finish, table};

fn address_in(log: &str) -> Option<String> {
    Some(log.split_once("dashboard at http://")?.1.split_once('/')?.0.into())
}

pub fn address(watching: &Watching) -> String {
    until(|| address_in(&watching.log()).is_some(), true);
    address_in(&watching.log()).unwrap()
}

/// The status, and the whole response. `line` is such as `GET /`.
pub fn request(address: &str, line: &str, headers: &[&str]) -> (u16, String) {
    let host = format!("Host: {address}");
    let host = (!headers.iter().any(|header| header.starts_with("Host"))).then_some(&*host);
    let headers = [headers, host.as_slice(), &["Connection: close"]].concat().join("\r\n");
    let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(format!("{line} HTTP/1.1\r\n{headers}\r\n\r\n").as_bytes()).unwrap();
    stream.read_to_string(&mut response).unwrap();
    (response[9..12].parse().unwrap(), response)
}

pub fn json(address: &str, path: &str) -> Value {
    let (_, response) = request(address, &format!("GET {path}"), &[]);
    response.split_once("\r\n\r\n").unwrap().1.parse().unwrap_or_else(|_| panic!("{response}"))
}

#[test]
fn a_watch_serves_its_status_and_metrics_and_only_reads() {
    let project = shop(&format!("{LOOKUP}\n[sink.'a\"b']\ninput = 'orders'\npath = 'copy'"));
    let watching = project.spawn_watch(&["--listen", "0"]);
    let address = address(&watching);
    assert!(address.starts_with("127.0.0.1:"));
    project
        .deliver("users/u.csv", "user_id\n7\n")
        .deliver("orders/a.csv", "id,user_id\n1,7\n2,8\n3\n");
    let status = project.joinflow(&["status", "t.toml", "--json"]).json();
    assert_eq!(json(&address, "/status")["joins"], status["joins"]);
    let (_, metrics) = request(&address, "GET /metrics", &[]);
    for line in [
        "joinflow_source_rows_total{source=\"orders\"} 3",
        "joinflow_join_waiting_rows{join=\"named\"} 1",
        "joinflow_rejected_rows_total 1",
        "joinflow_edge_rows_total{from=\"source.orders\",to=\"join.named\",input=\"0\"} 2",
        r#"joinflow_sink_rows{sink="a\"b"} 2"#,
        "# EOF",
    ] {
        assert!(metrics.contains(line), "`{line}` is not in:\n{metrics}");
    }
    assert_eq!(json(&address, "/api/rejects")["value"]["rows"][0]["line"], 4);
    assert_eq!(json(&address, "/api/why?text=8")["value"]["joins"]["named"]["left"]["waiting"], 1);
    for (line, code) in [
        ("GET /healthz", 200),
        ("HEAD /", 200),
        ("POST /status", 405),
        ("GET /t.toml", 404),
        ("GET /api/why", 400),
        ("GET /api/other", 404),
        ("POST /api/sink?text=out", 405),
    ] {
        assert_eq!(request(&address, line, &[]).0, code, "{line}");
    }
    assert!(!watching.stop().stderr.contains("actix"));
}

#[test]
fn each_worker_s_combiner_shows_the_rows_that_it_was_sent() {
    let project = Project::new();
    let topology = "source.a = { path = 'a', settle = '0s' }
        map.twice.input = ['a', 'a']
        aggregate.n = { input = 'twice', group_by = 'id', select = 'count(*) AS n' }
        sink.o = { input = 'n', path = 'out.csv' }";
    project.write("t.toml", topology).write("a/.keep", "");
    let watching = project.spawn_watch(&["--listen", "0", "--workers", "3"]);
    let address = address(&watching);
    project.deliver("a/1.csv", table("id", 100, |row| (row % 5).to_string()));
    let received = |role: &str| {
        let live = json(&address, "/api/live");
        let mut nodes = live["activity"]["nodes"].as_array()?.iter();
        let rows = nodes.find(|node| node["name"] == "n")?[role].as_array()?;
        Some((rows.len(), rows.iter().filter_map(Value::as_u64).sum::<u64>()))
    };
    until(|| ["combiner_rows", "reducer_rows"].map(received), [Some((3, 200)), Some((3, 5))]);
    assert_eq!(project.rows("out.csv"), ["0,40", "1,40", "2,40", "3,40", "4,40"]);
}

#[test]
fn the_host_is_checked_and_the_token_demanded() {
    let project = shop(LOOKUP);
    project.write("s.toml", "listen = 0\ntoken = 'open:sesame'\nallow_host = ['jobs.test']");
    let watching = project.spawn_watch(&["--config", "s.toml"]);
    let (address, bearer) = (address(&watching), "Authorization: Bearer open:sesame");
    for (headers, code) in [
        (&[][..], 401),
        (&["Authorization: Bearer open"], 401),
        (&["Authorization: Basic bWU6b3Blbg=="], 401),
        (&["Authorization: Basic bWU6b3BlbjpzZXNhbWU="], 200),
        (&[bearer], 200),
        (&[bearer, "Host: LOCALHOST:1"], 200),
        (&[bearer, "Host: [::1]:1"], 200),
        (&[bearer, "Host: jobs.test"], 200),
        (&[bearer, "Host: other.test"], 403),
        (&[bearer, "Host: 127.0.0.1.other.test"], 403),
        (&[bearer, "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: image"], 403),
    ] {
        for path in ["/", "/status", "/metrics", "/api/why?text=1", "/api/sink?text=out"] {
            assert_eq!(request(&address, &format!("GET {path}"), headers).0, code, "{headers:?}");
        }
    }
    assert_eq!(request(&address, "GET /healthz", &[]).0, 200);
    assert!(!watching.log().contains("sesame"));
}

#[test]
fn a_token_may_have_any_letters() {
    let project = shop(LOOKUP);
    project.write("s.toml", "listen = 0\ntoken = 'sésame'");
    let watching = project.spawn_watch(&["--config", "s.toml"]);
    let accepts = |authorization: &[u8]| {
        let (mut stream, mut status) = (TcpStream::connect(address(&watching)).unwrap(), [0; 12]);
        let head = b"GET /status HTTP/1.1\r\nHost: localhost\r\nAuthorization: ";
        stream.write_all(&[head, authorization, b"\r\n\r\n"].concat()).unwrap();
        stream.read_exact(&mut status).unwrap();
        status.ends_with(b"200")
    };
    assert!(accepts("Bearer sésame".as_bytes()) && accepts(b"Bearer s\xe9same"));
    assert!(accepts(b"Basic bWU6c8Opc2FtZQ=="));
    assert!(!accepts("Bearer sèsame".as_bytes()) && !accepts(b"Bearer sesame"));
}

#[test]
fn an_address_that_cannot_be_used_stops_the_start() {
    let project = shop(LOOKUP);
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    for (listen, code, cause) in [
        ("0.0.0.0:0", 2, "JOINFLOW_TOKEN"),
        ("99999", 2, "HOST:PORT"),
        (&taken.local_addr().unwrap().to_string(), 1, "cannot listen on"),
    ] {
        let mut command = project.command(&["watch", "t.toml", "--once"]);
        command.env("JOINFLOW_LISTEN", listen).env("JOINFLOW_TOKEN", "");
        finish(&mut command).exits(code).says(&[cause]);
    }
    assert!(!project.path("t.state").exists());
}

#[test]
fn a_reader_that_stalls_shows_as_backpressure() {
    let project = shop(LOOKUP);
    project.write("a.csv", table("k", 4000, |_| "1".into()));
    project.write("b.csv", format!("k,text\n1,{}\n", "x".repeat(8000)));
    let mut command = project.command(&["join", "a.csv", "b.csv", "--on=k", "--listen=:0"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
    let address = log.find_map(|line| address_in(&line.unwrap())).unwrap();
    let into_sink = || json(&address, "/api/live")["rates"][2]["blocked"].as_f64();
    until(|| into_sink() > Some(0.1), true);
    assert_eq!(json(&address, "/status")["running"], true);
    assert_eq!(request(&address, "GET /api/why?text=1", &[]).0, 404);
    assert_eq!(BufReader::new(child.stdout.take().unwrap()).lines().count(), 4001);
    assert!(child.wait().unwrap().success());
}

#[test]
fn of_very_many_waiting_rows_the_page_counts_only_the_oldest_keys() {
    let project = shop(LOOKUP);
    project.move_in("orders/a.csv", table("user_id", 500_001, |n| format!("0{}", n % 100_000)));
    project.move_in("users/u.csv", "user_id\n0\n99999\n");
    let watching = project.watch_with(&["--listen=0"]);
    let found = &json(&address(&watching), "/api/waiting")["value"]["joins"]["named"];
    assert!(found["distinct_keys"].is_null() && found["waiting"] == 500_001, "{found}");
    assert_eq!([&found["keys"][0]["key"], &found["keys"][0]["near_miss"]], ["00", "0"]);
    assert_eq!([&found["keys"][0]["rows"], &found["near_misses"]["rows"]], [6, 6]);
}
