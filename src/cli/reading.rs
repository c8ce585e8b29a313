//! The flags with which `join` and `sql` say how their inputs are read. Each stands for a key of a
//! source. A value may start with the name of one input, and otherwise holds for all.

use super::writing::{Toml, entries, number_or_text};

#[derive(clap::Args)]
pub struct ReadFlags {
    /// The inputs' delimiter [default: found in each file]
    #[arg(long, value_name = "TEXT")]
    delimiter: Option<String>,
    /// The character that quotes a cell, or none [default: "]
    #[arg(long, value_name = "CHAR")]
    quote: Option<String>,
    /// The character that makes a quote or a delimiter after it text, such as \
    #[arg(long, value_name = "CHAR")]
    escape: Option<String>,
    /// How many lines stand above the header [default: found in each file]
    #[arg(long, value_name = "[INPUT=]N")]
    skip: Vec<String>,
    /// How many last lines are not data [default: totals that add up]
    #[arg(long, value_name = "[INPUT=]N")]
    footer: Vec<String>,
    /// A workbook's sheet. Repeat it for several [default: the one with the table]
    #[arg(long, value_name = "[INPUT=]NAME")]
    sheet: Vec<String>,
    /// The inputs have a header, even if it looks like a row
    #[arg(long, conflicts_with = "no_header")]
    header: bool,
    /// The inputs' encoding [default: UTF-8, or what a byte-order mark says]
    #[arg(long, value_name = "LABEL")]
    encoding: Option<String>,
    /// The inputs have no header; their columns are numbered from 1
    #[arg(long)]
    pub no_header: bool,
    /// Folders named key=value give no columns
    #[arg(long)]
    no_hive: bool,
    /// The members to read of zip archives. Repeat it for several [default: all]
    #[arg(long, value_name = "GLOB")]
    members: Vec<String>,
    /// Amounts in several currencies may share a column
    #[arg(long)]
    mixed_currencies: bool,
    /// Spellings of null besides the empty cell. Repeat it for several
    #[arg(long, value_name = "TEXT")]
    nulls: Vec<String>,
    /// The inputs' format [default: by extension, or else by content]
    #[arg(long, value_name = "[INPUT=]FORMAT")]
    format: Vec<String>,
    /// The mark before a number's fraction, . or , [default: found in each file]
    #[arg(long, value_name = "[INPUT=]MARK")]
    decimal_mark: Vec<String>,
    /// The zone of times that have no offset [default: UTC]
    #[arg(long, value_name = "[INPUT=]ZONE")]
    timezone: Vec<String>,
    /// A column's type, such as orders.due='date %d/%m/%Y'. Repeat it for several
    #[arg(long, value_name = "[INPUT.]COL=TYPE", value_parser = column_and_type)]
    types: Vec<(String, String)>,
    /// The only columns to read, with commas between them
    #[arg(long, value_name = "[INPUT=]LIST")]
    columns: Vec<String>,
    /// A column that files may lack. Repeat it for several
    #[arg(long, value_name = "[INPUT.]COL")]
    optional: Vec<String>,
    /// Files, folders or globs to leave out. Repeat it for several
    #[arg(long, value_name = "PATH")]
    exclude: Vec<String>,
    /// What to do with a file that has the same content as another [default: hold]
    #[arg(long, value_name = "ACTION", value_parser = ["hold", "skip", "read"])]
    on_duplicate: Option<String>,
    /// Whether a file's last line must have a line end [default: auto]
    #[arg(long, value_name = "RULE", value_parser = ["auto", "optional", "required"])]
    final_newline: Option<String>,
}

impl ReadFlags {
    /// Writes the keys of the source `name`, which is one of `names`.
    pub fn write(&self, text: &mut Toml, name: &str, names: &[String]) {
        text.key("delimiter", self.delimiter.clone());
        text.key("encoding", self.encoding.clone());
        text.key("header", (self.header || self.no_header).then_some(self.header));
        text.key("quote", self.quote.clone());
        text.key("escape", self.escape.clone());
        let unprefixed = |value: &String, separator: char| match value.split_once(separator) {
            Some((input, rest)) if names.iter().any(|name| name == input) => {
                (input == name).then(|| rest.to_owned())
            }
            _ => Some(value.clone()),
        };
        let for_input = |value| unprefixed(value, '=');
        for (key, values) in [("skip", &self.skip), ("footer", &self.footer)] {
            text.key(
                key,
                values.iter().filter_map(for_input).next_back().as_deref().map(number_or_text),
            );
        }
        for (key, values) in [
            ("format", &self.format),
            ("decimal_mark", &self.decimal_mark),
            ("timezone", &self.timezone),
        ] {
            text.key(key, values.iter().filter_map(for_input).next_back());
        }
        let columns: Vec<String> = self.columns.iter().filter_map(for_input).collect();
        text.list("columns", entries(&columns).map(String::from).collect());
        text.list("sheet", self.sheet.iter().filter_map(for_input).collect());
        text.key("hive", self.no_hive.then_some(false));
        text.list("members", self.members.clone());
        text.key("mixed_currencies", self.mixed_currencies.then_some(true));
        text.list("nulls", self.nulls.clone());
        let own = |column| unprefixed(column, '.');
        text.list("optional", self.optional.iter().filter_map(own).collect());
        let types: toml::Table = (self.types.iter())
            .filter_map(|(column, name)| Some((own(column)?, name.as_str().into())))
            .collect();
        text.key("types", (!types.is_empty()).then_some(types));
        text.list("exclude", self.exclude.clone());
        text.key("on_duplicate", self.on_duplicate.clone());
        text.key("final_newline", self.final_newline.clone());
    }
}

fn column_and_type(text: &str) -> Result<(String, String), &'static str> {
    let (column, name) =
        text.split_once('=').ok_or("write a column and its type, as in amount=decimal")?;
    Ok((column.into(), name.into()))
}
