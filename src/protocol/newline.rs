//! Decides whether a text file whose last line has no line end was probably cut short.
//!
//! Some programs never end their last line, so the evidence is the habit of the source's other
//! files.

use serde::{Deserialize, Serialize};

use super::arrival::FinalNewline;

/// With fewer files than this, a source has no habit yet.
const HABIT: u64 = 3;

/// How many text files end their last line, and how many do not.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct LineEnds {
    pub with: u64,
    pub without: u64,
}

impl LineEnds {
    pub fn count(&mut self, has_final_newline: bool) {
        *if has_final_newline { &mut self.with } else { &mut self.without } += 1;
    }
}

/// Returns the reason to hold a file that lacks its last line end, if there is one. `read` counts
/// the other files that the source has read, and `beside` the others that were found together with
/// this one.
pub fn objection(
    rule: FinalNewline,
    line: u64,
    read: LineEnds,
    beside: LineEnds,
) -> Option<String> {
    // Two uploads that broke off together must not pass for a habit against an established one.
    let beside = if read.with >= HABIT { LineEnds::default() } else { beside };
    let is_habit = read.with + beside.with >= HABIT && read.without + beside.without == 0;
    let cause = match rule {
        FinalNewline::Required => "`final_newline` requires one",
        FinalNewline::Auto if is_habit => "the source's other files all have one",
        FinalNewline::Auto | FinalNewline::Optional => return None,
    };
    Some(format!(
        "it was probably cut short: line {line}, its last, has no line end, and {cause}. Deliver the \
         rest; if it is whole, run `joinflow resolve` with --as-new, or set `final_newline = \"optional\"`"
    ))
}
