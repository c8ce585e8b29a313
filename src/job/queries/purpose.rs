//! What a topology is compiled for. That decides whether a plan comes from the state or from the files.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Run,
    /// The plan is that of `run`, but no pipe is read, and a table may lack files.
    Check,
    Watch,
    /// The state is replaced, so the plan is made for the files as they are now.
    Rebuild,
    /// The state is only read, so its plan counts even if the query has been edited since.
    Inspect,
}
