//! Helpers that the parsers share: trimming white space, and testing eight bytes for digits at once.

/// Each byte of this word is the digit zero.
pub(super) const ZEROS: u64 = 0x3030_3030_3030_3030;

/// Given eight bytes XOR [`ZEROS`], sets the top bit of each that was not a digit.
#[inline(always)]
pub(super) fn non_digits(digits: u64) -> u64 {
    (digits.wrapping_add(0x7676_7676_7676_7676) | digits) & 0x8080_8080_8080_8080
}

pub(super) fn trim(bytes: &[u8]) -> &[u8] {
    if bytes.is_ascii() {
        return bytes.trim_ascii();
    }
    str::from_utf8(bytes).map_or(bytes, |text| text.trim().as_bytes())
}
