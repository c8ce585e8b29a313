//! Resolves the settings that all commands share. A flag overrules the environment, which overrules
//! the settings file. Secrets have no flag, since other users of a machine can read a command line.

use std::io::IsTerminal;
use std::num::NonZero;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use joinflow::{Cluster, Error, Result, Settings};
use serde::{Deserialize, Deserializer};

use super::logging;
use crate::web::{Access, Dashboard};

const MAX_WORKERS: usize = 256;
const MAX_RECORD: ByteSize = ByteSize::b(joinflow::Limits::MOST_RECORD_BYTES as u64);
/// Anyone who can reach a process could guess a shorter secret.
const SAFE_SECRET_BYTES: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
enum LogFormat {
    #[serde(alias = "TEXT")]
    Text,
    #[serde(alias = "JSON")]
    Json,
}

#[derive(Default, Deserialize, clap::Args)]
#[serde(deny_unknown_fields)]
#[command(next_help_heading = "Settings")]
pub struct Flags {
    /// A TOML file of these settings
    #[arg(long, global = true, value_name = "FILE", env = "JOINFLOW_CONFIG")]
    #[serde(skip)]
    config: Option<PathBuf>,
    /// How many mappers, and reducers for each join [default: one for each core]
    #[arg(long, global = true, value_name = "N", env = "JOINFLOW_WORKERS")]
    workers: Option<NonZero<usize>>,
    /// The memory to keep within, such as 512MiB; the rest goes to disk [default: half of what there is]
    #[arg(long, global = true, value_name = "SIZE", env = "JOINFLOW_MEMORY")]
    memory: Option<ByteSize>,
    /// Where `watch` keeps its state: a folder, or an s3:// prefix [default: T.state, beside T.toml]
    #[arg(long, global = true, value_name = "DIR", env = "JOINFLOW_STATE")]
    state: Option<PathBuf>,
    /// Share a `run` or a `watch` among these processes, with a secret in JOINFLOW_CLUSTER_SECRET
    #[arg(
        long,
        global = true,
        value_name = "HOST:PORT,...",
        env = "JOINFLOW_PEERS",
        value_delimiter = ','
    )]
    #[serde(default)]
    peers: Vec<String>,
    /// Which of --peers this one is, from 0
    #[arg(long, global = true, value_name = "N", env = "JOINFLOW_PROCESS")]
    process: Option<usize>,
    #[arg(skip = std::env::var("JOINFLOW_CLUSTER_SECRET").ok())]
    #[serde(alias = "cluster-secret")]
    cluster_secret: Option<String>,
    /// Serve a dashboard and metrics while a job runs: PORT for loopback, or HOST:PORT, which
    /// needs a secret in JOINFLOW_TOKEN
    #[arg(long, global = true, value_name = "ADDR", env = "JOINFLOW_LISTEN")]
    #[serde(default, deserialize_with = "port_or_text")]
    listen: Option<String>,
    /// Never a flag, which other users of the machine could read.
    #[arg(skip = std::env::var("JOINFLOW_TOKEN").ok())]
    token: Option<String>,
    /// A further host name under which the dashboard answers
    #[arg(
        long,
        global = true,
        value_name = "NAME",
        env = "JOINFLOW_ALLOW_HOST",
        value_delimiter = ','
    )]
    #[serde(default, alias = "allow-host")]
    allow_host: Vec<String>,
    /// How messages are written to standard error [default: text]
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        env = "JOINFLOW_LOG_FORMAT",
        ignore_case = true
    )]
    #[serde(alias = "log-format")]
    log_format: Option<LogFormat>,
    /// Write only warnings and errors to standard error
    #[arg(short, long, global = true, env = "JOINFLOW_QUIET", num_args = 0, default_missing_value = "true", value_parser = clap::builder::FalseyValueParser::new())]
    quiet: Option<bool>,
    /// The longest record [default: 16MiB]
    #[arg(long, global = true, value_name = "SIZE", env = "JOINFLOW_MAX_RECORD")]
    #[serde(alias = "max-record")]
    max_record: Option<ByteSize>,
    /// The most columns in a file [default: 20000]
    #[arg(long, global = true, value_name = "N", env = "JOINFLOW_MAX_COLUMNS")]
    #[serde(alias = "max-columns")]
    max_columns: Option<usize>,
    /// The deepest nesting in JSON [default: 128]
    #[arg(long, global = true, value_name = "N", env = "JOINFLOW_MAX_NESTING")]
    #[serde(alias = "max-nesting")]
    max_nesting: Option<usize>,
    /// In `watch`, the most pairs from one key in one commit [default: 100000000]
    #[arg(long, global = true, value_name = "N", env = "JOINFLOW_MAX_PAIRS")]
    #[serde(alias = "max-pairs")]
    max_pairs: Option<u64>,
}

fn port_or_text<'a, D: Deserializer<'a>>(input: D) -> Result<Option<String>, D::Error> {
    let value = toml::Value::deserialize(input)?;
    Ok(Some(value.as_str().map_or(value.to_string(), String::from)))
}

pub struct Setup {
    pub settings: Settings,
    pub quiet: bool,
    access: Option<Access>,
    membership: ClusterSettings,
}

#[derive(Default)]
struct ClusterSettings {
    peers: Vec<String>,
    process: Option<usize>,
    secret: String,
}

impl Setup {
    /// Binds the address of `--listen`, if there is one.
    pub fn dashboard(&self) -> Result<Option<Dashboard>> {
        if self.access.is_some() && !self.settings.leads() {
            tracing::info!("process 0 serves the dashboard of the whole cluster");
            return Ok(None);
        }
        self.access.as_ref().map(Dashboard::bind).transpose()
    }

    /// Joins the cluster, for `run` and `watch`. Other commands need neither `--process` nor the
    /// secret.
    pub fn in_cluster(mut self) -> Result<Self> {
        let ClusterSettings { peers, process, secret } = std::mem::take(&mut self.membership);
        let process = match (process, peers.is_empty()) {
            (None, true) => return Ok(self),
            (Some(process), false) => process,
            _ => return Err(Error::Usage("give both --peers and --process, or neither".into())),
        };
        self.settings.cluster = Some(Cluster::new(peers, process, &secret)?);
        if secret.len() < SAFE_SECRET_BYTES {
            tracing::warn!(
                "the cluster's secret is short enough to guess; use {SAFE_SECRET_BYTES} random characters or more"
            );
        }
        Ok(self)
    }

    /// Refuses the settings of a cluster, since `join` and `sql` run in one process.
    pub fn alone(self, hint: &str) -> Result<Self> {
        let is_alone = self.membership.peers.is_empty() && self.membership.process.is_none();
        if is_alone {
            Ok(self)
        } else {
            Err(Error::Usage(format!("this command runs in one process; for a cluster, {hint}")))
        }
    }

    /// Whether standard error is a terminal on which a display may be drawn.
    pub fn is_interactive(&self) -> bool {
        self.settings.leads()
            && !self.quiet
            && !logging::is_json()
            && std::io::stderr().is_terminal()
    }
}

impl Flags {
    /// Merges the three layers of settings, and starts logging.
    /// Also sets up the process's log and its allocator.
    pub fn resolve(self) -> Result<Setup> {
        let file = self.file()?;
        let quiet = self.quiet.or(file.quiet).unwrap_or(false);
        logging::start(self.log_format.or(file.log_format) == Some(LogFormat::Json), quiet);
        let setup = self.over(file, quiet)?;
        if setup.settings.memory.is_some_and(|memory| memory < 2 * setup.settings.least_memory()) {
            // SAFETY: `main` resolves the settings once, before it starts any thread.
            unsafe { super::allocator::keep_nothing_freed() };
        }
        Ok(setup)
    }

    pub fn resolve_for_library(self) -> Result<Settings> {
        let file = self.file()?;
        Ok(self.over(file, true)?.settings)
    }

    fn file(&self) -> Result<Self> {
        Ok(self.config.as_deref().map(Self::read).transpose()?.unwrap_or_default())
    }

    fn over(self, file: Self, quiet: bool) -> Result<Setup> {
        let mut settings = Settings::default();
        settings.workers = self
            .workers
            .or(file.workers)
            .unwrap_or(settings.workers.min(NonZero::new(MAX_WORKERS).expect("it is not 0")));
        let memory = self.memory.or(file.memory);
        settings.memory = memory.map(|size| size.as_u64().try_into().unwrap_or(usize::MAX));
        let least = ByteSize(settings.least_memory() as u64);
        if let Some(memory) = memory.filter(|&memory| memory < least) {
            tracing::warn!(
                "`memory` is {memory}, but the process may take {least}, the least with this many workers"
            );
        }
        settings.state = self.state.or(file.state);
        settings.max_pairs = self.max_pairs.or(file.max_pairs).unwrap_or(settings.max_pairs);
        let (limits, max_record) = (&mut settings.limits, self.max_record.or(file.max_record));
        limits.record_bytes = max_record.map_or(limits.record_bytes, |size| size.as_u64() as usize);
        limits.columns = self.max_columns.or(file.max_columns).unwrap_or(limits.columns);
        limits.nesting = self.max_nesting.or(file.max_nesting).unwrap_or(limits.nesting);
        if settings.workers.get() > MAX_WORKERS {
            return Err(Error::Usage(format!("`workers` can be at most {MAX_WORKERS}")));
        }
        if max_record > Some(MAX_RECORD) {
            return Err(Error::Usage(format!("`max_record` can be at most {MAX_RECORD}")));
        }
        let is_set = |text: &String| !text.is_empty();
        let access = self.listen.or(file.listen).filter(is_set).map(|listen| Access {
            listen,
            token: self.token.filter(is_set).or(file.token.filter(is_set)),
            hosts: if self.allow_host.is_empty() { file.allow_host } else { self.allow_host },
        });
        let peers = if self.peers.is_empty() { file.peers } else { self.peers };
        let membership = ClusterSettings {
            peers: peers.iter().map(|peer| peer.trim().to_owned()).filter(is_set).collect(),
            process: self.process.or(file.process),
            secret: self.cluster_secret.filter(is_set).or(file.cluster_secret).unwrap_or_default(),
        };
        Ok(Setup { settings, quiet, access, membership })
    }

    /// A path in the file is relative to the file.
    fn read(path: &Path) -> Result<Self> {
        let unusable = |reason: &dyn std::fmt::Display| {
            Error::Usage(format!("cannot use the settings in {}: {reason}", path.display()))
        };
        let bytes = std::fs::read(path).map_err(|error| unusable(&error))?;
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        if is_malformed {
            return Err(unusable(&"it is not valid UTF-8; save it in that encoding"));
        }
        let file: Self = toml::from_str(&text).map_err(|error| unusable(&error))?;
        let locate = |state: PathBuf| match state.to_string_lossy().contains("://") {
            true => state,
            false => path.with_file_name("").join(state),
        };
        Ok(Self { state: file.state.map(locate), ..file })
    }
}
