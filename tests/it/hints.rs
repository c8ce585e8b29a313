//! A hint must not send its reader the wrong way.

use crate::support::{Project, table};

#[test]
fn the_key_is_in_doubt_only_where_many_rows_should_match() {
    let project = Project::new();
    project.write("a.csv", table("id,amount", 20, |row| format!("{row},{}", row + 100)));
    project.write("b.csv", table("ref,paid", 20, |row| format!("{},{}", row + 8, row + 500)));
    let is_in_doubt = |nodes: &str| {
        let topology = format!(
            "source.a.path = 'a.csv'\nsource.b.path = 'b.csv'\n{nodes}\n\
             sink.out = {{ input = 'j', path = 'out.csv' }}"
        );
        project.run(&topology, &[]).exits(0).stderr.contains("is the key right?")
    };
    let join = |name: &str, [left, right]: [&str; 2], keys: &str| {
        format!("join.{name} = {{ left = '{left}', right = '{right}', {keys} }}\n")
    };
    let (by_id, by_amount) =
        ("left_on = 'id', right_on = 'ref'", "left_on = 'amount', right_on = 'paid'");
    assert!(is_in_doubt(&join("j", ["a", "b"], by_amount)));

    let first = join("first", ["a", "b"], by_id);
    assert!(!is_in_doubt(&(first.clone() + &join("j", ["first.unmatched", "b"], by_amount))));
    let through_map = first + "map.m.input = 'first.unmatched_right'\n";
    assert!(!is_in_doubt(&(through_map + &join("j", ["a", "m"], by_amount))));
    let anti = join("rest", ["a", "b"], &format!("{by_id}, kind = 'anti'"));
    assert!(!is_in_doubt(&(anti + &join("j", ["rest", "b"], by_amount))));
    let few = "map.few = { input = 'b', where = 'ref < 10' }\n".to_owned();
    assert!(!is_in_doubt(&(few.clone() + &join("j", ["a", "few"], by_id))));
    assert!(is_in_doubt(&(few + &join("j", ["a", "few"], by_amount))));
}

#[test]
fn a_column_of_identifiers_is_told_to_be_text() {
    let project = Project::new();
    let texts = ["https://x.org/1", "/faq", "index.html", "ann@x.org", "SKU-12", "docs/start"];
    let doubtful = ["N/A", "#DIV/0!", "two", "12kg", "n.a."];
    for word in texts.iter().chain(&doubtful) {
        project.write("v.csv", format!("id,page\n1,404\n2,{word}\n"));
        let said = project.joinflow(&["sql", "SELECT max(page) FROM 'v.csv'"]).exits(3).stderr;
        let lines = ["text", "decimal"].map(|ty| said.contains(&format!("{{ page = \"{ty}\" }}")));
        assert_eq!(lines, [texts.contains(word), doubtful.contains(word)], "{said}");
    }
}

#[test]
fn a_function_is_suggested_only_if_it_computes_what_was_meant() {
    let project = Project::new();
    project.write("v.csv", "n\n1\n");
    let suggested = |name: &str| {
        let said =
            project.joinflow(&["sql", &format!("SELECT {name}(n) FROM 'v.csv'")]).exits(2).stderr;
        Some(said.split_once("did you mean `")?.1.split('`').next()?.to_owned())
    };
    let others =
        "mad sem gmean wavg regr_r2 regr_count regr_avgx bit_and var_x cummax sum_sq kurtosis";
    for name in others.split(' ') {
        assert_eq!(suggested(name), None, "{name}");
    }
    for (name, meant) in [
        ("medain", "median"),
        ("avgg", "avg"),
        ("cout", "count"),
        ("average", "avg"),
        ("var", "var_samp"),
        ("stdevp", "stddev_pop"),
        ("approx_quantile", "quantile"),
        ("rownumber", "row_number"),
    ] {
        assert_eq!(suggested(name).as_deref(), Some(meant));
    }
}

#[test]
fn the_keys_that_are_suggested_for_a_query_can_be_pasted_into_it() {
    let project = Project::new();
    project.write("s.csv", "sku,day\np1,1\n").write("p.csv", "sku,day,name\nP1,1,Tea\n");
    let sql = |keys: &str| {
        project.joinflow(&["sql", &format!("SELECT name FROM 's.csv' JOIN 'p.csv' {keys}")])
    };
    let missed = sql("USING (sku, day)").exits(0).stderr;
    let keys = missed.split_once("in the query: ").expect(&missed).1.lines().next().unwrap();
    let keys = keys.replace("`, `", " AND ").replace('`', "");
    assert_eq!(sql(&format!("ON {keys}")).exits(0).stdout, "name\nTea\n");
}
