//! Tests how a file's new content is related to what was read of it before.

use std::io::Write;

use super::*;
use crate::data::Type;

fn again(known: &[u8], now: &[u8], options: &ReadOptions) -> Outcome {
    let known = read("a.csv", known, options).unwrap().extent;
    resume("a.csv", now, options, Resume { known: Some(&known), ..Resume::default() }).unwrap()
}

#[test]
fn new_content_is_related_to_the_known() {
    let check = |known: &str, now: &str, relation, lines: &[u64]| {
        let outcome = again(known.as_bytes(), now.as_bytes(), &ReadOptions::default());
        assert_eq!((outcome.relation, &outcome.lines[..]), (Some(relation), lines), "{now:?}");
    };
    check("a,b\n1,2", "a,b\n1,2", Relation::Same, &[]);
    check("a,b\n1,2", "a,b\n1,2\r\n", Relation::Grew, &[]);
    check("a,b\n1,2", "a,b\n1,2\n3,4\n", Relation::Grew, &[3]);
    check("a,b\n1,2", "a,b\n1,20\n", Relation::CutShort { line: 2 }, &[2]);
    check("a,b\r\n1,2\r", "a,b\r\n1,2\r\n3,4", Relation::Grew, &[3]);
    check("a,b\n1,2\n", "a,b\n1,3\n4,5\n", Relation::Different, &[2, 3]);
    check("a,b\n1,2\n", "a,b\n", Relation::Different, &[]);
    check("\u{feff}", "\u{feff}\na,b\n1,2\n", Relation::Grew, &[3]);
    check("", "a,b\n1,2\n", Relation::Grew, &[2]);
    check("a,b", "a,b\n1,2\n", Relation::Grew, &[2]);
}

#[test]
fn compression_does_not_change_the_content() {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(b"a,b\n1,2\n3,4\n").unwrap();
    let (packed, options) = (packed.finish().unwrap(), ReadOptions::default());
    assert_eq!(again(b"a,b\n1,2\n3,4\n", &packed, &options).relation, Some(Relation::Same));
    assert_eq!(again(b"a,b\n1,2\n", &packed, &options).show(), "a|b / 3|4");
}

#[test]
fn earlier_rows_settle_the_dates_of_later_ones() {
    let types = vec![DeclaredType { column: "day".into(), ty: Type::Date, pattern: None }];
    let options = ReadOptions { types, ..ReadOptions::default() };
    let outcome = again(b"day\n31/01/2026\n", b"day\n31/01/2026\n01/02/2026\n", &options);
    assert_eq!(outcome.show(), "day / 2026-02-01");
}

/// Follows `bytes` as they are written up to each of `sizes`.
fn follow(bytes: &[u8], sizes: impl Iterator<Item = usize>) -> Outcome {
    let (mut all, mut known) = (Outcome::default(), None);
    for size in sizes.chain([bytes.len()]) {
        let how = Resume { known: known.as_ref(), follow: true, appended: true, until: None };
        let outcome = resume("a.csv", &bytes[..size], &ReadOptions::default(), how).unwrap();
        all.rows.extend(outcome.rows);
        all.lines.extend(outcome.lines);
        all.extent = outcome.extent.clone();
        known = Some(outcome.extent);
    }
    all
}

#[test]
fn following_gives_each_row_once_wherever_the_writer_pauses() {
    let text = "\u{feff}id,note\r\n1,\"上\r\nb\"\r\n\r\n2,é\r\n3,x\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let long = format!("id,note\n{}", "1,some words\n".repeat(40_000));
    for (bytes, step) in [(text.as_bytes(), 1), (&utf16, 1), (long.as_bytes(), 32_768)] {
        let whole = read("a.csv", bytes, &ReadOptions::default()).unwrap();
        let followed = follow(bytes, (0..bytes.len()).step_by(step));
        assert_eq!((followed.rows, followed.lines), (whole.rows, whole.lines));
        assert_eq!(followed.extent, whole.extent);
    }
}

#[test]
fn an_appended_file_is_still_checked_at_both_ends() {
    let (text, options) = (
        "1,some words\n".repeat(40_000).into_bytes(),
        ReadOptions { header: false, ..ReadOptions::default() },
    );
    let known = read("a.csv", &text, &options).unwrap().extent;
    for at in [15, text.len() - 2] {
        let mut edited = text.clone();
        edited[at] = b'!';
        let how = Resume { known: Some(&known), follow: true, appended: true, until: None };
        let relation = resume("a.csv", &edited, &options, how).unwrap().relation;
        assert_eq!(relation, Some(Relation::Different));
    }
}
