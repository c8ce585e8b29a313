//! Tests through the real binary, on real files.

mod arrival;
mod check;
mod examples;
mod flow;
mod join_command;
mod lookups;
mod model;
mod ordering;
mod public_joins;
mod rejects;
mod settings;
mod support;
mod unnest;
mod values;
