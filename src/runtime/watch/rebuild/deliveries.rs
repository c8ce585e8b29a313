//! Carries the times of the deliveries over to a rebuilt state. Reading a file again is no delivery, so
//! a rebuild makes nothing overdue, and nothing punctual.

use super::history::History;
use crate::error::Result;
use crate::protocol::manifest::Manifest;
use crate::runtime::intake::Intake;

/// The replay knows only the files that it has read, and only the last time of a file that grew. So the
/// old record counts, unless the rebuild has read a correction or a new file.
pub fn carry_over(history: &History, intake: &mut Intake, next: &mut Manifest) -> Result<()> {
    for (name, record) in &mut next.deliveries {
        let old_name = history.old_name(name).unwrap_or(name);
        let Some(old) = history.manifest.deliveries.get(old_name) else { continue };
        (record.since, record.last) = (old.since, record.last.max(old.last));
        if record.per != old.per {
            continue;
        }
        for entry in history.ledger.seen_values(old_name) {
            let (value, seen) = entry?;
            match intake.ledger.last_seen(name, &value)? {
                Some(new) if new.at > history.manifest.now => {}
                Some(_) => intake.ledger.set_last_seen(name, &value, seen),
                None => intake.see((name, record), &value, seen)?,
            }
        }
    }
    Ok(())
}
