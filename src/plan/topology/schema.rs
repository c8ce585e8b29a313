//! The JSON Schema of a topology. Its keys are those that the parser asks an empty table for, and
//! their descriptions are the manual's.

use serde_json::{Map, Value, json};
use toml::de::DeTable;

use super::SinkSyntax;
use super::key_reader::{KeyReader, KnownKeys, ValueForm};
use super::notify::{self, Notify};
use super::read::{SECTIONS, read_keys};
use crate::data::{StorageType, Type};

const MANUAL: &str = include_str!("../../../docs/topology.md");

impl ValueForm {
    fn schema(&self) -> Value {
        let text = json!({ "type": "string" });
        match self {
            Self::Text => text,
            Self::Texts => json!({ "type": ["string", "array"], "items": text }),
            Self::TextOrNumber => json!({ "type": ["string", "number"] }),
            Self::Flag => json!({ "type": "boolean" }),
            Self::FlagOrText => json!({ "type": ["boolean", "string"] }),
            Self::Count => json!({ "type": "integer", "minimum": 0 }),
            Self::Choice(names) => json!({ "enum": names }),
            Self::Choices(names) => {
                let list = json!({ "type": "array", "items": { "enum": names }, "minItems": 1 });
                json!({ "anyOf": [{ "enum": names }, list] })
            }
            Self::Names => json!({ "type": "object", "additionalProperties": text }),
            Self::Types => {
                let patterned = json!({ "type": "string", "pattern": "^(date|timestamp) " });
                let ty = json!({ "anyOf": [{ "enum": Type::ALL.map(Type::name) }, patterned] });
                json!({ "type": "object", "additionalProperties": ty })
            }
            Self::SinkTypes => {
                let sized = json!({ "type": "string", "pattern": r"^(decimal|numeric) *\(" });
                let ty = json!({ "anyOf": [{ "enum": StorageType::names() }, sized] });
                json!({ "type": "object", "additionalProperties": ty })
            }
            Self::Expect => {
                let value = json!({ "type": ["string", "integer"] });
                let except = json!({ "type": ["string", "integer", "array"], "items": value });
                let keys = [("within", text.clone()), ("per", text), ("except", except)];
                let mut expect =
                    closed(keys.map(|(key, form)| (key.into(), form)).into_iter().collect());
                expect["required"] = json!(["within"]);
                expect
            }
            Self::After => {
                let mut archive = closed(Map::from_iter([("archive".into(), text)]));
                archive["required"] = json!(["archive"]);
                json!({ "anyOf": [{ "enum": ["keep", "delete"] }, archive] })
            }
        }
    }
}

fn closed(properties: Map<String, Value>) -> Value {
    json!({ "type": "object", "properties": properties, "additionalProperties": false })
}

fn keys_of(section: &str, sinks: &[SinkSyntax]) -> KnownKeys {
    let (empty, mut problems) = (DeTable::new(), Vec::new());
    let mut table = KeyReader::new(&empty, section, 0..0, &mut problems);
    match section {
        notify::SECTION => _ = Notify::read(&mut table, &|_| None),
        _ => _ = read_keys(section, &mut table, &|_| None, sinks),
    }
    table.keys
}

/// Takes a key's description from its row in the manual, which has the key, a default and a
/// meaning.
fn description(section: &str, key: &str) -> Option<String> {
    let name = if section == notify::SECTION { "" } else { ".NAME" };
    let (_, rest) = MANUAL.split_once(&format!("## `[{section}{name}]`"))?;
    let lines = rest.lines().take_while(|line| !line.starts_with("## "));
    let mut rows = lines.skip_while(|line| !line.starts_with("| Key |")).map(str::trim_end);
    rows.find_map(|row| match row.split(" | ").collect::<Vec<_>>()[..] {
        [keys, default, meaning] if keys.contains(&format!("`{key}`")) => {
            let label = if default.starts_with("required") { "It is" } else { "Default:" };
            Some(format!("{} {label} {default}.", meaning.strip_suffix(" |")?))
        }
        _ => None,
    })
}

fn section_schema(section: &str, sinks: &[SinkSyntax]) -> Value {
    let KnownKeys { forms, required } = keys_of(section, sinks);
    let property = |(key, form): (&str, ValueForm)| {
        let mut schema = form.schema();
        schema["description"] = description(section, key).unwrap_or_default().into();
        (key.to_owned(), schema)
    };
    let mut node = closed(forms.into_iter().map(property).collect());
    let any_of = |keys: &Vec<&str>| json!({ "anyOf": Vec::from_iter(keys.iter().map(|key| json!({ "required": [key] }))) });
    let (single, several): (Vec<_>, Vec<_>) =
        required.into_iter().partition(|keys| keys.len() == 1);
    node["required"] = single.concat().into();
    if !several.is_empty() {
        node["allOf"] = several.iter().map(any_of).collect();
    }
    match section {
        notify::SECTION => node,
        _ => json!({ "type": "object", "additionalProperties": node }),
    }
}

fn sections() -> impl Iterator<Item = &'static str> {
    SECTIONS.into_iter().chain([notify::SECTION])
}

pub fn json_schema(sinks: &[SinkSyntax]) -> String {
    let mut schema =
        closed(sections().map(|name| (name.into(), section_schema(name, sinks))).collect());
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "joinflow topology".into();
    schema["required"] = json!(["sink"]);
    format!("{schema:#}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The keys that choose a kind of sink are checked where the kinds are registered.
    #[test]
    fn the_manual_describes_every_key() {
        for section in sections() {
            for (key, _) in keys_of(section, &[]).forms {
                assert!(description(section, key).is_some(), "`{key}` of [{section}.NAME]");
            }
        }
    }
}
