//! Tests the reading of delimited text, with `csv_core` as the judge of its grammar.

use std::sync::LazyLock;

use regex::Regex;

use super::*;

fn show(text: &str) -> String {
    let outcome = read("a.csv", text.as_bytes(), &ReadOptions::default());
    outcome.map_or_else(|fault| fault.to_string(), |outcome| outcome.show())
}

/// What csv-core makes of the records that have `width` cells and strict quotes, and how many others
/// are not blank. Spaces after a closing quote are dropped.
fn reference(text: &str, width: usize) -> (Vec<Row>, usize) {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let cell = r#"(?:("(?:[^"]|"")*") *|([^",\r\n][^,\r\n]*)|)"#;
        [format!("^{cell}(?:,{cell})*$"), format!("{cell}(,|$)")].map(|it| Regex::new(&it).unwrap())
    });
    let [strict, cell] = &*PATTERNS;
    let mut builder = csv::ReaderBuilder::new();
    let mut reader = builder.has_headers(false).flexible(true).from_reader(text.as_bytes());
    let (mut rows, mut bad, mut record, mut start) = (Vec::new(), 0, csv::StringRecord::new(), 0);
    while reader.read_record(&mut record).unwrap() {
        let end = reader.position().byte() as usize;
        let raw = &text[std::mem::replace(&mut start, end)..end];
        if raw.trim_matches([',', ' ', '\r', '\n']).is_empty() {
        } else if record.len() == width && strict.is_match(raw.trim_matches(['\r', '\n'])) {
            let tight = cell.replace_all(raw.trim_matches(['\r', '\n']), "$1$2$3");
            let record = builder.from_reader(tight.as_bytes()).records().next().unwrap().unwrap();
            rows.push(record.iter().map(|cell| (!cell.is_empty()).then(|| cell.into())).collect());
        } else {
            bad += 1;
        }
    }
    (rows, bad)
}

#[test]
fn the_grammar_is_that_of_csv_core_at_every_piece_size() {
    let parts =
        ["a", "é", " ", ",", ",", "\"", "\"", "\"\"", "\n", "\n", "\r", "\r\n", "0123456789"];
    let mut rng = fastrand::Rng::with_seed(2);
    let mut compared = 0;
    for _ in 0..400 {
        // Plain rows first, so that the layout is settled as plain.
        let text = format!("x,y\n{}{}", "a,b\n".repeat(64), random_text(&mut rng, &parts, 120));
        let is_closed =
            reference(&format!("{text}\nz,z"), 2).0.last() == Some(&vec![Some("z".into()); 2]);
        let (rows, bad) = reference(&text, 2);
        let mut lines = None;
        // The record limit is also the most that is read at a time.
        for turn in 0..9 {
            let record_bytes = if turn == 0 { 1 << 20 } else { rng.usize(10..200) };
            let options = ReadOptions {
                delimiter: Some(",".into()),
                quote: Some(Some(b'"')),
                // An escape that the text lacks sends it all to the general parser.
                escape: rng.bool().then_some(b'\\'),
                footer: Some(0),
                limits: Limits { record_bytes, ..Limits::default() },
                ..ReadOptions::default()
            };
            match read("a.csv", text.as_bytes(), &options) {
                Ok(outcome) => {
                    assert!(is_closed, "{text:?}");
                    assert_eq!(
                        (&outcome.rows[..], outcome.bad.len()),
                        (&rows[1..], bad),
                        "{text:?}"
                    );
                    assert_eq!(lines.get_or_insert(outcome.lines.clone()), &outcome.lines);
                    compared += 1;
                }
                Err(Fault::RecordTooLong { .. }) => assert!(record_bytes < text.len()),
                Err(Fault::OpenQuote { .. }) => assert!(!is_closed, "{text:?}"),
                Err(other) => panic!("{other}"),
            }
        }
    }
    assert!(compared > 1000);
}

#[test]
fn a_stray_quote_that_swallows_rows_is_rejected_with_them() {
    let text = "id,item\n1,\"Big TV\n2,radio\n3,\"lamp\"\n4,\"a \"\"b\"\"\nc\"\n5,\"5\" disk\n";
    let outcome = read("a.csv", text.as_bytes(), &ReadOptions::default()).unwrap();
    assert_eq!(outcome.lines, [5]);
    assert!(
        matches!(&outcome.bad[..], [bad, _] if bad.position == 2 && bad.reason.ends_with("up to 4"))
    );
}

#[test]
fn the_delimiter_is_the_one_that_fits() {
    assert_eq!(show("id;amt\n1;10,5\n2;20,5\n"), "id|amt / 1|10,5 / 2|20,5");
    assert_eq!(show("id,note\n1,a;b\n2,c;d\n"), "id|note / 1|a;b / 2|c;d");
    assert_eq!(show("id;amt, EUR\n1;10,5\n"), "id|amt, EUR / 1|10,5");
    assert_eq!(show("last, first\tid\nDoe, Jo\t1\n"), "last, first|id / Doe, Jo|1");
    assert_eq!(show("\"a,b\";\"c,d\"\n\"1,x\";\"2,y\"\n"), "a,b|c,d / 1,x|2,y");
    assert_eq!(show("amt\n1,5\n2,5\n3,5\n"), "amt / 1,5 / 2,5 / 3,5");
    assert!(show("a,b;c\nx,y;z\n").contains("set `delimiter`"));
}

#[test]
fn a_title_is_told_from_a_header_with_bad_rows() {
    for title in [
        "Sales\n",
        "Sales,,\n,,\n",
        "Sales, 2026\n\n",
        "From:,x\nTo:,y\n\n",
        "A\nB\nC\nD\n",
        "Who,,What\n",
    ] {
        assert_eq!(show(&format!("{title}id,a,b\n1,2,3\n")), "id|a|b / 1|2|3", "{title:?}");
    }
    assert_eq!(show("Sales\nland,2025,2026\nfr,1,2\n"), "land|2025|2026 / fr|1|2");
    assert_eq!(show("id,amt\n1,10,x\n2,20,y\n"), "id|amt");
    assert_eq!(show("name,city\nBo,Rome,x\nAl,Oslo,y\n"), "name|city");
    assert_eq!(show("name,\nBo,1\nAl,2\n"), "name|column_2 / Bo|1 / Al|2");
    assert_eq!(show(",amt\nx,y\nz,w\n"), "column_1|amt / x|y / z|w");
}

#[test]
fn a_delimiter_at_the_end_is_spare_only_if_most_lines_have_it() {
    assert_eq!(show("a,b,\n1,2,\n3,,\n"), "a|b / 1|2 / 3|∅");
    assert_eq!(show("a,b\n1,2,\n3,4,\n"), "a|b / 1|2 / 3|4");
    assert_eq!(show("a,b,c\n1,x,\n2,Doe, Jo,\n3,y,z\n"), "a|b|c / 1|x|∅ / 3|y|z");
}

#[test]
fn spaces_are_padding_only_if_the_header_has_them() {
    assert_eq!(show("a, b\n1, \"x, y\"\n2, \n"), "a|b / 1|x, y / 2|∅");
    assert_eq!(show("a  | b\n1  | \"x\" \n"), "a|b / 1|x");
    assert_eq!(show("a,b\n1, x\n"), "a|b / 1| x");
}

#[test]
fn a_file_of_many_pieces_keeps_its_line_numbers() {
    let text = format!(
        "id,note\n{}",
        "1,\"two\r\nlines of some length, to fill pieces\"\r\n".repeat(45_000)
    );
    let outcome = read("a.csv", text.as_bytes(), &ReadOptions::default()).unwrap();
    assert!(outcome.lines.into_iter().eq((0..45_000).map(|row| 2 + 2 * row)));
}

#[test]
fn a_file_that_changes_under_its_reader_is_a_fault() {
    let text = format!("id,amt\n{}", "1,10\n".repeat(1000)).into_bytes();
    let (input, options): (Arc<dyn Input>, _) = (Arc::new(text.clone()), ReadOptions::default());
    let file = File { input: &input, name: "a.csv", size: text.len() as u64, options: &options };
    let mut survey = survey(&file, Resume::default()).unwrap();
    survey.release();
    let reader = Arc::new(survey.bind(&file, &[WantedColumn::Line], 0).unwrap());
    for other in [text[..100].to_vec(), vec![b'\n'; text.len()], vec![b'"'; text.len()]] {
        let mut cursor = reader.open(0, Some(Arc::new(other)));
        let end =
            std::iter::repeat_with(|| cursor.next_rows()).find(|rows| !matches!(rows, Ok(Some(_))));
        assert!(matches!(end, Some(Err(Fault::Changed))));
    }
}
