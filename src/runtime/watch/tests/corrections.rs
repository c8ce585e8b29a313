//! Random corrections, moves and deletions against a model: whenever `watch` has caught up, its table
//! has the rows of the files that are there and are not withdrawn.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use super::{ONCE, job, rows, run_watch, scratch};
use crate::WatchOptions;

#[derive(Clone, Default)]
struct Content {
    rows: Vec<String>,
    is_withdrawn: bool,
}

struct Folder {
    root: PathBuf,
    random: fastrand::Rng,
    files: BTreeMap<String, Content>,
    /// These contents were deleted, and may come back under any name.
    deleted: Vec<Content>,
    rows_made: usize,
    history: Vec<String>,
}

impl Folder {
    fn path(&self, name: &str) -> PathBuf {
        self.root.join("in").join(name)
    }

    /// Writes a file in place, or moves it in.
    fn write(&mut self, name: &str, content: Content) {
        let text = content.rows.iter().fold("id\n".to_owned(), |text, row| text + row + "\n");
        let first = self.random.choice([".incoming", name]).unwrap();
        let first = self.path(first);
        fs::write(&first, text).unwrap();
        fs::rename(first, self.path(name)).unwrap();
        self.files.insert(name.to_owned(), content);
    }

    /// Every new content has a row of its own, so no two files are duplicates.
    fn with_new_row(&mut self, mut rows: Vec<String>) -> Content {
        self.rows_made += 1;
        rows.push(self.rows_made.to_string());
        Content { rows, is_withdrawn: false }
    }

    fn operate(&mut self) {
        let [name, other] = [(); 2].map(|()| {
            format!(
                "{}{}.csv",
                self.random.choice(["", "x/x"]).unwrap(),
                self.random.char('a'..='c')
            )
        });
        let operations = ["correct", "append", "delete", "return", "rename", "copy and delete"];
        let operation = self.random.choice(operations).unwrap();
        self.history.push(format!("{operation} {name} ({other})"));
        match (operation, self.files.get(&name).cloned()) {
            ("return", None) if let Some(content) = self.deleted.pop() => {
                self.write(&name, content)
            }
            ("delete", Some(content)) => {
                fs::remove_file(self.path(&name)).unwrap();
                self.files.remove(&name);
                self.deleted.extend((!content.is_withdrawn).then_some(content));
            }
            // A withdrawn content that takes another file's place is that file's new version.
            ("rename" | "copy and delete", Some(content)) => {
                if name == other || content.is_withdrawn {
                    return;
                }
                self.files.remove(&name);
                if operation == "rename" {
                    fs::rename(self.path(&name), self.path(&other)).unwrap();
                    self.files.insert(other, content);
                } else {
                    self.write(&other, content);
                    fs::remove_file(self.path(&name)).unwrap();
                }
            }
            (_, old) => {
                let mut rows = old.unwrap_or_default().rows;
                rows.retain(|_| operation == "append" || self.random.bool());
                let content = self.with_new_row(rows);
                self.write(&name, content);
            }
        }
    }

    fn withdraw(&mut self) {
        let Some(name) = self.random.choice(self.files.keys()).cloned() else { return };
        self.history.push(format!("withdraw {name}"));
        let (topology, settings) = job(&self.root, 1);
        crate::withdraw(&topology, &settings, &self.path(&name)).unwrap();
        self.files.get_mut(&name).unwrap().is_withdrawn = true;
    }

    fn catch_up(&mut self) {
        let rebuild = self.random.u8(..5) == 0;
        self.history.push(format!("catch up, rebuild: {rebuild}"));
        let summary = run_watch(&self.root, 1, WatchOptions { rebuild, ..ONCE });
        let summary = summary.unwrap_or_else(|error| panic!("{error}: {:?}", self.history));
        let source = &summary.status.sources["s"];
        let counted = self.files.values().filter(|it| !it.is_withdrawn);
        let mut expected = Vec::from_iter(counted.flat_map(|it| it.rows.clone()));
        expected.sort();
        assert!(source.held.is_empty(), "{:?}: {:?}", source.held, self.history);
        assert_eq!(rows(&[self.root.join("out")], "id\n"), expected, "{:?}", self.history);
        assert_eq!(
            source.rows - source.withdrawn_rows,
            expected.len() as u64,
            "{:?}",
            self.history
        );
    }
}

#[test]
fn a_table_has_the_rows_of_the_files_that_count() {
    let first: u64 = std::env::var("JOINFLOW_TEST_SEED").map_or(0, |seed| seed.parse().unwrap());
    for seed in 10 * first..10 * (first + 1) {
        let scratch = scratch();
        let (root, random) = (scratch.path().to_owned(), fastrand::Rng::with_seed(seed));
        let (files, deleted, rows_made, history) = Default::default();
        let mut folder = Folder { root, random, files, deleted, rows_made, history };
        let topology = "[source.s]
            path = 'in'
            settle = '0s'
            corrections = true
            on_delete = 'withdraw'
            [sink.s]
            input = 's'
            path = 'out'";
        fs::create_dir_all(folder.path("x")).unwrap();
        fs::write(folder.root.join("t.toml"), topology).unwrap();
        for _ in 0..20 {
            (0..folder.random.u8(1..4)).for_each(|_| folder.operate());
            folder.catch_up();
            if folder.random.u8(..5) == 0 {
                folder.withdraw();
                folder.catch_up();
            }
        }
    }
}
