//! Encodes and decodes stored values. No other module uses bincode, so that the library can be
//! replaced in one place. The encoding is positional: it has no field names, so old bytes cannot be
//! read as a struct whose fields have changed.

use bincode::config::{Configuration, LittleEndian, Varint, standard};
use bincode::error::EncodeError;
use serde::{Serialize, de::DeserializeOwned};

/// bincode allocates whatever a length prefix asks for unless it is given a limit.
const DECODE_LIMIT: usize = 1 << 34;

const CONFIG: Configuration<LittleEndian, Varint, bincode::config::Limit<DECODE_LIMIT>> =
    standard().with_limit::<DECODE_LIMIT>();

/// Stored bytes that do not hold what they should.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub String);

/// Appends `value` to `out`.
pub fn encode_into<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) {
    try_encode_into(value, out)
        .expect("stored types have known lengths, and writing to memory cannot fail");
}

/// A library user's own type may refuse to be serialized, so this form returns an error.
#[inline]
pub fn try_encode_into<T: Serialize + ?Sized>(
    value: &T,
    out: &mut Vec<u8>,
) -> Result<(), Malformed> {
    bincode::serde::encode_into_writer(value, Appender(out), CONFIG).map_err(malformed)
}

/// Unlike an `io::Write`, this writer lets the compiler see that no write fails.
struct Appender<'a>(&'a mut Vec<u8>);

impl bincode::enc::write::Writer for Appender<'_> {
    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) -> Result<(), EncodeError> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

#[cold]
fn malformed(error: impl ToString) -> Malformed {
    Malformed(error.to_string())
}

pub fn encode<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    let mut out = Vec::new();
    encode_into(value, &mut out);
    out
}

/// Reads one value from the front of `bytes` and advances past it. Verify a checksum first.
#[inline]
pub fn decode<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T, Malformed> {
    let (value, used) = bincode::serde::decode_from_slice(bytes, CONFIG).map_err(malformed)?;
    *bytes = &bytes[used..];
    Ok(value)
}
