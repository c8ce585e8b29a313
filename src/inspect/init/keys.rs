//! Suggests the keys that join the sources. Each pair of columns is scored by its names, the
//! overlap of its values and the uniqueness of the right side, and the best-scoring tree of joins
//! is chosen.

use foldhash::{HashMap, HashSet};

use super::sample::SampleColumn;
use super::sources::SuggestedSource;
use crate::data::Type;
use crate::ops::shared::keys;
use crate::ops::shared::near_miss::{self, Difference};

/// The share of left rows that must find a partner, for columns whose names say nothing.
const LEAST_OVERLAP: f64 = 0.3;
/// The endings of names that keys tend to have.
const KEY_WORDS: [&str; 11] =
    ["id", "key", "code", "no", "nr", "num", "number", "sku", "email", "ref", "symbol"];

/// A possible join of two sources, which are given by index.
pub struct JoinCandidate {
    pub sources: [usize; 2],
    /// Each key column's names, left and right, and how its values differ.
    pub keys: Vec<([String; 2], Difference)>,
    /// The share of the sampled left rows with a key that have a partner among the sampled right rows.
    overlap: f64,
    /// The share of all sampled left rows that have a partner.
    pub found: f64,
    /// The share of the sampled left rows whose key is blank, and which thus never find one.
    pub blank: f64,
    /// No key stands twice on the right.
    pub is_unique: bool,
    score: f64,
}

/// One column's values, or several columns' together.
struct Values<'a> {
    /// Each loose hash maps to the number of rows that have it, and the first of those.
    loose: HashMap<u64, (usize, usize)>,
    exact: HashSet<u64>,
    filled: usize,
    columns: Vec<&'a SampleColumn>,
}

impl<'a> Values<'a> {
    fn new(columns: Vec<&'a SampleColumn>) -> Self {
        let (mut loose, mut exact, mut filled) = (HashMap::default(), HashSet::default(), 0);
        for row in 0..columns[0].cells.len() {
            let cells = || columns.iter().map(|column| &column.cells[row][..]);
            if cells().all(|cell| !cell.is_empty()) {
                let hash = |of: fn(&[u8]) -> u64| {
                    cells().fold(0, |all: u64, it| all.rotate_left(23) ^ of(it))
                };
                loose
                    .entry(hash(|cell| near_miss::loose_hash(cell, &[Type::Text])))
                    .or_insert((0, row))
                    .0 += 1;
                exact.insert(hash(keys::hash));
                filled += 1;
            }
        }
        Self { loose, exact, filled, columns }
    }

    /// The values that both have: each with its number of rows here, and its first row in either.
    fn shared<'b>(&'b self, other: &'b Values) -> impl Iterator<Item = (usize, [usize; 2])> + 'b {
        let (few, many) =
            if self.loose.len() <= other.loose.len() { (self, other) } else { (other, self) };
        let both = few.loose.keys().filter(|hash| many.loose.contains_key(hash));
        both.map(|hash| (self.loose[hash].0, [self.loose[hash].1, other.loose[hash].1]))
    }
}

fn share(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}

fn letters(name: &str) -> String {
    name.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "")
}

/// `category_id` names `categories`, and `customer` names `raw_customers`.
fn names_table(column: &str, table: &str) -> bool {
    let column = letters(column);
    let thing = KEY_WORDS.iter().find_map(|word| column.strip_suffix(word)).unwrap_or(&column);
    thing.len() > 2 && letters(table).contains(thing.trim_end_matches('y'))
}

/// How much two names suggest that the left column refers to the right one, of source `table`.
fn name_score(left: &str, right: &str, table: &str) -> f64 {
    let after_prefix = |name: &str| {
        name.split_once('_').filter(|(prefix, _)| prefix.len() <= 2).map(|(_, rest)| letters(rest))
    };
    let share_a_stem = after_prefix(left).is_some_and(|rest| after_prefix(right) == Some(rest));
    let (left, right) = (letters(left), letters(right));
    let is_key = |name: &str| KEY_WORDS.iter().any(|word| name.ends_with(word));
    match (left == right, is_key(&right)) {
        // Each table has an `id` of its own.
        (true, _) if right == "id" => 0.2,
        (_, true) if names_table(&left, table) => 1.2,
        (true, true) => 1.0,
        (false, true) if share_a_stem => 0.9,
        (true, false) => 0.5,
        (false, true) if left.ends_with(&right) => 0.6,
        _ => 0.0,
    }
}

impl JoinCandidate {
    fn new(
        sources: [usize; 2],
        all: &[SuggestedSource],
        left: &Values,
        right: &Values,
    ) -> Option<Self> {
        let name = |values: &Values| values.columns[0].name.clone();
        let name_score = name_score(&name(left), &name(right), &all[sources[1]].name);
        let (rows, values) = left
            .shared(right)
            .fold((0, 0), |(rows, values), (count, _)| (rows + count, values + 1));
        let loose_overlap = share(rows, left.filled);
        // A part of the right side can hold only a part of the partners.
        let least = if all[sources[1]].sample.is_whole { LEAST_OVERLAP } else { 0.01 };
        if name_score < 0.9
            && loose_overlap < if name_score > 0.0 { f64::MIN_POSITIVE } else { least }
        {
            return None;
        }
        let uniqueness =
            if right.filled == 0 { 1.0 } else { share(right.exact.len(), right.filled) };
        // Small quantities lie among any table's ids, but cover few of them.
        let coverage = share(values, right.loose.len());
        let mut score =
            (0.25 + name_score) * (0.15 + loose_overlap + coverage / 2.0) * (0.2 + uniqueness);
        // A column that is named after another table refers to that one, however well its numbers
        // fit this one.
        if name_score < 0.9 && all.iter().any(|source| names_table(&name(left), &source.name)) {
            score /= 2.0;
        }
        // Where both directions score alike, the larger source is the stream and the smaller is the
        // lookup table.
        score *= if all[sources[0]].bytes >= all[sources[1]].bytes { 1.01 } else { 1.0 };

        let same = left.exact.intersection(&right.exact).count();
        let key = |(own, other): (&&SampleColumn, &&SampleColumn)| {
            let mut difference = Difference::default();
            for (_, [a, b]) in left.shared(right).filter(|_| 2 * same < values) {
                difference |= Difference::between(&own.cells[a], &other.cells[b]);
            }
            ([own.name.clone(), other.name.clone()], difference)
        };
        let keys: Vec<_> = left.columns.iter().zip(&right.columns).map(key).collect();
        let is_loose = keys.iter().any(|(_, difference)| *difference != Difference::default());
        let is_unique =
            right.filled == if is_loose { right.loose.len() } else { right.exact.len() };
        // Only the rows that the key will match, as it is written, count as found.
        let is_found = |&(_, [a, b]): &(usize, [usize; 2])| {
            let mut pairs = left.columns.iter().zip(&right.columns);
            is_loose
                || pairs.all(|(own, other)| {
                    Difference::between(&own.cells[a], &other.cells[b]) == Difference::default()
                })
        };
        let found = left.shared(right).filter(is_found).map(|(count, _)| count).sum();
        let overlap = share(found, left.filled);
        let rows = left.columns[0].cells.len();
        let (found, blank) = (share(found, rows), share(rows - left.filled, rows));
        Some(Self { sources, keys, overlap, found, blank, is_unique, score })
    }
}

/// The best key by which rows of one source could look up those of another.
fn best(
    sources: [usize; 2],
    all: &[SuggestedSource],
    values: &[Vec<Values>],
) -> Option<JoinCandidate> {
    let [left, right] = sources.map(|source| &values[source]);
    let pairs = || left.iter().flat_map(|left| right.iter().map(move |right| (left, right)));
    let links = pairs().filter_map(|(a, b)| Some((JoinCandidate::new(sources, all, a, b)?, a, b)));
    let (link, own, other) =
        links.reduce(|best, next| if next.0.score > best.0.score { next } else { best })?;
    if link.is_unique {
        return Some(link);
    }
    // A second column, of one name on both sides, may make the key unique.
    let mut seconds =
        pairs().filter(|(a, b)| letters(&a.columns[0].name) == letters(&b.columns[0].name));
    let longer = seconds.find_map(|(a, b)| {
        let [a, b] = [(own, a), (other, b)]
            .map(|(first, second)| Values::new(vec![first.columns[0], second.columns[0]]));
        JoinCandidate::new(sources, all, &a, &b)
            .filter(|it| it.is_unique && it.overlap > link.overlap / 2.0)
    });
    Some(longer.unwrap_or(link))
}

/// Chooses the joins, in order. The first one's left source is joined with each right source in
/// turn.
pub fn chain(all: &[SuggestedSource]) -> Vec<JoinCandidate> {
    let values: Vec<Vec<Values>> = (all.iter())
        .map(|source| {
            source.sample.columns.iter().map(|column| Values::new(vec![column])).collect()
        })
        .collect();
    let pairs = (0..all.len()).flat_map(|left| (0..all.len()).map(move |right| [left, right]));
    let mut links: Vec<JoinCandidate> =
        pairs.filter(|[a, b]| a != b).filter_map(|pair| best(pair, all, &values)).collect();
    links.sort_by(|a, b| b.score.total_cmp(&a.score));
    let grow = |root: usize| {
        let (mut joined, mut chosen) = (vec![root], Vec::new());
        while let Some(at) = (links.iter()).position(|link| {
            joined.contains(&link.sources[0]) && !joined.contains(&link.sources[1])
        }) {
            joined.push(links[at].sources[1]);
            chosen.push(at);
        }
        chosen
    };
    let total = |chosen: &Vec<usize>| chosen.iter().map(|&at| links[at].score).sum::<f64>();
    let chosen = (0..all.len()).rev().map(grow).max_by(|a, b| total(a).total_cmp(&total(b)));
    let mut links: Vec<Option<JoinCandidate>> = links.into_iter().map(Some).collect();
    chosen.into_iter().flatten().filter_map(|at| links[at].take()).collect()
}
