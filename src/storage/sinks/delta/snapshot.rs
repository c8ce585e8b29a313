//! What a table holds at one version: the result of applying its log's actions in order. This module
//! does no I/O.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::actions::{self, Add, Entry, Metadata, Protocol, Remove, Txn};
use crate::protocol::outputs::Token;

#[derive(Default)]
pub struct Snapshot {
    /// A table that does not exist yet has no version.
    pub version: Option<u64>,
    pub protocol: Option<Protocol>,
    pub metadata: Option<Metadata>,
    /// The table's rows are in these files, which are keyed by their paths in its folder.
    pub files: BTreeMap<String, Add>,
    /// Earlier versions still need these files.
    pub tombstones: BTreeMap<String, Remove>,
    transactions: BTreeMap<String, Txn>,
}

impl Snapshot {
    pub fn apply(&mut self, entry: Entry) {
        let Entry { protocol, meta_data, txn, add, remove, .. } = entry;
        self.protocol = protocol.or(self.protocol.take());
        self.metadata = meta_data.or(self.metadata.take());
        self.transactions.extend(txn.map(|txn| (txn.app_id.clone(), txn)));
        if let Some(add) = add {
            let path = actions::path_of(&add.path);
            self.tombstones.remove(&path);
            self.files.insert(path, add);
        }
        if let Some(remove) = remove {
            let path = actions::path_of(&remove.path);
            self.files.remove(&path);
            self.tombstones.insert(path, remove);
        }
    }

    pub fn next_version(&self) -> u64 {
        self.version.map_or(0, |version| version + 1)
    }

    /// Lists the actions that give this snapshot again, as a checkpoint stores them.
    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        let protocol = Entry { protocol: self.protocol.clone(), ..Entry::default() };
        let metadata = Entry { meta_data: self.metadata.clone(), ..Entry::default() };
        let txn = |txn: &Txn| Entry { txn: Some(txn.clone()), ..Entry::default() };
        let remove = |remove: &Remove| Entry { remove: Some(remove.clone()), ..Entry::default() };
        ([protocol, metadata].into_iter())
            .chain(self.transactions.values().map(txn))
            .chain(self.files.values().cloned().map(Entry::from))
            .chain(self.tombstones.values().map(remove))
    }

    pub fn entry_count(&self) -> usize {
        2 + self.transactions.len() + self.files.len() + self.tombstones.len()
    }

    /// Gives the last commit that the table has of the state with this token.
    pub fn last_commit(&self, token: Token) -> Option<u64> {
        self.transactions.get(&actions::app_id(token)).map(|txn| txn.version as u64)
    }

    /// Gives the state of `watch` that wrote last.
    pub fn last_writer(&self) -> Option<Token> {
        let own = self.transactions.values().filter(|txn| txn.token().is_some());
        own.max_by_key(|txn| txn.last_updated)?.token()
    }

    pub fn files_starting_with<'a>(
        &'a self,
        prefix: &'a str,
    ) -> impl Iterator<Item = (&'a String, &'a Add)> {
        let from = self.files.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from.take_while(move |(path, _)| path.starts_with(prefix))
    }

    pub fn property(&self, name: &str) -> Option<&str> {
        self.metadata.as_ref()?.configuration.get(name)?.as_deref()
    }
}
