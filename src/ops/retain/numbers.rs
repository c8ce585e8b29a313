//! Packs a list of integers as their least value and their distances from it, each in as few bytes
//! as the largest needs. A list of equal values thus takes no room for its items.

use crate::data::codec::{self, Malformed};
use crate::ops::shared::cells::array;

#[inline(always)]
pub fn pack(out: &mut Vec<u8>, values: impl ExactSizeIterator<Item = i64> + Clone) {
    let bounds = |(least, most): (i64, i64), value: i64| (least.min(value), most.max(value));
    let (least, most) = values.clone().fold((i64::MAX, i64::MIN), bounds);
    let width = (u64::BITS - most.abs_diff(least).leading_zeros()).div_ceil(8) as usize;
    codec::encode_into(&(least, width), out);
    let distances = values.map(|value| value.wrapping_sub(least));
    match width {
        0 => {}
        1 => out.extend(distances.map(|distance| distance as u8)),
        _ => {
            let (mut at, end) = (out.len(), out.len() + distances.len() * width);
            out.resize(end + 8, 0);
            for distance in distances {
                out[at..at + 8].copy_from_slice(&distance.to_le_bytes());
                at += width;
            }
            out.truncate(end);
        }
    }
}

/// Reads `count` values, and advances past them. Eight spare bytes must follow the list, as they do
/// in a [`Block`](crate::data::Block).
#[inline(always)]
pub fn unpack<'a>(
    bytes: &mut &'a [u8],
    count: usize,
) -> Result<impl ExactSizeIterator<Item = i64> + use<'a>, Malformed> {
    let (least, width): (i64, usize) = codec::decode(bytes)?;
    let packed = *bytes;
    if width > 8 || packed.len() < count.saturating_mul(width).saturating_add(8) {
        return Err(Malformed("a list of numbers is cut short".into()));
    }
    *bytes = &packed[count * width..];
    let mask = ((1u128 << (8 * width)) - 1) as i64;
    let distance = move |index: usize| i64::from_le_bytes(array(packed, index * width)) & mask;
    Ok((0..count).map(move |index| least.wrapping_add(distance(index))))
}
