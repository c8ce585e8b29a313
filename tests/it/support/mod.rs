//! A scratch folder to run joinflow in, and ways to read what it wrote.

pub mod browser;
#[cfg(feature = "s3")]
pub mod bucket;
#[cfg(feature = "cluster")]
pub mod cluster;
pub mod imports;
pub mod parquet;
pub mod postgres;
#[cfg(feature = "s3")]
pub mod proxy;
pub mod watch;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// A temporary folder, which is also the working folder of its commands.
pub struct Project(tempfile::TempDir);

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        self
    }

    /// Standard error holds each of `phrases`.
    #[track_caller]
    pub fn says(self, phrases: &[&str]) -> Self {
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "`{phrase}` is not in:\n{}", self.stderr);
        }
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

impl Project {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Makes the file's folders too.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn joinflow(&self, args: &[&str]) -> Outcome {
        finish(&mut self.command(args))
    }

    /// Writes `t.toml`, and runs it.
    pub fn run(&self, topology: &str, args: &[&str]) -> Outcome {
        self.write("t.toml", topology).joinflow(&[&["run", "t.toml"], args].concat())
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_joinflow"));
        command.args(args).current_dir(self.0.path()).stdin(Stdio::null());
        command
    }

    /// The rows of a file, or of all the parts in a folder. See [`rows`].
    pub fn rows(&self, name: &str) -> Vec<String> {
        let mut all: Vec<String> = files(&self.path(name))
            .iter()
            .flat_map(|file| rows(&fs::read_to_string(file).unwrap()))
            .collect();
        all.sort();
        all
    }
}

pub fn finish(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Outcome {
        code: output.status.code(),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
    }
}

/// The number after `name` in one of a process's files in `/proc`.
#[cfg(target_os = "linux")]
pub fn figure(process: u32, file: &str, name: &str) -> usize {
    let text = fs::read_to_string(format!("/proc/{process}/{file}")).unwrap();
    text.split(name).nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

/// A header, and a line for each number below `count`.
pub fn table(header: &str, count: usize, line: impl Fn(usize) -> String) -> String {
    [header.to_owned()].into_iter().chain((0..count).map(line)).map(|line| line + "\n").collect()
}

/// The lines after the header, sorted.
pub fn rows(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = text.lines().skip(1).map(str::to_owned).collect();
    lines.sort();
    lines
}

/// A file itself, or the files that a reader sees below a folder, in order of name.
pub fn files(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = path.read_dir() else {
        return Vec::from_iter(path.is_file().then(|| path.to_owned()));
    };
    let visible = entries
        .map(Result::unwrap)
        .filter(|entry| !entry.file_name().to_string_lossy().starts_with(['.', '_']));
    let mut found: Vec<PathBuf> = visible.flat_map(|entry| files(&entry.path())).collect();
    found.sort();
    found
}
