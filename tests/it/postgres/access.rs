//! Passwords, libpq's variables and TLS.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::STREAM;
use crate::support::postgres::{Database, PASSWORD};
use crate::support::{files, finish};

const BOTH: &str = "source.s = { postgres = '@', query = 'SELECT 1 AS n' }
sink.out = { input = 's', postgres = '@', table = 't' }";

#[test]
fn a_wrong_password_exits_at_once_and_no_password_is_kept_or_shown() {
    let Some(mut database) = Database::new() else { return };
    let project = database.topology(BOTH);
    let mut shown = project.once(&[]).exits(0).stderr + &project.status().to_string();
    for file in files(&project.path("t.state")) {
        shown += &String::from_utf8_lossy(&fs::read(file).unwrap());
    }
    shown += &database.run(&BOTH.replace("table", "tabel")).exits(2).says(&["joinflow:***"]).stderr;
    shown += &database.run(&BOTH.replace("}", "")).exits(2).stderr;
    database.url = database.url.replace(PASSWORD, &format!("{PASSWORD}!"));
    let queried = "source.s = { postgres = '@', table = 't' }\nquery.q.sql = 'SELECT * FROM s'
        sink.out = { input = 'q', path = 'out' }";
    for topology in [STREAM, &BOTH.replace("postgres = '@', table = 't'", "path = 'out'"), queried]
    {
        let outcome = database.topology(topology).spawn_watch(&["--state", "new"]).end();
        shown += &outcome.exits(1).says(&["password authentication failed"]).stderr;
    }
    assert!(!shown.contains(PASSWORD) && !shown.contains("trying again"), "{shown}");
}

#[test]
fn variables_and_the_password_file_fill_in_the_connection() {
    let Some(database) = Database::new() else { return };
    let (server, name) = database.url.rsplit_once('@').unwrap().1.split_once('/').unwrap();
    let (host, port) = server.split_once(':').unwrap();
    let project = database.project.write("t.toml", BOTH.replace('@', "${URL}"));
    project.write("pass", format!("other:*:*:*:wrong\n{host}:*:{name}:joinflow:{PASSWORD}\n"));
    fs::set_permissions(project.path("pass"), fs::Permissions::from_mode(0o600)).unwrap();
    for (variable, value) in [("PGPASSWORD", PASSWORD), ("PGPASSFILE", "pass")] {
        let mut run = project.command(&["run", "t.toml"]);
        run.envs([
            ("URL", &*format!("dbname={name}")),
            ("PGHOST", host),
            ("PGPORT", port),
            ("PGUSER", "joinflow"),
        ]);
        finish(run.env(variable, value)).exits(0);
        assert_eq!(database.sql("TABLE t; DROP TABLE t"), ["1"]);
    }
}

#[cfg(feature = "cluster")]
#[test]
fn tls_is_as_strict_as_sslmode_says() {
    let address = crate::support::cluster::Peers::new(1).0.remove(0);
    let port = address.rsplit(':').next().unwrap();
    let Some(mut server) = crate::support::postgres::Server::new(port) else { return };
    let openssl = |arguments: &str| {
        let mut command = std::process::Command::new("openssl");
        let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2";
        command.args(new.split(' ')).args(arguments.split(' '));
        finish(command.current_dir(server.folder.path(""))).exits(0);
    };
    openssl("-subj /CN=localhost -keyout own.key -out own.crt");
    openssl("-subj /CN=root -keyout root.key -out root.crt");
    openssl(
        "-subj /CN=db -keyout signed.key -out signed.crt -CA root.crt -CAkey root.key \
         -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE",
    );
    ["own.key", "signed.key"].iter().for_each(|key| server.hand_over(&server.folder.path(key)));
    let (database, folder) = (server.database(), server.folder.path("").display().to_string());
    let connect = |keys: &str| {
        let keys = format!("hostaddr=127.0.0.1 port={port} user=joinflow dbname=postgres {keys}");
        let query = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
        let keys = keys.replace('~', &folder);
        database.run(&format!("source.s = {{ postgres = '{keys}', query = '{query}' }}\nsink.o = {{ input = 's', path = '-' }}"))
    };
    for (own, trusted, other) in [("own", "own", "root"), ("signed", "root", "own")] {
        let files =
            [format!("--ssl_cert_file=../{own}.crt"), format!("--ssl_key_file=../{own}.key")];
        server.start(&["-h", "127.0.0.1", "--ssl=on", &files[0], &files[1]]);
        assert_eq!(connect("sslmode=disable").exits(0).stdout, "ssl\nfalse\n");
        let [trusted, other] = [trusted, other].map(|name| format!("sslrootcert=~{name}.crt"));
        let verified = [
            format!("sslmode=verify-ca {trusted}"),
            format!("sslmode=verify-full host=localhost {trusted}"),
        ];
        for keys in ["", "sslmode=require", &verified[0], &verified[1]] {
            assert_eq!(connect(keys).exits(0).stdout, "ssl\ntrue\n", "{keys}");
        }
        for keys in [
            format!("verify-full {trusted}"),
            format!("require {other}"),
            "verify-full host=localhost".into(),
        ] {
            connect(&format!("sslmode={keys}")).exits(1).says(&["cannot use", "certificate"]);
        }
        server.crash();
    }
    server.start(&["-h", "127.0.0.1"]);
    assert_eq!(connect("").exits(0).stdout, "ssl\nfalse\n");
    connect("sslmode=require").exits(1).says(&["does not support TLS"]);
}
