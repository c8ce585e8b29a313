//! Tests through the real binary, on real files. They use signals, links and a shell.

#![cfg(unix)]

mod amounts;
mod archives;
mod arrival;
mod arrival_changes;
#[cfg(feature = "s3")]
mod bucket;
#[cfg(feature = "s3")]
mod bucket_recovery;
mod callbacks;
mod check;
#[cfg(feature = "cluster")]
mod cluster;
#[cfg(feature = "cluster")]
mod cluster_recovery;
mod command_sink;
mod corrections;
mod dashboard;
mod dashboard_page;
mod delta;
mod edits;
mod examples;
mod expect;
mod flow;
mod generated;
mod hints;
mod history;
mod hive;
mod identity;
mod init;
mod join_command;
mod join_history;
mod keyless_joins;
#[cfg(target_os = "linux")]
mod large_cells;
mod layers;
mod layout;
mod library;
mod lookups;
#[cfg(target_os = "linux")]
mod manual;
mod many_files;
mod memory;
mod model;
mod notify;
mod ordering;
mod ownership;
#[cfg(target_os = "linux")]
mod parquet_memory;
mod parquet_reading;
mod parquet_writing;
mod pending;
mod postgres;
mod prefer;
mod public_joins;
mod reading;
mod reading_formats;
mod rebuilds;
mod recovery;
mod rejects;
mod retained_rows;
mod settings;
mod sinks_watch;
mod soak;
mod sql;
mod sql_watch;
mod stored_feeds;
mod stored_state;
mod stored_tables;
mod styles;
mod support;
mod table_nodes;
mod table_sinks;
mod tables;
mod terminal;
mod unnest;
mod uploads;
mod values;
mod why;
mod windows;
mod withdrawals;
mod workbooks;
mod writing;
