//! A survey in shards gives what a survey in one pass gives.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::*;

#[test]
fn shards_change_no_row_line_fingerprint_or_fault() {
    let long = "x".repeat(3000);
    let multiline = format!("1,\"{}\"\n", "a line\n".repeat(30_000));
    let oddities: [&[u8]; 6] = [
        b"",
        b"1,\"a,b\"\r\n\n2\n",
        multiline.as_bytes(),
        b"1,\xff\n",
        b"1,\"open\n",
        b"1,36\" LCD\n",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for oddity in oddities {
        let mut rows: Vec<Vec<u8>> =
            (0..800).map(|id| format!("{id},{}\n", &long[..random.usize(..3000)]).into()).collect();
        rows.insert(random.usize(300..600), oddity.to_vec());
        let bytes = [b"id,text\n".to_vec(), rows.concat()].concat();
        let was_used = AtomicBool::new(false);
        let spread = |work: &(dyn Fn() + Sync)| {
            was_used.store(true, Relaxed);
            work();
        };
        let read = |shards| {
            let outcome =
                in_shards("a.csv", &bytes, &ReadOptions::default(), Resume::default(), shards);
            outcome
                .map(|read| (read.rows, read.lines, read.bad.len(), read.extent))
                .map_err(|fault| fault.to_string())
        };
        assert!(read(Some(Sharding { bytes: 140_000, spread: &spread })) == read(None));
        assert!(was_used.load(Relaxed));
    }
}
