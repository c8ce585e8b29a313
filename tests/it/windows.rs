//! Window nodes, top nodes and literal rows, in `run` and in `watch`.

use crate::support::{Project, table};

const SESSIONS: &str = r#"
source.clicks = { path = "in", settle = "0s" }
sink.out = { input = "numbered", path = "out.csv" }

[window.starts]
input = "clicks"
partition_by = "user"
select = ["*", "coalesce(t - lag(t) OVER (ORDER BY t) > INTERVAL 30 MINUTE, true) AS starts"]

[window.numbered]
input = "starts"
partition_by = "user"
select = ["page", "sum(starts) OVER (ORDER BY t) AS session"]
"#;

#[test]
fn a_late_click_joins_two_sessions() {
    let project = Project::new();
    let clicks = "user,t,page\nann,2026-01-01 9:40,a\nann,2026-01-01 10:30,b\n,2026-01-01 8:00,c\n";
    project.write("in/1.csv", clicks).write("t.toml", SESSIONS).once(&["--workers", "3"]).exits(0);
    assert_eq!(project.rows("out.csv"), ["a,1", "b,2", "c,1"]);
    project.write("in/2.csv", "user,t,page\nann,2026-01-01 10:05,d\n,2026-01-01 7:00,e\n");
    project.once(&["--workers", "2"]).exits(0);
    let expected = ["a,1", "b,1", "c,2", "d,1", "e,1"];
    assert_eq!(project.rows("out.csv"), expected);
    project.run(&SESSIONS.replace("out.csv", "once.csv"), &[]).exits(0);
    assert_eq!(project.rows("once.csv"), expected);
    project.write("t.toml", SESSIONS.replace("30 MINUTE", "5 MINUTE"));
    project.once(&[]).exits(2).says(&["window.starts.select", "--rebuild"]);
}

#[test]
fn a_better_row_takes_a_place_among_the_top() {
    let project = Project::new();
    let topology = "source.s = { path = 'in', settle = '0s' }
        top.best = { input = 's', partition_by = 'k', order_by = 'n DESC', limit = 2 }
        top.third = { input = 's', order_by = 'n DESC', limit = 1, offset = 2 }
        sink.best = { input = 'best', path = 'best.csv' }
        sink.third = { input = 'third', path = 'third.csv' }";
    project.write("t.toml", topology).write("in/1.csv", "k,n\na,9\na,10\na,8\nb,1\n");
    project.once(&[]).exits(0);
    assert_eq!(project.rows("best.csv"), ["a,10", "a,9", "b,1"]);
    assert_eq!(project.rows("third.csv"), ["a,8"]);
    project.write("in/2.csv", "k,n\na,100\nb,\n").once(&[]).exits(0);
    assert_eq!(project.rows("best.csv"), ["a,10", "a,100", "b,", "b,1"]);
    assert_eq!(project.rows("third.csv"), ["a,9"]);
}

#[test]
fn a_row_whose_operand_fails_is_rejected_and_leaves_its_partition() {
    let project = Project::new();
    project.write("a.csv", "x\n1\nN/A\n2\n");
    let topology = "source.s.path = 'a.csv'
        window.w = { input = 's', select = ['x / sum(x) OVER () * 3 > 1.5 AS large', 'count(*) OVER () AS n'] }
        sink.out = { input = 'w', path = 'out.csv' }";
    project.run(topology, &[]).exits(3).says(&["window.w", "N/A"]);
    assert_eq!(project.rows("out.csv"), ["false,2", "true,2"]);
}

#[test]
fn wide_frames_of_a_large_partition_do_not_take_quadratic_time() {
    const ROWS: usize = 60_000;
    let project = Project::new();
    project.write("a.csv", table("x", ROWS, |row| (row * 7919 % ROWS).to_string()));
    let frame = "OVER (ORDER BY x ROWS 40000 PRECEDING)";
    let topology = format!(
        "source.s.path = 'a.csv'
        sink.out = {{ input = 'w', path = 'out.csv' }}
        [window.w]
        input = 's'
        select = ['min(x) {frame}', 'sum(x) {frame}', 'median(x) {frame}', 'count(DISTINCT x) {frame}']
        qualify = 'x = 50000'"
    );
    project.run(&topology, &[]).exits(0);
    assert_eq!(project.rows("out.csv"), ["10000,1200030000,30000,40001"]);
}

#[test]
fn the_top_of_a_stream_needs_little_memory_and_counts_every_row() {
    const ROWS: usize = 150_000;
    let project = Project::new();
    let line = |row: usize| format!("{},{},{row:0200}", row % 2, row * 7919 % ROWS / 4);
    project.write("a.csv", table("k,x,row", ROWS, line));
    let topology = "source.s.path = 'a.csv'
        top.t = { input = 's', partition_by = 'k', order_by = 'x', limit = 2, offset = 1 }
        sink.out = { input = 't', path = 'out.csv' }";
    let flags = ["--memory", "48MiB", "--workers", "2", "--json"];
    let summary = project.run(topology, &flags).exits(0).json();
    assert_eq!(summary["tops"]["t"]["rows_in"], ROWS);
    assert_eq!(summary["tops"]["t"]["filtered"], ROWS - 4);
    let mut all = Vec::from_iter(0..ROWS);
    all.sort_by_key(|row| (row % 2, row * 7919 % ROWS / 4));
    let mut expected = [1, 2, ROWS / 2 + 1, ROWS / 2 + 2].map(|place| line(all[place]));
    expected.sort();
    assert_eq!(project.rows("out.csv"), expected);
}

const TIERS: &str = r#"
source.s = { path = "in", settle = "0s" }
values.tiers = { columns = ["tier", "low"], rows = ["'bronze', 0", "'gold', 9.5", "NULL, 1 + 99"] }
join.j = { left = "s", right = "tiers", on = [], condition = "n >= low", match = "all" }
sink.out = { input = "j", path = "out" }
"#;

#[test]
fn literal_rows_are_emitted_once_however_often_watch_starts() {
    let project = Project::new();
    project.write("t.toml", TIERS).write("in/1.csv", "n\n1\n").once(&["--workers", "2"]).exits(0);
    project.once(&["--workers", "2"]).exits(0);
    project.write("in/2.csv", "n\n10\n").once(&["--workers", "3"]).exits(0);
    project.once(&["--workers", "1"]).exits(0);
    let expected = ["1,bronze,0", "10,bronze,0", "10,gold,9.5"];
    assert_eq!(project.rows("out"), expected);
    project.once(&["--rebuild"]).exits(0);
    assert_eq!(project.rows("out"), expected);
    project.write("t.toml", TIERS.replace("9.5", "5"));
    project.once(&[]).exits(2).says(&["values.tiers.rows"]);
}

#[test]
fn literal_rows_need_no_source() {
    let topology = |rows: &str| {
        format!(
            "values.v = {{ columns = ['a', 'b'], rows = {rows} }}\nsink.o = {{ input = 'v', path = '-' }}"
        )
    };
    let project = Project::new();
    assert_eq!(project.run(&topology("['1, 2 * 3']"), &[]).exits(0).stdout, "a,b\n1,6\n");
    assert_eq!(project.once(&[]).exits(0).stdout, "a,b\n1,6\n");
    project.run(&topology("['1']"), &[]).exits(2).says(&["1 values for 2 columns"]);
    project.run(&topology("['1, TRUE', '2, 3']"), &[]).exits(2).says(&["do not go together"]);
}

#[cfg(feature = "cluster")]
#[test]
fn a_cluster_gives_what_one_process_does() {
    let project = Project::new();
    project.write("in/1.csv", table("n", 200, |n| n.to_string()));
    let topology = TIERS.replace(r#"input = "j""#, r#"input = "best""#)
        + "top.best = { input = 'j', partition_by = 'tier', order_by = 'n', limit = 1 }";
    project.write("t.toml", topology).on_cluster(2, &["run", "t.toml"]).exits(0);
    assert_eq!(project.rows("out"), ["0,bronze,0", "10,gold,9.5", "100,,100"]);
}
