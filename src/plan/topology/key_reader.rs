//! Reads the keys of one TOML table, and reports every mistake instead of stopping at the first. A
//! key that nothing has asked for is refused at the end, so none is ever ignored.

use std::collections::BTreeMap;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{suggestions, values};
use crate::data::Micros;
use crate::plan::problem::{Problem, Span};

/// A value, with the span at which it was written.
#[derive(Clone, Debug)]
pub struct Located<T> {
    pub value: T,
    pub span: Span,
}

impl<T> std::ops::Deref for Located<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.value
    }
}

/// The form of a key's value, as the JSON Schema describes it.
pub enum ValueForm {
    Text,
    /// The value is one string, or a list of them.
    Texts,
    TextOrNumber,
    Flag,
    FlagOrText,
    Count,
    Choice(Vec<&'static str>),
    /// The value is one of these names, or a list of them.
    Choices(Vec<&'static str>),
    /// The value is a table of strings.
    Names,
    Types,
    SinkTypes,
    After,
    Expect,
}

#[derive(Default)]
pub struct KnownKeys {
    pub forms: Vec<(&'static str, ValueForm)>,
    /// One key of each list must be there.
    pub required: Vec<Vec<&'static str>>,
}

pub type Value<'a> = &'a Spanned<DeValue<'a>>;

pub struct KeyReader<'a> {
    table: &'a DeTable<'a>,
    /// The title is the section and the name, such as `join.enriched`.
    pub title: &'a str,
    pub span: Span,
    asked: Vec<&'static str>,
    /// The JSON Schema is made from this record of the keys that were asked for.
    pub keys: KnownKeys,
    problems: &'a mut Vec<Problem>,
}

impl<'a> KeyReader<'a> {
    pub fn new(
        table: &'a DeTable<'a>,
        title: &'a str,
        span: Span,
        problems: &'a mut Vec<Problem>,
    ) -> Self {
        Self { table, title, span, asked: Vec::new(), keys: KnownKeys::default(), problems }
    }

    pub fn report(&mut self, problem: Problem) {
        self.problems.push(problem);
    }

    fn value(&mut self, key: &'static str, form: ValueForm) -> Option<Value<'a>> {
        self.asked.push(key);
        self.keys.forms.push((key, form));
        self.table.get(key)
    }

    pub fn has(&self, key: &str) -> bool {
        self.table.contains_key(key)
    }

    /// Complains if the key is absent, unless a misspelling of it will be reported anyway.
    pub fn require(&mut self, key: &'static str, example: &str) {
        self.require_unless(key, &[], example);
    }

    /// Works like [`KeyReader::require`], but any of `others` also satisfies it.
    pub fn require_unless(&mut self, key: &'static str, others: &[&'static str], example: &str) {
        self.keys.required.push([&[key], others].concat());
        if others.iter().any(|other| self.has(other)) {
            return;
        }
        let is_misspelling = |typed: &Spanned<_>| {
            let typed: &str = std::borrow::Cow::as_ref(typed.get_ref());
            !self.asked.contains(&typed) && suggestions::meant(typed, &[key]).is_some()
        };
        if !self.has(key) && !self.table.keys().any(is_misspelling) {
            let problem = Problem::at(&self.span, format!("[{}] needs `{key}`", self.title));
            self.report(problem.help(format!("add a line such as `{key} = {example}`")));
        }
    }

    /// Complains about `key`, if it is there and `applies`.
    pub fn refuse_if(&mut self, applies: bool, key: &str, message: &str, help: &str) {
        if let Some(value) = self.table.get(key).filter(|_| applies) {
            self.report(Problem::at(&value.span(), message).help(help));
        }
    }

    /// Complains about `key` if it is there, in the place of calling it unknown.
    pub fn refuse(&mut self, key: &'static str, message: &str, help: &str) {
        self.asked.push(key);
        self.refuse_if(true, key, message, help);
    }

    /// `convert` fails with a hint on what the value should have been.
    pub fn read<T>(
        &mut self,
        key: &'static str,
        form: ValueForm,
        convert: impl FnOnce(Value<'a>) -> Result<T, String>,
    ) -> Option<Located<T>> {
        let value = self.value(key, form)?;
        let converted = convert(value).map_err(|help| {
            self.report(
                Problem::at(&value.span(), format!("`{key}` cannot have this value")).help(help),
            );
        });
        Some(Located { value: converted.ok()?, span: value.span() })
    }

    /// Reads the table that is the value of `key`, and refuses the keys in it that `read` leaves.
    pub fn nested<T>(&mut self, key: &str, read: impl FnOnce(&mut KeyReader) -> T) -> Option<T> {
        let (value, title) = (self.table.get(key)?, format!("{}.{key}", self.title));
        let keys = value.get_ref().as_table()?;
        let mut table = KeyReader::new(keys, &title, value.span(), self.problems);
        let found = read(&mut table);
        table.finish();
        Some(found)
    }

    pub fn parsed<T>(
        &mut self,
        key: &'static str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<Located<T>> {
        self.read(key, ValueForm::Text, |value| parse(text_of(value)?))
    }

    pub fn text(&mut self, key: &'static str) -> Option<Located<String>> {
        self.parsed(key, |text| Ok(text.to_owned()))
    }

    /// Reads one string, or a list of them.
    pub fn texts(&mut self, key: &'static str) -> Option<Located<Vec<Located<String>>>> {
        let one =
            |value: Value| Ok(Located { value: text_of(value)?.to_owned(), span: value.span() });
        self.read(key, ValueForm::Texts, |value| match value.get_ref() {
            DeValue::Array(items) => items.iter().map(one).collect(),
            _ => one(value).map(|one| vec![one]),
        })
    }

    /// Works like [`KeyReader::texts`], but takes an absent key for an empty list.
    pub fn list(&mut self, key: &'static str) -> Vec<Located<String>> {
        self.texts(key).map(|list| list.value).unwrap_or_default()
    }

    /// Works like [`KeyReader::list`], but a list that is given must have an entry.
    pub fn filled_list(&mut self, key: &'static str) -> Vec<Located<String>> {
        let list = self.texts(key);
        let is_empty = list.as_ref().is_some_and(|list| list.is_empty());
        self.refuse_if(is_empty, key, &format!("`{key}` is empty"), "give it at least one entry");
        list.map(|list| list.value).unwrap_or_default()
    }

    /// Reads a program and its arguments, and replaces the variables in them.
    pub fn command(
        &mut self,
        key: &'static str,
        variables: values::Variables,
    ) -> Option<Located<Vec<String>>> {
        let (written, mut words) = (self.texts(key)?, Vec::new());
        for word in &written.value {
            let problem = || Problem::at(&word.span, format!("`{key}` cannot have this value"));
            match values::expand(word, variables) {
                Ok(expanded) => words.push(expanded),
                Err(help) => self.report(problem().help(help)),
            }
        }
        let help = r#"write the program and its arguments, such as ["./load.sh", "--fast"]"#;
        let has_no_program = written.first().is_none_or(|program| program.is_empty());
        self.refuse_if(has_no_program, key, &format!("`{key}` names no program"), help);
        Some(Located { value: words, span: written.span })
    }

    /// Reads the name under which a program registers its code.
    pub fn code(&mut self, key: &'static str) -> Option<Located<String>> {
        self.parsed(key, |name| match name.trim() {
            "" => Err("write the name that the program gives it".into()),
            _ => Ok(name.to_owned()),
        })
    }

    pub fn flag(&mut self, key: &'static str) -> Option<bool> {
        let convert = |value: Value| {
            value.get_ref().as_bool().ok_or("write true or false, without quotes".into())
        };
        self.read(key, ValueForm::Flag, convert).map(|flag| flag.value)
    }

    pub fn count(&mut self, key: &'static str) -> Option<usize> {
        let convert = |value: Value| {
            let integer = value.get_ref().as_integer();
            let count = integer
                .and_then(|digits| usize::from_str_radix(digits.as_str(), digits.radix()).ok());
            count.ok_or("write a whole number that is not negative, without quotes".into())
        };
        self.read(key, ValueForm::Count, convert).map(|count| count.value)
    }

    pub fn duration(&mut self, key: &'static str) -> Option<Micros> {
        let convert = |value: Value| values::duration(value.get_ref().as_str().unwrap_or_default());
        self.read(key, ValueForm::Text, convert).map(|duration| duration.value)
    }

    pub fn choice<T: Copy>(
        &mut self,
        key: &'static str,
        choices: &[(&'static str, T)],
    ) -> Option<T> {
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        let find =
            |text: &str| choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
        self.named(key, &names, |text| find(text).map(|(_, choice)| *choice))
    }

    pub fn named<T>(
        &mut self,
        key: &'static str,
        names: &[&'static str],
        find: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let convert = |value| {
            let text = text_of(value)?;
            find(text).ok_or_else(|| suggestions::hint(text, names, "choices"))
        };
        self.read(key, ValueForm::Choice(names.to_vec()), convert).map(|found| found.value)
    }

    /// Refuses the keys that nothing asked for. Returns the others, in a form that ignores layout.
    pub fn finish(self) -> BTreeMap<String, Located<String>> {
        let mut given = BTreeMap::new();
        for (key, value) in self.table {
            let name: &str = key.get_ref();
            if self.asked.contains(&name) {
                given.insert(
                    name.to_owned(),
                    Located { value: canonical(value.get_ref()), span: value.span() },
                );
            } else {
                let problem =
                    Problem::at(&key.span(), format!("unknown key `{name}` in [{}]", self.title));
                self.problems.push(problem.help(suggestions::unknown_key(
                    name,
                    &self.asked,
                    "keys",
                )));
            }
        }
        given
    }
}

pub fn text_of(value: Value<'_>) -> Result<&str, String> {
    let found = value.get_ref();
    found
        .as_str()
        .ok_or_else(|| format!("write text in quotes; this is of type {}", found.type_str()))
}

fn canonical(value: &DeValue) -> String {
    match value {
        DeValue::String(text) => format!("{:?}", text.trim()),
        DeValue::Integer(number) => number.to_string(),
        DeValue::Float(number) => number.to_string(),
        DeValue::Boolean(flag) => flag.to_string(),
        DeValue::Datetime(time) => time.to_string(),
        DeValue::Array(items) => {
            items.iter().map(|item| canonical(item.get_ref())).collect::<Vec<_>>().join(", ")
        }
        DeValue::Table(entries) => {
            let entry = |(key, value): (&Spanned<_>, Value)| {
                format!("{} = {}", key.get_ref(), canonical(value.get_ref()))
            };
            let mut entries: Vec<String> = entries.iter().map(entry).collect();
            entries.sort();
            entries.join(", ")
        }
    }
}
