//! The scenario is a job with a join, an aggregate, rejects, each kind of sink on disk, `roll`, an
//! archive, deletion and corrections. This module delivers its files and checks its output.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::{ONCE, entries, job, rows, visible_files};
use crate::{Settings, Summary, WatchOptions};

pub const REBUILD: WatchOptions = WatchOptions { rebuild: true, force: true, ..ONCE };
pub const ROLL: &str = r#", roll = "1h""#;
const TOPOLOGY: &str = r#"
source.orders = { path = "in/orders", settle = "0s", after = { archive = "done" } }
source.users = { path = "in/users", settle = "0s" }
source.notes = { path = "in/notes", settle = "0s", after = "delete" }
join.named = { left = "orders", right = "users", on = "user", match = "latest" }
aggregate.totals = { input = "named", group_by = ["shop"], select = ["count(*) AS n"] }
sink.parts = { input = "named", path = "out/parts" }
sink.rolled = { input = "named", path = "out/rolled", partition_by = ["shop"], roll = "1h" }
sink.table = { input = "totals", path = "out/table.csv" }
sink.changes = { input = "totals", path = "out/changes" }
sink.appended = { input = "notes", path = "log/notes.csv" }
"#;
const CORRECTIONS: &str = r#"
source.sales = { path = "in/sales", settle = "0s", corrections = true, on_delete = "withdraw" }
aggregate.sold = { input = "sales", select = ["sum(amount) AS total"] }
sink.sales = { input = "sales", path = "out/sales" }
sink.sold = { input = "sold", path = "out/sold.csv" }
"#;

/// Inputs are links to files in `vault`, so that they can be put back as the very same files.
#[derive(Clone)]
pub struct Scenario {
    pub root: PathBuf,
    pub vault: PathBuf,
    pub memory: Option<usize>,
    /// Without this, no source reads the sales.
    pub has_corrections: bool,
}

/// How far the scenario has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stage {
    pub deliveries: usize,
    pub is_rebuilding: bool,
}

/// Each delivery has an order for its own user, one for the next delivery's, and a bad row.
fn orders(delivery: usize) -> String {
    format!("order,user,shop\n{delivery}a,{delivery},x\n{delivery}b,{},y\nbad\n", delivery + 1)
}

impl Scenario {
    pub fn new(folder: &Path) -> Self {
        let scenario = Self {
            root: folder.join("root"),
            vault: folder.join("vault"),
            memory: None,
            has_corrections: true,
        };
        for name in [
            "in/orders",
            "in/users",
            "in/notes",
            "in/sales",
            "taken/parts",
            "taken/notes",
            "../vault",
        ] {
            fs::create_dir_all(scenario.root.join(name)).unwrap();
        }
        fs::write(scenario.root.join("t.toml"), [TOPOLOGY, CORRECTIONS].concat()).unwrap();
        scenario
    }

    pub fn without_corrections(self) -> Self {
        fs::write(self.root.join("t.toml"), TOPOLOGY).unwrap();
        Self { has_corrections: false, ..self }
    }

    /// Deliveries count from 1. The second orders file is a symbolic link, which is archived by
    /// copying. A delivery corrects one file of the last one's sales, deletes one, and withdraws one.
    pub fn deliver(&self, delivery: usize) {
        for (name, content) in [
            (format!("orders/{delivery}.csv"), orders(delivery)),
            (format!("users/{delivery}.csv"), format!("user,name\n{delivery},n{delivery}\n")),
            (format!("notes/{delivery}.csv"), format!("note\n{delivery}\n")),
            ("sales/corrected.csv".into(), format!("amount\n0\n{delivery}\n")),
            (format!("sales/{delivery}.csv"), format!("amount\n{delivery}0\n")),
            (format!("sales/wrong{delivery}.csv"), format!("amount\n{delivery}00\n")),
        ] {
            let kept = self.vault.join(format!("{delivery}-{}", name.replace('/', "-")));
            let path = self.root.join("in");
            fs::write(&kept, content).unwrap();
            _ = fs::remove_file(path.join(&name));
            match name.as_str() {
                "orders/2.csv" => std::os::unix::fs::symlink(kept, path.join(name)).unwrap(),
                _ => fs::hard_link(kept, path.join(name)).unwrap(),
            }
        }
        if delivery > 1 && self.has_corrections {
            let sale = |name: &str| self.root.join(format!("in/sales/{name}{}.csv", delivery - 1));
            fs::remove_file(sale("")).unwrap();
            let (topology, settings) = job(&self.root, 1);
            crate::withdraw(&topology, &settings, &sale("wrong")).unwrap();
        }
    }

    pub fn take_parts(&self) {
        for part in visible_files(&self.root.join("out/parts")) {
            let taken = self.root.join("taken/parts").join(part.file_name().unwrap());
            // A name that came twice must not hide the first.
            let taken = if taken.exists() { taken.with_added_extension("again") } else { taken };
            fs::rename(part, taken).unwrap();
        }
    }

    pub fn take_notes(&self) {
        let taken = self.root.join("taken/notes");
        let name = entries(&taken).len().to_string();
        fs::rename(self.root.join("log/notes.csv"), taken.join(name)).unwrap();
    }

    /// Returns what the reader has taken, since a rebuild writes all of it again.
    pub fn give_back(&self) {
        for part in entries(&self.root.join("taken/parts")) {
            fs::rename(&part, self.root.join("out/parts").join(part.file_name().unwrap())).unwrap();
        }
        let (taken, notes) = (self.root.join("taken/notes"), self.root.join("log/notes.csv"));
        let all = rows(&[taken.clone(), notes.clone()], "note\n").join("\n");
        fs::write(notes, format!("note\n{all}\n")).unwrap();
        entries(&taken).iter().for_each(|file| fs::remove_file(file).unwrap());
    }

    pub fn watch(&self, workers: usize, options: WatchOptions) -> crate::Result<Summary> {
        let (topology, settings) = job(&self.root, workers);
        crate::watch(&topology, &Settings { memory: self.memory, ..settings }, options)?.join()
    }

    /// Starts again, and checks the result. A rebuild that was not committed has changed nothing.
    pub fn recover(&self, stage: Stage, workers: usize) -> Result<(), String> {
        let summary = self.watch(workers, ONCE).map_err(|error| error.to_string())?;
        let is_rebuilt = stage.is_rebuilding && summary.status.sources["notes"].files == 0;
        self.check(stage.deliveries, is_rebuilt)
    }

    /// The notes were deleted, so a rebuild has none.
    pub fn check(&self, deliveries: usize, is_rebuilt: bool) -> Result<(), String> {
        let all = || 1..=deliveries;
        let (own, early) =
            (all().map(|at| (at, 'a', at)), all().skip(1).map(|at| (at - 1, 'b', at)));
        let shop = |order| if order == 'a' { 'x' } else { 'y' };
        let joined = || own.clone().chain(early.clone());
        let parts = joined().map(|(at, id, user)| format!("{at}{id},{user},{},n{user}", shop(id)));
        let rolled = joined().map(|(at, id, user)| format!("{at}{id},{user},n{user}"));
        let counts = [('x', deliveries), ('y', deliveries - 1)].into_iter();
        let totals = counts.filter(|(_, n)| *n > 0).map(|(shop, n)| format!("{shop},{n}"));
        let notes = all().filter(|_| !is_rebuilt).map(|at| at.to_string());
        let archived =
            all().flat_map(|at| orders(at).lines().map(String::from).collect::<Vec<_>>());
        let rejects = self.rows(&["t.rejects"], "").into_iter().map(|row| {
            let row: serde_json::Value = serde_json::from_str(&row).unwrap_or_default();
            row["file"].as_str().unwrap_or_default().to_owned()
        });

        same("parts", self.rows(&["out/parts", "taken/parts"], "order,user,shop,name\n"), parts)?;
        same("rolled parts", self.rows(&["out/rolled"], "order,user,name\n"), rolled)?;
        same("table", self.rows(&["out/table.csv"], "shop,n\n"), totals.clone())?;
        same("changes", self.latest_changes(), totals)?;
        same("notes", self.rows(&["log/notes.csv", "taken/notes"], "note\n"), notes)?;
        if self.has_corrections {
            let sales = [0, 1, 10, 100].map(|times| times * deliveries);
            same("sales", self.rows(&["out/sales"], "amount\n"), sales.map(|it| it.to_string()))?;
            same(
                "sold",
                self.rows(&["out/sold.csv"], "total\n"),
                [(111 * deliveries).to_string()],
            )?;
        }
        same("rejects", rejects.collect(), all().map(|at| format!("in/orders/{at}.csv")))?;
        same("archive", self.rows(&["done"], ""), archived)?;
        let left = ["in/orders", "in/notes"].iter().flat_map(|name| entries(&self.root.join(name)));
        same("inputs left", left.map(|path| path.display().to_string()).collect(), [])
    }

    fn rows(&self, names: &[&str], header: &str) -> Vec<String> {
        rows(&names.iter().map(|name| self.root.join(name)).collect::<Vec<_>>(), header)
    }

    /// Counts only grow here, so a group's latest row is its greatest. A row that came twice is
    /// kept twice.
    fn latest_changes(&self) -> Vec<String> {
        let mut latest: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for row in self.rows(&["out/changes"], "shop,n,_commit,_deleted\n") {
            let cells: Vec<&str> = row.split(',').take(2).collect();
            let seen = latest.entry(cells[0].to_owned()).or_default();
            if seen.len() == 1 && seen[0] != cells.join(",") {
                seen.clear();
            }
            seen.push(cells.join(","));
        }
        latest.into_values().flatten().collect()
    }
}

fn same(
    what: &str,
    mut found: Vec<String>,
    expected: impl IntoIterator<Item = String>,
) -> Result<(), String> {
    let mut expected = Vec::from_iter(expected);
    found.sort();
    expected.sort();
    if found == expected { Ok(()) } else { Err(format!("{what}: {found:?}, not {expected:?}")) }
}
