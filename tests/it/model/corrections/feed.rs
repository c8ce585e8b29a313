//! The files that count, and the random changes to them.

use std::fs;

use fastrand::Rng;

use super::graph::{Graph, LOOKUP, SOURCES};
use crate::model::draw::{self, Scale};
use crate::model::{LINES_PER_FILE, Row};
use crate::support::Project;

struct File {
    source: usize,
    name: String,
    rank: u64,
    rows: Vec<Row>,
    /// `watch` has not been started since the file was added or replaced.
    is_unread: bool,
}

#[derive(Debug)]
pub enum Change {
    Written(String),
    Withdrawn(#[expect(dead_code, reason = "a failure shows it")] String),
    Deleted(#[expect(dead_code, reason = "a failure shows it")] String),
}

pub struct Feed {
    scale: Scale,
    files: Vec<File>,
    ranks: u64,
    lines: u64,
}

impl Feed {
    /// The second source may get its first file later, and so its columns.
    pub fn start(project: &Project, rng: &mut Rng, scale: Scale) -> Self {
        let mut feed = Self { scale, files: Vec::new(), ranks: 0, lines: 0 };
        for (source, files) in [(0, rng.usize(1..=2)), (1, rng.usize(..=2)), (LOOKUP, 1)] {
            project.write(&format!("in/n{source}/.keep"), "");
            (0..files).for_each(|_| _ = feed.add(project, rng, source));
        }
        feed
    }

    pub fn rows(&self) -> [Vec<Row>; SOURCES] {
        let mut all: [Vec<Row>; SOURCES] = Default::default();
        for file in &self.files {
            let placed = |(row, line): (&Row, u64)| Row { position: vec![line], ..row.clone() };
            all[file.source].extend(file.rows.iter().zip(file.rank * LINES_PER_FILE..).map(placed));
        }
        all
    }

    pub fn note_read(&mut self) {
        self.files.iter_mut().for_each(|file| file.is_unread = false);
    }

    pub fn change(&mut self, project: &Project, rng: &mut Rng, graph: &Graph) -> Change {
        let can_change = |file: &File| graph.has_corrections(file.source) && !file.is_unread;
        let read = (0..self.files.len()).filter(|&at| can_change(&self.files[at]));
        match (rng.choice(Vec::from_iter(read)), rng.u8(..10)) {
            (Some(at), 0..=4) => self.replace(project, rng, at),
            (Some(at), 5) => {
                let name = self.files.remove(at).name;
                project.joinflow(&["withdraw", "t.toml", &name]).exits(0);
                Change::Withdrawn(name)
            }
            (Some(at), 6) => {
                let name = self.files.remove(at).name;
                fs::remove_file(project.path(&name)).unwrap();
                Change::Deleted(name)
            }
            _ => {
                // Files that one scan finds are ranked by their source, and then by their name.
                let unread = self.files.iter().filter(|file| file.is_unread);
                let source = rng.usize(unread.map(|file| file.source).max().unwrap_or(0)..LOOKUP);
                self.add(project, rng, source)
            }
        }
    }

    fn row(&mut self, rng: &mut Rng, source: usize) -> Row {
        self.lines += 1;
        draw::row(rng, self.scale, source.min(1), self.lines)
    }

    fn add(&mut self, project: &Project, rng: &mut Rng, source: usize) -> Change {
        self.ranks += 1;
        let most = self.scale.rows[source.min(1)];
        let rows = (0..rng.usize(most / 2..=most)).map(|_| self.row(rng, source)).collect();
        let (name, rank) = (format!("in/n{source}/{:03}.csv", self.ranks), self.ranks);
        self.files.push(File { source, name, rank, rows, is_unread: true });
        self.write(project, self.files.len() - 1)
    }

    /// The new version drops, alters, repeats and adds rows, and may be in another order.
    fn replace(&mut self, project: &Project, rng: &mut Rng, at: usize) -> Change {
        let (source, mut rows) = (self.files[at].source, Vec::new());
        for old in std::mem::take(&mut self.files[at].rows) {
            let new = self.row(rng, source);
            match rng.u8(..14) {
                0 | 1 => {}
                2 => rows.push(Row { v: new.v, ..old }),
                3 => rows.push(Row { a: new.a, ..old }),
                4 => rows.extend([old.clone(), old]),
                5 => rows.extend([new, old]),
                _ => rows.push(old),
            }
        }
        match rng.u8(..12) {
            0 => rows.truncate(1),
            1 | 2 => rng.shuffle(&mut rows),
            3..=5 => rows.push(self.row(rng, source)),
            _ => {}
        }
        // A new version without rows would be held.
        if rows.is_empty() {
            rows.push(self.row(rng, source));
        }
        (self.files[at].rows, self.files[at].is_unread) = (rows, true);
        self.write(project, at)
    }

    fn write(&self, project: &Project, at: usize) -> Change {
        let File { name, rows, .. } = &self.files[at];
        let lines: String = rows.iter().map(|row| row.line() + "\n").collect();
        project.move_in(name, format!("{}\n{lines}", Row::HEADER));
        Change::Written(name.clone())
    }
}
