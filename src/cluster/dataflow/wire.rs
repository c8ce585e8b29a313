//! Serializes an envelope for another process. A head comes first, and for rows it is followed by
//! their positions and each column's packed cells.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::packet::{Envelope, EnvelopeBody};
use crate::data::codec::{self, Malformed};
use crate::data::{Batch, Block, Change, Column, Specials, Type};
use crate::ops::operator::{Message, Port};
use crate::ops::shared::cells;
use crate::ops::shared::keys::{Keyed, Keys};
use crate::plan::Plan;
use crate::stage::{StageId, decode_payload};

#[derive(Serialize, Deserialize)]
enum EnvelopeHeader {
    /// The last column is the key.
    Rows(Port, BatchShape),
    Plain(BatchShape),
    /// The payload follows. The flag says whether it counts against the sender's credit.
    Own(bool),
    Credit(usize),
    Built,
}

#[derive(Serialize, Deserialize)]
struct BatchShape {
    rows: usize,
    change: Change,
    position_words: usize,
    /// A column that is all null is `None`, and takes no room.
    columns: Vec<Option<(Type, Specials)>>,
}

/// Messages that share memory never leave their process.
pub fn pack(Envelope { stage, from, content, .. }: Envelope) -> Vec<u8> {
    let head = |head: EnvelopeHeader| codec::encode(&(stage, from, head));
    match content {
        EnvelopeBody::Message(Message::Rows(port, keyed, rows)) => {
            let mut batch = keyed.batch.clone();
            batch.columns.push(Column::Text(keyed.keys.text.clone()));
            pack_rows(&batch, rows, |shape| head(EnvelopeHeader::Rows(port, shape)))
        }
        EnvelopeBody::Message(Message::Plain(batch)) => {
            pack_rows(&batch, None, |shape| head(EnvelopeHeader::Plain(shape)))
        }
        EnvelopeBody::Message(Message::Own(payload)) => {
            let mut bytes = head(EnvelopeHeader::Own(payload.weight() > 0));
            payload.encode(&mut bytes);
            bytes
        }
        EnvelopeBody::Credit(weight) => head(EnvelopeHeader::Credit(weight)),
        EnvelopeBody::Built => head(EnvelopeHeader::Built),
        EnvelopeBody::Message(_) | EnvelopeBody::Closed(_) => {
            unreachable!("this stays among neighbours")
        }
    }
}

fn pack_rows(
    batch: &Batch,
    rows: Option<Vec<u32>>,
    head: impl FnOnce(BatchShape) -> Vec<u8>,
) -> Vec<u8> {
    let rows = rows.unwrap_or_else(|| (0..batch.rows as u32).collect());
    let form = |column: &Column| match column {
        Column::Text(text) => Some((Type::Text, text.lacks())),
        other => Some((other.ty()?, Specials::ALL)),
    };
    let (columns, position_words) =
        (batch.columns.iter().map(form).collect(), batch.positions.len());
    let mut bytes =
        head(BatchShape { rows: rows.len(), change: batch.change, position_words, columns });
    bytes.reserve(rows.len() * 12 * (batch.columns.len() + position_words));
    for words in &batch.positions {
        rows.iter().for_each(|&row| bytes.extend_from_slice(&words[row as usize].to_le_bytes()));
    }
    for column in &batch.columns {
        match column {
            Column::Null => {}
            Column::Text(text) => {
                let (block, spans) = (text.block().padded(), text.spans());
                rows.iter()
                    .for_each(|&row| cells::pack_text(&mut bytes, block, spans[row as usize]));
            }
            _ => rows.iter().for_each(|&row| cells::pack(&mut bytes, column, row as usize)),
        }
    }
    bytes
}

/// Returns the credit that a packed message of rows or partials costs. The size is rounded up, so
/// that both ends agree despite timely's padding.
pub fn weight(bytes: &[u8]) -> usize {
    bytes.len().next_multiple_of(8)
}

pub fn unpack(plan: &Plan, bytes: Vec<u8>) -> Result<Envelope, Malformed> {
    let mut rest = &bytes[..];
    let (stage, from, head): (StageId, usize, EnvelopeHeader) = codec::decode(&mut rest)?;
    let has_rows = matches!(
        head,
        EnvelopeHeader::Rows(..) | EnvelopeHeader::Plain(_) | EnvelopeHeader::Own(true)
    );
    let (weight, start) = (if has_rows { weight(&bytes) } else { 0 }, bytes.len() - rest.len());
    let content = match head {
        EnvelopeHeader::Rows(port, shape) => {
            let mut batch = unpack_rows(&Block::new(bytes), start, shape);
            let Some(Column::Text(keys)) = batch.columns.pop() else {
                unreachable!("keys are text")
            };
            let keyed = Keyed { batch, keys: Keys::from_text(keys) };
            EnvelopeBody::Message(Message::Rows(port, Arc::new(keyed), None))
        }
        EnvelopeHeader::Plain(shape) => {
            EnvelopeBody::Message(Message::Plain(unpack_rows(&Block::new(bytes), start, shape)))
        }
        EnvelopeHeader::Own(_) => {
            EnvelopeBody::Message(decode_payload(&plan.ops[stage.node()], rest)?)
        }
        EnvelopeHeader::Credit(weight) => EnvelopeBody::Credit(weight),
        EnvelopeHeader::Built => EnvelopeBody::Built,
    };
    Ok(Envelope { stage, from, weight, content })
}

fn unpack_rows(block: &Block, mut at: usize, shape: BatchShape) -> Batch {
    let (BatchShape { rows, change, position_words, columns }, bytes) = (shape, block.padded());
    let mut positions = Vec::new();
    for _ in 0..position_words {
        let words = bytes[at..][..8 * rows].as_chunks().0;
        positions.push(Arc::new(words.iter().map(|&word| u64::from_le_bytes(word)).collect()));
        at += 8 * rows;
    }
    let mut next_cell = |_| {
        let span;
        (span, at) = cells::read(bytes, at);
        span
    };
    let column = |form: Option<(Type, Specials)>| match form {
        Some((ty, lacks)) => {
            cells::unpack(block, (0..rows).map(&mut next_cell).collect(), ty, lacks)
        }
        None => Column::Null,
    };
    Batch { rows, columns: columns.into_iter().map(column).collect(), positions, raw: None, change }
}
