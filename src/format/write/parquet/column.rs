//! Encodes one column of a row group: it converts each value to the physical type, and keeps the
//! minimum and the maximum. Those follow the order that the format gives the logical type, so
//! unsigned integers and UUIDs compare as unsigned.

use super::pages::{Compressor, EncodedPages, PageEncoder};
use super::physical::Physical;
use super::statistics::{ByteRange, ColumnBound, widen};
use crate::data::{Column, Date, Decimal, Specials, StorageType, Text, parse_uuid};
use crate::format::parquet::unescape_bytes;
use crate::format::{Compression, WriteFault};

pub(super) struct ColumnEncoder {
    storage: StorageType,
    pages: PageEncoder,
    /// Only the range that suits the storage type is used.
    integers: Option<(i128, i128)>,
    floats: Option<(f64, f64)>,
    bytes: ByteRange,
    nans: u64,
}

pub(super) struct ColumnChunk {
    pub pages: EncodedPages,
    pub compression: Compression,
    pub bounds: Option<[ColumnBound; 2]>,
    pub nans: Option<u64>,
}

/// A UUID sorts as an unsigned number, which flipping this bit turns into a signed one.
const SIGN: i128 = i128::MIN;

impl ColumnEncoder {
    pub fn new(storage: StorageType) -> Self {
        let (pages, bytes) = (PageEncoder::new(Physical::of(storage)), ByteRange::default());
        Self { storage, pages, integers: None, floats: None, bytes, nans: 0 }
    }

    pub fn weight(&self) -> usize {
        self.pages.weight()
    }

    pub fn push(
        &mut self,
        column: &Column,
        rows: usize,
        compressor: &mut Compressor,
    ) -> Result<(), WriteFault> {
        match (self.storage, column) {
            (_, Column::Null) => self.pages.push((0..rows).map(|_| None), |(): ()| []),
            (StorageType::Text | StorageType::Json | StorageType::Null, _) => {
                self.push_bytes(&column.to_text(rows));
            }
            (StorageType::Binary, Column::Text(text)) => {
                // The recovered bytes are not UTF-8, so they must go only into pages.
                self.push_bytes(&text.rewrite(Specials::NONE, unescape_bytes));
            }
            (StorageType::Uuid, Column::Text(text)) => {
                let uuids = Vec::from_iter(text.iter().map(|cell| parse_uuid(cell?)));
                let ranks = uuids.iter().flatten().map(|&uuid| i128::from_be_bytes(uuid) ^ SIGN);
                widen(&mut self.integers, ranks);
                self.pages.push(uuids.into_iter(), |uuid| uuid);
            }
            (StorageType::Time { unit, .. }, Column::Text(text)) => {
                let counts = text.iter().map(|cell| unit.count_since_midnight(cell?));
                self.push_integers(Vec::from_iter(counts).iter().copied());
            }
            (StorageType::Timestamp { unit, .. }, Column::Text(text)) => {
                let counts = text.iter().map(|cell| unit.count_text(cell?));
                self.push_integers(Vec::from_iter(counts).iter().copied());
            }
            (StorageType::Timestamp { unit, .. }, Column::Timestamp(values)) => {
                self.push_integers(values.iter().map(|&time| unit.count(time?)));
            }
            (StorageType::Date, Column::Date(values)) => {
                self.push_integers(values.iter().map(|date| date.map(|Date(days)| days)));
            }
            (StorageType::Integer { .. }, Column::Integer(values)) => {
                self.push_integers(values.iter().copied());
            }
            (StorageType::Boolean, Column::Boolean(values)) => {
                self.push_integers(values.iter().copied());
            }
            (_, Column::Decimal(values)) if let Some((_, scale)) = self.storage.digits() => {
                let raise = values.uniform().and_then(|all| {
                    let places = scale.checked_sub(all.scale())?;
                    Some((all, *Decimal::SMALL_POWERS.get(usize::from(places))?))
                });
                if let Some((all, factor)) = raise {
                    let mantissas = all.mantissas().iter();
                    self.push_integers(
                        mantissas.map(|&it| Some(i128::from(it) * i128::from(factor))),
                    );
                } else {
                    let mantissas = values.iter().map(|&value| value?.mantissa_at(scale));
                    self.push_integers(Vec::from_iter(mantissas).iter().copied());
                }
            }
            (StorageType::Float { bits }, Column::Float(values)) => {
                self.nans += values.iter().flatten().filter(|it| it.is_nan()).count() as u64;
                widen(&mut self.floats, values.iter().flatten().copied().filter(|it| !it.is_nan()));
                match bits {
                    32 => self.pages.push(values.iter().copied(), |it| (it as f32).to_le_bytes()),
                    _ => self.pages.push(values.iter().copied(), f64::to_le_bytes),
                }
            }
            (storage, _) => return Err(WriteFault::Library(format!("a column is not {storage}"))),
        }
        self.pages.flush_if_full(compressor)
    }

    fn push_bytes(&mut self, text: &Text) {
        self.bytes.add(text);
        self.pages.push_text(text);
    }

    /// An unsigned value keeps its bits in the signed physical type.
    #[inline]
    fn push_integers<T: Copy + PartialOrd + Into<i128>>(
        &mut self,
        values: impl ExactSizeIterator<Item = Option<T>> + Clone,
    ) {
        let mut range = None;
        widen(&mut range, values.clone().flatten());
        widen(&mut self.integers, range.into_iter().flat_map(<[T; 2]>::from).map(T::into));
        match Physical::of(self.storage) {
            Physical::Boolean => self.pages.push(values, |it| [it.into() as u8]),
            Physical::Int32 => self.pages.push(values, |it| (it.into() as i32).to_le_bytes()),
            Physical::Int64 => self.pages.push(values, |it| (it.into() as i64).to_le_bytes()),
            _ => self.pages.push(values, |it| it.into().to_be_bytes()),
        }
    }

    pub fn take(&mut self, compressor: &mut Compressor) -> Result<ColumnChunk, WriteFault> {
        let (physical, nans) = (Physical::of(self.storage), std::mem::take(&mut self.nans));
        let integer = |value: i128| match physical {
            Physical::Boolean => ColumnBound::exact(&[value as u8]),
            Physical::Int32 => ColumnBound::exact(&(value as i32).to_le_bytes()),
            Physical::Int64 => ColumnBound::exact(&(value as i64).to_le_bytes()),
            _ if self.storage == StorageType::Uuid => {
                ColumnBound::exact(&(value ^ SIGN).to_be_bytes())
            }
            _ => ColumnBound::exact(&value.to_be_bytes()),
        };
        let float = |value: f64| match physical {
            Physical::Float => ColumnBound::exact(&(value as f32).to_le_bytes()),
            _ => ColumnBound::exact(&value.to_le_bytes()),
        };
        let integers = self.integers.take().map(|(min, max)| [min, max].map(integer));
        // DuckDB and Polars rank NaN above every number, and would skip it by a maximum without it.
        let floats = self.floats.take().filter(|_| nans == 0).map(|(min, max)| {
            // The format asks for a minimum of zero to be negative, and a maximum to be positive.
            [if min == 0.0 { -0.0 } else { min }, max + 0.0].map(float)
        });
        let bytes = self.bytes.take(self.storage != StorageType::Binary);
        Ok(ColumnChunk {
            pages: self.pages.take(compressor)?,
            compression: compressor.compression,
            bounds: integers.or(floats).or(bytes),
            nans: matches!(self.storage, StorageType::Float { .. }).then_some(nans),
        })
    }
}
