//! The clock of one `watch`, which never runs backwards.
//!
//! When the system's clock is set back, this one goes on from where it was, and stays that far ahead
//! for good. Every wait in progress therefore keeps its length. The manifest stores the lead.

use std::sync::{Arc, Mutex};

use crate::data::Micros;
use crate::storage::locked;

pub fn system_time() -> Micros {
    jiff::Timestamp::now().as_microsecond()
}

#[derive(Default)]
struct State {
    latest: Micros,
    offset: Micros,
}

impl State {
    fn at(&mut self, system: Micros) -> Micros {
        self.offset = self.offset.max(self.latest - system);
        self.latest = system + self.offset;
        self.latest
    }
}

/// Clones share one clock.
#[derive(Clone, Default)]
pub struct Clock(Arc<Mutex<State>>);

impl Clock {
    pub fn now(&self) -> Micros {
        locked(&self.0).at(system_time())
    }

    /// How far this clock is ahead of the system's, and so of the times that files bear.
    pub fn offset(&self) -> Micros {
        locked(&self.0).offset
    }

    /// Goes on from the time and the offset of an earlier commit.
    pub fn resume(&self, latest: Micros, offset: Micros) {
        let state = &mut *locked(&self.0);
        (state.latest, state.offset) = (state.latest.max(latest), state.offset.max(offset));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_goes_on_at_its_usual_pace_after_a_step_back() {
        let mut state = State::default();
        assert_eq!([1000, 400, 410, 2000].map(|system| state.at(system)), [1000, 1000, 1010, 2600]);
    }
}
