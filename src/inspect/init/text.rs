//! Writes the suggested topology, with the reason for each choice as a comment. Names from the
//! files are quoted or escaped, so they cannot change the TOML.

use std::path::Path;

use super::keys::JoinCandidate;
use super::sources::{SuggestedSource, free_name};
use crate::ops::shared::near_miss::Difference;
use crate::plan::topology::values::escape_path;
use crate::plan::topology::write::{identifier, key_settings, quoted, setting};
use crate::protocol::pattern::{Pattern, Reach};

const COLUMNS_SHOWN: usize = 12;

#[derive(Default)]
struct Text(Vec<String>);

impl Text {
    /// Names may hold anything, and a line end in one must not end the comment.
    fn comment(&mut self, text: &str) {
        self.0.push(format!("# {}", text.replace(char::is_control, " ")).trim_end().into());
    }

    fn line(&mut self, line: impl Into<String>) {
        self.0.push(line.into());
    }

    fn paths(&mut self, name: &str, paths: impl Iterator<Item = impl AsRef<str>>) {
        let paths: Vec<String> = paths.map(|path| escape_path(path.as_ref())).collect();
        self.0.extend((!paths.is_empty()).then(|| setting(name, &paths)));
    }
}

pub fn write(sources: &[SuggestedSource], links: &[JoinCandidate]) -> String {
    let reads = |source: &SuggestedSource, folder: &str| {
        let part = Path::new(folder).join("result/part-0.csv");
        let places = [std::path::absolute(&part).unwrap_or_default(), part];
        let patterns = source.paths.iter().map(|path| Pattern::new(path));
        patterns.into_iter().any(|it| places.iter().any(|part| it.reach(part) == Reach::Inside))
    };
    let is_free = |folder: &&str| !sources.iter().any(|source| reads(source, folder));
    let out = ["out", "results"].into_iter().find(is_free).unwrap_or("results");

    let mut text = Text::default();
    text.comment("Suggested by `joinflow init`. Paths are relative to this file. Saved as T.toml:");
    text.comment("");
    text.comment("    joinflow watch T.toml      keeps joining the files that arrive");
    text.comment("    joinflow run T.toml        joins what is there, once");
    text.comment("    joinflow pending T.toml    shows what waits for a partner");
    for source in sources {
        write_source(&mut text, source, reads(source, out).then_some(out));
    }
    let mut joins: Vec<String> = Vec::new();
    // The sources whose columns may be null in a joined row, and then find no partner either.
    let mut nullable: Vec<usize> = Vec::new();
    for link in links {
        let keeps_unmatched = link.blank > 0.0 || nullable.contains(&link.sources[0]);
        nullable.extend(keeps_unmatched.then_some(link.sources[1]));
        let wanted = match links {
            [_] => "joined".into(),
            _ => format!("with_{}", sources[link.sources[1]].name),
        };
        let name = free_name(&wanted, |name| {
            sources.iter().map(|it| &it.name).chain(&joins).any(|taken| taken == name)
        });
        write_join(&mut text, &name, joins.last(), link, sources);
        write_kind(&mut text, link, keeps_unmatched);
        joins.push(name);
    }
    if let Some(last) = joins.last() {
        let note = "A folder gets part files that appear whole. A name such as \"joined.csv\" makes one file.";
        write_sink(&mut text, last, out, note);
    }
    let is_joined = |index: usize| links.iter().any(|link| link.sources.contains(&index));
    for (_, source) in sources.iter().enumerate().filter(|(index, _)| !is_joined(*index)) {
        let note = format!(
            "No key was found that joins {} with another source, so it is only copied.",
            source.name
        );
        write_sink(&mut text, &source.name, out, &note);
    }
    text.0.join("\n") + "\n"
}

fn write_source(text: &mut Text, source: &SuggestedSource, own_output: Option<&str>) {
    let SuggestedSource { name, files, columns, options, .. } = source;
    text.line("");
    let more = columns.len().saturating_sub(COLUMNS_SHOWN);
    let shown = columns[..columns.len() - more].join(", ");
    let more = if more > 0 { format!(" and {more} more") } else { String::new() };
    text.comment(&match files {
        0 => "No file yet.".into(),
        1 => format!("1 file, with {shown}{more}"),
        _ => format!("{files} files, with {shown}{more}"),
    });
    text.line(format!("[source.{name}]"));
    text.paths("path", source.paths.iter());
    for (file, reason) in &source.left_out {
        text.comment(&format!("{} is left out: {reason}", file.display()));
    }
    let left_out = source.left_out.iter().map(|(file, _)| file.to_string_lossy());
    text.paths("exclude", left_out.chain(own_output.map(Into::into)));
    if let Some(encoding) = options.encoding {
        text.comment("Not every file is UTF-8, so this is a guess. Check the accented letters.");
        text.line(format!("encoding = {}", quoted(encoding.name())));
    }
    if let Some(delimiter) = &options.delimiter {
        text.line(format!("delimiter = {}", quoted(delimiter)));
    }
    if let Some(Some(quote)) = options.quote {
        text.line(format!("quote = {}", quoted(&char::from(quote).to_string())));
    }
    if !options.sheets.is_empty() {
        text.comment("These sheets have the same table. Leave out any that only repeats another.");
        text.line(setting("sheet", &options.sheets));
    }
    if let Some(skip) = options.skip {
        text.line(format!("skip = {skip}"));
    }
    if !options.header {
        text.comment(
            "The first line looks like a row, not a header. Give the columns better names.",
        );
        text.line("header = false");
        text.line(setting("columns", columns));
        if !source.partitions.is_empty() {
            text.comment("These come from the names of the folders.");
            text.line(setting("optional", &source.partitions));
        }
    }
}

fn write_join(
    text: &mut Text,
    name: &str,
    before: Option<&String>,
    link: &JoinCandidate,
    all: &[SuggestedSource],
) {
    let [left, right] = link.sources.map(|source| &all[source]);
    let names =
        |side: usize| Vec::from_iter(link.keys.iter().map(|(names, _)| &*names[side])).join(", ");
    let sampled = if left.sample.is_whole && right.sample.is_whole { "" } else { "In a sample, " };
    text.line("");
    text.comment(&format!(
        "{sampled}{:.0}% of the rows of {} find their {} in {}.{}.",
        (100.0 * link.found + 1e-9).floor(),
        left.name,
        names(0),
        right.name,
        names(1),
    ));
    text.line(format!("[join.{name}]"));
    text.line(format!("left = {}", quoted(before.unwrap_or(&left.name))));
    text.line(format!("right = {}", quoted(&right.name)));
    for (names, difference) in link.keys.iter().filter(|key| key.1 != Difference::default()) {
        let differences = Vec::from_iter(difference.names()).join(" and ");
        text.comment(&format!("The two sides differ in {differences} of {}.", names[0]));
    }
    let keys = [0, 1].map(|side| {
        let key = |(names, difference): &([String; 2], Difference)| {
            let has_it = |source: &&SuggestedSource| {
                source.columns.iter().any(|it| it.eq_ignore_ascii_case(&names[0]))
            };
            // After a join, a name that several sources have needs its source's before it.
            let is_shared = side == 0
                && before.is_some()
                && all.iter().filter(|it| !std::ptr::eq(*it, right)).filter(has_it).count() > 1;
            match is_shared {
                true => difference.erase(&format!(
                    "{}.{}",
                    identifier(&left.name),
                    identifier(&names[0])
                )),
                false if *difference == Difference::default() => names[side].clone(),
                false => difference.erase(&identifier(&names[side])),
            }
        };
        link.keys.iter().map(key).collect()
    });
    key_settings(&keys).into_iter().for_each(|line| text.line(line));
    let (table, sampled) = (&right.name, if right.sample.is_whole { "" } else { "the sample of " });
    if link.is_unique {
        text.comment(&format!(
            "No key stands twice in {sampled}{table}, so it is a lookup table: a later row replaces"
        ));
        text.comment("an earlier one. \"all\" gives every pair, as in SQL, and \"once\" pairs rows one to one.");
        text.line("match = \"latest\"");
    } else {
        text.comment(&format!("Keys repeat in {table}, so this gives every pair, as in SQL, and `watch` holds both sides"));
        text.comment(
            "for `keep` or for ever. If later rows replace earlier ones, write \"latest\".",
        );
        text.line("match = \"all\"");
    }
}

fn write_kind(text: &mut Text, link: &JoinCandidate, keeps_unmatched: bool) {
    if keeps_unmatched {
        text.comment(&match (100.0 * link.blank - 1e-9).ceil() {
            share if link.blank > 0.0 => {
                format!("The key is blank in {share:.0}% of the left rows.")
            }
            _ => "The key is blank where an earlier join found no partner.".into(),
        });
        text.comment(
            "A left join keeps those rows, and any that have waited an hour for a partner.",
        );
        text.line("kind = \"left\"");
        return text.line("wait = \"1h\"");
    }
    text.comment(
        "A row waits until its partner comes. To give up after an hour and write it alone:",
    );
    text.comment("kind = \"left\"");
    text.comment("wait = \"1h\"");
}

fn write_sink(text: &mut Text, input: &str, folder: &str, note: &str) {
    text.line("");
    text.comment(note);
    text.line(format!("[sink.{input}]"));
    text.line(format!("input = {}", quoted(input)));
    text.line(format!("path = {}", quoted(&format!("{folder}/{input}"))));
}
