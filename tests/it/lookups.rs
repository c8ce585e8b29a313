//! What a join holds in `watch`, from one start to the next.

use crate::support::{Project, files, table};

fn watched(keys: &str) -> Project {
    let project = Project::new();
    project.write(
        "t.toml",
        format!(
            "source.orders = {{ path = 'orders', settle = '0s' }}
            source.users = {{ path = 'users', settle = '0s' }}
            join.j = {{ left = 'orders', right = 'users', on = 'user', {keys} }}
            sink.o = {{ input = 'j', path = 'out' }}"
        ),
    );
    project
}

#[test]
fn one_right_row_releases_very_many_waiters() {
    let project = watched("match = 'latest'");
    project.write("orders/a.csv", table("id,user", 100_000, |id| format!("{id},7")));
    project.once(&["--workers", "3"]).exits(0);
    assert_eq!(project.status()["joins"]["j"]["waiting"], 100_000);
    project.write("users/a.csv", "user,name\n7,Ada\n").once(&["--workers", "2"]).exits(0);
    let mut expected: Vec<String> = (0..100_000).map(|id| format!("{id},7,Ada")).collect();
    expected.sort();
    assert!(project.rows("out") == expected);
    assert_eq!(project.status()["joins"]["j"]["waiting"], 0);
}

#[test]
fn a_new_version_of_a_lookup_file_takes_the_old_one_s_place() {
    let project = watched("match = 'latest'");
    project.write("users/a.csv", "user,name\n1,old\n2,dropped\n");
    project.write("users/b.csv", "user,name\n3,other\n4,other\n");
    project.write("orders/1.csv", "id,user\na,1\nb,2\nc,5\n").once(&["--workers", "2"]).exits(0);
    project.write("users/a.csv", "user,name\n1,new\n4,moved\n5,added\n");
    project.once(&["--workers", "3"]).exits(0);
    project.write("orders/2.csv", "id,user\nd,1\ne,2\nf,3\ng,4\n").once(&[]).exits(0);
    let expected = ["a,1,old", "b,2,dropped", "c,5,added", "d,1,new", "f,3,other", "g,4,moved"];
    assert_eq!(project.rows("out"), expected);
    assert_eq!(project.status()["joins"]["j"]["waiting"], 1);

    project.write("users/a.csv", "user,name\n").write("orders/3.csv", "id,user\nh,1\n");
    project.once(&[]).exits(3).says(&["users/a.csv"]);
    assert!(project.rows("out").contains(&"h,1,new".into()), "an empty version is held");
}

#[test]
fn a_later_file_replaces_a_lookup_row_and_is_counted() {
    let project = watched("match = 'latest'");
    project.write("users/z.csv", "user,name\n1,first\n1,second\n").once(&[]).exits(0);
    project.write("users/a.csv", "user,name\n1,third\n").write("orders/a.csv", "id,user\na,1\n");
    project.once(&[]).exits(0);
    assert_eq!(project.rows("out"), ["a,1,third"]);
    assert_eq!(project.status()["joins"]["j"]["replaced"], 2);
}

#[test]
fn too_many_pairs_from_one_key_stop_it_before_they_are_written() {
    let many = |name: &str| table(&format!("{name},user"), 40, |id| format!("{id},7"));
    for first in [None, Some("orders"), Some("users")] {
        let project = watched("match = 'all'");
        if let Some(side) = first {
            project.write(&format!("{side}/a.csv"), many(side)).once(&[]).exits(0);
        }
        for side in ["orders", "users"].into_iter().filter(|&side| Some(side) != first) {
            project.write(&format!("{side}/a.csv"), many(side));
        }
        project.once(&["--max-pairs", "1599"]).exits(1).says(&["join.j", "7", "max-pairs"]);
        assert!(project.rows("out").is_empty());
        project.once(&["--max-pairs", "1600"]).exits(0);
        assert_eq!(project.rows("out").len(), 1600);
    }
}

fn state_holds(project: &Project, text: &str) -> bool {
    let holds = |bytes: Vec<u8>| memchr::memmem::find(&bytes, text.as_bytes()).is_some();
    files(&project.path("t.state")).iter().any(|file| std::fs::read(file).is_ok_and(holds))
}

#[test]
fn a_withdrawn_lookup_row_leaves_small_logs_in_the_same_commit() {
    let project = watched("match = 'latest'");
    project.write("users/a.csv", "user,name\n1,Ada\n2,Forgettable\n").once(&[]).exits(0);
    assert!(state_holds(&project, "Forgettable"));
    project.write("users/a.csv", "user,name\n1,Ada\n");
    let watch = project.watch();
    project.wait("users/a.csv").exits(0);
    watch.stop();
    assert!(state_holds(&project, "Ada") && !state_holds(&project, "Forgettable"));
}

#[test]
fn a_withdrawn_lookup_row_leaves_large_logs_later_even_after_a_restart() {
    let project = watched("match = 'latest'");
    let long = "x".repeat(10_000);
    project.write("users/a.csv", table("user,name", 1700, |id| format!("{id},{long}")));
    project.write("users/b.csv", "user,name\na,Ada\nb,Forgettable\n").once(&[]).exits(0);
    project.write("users/b.csv", "user,name\na,Ada\n");
    let watch = project.watch();
    project.wait("users/b.csv").exits(0);
    watch.stop();
    assert!(state_holds(&project, "Forgettable"));
    project.once(&[]).exits(0);
    assert!(state_holds(&project, "Ada") && !state_holds(&project, "Forgettable"));
}

#[test]
fn a_spilled_join_reads_only_the_buckets_of_a_replaced_lookup_file_s_new_rows() {
    let (project, long) =
        (watched("match = 'latest', select = ['id', 'name']"), "x".repeat(10_000));
    project.write("users/a.csv", table("user,name", 1700, |id| format!("{id},{long}")));
    project.write("users/b.csv", "user,name\na,Ada\nb,Bo\nc,Cy\nd,Di\n");
    project.write("orders/0.csv", "id,user\n0,b\n");
    let watch = project.watch_with(&["--memory", "1"]);
    let before = watch.figure("io", "rchar:");
    project.deliver("users/b.csv", "user,name\na,Al\n");
    let read = watch.figure("io", "rchar:") - before;
    assert!(read < 1 << 20, "{read} bytes were read");
    project.deliver("orders/1.csv", "id,user\n1,a\n2,b\n");
    watch.stop();
    // The rows that were left on disk match nothing after a restart, in memory or not.
    project.write("orders/2.csv", "id,user\n3,c\n").watch_with(&["--memory", "1"]).stop();
    project.write("orders/3.csv", "id,user\n4,d\n").once(&[]).exits(0);
    assert_eq!(project.rows("out"), ["0,Bo", "1,Al"]);
    assert_eq!(project.status()["joins"]["j"]["waiting"], 3);
}
