//! Any bytes as delimited text, and the grammar against the csv crate's at any piece size.

#![no_main]

use joinflow::data::Type;
use joinflow::format::{Fault, Limits, ReadOptions, Resume};
use joinflow_fuzz::{read, read_growing};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, size, bytes @ ..] = data else { return };
    let skip = (choice & 2 != 0).then_some(usize::from(choice >> 6));
    let options = ReadOptions { header: choice & 1 == 0, skip, ..ReadOptions::default() };
    let _ = read("a.csv", bytes, &options, Resume::default(), Some(Type::Date));
    read_growing("a.csv", bytes, usize::from(*size), &options);
    compare_grammar(bytes, 8 + usize::from(*size));
});

fn compare_grammar(bytes: &[u8], record_bytes: usize) {
    // Enough plain rows to settle the layout.
    let text = [b"\x02,\x03\n", &b"a,b\n".repeat(64)[..], bytes].concat();
    let mut limits = Limits::default();
    limits.record_bytes = record_bytes;
    let options = ReadOptions {
        delimiter: Some(",".into()),
        quote: Some(Some(b'"')),
        footer: Some(0),
        limits,
        ..ReadOptions::default()
    };
    // These would repeat the header, spell a null, or put spaces after a closing quote.
    if bytes.contains(&2) || bytes.windows(2).any(|pair| pair == b"\\N" || pair == b"\" ") {
        return;
    }
    let found = match read("a.csv", &text, &options, Resume::default(), None) {
        // The csv crate lets a cell go on after its quotes.
        Ok(found) if found.reasons.iter().any(|reason| reason.contains("closing quote")) => {
            return;
        }
        Ok(found) => found.rows,
        Err(Fault::Encoding { .. }) => return assert!(str::from_utf8(bytes).is_err()),
        Err(Fault::Nul { .. }) => return assert!(bytes.contains(&0)),
        Err(Fault::OpenQuote { .. } | Fault::RecordTooLong { .. }) => return,
        Err(other) => panic!("{other}"),
    };
    let mut reference = csv::ReaderBuilder::new().flexible(true).from_reader(&text[..]);
    let records = reference.records().map(Result::unwrap).filter(|record| record.len() == 2);
    let expected = records.map(|record| record.iter().map(str::to_owned).collect());
    // Whether a row of spaces is skipped depends on quotes that the csv crate does not show.
    let has_text = |row: &Vec<String>| !row.concat().trim_matches([' ', '\t']).is_empty();
    assert!(found.into_iter().filter(has_text).eq(expected.filter(has_text)));
}
