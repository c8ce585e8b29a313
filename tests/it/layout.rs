//! Titles, headers, totals and dialects of delimited text: read rightly, or named.

use crate::reading::{copy, rejected, run};
use crate::support::{Outcome, Project, rows, table};

const SUM: &str =
    "[aggregate.last]\ninput = 's'\ngroup_by = []\nselect = ['count(*) AS n', 'sum(amt) AS amt']";

/// Counts the rows of one file, and sums `amt`.
pub fn sum(name: &str, content: impl AsRef<[u8]>, source: &str) -> Outcome {
    run(&[(name, content.as_ref())], source, SUM, &[]).1
}

#[track_caller]
fn sums_to(text: &str, source: &str, expected: &str) -> Outcome {
    let outcome = sum("a.csv", text, source).exits(0);
    assert_eq!(rows(&outcome.stdout), [expected], "{text:?}");
    outcome
}

#[track_caller]
fn copies_as(name: &str, text: &str, source: &str, expected: &str) {
    assert_eq!(copy(name, text, source).exits(0).stdout, expected, "{text:?}");
}

#[test]
fn two_exports_joined_end_to_end_are_named_unless_their_headers_agree() {
    for text in ["id,amt\n1,10\nid,amt,fee\n2,20,1\n3,30,1\n", "id,amt\n1,10\namt,id\n20,2\n"] {
        sum("a.csv", text, "").exits(1).says(&["two tables", "line 1", "line 3", "`skip = 2`"]);
        copy("a.csv", text, "").exits(1).says(&["two tables"]);
    }
    sums_to("id,amt\n1,10\nid,amt,fee\n2,20,1\n3,30,1\n", "skip = 2", "2,50");
    for again in ["id,amt", "\u{feff}id,amt", "\"ID\",\"Amt\"\r"] {
        sums_to(&format!("id,amt\n1,10\n{again}\n2,20\n"), "", "2,30").says(&["skipped line 3"]);
    }
    let long = table("id,amt", 30_000, |id| format!("{id},1"));
    sums_to(&long.repeat(2), "", "60000,60000").says(&["line 30002"]);
    copies_as("a.csv", "word\ncat\nword\n", "", "word\ncat\nword\n");
}

#[test]
fn another_header_is_named_however_far_down_it_stands() {
    let long = table("id,amt", 30_000, |id| format!("{id},1"));
    for again in ["amt,id", "AMT, ID", "\u{feff}\"amt\",\"id\"\r"] {
        for source in ["", "skip = 0"] {
            let outcome = sum("a.csv", format!("{long}{again}\n5,1\n"), source).exits(1);
            outcome.says(&["line 30002", "another order"]);
        }
    }
    for other in ["id,fee\n1,5", "amt,fee,id\n5,0,1"] {
        sum("a.csv", format!("{long}{other}\n"), "").exits(1).says(&["two tables", "line 30002"]);
    }
    for data in ["\"x\namt,id\ny\",1", "id,1"] {
        sums_to(&format!("{long}{data}\n"), "", "30001,30001");
    }
}

#[test]
fn one_column_with_commas_is_not_taken_for_a_title() {
    let (text, whole) = ("name\nDoe, Jane\nRoe, Rick\n", "name\n\"Doe, Jane\"\n\"Roe, Rick\"\n");
    copy("a.csv", text, "").exits(1).says(&[
        "\"name\"",
        "\"Doe, Jane\"",
        "`skip = 0`",
        "`skip = 1`",
    ]);
    copies_as("a.csv", text, "skip = 0", whole);
    copies_as("a.csv", text, "columns = ['name']", whole);
}

#[test]
fn a_file_without_a_header_is_named() {
    let text = "2026-01-15,Tea,10\n2026-01-16,Bus,20\n";
    for text in [text, "Tea,10\nBus,20\n", "INV-1,Tea\nINV-2,Bus\n", "2026-01-15,Tea,10\n"] {
        copy("a.csv", text, "").exits(1).says(&["line 1", "`header = false`", "`header = true`"]);
    }
    sums_to(text, "header = false\ncolumns = ['day', 'text', 'amt']", "2,30");
    copies_as("a.csv", text, "header = true", text);
    for ordinary in [
        "country,2020,2021\nfr,2001,2002\n",
        "country,2020\nfr,67\n",
        "store,2026-01,2026-02\nA,1,2\n",
        "0,1,2\n5,7,9\n",
        "col1,col2\nval1,val2\n",
    ] {
        copies_as("a.csv", ordinary, "", ordinary);
    }
}

#[test]
fn a_preamble_is_skipped_and_logged() {
    let table = "date,text,amt\n2026-01-15,Tea,10\n2026-01-16,Bus,20\n";
    let text = format!("Account,X1,\nCurrency,EUR,\n,,\n{table}");
    sums_to(&text, "", "2,30").says(&["in/a.csv", "skipped lines 1 to 3", "Account, X1"]);
    copies_as("a.csv", &text, "", table);
    let summary =
        "Account;Giro;Main\nHolder;Jo;Doe\nBank;North;Oslo\nFrom;May;June\nBalance;1,5;EUR\n";
    for count in 1..=3 {
        let rows = "2026-01-15;Tea;x;10\n".repeat(count);
        sums_to(&format!("{summary}\ndate;text;ref;amt\n{rows}"), "", &format!("{count},{count}0"));
    }
}

#[test]
fn totals_that_add_up_are_skipped() {
    let bank = "day,text,amt\n2026-01-15,Tea,10\n2026-01-16,Bus,20\n";
    for text in [
        "id,amt\n1,10\n2,20\nTotal,30\n",
        "id;amt\n1;10\n2;20\nSumme;30",
        "id,amt\n1,10\n2,20\n\"Total:\",30\r\n,\r\n",
        "id,amt\n1,10\n2,20\n,30\n",
        "id,amt\n1,10\n2,20\nTotal,30\n\nPrinted by Jo\n",
        "id,amt\n1,10\nSubtotal,10\n2,20\nSubtotal,20\nGrand total,30\n",
        "id,amt\n1,10\nTotal,10\nid,amt\n2,20\nTotal,20\n",
        "name,price,amt\nTea,2,10\nBus,4,20\nTotal,3,30\n",
        "name,amt\nTea,$10\nBus,$20\nTotal sales,$30\n",
        "id,amt\n1,$10\n2,$20\nTotal,$30.00\n",
        &format!("{bank}\n,Closing balance,30\n"),
    ] {
        sums_to(text, "", "2,30").says(&["in/a.csv", "as totals"]);
    }
    sums_to("name,amt\na,1\nb,2\nc,3\nd,4\n,10\n", "", "4,10").says(&["as totals"]);
    sums_to("id;amt\n1;10,5\n2;1.020,25\nGesamt;1.030,75\n", "", "2,1030.75");
    let long = table("id,amt", 300_000, |id| format!("{id},1")) + "Total,300000\n";
    sums_to(&long, "", "300000,300000");
}

#[test]
fn a_total_that_does_not_end_the_table_is_not_summed() {
    for text in [
        "id,name,amt\nTotal,,35\n1,a,10\n2,b,20\n3,c,5\n",
        "name,amt\nTotal,35\na,10\nb,20\nc,5\n",
        "id,name,amt\n1,a,10\n2,b,20\nTotal,,30\n3,c,5\n",
        "name,amt\na,10\nb,20\nSubtotal,30\nc,5\n",
    ] {
        sums_to(text, "", "3,35").says(&["as totals"]);
    }
    let below = "3,1\n".repeat(100);
    sums_to(&format!("id,amt\n1,10\nSubtotal,10\n{below}"), "", "101,110");
    sums_to("name,amt\nTotal,31\nShell,10\nBP,20\n", "", "3,61");
    for text in ["id,amt\nTotal,31\n1,10\n2,20\n", "id,amt\n1,10\nTotal,11\n2,20\n"] {
        let outcome = sum("a.csv", text, "").exits(3).says(&["labelled as a total"]);
        assert_eq!(rows(&outcome.stdout), ["2,30"]);
    }
}

#[test]
fn the_number_of_a_column_is_no_sign_of_a_header() {
    let map = "[map.last]\ninput = 's'\nselect = ['\"1\"']";
    let outcome = run(&[("a.csv", b"1,Ada,12.50\n2,Bo,20.10\n")], "", map, &[]).1;
    outcome.exits(1).says(&["line 1", "`header = false`"]);
}

#[test]
fn any_other_last_row_is_data_or_rejected() {
    for (text, expected) in [
        ("id,amt\n1,10\n2,20\n3,30\n", "3,60"),
        ("id,amt\n1,10\n2,20\n3,\n", "3,30"),
        ("id,amt\n1,10\n2,20\n\n,31\n", "3,61"),
        ("name,amt\nTea,10\n\nBus,20\n\nCab,30\n", "3,60"),
        ("name,amt\nShell,10\nBP,20\nTotal,30\nEsso,5\n", "4,65"),
        ("name,amt\na,1\nb,2\n,3\n", "3,6"),
        ("name,amt\na,1\nb,2\nc,3\nd,4\n,11\n", "5,21"),
        ("name,amt\nAlien,10\nTotal Recall,20\n", "2,30"),
        ("id,qty,amt\nr1,1,3\nr2,2,5\nr3,,8\n", "3,16"),
    ] {
        sums_to(text, "", expected);
    }
    let text = "id,amt\n1,10\n2,20\nTotal,31\n";
    let (project, outcome) = run(&[("a.csv", text.as_bytes())], "", SUM, &[]);
    assert_eq!(rows(&outcome.exits(3).says(&["`footer`"]).stdout), ["2,30"]);
    assert_eq!(rejected(&project), [(4, "Total,31".into())]);
    sums_to(text, "footer = 1", "2,30").says(&["skipped line 4"]);
    sums_to(&format!("{text}\nPage 1, of, 1\n\n"), "footer = 3", "2,30");
    sums_to("id,amt\n1,10\n2,20\nTotal,30\n", "footer = 0", "3,60");
}

#[test]
fn a_cell_that_breaks_its_dialect_is_a_bad_row() {
    let spark = "id,t\n1,\"a \\\"b\\\" c\"\n2,\"C:\\\\dir, x\"\n";
    copy("a.csv", spark, "").exits(3).says(&["line 2", "`escape = \"\\\\\"`"]);
    copies_as("a.csv", spark, "escape = '\\'", "id,t\n1,\"a \"\"b\"\" c\"\n2,\"C:\\dir, x\"\n");
    let mysql = "id\tt\n1\ta\\\tb\\\nc\n2\t\\N\n";
    copies_as("a.tsv", mysql, "escape = '\\'\nquote = 'none'", "id,t\n1,\"a\tb\nc\"\n2,\n");

    let text = "id,price,text,amt\n1,\"9.50,\"Table, round\",10\n2,1,\"x\" ,5\n";
    let outcome = copy("a.csv", text, "").exits(3).says(&["line 2", "follows a closing quote"]);
    assert_eq!(rows(&outcome.stdout), ["2,1,x,5"]);

    for (text, as_typed) in [
        ("id\tt\n1\t\"Hello\" world\n", "id,t\n1,\"\"\"Hello\"\" world\"\n"),
        ("id\tt\n1\t\"\n2\t\"\n", "id,t\n1,\"\"\"\"\n2,\"\"\"\"\n"),
    ] {
        let outcome = copy("a.tsv", text, "").exits(3).says(&["line 2", "`quote = \"none\"`"]);
        assert_eq!(outcome.stdout, "id,t\n");
        copies_as("a.tsv", text, "quote = 'none'", as_typed);
    }
    let single = "'id','t'\n'1','it''s, so'\n'2','x'\n";
    copy("a.csv", single, "").exits(1).says(&["`quote = \"'\"`"]);
    copies_as("a.csv", single, "quote = \"'\"", "id,t\n1,\"it's, so\"\n2,x\n");
    copy("a.csv", single, "quote = ','").exits(2).says(&["`quote`", "delimiter"]);
}

#[test]
fn an_unusual_delimiter_is_read_or_named() {
    for delimiter in ["~|~", "::", "||", "¦"] {
        let text = "id,t,amt\n1,a|b:c,10\n2,\"x\",20\n".replace(',', delimiter);
        let setting = format!("delimiter = \"{delimiter}\"");
        sum("a.csv", &text, "").exits(1).says(&[&setting]);
        copies_as("a.csv", &text, &setting, "id,t,amt\n1,a|b:c,10\n2,x,20\n");
    }
    sums_to("id\u{1}amt\n1\u{1}10\n", "", "1,10");
}

#[test]
fn join_has_a_flag_for_each_setting() {
    let project = Project::new();
    project.write("a.csv", "x\nid::t\n1::'a\\'b'\nend\n").write("b.csv", "id::n\n1::2\n");
    let flags = "--delimiter :: --quote ' --escape \\ --skip a=1 --footer a=1 --header";
    let args = format!("join a.csv b.csv --on id {flags}");
    assert_eq!(
        project.joinflow(&Vec::from_iter(args.split(' '))).exits(0).stdout,
        "id,t,n\n1,a'b,2\n"
    );
}

#[test]
fn init_proposes_the_likelier_reading() {
    let project = Project::new();
    project.write("in/a.csv", "Report\n\n1~|~Tea~|~10\n2~|~Bus~|~20\nTotal~|~~|~30\n");
    let topology = project.joinflow(&["init", "in"]).exits(0).stdout;
    assert!(
        ["\"~|~\"", "skip = 2", "header = false"].iter().all(|it| topology.contains(it)),
        "{topology}"
    );
    project.run(&topology, &[]).exits(0);
    assert_eq!(project.rows("out"), ["1,Tea,10", "2,Bus,20"]);
}

fn watching(source: &str) -> Project {
    let project = Project::new();
    let sink = "[sink.out]\ninput = 's'\npath = 'out'";
    project.write("t.toml", format!("[source.s]\npath = 'in'\nsettle = '0s'\n{source}\n{sink}"));
    project
}

/// The lines, rows and skipped lines of the only receipt.
fn receipt(project: &Project) -> [u64; 3] {
    let status = project.status();
    ["lines", "rows", "skipped"].map(|name| status["files"][0][name].as_u64().unwrap())
}

#[test]
fn a_report_may_come_again_with_more_rows_above_its_totals() {
    let project = watching("");
    project.write("in/a.csv", "Sales\n\nid,amt\n1,10\n2,20\n\nTotal,30\n").once(&[]).exits(0);
    assert_eq!(receipt(&project), [7, 2, 4]);
    project.write("in/a.csv", "Sales\n\nid,amt\n1,10\n2,20\n3,5\n\nTotal,35\n").once(&[]).exits(0);
    assert_eq!(receipt(&project), [8, 3, 4]);
    project.append("in/a.csv", "4,1\nTotal,36\n").once(&[]).exits(0);
    assert_eq!(receipt(&project), [10, 4, 5]);
    assert_eq!(project.rows("out"), ["1,10", "2,20", "3,5", "4,1"]);
    project.once(&["--rebuild"]).exits(0);
    assert_eq!(project.rows("out"), ["1,10", "2,20", "3,5", "4,1"]);
    assert_eq!(receipt(&project), [10, 4, 5]);
    project.write("in/a.csv", "Sales\n\nid,amt\n1,11\n\nTotal,11\n").once(&[]).exits(3);
}

#[test]
fn a_followed_file_keeps_its_footer_back_until_lines_follow() {
    let project = watching("follow = true\nfooter = 1");
    project.write("in/a.csv", "id,amt\n1,10\n2,20\n").once(&[]).exits(0);
    assert_eq!(project.rows("out"), ["1,10"]);
    project.append("in/a.csv", "3,").once(&[]).exits(0);
    project.append("in/a.csv", "5\nend\n").once(&[]).exits(0);
    assert_eq!(project.rows("out"), ["1,10", "2,20", "3,5"]);
    assert_eq!(receipt(&project), [5, 3, 1]);
}

#[cfg(feature = "cluster")]
#[test]
fn every_process_of_a_cluster_reads_a_file_alike() {
    let project = watching("");
    for file in 0..6 {
        let rows = table("Sales\n\nid,amt", 500, |id| format!("{file}{id},2"));
        project.write(&format!("in/{file}.csv"), rows + "id,amt\nTotal,1000\n");
    }
    project.on_cluster(2, &["run", "t.toml"]).exits(0);
    assert_eq!(project.rows("out").len(), 3000);
}

#[test]
fn a_first_line_that_shares_no_name_with_the_other_files_is_named() {
    let files: [(&str, &[u8]); 2] =
        [("a.csv", b"name,city\nJo,Oslo\n"), ("b.csv", b"Bo,Rome\nAl,Bern\n")];
    run(&files, "", "", &[]).1.exits(1).says(&["b.csv", "Bo, Rome", "`header = false`"]);
    run(&files, "header = true", "", &[]).1.exits(0);
}

#[test]
fn the_other_files_settle_which_line_is_the_header() {
    let (doubtful, plain) = ("name\nDoe, Jane\nRoe, Rick\n", "name\nAl\n");
    let all = ["\"Doe, Jane\"", "\"Roe, Rick\"", "Al"];
    let beside = |other: &str| {
        run(&[("a.csv", doubtful.as_bytes()), ("b.csv", other.as_bytes())], "", "", &[]).1
    };
    assert_eq!(rows(&beside(plain).exits(0).stdout), all);
    beside("city\nOslo\n").exits(1).says(&["a.csv", "`skip = 0`"]);

    let project = watching("");
    project.write("in/a.csv", plain).once(&[]).exits(0);
    project.write("in/b.csv", doubtful).once(&[]).exits(0);
    assert_eq!(project.rows("out"), all);
    project.once(&["--rebuild"]).exits(0);
    assert_eq!(project.rows("out"), all);
}

#[test]
fn the_margin_of_a_pivot_table_is_a_total_only_if_it_adds_up() {
    sums_to("city,amt\nOslo,10\nRome,20\nAll,30\n", "", "2,30").says(&["as totals"]);
    sums_to("city,amt\nOslo,10\nRome,20\nAll,5\n", "", "3,35");
}
