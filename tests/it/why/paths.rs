//! `why` follows each row that holds a value from its file to where it is now.

use std::fs;

use serde_json::{Value, json};

use super::why;
use crate::pending::{LOOKUP, shop};
use crate::support::watch::until;
use crate::support::{Project, table};

const TWO_JOINS: &str = "
    source.orders = { path = 'orders', settle = '0s', types = { amount = 'decimal' }, where = 'amount > 0' }
    source.users = { path = 'users', settle = '0s' }
    source.items = { path = 'items', settle = '0s' }
    distinct.first = { input = 'orders', on = 'id' }
    join.named = { left = 'first', right = 'users', on = 'user', match = 'latest' }
    join.priced = { left = 'named', right = 'items', on = 'item', match = 'latest' }
    map.small = { input = 'priced', where = 'amount < 100' }
    aggregate.cities = { input = 'small', group_by = 'city', select = 'sum(amount) AS revenue' }
    sink.out = { input = 'small', path = 'out' }
    sink.revenue = { input = 'cities', path = 'revenue.csv' }";
const ORDERS: &str = "id,user,item,amount
done,u1,i1,5
no_user,u9,i1,5
no_item,u1,i9,5
refund,u1,i1,-5
large,u1,i1,500
bad,u1,i1,five
done,u1,i1,6
no_key,,i1,5
";

fn two_joins() -> Project {
    let project = Project::new();
    project.write("t.toml", TWO_JOINS).write("orders/a.csv", ORDERS);
    project
        .write("users/u.csv", "user,city\nu1,Oslo\n")
        .write("items/i.csv", "item,kind\ni1,tea\n");
    project
}

fn list(values: &Value) -> impl Iterator<Item = &Value> {
    values.as_array().unwrap().iter()
}

/// Gives each path as `FILE:LINE FATE NODE`, in sorted order. A path that is only likely ends in `?`.
fn ends_in(answer: &Value) -> Vec<String> {
    let end = |row: &Value, path: &Value| {
        let last = &list(&path["steps"]).last().unwrap()["node"];
        let doubt = if path["certain"] == true { "" } else { "?" };
        format!("{}:{} {} {last}{doubt}", row["file"], row["line"], path["fate"]).replace('"', "")
    };
    let rows = list(&answer["rows"]);
    let mut ends = Vec::from_iter(rows.flat_map(|row| list(&row["paths"]).map(|it| end(row, it))));
    ends.sort();
    ends
}

fn ends(project: &Project, value: &str) -> Vec<String> {
    ends_in(&why(project, &[value]))
}

#[track_caller]
fn tells(project: &Project, value: &str, phrases: &[&str]) {
    let text = project.joinflow(&["why", "t.toml", value]).exits(0).stdout;
    for phrase in phrases {
        assert!(text.contains(phrase), "`{phrase}` is not in:\n{text}");
    }
}

#[track_caller]
fn has_each_fate(project: &Project) {
    let done = ["2 counted sink.revenue", "2 written sink.out", "8 duplicate distinct.first"];
    for (value, expected) in [
        ("done", &done[..]),
        ("no_user", &["3 waiting join.named"]),
        ("no_item", &["4 waiting join.priced"]),
        ("refund", &["5 filtered source.orders"]),
        ("large", &["6 filtered map.small"]),
        ("bad", &["7 rejected source.orders"]),
        ("no_key", &["9 unmatched join.named"]),
        ("never", &[]),
    ] {
        let expected = Vec::from_iter(expected.iter().map(|end| format!("orders/a.csv:{end}")));
        assert_eq!(ends(project, value), expected, "{value}");
    }
}

#[test]
fn each_fate_is_told_after_once_beside_a_watch_and_across_a_restart() {
    let project = two_joins();
    project.once(&[]).exits(3);
    has_each_fate(&project);
    let waiting = "orders/a.csv:4 is waiting at join priced for a row of items with item `i9`.";
    tells(&project, "no_item", &[waiting, "matched at join named with users/u.csv:2"]);
    tells(
        &project,
        "done",
        &["- written to sink out, in out/part-", "- counted in the group `Oslo`"],
    );
    tells(&project, "large", &["filtered out by `amount < 100` in map small"]);
    tells(
        &project,
        "never",
        &["No row with `never` has come: no cell of the 3 input files equals it."],
    );
    let row = &why(&project, &["no_item"])["rows"][0];
    assert_eq!((&row["source"], &row["columns"]), (&json!("orders"), &json!(["id"])));
    assert_eq!(row["paths"][0]["steps"][3]["key"], "i9");
    assert_eq!(
        ends_in(&why(&project, &["done", "6"])),
        ["orders/a.csv:8 duplicate distinct.first"]
    );

    let _watching = project.watch_with(&["--workers=3"]);
    has_each_fate(&project);
    project.deliver("items/j.csv", "item,kind\ni9,jam\n");
    let out = ["orders/a.csv:4 counted sink.revenue", "orders/a.csv:4 written sink.out"];
    assert_eq!(ends(&project, "no_item"), out);
    assert_eq!(ends(&project, "jam"), ["items/j.csv:2 stored join.priced"]);
}

#[test]
fn a_row_may_be_in_a_file_that_is_held_or_unread() {
    let project = shop(LOOKUP);
    project
        .write("orders/a.csv", "id,user_id\no1,7\n")
        .write("users/u.csv", "user_id,name\n7,\"Ada\n");
    assert_eq!(ends(&project, "o1"), ["orders/a.csv:2 unread source.orders"]);
    project.once(&[]).exits(3);
    assert_eq!(ends(&project, "Ada"), ["users/u.csv:2 held source.users"]);
    tells(&project, "o1", &["waiting at join named", "may be in a held file (users/u.csv)"]);
    project.move_in("orders/a.csv", "id,user_id\no2,7\n").once(&[]).exits(3);
    assert_eq!(ends(&project, "o2"), ["orders/a.csv:2 held source.orders"]);
    tells(
        &project,
        "o1",
        &["waiting at join named", "files that have changed since (orders/a.csv)"],
    );
}

#[test]
fn a_file_in_another_encoding_is_not_said_to_lack_the_value() {
    let project = shop(LOOKUP);
    project.write("users/u.csv", b"user_id,name\n7,Ren\xe9\n").once(&[]).exits(3);
    tells(&project, "René", &["not everything could be searched", "users/u.csv: line 2"]);
}

#[test]
fn without_its_file_a_row_is_found_in_the_state_the_output_or_the_rejects() {
    let project = two_joins();
    project.write("t.toml", TWO_JOINS.replace("where = 'amount > 0'", "after = 'delete'"));
    project.once(&[]).exits(3);
    assert_eq!(ends(&project, "no_item"), ["orders/a.csv:4 waiting join.priced"]);
    assert_eq!(ends(&project, "five"), ["orders/a.csv:7 rejected source.orders"]);
    assert_eq!(why(&project, &["-5"])["outputs"][0]["cells"]["id"], "refund");
    let gap = "files that were deleted after they were read (orders/a.csv)";
    tells(&project, "500", &["but not everything could be searched", "Not searched:", gap]);
    project.rename("t.rejects", "elsewhere");
    tells(&project, "five", &["the rejected rows that are no longer in t.rejects (1 of 1)"]);
}

#[test]
fn archived_packed_and_typed_files_are_searched() {
    for (name, out) in
        [("a.csv.gz", "csv"), ("a.jsonl", "parquet"), ("a.parquet", "jsonl"), ("a.xlsx", "tsv")]
    {
        let project = Project::new();
        project.write("plain.csv", "id,note\n1,\"a, \"\"b\"\" é\"\n2,other\n");
        let convert =
            format!("source.s.path = 'plain.csv'\nsink.o = {{ input = 's', path = 'in/{name}' }}");
        project.run(&convert, &[]).exits(0);
        let topology = format!(
            "source.s = {{ path = 'in', settle = '0s', after = {{ archive = 'old' }} }}
            sink.o = {{ input = 's', path = 'out', format = '{out}' }}"
        );
        project.write("t.toml", topology).once(&[]).exits(0);
        tells(
            &project,
            "a, \"b\" é",
            &[&format!("archived as old/{name}"), "sink o, in out/part-"],
        );
        tells(&project, "othe", &["No row with `othe` has come"]);
    }
}

#[test]
fn a_row_that_gave_up_is_told_from_one_that_matched() {
    for matching in ["latest", "once", "all"] {
        let project = shop(&format!("on = 'user_id'\nmatch = '{matching}'\nwait = '1ms'"));
        project
            .write("orders/a.csv", "id,user_id\no1,7\no2,8\n")
            .write("users/u.csv", "user_id\n7\n");
        let _watching = project.watch();
        crate::support::watch::until(|| project.status()["joins"]["named"]["unmatched"].take(), 1);
        project.wait("orders/a.csv");
        crate::support::watch::until(
            || ends(&project, "o2"),
            ["orders/a.csv:3 expired join.named"],
        );
        assert_eq!(ends(&project, "o1"), ["orders/a.csv:2 written sink.out"], "{matching}");
    }
}

#[test]
fn corrected_and_withdrawn_rows_are_told_apart_from_those_that_count() {
    let project = shop("on = 'user_id'\nmatch = 'all'");
    let topology =
        project.read("t.toml").replace("path = 'orders'", "path = 'orders'\ncorrections = true");
    project.write("t.toml", topology).write("users/u.csv", "user_id,name\n7,Ada\n");
    project.write("orders/a.csv", "id,user_id\ngone,7\nkept,7\nwaits,8\n");
    project.write("orders/b.csv", "id,user_id\nwrong,7\n").once(&[]).exits(0);
    project.move_in("orders/a.csv", "id,user_id\nkept,7\nwaits,8\nnew,7\n");
    project.joinflow(&["withdraw", "t.toml", "orders/b.csv"]).exits(0);
    project.once(&[]).exits(0);
    assert_eq!(ends(&project, "wrong"), ["orders/b.csv:2 withdrawn source.orders"]);
    tells(&project, "gone", &["earlier versions, whose rows have been replaced (orders/a.csv)"]);
    for _ in ["from the file", "from the retained rows"] {
        assert_eq!(ends(&project, "kept"), ["orders/a.csv:2 written sink.out"]);
        assert_eq!(ends(&project, "waits"), ["orders/a.csv:3 waiting join.named"]);
        assert_eq!(ends(&project, "new"), ["orders/a.csv:4 written sink.out"]);
        _ = fs::remove_file(project.path("orders/a.csv"));
    }
}

#[test]
fn a_query_s_rows_are_followed_through_its_parts() {
    let project = Project::new();
    project.write(
        "t.toml",
        "source.orders = { path = 'orders', settle = '0s', corrections = true, types = { amount = 'integer' } }
        source.users = { path = 'users', settle = '0s', corrections = true }
        sink.out = { input = 'best', path = 'best.csv' }
        query.best.sql = '''SELECT id, name FROM orders LEFT JOIN users USING (user_id) WHERE amount > 1
            QUALIFY row_number() OVER (PARTITION BY user_id ORDER BY amount DESC) = 1'''",
    );
    project.write("orders/a.csv", "id,user_id,amount\nbest,7,9\nnext,7,5\ntiny,7,1\nalone,8,3\n");
    project.write("users/u.csv", "user_id,name\n7,Ada\n").once(&[]).exits(0);
    assert_eq!(ends(&project, "best"), ["orders/a.csv:2 written sink.out"]);
    tells(&project, "next", &["orders/a.csv:3 is filtered out by"]);
    tells(&project, "tiny", &["orders/a.csv:4 is filtered out by `amount > 1` in query best"]);
    tells(
        &project,
        "alone",
        &["for a row of users with the key `8`", "written to sink out, in best.csv"],
    );
}

#[test]
fn an_edit_is_not_taken_to_have_applied_to_earlier_rows() {
    let project = Project::new();
    let topology = "source.s = { path = 'in', settle = '0s' }
        map.m = { input = 's', where = 'n > 1' }
        sink.out = { input = 'm', path = 'out' }";
    project.write("t.toml", topology).write("in/a.csv", "id,n\nlow,1\nmid,5\n").once(&[]).exits(0);
    project.write("t.toml", topology.replace("n > 1", "n > 7")).write("in/b.csv", "id,n\nlate,5\n");
    project.once(&[]).exits(0);
    assert_eq!(ends(&project, "mid"), ["in/a.csv:3 written sink.out"]);
    assert_eq!(ends(&project, "low"), ["in/a.csv:2 filtered map.m?"]);
    assert_eq!(ends(&project, "late"), ["in/b.csv:2 filtered map.m"]);
    tells(&project, "low", &["is probably filtered out", "before it was added or last edited"]);
}

#[test]
fn a_row_whose_partner_is_gone_is_not_said_to_have_passed_a_condition() {
    for matching in ["once", "latest"] {
        let project = shop(&format!(
            "on = 'k'\nmatch = '{matching}'\n[map.gold]\ninput = 'named'\nwhere = \"tier = 'gold'\""
        ));
        project.write("t.toml", project.read("t.toml").replacen("'named'", "'gold'", 1));
        project.write("orders/a.csv", "id,k\no1,1\no2,2\n");
        project.write("users/u.csv", "k,tier\n1,gold\n2,iron\n").once(&[]).exits(0);
        project.write("users/v.csv", "k,tier\n1,iron\n2,gold\n").once(&[]).exits(0);
        assert_eq!(ends(&project, "o1"), ["orders/a.csv:2 written sink.out"]);
        tells(
            &project,
            "o2",
            &["not found in sink out, so it may have been filtered out by `tier"],
        );
    }
}

#[test]
fn a_spilled_join_is_searched_and_a_limit_is_said_to_cut_the_list() {
    let project = shop("on = 'user_id'\nmatch = 'all'");
    let order = |row| format!("o{row},u{row},{:0200}", row % 1000 + 1);
    project.write("orders/a.csv", table("id,user_id,note", 60_000, order));
    project.write("users/u.csv", table("user_id", 30_000, |row| format!("u{}", 2 * row)));
    project.once(&["--memory=8MiB", "--workers=2"]).exits(0);
    assert_eq!(ends(&project, "o50000"), ["orders/a.csv:50002 written sink.out"]);
    assert_eq!(ends(&project, "o50001"), ["orders/a.csv:50003 waiting join.named"]);
    let answer = why(&project, &[&format!("{:0200}", 7), "--limit=5"]);
    assert_eq!((ends_in(&answer).len(), &answer["more"]), (5, &json!(true)));
}

/// No path that is called certain may contradict the output, whatever the join.
#[test]
fn the_paths_agree_with_the_output_of_any_join() {
    let mut random = fastrand::Rng::with_seed(19);
    for matching in ["all", "latest", "once"] {
        for (kind, corrections) in
            [("inner", false), ("inner", true), ("left", false), ("semi", false), ("anti", true)]
        {
            let wait = if matching == "latest" && matches!(kind, "left" | "anti") {
                "wait = '1h'"
            } else {
                ""
            };
            let project = shop(&format!("on = 'k'\nmatch = '{matching}'\nkind = '{kind}'\n{wait}"));
            let keys =
                if corrections { "path = 'orders'\ncorrections = true" } else { "path = 'orders'" };
            project.write("t.toml", project.read("t.toml").replace("path = 'orders'", keys));
            for day in 0..2 {
                let mut file = |letter: char| {
                    let rows = (0..3).map(|row| format!("{letter}{day}{row},{}\n", random.u8(..4)));
                    format!("{letter},k\n{}", String::from_iter(rows))
                };
                project
                    .write(&format!("orders/{day}.csv"), file('o'))
                    .write(&format!("users/{day}.csv"), file('u'));
                project.once(&[]).exits(0);
            }
            let out = project.rows("out");
            for id in ["o00", "o01", "o02", "o10", "o11", "o12"] {
                let (ends, is_out) = (ends(&project, id), out.iter().any(|row| row.contains(id)));
                let is_written = ends.iter().any(|end| end.ends_with("written sink.out"));
                let is_told = !ends.is_empty() && ends.iter().all(|end| !end.ends_with('?'));
                assert!(
                    is_told && is_written == is_out,
                    "{matching} {kind} {corrections} {id}: {ends:?} {out:?}"
                );
            }
        }
    }
}

#[test]
#[cfg(feature = "cluster")]
fn the_state_of_a_cluster_is_searched() {
    let project = two_joins();
    project.on_cluster(2, &["watch", "t.toml", "--once", "--workers=1"]).exits(3);
    has_each_fate(&project);
}

#[test]
#[cfg(feature = "s3")]
fn in_a_bucket_the_state_is_searched_and_the_objects_are_said_not_to_be() {
    use crate::bucket::{ONCE, TOPOLOGY};
    let Some(bucket) = crate::support::bucket::Bucket::new() else { return };
    bucket.project.write("t.toml", TOPOLOGY);
    bucket
        .put("in/users/u.csv", "user,city\n7,Oslo\n")
        .put("in/orders/a.csv", "id,user\no1,7\no2,8\n");
    bucket.joinflow(&ONCE).exits(0);
    let ask =
        |value| bucket.joinflow(&["why", "t.toml", "--state", "@state", value]).exits(0).stdout;
    assert!(ask("o2").contains("in/orders/a.csv:3 is waiting at join named"), "{}", ask("o2"));
    for phrase in ["not everything could be searched", "source orders: what lies in a bucket"] {
        assert!(ask("o1").contains(phrase), "{}", ask("o1"));
    }
}

#[test]
fn a_value_is_found_whatever_delimiter_its_file_declares() {
    let project = shop(LOOKUP);
    project.write("users/u.csv", "user_id,name\n1,Ada\n");
    project.write("orders/a.csv", "sep=^\nid^user_id\nA1^7\nA2^7^7\n").once(&[]).exits(3);
    assert_eq!(ends(&project, "A1"), ["orders/a.csv:3 waiting join.named"]);
    assert_eq!(ends(&project, "A2"), ["orders/a.csv:4 rejected source.orders"]);
}

#[test]
fn a_number_is_not_found_under_another_spelling_or_by_rounding() {
    let project = shop(LOOKUP);
    let orders = "id,user_id\n1,72\n2,0072,2\n\"[1234567890123456788,\"\"\\n\"\"]\",5\n";
    project.write("users/u.csv", "user_id,name\n1,Ada\n");
    project.write("orders/a.csv", orders).once(&[]).exits(3);
    assert_eq!(ends(&project, "72"), ["orders/a.csv:2 waiting join.named"]);
    assert_eq!(ends(&project, "1234567890123456788").len(), 1);
    assert_eq!(ends(&project, "1234567890123456789").len(), 0);
}

#[test]
fn a_row_in_one_of_many_open_parts_is_said_to_be_unpublished() {
    let project = Project::new();
    project.write(
        "t.toml",
        "source.orders = { path = 'orders', settle = '0s' }
         sink.out = { input = 'orders', path = 'out', partition_by = 'id', roll = '1h' }",
    );
    let _watching = project.watch();
    project.move_in("orders/a.csv", table("id,note", 200, |row| format!("k{row},n{row}")));
    until(|| project.status()["sources"]["orders"]["rows"].clone(), 200);
    let answer = why(&project, &["n7"]);
    assert!(answer["summary"].as_str().unwrap().contains("has yet to publish"), "{answer}");
}

#[test]
fn a_search_that_runs_out_of_time_says_so() {
    let project = two_joins();
    project.once(&[]).exits(3);
    let topology = joinflow::Topology::from_path(project.path("t.toml")).unwrap();
    let mut options = joinflow::WhyOptions::default();
    options.timeout = Some(std::time::Duration::ZERO);
    let answer = joinflow::why_with(&topology, &Default::default(), &["done"], &options).unwrap();
    assert!(answer.stopped && !answer.unsearched.is_empty());
    assert!(!answer.summary.contains("has come"), "{}", answer.summary);
}

#[test]
fn a_stuck_upload_is_named_as_not_searched() {
    let project = two_joins();
    project
        .write("orders/_SUCCESS", "")
        .write("orders/b.csv.part", "id\nstuck\n")
        .once(&[])
        .exits(3);
    tells(&project, "stuck", &["not everything could be searched", "names (orders/b.csv.part)"]);
}

#[test]
fn the_verdict_says_that_a_corrected_row_was_rejected_earlier() {
    let project = Project::new();
    project.write(
        "t.toml",
        "source.s = { path = 'in', settle = '0s', corrections = true }
         aggregate.g = { input = 's', select = 'sum(n) AS n' }
         sink.out = { input = 'g', path = 'out.csv' }",
    );
    project.write("in/a.csv", "id,n\nA1,1\nA2,two\n").once(&[]).exits(3);
    project.write("in/a.csv", "id,n\nA1,1\nA2,2\n").once(&[]).exits(0);
    let answer = project.joinflow(&["why", "t.toml", "A2"]).exits(0).stdout;
    assert!(answer.contains("1 is rejected in an earlier delivery by aggregate g;"), "{answer}");
}
