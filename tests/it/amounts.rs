//! Values as exports write them: money, `\N`, decomposed accents and local times.

use crate::reading::{copy, rejected, run, total};
use crate::support::{Project, finish, rows, table};

const SUM: &str = "[aggregate.last]\ninput = 's'\ngroup_by = []\nselect = 'sum(amt) AS amt'";

#[test]
fn money_is_a_number() {
    for (name, text, sum) in [
        ("a.csv", "id,amt\n1,$100.00\n2,-$1.80\n3,($12.50)\n4,0\n5, $ -  \n", "5,85.70"),
        ("a.csv", "id,amt\n1,\"$1,234.50\"\n2,\" $ (4.50)\"\n", "2,1230.00"),
        ("a.csv", "id,amt\n1,12.50-\n2,(1.25)\n3,20\n", "3,6.25"),
        ("a.csv", "id;amt\n1;1.234,56 €\n2;0,56- €\n3;1.000\u{a0}€\n", "3,2234.00"),
        ("a.csv", "id;amt\n1;EUR 1,50\n2;2,00 EUR\n", "2,3.50"),
        ("a.tsv", "id\tamt\n1\tR$ 1.234,56\n", "1,1234.56"),
        ("a.jsonl", "{\"amt\":\"£3.10\"}\n{\"amt\":2}\n", "2,5.10"),
    ] {
        assert_eq!(
            rows(&total(&[(name, text.as_bytes())], &[]).1.exits(0).stdout),
            [sum],
            "{text}"
        );
    }
    let typed = copy("a.csv", "a,b,c\n$7,1.5 kr,$7\n", "types = { a = 'integer', b = 'float' }");
    assert_eq!(rows(&typed.exits(0).stdout), ["7,1.5,$7"]);
    let sparse =
        table("id,amt", 5000, |row| format!("{row},{}", if row < 4998 { "" } else { "$2" }));
    assert_eq!(rows(&total(&[("a.csv", sparse.as_bytes())], &[]).1.exits(0).stdout), ["5000,4"]);
}

#[test]
fn an_expression_may_still_cut_the_currency_off() {
    let sum = SUM.replace("'sum(amt) AS amt'", r#""sum(replace(amt, ' €', '')::DECIMAL) AS amt""#);
    let (_, outcome) = run(&[("a.csv", "id;amt\n1;1.234 €\n2;0,5 €\n".as_bytes())], "", &sum, &[]);
    assert_eq!(rows(&outcome.exits(0).stdout), ["1234.5"]);
}

#[test]
fn two_currencies_are_never_added_unless_the_source_says_so() {
    let both = [("a.csv", "id,amt\n1,$1.00\n2,€2.00\n".as_bytes())];
    total(&both, &[]).1.exits(1).says(&["line 3", "$ and €", "mixed_currencies"]);
    assert_eq!(rows(&run(&both, "mixed_currencies = true", SUM, &[]).1.exits(0).stdout), ["3.00"]);

    for early in ["$1", "1"] {
        let late =
            table("id,amt", 9000, |row| format!("{row},{}", if row < 8999 { early } else { "€1" }));
        let (project, outcome) = total(&[("a.csv", late.as_bytes())], &[]);
        assert_eq!(rows(&outcome.exits(3).says(&["currency"]).stdout), ["8999,8999"]);
        assert_eq!(rejected(&project), [(9001, "8999,€1".into())]);
    }
}

#[test]
fn an_unquoted_backslash_n_is_null_and_a_quoted_one_stays_text() {
    let project = Project::new();
    project.write("a.csv", "k,a\n\\N,1\n\"\\N\",2\nx,\\N\n").write("b.tsv", "k\tb\n\\N\t3\nx\t4\n");
    let outcome = project.joinflow(&["join", "a.csv", "b.tsv", "--on", "k", "--kind", "left"]);
    assert_eq!(rows(&outcome.exits(0).stdout), ["\"\\N\",2,", ",1,", "x,,4"]);

    let long = table("id,amt", 200_000, |row| {
        format!("{row},{}", if row == 150_000 { "\\N" } else { "1" })
    });
    assert_eq!(
        rows(&total(&[("a.csv", long.as_bytes())], &[]).1.exits(0).stdout),
        ["200000,199999"]
    );
    let lengths = "[map.last]\ninput = 's'\nselect = 'length(k) AS n'";
    for (name, text, source) in
        [("a.csv", "k\n\\N\n", "nulls = []"), ("a.jsonl", r#"{"k":"\\N"}"#, "")]
    {
        assert_eq!(rows(&run(&[(name, text.as_bytes())], source, lengths, &[]).1.stdout), ["2"]);
    }
}

#[test]
fn composed_and_decomposed_keys_are_a_near_miss() {
    let project = Project::new();
    project.write("a.csv", "k,a\nJos\u{e9},1\n").write("b.csv", "k,b\nJose\u{301},2\n");
    let join = |on| project.joinflow(&["join", "a.csv", "b.csv", "--on", on, "--select", "a,b"]);
    assert!(
        rows(&join("k").says(&["composition of accents", "nfc_normalize(k)"]).stdout).is_empty()
    );
    assert_eq!(rows(&join("nfc_normalize(k)").exits(0).stdout), ["1,2"]);
}

#[test]
fn the_advice_for_another_encoding_says_that_it_covers_every_file() {
    let files =
        [("a.csv", "id,amt,who\n1,1,Zoë\n".as_bytes()), ("b.csv", b"id,amt,who\n2,1,Zo\xeb\n")];
    let (project, outcome) = total(&files, &[]);
    outcome.exits(1).says(&["in/b.csv", "save this file as UTF-8", "covers every file"]);
    let suggested = project.joinflow(&["init", "in"]).exits(0).stdout;
    assert!(suggested.contains("exclude = \"in/b.csv\"") && !suggested.contains("\nencoding"));
}

/// PostgreSQL reads a skipped time with the offset before the change, and a repeated one with the
/// offset after it. Both are standard time here.
#[test]
fn local_times_around_a_clock_change_follow_postgresql() {
    let text = "at\n2026-03-29 02:30\n2026-10-25 02:30\n2026-10-25 01:59\n";
    for ty in ["timestamp", "timestamp %Y-%m-%d %H:%M"] {
        let outcome =
            copy("a.csv", text, &format!("timezone = 'Europe/Berlin'\ntypes.at = '{ty}'"));
        let expected = ["2026-03-29 01:30:00", "2026-10-24 23:59:00", "2026-10-25 01:30:00"];
        assert_eq!(rows(&outcome.exits(0).stdout), expected);
    }
}

#[test]
fn init_keeps_the_rows_whose_key_is_blank() {
    let project = Project::new();
    let sale =
        |row: usize| format!("s{row},{},5", if row < 4 { format!("c{row}") } else { "".into() });
    project.write("sales.csv", table("sale,cust_id,amt", 8, sale));
    project.write("custs.csv", table("cust_id,region_id", 4, |row| format!("c{row},r{}", row % 2)));
    project.write("regions.csv", "region_id,label\nr0,N\nr1,S\n");
    let text = project.joinflow(&["init", "sales.csv", "custs.csv", "regions.csv"]).exits(0).stdout;
    assert!(
        text.contains("50% of the rows of sales find") && text.contains("blank in 50%"),
        "{text}"
    );
    project.write("t.toml", text).once(&[]).exits(0);
    assert_eq!(project.rows("out/with_regions").len(), 8);
}

#[test]
fn a_time_zone_is_known_where_the_machine_lacks_it() {
    let project = Project::new();
    project.write("a.csv", "at\n2026-07-01 12:00\n").write(
        "t.toml",
        "source.s = { path = 'a.csv', timezone = 'Europe/Berlin', types.at = 'timestamp' }
         sink.o = { input = 's', path = '-' }",
    );
    // An empty `TZDIR` is passed over for the machine's own, so this one has some other zone.
    project.write("zones/UTC", b"TZif2");
    let outcome = finish(project.command(&["run", "t.toml"]).env("TZDIR", project.path("zones")));
    assert_eq!(rows(&outcome.exits(0).stdout), ["2026-07-01 10:00:00"]);
}

#[test]
fn a_file_in_another_currency_than_the_earlier_ones_is_held() {
    let project = Project::new();
    let topology = format!(
        "sink.o = {{ input = 'last', path = 'o.csv' }}\n{SUM}\n[source.s]\npath = 'in'\nsettle = '0s'"
    );
    project.write("t.toml", &topology).write("in/a.csv", "id,amt\n1,$1\n").once(&[]).exits(0);
    project.write("in/b.csv", "id,amt\n2,€2\n").write("in/c.csv", "id,amt\n3,$4\n");
    project.once(&[]).says(&["holding in/b.csv", "amounts in €", "in $"]);
    assert_eq!(project.rows("o.csv"), ["5"]);
    project.write("t.toml", topology + "\nmixed_currencies = true").once(&[]).exits(0);
    assert_eq!(project.rows("o.csv"), ["7"]);
    total(&[("a.csv", b"id,amt\n1,$1\n"), ("b.csv", b"id,amt\n2,USD 1\n")], &[]).1.exits(1);
}
