//! The sinks of a table in a bucket, and on a cluster.

use super::corrected::{SOURCE, add_up, csv};

const SINKS: &str = "sink.parts = { input = 'm', path = 'out/parts', partition_by = 'shop' }
    sink.file = { input = 'm', path = 'out/file.csv' }
    sink.changes = { input = 'm', path = 'out/changes', mode = 'changes' }";
/// Each step has a file, its rows, and then the table.
const STEPS: [(&str, &str, &[&str]); 4] = [
    ("in/1.csv", "a,x,1,\nb,y,2,\nc,y,3,\n", &["a,x,1", "b,y,2", "c,y,3"]),
    ("in/2.csv", "d,x,4,\n", &["a,x,1", "b,y,2", "c,y,3", "d,x,4"]),
    ("in/1.csv", "b,y,2,\nc,z,3,\n", &["b,y,2", "c,z,3", "d,x,4"]),
    ("in/2.csv", "d,x,0,\n", &["b,y,2", "c,z,3"]),
];

fn check(rows: impl Fn(&str) -> Vec<String>, expected: &[&str]) {
    assert_eq!(rows("out/file.csv"), expected);
    assert_eq!(add_up(rows("out/changes")), expected);
    let without_shop = expected.iter().map(|row| [&row[..1], &row[3..]].concat());
    assert_eq!(rows("out/parts"), Vec::from_iter(without_shop));
}

#[cfg(feature = "cluster")]
#[test]
fn a_cluster_keeps_them_current() {
    let project = crate::support::Project::new();
    project.write("t.toml", [SOURCE, SINKS].concat());
    for (processes, (name, rows, expected)) in [2, 3, 2, 2].into_iter().zip(STEPS) {
        project.move_in(name, csv(rows));
        project.on_cluster(processes, &["watch", "t.toml", "--once"]).exits(0);
        check(|place| project.rows(place), expected);
    }
}

#[cfg(feature = "s3")]
#[test]
fn a_bucket_holds_them_and_their_stored_rows() {
    let Some(bucket) = crate::support::bucket::Bucket::new() else { return };
    let topology = [SOURCE, SINKS].concat().replace("path = '", "path = '${B}/");
    bucket.project.write("t.toml", topology.replace("settle = '0s', ", ""));
    let rows = |place: &str| match place.ends_with(".csv") {
        true => crate::support::rows(&bucket.text(place)),
        false => bucket.rows(place),
    };
    for (name, content, expected) in STEPS {
        bucket.put(name, csv(content)).joinflow(&crate::bucket::ONCE).exits(0);
        check(rows, expected);
    }
    assert_eq!(bucket.names("out/parts").len(), 2);
    bucket.joinflow(&[&crate::bucket::ONCE[..], &["--rebuild"]].concat()).exits(0);
    assert_eq!(rows("out/parts"), ["b,2", "c,3"]);
    bucket.put("in/1.csv", csv("c,z,3,\n")).joinflow(&crate::bucket::ONCE).exits(0);
    assert_eq!(rows("out/parts"), ["c,3"]);
}
