//! Registers the mappers, reducers and callbacks that a topology's nodes name. A name without code
//! is reported when the topology is planned.

use std::sync::Arc;

use super::Topology;
use crate::ops::custom::{Code, CodeError, Combiner, Commit, Mapper, Partitioner, Reducer};

/// A node names its code, as in `mapper = "words"`. State is tied to that name: when new code would
/// have left other state, give it a new name, and `watch` then asks for a rebuild.
impl Topology {
    fn with_code(mut self, add: impl FnOnce(&mut Code)) -> Self {
        add(&mut Arc::make_mut(&mut self.graph).code);
        self
    }

    /// Supplies the code of the maps that have `mapper = "NAME"`.
    pub fn with_mapper(self, name: &str, mapper: impl Mapper) -> Self {
        self.with_code(|code| code.add_mapper(name, mapper))
    }

    /// Supplies the code of the aggregates that have `reducer = "NAME"`.
    pub fn with_reducer(self, name: &str, reducer: impl Reducer) -> Self {
        self.with_code(|code| code.add_reducer(name, reducer))
    }

    /// Supplies the code of the aggregates that have `combiner = "NAME"`.
    pub fn with_combiner(self, name: &str, combiner: impl Combiner) -> Self {
        self.with_code(|code| code.add_combiner(name, combiner))
    }

    /// Supplies the code of the aggregates that have `partitioner = "NAME"`.
    pub fn with_partitioner(self, name: &str, partitioner: impl Partitioner) -> Self {
        self.with_code(|code| _ = code.partitioners.insert(name.into(), Arc::new(partitioner)))
    }

    /// Supplies the code of the sink that has `callback = "NAME"`. [`Commit`] says what holds across crashes.
    ///
    /// The callback is called on a thread of the job's that belongs to no async runtime, so it may block. The
    /// job waits meanwhile. An error ends the job with [`Error::Callback`](crate::Error::Callback).
    ///
    /// ```
    /// use joinflow::{Settings, Topology};
    ///
    /// # fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let folder = tempfile::tempdir()?;
    /// std::fs::write(folder.path().join("users.csv"), "id,name\n7,Ada\n")?;
    /// let text = r#"
    ///     source.users.path = "users.csv"
    ///     sink.names = { input = "users", callback = "greet" }
    /// "#;
    /// let (send, names) = std::sync::mpsc::channel();
    /// let topology = Topology::from_text(text, folder.path()).with_callback("greet", move |commit| {
    ///     while let Some(row) = commit.next_row()? {
    ///         send.send(row.get::<String>("name")?)?;
    ///     }
    ///     Ok(())
    /// });
    /// joinflow::run(&topology, &Settings::default())?;
    /// assert_eq!(names.recv()?, "Ada");
    /// # Ok(())
    /// # }
    /// ```
    pub fn with_callback(
        self,
        name: &str,
        callback: impl FnMut(&mut Commit) -> Result<(), CodeError> + Send + 'static,
    ) -> Self {
        self.with_code(|code| code.add_callback(name, Box::new(callback)))
    }

    pub(super) fn with_all(self, all: Code) -> Self {
        self.with_code(|code| *code = all)
    }
}
