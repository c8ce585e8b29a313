//! Tells a JSON key that was renamed between files from one that is merely sparse.
//!
//! A key that a file lacks is null there. If another key has taken its place, those nulls would
//! shrink a sum in silence, so the file is held. The other key must be one that no file has had
//! beside the missing key. Either the two names are alike, or both keys are in every object of their
//! files, in the same place, and the new one's values fit the use of the old.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::manifest::SourceColumns;
use crate::data::{Column, Failures, Text, Type, fold_name};
use crate::format::{Header, ReadOptions, WantedColumn};

/// A source whose files differ in more ways than this is sparse by nature.
const MOST_SHAPES: usize = 256;

/// One file's folded keys, each with whether every object has it.
type ObjectShape = Vec<(String, bool)>;

/// The keys of some files that arrive together, and of their sources' first files.
#[derive(Default)]
pub struct Renames(HashMap<String, KeyHistory>);

impl Renames {
    /// Each file comes with its source's name. Without JSON among them, nothing is gathered.
    pub fn among<'a>(
        known: &BTreeMap<String, SourceColumns>,
        files: impl Iterator<Item = (&'a str, &'a Header)> + Clone,
    ) -> Self {
        let (mut all, has_json) = (Self::default(), files.clone().any(|(_, header)| header.open));
        for (source, header) in files.filter(|_| has_json) {
            let history = all.0.entry(source.to_owned()).or_insert_with(|| {
                let columns = known.get(source).map(|it| it.names.clone()).unwrap_or_default();
                let mut history = KeyHistory::default();
                history.learn(&Header { columns, ..Header::default() });
                history
            });
            header.parts().iter().for_each(|part| history.learn(part));
        }
        all
    }

    /// Returns the reason to hold a file, if one of the `used` keys seems renamed in it.
    pub fn misfit(
        &self,
        (source, options): (&str, &ReadOptions),
        header: &Header,
        used: &[String],
        wanted: &[WantedColumn],
    ) -> Option<String> {
        let (history, read_as) = (self.0.get(source)?, |key: &str| type_of(key, options, wanted));
        header.parts().iter().find_map(|part| history.misfit(part, used, read_as))
    }
}

/// The sets of keys that a source's files have.
#[derive(Default)]
struct KeyHistory {
    shapes: HashSet<ObjectShape>,
}

impl KeyHistory {
    fn learn(&mut self, header: &Header) {
        if self.shapes.len() <= MOST_SHAPES && !header.columns.is_empty() {
            self.shapes.insert(shape(header));
        }
    }

    fn misfit(
        &self,
        header: &Header,
        used: &[String],
        read_as: impl Fn(&str) -> Option<Type>,
    ) -> Option<String> {
        if !header.open || !(2..=MOST_SHAPES).contains(&self.shapes.len()) {
            return None;
        }
        let own = shape(header);
        let mut missing = used.iter().filter(|name| place(&own, &fold_name(name)).is_none());
        let (old, new) = missing.find_map(|name| {
            Some((
                name,
                &header.columns[self.successor(&fold_name(name), read_as(name), header, &own)?],
            ))
        })?;
        Some(format!(
            "it lacks the key `{old}`, which the topology uses, and has `{new}` in its place. If the \
             key was renamed, list both in the source's `optional`, and write `coalesce({old}, {new})`. \
             If they are different things, list `{old}` in `optional`"
        ))
    }

    /// Finds the index in `own` of the key that has replaced `old`.
    fn successor(
        &self,
        old: &str,
        ty: Option<Type>,
        header: &Header,
        own: &ObjectShape,
    ) -> Option<usize> {
        let having = self.shapes.iter().filter_map(|shape| Some((shape, place(shape, old)?)));
        let having: Vec<(&ObjectShape, usize)> = having.collect();
        let beside: HashSet<&str> = having
            .iter()
            .flat_map(|(shape, _)| shape.iter().map(|(key, _)| key.as_str()))
            .collect();
        let new_keys =
            || (0..own.len()).filter(|&at| !having.is_empty() && !beside.contains(&*own[at].0));
        let takes_place = |&at: &usize| {
            let is_swap = |shape: &ObjectShape| shape.len() == own.len() && new_keys().count() == 1;
            having.iter().all(|(shape, place)| shape[*place].1)
                && having.iter().any(|(shape, place)| *place == at || is_swap(shape))
                && header.samples.get(at).and_then(Option::as_ref).is_some_and(|sample| match ty {
                    Some(ty) if ty != Type::Text => reads_as(sample, ty),
                    // Any value is text, and one object does not show that a key is always there.
                    _ => header.records > 1,
                })
        };
        new_keys().find(|&at| are_alike(old, &own[at].0)).or_else(|| new_keys().find(takes_place))
    }
}

/// Returns the type that a key is declared as, or else the type that it is read as.
fn type_of(key: &str, options: &ReadOptions, wanted: &[WantedColumn]) -> Option<Type> {
    let is_it = |name: &str| fold_name(name) == fold_name(key);
    let read_as = |wanted: &WantedColumn| match wanted {
        WantedColumn::Column { name, read_as } if is_it(name) => *read_as,
        _ => None,
    };
    let declared = options.types.iter().find(|it| is_it(&it.column)).map(|it| it.ty);
    declared.or_else(|| wanted.iter().find_map(read_as))
}

fn shape(header: &Header) -> ObjectShape {
    let is_dense = |at: usize| header.samples.get(at).is_none_or(Option::is_some);
    header.columns.iter().enumerate().map(|(at, name)| (fold_name(name), is_dense(at))).collect()
}

fn place(shape: &ObjectShape, key: &str) -> Option<usize> {
    shape.iter().position(|(own, _)| own == key)
}

fn reads_as(sample: &str, ty: Type) -> bool {
    let (text, mut failures) = ([Some(sample)].into_iter().collect::<Text>(), Failures::default());
    Column::Text(text).cast(ty, &jiff::tz::TimeZone::UTC, &mut failures);
    failures.is_empty()
}

/// Whether one name respells, abbreviates or extends the other: `userId`, `uid` and `app_user_id`
/// are all like `user_id`. Names that differ in a number, as `line1` and `line2` do, are not alike.
fn are_alike(a: &str, b: &str) -> bool {
    let mut names = [a, b].map(|name| name.replace(|letter: char| !letter.is_alphanumeric(), ""));
    names.sort_by_key(String::len);
    let [short, long] = &names;
    let mut rest = long.chars();
    let abbreviates = short.chars().next() == long.chars().next()
        && short.chars().all(|letter| rest.any(|other| other == letter));
    let digits = |name: &str| name.replace(|letter: char| !letter.is_numeric(), "");
    let is_slip = short.len() > 4 && strsim::damerau_levenshtein(short, long) == 1;
    short == long
        || short.len() > 2
            && digits(short) == digits(long)
            && (abbreviates || long.ends_with(short.as_str()) || is_slip)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_alike_if_one_comes_from_the_other() {
        for (a, b) in
            [("amt", "amount"), ("userid", "user_id"), ("uid", "user_id"), ("amt", "net_amt")]
        {
            assert!(are_alike(a, b) && are_alike(b, a), "{a} {b}");
        }
        for (a, b) in [("amt", "note"), ("line1", "line2"), ("a", "area"), ("tip", "tax")] {
            assert!(!are_alike(a, b), "{a} {b}");
        }
    }
}
