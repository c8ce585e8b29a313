//! Partition pruning: leaves out of a scan the files whose Hive folders a source's `where` rules out.
//!
//! A file is left out only if `where` is not true whatever the file holds, so pruning changes no
//! result. It runs before there is a plan, so the condition is bound here against the folders' keys.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::data::{Column, Type, fold_name};
use crate::format::{Partition, ReadOptions};
use crate::ops::expr::{self, Expr, ExprError, Origin, ResolvedColumn, Scope, Zone};
use crate::plan::topology::{After, Source};
use crate::protocol::Stamp;
use crate::storage::locked;
use crate::storage::sources::{Pruner, Scan, Scanner};

/// At most this many files are tried in the search for a readable header.
const MOST_PROBES: usize = 8;

#[derive(Debug)]
pub struct PartitionPruner {
    source: String,
    condition: String,
    options: Arc<ReadOptions>,
    /// For each set of partition keys, this has the folded columns of one file. A file's own column
    /// overrules a folder of the same name.
    own_columns: Mutex<HashMap<Vec<String>, HashSet<String>>>,
    /// Where every file is ruled out, one is read all the same, so that the source has columns.
    spared: Mutex<Option<PathBuf>>,
}

impl PartitionPruner {
    /// `after` has to read a file before it may remove it, so such a source is not pruned.
    pub fn of(name: &str, source: &Source, options: &Arc<ReadOptions>) -> Option<Self> {
        let condition = source.filter.as_ref().filter(|_| source.after == After::Keep)?;
        options.hive.then(|| Self {
            source: name.to_owned(),
            condition: condition.value.clone(),
            options: options.clone(),
            own_columns: Mutex::default(),
            spared: Mutex::default(),
        })
    }

    /// Gives a test of whether `where` rules out a folder. Files count as having the columns in
    /// `own_columns`, or none.
    fn exclusion_test(&self) -> impl FnMut(&Path) -> bool {
        let (own_columns, none) = (locked(&self.own_columns).clone(), HashSet::new());
        let mut conditions: HashMap<Vec<String>, Option<Expr>> = HashMap::new();
        let mut last = (PathBuf::new(), false);
        move |folder| {
            if last.0 != folder {
                let partitions = self.options.partitions_in(folder);
                let bind = |keys: &Vec<String>| {
                    let own = own_columns.get(keys).unwrap_or(&none);
                    expr::bind_condition(
                        &self.condition,
                        &PartitionScope { pruner: self, keys, own },
                    )
                    .ok()
                };
                let values = partitions.iter().map(|it| it.column(&self.options).ok());
                let is_out = values.collect::<Option<Vec<Column>>>().is_some_and(|values| {
                    !values.is_empty()
                        && (conditions.entry(keys(&partitions)).or_insert_with_key(bind).as_ref())
                            .is_some_and(|condition| condition.excludes(&values))
                });
                last = (folder.to_owned(), is_out);
            }
            last.1
        }
    }

    /// Reads one header for each set of keys that is new, from the first file that has one.
    fn probe<'a>(&self, scanner: &Scanner, files: impl Iterator<Item = &'a (PathBuf, Stamp)>) {
        let mut probes: HashMap<Vec<String>, usize> = HashMap::new();
        for (name, stamp) in files {
            let keys = keys(&self.options.partitions(name));
            if keys.is_empty() || locked(&self.own_columns).contains_key(&keys) {
                continue;
            }
            let tries = probes.entry(keys.clone()).or_default();
            *tries += 1;
            if *tries <= MOST_PROBES
                && let Some(own) = self.columns_of(scanner, name, stamp)
            {
                locked(&self.own_columns).insert(keys, own);
            }
        }
    }

    fn columns_of(&self, scanner: &Scanner, name: &Path, stamp: &Stamp) -> Option<HashSet<String>> {
        let header = super::source::read_header(scanner, &self.options, name, stamp).ok()?;
        let own = header.own_columns();
        (!own.is_empty()).then(|| own.iter().map(|name| fold_name(name)).collect())
    }
}

impl Pruner for PartitionPruner {
    fn prune(&self, scanner: &Scanner, scan: &mut Scan, is_whole: bool) {
        let mut is_out = self.exclusion_test();
        let (out, kept): (Vec<_>, Vec<_>) =
            scan.files.iter().partition(|(name, _)| is_out(folder_of(name)));
        if !out.is_empty() {
            self.probe(scanner, kept.iter().chain(&out).copied());
        }
        let (mut is_out, mut spared) = (self.exclusion_test(), locked(&self.spared));
        if is_whole && spared.is_none() && scan.files.iter().all(|it| is_out(folder_of(&it.0))) {
            let mut files = scan.files.iter().take(MOST_PROBES);
            let readable =
                files.find(|(name, stamp)| self.columns_of(scanner, name, stamp).is_some());
            *spared = readable.map(|(name, _)| name.clone());
        }
        let count = scan.files.len();
        scan.files.retain(|(name, _)| spared.as_ref() == Some(name) || !is_out(folder_of(name)));
        scan.pruned += count - scan.files.len();
        // An unreadable name may be a partition's folder, so it is tested as one.
        scan.unreadable.retain(|(name, _)| !is_out(name));
    }
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

fn keys(partitions: &[Partition]) -> Vec<String> {
    partitions.iter().map(|partition| fold_name(&partition.key)).collect()
}

/// The folders' keys are the first columns. Any other name stands for the one unknown column after them.
struct PartitionScope<'a> {
    pruner: &'a PartitionPruner,
    keys: &'a [String],
    own: &'a HashSet<String>,
}

impl PartitionScope<'_> {
    fn column(&self, name: &str) -> ResolvedColumn {
        let (PartitionPruner { source, options, .. }, folded) = (self.pruner, fold_name(name));
        let index = self.keys.iter().position(|key| *key == folded && !self.own.contains(key));
        let ty = options.types.iter().find(|it| fold_name(&it.column) == folded).map(|it| it.ty);
        ResolvedColumn {
            expr: Expr::column(index.unwrap_or(self.keys.len()), ty.unwrap_or(Type::Text)),
            name: name.to_owned(),
            origin: ty.is_none().then(|| Origin { source: source.clone(), column: name.into() }),
            zone: Zone::Of(options.zone.clone()),
        }
    }
}

impl Scope for PartitionScope<'_> {
    fn resolve(&self, parts: &[String]) -> Result<(ResolvedColumn, usize), ExprError> {
        let first = fold_name(&parts[0]);
        let is_qualified = parts.len() > 1
            && first == fold_name(&self.pruner.source)
            && !self.own.contains(&first);
        let used = 1 + usize::from(is_qualified);
        Ok((self.column(&parts[used - 1]), used))
    }

    fn exact(&self, text: &str) -> Option<ResolvedColumn> {
        self.own.contains(&fold_name(text)).then(|| self.column(text))
    }
}
