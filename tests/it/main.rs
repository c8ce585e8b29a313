//! Tests through the real binary, on real files.

mod examples;
mod rejects;
mod support;
