//! The rows that an end refuses when it is handed a commit, as a database does for a broken constraint.
//!
//! By then the manifest is written, so the rows go to the rejects in a part of their own, and their count
//! is kept beside the sink's staged files. A second try at the commit replaces both.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::interface::{BatchWriter, Delivery, Destination, Output, Staging, WriteMode};
use crate::data::{Batch, Column, Field, Type};
use crate::error::Result;
use crate::format::{Format, WriteOptions};
use crate::protocol::outputs::{Author, Token};
use crate::storage::{log, random};

const TALLY: &str = "tally";

/// Gives the columns and the format of the rejects.
pub fn rejects_layout() -> ([Field; 5], WriteOptions) {
    let field = |name| Field::new(name, if name == "line" { Type::Integer } else { Type::Text });
    let options = WriteOptions { format: Format::Jsonl, ..WriteOptions::default() };
    (["file", "line", "reason", "raw", "node"].map(field), options)
}

/// The counts of a sink that has refused rows of the state with this token.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Tally {
    pub token: Token,
    pub rows: u64,
    pub refused: u64,
}

impl Tally {
    pub fn read(sink: &Destination, token: Token) -> Result<Option<Self>> {
        let tally: Option<Self> = sink.staging.location().join(TALLY).read_value()?;
        Ok(tally.filter(|tally| tally.token == token))
    }

    pub fn write(&self, sink: &Destination) -> Result<()> {
        let file = sink.staging.location().join(TALLY);
        if self.refused == 0 { file.remove() } else { file.replace(log::single_value(self)) }
    }
}

pub struct Refusals<'a> {
    delivery: &'a Delivery<'a>,
    sink: &'a Destination,
    /// The sink has this title in the topology.
    node: &'a str,
    part: Option<(Arc<dyn Staging>, Box<dyn BatchWriter>)>,
    pub count: u64,
}

impl<'a> Refusals<'a> {
    pub fn new(delivery: &'a Delivery, sink: &'a Destination, node: &'a str) -> Self {
        Self { delivery, sink, node, part: None, count: 0 }
    }

    /// The row's file is not known any more, so its `line` is its number among the commit's rows.
    pub fn add(&mut self, line: u64, reason: &str, raw: &[u8]) -> Result<()> {
        self.count += 1;
        if self.count == 1 || self.delivery.rejects.is_none() {
            tracing::warn!("{} has rejected a row: {reason}", self.sink.name);
        }
        let Some(rejects) = self.delivery.rejects else { return Ok(()) };
        let (_, writer) = match &mut self.part {
            Some(part) => part,
            none => {
                let (token, commit) = (self.delivery.manifest.token, self.delivery.manifest.commit);
                // The number sets the part apart from those of the workers, and of other sinks.
                let process =
                    (XxHash3_64::oneshot(self.sink.name.as_bytes()) as u32 | 1 << 31) as usize;
                let author =
                    Author { token, commit, attempt: random() as u32, process, processes: 1 };
                let ((fields, options), mode) = (&rejects_layout(), WriteMode::Append);
                let staging =
                    rejects.stage(&Output { author, fields, options, mode, is_owned: false })?;
                none.insert((staging.clone(), staging.writer(0)))
            }
        };
        let text = |text: &str| Column::Text([Some(text)].into_iter().collect());
        let (line, raw) = ([Some(line as i64)].into_iter().collect(), String::from_utf8_lossy(raw));
        let columns = vec![text(&self.sink.name), line, text(reason), text(&raw), text(self.node)];
        writer.write("", &Batch { rows: 1, columns, ..Batch::default() })
    }

    /// Makes the part durable. Call this before the end commits, so that no refused row goes unrecorded.
    pub fn publish(&mut self) -> Result<()> {
        let (Some((staging, mut writer)), Some(rejects)) =
            (self.part.take(), self.delivery.rejects)
        else {
            return Ok(());
        };
        writer.flush()?;
        staging.finish(false)?.into_iter().try_for_each(|file| {
            let publication = rejects.destination().publication(file.staged, file.action);
            rejects.publish(
                &publication,
                self.delivery.manifest.token,
                self.delivery.manifest.commit,
            )?;
            rejects.changed_folder(&publication.action).sync_folder()
        })
    }
}
