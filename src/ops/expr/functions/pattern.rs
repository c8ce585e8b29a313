//! `LIKE`, `ILIKE` and regular expressions. A constant pattern is compiled once, when it is bound.

use std::cell::RefCell;

use memchr::memmem::Finder;
use regex::{CaptureLocations, Regex, RegexBuilder};
use thread_local::ThreadLocal;

use super::define::{Bound, Function, literal};
use super::text::{MARKS, has, keeps_mark, typed};
use crate::data::{Scalar, Type};
use crate::ops::expr::kernel::{rowwise, slicing, writing};
use crate::ops::expr::{Expr, ExprError};

pub const ALL: &[Function] = &[
    Function(&["like"], 2..=3, like),
    Function(&["ilike"], 2..=3, like),
    Function(&["regexp_matches", "~"], 2..=3, |name, args| {
        let regex = PerThread::of(compile(&args[1], args.get(2), "")?);
        Ok(rowwise(name, typed(args, None)?, move |row| regex.own().0.is_match(row.text(0))))
    }),
    Function(&["regexp_full_match"], 2..=3, |name, mut args| {
        let whole = format!("^(?:{})$", compile(&args[1], args.get(2), "")?.as_str());
        let flags = options(args.get(2))?.replace('l', "");
        let regex = PerThread::of(compile(&Expr::text(&whole), Some(&Expr::text(&flags)), "")?);
        args = typed(args, None)?;
        Ok(rowwise(name, args, move |row| regex.own().0.is_match(row.text(0))))
    }),
    Function(&["regexp_extract"], 2..=4, extract),
    Function(&["regexp_replace"], 3..=4, replace),
];

/// A segment is the part of a pattern between two `%`, split at each `_`.
struct Segment {
    runs: Vec<String>,
    /// The finder searches for the first run, and is too costly to make for each cell.
    finder: Finder<'static>,
}

impl Segment {
    fn new(runs: Vec<String>) -> Self {
        Self { finder: Finder::new(&runs[0]).into_owned(), runs }
    }

    /// Returns the text after this segment, if `text` starts with it.
    fn strip_prefix<'a>(&self, text: &'a str) -> Option<&'a str> {
        self.runs[1..].iter().try_fold(after(text, &self.runs[0])?, |rest, run| {
            after(rest.strip_prefix(|_| true)?, run)
        })
    }

    fn is_suffix(&self, text: &str) -> bool {
        let strip = |rest, run: &String| before(rest, run)?.strip_suffix(|_| true);
        self.runs[1..]
            .iter()
            .rev()
            .try_fold(text, strip)
            .is_some_and(|rest| before(rest, &self.runs[0]).is_some())
    }

    /// Returns the text after the first match.
    fn skip_past<'a>(&self, mut text: &'a str) -> Option<&'a str> {
        loop {
            text = text.get(self.finder.find(text.as_bytes())?..)?;
            if let Some(rest) = self.strip_prefix(text) {
                return Some(rest);
            }
            text = text.strip_prefix(|_| true)?;
        }
    }
}

// Runs are often empty, and glibc's memcmp takes a slow path on an empty string's dangling address.
fn after<'a>(text: &'a str, run: &str) -> Option<&'a str> {
    if run.is_empty() { Some(text) } else { text.strip_prefix(run) }
}

fn before<'a>(text: &'a str, run: &str) -> Option<&'a str> {
    if run.is_empty() { Some(text) } else { text.strip_suffix(run) }
}

struct Like {
    segments: Vec<Segment>,
    ignores_case: bool,
}

impl Like {
    fn new(pattern: &str, escape: Option<char>, ignores_case: bool) -> Self {
        let (mut segments, mut runs, mut run) = (Vec::new(), Vec::new(), String::new());
        let mut letters = pattern.chars();
        while let Some(letter) = letters.next() {
            let is_escape = Some(letter) == escape;
            if is_escape || !matches!(letter, '%' | '_') {
                let letter = if is_escape { letters.next().unwrap_or(letter) } else { letter };
                run.push(if ignores_case { fold_case(letter) } else { letter });
                continue;
            }
            runs.push(std::mem::take(&mut run));
            if letter == '%' {
                segments.push(Segment::new(std::mem::take(&mut runs)));
            }
        }
        runs.push(run);
        segments.push(Segment::new(runs));
        Self { segments, ignores_case }
    }

    fn matches(&self, text: &str) -> bool {
        let folded = self.ignores_case.then(|| text.chars().map(fold_case).collect::<String>());
        let rest = self.segments[0].strip_prefix(folded.as_deref().unwrap_or(text));
        let Some((last, middle)) = self.segments[1..].split_last() else {
            return rest.is_some_and(str::is_empty);
        };
        rest.and_then(|rest| middle.iter().try_fold(rest, |rest, segment| segment.skip_past(rest)))
            .is_some_and(|rest| last.is_suffix(rest))
    }
}

/// Each letter folds to exactly one, so that `_` still matches it.
fn fold_case(letter: char) -> char {
    letter.to_lowercase().next().unwrap_or(letter)
}

fn like(name: &'static str, args: Vec<Expr>) -> Bound {
    let escape = args.get(2).map_or(Ok(""), |escape| literal(escape, "ESCAPE"))?;
    if escape.chars().count() > 1 {
        return Err(ExprError::new("ESCAPE takes one character"));
    }
    let escape = escape.chars().next();
    let compile = move |pattern: &str| Like::new(pattern, escape, name == "ilike");
    let args = typed(args, None)?;
    Ok(match args[1].as_text().map(compile) {
        Some(pattern) => rowwise(name, args, move |row| pattern.matches(row.text(0))),
        None => rowwise(name, args, move |row| compile(row.text(1)).matches(row.text(0))),
    })
}

fn options(arg: Option<&Expr>) -> Result<&str, ExprError> {
    arg.map_or(Ok(""), |options| literal(options, "the options"))
}

fn compile(pattern: &Expr, given: Option<&Expr>, also_known: &str) -> Result<Regex, ExprError> {
    let (pattern, options) = (literal(pattern, "a regular expression")?, options(given)?);
    if let Some(unknown) =
        options.chars().find(|&one| !"cils".contains(one) && !also_known.contains(one))
    {
        return Err(ExprError::new(format!("unknown option `{unknown}`"))
            .with_help("the options are i (ignore case), s (`.` matches a line end), l (literal) and, to replace every match, g"));
    }
    let pattern = if options.contains('l') { regex::escape(pattern) } else { pattern.to_owned() };
    let mut builder = RegexBuilder::new(&pattern);
    builder.case_insensitive(options.contains('i')).dot_matches_new_line(options.contains('s'));
    builder.build().map_err(|error| ExprError::new(error.to_string()))
}

/// Threads that share one regular expression contend for its scratch space at every search.
struct PerThread(Regex, ThreadLocal<(Regex, RefCell<CaptureLocations>)>);

impl PerThread {
    fn of(regex: Regex) -> Self {
        Self(regex, ThreadLocal::new())
    }

    #[inline]
    fn own(&self) -> &(Regex, RefCell<CaptureLocations>) {
        self.1.get_or(|| (self.0.clone(), self.0.capture_locations().into()))
    }
}

fn check_group(regex: &Regex, group: usize) -> Result<usize, ExprError> {
    let known = Some(group).filter(|group| *group < regex.captures_len());
    known.ok_or_else(|| ExprError::new(format!("the regular expression has no group {group}")))
}

/// Yields the empty string if nothing matches.
fn extract(name: &str, args: Vec<Expr>) -> Bound {
    let regex = compile(&args[1], args.get(3), "")?;
    let number = |group: &Expr| usize::try_from(i64::values(group.as_constant()?)?[0]?).ok();
    let group = args.get(2).map_or(Some(0), number);
    let group = check_group(
        &regex,
        group.ok_or_else(|| ExprError::new("the group must be a plain number"))?,
    )?;
    let regex = PerThread::of(regex);
    Ok(slicing(name, typed(args, [2])?, move |text, _| {
        let (regex, groups) = regex.own();
        let groups = &mut groups.borrow_mut();
        let found = match group {
            0 => regex.find(text).map(|found| (found.start(), found.end())),
            _ => regex.captures_read(groups, text).and_then(|_| groups.get(group)),
        };
        found.map_or("", |(start, end)| &text[start..end])
    }))
}

/// Splits a replacement into its text and groups: `\1` is a group, and `\\` a backslash.
fn replacement_parts(mut rest: &str) -> impl Iterator<Item = (&str, Option<usize>)> {
    std::iter::from_fn(move || {
        let part = match rest.as_bytes() {
            [] => return None,
            [b'\\', digit @ b'0'..=b'9', ..] => ("", Some(usize::from(digit - b'0')), 2),
            [b'\\', b'\\', ..] => ("\\", None, 2),
            [b'\\', ..] => ("\\", None, 1),
            _ => {
                let end = rest.find('\\').unwrap_or(rest.len());
                (&rest[..end], None, end)
            }
        };
        rest = &rest[part.2..];
        Some((part.0, part.1))
    })
}

fn replace(name: &str, args: Vec<Expr>) -> Bound {
    let regex = compile(&args[1], args.get(3), "g")?;
    let most = if options(args.get(3))?.contains('g') { usize::MAX } else { 1 };
    let replacement = args[2].clone().converted(Type::Text)?;
    for group in
        replacement_parts(replacement.as_text().unwrap_or_default()).filter_map(|part| part.1)
    {
        check_group(&regex, group)?;
    }
    let keeps = keeps_mark(regex.is_match(",") || has(&replacement, MARKS));
    let regex = PerThread::of(regex);
    Ok(writing(name, typed(args, None)?, keeps, move |row, out| {
        let (text, mut done) = (row.text(0), 0);
        for groups in regex.own().0.captures_iter(text).take(most) {
            out.write(&text[done..groups.get_match().start()])?;
            for (plain, group) in replacement_parts(row.text(2)) {
                out.write(
                    group.and_then(|group| groups.get(group)).map_or(plain, |found| found.as_str()),
                )?;
            }
            done = groups.get_match().end();
        }
        out.write(&text[done..])
    }))
}
