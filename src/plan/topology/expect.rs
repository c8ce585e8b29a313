//! Reads a source's `expect`, which says how often a file has to come. No row depends on it, so it can
//! be edited freely.

use std::collections::BTreeSet;

use toml::de::DeValue;

use super::key_reader::{KeyReader, Located, Value, ValueForm, text_of};
use crate::data::{Micros, fold_name};

const KEY: &str = "expect";

#[derive(Clone, Debug)]
pub struct Expect {
    pub within: Micros,
    /// Each value of this column is expected on its own.
    pub per: Option<Located<String>>,
    /// These values of `per` are no longer expected.
    pub except: BTreeSet<String>,
}

impl Expect {
    pub fn read(source: &mut KeyReader) -> Option<Self> {
        let as_table = |value: Value| {
            let help = r#"write a table, such as { within = "26h", per = "store" }"#;
            value.get_ref().is_table().then_some(()).ok_or(help.into())
        };
        source.read(KEY, ValueForm::Expect, as_table)?;
        source.nested(KEY, |table| {
            let within = table.duration("within");
            let per = table.text("per").map(|it| Located { value: it.trim().to_owned(), ..it });
            let except = table.read("except", ValueForm::Texts, values);
            table.require("within", r#""26h""#);
            table.refuse_if(within == Some(0), "within", "`within` cannot be zero", r#"try "26h""#);
            let (is_blank, help) = (per.as_ref().is_some_and(|it| it.is_empty()), "name a column");
            table.refuse_if(is_blank, "per", "`per` is empty", help);
            let help = "it lists the values of `per` that are no longer expected";
            table.refuse_if(!table.has("per"), "except", "`except` needs `per`", help);
            Some(Self {
                within: within?,
                per,
                except: except.map(|it| it.value).unwrap_or_default(),
            })
        })?
    }

    /// Gives the folded name of `per`, as a state records it.
    pub fn column(&self) -> Option<String> {
        self.per.as_ref().map(|per| fold_name(per))
    }
}

/// A store's number may be written without quotes.
fn values(list: Value) -> Result<BTreeSet<String>, String> {
    let one = |value: Value| match value.get_ref() {
        DeValue::Integer(number) => Ok(number.to_string()),
        _ => text_of(value).map(|text| text.trim().to_owned()),
    };
    match list.get_ref() {
        DeValue::Array(items) => items.iter().map(one).collect(),
        _ => [list].into_iter().map(one).collect(),
    }
}
