//! Tests through the real binary, on real files.

mod arrival;
mod arrival_changes;
mod check;
mod edits;
mod examples;
mod flow;
mod join_command;
mod layers;
mod lookups;
mod model;
mod ordering;
mod public_joins;
mod reading;
mod reading_formats;
mod recovery;
mod rejects;
mod settings;
mod sinks_watch;
mod soak;
mod support;
mod tables;
mod unnest;
mod values;
mod writing;
