//! Watches two folders from inside a program, which takes each joined row exactly once.
//!
//! `cargo run --example watch_with_callback`

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use joinflow::{CodeError, Commit, Settings, Topology, WatchOptions};

/// Stands for a database, where the rows and the commit's id would go into one transaction.
#[derive(Default)]
struct Store {
    last_commit: Option<(String, u64)>,
    lines: Vec<String>,
}

impl Store {
    fn take(&mut self, commit: &mut Commit) -> Result<(), CodeError> {
        let (this, mut lines) = (Some((commit.series().to_owned(), commit.id())), Vec::new());
        // After a crash, the last commit may come a second time.
        if self.last_commit == this {
            return Ok(());
        }
        while let Some(row) = commit.next_row()? {
            let (order, name): (i64, &str) = (row.get("order_id")?, row.get("name")?);
            lines.push(format!("order {order} is for {name}"));
        }
        self.lines.append(&mut lines);
        self.last_commit = this;
        Ok(())
    }
}

/// A file that is moved into place is read at once.
fn deliver(folder: &Path, name: &str, content: &str) -> std::io::Result<()> {
    fs::write(folder.join("incoming"), content)?;
    fs::rename(folder.join("incoming"), folder.join(name))
}

fn join_as_files_arrive(folder: &Path) -> Result<Vec<String>, CodeError> {
    fs::create_dir(folder.join("orders"))?;
    fs::create_dir(folder.join("users"))?;
    let store = Arc::new(Mutex::new(Store::default()));
    let shared = store.clone();
    let topology = Topology::builder(folder)
        .source("orders", "orders")
        .source("users", "users")
        .join("named", "orders", "users")
        .set("on", "user_id")
        .set("match", "latest")
        .callback("store", "named", move |commit| {
            shared.lock().map_err(|_| "the store is poisoned")?.take(commit)
        })
        .build()?;
    let settings = Settings::default().with_state(folder.join("state"));
    let watch = joinflow::watch(&topology, &settings, WatchOptions::default())?;

    for (name, content) in [
        ("orders/monday.csv", "order_id,user_id\n1,7\n2,8\n"),
        ("users/ada.csv", "user_id,name\n7,Ada\n"),
        ("users/bo.csv", "user_id,name\n8,Bo\n"),
    ] {
        deliver(folder, name, content)?;
        watch.wait_for(name, Duration::from_secs(30))?;
        println!("after {name}, {} order(s) wait", watch.status()?.joins["named"].waiting);
    }
    watch.shutdown()?;
    Ok(store.lock().map_err(|_| "the store is poisoned")?.lines.clone())
}

fn main() -> Result<(), CodeError> {
    println!("{}", join_as_files_arrive(tempfile::tempdir()?.path())?.join("\n"));
    Ok(())
}

#[test]
fn each_order_comes_out_when_its_user_arrives() -> Result<(), CodeError> {
    let lines = join_as_files_arrive(tempfile::tempdir()?.path())?;
    assert_eq!(lines, ["order 1 is for Ada", "order 2 is for Bo"]);
    Ok(())
}
