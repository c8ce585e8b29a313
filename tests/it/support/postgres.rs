//! A database of its own for each test, and a server of its own for the tests that stop or set up one.
//!
//! There is neither unless `JOINFLOW_TEST_POSTGRES` has the `HOST:PORT` of a server on loopback, and
//! `JOINFLOW_POSTGRES_BIN` the folder of PostgreSQL's programs. `.ci/run` sets both.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::watch::until;
use super::{Outcome, Project, finish};

pub const PASSWORD: &str = "a-password-for-tests-only";
/// PostgreSQL does not run as root.
const NOBODY: u32 = 65534;

pub fn programs() -> Option<PathBuf> {
    std::env::var_os("JOINFLOW_POSTGRES_BIN")
        .filter(|_| cfg!(feature = "postgres"))
        .map(PathBuf::from)
}

pub struct Database {
    pub project: Project,
    pub url: String,
}

impl Database {
    pub fn new() -> Option<Self> {
        let server =
            std::env::var("JOINFLOW_TEST_POSTGRES").ok().filter(|_| programs().is_some())?;
        assert!(server.starts_with("127.0.0.1:"), "the server must be on loopback");
        let (url, name) = (format!("postgres://joinflow:{PASSWORD}@{server}"), fastrand::u64(..));
        Self::at(format!("{url}/postgres"))
            .sql(&format!("CREATE DATABASE test_{name} TEMPLATE template0"));
        Some(Self::at(format!("{url}/test_{name}")))
    }

    pub fn at(url: String) -> Self {
        let project = Project::new();
        fs::create_dir(project.path("in")).unwrap();
        Self { project, url }
    }

    /// Writes `t.toml`, in which `@` stands for the database.
    pub fn topology(&self, text: &str) -> &Project {
        self.project.write("t.toml", text.replace('@', &self.url))
    }

    pub fn run(&self, topology: &str) -> Outcome {
        self.topology(topology).joinflow(&["run", "t.toml"])
    }

    fn psql(&self, statements: &str) -> Outcome {
        let mut psql = Command::new(programs().unwrap().join("psql"));
        psql.args(["-XqAt", "-P", "null=NULL", "-d", &self.url, "-c", statements]);
        finish(psql.env("PGTZ", "UTC").env("PGCLIENTENCODING", "UTF8"))
    }

    /// Gives the lines of the result in sorted order, with `|` between cells.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> Vec<String> {
        let mut lines =
            Vec::from_iter(self.psql(statements).exits(0).stdout.lines().map(String::from));
        lines.sort();
        lines
    }

    /// Gives the name and the type of each column, in order.
    pub fn columns(&self, table: &str) -> String {
        self.sql(&format!(
            "SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum) \
             FROM pg_attribute WHERE attrelid = '{table}'::regclass AND attnum > 0 AND NOT attisdropped"
        ))
        .concat()
    }
}

/// It listens on a socket in its folder, unless its settings add a port.
pub struct Server {
    pub folder: Project,
    process: Option<Child>,
    port: String,
}

impl Server {
    pub fn new(port: &str) -> Option<Self> {
        programs()?;
        let server = Self { folder: Project::new(), process: None, port: port.into() };
        server.hand_over(&server.folder.path(""));
        let arguments = [
            "-D",
            "data",
            "-U",
            "joinflow",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-sync",
            "--no-locale",
        ];
        finish(server.command("initdb").args(arguments)).exits(0);
        Some(server)
    }

    /// Makes a file the server's own.
    pub fn hand_over(&self, path: &Path) {
        if is_root() {
            chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(programs().unwrap().join(program));
        if is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir(self.folder.path(""));
        command
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path(&format!(".s.PGSQL.{}", self.port))
    }

    pub fn database(&self) -> Database {
        let folder = self.folder.path("");
        Database::at(format!(
            "host={} port={} user=joinflow dbname=postgres",
            folder.display(),
            self.port
        ))
    }

    /// Returns once the server takes connections. Killing it loses nothing that the system has cached, so it
    /// needs no syncs.
    pub fn start(&mut self, settings: &[&str]) {
        let mut command = self.command("postgres");
        command
            .args(["-D", "data", "-F", "-h", "", "-p", &self.port, "-k"])
            .arg(self.folder.path(""));
        self.process = Some(command.args(settings).stderr(Stdio::null()).spawn().unwrap());
        let database = self.database();
        until(|| database.psql("SELECT").code, Some(0));
    }

    /// Ends every process of the server at once and without a checkpoint, so its next start is a recovery.
    pub fn crash(&mut self) {
        if let Some(mut process) = self.process.take() {
            // SAFETY: `kill` touches no memory, and the id is that of our own child.
            unsafe { libc::kill(process.id() as i32, libc::SIGQUIT) };
            process.wait().unwrap();
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.crash();
    }
}

fn is_root() -> bool {
    tempfile::tempfile().unwrap().metadata().unwrap().uid() == 0
}
