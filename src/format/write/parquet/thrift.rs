//! Writes Thrift's compact protocol, as far as a Parquet footer needs it. It has no negative
//! integers, no maps, and only the short form of a field's header.

const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
pub(super) const I32: u8 = 5;
const I64: u8 = 6;
pub(super) const BINARY: u8 = 8;
const LIST: u8 = 9;
pub(super) const STRUCT: u8 = 12;

/// Writes the fields of one struct, in rising order of id and less than 16 apart.
pub(super) struct Fields<'a> {
    out: &'a mut Vec<u8>,
    last_id: u8,
}

pub(super) fn write_struct(out: &mut Vec<u8>, fill: impl FnOnce(&mut Fields)) {
    fill(&mut Fields { out, last_id: 0 });
    out.push(0);
}

pub(super) fn write_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// No integer in a footer is negative, so zigzag encoding only doubles it.
pub(super) fn write_integer(value: u64, out: &mut Vec<u8>) {
    write_varint(value << 1, out);
}

pub(super) fn write_binary(bytes: &[u8], out: &mut Vec<u8>) {
    write_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

impl Fields<'_> {
    fn begin(&mut self, id: u8, kind: u8) -> &mut Vec<u8> {
        debug_assert!((1..16).contains(&(id - self.last_id)));
        self.out.push((id - self.last_id) << 4 | kind);
        self.last_id = id;
        self.out
    }

    pub fn flag(&mut self, id: u8, value: bool) {
        self.begin(id, if value { TRUE } else { FALSE });
    }

    pub fn byte(&mut self, id: u8, value: u8) {
        self.begin(id, BYTE).push(value);
    }

    pub fn int32(&mut self, id: u8, value: u8) {
        self.count(id, value.into());
    }

    /// Writes a 32-bit field whose value may be over 255.
    pub fn count(&mut self, id: u8, value: usize) {
        write_integer(value as u64, self.begin(id, I32));
    }

    pub fn int64(&mut self, id: u8, value: u64) {
        write_integer(value, self.begin(id, I64));
    }

    pub fn binary(&mut self, id: u8, bytes: &[u8]) {
        write_binary(bytes, self.begin(id, BINARY));
    }

    pub fn nested(&mut self, id: u8, fill: impl FnOnce(&mut Fields)) {
        write_struct(self.begin(id, STRUCT), fill);
    }

    /// The caller appends `len` elements of this kind to the result.
    pub fn list(&mut self, id: u8, kind: u8, len: usize) -> &mut Vec<u8> {
        let out = self.begin(id, LIST);
        out.push((len.min(15) as u8) << 4 | kind);
        if len >= 15 {
            write_varint(len as u64, out);
        }
        out
    }
}
