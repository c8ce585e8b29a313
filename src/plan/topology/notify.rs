//! Reads `[notify]`, which names the program that `watch` tells of trouble. The section is no node, so
//! no state depends on it.

use std::fmt;
use std::time::Duration;

use toml::de::DeTable;

use super::key_reader::{KeyReader, ValueForm, text_of};
use super::suggestions;
use super::values::Variables;
use crate::plan::problem::Problem;
use crate::protocol::alerts::EventKind;

pub const SECTION: &str = "notify";
const TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Notify {
    /// The program comes first. Its arguments may hold a secret.
    pub words: Vec<String>,
    pub on: Vec<EventKind>,
    pub timeout: Duration,
}

impl fmt::Debug for Notify {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Notify").field("on", &self.on).finish_non_exhaustive()
    }
}

impl Notify {
    pub fn of(root: &DeTable, variables: Variables, problems: &mut Vec<Problem>) -> Option<Self> {
        let (name, section) = root.get_key_value(SECTION)?;
        let Some(keys) = section.get_ref().as_table() else {
            let help = r#"write [notify] once, above a line such as `command = ["./alert.sh"]`"#;
            problems.push(Problem::at(&name.span(), "`notify` must be a table").help(help));
            return None;
        };
        let mut table = KeyReader::new(keys, SECTION, name.span(), problems);
        let notify = Self::read(&mut table, variables);
        table.finish();
        notify
    }

    pub fn read(table: &mut KeyReader, variables: Variables) -> Option<Self> {
        let words = table.command("command", variables);
        let names = EventKind::NAMED.map(|(name, _)| name);
        let kind = |value| {
            let text = text_of(value)?.trim();
            let found = EventKind::NAMED.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
            found.map(|(_, kind)| *kind).ok_or_else(|| suggestions::hint(text, &names, "events"))
        };
        let on = table.read("on", ValueForm::Choices(names.to_vec()), |value| {
            match value.get_ref().as_array() {
                Some(items) if items.is_empty() => Err("list an event, or leave `on` out".into()),
                Some(items) => items.iter().map(kind).collect(),
                None => kind(value).map(|kind| vec![kind]),
            }
        });
        let timeout = table.duration("timeout");
        table.refuse_if(timeout == Some(0), "timeout", "`timeout` cannot be zero", r#"try "15s""#);
        table.require("command", r#"["./alert.sh"]"#);
        Some(Self {
            words: words?.value,
            on: on.map_or_else(|| EventKind::NAMED.map(|(_, kind)| kind).into(), |on| on.value),
            timeout: timeout.map_or(TIMEOUT, |micros| Duration::from_micros(micros.unsigned_abs())),
        })
    }
}
