//! Tests through the real binary, on real files.

mod arrival;
mod examples;
mod model;
mod rejects;
mod support;
