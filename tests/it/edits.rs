//! Which edits to a topology its state survives.

use crate::arrival::{copying, csv};
use crate::arrival_changes::joining;
use crate::support::Project;

fn edit(project: &Project, from: &str, to: &str) {
    let topology = project.read("t.toml");
    assert!(topology.contains(from), "{from}");
    project.write("t.toml", topology.replace(from, to));
}

/// `watch` refuses the topology, and `check --watch` says the same.
#[track_caller]
fn is_refused(project: &Project, phrases: &[&str]) {
    let checked = project.joinflow(&["check", "t.toml", "--watch"]).exits(2).says(phrases);
    project.once(&[]).exits(2).says(&[checked.stderr.trim()]);
}

#[track_caller]
fn is_accepted(project: &Project) {
    project.joinflow(&["check", "t.toml", "--watch"]).exits(0);
    project.once(&[]).exits(0);
}

/// Sums `amt` by `group` into `total.csv`. `keys` are the source's.
fn summing(keys: &str, group: &str) -> Project {
    let project = Project::new();
    let topology = format!(
        "[source.s]\npath = 'in'\nsettle = '0s'\n{keys}
         [aggregate.sums]\ninput = 's'\ngroup_by = ['{group}']\nselect = ['sum(amt) AS total']
         [sink.total]\ninput = 'sums'\npath = 'total.csv'\n"
    );
    project.write("t.toml", topology).write("in/.keep", "");
    project
}

/// One order has been joined, and one waits.
fn started(keys: &str) -> Project {
    let project = joining(&format!("match = 'latest'\n{keys}"));
    project.write("users/a.csv", "user,name,city\n1,Ann,Oslo\n");
    project.write("orders/a.csv", "order,user\na,1\nb,2\n").once(&[]).exits(0);
    project
}

#[test]
fn a_new_map_sink_and_wait_apply_to_new_rows() {
    let project = started("");
    let added = "wait = '1h'\nstrategy = 'shuffle'
        [map.cities]\ninput = 'j'\nselect = ['order', 'upper(city) AS city']
        [sink.cities]\ninput = 'cities'\npath = 'cities.csv'";
    project.append("t.toml", added).write("users/b.csv", "user,name,city\n2,Bob,Rome\n");
    project.write("orders/c.csv", "order,user\nc,1\n").once(&[]).exits(0);
    assert_eq!(project.rows("cities.csv"), ["b,ROME", "c,OSLO"]);
    assert_eq!(project.rows("out").len(), 3);
}

#[test]
fn a_column_that_was_left_out_is_there_for_a_later_select() {
    let project = started("select = ['order', 'name']");
    edit(&project, "'name'", "'city'");
    project.write("orders/c.csv", "order,user\nc,1\n").once(&[]).exits(0);
    assert_eq!(project.rows("out"), ["a,Ann", "c,Oslo"]);
}

#[test]
fn the_file_of_a_row_that_was_stored_without_it_cannot_be_asked_for() {
    let project = started("select = ['order', 'name']");
    edit(&project, "'name'", "'orders._file'");
    project.once(&[]).exits(2).says(&["orders._file in join.j", "--rebuild"]);
}

#[test]
fn a_corrected_encoding_releases_a_held_file() {
    let project = copying("");
    project.write("in/a.csv", b"id,amt\n1,\xD6\xD0\n").once(&[]).exits(3).says(&["encoding"]);
    edit(&project, "path = 'in'", "path = 'in'\nencoding = 'gbk'");
    project.once(&[]).exits(0);
    assert_eq!(project.rows("out"), ["1,中"]);
}

#[test]
fn an_edit_that_the_state_does_not_fit_is_refused_by_its_key() {
    let project = started("");
    let aggregate = "[aggregate.n]\ninput = 'j'\nselect = ['count(*) AS n']
                     [sink.n]\ninput = 'n'\npath = 'n.csv'\n[join.j]";
    let topology = project.read("t.toml");
    for (from, to, key) in [
        ("on = 'user'", "on = 'trim(user)'", "join.j.on"),
        ("'latest'", "'all'", "join.j.match"),
        ("path = 'users'", "path = 'users', types = { user = 'integer' }", "source.users.types"),
        ("[join.j]", aggregate, "aggregate.n"),
    ] {
        edit(project.write("t.toml", &topology), from, to);
        is_refused(&project, &[key, "--rebuild"]);
    }
    project.once(&["--rebuild"]).exits(0);
    assert_eq!([project.rows("out"), project.rows("n.csv")], [["a,1,Ann,Oslo"], ["1"]]);
}

#[test]
fn any_edit_is_fine_before_rows_have_come() {
    let project = joining("match = 'latest'");
    project.once(&[]).exits(0);
    edit(&project, "on = 'user'", "on = 'id'");
    project.write("users/a.csv", "id,name\n1,Ann\n").write("orders/a.csv", "order,id\na,1\n");
    project.once(&[]).exits(0);
    assert_eq!(project.rows("out"), ["a,1,Ann"]);
}

#[test]
fn a_renamed_source_is_refused_and_a_moved_folder_is_not_read_again() {
    let project = copying("");
    project.write("in/a.csv", csv("1,10\n")).once(&[]).exits(0);
    edit(project.rename("in", "moved"), "'in'", "'moved'");
    project.once(&[]).exits(0);
    edit(&project, "source.s", "source.t");
    edit(&project, "input = 's'", "input = 't'");
    project.once(&[]).exits(2).says(&["source.t", "second time", "--rebuild"]);
    assert_eq!(project.rows("out"), ["1,10"]);
}

#[test]
fn an_appended_file_takes_neither_other_columns_nor_a_table() {
    let project = copying("");
    let others = "[map.ids]\ninput = 's'\nselect = ['id']
                  [aggregate.n]\ninput = 's'\nselect = ['count(*) AS n']";
    edit(project.append("t.toml", others), "'out'", "'out.csv'");
    project.write("in/a.csv", csv("1,10\n")).once(&[]).exits(0);
    let topology = project.read("t.toml");
    for input in ["ids", "n"] {
        let sink = format!("all]\ninput = '{input}'");
        edit(project.write("t.toml", &topology), "all]\ninput = 's'", &sink);
        is_refused(&project, &["sink.all.path", "--rebuild"]);
        edit(&project, "'out.csv'", "'./out.csv'");
        is_refused(&project, &["sink.all.path", "--rebuild"]);
    }
    assert_eq!(project.read("out.csv"), csv("1,10\n"));
}

#[test]
fn a_renamed_source_is_refused_however_its_path_is_spelled() {
    let project = copying("");
    project.write("in/a.csv", csv("1,10\n")).once(&[]).exits(0);
    std::os::unix::fs::symlink("in", project.path("link")).unwrap();
    project.write("copy/a.csv", csv("1,10\n"));
    let renamed = project.read("t.toml").replace("source.s", "source.t").replace("= 's'", "= 't'");
    let absolute = project.path("in").display().to_string();
    for path in ["in/", "./in", "in/../in", "link", "in/*.csv", "in/a.csv", "i*", "copy", &absolute]
    {
        project.write("t.toml", renamed.replace("'in'", &format!("'{path}'")));
        is_refused(&project, &["source.t", "second time", "--rebuild"]);
    }
    project.rename("in", "moved").write("t.toml", renamed.replace("'in'", "'moved'"));
    is_refused(&project, &["second time"]);

    // The source may also come back later, under a third name.
    project.write("t.toml", renamed.replace("'in'", "'new'")).write("new/b.csv", csv("2,20\n"));
    is_accepted(&project);
    edit(&project, "'new'", "['new', 'moved']");
    is_refused(&project, &["source.s", "second time"]);
    assert_eq!(project.rows("out"), ["1,10", "2,20"]);
}

#[test]
fn a_second_source_may_read_the_same_files_and_a_path_may_be_spelled_anew() {
    let project = copying("");
    project.write("in/a.csv", csv("1,10\n")).once(&[]).exits(0);
    edit(&project, "'in'", "'./in/'");
    project.append("t.toml", "[source.t]\npath = 'in'\n[sink.t]\ninput = 't'\npath = 'again'");
    is_accepted(&project);
    assert_eq!([project.rows("out"), project.rows("again")], [["1,10"], ["1,10"]]);
}

#[test]
fn a_column_that_stored_rows_lack_is_refused_if_their_file_has_it() {
    let order = "order,user\na,1\n";
    let listed = joining("match = 'latest'");
    edit(&listed, "path = 'users'", "path = 'users', columns = ['user', 'name']");
    listed.write("users/a.csv", "user,name,city\n1,Ann,Oslo\n").once(&[]).exits(0);
    edit(listed.write("orders/a.csv", order), "'name'", "'name', 'city'");
    is_refused(&listed, &["without `city`", "users/a.csv", "--rebuild"]);
    listed.once(&["--rebuild"]).exits(0);
    assert_eq!(listed.rows("out"), ["a,1,Ann,Oslo"]);

    for (first, second) in [
        (("users/a.csv", "user,name\n2,Bob\n"), ("users/b.csv", "user,name,city\n1,Ann,Oslo\n")),
        (
            ("users/a.jsonl", "{\"user\":2,\"name\":\"Bob\"}\n"),
            ("users/b.jsonl", "{\"user\":1,\"name\":\"Ann\",\"city\":\"Oslo\"}\n"),
        ),
    ] {
        let project = joining("match = 'latest'\nselect = ['order', 'name']");
        project
            .write(first.0, first.1)
            .write("orders/0.csv", "order,user\nb,2\n")
            .once(&[])
            .exits(0);
        project.write(second.0, second.1).once(&[]).exits(0);
        edit(project.write("orders/a.csv", order), "'name'", "'name', 'city'");
        is_refused(&project, &["`city`", "--rebuild"]);
        edit(&project, "path = 'users'", "path = 'users', optional = 'city'");
        is_refused(&project, &["without `city`", second.0, "--rebuild"]);
    }
}

#[test]
fn a_column_that_no_earlier_file_had_can_be_added() {
    let project = joining("match = 'latest'");
    edit(&project, "path = 'users'", "path = 'users', after = 'delete'");
    project.write("users/a.csv", "user,name\n1,Ann\n").once(&[]).exits(0);
    project.write("users/b.csv", "user,name,city\n2,Bob,Rome\n").once(&[]).exits(3);
    edit(&project, "path = 'users'", "path = 'users', optional = 'city'");
    is_accepted(project.write("orders/a.csv", "order,user\na,1\nb,2\n"));
    assert_eq!(project.rows("out"), ["a,1,Ann,", "b,2,Bob,Rome"]);
}

#[test]
fn another_way_of_reading_is_refused_if_a_file_was_read_the_old_way() {
    let dated = "day,amt\n01/02/2026,1\n";
    for (old, new, file, content) in [
        ("types.day = 'date %d/%m/%Y'", "types.day = 'date %m/%d/%Y'", "a.csv", dated),
        ("decimal_mark = ','", "decimal_mark = '.'", "a.csv", "day;amt\nx;1,234\n"),
        ("#", "decimal_mark = ','", "a.csv", "day;amt\nx;1.5\n"),
        ("#", "encoding = 'windows-1252'", "a.csv", "day,amt\nMärz,1\n"),
        ("skip = 0", "skip = 2", "a.csv", "day,amt\nx,1\nday,amt\ny,2\n"),
        ("#", "footer = 1", "a.csv", "day,amt\nx,1\ny,2\n"),
        ("#", "footer = 0", "a.csv", "day,amt\nx,1\ny,2\nTotal,3\n"),
        ("#", "quote = 'none'", "a.csv", "day,amt\n\"x\",1\n"),
        ("#", "escape = '\\'", "a.csv", "day,amt\n\"x\\\\y\",1\n"),
        ("#", "hive = false", "day=x/a.csv", "amt\n1\n"),
    ] {
        let project = summing(&format!("after = {{ archive = 'done' }}\n{old}\n"), "day");
        assert_ne!(project.write(&format!("in/{file}"), content).once(&[]).code, Some(2));
        let total = project.read("total.csv");
        edit(&project, old, new);
        let key = new.split([' ', '.']).next().unwrap();
        is_refused(&project, &[key, "--rebuild"]);
        std::fs::remove_dir_all(project.path("done")).unwrap();
        if key != "encoding" {
            is_refused(&project, &[key, "--rebuild"]);
        }
        assert_eq!(project.read("total.csv"), total);
    }
}

#[test]
fn another_way_of_reading_is_accepted_if_it_changes_no_row_so_far() {
    let project = summing("types.day = 'date'\n#", "day");
    project.write("in/a.csv", "day;amt\n31/01/2026;1,5\n").once(&[]).exits(0);
    project.write("in/b.csv", "day;amt\n01/02/2026;1,234\n").once(&[]).exits(3);
    edit(&project, "'date'\n#", "'date %d/%m/%Y'\ndecimal_mark = ','");
    is_accepted(&project);
    assert_eq!(project.rows("total.csv"), ["2026-01-31,1.5", "2026-02-01,1.234"]);

    let project = summing("after = 'delete'\n#", "day");
    project.write("in/a.csv", "day,amt\nMai,1\n").once(&[]).exits(0);
    project.write("in/b.csv", b"day,amt\nM\xE4rz,2\n").once(&[]).exits(3);
    edit(&project, "#", "encoding = 'windows-1252'");
    is_accepted(&project);
    assert_eq!(project.rows("total.csv"), ["Mai,1", "März,2"]);
}

#[test]
fn a_new_sink_of_changes_starts_with_the_whole_table() {
    let project = summing("", "id");
    project.write("in/a.csv", csv("a,1\nb,2\n")).once(&[]).exits(0);
    project.append("t.toml", "[sink.changes]\ninput = 'sums'\npath = 'changes'\n");
    project.write("in/b.csv", csv("b,3\n")).once(&[]).exits(0);
    assert_eq!(project.rows("changes"), ["a,1,2,false", "b,5,2,false"]);

    project.append("t.toml", "[sink.printed]\ninput = 'sums'\npath = '-'\n");
    let printed = project.once(&[]).exits(0).stdout;
    assert_eq!(crate::support::rows(&printed), ["a,1,3,false", "b,5,3,false"]);
    let printed = project.write("in/c.csv", csv("a,1\n")).once(&[]).exits(0).stdout;
    assert_eq!(crate::support::rows(&printed), ["a,2,4,false"]);
    assert_eq!(project.rows("changes").len(), 3);
}

#[test]
fn a_sink_of_changes_keeps_to_one_definition_of_its_table() {
    let project = summing("", "id");
    let sink = "[sink.changes]\ninput = 'big'\npath = 'changes'\n";
    let without =
        project.append("t.toml", "[map.big]\ninput = 'sums'\nwhere = 'total > 5'\n").read("t.toml");
    project.append("t.toml", sink).write("in/a.csv", csv("a,10\n")).once(&[]).exits(0);
    edit(&project, "total > 5", "total > 50");
    is_refused(&project, &["map.big.where", "another path", "--rebuild"]);
    is_accepted(project.write("t.toml", without));
    is_refused(project.append("t.toml", sink), &["missed the changes"]);
}

#[test]
fn an_archive_that_something_else_writes_to_is_refused() {
    let project = Project::new();
    let write = |(orders, users): (&str, &str), (archive, sink): (&str, &str)| {
        let topology = format!(
            "source.orders = {{ path = '{orders}', after.archive = 'done' }}
             source.users = {{ path = '{users}', after.archive = '{archive}' }}
             sink.orders = {{ input = 'orders', path = '{sink}' }}
             sink.users = {{ input = 'users', path = 'users_out' }}"
        );
        project.write("t.toml", topology)
    };
    let folders = ("orders", "users");
    for places in [
        ("done", "out"),
        ("./done/", "out"),
        ("done/users", "out"),
        ("old", "done"),
        ("old", "done/out"),
        ("old", "done/all.csv"),
    ] {
        is_refused(write(folders, places), &["archive of [source.orders]", "of its own"]);
    }
    is_refused(write(("a/data.csv", "b/data.csv"), ("done", "out")), &["of its own"]);
    for paths in [("a/orders_*.csv", "b/users_*.csv"), ("a/o.csv", "b/u.csv"), ("in", "in")] {
        is_accepted(write(paths, ("done", "out")));
    }
}

#[test]
fn check_refuses_a_sink_that_holds_the_output_of_another_state() {
    let project = copying("");
    project.write("in/a.csv", csv("1,10\n")).once(&[]).exits(0);
    let check =
        |args: &[&str]| project.joinflow(&[&["check", "t.toml", "--state", "b"], args].concat());
    check(&["--watch"]).exits(1).says(&["out holds the output", "--rebuild"]);
    assert!(!check(&[]).exits(0).stdout.contains("`run` and `watch`"));
    assert!(!project.path("b").exists());
}

#[test]
fn an_appended_file_gains_the_columns_of_a_source_whose_first_file_comes_late() {
    let project = joining("match = 'latest'\nkind = 'left'\nwait = '0s'");
    edit(&project, "'out'", "'out.csv'");
    let others = "\n[sink.packed]\ninput = 'j'\npath = 'out.tsv.gz'\n[sink.json]\ninput = 'j'\npath = 'out.jsonl'";
    project.append("t.toml", others).write("orders/a.csv", "order,user,name\na,1,\"x,\ny\"\n");
    project.once(&[]).exits(0);
    project.write("users/a.csv", "user,name,city\n1,Ann,Oslo\n").once(&[]).exits(0);
    project.write("orders/b.csv", "order,user,name\nb,1,z\n").once(&[]).exits(0);
    let expected = "order,user,orders_name,users_name,city\na,1,\"x,\ny\",,\nb,1,z,Ann,Oslo\n";
    assert_eq!(project.read("out.csv"), expected);
    assert_eq!(project.read("out.jsonl").lines().count(), 2);
    let unpack = "source.s.path = 'out.tsv.gz'\nsink.s = { input = 's', path = '-' }";
    assert_eq!(project.write("u.toml", unpack).joinflow(&["run", "u.toml"]).stdout, expected);
}
