//! All that one commit does to a table, and the actions of the version that publishes it.
//!
//! A transaction names no version. Its actions are worked out against the table as it is at that moment,
//! and again if another writer gets in first.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::actions::{self, Add, Entry, Txn};
use super::log::Log;
use super::schema::{self, Definition};
use super::snapshot::Snapshot;
use super::{merging, names, statistics};
use crate::data::Field;
use crate::error::Result;
use crate::format::Compression;
use crate::protocol::outputs::{Staged, Token};
use crate::storage::location::Location;

const ENGINE: &str = "joinflow";

#[derive(Serialize, Deserialize)]
pub struct Transaction {
    pub definition: Definition,
    pub compression: Compression,
    /// The added files hold all of the table's rows.
    pub replaces: bool,
    /// The engine knows which part holds each row, and relies on those parts being in the table.
    pub tracks_parts: bool,
    /// Each staged file goes to this path. A revision takes the place of the part's earlier file.
    pub added: Vec<(Staged, String)>,
    /// These parts have no rows left.
    pub removed: Vec<String>,
}

impl Transaction {
    fn outdated_parts(&self) -> impl Iterator<Item = &str> {
        let revised = self.added.iter().map(|(_, path)| path).filter(|it| names::is_revision(it));
        revised.chain(&self.removed).map(|path| names::stem(path))
    }

    /// Forgets the files whose parts the same commit has merged into others, and gives their staged names.
    pub fn drop_merged_files(&mut self, (token, commit): (Token, u64)) -> BTreeSet<String> {
        let removed = BTreeSet::from_iter(self.removed.iter().map(|path| names::stem(path)));
        let merged = self.added.extract_if(.., |(_, path)| removed.contains(names::stem(path)));
        let (merged, newest) =
            (merged.map(|(staged, _)| staged.name).collect(), token.part_prefix(commit));
        self.removed.retain(|path| !names::split(path).1.starts_with(&newest));
        merged
    }

    /// Whether another writer has removed or rewritten parts that this transaction builds on.
    pub fn has_lost_its_base(&self, table: &Snapshot, token: Token) -> bool {
        let is_gone = |stem| table.files_starting_with(stem).next().is_none();
        self.tracks_parts
            && !self.replaces
            && (table.last_commit(token).is_none() || self.outdated_parts().any(is_gone))
    }

    /// Gives the actions that change the table's definition, or the reason why it cannot take the rows.
    pub fn redefinition(&self, table: &Snapshot, now: i64) -> Result<Vec<Entry>, String> {
        schema::require_supported(table)?;
        let removes = self.replaces && !table.files.is_empty()
            || self.tracks_parts && self.outdated_parts().next().is_some();
        if removes && table.property("delta.appendOnly") == Some("true") {
            return Err("rows have to be removed, but the table has `delta.appendOnly`".into());
        }
        let protocol = self.definition.protocol(table);
        let metadata = self.definition.metadata(table, !self.replaces, now)?;
        let protocol = protocol.map(|it| Entry { protocol: Some(it), ..Entry::default() });
        let metadata = metadata.map(|it| Entry { meta_data: Some(it), ..Entry::default() });
        Ok(protocol.into_iter().chain(metadata).collect())
    }

    /// Describes the added files, which must be in their places.
    pub fn additions(&self, root: &Location, now: i64) -> Result<Vec<Add>> {
        let fields = self.definition.written();
        let describe = |(staged, path): &(Staged, String)| {
            self.describe((root, path), staged.len, &fields, now)
        };
        self.added.iter().map(describe).collect()
    }

    fn describe(
        &self,
        (root, path): (&Location, &str),
        size: u64,
        fields: &[Field],
        now: i64,
    ) -> Result<Add> {
        Ok(Add {
            path: actions::uri_of(path),
            partition_values: self.definition.partition_values(path),
            size,
            modification_time: now,
            data_change: true,
            stats: Some(statistics::of_file(&root.join(path), size, fields)?),
            tags: None,
        })
    }

    pub fn removals(&self, table: &Snapshot, now: i64) -> Vec<Entry> {
        match self.replaces {
            true => table.files.values().map(|add| add.removal(now, true)).collect(),
            false if self.tracks_parts => (self.outdated_parts())
                .flat_map(|stem| table.files_starting_with(stem))
                .map(|(_, add)| add.removal(now, true))
                .collect(),
            false => Vec::new(),
        }
    }

    /// Merges earlier files of the partitions that get rows. The actions say that they change no data, so
    /// that a reader who follows the log does not take those rows again.
    pub fn merges(
        &self,
        log: &Log,
        root: &Location,
        by: (Token, u64),
        now: i64,
    ) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        if self.replaces || self.tracks_parts {
            return Ok(entries);
        }
        let partitions = BTreeSet::from_iter(self.added.iter().map(|(_, it)| names::split(it).0));
        for (nth, partition) in partitions.into_iter().enumerate() {
            let prefix = format!("{partition}part-");
            let Some(files) = merging::due(&log.table, &prefix, by.0) else { continue };
            // A column that the sink no longer writes must keep its values in the earlier rows.
            let Some(fields) = schema::written_fields(&log.table) else { break };
            let path = names::merged(partition, by, log.table.next_version(), nth);
            let size = log.place(&root.join(&path), by.0, |out| {
                merging::merge((root, &files), (&fields, self.compression), out)
            })?;
            entries.extend(files.iter().map(|(_, add)| add.removal(now, false)));
            let add = self.describe((root, &path), size, &fields, now)?;
            entries.push(Add { data_change: false, ..add }.into());
        }
        Ok(entries)
    }

    /// Gives the actions that say who wrote a version. By the second, a state knows after a crash that
    /// its commit is in the table.
    pub fn signature(&self, (token, commit): (Token, u64), now: i64) -> Vec<Entry> {
        let mode = if self.replaces { "Overwrite" } else { "Append" };
        let (operation, parameters) = match self.tracks_parts && !self.replaces {
            true => ("MERGE", json!({})),
            false => ("WRITE", json!({ "mode": mode })),
        };
        let info = json!({
            "timestamp": now,
            "operation": operation,
            "operationParameters": parameters,
            "engineInfo": format!("{ENGINE}/{}", env!("CARGO_PKG_VERSION")),
            "txnId": schema::new_uuid(),
        });
        let txn =
            Txn { app_id: actions::app_id(token), version: commit as i64, last_updated: Some(now) };
        let txn = token.of_watch.then(|| Entry { txn: Some(txn), ..Entry::default() });
        [Entry { commit_info: Some(info), ..Entry::default() }].into_iter().chain(txn).collect()
    }
}

/// Whether another writer has put rows in the table since joinflow last replaced them all. Files that
/// only rearrange joinflow's rows, as those of `OPTIMIZE` do, are no such rows.
pub fn has_foreign_rows(log: &Log) -> Result<bool> {
    if log.table.files.keys().all(|path| names::author(path).is_some()) {
        return Ok(false);
    }
    for version in (0..log.table.next_version()).rev() {
        let Some(entries) = log.read(version)? else { break };
        let mut infos = entries.iter().filter_map(|entry| entry.commit_info.as_ref());
        match infos.find(|it| it["engineInfo"].as_str().is_some_and(|it| it.starts_with(ENGINE))) {
            Some(own) if own["operationParameters"]["mode"] == "Overwrite" => return Ok(false),
            None if entries.iter().flat_map(|it| &it.add).any(|add| add.data_change) => break,
            _ => {}
        }
    }
    Ok(true)
}
