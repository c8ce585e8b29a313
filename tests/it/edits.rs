//! Which edits to a topology its state survives.

use crate::arrival::{copying, csv};
use crate::arrival_changes::joining;
use crate::support::Project;

fn edit(project: &Project, from: &str, to: &str) {
    let topology = project.read("t.toml");
    assert!(topology.contains(from), "{from}");
    project.write("t.toml", topology.replace(from, to));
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
        project.once(&[]).exits(2).says(&[key, "--rebuild"]);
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
        project.once(&[]).exits(2).says(&["sink.all.path", "--rebuild"]);
    }
    assert_eq!(project.read("out.csv"), csv("1,10\n"));
}
