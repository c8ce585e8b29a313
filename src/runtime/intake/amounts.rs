//! Keeps each column of a source in one currency, from file to file and across restarts.

use super::Intake;
use crate::data::fold_name;
use crate::format::Reader;

impl Intake {
    /// Returns the reason to hold a file whose amounts are in another currency than those read
    /// before. If there is no such reason, the file's currencies are recorded.
    pub(super) fn admit_amounts(&mut self, source: &str, file: &Reader) -> Option<String> {
        file.currencies().next()?;
        let known = &mut self.sources.entry(source.to_owned()).or_default().currencies;
        for (column, currency) in file.currencies() {
            if let Some(other) = known.get(&fold_name(column)).filter(|other| *other != currency) {
                return Some(format!(
                    "its column `{column}` has amounts in {currency}, and the source's earlier files \
                     have them in {other}; give each currency its own source, or set \
                     `mixed_currencies = true` if the topology keeps them apart"
                ));
            }
        }
        known.extend(file.currencies().map(|(column, sign)| (fold_name(column), sign.to_owned())));
        None
    }
}
