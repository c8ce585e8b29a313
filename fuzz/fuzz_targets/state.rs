//! State files and the records of held rows: damage is refused, and what is accepted round-trips.

#![no_main]

use joinflow::fuzzing::{held_rows, state_file, state_file_of};

const VERSION_AT: usize = b"joinflow".len();

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    state_file(bytes);

    let mut file = state_file_of(bytes);
    assert_eq!(state_file(&file), Some(vec![bytes.to_vec()]));
    if let [place, change @ 1..=255, ..] = *bytes {
        let place = usize::from(place) % file.len();
        file[place] ^= change;
        // The version has no checksum, and a lower one names a format that is still read.
        let is_older = place == VERSION_AT && (1..file[place] ^ change).contains(&file[place]);
        assert_eq!(state_file(&file).is_some(), is_older);
    }

    let records: Vec<Vec<u8>> = bytes.split(|&byte| byte == 0xA5).map(<[u8]>::to_vec).collect();
    if let Some((rows, saved)) = held_rows(&records) {
        assert_eq!(held_rows(&saved).map(|(rows, _)| rows), Some(rows));
    }
});
