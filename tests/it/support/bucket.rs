//! A prefix of its own in the bucket `tests`, on the S3 server that JOINFLOW_TEST_S3 names. Tests pass
//! over what needs one where that is unset.

use std::process::Command;

use futures::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{ObjectStore, ObjectStoreExt};
use tokio::runtime::Runtime;

use super::{Outcome, Project, finish, rows};

pub const KEY_ID: &str = "joinflow-tests";
pub const KEY: &str = "a-key-for-tests-only";

pub struct Bucket {
    pub project: Project,
    /// `HOST:PORT`, on loopback.
    pub server: String,
    prefix: String,
    client: AmazonS3,
    runtime: Runtime,
}

impl Bucket {
    pub fn new() -> Option<Self> {
        let server = std::env::var("JOINFLOW_TEST_S3").ok()?;
        assert!(server.starts_with("127.0.0.1:"), "the server must be on loopback");
        let client = (AmazonS3Builder::new().with_bucket_name("tests").with_region("us-east-1"))
            .with_endpoint(format!("http://{server}"))
            .with_allow_http(true)
            .with_access_key_id(KEY_ID)
            .with_secret_access_key(KEY);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (project, prefix) = (Project::new(), format!("{:016x}", fastrand::u64(..)));
        project.write("tmp/.keep", "");
        Some(Self { project, server, prefix, client: client.build().unwrap(), runtime })
    }

    pub fn url(&self, name: &str) -> String {
        format!("s3://tests/{}/{name}", self.prefix)
    }

    /// `@` in an argument stands for the prefix, and so does `${B}` in a topology.
    pub fn command(&self, args: &[&str]) -> Command {
        let args: Vec<String> = args.iter().map(|arg| arg.replace('@', &self.url(""))).collect();
        let mut command = self.project.command(&Vec::from_iter(args.iter().map(String::as_str)));
        with_keys(&mut command, &self.server);
        command
            .env("B", self.url("").trim_end_matches('/'))
            .env("TMPDIR", self.project.path("tmp"));
        command
    }

    pub fn joinflow(&self, args: &[&str]) -> Outcome {
        finish(&mut self.command(args))
    }

    fn key(&self, name: &str) -> object_store::path::Path {
        object_store::path::Path::parse(format!("{}/{name}", self.prefix)).unwrap()
    }

    pub fn put(&self, name: &str, content: impl Into<Vec<u8>>) -> &Self {
        self.runtime.block_on(self.client.put(&self.key(name), content.into().into())).unwrap();
        self
    }

    pub fn get(&self, name: &str) -> Vec<u8> {
        let bytes = async { self.client.get(&self.key(name)).await?.bytes().await };
        self.runtime.block_on(bytes).unwrap().into()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.get(name)).unwrap()
    }

    pub fn delete(&self, name: &str) {
        self.runtime.block_on(self.client.delete(&self.key(name))).unwrap();
    }

    /// Every object below a folder, hidden ones too, in order.
    pub fn all(&self, folder: &str) -> Vec<String> {
        let listed = self
            .runtime
            .block_on(self.client.list(Some(&self.key(folder))).try_collect::<Vec<_>>());
        listed
            .unwrap()
            .iter()
            .map(|it| it.location.as_ref()[self.prefix.len() + 1..].to_owned())
            .collect()
    }

    /// Those that a reader sees.
    pub fn names(&self, folder: &str) -> Vec<String> {
        self.all(folder).into_iter().filter(|name| !name.contains("/.")).collect()
    }

    pub fn rows(&self, folder: &str) -> Vec<String> {
        let mut all: Vec<String> =
            self.names(folder).iter().flat_map(|it| rows(&self.text(it))).collect();
        all.sort();
        all
    }
}

/// Static keys and an endpoint, so that nothing asks a cloud's metadata service.
pub fn with_keys<'a>(command: &'a mut Command, server: &str) -> &'a mut Command {
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("AWS_")) {
        command.env_remove(name);
    }
    let endpoint = format!("http://{server}");
    command.envs([
        ("AWS_ACCESS_KEY_ID", KEY_ID),
        ("AWS_SECRET_ACCESS_KEY", KEY),
        ("AWS_REGION", "us-east-1"),
        ("AWS_ENDPOINT_URL", &endpoint),
        ("NO_PROXY", "127.0.0.1"),
    ])
}
