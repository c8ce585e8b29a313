//! A source with `corrections` follows its files as they are sent again, moved and deleted.

use std::fs;

use serde_json::{Value, json};

use crate::arrival::{copying, csv};
use crate::arrival_changes::gzip;
use crate::support::bucket::Bucket;
use crate::support::watch::until;
use crate::support::{Project, files};

pub const FOLLOWS_DELETIONS: &str = "corrections = true\non_delete = 'withdraw'";

/// Has read `in/mon.csv` with one row, and `in/tue.csv` with two.
pub fn week(keys: &str) -> Project {
    let project = copying(keys);
    project.write("in/mon.csv", csv("1,10\n")).write("in/tue.csv", csv("2,20\n3,30\n"));
    project.once(&[]).exits(0);
    project
}

/// Checks the rows after the next start, and again after two rebuilds.
#[track_caller]
pub fn settles_on(project: &Project, rows: &[&str]) {
    for flags in [&[][..], &["--rebuild"], &["--rebuild"]] {
        project.once(flags).exits(0);
        assert_eq!(project.rows("out"), rows, "{flags:?}");
    }
}

/// Lists each receipt's file, version and state.
pub fn versions(project: &Project) -> Value {
    let status = project.status();
    let all = status["files"].as_array().unwrap().iter();
    all.map(|it| json!([it["file"], it["version"], it["state"]])).collect()
}

fn remove(project: &Project, name: &str) {
    fs::remove_file(project.path(name)).unwrap();
}

#[test]
fn each_version_has_a_receipt_and_only_the_latest_counts() {
    let project = week("corrections = true");
    for rows in ["2,20\n3,35\n4,40\n", "2,20\n3,30\n"] {
        project.move_in("in/tue.csv", csv(rows)).once(&[]).exits(0).says(&["replaced in/tue.csv"]);
    }
    let expected = json!([
        ["in/mon.csv", 1, "read"],
        ["in/tue.csv", 1, "replaced"],
        ["in/tue.csv", 2, "replaced"],
        ["in/tue.csv", 3, "read"]
    ]);
    let source = &project.status()["sources"]["s"];
    assert_eq!((&source["rows"], &source["withdrawn_rows"]), (&json!(8), &json!(5)));
    assert_eq!(versions(&project), expected);
    let printed = project.joinflow(&["status", "t.toml", "--files"]).stdout;
    assert!(
        printed.contains("5 replaced or withdrawn")
            && printed.contains("in/tue.csv (s, version 2)")
    );
    settles_on(&project, &["1,10", "2,20", "3,30"]);
    assert_eq!(versions(&project), expected);
}

#[test]
fn a_held_version_leaves_the_old_one_in_force() {
    let project = week("corrections = true");
    for (text, cause) in [
        ("other,columns\n1,2\n", "column"),
        ("id,amt\n2;20\n3;30\n", "every row"),
        ("id,amt\n", "--replace"),
    ] {
        project.move_in("in/tue.csv", text).once(&[]).exits(3).says(&["in/tue.csv", cause]);
        assert_eq!(project.rows("out"), ["1,10", "2,20", "3,30"]);
    }
    project.joinflow(&["resolve", "t.toml", "in/tue.csv", "--replace"]).exits(0);
    settles_on(&project, &["1,10"]);
    settles_on(project.append("in/tue.csv", "5,50\n"), &["1,10", "5,50"]);
}

#[test]
fn resolve_replaces_a_changed_file_or_names_what_that_takes() {
    let replace = ["resolve", "t.toml", "in/tue.csv", "--replace"];
    let project = week("corrections = true\non_change = 'hold'");
    project.move_in("in/tue.csv", csv("2,25\n")).once(&[]).exits(3).says(&["resolve --replace"]);
    let _watching = project.watch();
    project.joinflow(&replace).exits(0);
    project.wait("in/tue.csv").exits(0);
    assert_eq!(project.rows("out"), ["1,10", "2,25"]);
    project.move_in("in/wed.csv", csv("1,10\n")).wait("in/wed.csv").exits(3);
    project
        .joinflow(&["resolve", "t.toml", "in/wed.csv", "--replace"])
        .exits(2)
        .says(&["--as-new"]);

    let project = week("");
    project.move_in("in/tue.csv", csv("2,25\n")).once(&[]).exits(3).says(&["`corrections`"]);
    project.joinflow(&replace).exits(3).says(&["no `corrections`", "--rebuild"]);
    project.once(&["--rebuild"]).exits(0);
    assert_eq!(project.rows("out"), ["1,10", "2,25"]);
}

#[test]
fn a_file_that_is_older_than_corrections_is_neither_replaced_nor_withdrawn() {
    let project = week("corrections = '1ms'\non_delete = 'withdraw'");
    remove(project.move_in("in/tue.csv", csv("2,25\n")), "in/mon.csv");
    project.once(&[]).exits(3).says(&["holding in/tue.csv", "older than", "its rows stay"]);
    project.joinflow(&["resolve", "t.toml", "in/tue.csv", "--replace"]).exits(3).says(&["older"]);
    assert_eq!(project.rows("out"), ["1,10", "2,20", "3,30"]);
    project.once(&["--rebuild"]).exits(1).says(&["in/mon.csv is gone"]);
    project.once(&["--rebuild", "--force"]).exits(0);
    assert_eq!(project.rows("out"), ["2,25"]);
}

#[test]
fn the_rejects_of_a_version_that_is_taken_back_are_marked() {
    let project = week("corrections = true");
    project.move_in("in/tue.csv", csv("2,20\nbad\n")).once(&[]).exits(3);
    project.move_in("in/tue.csv", csv("worse\n2,20\n")).once(&[]).exits(3);
    project.joinflow(&["withdraw", "t.toml", "in/tue.csv"]).exits(0);
    project.once(&[]).exits(0);
    let text: String = files(&project.path("t.rejects"))
        .iter()
        .map(|it| fs::read_to_string(it).unwrap())
        .collect();
    let rejects = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let told = rejects.map(|it| match it["line"].as_u64() {
        Some(0) => it["reason"].as_str().unwrap().split(" of ").next().unwrap().to_owned(),
        _ => it["raw"].as_str().unwrap().to_owned(),
    });
    assert_eq!(
        Vec::from_iter(told),
        ["bad", "replaced: version 2", "worse", "withdrawn: version 3"]
    );
    assert_eq!(project.status()["rejected"], 2);
}

#[test]
fn a_backup_of_a_corrected_file_does_not_count_but_its_rows_under_another_name_do() {
    for (name, rows) in [
        ("in/tue (old).csv", &["1,10", "4,40"][..]),
        ("in/wed.csv", &["1,10", "2,20", "3,30", "4,40"]),
    ] {
        for is_seen_alone in [false, true] {
            let project = week("corrections = true");
            project.write(name, project.read("in/tue.csv"));
            if is_seen_alone {
                project.once(&[]).exits(3).says(&["duplicate"]);
            }
            settles_on(project.move_in("in/tue.csv", csv("4,40\n")), rows);
        }
    }
}

#[test]
fn an_old_version_that_may_be_a_backup_or_an_input_is_held() {
    for (name, is_late) in [("in/store2/tue.csv", false), ("in/tue-2.csv", true)] {
        let project = week("corrections = true");
        let old = project.read("in/tue.csv");
        project.move_in("in/tue.csv", csv("4,40\n"));
        if is_late {
            project.once(&[]).exits(0);
        }
        project
            .write(name, old)
            .once(&[])
            .exits(3)
            .says(&[name, "an earlier version of in/tue.csv"]);
        project.joinflow(&["resolve", "t.toml", name, "--as-new"]).exits(0);
        settles_on(&project, &["1,10", "2,20", "3,30", "4,40"]);
    }
}

#[test]
fn a_new_version_that_repeats_another_file_is_held_unless_it_is_that_file() {
    let project = week("corrections = true");
    project.move_in("in/tue.csv", csv("1,10\n")).once(&[]).exits(3).says(&["as in/mon.csv"]);
    assert_eq!(project.rows("out"), ["1,10", "2,20", "3,30"]);
    settles_on(project.rename("in/mon.csv", "in/tue.csv"), &["1,10"]);
}

#[test]
fn a_deleted_file_is_withdrawn_and_counts_again_when_it_returns() {
    let project = week(FOLLOWS_DELETIONS);
    let watching = project.watch();
    project.rename("in/tue.csv", "tue.csv").wait("in/tue.csv").exits(0);
    assert_eq!(project.rows("out"), ["1,10"]);
    project.rename("tue.csv", "in/tue.csv");
    until(|| project.rows("out"), ["1,10", "2,20", "3,30"]);
    watching.stop();
    remove(&project, "in/mon.csv");
    project.once(&["--rebuild"]).exits(0);
    settles_on(&project, &["2,20", "3,30"]);
    remove(&project, "in/tue.csv");
    settles_on(&project, &[]);
    settles_on(project.write("in/mon.csv", csv("1,15\n")), &["1,15"]);
    assert_eq!(versions(&project)[3], json!(["in/mon.csv", 2, "read"]));
}

#[test]
fn a_move_within_the_source_is_no_removal() {
    let project = week(FOLLOWS_DELETIONS);
    let _watching = project.watch();
    project.write("in/a/.keep", "").rename("in/tue.csv", "in/a/tue.csv").rename("in/a", "in/b");
    remove(project.write("in/mon.csv.gz", gzip(&csv("1,10\n"))), "in/mon.csv");
    // Once this file's deletion has been confirmed, so have all earlier ones.
    remove(project.deliver("in/last.csv", csv("9,90\n")), "in/last.csv");
    project.wait("in/last.csv").exits(0);
    assert_eq!(project.status()["sources"]["s"]["withdrawn_rows"], 1);
    fs::remove_dir_all(project.path("in/b")).unwrap();
    until(|| project.rows("out"), ["1,10"]);
}

#[test]
fn a_folder_that_has_vanished_or_is_unmounted_withdraws_nothing() {
    let project = week(FOLLOWS_DELETIONS);
    project.rename("in", "disk").once(&[]).exits(0);
    project.once(&["--rebuild"]).exits(1).says(&["in/mon.csv is gone"]);
    // What is left of an unmounted file system is another folder, which a sender may write to.
    fs::create_dir(project.path("in")).unwrap();
    project.once(&[]).exits(0);
    project.write("in/wed.csv", csv("4,40\n")).once(&[]).exits(0);
    project.once(&[]).exits(0);
    assert_eq!(project.rows("out"), ["1,10", "2,20", "3,30", "4,40"]);
    project.rename("in/wed.csv", "disk/wed.csv").rename("disk", "in").once(&[]).exits(0);
    assert_eq!(project.status()["sources"]["s"]["withdrawn_rows"], 0);
    remove(&project, "in/mon.csv");
    settles_on(&project, &["2,20", "3,30", "4,40"]);
}

#[test]
fn a_subfolder_that_cannot_be_listed_withdraws_nothing() {
    let project = week(FOLLOWS_DELETIONS);
    project.write("share/wed.csv", csv("4,40\n"));
    std::os::unix::fs::symlink("../share", project.path("in/share")).unwrap();
    project.once(&[]).exits(0);
    project.rename("share", "elsewhere").once(&[]).exits(3).says(&["cannot be read"]);
    assert_eq!(project.rows("out").len(), 4);
}

#[test]
fn a_folder_that_is_swapped_for_a_new_edition_loses_the_files_that_it_lacks() {
    let project = week(FOLLOWS_DELETIONS);
    project.rename("in", "old").write("in/tue.csv", csv("2,25\n"));
    settles_on(&project, &["2,25"]);
}

#[test]
fn on_delete_needs_corrections_and_excludes_after() {
    for (keys, phrase) in [
        ("on_delete = 'withdraw'", "needs `corrections`"),
        ("corrections = true\non_delete = 'withdraw'\nafter = 'delete'", "with `after`"),
        ("corrections = 'soon'", "\"30d\""),
    ] {
        copying(keys).once(&[]).exits(2).says(&[phrase]);
    }
}

#[test]
fn a_rebuild_keeps_the_rank_of_a_corrected_file() {
    let project = week("corrections = true");
    let latest = "[distinct.d]\ninput = 's'\non = 'id'\npick = 'last'\n[sink.all]\ninput = 'd'";
    project.write("t.toml", project.read("t.toml").replace("[sink.all]\ninput = 's'", latest));
    project.once(&["--rebuild"]).exits(0);
    settles_on(project.move_in("in/mon.csv", csv("1,15\n2,15\n")), &["1,15", "2,20", "3,30"]);
}

#[test]
fn a_rebuild_says_when_a_correction_has_outlived_a_lookup() {
    let project = Project::new();
    let topology = "source.s = { path = 'in', settle = '0s', corrections = true }
        source.tiers = { path = 'tiers', settle = '0s' }
        join.j = { left = 's', right = 'tiers', on = 'id', match = 'latest' }
        sink.all = { input = 'j', path = 'out' }";
    project.write("t.toml", topology).write("tiers/1.csv", "id,tier\n1,bronze\n");
    project.write("in/a.csv", csv("1,10\n1,20\n")).once(&[]).exits(0);
    settles_on(project.move_in("in/a.csv", csv("1,10\n1,25\n")), &["1,10,bronze", "1,25,bronze"]);
    project.write("tiers/2.csv", "id,tier\n1,gold\n").move_in("in/a.csv", csv("1,10\n1,30\n"));
    project.once(&[]).exits(0);
    assert_eq!(project.rows("out"), ["1,10,bronze", "1,30,gold"]);
    project.once(&["--rebuild"]).exits(1).says(&["in/a.csv has kept rows", "--restate"]);
    project.once(&["--rebuild", "--restate"]).exits(0);
    settles_on(&project, &["1,10,gold", "1,30,gold"]);
}

#[test]
fn a_cluster_follows_corrections_withdrawals_and_deletions() {
    let project = week(FOLLOWS_DELETIONS);
    project.write("in/wed.csv", csv("4,40\n"));
    project.on_cluster(2, &["watch", "t.toml", "--once"]).exits(0);
    remove(project.move_in("in/tue.csv", csv("2,20\n3,35\n")), "in/mon.csv");
    project.joinflow(&["withdraw", "t.toml", "in/wed.csv"]).exits(0);
    for (processes, flags) in [(3, &[][..]), (2, &["--rebuild"])] {
        project.on_cluster(processes, &[&["watch", "t.toml", "--once"], flags].concat()).exits(0);
        assert_eq!(project.rows("out"), ["2,20", "3,35"]);
    }
}

#[test]
fn objects_are_corrected_withdrawn_moved_and_deleted_as_files_are() {
    let Some(bucket) = Bucket::new() else { return };
    let topology = "source.s = { path = '${B}/in', corrections = true, on_delete = 'withdraw' }
                    sink.all = { input = 's', path = '${B}/out' }";
    bucket.project.write("t.toml", topology);
    let joinflow = |args: &[&str]| bucket.joinflow(&[args, &["--state", "@state"]].concat());
    (1..=4).for_each(|day| _ = bucket.put(&format!("in/{day}.csv"), csv(&format!("{day},1\n"))));
    joinflow(&["watch", "t.toml", "--once"]).exits(0);
    bucket.put("in/1.csv", csv("1,2\n")).put("in/old/2.csv", csv("2,1\n"));
    ["in/2.csv", "in/3.csv"].iter().for_each(|name| bucket.delete(name));
    joinflow(&["withdraw", "t.toml", "@in/4.csv"]).exits(0);
    joinflow(&["watch", "t.toml", "--once"]).exits(0);
    let status = joinflow(&["status", "t.toml", "--json"]).json();
    assert_eq!(status["sources"]["s"]["withdrawn_rows"], 3);
    assert_eq!(bucket.rows("out"), ["1,2", "2,1"]);
    joinflow(&["watch", "t.toml", "--once", "--rebuild"]).exits(0);
    assert_eq!(bucket.rows("out"), ["1,2", "2,1"]);
}

#[test]
fn a_withdrawal_that_leaves_every_group_in_place_rewrites_the_table() {
    let project = week("corrections = true");
    let total =
        "[aggregate.a]\ninput = 's'\nselect = 'sum(amt)'\n[sink.a]\ninput = 'a'\npath = 'a.csv'";
    project.write("t.toml", project.read("t.toml") + total).once(&["--rebuild"]).exits(0);
    let _watching = project.watch();
    project.joinflow(&["withdraw", "t.toml", "in/tue.csv"]).exits(0);
    assert_eq!(project.rows("a.csv"), ["10"]);
}
