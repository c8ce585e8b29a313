//! Random file operations against a model: every row is unique, and one that is in an input file when
//! `watch` catches up is in the output exactly once.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use super::{ONCE, job, rows, run_watch, scratch};
use crate::{Error, Resolution, Watch, WatchOptions, watch};

#[derive(Default)]
struct Content {
    rows: Vec<String>,
    /// The content has been moved since `watch` last caught up.
    has_moved: bool,
    is_read: bool,
}

struct Folder {
    root: PathBuf,
    random: fastrand::Rng,
    /// Maps each name to its index in `contents`.
    names: BTreeMap<String, usize>,
    contents: Vec<Content>,
    rows_made: usize,
    expected: BTreeSet<String>,
    /// The last operation rewrote this file, which had been read, under its only name.
    rewritten: Option<String>,
    history: Vec<String>,
}

impl Folder {
    fn path(&self, name: &str) -> PathBuf {
        self.root.join("in").join(name)
    }

    /// Adds rows to the model, and returns them as text.
    fn grow(&mut self, content: usize) -> String {
        let first = self.rows_made;
        self.rows_made += self.random.usize(1..3);
        let rows = (first..self.rows_made).map(|row| format!("{row:04}"));
        self.contents[content].rows.extend(rows.clone());
        rows.map(|row| row + "\n").collect()
    }

    fn text(&self, content: usize) -> String {
        self.contents[content].rows.iter().fold("id\n".into(), |text, row| text + row + "\n")
    }

    fn move_in(&mut self, name: &str, bytes: &[u8], content: usize) {
        fs::write(self.path(".incoming"), bytes).unwrap();
        fs::rename(self.path(".incoming"), self.path(name)).unwrap();
        self.names.insert(name.to_owned(), content);
    }

    /// Writes a content under a name that no file has had, which is `like` with a number.
    fn copy(&mut self, content: usize, like: &str, is_packed: bool) -> String {
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        packed.write_all(self.text(content).as_bytes()).unwrap();
        let name = format!("{like}.{}", self.history.len());
        let (name, bytes) = match is_packed {
            true => (name + ".gz", packed.finish().unwrap()),
            false => (name, self.text(content).into_bytes()),
        };
        self.move_in(&name, &bytes, content);
        name
    }

    /// A second delivery of a file that was read is held, and is then ignored.
    fn duplicate(&mut self, running: Option<&Watch>) {
        let Some(&content) = self.random.choice(self.names.values()) else { return };
        let is_packed = self.random.bool();
        let name = self.copy(content, "again.csv", is_packed);
        self.history.push(format!("duplicate {name}"));
        assert_eq!(self.catch_up(running, Resolution::Ignore), [&*name], "{:#?}", self.history);
        self.delete(&name);
    }

    fn new_content(&mut self) -> usize {
        self.contents.push(Content::default());
        self.grow(self.contents.len() - 1);
        self.contents.len() - 1
    }

    fn create(&mut self, name: &str) {
        let content = self.new_content();
        if self.names.contains_key(name) || self.random.bool() {
            return self.move_in(name, self.text(content).as_bytes(), content);
        }
        fs::write(self.path(name), self.text(content)).unwrap();
        self.names.insert(name.to_owned(), content);
    }

    fn operate(&mut self) {
        let [name, other] = [(); 2].map(|()| {
            let folder = self.random.choice(["", "x/", "y/"]).unwrap();
            format!("{folder}{}.csv", self.random.char('a'..='b'))
        });
        let operations = ["create", "append", "touch", "rewrite", "delete"];
        let moves = ["copy over", "gzip", "rename", "link", "copy and delete", "rotate"];
        let operation = self.random.choice([&operations[..], &moves].concat()).unwrap();
        self.rewritten = None;
        match self.names.get(&name).copied().filter(|_| operation != "create") {
            None => {
                self.history.push(format!("create {name}"));
                return self.create(&name);
            }
            Some(content) if !moves.contains(&operation) => self.change(operation, &name, content),
            Some(content) if std::mem::replace(&mut self.contents[content].has_moved, true) => {
                return;
            }
            Some(content) => self.relocate(operation, &name, &other, content),
        }
        self.history.push(format!("{operation} {name} ({other})"));
    }

    fn is_only_name(&self, content: usize) -> bool {
        self.names.values().filter(|other| **other == content).count() == 1
    }

    fn change(&mut self, operation: &str, name: &str, content: usize) {
        let mut file = File::options().append(true).open(self.path(name)).unwrap();
        match operation {
            "append" => file.write_all(self.grow(content).as_bytes()).unwrap(),
            "touch" => file.set_modified(SystemTime::now()).unwrap(),
            "rewrite" => {
                let is_known = self.contents[content].is_read && !self.contents[content].has_moved;
                self.rewritten = (is_known && self.is_only_name(content)).then(|| name.to_owned());
                self.contents[content].rows.clear();
                self.grow(content);
                fs::write(self.path(name), self.text(content)).unwrap();
            }
            _ => self.delete(name),
        }
    }

    fn delete(&mut self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
        self.names.remove(name);
    }

    /// A copy of a file with several names would be a second file with the same rows.
    fn relocate(&mut self, operation: &str, name: &str, other: &str, content: usize) {
        match operation {
            "copy over" if self.is_only_name(content) => {
                if self.random.bool() {
                    self.grow(content);
                }
                self.move_in(name, self.text(content).as_bytes(), content);
            }
            "gzip" | "copy and delete" if self.is_only_name(content) => {
                self.delete(name);
                self.copy(content, other, operation == "gzip");
            }
            // The new file is written in place as by `copytruncate`, or moved in as by `create`.
            "rotate" if self.is_only_name(content) && self.contents[content].is_read => {
                let is_packed = self.random.bool();
                self.copy(content, name, is_packed);
                let successor = self.new_content();
                match self.random.bool() {
                    true => fs::write(self.path(name), self.text(successor)).unwrap(),
                    false => self.move_in(name, self.text(successor).as_bytes(), successor),
                }
                self.contents[successor].has_moved = true;
                self.names.insert(name.to_owned(), successor);
            }
            "rename" if self.names.get(other) != Some(&content) => {
                fs::rename(self.path(name), self.path(other)).unwrap();
                self.names.remove(name);
                self.names.insert(other.to_owned(), content);
            }
            "link" if !self.names.contains_key(other) => {
                fs::hard_link(self.path(name), self.path(other)).unwrap();
                self.names.insert(other.to_owned(), content);
            }
            _ => {}
        }
    }

    /// Returns the files that were held, each of which has then been given this answer.
    fn catch_up(&self, running: Option<&Watch>, answer: Resolution) -> Vec<String> {
        let (topology, settings) = job(&self.root, 1);
        let look = || running.map_or_else(|| drop(run_watch(&self.root, 1, ONCE).unwrap()), drop);
        let wait =
            |name| crate::wait(&topology, &settings, &self.path(name), Duration::from_secs(30));
        let mut held = Vec::new();
        look();
        for name in self.names.keys() {
            // A running `watch` may see the middle of a rotation, when both files are there.
            let is_passing = |error: Error| {
                error.to_string().contains("duplicate") && answer == Resolution::AsNew
            };
            let start = Instant::now();
            while wait(name).is_err_and(is_passing) && start.elapsed() < Duration::from_secs(30) {
                std::thread::yield_now();
            }
            if let Err(error) = wait(name) {
                assert!(matches!(error, Error::Held { .. }), "{error}: {:#?}", self.history);
                crate::resolve(&topology, &settings, &self.path(name), answer).unwrap();
                look();
                wait(name).unwrap();
                held.push(name.clone());
            }
        }
        held
    }

    fn check(&mut self) {
        for &content in self.names.values() {
            self.expected.extend(self.contents[content].rows.iter().cloned());
            (self.contents[content].has_moved, self.contents[content].is_read) = (false, true);
        }
        let found = rows(&[self.root.join("out.csv")], "id\n");
        let repeated = found.windows(2).find(|pair| pair[0] == pair[1]);
        let lost = self.expected.iter().find(|row| found.binary_search(row).is_err());
        assert_eq!((repeated, lost), (None, None), "{:#?}", self.history);
    }
}

fn play(seed: u64, on_change: &str) {
    let scratch = scratch();
    let (names, contents, rows_made, expected, rewritten, history) = Default::default();
    let (root, random) = (scratch.path().to_owned(), fastrand::Rng::with_seed(seed));
    let mut folder =
        Folder { root, random, names, contents, rows_made, expected, rewritten, history };
    let source = format!("source.s = {{ path = 'in', settle = '0s', on_change = '{on_change}' }}");
    ["x", "y"].iter().for_each(|name| fs::create_dir_all(folder.path(name)).unwrap());
    fs::write(folder.path("../t.toml"), source + "\nsink.s = { input = 's', path = 'out.csv' }")
        .unwrap();
    let (topology, settings) = job(&folder.root, 1);
    let mut running = None;
    for _ in 0..25 {
        if folder.random.u8(..4) == 0 {
            let start = || watch(&topology, &settings, WatchOptions::default()).unwrap();
            running = running.take().map_or_else(|| Some(start()), |_| None);
        }
        (0..folder.random.u8(1..6)).for_each(|_| folder.operate());
        folder.history.push(format!("catch up; seed {seed}, running: {}", running.is_some()));
        let held = folder.catch_up(running.as_ref(), Resolution::AsNew);
        let is_held = |name: &String| held.contains(name);
        match on_change {
            "hold" => assert!(folder.rewritten.iter().all(is_held), "{:#?}", folder.history),
            _ => assert!(held.is_empty(), "{held:?}: {:#?}", folder.history),
        }
        if folder.random.u8(..4) == 0 {
            folder.duplicate(running.as_ref());
        }
        folder.check();
    }
}

#[test]
fn every_row_is_read_once_where_changed_files_are_new() {
    (0..6).for_each(|seed| play(seed, "new"));
}

#[test]
fn every_row_is_read_once_where_changed_files_are_held_and_resolved() {
    (100..103).for_each(|seed| play(seed, "hold"));
}
