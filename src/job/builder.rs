//! Builds a topology from method calls. The builder writes TOML, so that one parser checks every
//! topology, however it was made.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use toml::{Table, Value};

use super::Topology;
use crate::error::{Error, Result};
use crate::ops::custom::{Code, CodeError, Combiner, Commit, Mapper, Partitioner, Reducer};
use crate::plan::topology::values::escape_path;

/// Makes a [`Topology`] node by node. [`set`](Self::set) and the methods that take code apply to the
/// node that was added last. `Display` gives the TOML.
///
/// ```
/// use joinflow::{Settings, Topology};
///
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let folder = tempfile::tempdir()?;
/// std::fs::write(folder.path().join("sales.csv"), "city,amount\nOslo,0.1\nOslo,0.2\nRome,-1\n")?;
/// let topology = Topology::builder(folder.path())
///     .source("sales", "sales.csv")
///     .set("types.amount", "decimal")
///     .set("where", "amount > 0")
///     .aggregate("by_city", "sales", ["city"])
///     .set("select", ["sum(amount) AS total"])
///     .sink("totals", "by_city", "totals.csv")
///     .build()?;
/// joinflow::run(&topology, &Settings::default())?;
/// assert_eq!(std::fs::read_to_string(folder.path().join("totals.csv"))?, "city,total\nOslo,0.3\n");
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    base: PathBuf,
    /// Each node has its section, its name and its keys.
    nodes: Vec<(&'static str, String, Table)>,
    code: Code,
    first_mistake: Option<String>,
}

impl Topology {
    /// Paths are relative to `base`. Rejected rows are logged, and `watch` needs
    /// [`Settings::state`](crate::Settings::state).
    pub fn builder(base: impl AsRef<Path>) -> Builder {
        let base = base.as_ref().to_owned();
        Builder { base, nodes: Vec::new(), code: Code::default(), first_mistake: None }
    }
}

impl Builder {
    /// Adds a source that reads a file, a folder or a glob.
    pub fn source(self, name: &str, path: impl AsRef<Path>) -> Self {
        self.node("source", name).path(path.as_ref())
    }

    /// Adds a join. Set its `on`, or its `left_on` and `right_on`.
    pub fn join(self, name: &str, left: &str, right: &str) -> Self {
        self.node("join", name).set("left", left).set("right", right)
    }

    /// Adds a map.
    pub fn map(self, name: &str, input: &str) -> Self {
        self.node("map", name).set("input", input)
    }

    /// Adds an aggregate.
    pub fn aggregate<'a>(
        self,
        name: &str,
        input: &str,
        group_by: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        self.node("aggregate", name).set("input", input).set("group_by", Vec::from_iter(group_by))
    }

    /// Adds a distinct.
    pub fn distinct<'a>(
        self,
        name: &str,
        input: &str,
        on: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        self.node("distinct", name).set("input", input).set("on", Vec::from_iter(on))
    }

    /// Adds a sink that writes a file or a folder.
    pub fn sink(self, name: &str, input: &str, path: impl AsRef<Path>) -> Self {
        self.node("sink", name).set("input", input).path(path.as_ref())
    }

    /// Adds a sink that calls the program, as [`Topology::with_callback`] describes.
    pub fn callback(
        self,
        name: &str,
        input: &str,
        callback: impl FnMut(&mut Commit) -> Result<(), CodeError> + Send + 'static,
    ) -> Self {
        let sink = self.node("sink", name).set("input", input);
        sink.code("callback", |code, name| code.add_callback(name, Box::new(callback)))
    }

    /// Sets any key that a topology file has: to text, a number, a boolean, an array or a map.
    /// `types.amount` is an entry of the table `types`.
    pub fn set(mut self, key: &str, value: impl Serialize) -> Self {
        let Some((.., keys)) = self.nodes.last_mut() else {
            return self.fail(format!("`{key}` is set before any node is added"));
        };
        let value = match Value::try_from(value) {
            Ok(value) => value,
            Err(error) => return self.fail(format!("`{key}` cannot have this value: {error}")),
        };
        match key.split_once('.') {
            None => _ = keys.insert(key.into(), value),
            Some((outer, inner)) => match keys.entry(outer).or_insert(Table::new().into()) {
                Value::Table(entries) => _ = entries.insert(inner.into(), value),
                _ => return self.fail(format!("`{outer}` is set already, and is not a table")),
            },
        }
        self
    }

    /// Hands a map's rows to a mapper.
    pub fn mapper(self, mapper: impl Mapper) -> Self {
        self.code("mapper", |code, name| code.add_mapper(name, mapper))
    }

    /// Hands an aggregate's groups to a reducer.
    pub fn reducer(self, reducer: impl Reducer) -> Self {
        self.code("reducer", |code, name| code.add_reducer(name, reducer))
    }

    /// Folds the values of an aggregate's reducer.
    pub fn combiner(self, combiner: impl Combiner) -> Self {
        self.code("combiner", |code, name| code.add_combiner(name, combiner))
    }

    /// Places an aggregate's groups on the workers.
    pub fn partitioner(self, partitioner: impl Partitioner) -> Self {
        let partitioner = Arc::new(partitioner);
        self.code("partitioner", |code, name| {
            _ = code.partitioners.insert(name.into(), partitioner)
        })
    }

    /// Reports all mistakes of form. A mistake that only the files' columns reveal is reported by
    /// [`check`](crate::check), and by whatever runs the topology.
    pub fn build(self) -> Result<Topology> {
        let topology = Topology::from_text(&self.to_string(), &self.base).with_all(self.code);
        match (self.first_mistake, topology.graph.problems.clone()) {
            (Some(mistake), _) => Err(Error::Usage(mistake)),
            (None, problems) if problems.is_empty() => Ok(topology),
            (None, problems) => Err(topology.graph.report(problems).into()),
        }
    }

    fn node(mut self, section: &'static str, name: &str) -> Self {
        self.nodes.push((section, name.to_owned(), Table::new()));
        self
    }

    /// A path from a program is literal, so `${` in it must not start a variable.
    fn path(self, path: &Path) -> Self {
        match path.to_str() {
            Some(text) => self.set("path", escape_path(text)),
            None => self.fail(format!("the path {} is not valid UTF-8", path.display())),
        }
    }

    /// The code is registered under the name of its node, which is unique.
    fn code(mut self, key: &str, add: impl FnOnce(&mut Code, &str)) -> Self {
        let name = self.nodes.last().map(|(_, name, _)| name.clone()).unwrap_or_default();
        add(&mut self.code, &name);
        self.set(key, name)
    }

    fn fail(mut self, mistake: String) -> Self {
        self.first_mistake.get_or_insert(mistake);
        self
    }
}

impl fmt::Display for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nested = |key: &str, inner: Table| Table::from_iter([(key.to_owned(), inner.into())]);
        let node = |(section, name, keys): &(&str, String, Table)| {
            nested(section, nested(name, keys.clone())).to_string()
        };
        f.write_str(&self.nodes.iter().map(node).collect::<Vec<_>>().join("\n"))
    }
}
