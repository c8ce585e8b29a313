//! Reads booleans from text. Any word but the ten usual ones is refused.

use super::bytes::trim;
use crate::data::Cell;

/// Reads `true`, `t`, `yes`, `y`, `1` and their opposites, in any letter case.
pub fn parse_boolean(cell: Cell<'_>) -> Option<bool> {
    let text = trim(cell.bytes);
    let is_one_of =
        |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
    let is_true = is_one_of(["true", "t", "yes", "y", "1"]);
    (is_true || is_one_of(["false", "f", "no", "n", "0"])).then_some(is_true)
}
