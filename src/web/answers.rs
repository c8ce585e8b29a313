//! Keeps the answers that take work, so that open pages cost a job little.
//!
//! An answer is not worked out again while what it was made from is unchanged. Once that has changed, a
//! costly answer still stands for a pause in proportion to its cost, and says that it is old. Any number of
//! pages share the answers.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use joinflow::Result;
use serde::Serialize;
use serde_json::value::RawValue;

/// An answer that follows a busy job takes one part in this many of one core. A screen has room for about
/// four, which leaves most of 3% unused.
const PAUSE_FACTOR: u32 = 200;
const MOST_ANSWERS: usize = 32;

#[derive(Serialize)]
pub struct Answer {
    /// The work began at this time, in milliseconds since 1970. A later answer has a later time.
    pub at: i64,
    value: Box<RawValue>,
}

/// What the work for an answer gives.
pub struct Worked {
    pub value: Box<RawValue>,
    /// The same work would give the same value, for as long as the version stays.
    pub is_final: bool,
    /// The work had to wait this long for its turn, which is no part of its cost.
    pub waited: Duration,
}

struct Kept<V> {
    answer: Arc<Answer>,
    /// An answer that is not final has no version.
    version: Option<V>,
    pause_ends: Instant,
}

type Slot<V> = Arc<Mutex<Option<Kept<V>>>>;

/// The question that was asked last is at the front.
pub struct Answers<Q, V>(Mutex<VecDeque<(Q, Slot<V>)>>);

/// Says how soon an answer that is out of date is worked out again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    AfterPause,
    Now,
    /// The user has asked for the work, so even an answer that seems current is replaced.
    Forced,
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<Q: Clone + PartialEq, V: PartialEq> Answers<Q, V> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    /// `version` stands for all that the answer depends on. Slow work holds up only the same question.
    pub fn get(
        &self,
        (question, version): (&Q, V),
        urgency: Urgency,
        work: impl FnOnce() -> Result<Worked>,
    ) -> Result<Arc<Answer>> {
        let slot = self.slot(question);
        let mut slot = locked(&slot);
        if let Some(kept) = slot.as_ref().filter(|_| urgency != Urgency::Forced)
            && (kept.version.as_ref() == Some(&version)
                || urgency == Urgency::AfterPause && Instant::now() < kept.pause_ends)
        {
            return Ok(kept.answer.clone());
        }
        let (start, now) = (Instant::now(), jiff::Timestamp::now().as_millisecond());
        let at = slot.as_ref().map_or(now, |kept| now.max(kept.answer.at + 1));
        let Worked { value, is_final, waited } = work()?;
        let (answer, pause): (_, Duration) =
            (Arc::new(Answer { at, value }), PAUSE_FACTOR * start.elapsed().saturating_sub(waited));
        let version = is_final.then_some(version);
        *slot = Some(Kept { answer: answer.clone(), version, pause_ends: Instant::now() + pause });
        Ok(answer)
    }

    fn slot(&self, question: &Q) -> Slot<V> {
        let mut slots = locked(&self.0);
        let known =
            slots.iter().position(|(own, _)| own == question).and_then(|at| slots.remove(at));
        let (question, slot) = known.unwrap_or_else(|| (question.clone(), Slot::default()));
        slots.push_front((question, slot.clone()));
        slots.truncate(MOST_ANSWERS);
        slot
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_is_repeated_only_for_a_new_version_and_after_the_pause() {
        let answers = Answers::new();
        let does_work = |question: u8, version: u8, urgency, is_final| {
            let mut has_worked = false;
            let work = || {
                // The pause is then far longer than the rest of this test.
                std::thread::sleep(Duration::from_millis(if urgency == Urgency::Forced {
                    300
                } else {
                    0
                }));
                has_worked = true;
                Ok(Worked { value: RawValue::NULL.to_owned(), is_final, waited: Duration::ZERO })
            };
            answers.get((&question, version), urgency, work).unwrap();
            has_worked
        };
        assert!(does_work(1, 1, Urgency::AfterPause, true));
        assert!(!does_work(1, 1, Urgency::Now, true));
        assert!(does_work(1, 1, Urgency::Forced, true));
        assert!(!does_work(1, 2, Urgency::AfterPause, true));
        assert!(does_work(2, 2, Urgency::AfterPause, true));
        assert!(does_work(1, 2, Urgency::Now, false));
        assert!(does_work(1, 2, Urgency::Now, true));
        assert!(!does_work(1, 2, Urgency::Now, true));
    }
}
