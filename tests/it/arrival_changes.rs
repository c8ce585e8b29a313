//! Files that change after they were read, files that are held, and `after`.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::arrival::{catch_up, copying, csv};
use crate::support::Project;
use crate::support::watch::until;

pub fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// Orders joined to users. `keys` are the join's.
pub fn joining(keys: &str) -> Project {
    let project = Project::new();
    let topology = format!(
        "source.orders = {{ path = 'orders', settle = '20ms' }}
         source.users = {{ path = 'users', settle = '20ms' }}
         sink.joined = {{ input = 'j', path = 'out' }}
         sink.unmatched = {{ input = 'j.unmatched', path = 'unmatched' }}
         [join.j]\nleft = 'orders'\nright = 'users'\non = 'user'\n{keys}\n"
    );
    project.write("t.toml", topology).write("orders/.keep", "").write("users/.keep", "");
    project
}

#[test]
fn known_content_adds_nothing_and_a_longer_version_adds_the_rest() {
    let project = copying("");
    let _watching = project.watch();
    project.deliver("in/a.csv", csv("1,10\n")).deliver("in/a.csv", csv("1,10\n"));
    project.write("in/a.csv", csv("1,10\n")).wait("in/a.csv").exits(0);
    project.deliver("in/a.csv", csv("1,10\n2,20\n"));
    project.rename("in/a.csv", "in/b.csv").wait("in/b.csv").exits(0);
    fs::remove_file(project.path("in/b.csv")).unwrap();
    project.write("in/b.csv.gz", gzip(&csv("1,10\n2,20\n"))).wait("in/b.csv.gz").exits(0);
    assert_eq!(project.rows("out"), ["1,10", "2,20"]);
    assert_eq!(project.status()["sources"]["s"]["files"], 1);
}

#[test]
fn logs_that_were_rotated_and_compressed_while_it_was_stopped_are_not_read_again() {
    let project = copying("on_change = 'new'");
    project.write("in/a.log", csv("1,10\n")).once(&[]).exits(0);
    project.write("in/a.log.1.gz", gzip(&csv("1,10\n2,20\n"))).move_in("in/a.log", csv(""));
    project.once(&[]).exits(0);
    project.append("in/a.log", "3,30\n").once(&[]).exits(0);
    project.rename("in/a.log.1.gz", "in/a.log.2.gz").move_in("in/a.log", csv("4,40\n"));
    project.write("in/a.log.1.gz", gzip(&csv("3,30\n"))).once(&[]).exits(0);
    project.write("in/a.log-20260101.gz", gzip(&csv("4,40\n"))).move_in("in/a.log", csv(""));
    project.once(&[]).exits(0);
    assert_eq!(project.rows("out"), ["1,10", "2,20", "3,30", "4,40"]);
}

#[test]
fn a_file_packed_into_a_subfolder_is_not_read_again_and_a_copy_there_is_held() {
    let project = copying("on_change = 'new'");
    project.write("in/a.csv", csv("1,10\n")).write("in/b.log", csv("2,20\n"));
    project.write("in/c.csv", csv("3,30\n")).once(&[]).exits(0);
    fs::remove_file(project.path("in/a.csv")).unwrap();
    project.move_in("in/b.log", csv("4,40\n"));
    project.write("in/old/2026/a.csv.gz", gzip(&csv("1,10\n")));
    project.write("in/old/b.log.1.gz", gzip(&csv("2,20\n5,50\n")));
    project.write("in/old/c.csv.gz", gzip(&csv("3,30\n")));
    project.once(&[]).exits(3).says(&["holding in/old/c.csv.gz", "duplicate"]);
    assert_eq!(project.rows("out"), ["1,10", "2,20", "3,30", "4,40", "5,50"]);
}

#[test]
fn a_new_file_under_the_name_of_a_renamed_one_is_read_whole() {
    let project = copying("");
    project.write("in/a.csv", csv("1,10\n")).once(&[]).exits(0);
    project.rename("in/a.csv", "in/b.csv").move_in("in/a.csv", csv("1,10\n2,20\n"));
    project.once(&[]).exits(0);
    assert_eq!(project.rows("out"), ["1,10", "1,10", "2,20"]);
}

#[test]
fn a_rewritten_file_is_held_until_it_is_resolved() {
    let project = copying("");
    let resolve = |answer| project.joinflow(&["resolve", "t.toml", "in/a.csv", answer]);
    project.write("in/a.csv", csv("1,10\n")).once(&[]).exits(0);
    resolve("--ignore").exits(1).says(&["nothing to resolve"]);
    project.write("in/a.csv", csv("2,20\n3,30\n"));
    project.once(&[]).exits(3).says(&["in/a.csv", "content changed", "--as-new"]);
    assert_eq!(project.status()["sources"]["s"]["held"][0]["file"], "in/a.csv");
    resolve("--as-new").exits(0);
    project.once(&[]).exits(0);
    assert_eq!(project.rows("out"), ["1,10", "2,20", "3,30"]);

    // An answer holds for one version.
    project.write("in/a.csv", csv("4,40\n")).once(&[]).exits(3);
    resolve("--as-new").exits(0);
    project.write("in/a.csv", csv("5,500\n"));
    let _watching = project.watch();
    project.wait("in/a.csv").exits(3).says(&["content changed"]);
    resolve("--ignore").exits(0);
    assert_eq!(project.status()["sources"]["s"]["held"], json!([]));
    project.append("in/a.csv", "6,60\n").wait("in/a.csv").exits(0);
    assert_eq!(project.rows("out"), ["1,10", "2,20", "3,30", "6,60"]);
}

#[test]
fn a_line_that_was_cut_short_holds_its_file_under_any_name() {
    for name in ["in/a.csv", "in/renamed.csv"] {
        let project = copying("on_change = 'new'");
        project.write("in/a.csv", csv("1,10\n2,2")).once(&[]).exits(0);
        project.append("in/a.csv", "0\n").rename("in/a.csv", name);
        project.once(&[]).exits(3).says(&["line 3 was cut short"]);
        assert_eq!(project.rows("out"), ["1,10", "2,2"]);
    }
}

#[test]
fn a_new_version_of_a_lookup_file_takes_the_place_of_the_old() {
    let project = joining("match = 'latest'");
    let (_watching, first) = (project.watch(), "user,name\n1,Ann\n2,Bob\n");
    project.deliver("users/u.csv", first).deliver("users/u.csv", "user,name\n1,Anna\n");
    project.deliver("orders/a.csv", "order,user\na,1\nb,2\n");
    assert_eq!(project.rows("out"), ["a,1,Anna"]);
    project.move_in("users/u.csv", "user,name\n").wait("users/u.csv").exits(3).says(&["empty"]);
    project.deliver("orders/c.csv", "order,user\nc,1\n").deliver("users/u.csv", first);
    assert_eq!(project.rows("out"), ["a,1,Anna", "b,2,Bob", "c,1,Anna"]);

    // Deleting an input changes no result.
    fs::remove_file(project.path("users/u.csv")).unwrap();
    project.deliver("orders/d.csv", "order,user\nd,1\n");
    assert_eq!(project.rows("out").last().unwrap(), "d,1,Ann");
}

#[test]
fn a_bad_file_is_held_while_others_go_on_and_is_tried_again_when_it_changes() {
    let project = copying("");
    let _watching = project.watch();
    project.deliver("in/good.csv", csv("1,10\n"));
    let packed = gzip(&csv("2,20\n"));
    project.move_in("in/cut.csv.gz", &packed[..packed.len() - 4]);
    project.move_in("in/quote.csv", csv("3,\"30\n")).move_in("in/wide.csv", "id,amt,x\n4,40,x\n");
    symlink("../later.csv", project.path("in/link.csv")).unwrap();
    for name in ["in/cut.csv.gz", "in/quote.csv", "in/wide.csv", "in/link.csv"] {
        project.wait(name).exits(3).says(&[name, "is held"]);
    }
    catch_up(&project);
    assert_eq!(project.rows("out"), ["1,10"]);
    project.deliver("in/cut.csv.gz", packed).deliver("in/quote.csv", csv("3,30\n"));
    fs::remove_file(project.path("in/wide.csv")).unwrap();
    project.move_in("later.csv", csv("5,50\n"));
    until(|| project.status()["sources"]["s"]["held"].clone(), json!([]));
    until(|| project.rows("out"), ["1,10", "2,20", "3,30", "5,50"]);
}

#[test]
fn a_parquet_file_with_a_damaged_page_is_held_too() {
    let project = copying("");
    let rows: String = (0..2000).map(|row| format!("{row},{}\n", row * 7919)).collect();
    project.write("a.csv", csv(&rows));
    project
        .write("p.toml", "source.s.path = 'a.csv'\nsink.s = { input = 's', path = 'a.parquet' }");
    project.joinflow(&["run", "p.toml"]).exits(0);
    let mut bytes = fs::read(project.path("a.parquet")).unwrap();
    bytes[4..400].fill(0xff);
    project.write("in/a.parquet", bytes).write("in/b.csv", csv("1,10\n"));
    project.once(&[]).exits(3).says(&["holding in/a.parquet"]);
    assert_eq!(project.rows("out"), ["1,10"]);
}

#[test]
fn archiving_keeps_the_layout_and_never_overwrites() {
    let project = copying("after = { archive = 'done' }\nmarker = '.ok'\non_duplicate = 'read'");
    for row in ["1,10\n", "1,10\n", "2,20\n", "3,30\n"] {
        project.write("in/x/a.csv", csv(row)).write("in/x/a.csv.ok", "").once(&[]).exits(0);
    }
    assert_eq!(fs::read_dir(project.path("in/x")).unwrap().count(), 0);
    assert_eq!(project.read("done/x/a~3.csv"), csv("2,20\n"));
    assert_eq!(project.status()["files"][3]["archived_as"], "done/x/a~4.csv");
    assert_eq!(project.rows("done"), ["1,10", "1,10", "2,20", "3,30"]);
    assert_eq!(project.rows("out"), project.rows("done"));
}

#[test]
fn a_file_is_deleted_only_when_every_source_has_committed_it() {
    let project = copying("after = 'delete'");
    let second = "[source.t]\npath = 'in'\nsettle = '0s'\nmarker = '_GO'
                  [sink.t]\ninput = 't'\npath = 'second'";
    project.append("t.toml", second).write("in/a.csv", csv("1,10\n")).once(&[]).exits(0);
    assert!(project.path("in/a.csv").exists());

    // While the folder is away, the file has not gone.
    project.rename("in", "away").once(&[]).exits(0);
    project.rename("away", "in").write("in/_GO", "").once(&[]).exits(0);
    assert!(!project.path("in/a.csv").exists());
    assert_eq!([project.rows("out"), project.rows("second")], [["1,10"], ["1,10"]]);
    project.wait("in/a.csv").exits(0);
}

#[test]
fn blank_lines_that_grow_into_a_json_array_give_its_rows_under_their_numbers() {
    for (array, expected) in [("[]", &[][..]), (r#"[{"id":7},{"id":8}]"#, &["7,1", "8,2"])] {
        let project = Project::new();
        project.write(
            "t.toml",
            "source.s = { path = 'in', settle = '0s', columns = ['id'] }
             map.m = { input = 's', select = ['id', '_line AS line'] }
             sink.out = { input = 'm', path = 'out' }",
        );
        project.write("in/a.json", "\n\n\n").once(&[]).exits(0);
        project.write("in/a.json", format!("\n\n\n{array}\n")).once(&[]).exits(0);
        assert_eq!(project.rows("out"), expected);
    }
}
