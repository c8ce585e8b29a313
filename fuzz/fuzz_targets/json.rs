//! Any bytes as JSON, and the grammar of JSON Lines against serde_json's.

#![no_main]

use joinflow::format::{Limits, ReadOptions, Resume};
use joinflow_fuzz::{read, read_growing};
use serde::de::IgnoredAny;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [size, bytes @ ..] = data else { return };
    let mut limits = Limits::default();
    limits.record_bytes = 8 + usize::from(*size);
    let options = ReadOptions { limits, ..ReadOptions::default() };
    let _ = read("a.json", bytes, &options, Resume::default(), None);
    read_growing("a.json", bytes, usize::from(*size), &options);

    let Ok(text) = str::from_utf8(bytes) else { return };
    let text = format!("{{}}\n{}", text.replace('\r', "\n"));
    let Ok(found) = read("a.jsonl", text.as_bytes(), &options, Resume::default(), None) else {
        return;
    };
    for (number, line) in (1..).zip(text.lines()) {
        let is_row = found.lines.contains(&number);
        let is_object = serde_json::from_str::<serde_json::Map<_, _>>(line).is_ok();
        assert!(is_row || !is_object, "{line}");
        let finite = line.replace("NaN", "0").replace("Infinity", "0");
        assert!(!is_row || serde_json::from_str::<IgnoredAny>(&finite).is_ok(), "{line}");
    }
});
