//! Functions of text. Lengths and places count characters, from 1.

use std::sync::Arc;

use md5::Md5;
use sha2::{Digest, Sha256};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::define::{Bound, Function, MANY};
use crate::data::Type;
use crate::ops::expr::kernel::{
    InheritedStyle, Problem, Row, TextWriter, rowwise, slicing, writing,
};
use crate::ops::expr::{Expr, ExprError, Origin};

pub const ALL: &[Function] = &[
    Function(&["||"], 2..=2, |name, args| concat(name, typed(args, None)?)),
    Function(&["concat"], 1..=MANY, |_, args| {
        let or_empty = |part: Expr| match part.as_text() {
            Some(_) => part,
            None => Expr::coalesce(vec![part, Expr::text("")]),
        };
        concat("||", typed(args, None)?.into_iter().map(or_empty).collect())
    }),
    Function(&["concat_ws"], 2..=MANY, concat_ws),
    Function(&["lower", "lcase"], 1..=1, |name, args| {
        Ok(editing(name, typed(args, None)?, |row, out| out.write(row.text(0).to_lowercase())))
    }),
    Function(&["upper", "ucase"], 1..=1, |name, args| {
        Ok(editing(name, typed(args, None)?, |row, out| out.write(row.text(0).to_uppercase())))
    }),
    Function(&["nfc_normalize"], 1..=1, |name, args| {
        Ok(editing(name, typed(args, None)?, |row, out| match row.text(0) {
            text if text.is_ascii() => out.write(text),
            text => out.write(text.nfc().collect::<String>()),
        }))
    }),
    Function(&["trim"], 1..=2, trim),
    Function(&["ltrim"], 1..=2, trim),
    Function(&["rtrim"], 1..=2, trim),
    Function(&["lpad"], 3..=3, |name, args| {
        Ok(editing(name, typed(args, [1])?, |row, out| pad(row, true, out)))
    }),
    Function(&["rpad"], 3..=3, |name, args| {
        Ok(editing(name, typed(args, [1])?, |row, out| pad(row, false, out)))
    }),
    Function(&["length", "len", "char_length", "character_length"], 1..=1, |name, args| {
        Ok(rowwise(name, typed(args, None)?, |row| length(row.text(0))))
    }),
    Function(&["substr", "substring"], 2..=3, |name, args| {
        Ok(slicing(name, typed(args, [1, 2])?, substr))
    }),
    Function(&["left"], 2..=2, |name, args| {
        Ok(slicing(name, typed(args, [1])?, |text, row| match row.integer(1).unwrap_or(0) {
            count @ 0.. => between(text, 0, count),
            count => between(text, 0, length(text) + count),
        }))
    }),
    Function(&["right"], 2..=2, |name, args| {
        Ok(slicing(name, typed(args, [1])?, |text, row| match row.integer(1).unwrap_or(0) {
            count @ 0.. => between(text, length(text) - count, i64::MAX),
            count => between(text, count.saturating_neg(), i64::MAX),
        }))
    }),
    Function(&["split_part"], 3..=3, |name, args| Ok(slicing(name, typed(args, [2])?, split_part))),
    Function(&["replace"], 3..=3, |name, args| {
        let args = typed(args, None)?;
        let keeps = keeps_mark(has(&args[1], [',']) || has(&args[2], MARKS));
        Ok(writing(name, args, keeps, replace))
    }),
    Function(&["starts_with", "prefix"], 2..=2, |name, args| {
        Ok(rowwise(name, typed(args, None)?, |row| row.bytes(0).starts_with(row.bytes(1))))
    }),
    Function(&["ends_with", "suffix"], 2..=2, |name, args| {
        Ok(rowwise(name, typed(args, None)?, |row| row.bytes(0).ends_with(row.bytes(1))))
    }),
    Function(&["contains"], 2..=2, |name, args| {
        Ok(rowwise(name, typed(args, None)?, |row| row.text(0).contains(row.text(1))))
    }),
    Function(&["strpos", "instr"], 2..=2, |name, args| {
        Ok(rowwise(name, typed(args, None)?, |row| {
            row.text(0).split_once(row.text(1)).map_or(0, |(before, _)| length(before) + 1)
        }))
    }),
    Function(&["strlen"], 1..=1, |name, args| {
        Ok(rowwise(name, typed(args, None)?, |row| row.bytes(0).len() as i64))
    }),
    Function(&["ascii"], 1..=1, |name, args| {
        let first = |row: Row<'_>| row.text(0).chars().next().map_or(0, |it| i64::from(it as u32));
        Ok(rowwise(name, typed(args, None)?, first))
    }),
    Function(&["chr"], 1..=1, |name, args| {
        Ok(writing(name, typed(args, [0])?, InheritedStyle::Nothing, |row, out| {
            let letter = row.integer(0).and_then(|code| char::from_u32(code.try_into().ok()?));
            out.write(letter.ok_or("there is no such character")?.encode_utf8(&mut [0; 4]))
        }))
    }),
    Function(&["reverse"], 1..=1, |name, args| {
        Ok(writing(name, typed(args, None)?, InheritedStyle::Nothing, |row, out| {
            out.write(row.text(0).chars().rev().collect::<String>())
        }))
    }),
    Function(&["repeat"], 2..=2, |name, args| {
        Ok(writing(name, typed(args, [1])?, InheritedStyle::Nothing, |row, out| {
            let (text, times) = (row.text(0), row.integer(1).unwrap_or(0).max(0) as usize);
            out.check_room(text.len().saturating_mul(times))?;
            out.write(text.repeat(times))
        }))
    }),
    Function(&["translate"], 3..=3, |name, args| {
        Ok(editing(name, typed(args, None)?, |row, out| {
            let translated = |letter| match row.text(1).chars().position(|it| it == letter) {
                Some(place) => row.text(2).chars().nth(place),
                None => Some(letter),
            };
            out.write(row.text(0).chars().filter_map(translated).collect::<String>())
        }))
    }),
    Function(&["strip_accents"], 1..=1, |name, args| {
        Ok(editing(name, typed(args, None)?, |row, out| {
            let bare = row.text(0).nfd().filter(|letter| !is_combining_mark(*letter));
            out.write(bare.nfc().collect::<String>())
        }))
    }),
    Function(&["md5"], 1..=1, digest::<Md5>),
    Function(&["sha256"], 1..=1, digest::<Sha256>),
];

fn digest<D: Digest>(name: &str, args: Vec<Expr>) -> Bound {
    Ok(writing(name, typed(args, None)?, InheritedStyle::Nothing, |row, out| {
        let hex = |digit: u8| b"0123456789abcdef"[usize::from(digit)];
        let digest = D::digest(row.bytes(0));
        digest.iter().try_for_each(|byte| out.write([hex(byte >> 4), hex(byte & 15)]))
    }))
}

/// Makes the arguments at `integers` integers, and the others text.
pub fn typed(
    args: Vec<Expr>,
    integers: impl IntoIterator<Item = usize>,
) -> Result<Vec<Expr>, ExprError> {
    let integers: Vec<_> = integers.into_iter().collect();
    let convert = |(index, arg): (usize, Expr)| {
        if integers.contains(&index) {
            arg.implied(Type::Integer)
        } else {
            arg.converted(Type::Text)
        }
    };
    args.into_iter().enumerate().map(convert).collect()
}

pub const MARKS: [char; 2] = ['.', ','];

/// Whether `arg` is a literal with one of `marks`.
pub fn has<const N: usize>(arg: &Expr, marks: [char; N]) -> bool {
    arg.as_text().is_some_and(|text| text.contains(marks))
}

/// An expression such as `replace(amount, ',', '.')` rewrites the decimal mark itself, so the
/// source's mark no longer applies to its result.
pub fn keeps_mark(is_rewritten: bool) -> InheritedStyle {
    if is_rewritten { InheritedStyle::Nothing } else { InheritedStyle::DecimalMark }
}

/// Builds a function that edits its arguments' text, and so usually keeps their decimal mark.
fn editing(
    name: &str,
    args: Vec<Expr>,
    write: impl Fn(Row<'_>, &mut TextWriter) -> Result<(), Problem> + Send + Sync + 'static,
) -> Expr {
    let keeps = keeps_mark(args.iter().any(|arg| has(arg, MARKS)));
    writing(name, args, keeps, write)
}

fn concat(name: &str, parts: Vec<Expr>) -> Bound {
    let count = parts.len();
    Ok(editing(name, parts, move |row, out| {
        (0..count).try_for_each(|part| out.write(row.bytes(part)))
    }))
}

/// Every part that is not null gets the separator before it, and the first of those is cut off.
fn concat_ws(_: &str, args: Vec<Expr>) -> Bound {
    let args = typed(args, None)?;
    let led = |part: &Expr| {
        let led = concat("||", vec![args[0].clone(), part.clone()])?;
        Ok(Expr::coalesce(vec![led, Expr::text("")]))
    };
    let joined = concat("||", args[1..].iter().map(led).collect::<Result<_, ExprError>>()?)?;
    Ok(slicing("concat_ws", vec![joined, args[0].clone()], |text, row| {
        text.strip_prefix(row.text(1)).unwrap_or(text)
    }))
}

fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// Returns the characters in `start..end`, counted from 0 and clamped to the text.
#[inline(always)]
fn between(text: &str, start: i64, end: i64) -> &str {
    let head = &text[..offset(text, end)];
    &head[offset(head, start)..]
}

/// Returns the byte offset at which the first `count` characters end.
#[inline(always)]
fn offset(text: &str, count: i64) -> usize {
    let (bytes, count) = (text.as_bytes(), count.max(0) as usize);
    let is_ascii = match bytes.first_chunk() {
        _ if count >= bytes.len() => return bytes.len(),
        Some(word) if count <= 8 => u64::from_le_bytes(*word) & 0x8080_8080_8080_8080 == 0,
        _ => bytes[..count].is_ascii(),
    };
    if is_ascii { count } else { offset_by_chars(text, count) }
}

fn offset_by_chars(text: &str, count: usize) -> usize {
    text.char_indices().nth(count).map_or(text.len(), |(offset, _)| offset)
}

/// A negative start counts from the end, and a negative length reaches backward.
#[inline]
fn substr<'a>(text: &'a str, row: Row<'_>) -> &'a str {
    let start = match row.integer(1).unwrap_or(1) {
        start @ 0.. => start - 1,
        start => length(text) + start,
    };
    let end = row.integer(2).map_or(i64::MAX, |count| start.saturating_add(count));
    between(text, start.min(end), start.max(end))
}

fn split_part<'a>(text: &'a str, row: Row<'_>) -> &'a str {
    let (separator, place) = (row.text(1), row.integer(2).unwrap_or(0));
    let index = if place < 0 && separator.is_empty() {
        length(text) + place
    } else if place < 0 {
        text.split(separator).count() as i64 + place
    } else {
        place - 1
    };
    match usize::try_from(index) {
        Ok(_) if separator.is_empty() => between(text, index, index + 1),
        Ok(index) => text.split(separator).nth(index).unwrap_or_default(),
        Err(_) => "",
    }
}

fn trim(name: &'static str, args: Vec<Expr>) -> Bound {
    let (left, right, has_set) = (name != "rtrim", name != "ltrim", args.len() == 2);
    // A trimmed cell may still be a number, a date or a word, so it stays untyped.
    let (label, origin) = (args[0].label.clone(), args[0].origin().map(Origin::part));
    let mut trimmed = slicing(name, typed(args, None)?, move |text, row| {
        let set = has_set.then(|| row.text(1));
        let goes = |letter: char| set.map_or(letter.is_whitespace(), |set| set.contains(letter));
        let text = if left { text.trim_start_matches(goes) } else { text };
        if right { text.trim_end_matches(goes) } else { text }
    });
    (trimmed.label, trimmed.origin) = (label, origin.map(Arc::new));
    Ok(trimmed)
}

fn pad(row: Row<'_>, on_left: bool, out: &mut TextWriter) -> Result<(), Problem> {
    let width = row.integer(1).unwrap_or(0).max(0);
    let (text, filler) = (between(row.text(0), 0, width), row.text(2));
    let missing = (width - length(text)) as usize;
    if missing > 0 && filler.is_empty() {
        return Err("there is nothing to pad with");
    }
    out.check_room(missing)?;
    out.write(if on_left { "" } else { text })?;
    for letter in filler.chars().cycle().take(missing) {
        out.write(letter.encode_utf8(&mut [0; 4]))?;
    }
    out.write(if on_left { text } else { "" })
}

fn replace(row: Row<'_>, out: &mut TextWriter) -> Result<(), Problem> {
    let (text, old, new) = (row.text(0), row.text(1), row.text(2));
    if old.is_empty() {
        return out.write(text);
    }
    let mut kept = text.split(old);
    out.write(kept.next().unwrap_or_default())?;
    kept.try_for_each(|part| out.write(new).and_then(|()| out.write(part)))
}
