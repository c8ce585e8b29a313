//! A bad row is set aside with its place and cause, and the rest goes on.

use crate::support::Project;

#[test]
fn a_bad_row_is_counted_and_the_rest_goes_on() {
    let project = Project::new();
    project
        .write("in/a.csv", "id,amt\n1,10,x\n2\n3,30\n")
        .write("t.toml", "source.a.path = 'in'\nsink.all = { input = 'a', path = 'out.csv' }");
    let outcome = project.joinflow(&["run", "t.toml", "--json"]).exits(3).says(&["in/a.csv"]);
    assert_eq!(outcome.json()["sources"]["a"]["rejected"], 2);
    assert_eq!(project.read("out.csv"), "id,amt\n3,30\n");
}
