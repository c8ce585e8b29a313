//! How a topology chooses a kind of sink that is more than a `path`. The parser is handed a list of
//! these kinds, and names none of them, so a new kind needs no change in the planner.

use std::any::Any;
use std::sync::Arc;

use super::key_reader::{KeyReader, Located};
use super::values::Variables;
use crate::data::Field;

/// What the parser knows of one kind of sink.
#[derive(Clone, Copy, Debug)]
pub struct SinkSyntax {
    /// The key that chooses the kind, as in `callback = "NAME"`. The state stores this key, so it must
    /// never change.
    pub key: &'static str,
    /// These keys of a file sink, such as `format`, apply to this kind too. The others are refused.
    pub file_keys: &'static [&'static str],
    /// Reads the kind's own keys, and gives `None` unless they choose it. The function must ask for
    /// every key in any case, since the JSON Schema lists what was asked for.
    pub read: ReadKeys,
    /// The sink is kept equal to its input, as [`crate::protocol::mirror`] describes. Any other gets changes.
    pub is_mirror: bool,
    /// Says why the sink could not have these columns.
    pub check_fields: fn(&[Field]) -> Result<(), String>,
}

type ReadKeys = fn(&mut KeyReader, Variables) -> Option<SinkTarget>;

impl SinkSyntax {
    pub const fn new(
        key: &'static str,
        file_keys: &'static [&'static str],
        read: ReadKeys,
    ) -> Self {
        Self { key, file_keys, read, is_mirror: false, check_fields: |_| Ok(()) }
    }
}

/// What a kind of sink has made of its keys.
pub struct SinkTarget {
    /// The state and every message know the sink by this name, so it must hold no secret.
    pub name: Located<String>,
    /// The program has to register a callback of this name.
    pub is_callback: bool,
    /// The kind gets this value back when the sink is opened.
    pub options: SinkOptions,
}

pub type SinkOptions = Option<Arc<dyn Any + Send + Sync>>;

/// Lets each kind read its keys, and gives the first that they choose. The keys of every other kind are
/// refused. The target is `None` if a mistake in it has been reported.
pub(super) fn choose(
    table: &mut KeyReader,
    variables: Variables,
    kinds: &[SinkSyntax],
) -> Option<(SinkSyntax, Option<SinkTarget>)> {
    let (mut chosen, mut own, mut foreign) = (None, Vec::new(), Vec::new());
    for kind in kinds {
        let before = table.keys.forms.len();
        let target = (kind.read)(table, variables);
        let keys = table.keys.forms[before..].iter().map(|(key, _)| *key);
        if chosen.is_none() && (target.is_some() || table.has(kind.key)) {
            own.extend(keys);
            chosen = Some((*kind, target));
        } else {
            foreign.extend(keys.map(|key| (key, kind.key)));
        }
    }
    for (key, kind) in foreign {
        let is_shared = own.contains(&key) || FILE_KEYS.contains(&key);
        let message = format!("`{key}` does not apply to this kind of sink");
        table.refuse_if(!is_shared, key, &message, &format!("it is for a {kind} sink"));
    }
    if let Some((kind, _)) = &chosen {
        let applies = |key: &&str| own.contains(key) || kind.file_keys.contains(key);
        for key in FILE_KEYS.into_iter().filter(|key| !applies(key)) {
            let message = format!("`{key}` does not apply to a {}", kind.key);
            table.refuse(key, &message, "it is for files; add a second sink for those");
        }
    }
    chosen
}

const FILE_KEYS: [&str; 8] =
    ["path", "format", "compression", "header", "delimiter", "excel", "partition_by", "roll"];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::problem::Document;
    use crate::plan::topology::Graph;
    use crate::protocol::outputs::SinkKind;

    const QUEUE: SinkSyntax = SinkSyntax::new("queue", &["format"], |table, _| {
        let (name, priority) = (table.text("queue"), table.count("priority"));
        Some(SinkTarget { name: name?, is_callback: false, options: Some(Arc::new(priority)) })
    });

    fn parse(keys: &str) -> Graph {
        let text = format!("source.s.path = 'in'\nsink.out = {{ input = 's', {keys} }}");
        Graph::parse(Document { name: String::new(), text }, &|_| None, &[QUEUE])
    }

    #[test]
    fn a_kind_reads_its_own_keys() {
        let graph = parse("queue = 'jobs', priority = 3, format = 'tsv'");
        assert_eq!(graph.problems, []);
        let sink = graph.sink(1);
        assert_eq!((&sink.kind, sink.path.as_str()), (&SinkKind::Keyed("queue".into()), "jobs"));
        assert_eq!(sink.write.format.name(), "tsv");
        assert_eq!(sink.options.as_ref().unwrap().downcast_ref(), Some(&Some(3_usize)));
    }

    #[test]
    fn the_keys_of_another_kind_are_refused() {
        for (keys, message) in [
            ("path = 'out', priority = 3", "`priority` does not apply to this kind of sink"),
            ("queue = 'jobs', roll = '1m'", "`roll` does not apply to a queue"),
        ] {
            let messages = Vec::from_iter(parse(keys).problems.into_iter().map(|it| it.message));
            assert_eq!(messages, [message]);
        }
    }
}
