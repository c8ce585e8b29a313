//! Tables made of the cells that titles, headers and totals are made of, in every dialect. Each line
//! must be accounted for, also in a file that grows.

#![no_main]

use joinflow::format::{ReadOptions, Resume};
use joinflow_fuzz::{read, read_growing};

#[rustfmt::skip]
const PARTS: [&str; 32] = [
    ",", ",", ",", ",", "\n", "\n", "\n", "\r\n", "id", "amt", "name", "Total", "Subtotal", "Max",
    "0", "1", "2", "3", "1.5", "2020", "2021", "2026-01-31", "A7", "#", ":", " ", "\"", "'", "\\",
    "~", ";", "\u{feff}",
];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, dialect, size, parts @ ..] = data else { return };
    let pick = |byte: &u8, shift: u8| usize::from(byte >> shift & 3);
    let delimiter = [",", "\t", "~|~", "::"][pick(dialect, 0)];
    let options = ReadOptions {
        header: choice & 1 == 0,
        expected: (choice & 2 != 0).then(|| "amt".to_owned()).into_iter().collect(),
        skip: [None, None, None, Some(1)][pick(choice, 2)],
        footer: [None, None, Some(1), Some(3)][pick(choice, 4)],
        delimiter: (dialect & 4 != 0).then(|| delimiter.to_owned()),
        quote: [None, None, Some(None), Some(Some(b'\''))][pick(dialect, 3)],
        escape: (dialect & 32 != 0).then_some(b'\\'),
        ..ReadOptions::default()
    };
    let text: String = parts.iter().map(|&part| PARTS[usize::from(part) % PARTS.len()]).collect();
    let text = text.replace(',', delimiter);
    let _ = read("a.csv", text.as_bytes(), &options, Resume::default(), None);
    read_growing("a.csv", text.as_bytes(), usize::from(*size), &options);
});
