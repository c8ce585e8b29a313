//! A [`Store`] that speaks S3 through `object_store`. Requests run on a Tokio runtime of this module's
//! own, so callers simply block, and each is retried for as long as its failure may be transient.

mod failure;
mod transport;

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, mpsc};
use std::time::{Duration, Instant};

use bytes::Bytes;
use failure::Failure;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Setting};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path as Key;
use object_store::{
    BackoffConfig, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, RetryConfig,
    UpdateVersion,
};
use tokio::runtime::{Builder, Runtime};
use transport::{Connector, IF_MATCH, UnusableKeys};

use super::store::{IN_FLIGHT, Object, Page, PendingRequest, SaveBytes, Store};
use crate::storage::locked;

/// How long a request is tried again once the server has answered another.
const RETRY_TIME: Duration = Duration::from_secs(60);
/// Before any answer, a request is retried only briefly, since a wrong address is the likelier
/// cause.
const FIRST_RETRY_TIME: Duration = Duration::from_secs(3);
const PAUSES: Range<Duration> = Duration::from_millis(25)..Duration::from_secs(5);

struct S3 {
    bucket: String,
    client: AmazonS3,
    /// A client that deletes each object by a request of its own, which can then have a condition.
    deleter: OnceLock<AmazonS3>,
    runtime: &'static Runtime,
    is_up: AtomicBool,
}

/// Connections, and the threads that drive them, last as long as the process.
pub(super) fn connect(bucket: &str) -> io::Result<&'static dyn Store> {
    static OPEN: Mutex<BTreeMap<String, &S3>> = Mutex::new(BTreeMap::new());
    let mut open = locked(&OPEN);
    if let Some(&known) = open.get(bucket) {
        return Ok(known);
    }
    let client = build(builder(bucket)?)?;
    let runtime = match open.values().next() {
        Some(other) => other.runtime,
        None => {
            let mut builder = Builder::new_multi_thread();
            builder.worker_threads(IN_FLIGHT).thread_name("s3").enable_all();
            Box::leak(Box::new(builder.build()?))
        }
    };
    let (deleter, is_up) = Default::default();
    let new = Box::leak(Box::new(S3 { bucket: bucket.into(), client, deleter, runtime, is_up }));
    open.insert(bucket.to_owned(), new);
    Ok(new)
}

fn builder(bucket: &str) -> io::Result<AmazonS3Builder> {
    let backoff = BackoffConfig { init_backoff: PAUSES.start, max_backoff: PAUSES.end, base: 3.0 };
    let retry = RetryConfig { backoff, max_retries: 3, retry_timeout: FIRST_RETRY_TIME };
    let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry);
    let value = |setting| builder.get_config_value(&setting);
    if std::env::var_os("AWS_PROFILE").is_some() && value(Setting::AccessKeyId).is_none() {
        return Err(io::Error::other(
            "AWS_PROFILE is set, but profiles are not read; put its keys in the environment, as \
             `aws configure export-credentials --format env` prints them",
        ));
    }
    let endpoint = value(Setting::S3Endpoint).or(value(Setting::Endpoint));
    match endpoint.as_ref().map(|url| url.split_once("://")) {
        Some(Some(("http", _))) => builder = builder.with_allow_http(true),
        Some(Some(("https", _))) | None => {}
        Some(_) => return Err(io::Error::other("start AWS_ENDPOINT_URL with https:// or http://")),
    }
    Ok(builder.with_http_connector(Connector))
}

fn build(builder: AmazonS3Builder) -> io::Result<AmazonS3> {
    builder.build().map_err(|error| io::Error::other(format!("check the AWS_ settings: {error}")))
}

impl S3 {
    /// `object_store` retries briefly, and only what it knows to be safe. Here every request is safe to
    /// repeat, so this also outlasts an answer that breaks off, and a server that restarts.
    async fn retry<T, F>(&self, request: impl Fn() -> F) -> io::Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let (start, mut pause) = (Instant::now(), PAUSES.start);
        loop {
            let failure = match request().await {
                Ok(answer) => {
                    self.is_up.store(true, Relaxed);
                    return Ok(answer);
                }
                Err(error) => Failure::of(&error),
            };
            if !failure.is_transient {
                return Err(failure.into());
            }
            if start.elapsed()
                > if self.is_up.load(Relaxed) { RETRY_TIME } else { FIRST_RETRY_TIME }
            {
                self.is_up.store(false, Relaxed);
                return Err(failure.into());
            }
            if pause > Duration::from_secs(1) {
                tracing::warn!("s3://{}: {}; trying again", self.bucket, failure.message);
            }
            tokio::time::sleep(pause).await;
            pause = PAUSES.end.min(2 * pause);
        }
    }

    /// The caller's thread may belong to a runtime of its own, so it only waits on a channel.
    fn start<T, U, F>(
        &'static self,
        key: &str,
        request: impl Fn(&'static AmazonS3, Key) -> F + Send + Sync + 'static,
        then: impl FnOnce(T) -> io::Result<U> + Send + 'static,
    ) -> PendingRequest<U>
    where
        F: Future<Output = object_store::Result<T>> + Send,
        T: Send,
        U: Send + 'static,
    {
        let ((send, answer), key) = (mpsc::channel(), parse(key));
        self.runtime.spawn(async move {
            let outcome = async {
                let key = key?;
                then(self.retry(|| request(&self.client, key.clone())).await?)
            };
            _ = send.send(outcome.await);
        });
        Box::new(move || answer.recv().map_err(|_| io::Error::other("the request was lost"))?)
    }
}

fn parse(key: &str) -> io::Result<Key> {
    Key::parse(key).map_err(|error| Failure::of(&error.into()).into())
}

fn etag(etag: Option<String>) -> io::Result<String> {
    etag.ok_or_else(|| {
        io::Error::other("the server gives no ETag, by which objects are told apart")
    })
}

fn object(meta: ObjectMeta) -> io::Result<Object> {
    let (key, written) = (meta.location.into(), meta.last_modified.timestamp());
    Ok(Object { key, size: meta.size, etag: etag(meta.e_tag)?, written })
}

impl Store for S3 {
    fn head(&'static self, key: &str) -> io::Result<Object> {
        self.start(key, |client, key| async move { client.head(&key).await }, object)()
    }

    fn get(&'static self, key: &str) -> PendingRequest<(Bytes, Object)> {
        let request = |client: &'static AmazonS3, key| async move {
            let found = client.get(&key).await?;
            Ok((found.meta.clone(), found.bytes().await?))
        };
        self.start(key, request, |(meta, bytes)| Ok((bytes, object(meta)?)))
    }

    fn get_range(
        &'static self,
        object: &Object,
        range: Range<u64>,
        save: SaveBytes,
    ) -> PendingRequest<u64> {
        let (if_match, range) = (Some(object.etag.clone()), Some(range.into()));
        let options = GetOptions { if_match, range, ..GetOptions::default() };
        let request = move |client: &'static AmazonS3, key| {
            let options = options.clone();
            async move { client.get_opts(&key, options).await?.bytes().await }
        };
        self.start(&object.key, request, save)
    }

    fn list(
        &'static self,
        prefix: &str,
        deep: bool,
        most: usize,
        page_token: Option<String>,
    ) -> PendingRequest<Page> {
        let (delimiter, max_keys) = ((!deep).then(|| "/".into()), Some(most));
        let options =
            PaginatedListOptions { delimiter, max_keys, page_token, ..Default::default() };
        let prefix = Some(prefix.to_owned()).filter(|prefix| !prefix.is_empty());
        let request = move |client: &'static AmazonS3, _| {
            let (prefix, options) = (prefix.clone(), options.clone());
            async move { client.list_paginated(prefix.as_deref(), options).await }
        };
        self.start("", request, |mut page| {
            // Nothing more is known of these objects, and no more is needed to refuse them by name.
            let UnusableKeys(keys) = page.result.extensions.remove().unwrap_or_default();
            let unusable = |key| Ok(Object { key, size: 1, etag: String::new(), written: 0 });
            let objects = page.result.objects.into_iter().map(object);
            let objects =
                objects.chain(keys.into_iter().map(unusable)).collect::<io::Result<_>>()?;
            let folders = page.result.common_prefixes.into_iter().map(String::from).collect();
            Ok(Page { objects, folders, next: page.page_token })
        })
    }

    fn put(&'static self, key: &str, bytes: Bytes) -> PendingRequest<()> {
        let request = move |client: &'static AmazonS3, key| {
            let bytes = bytes.clone();
            async move { client.put(&key, bytes.into()).await }
        };
        self.start(key, request, |_| Ok(()))
    }

    fn put_if(&'static self, key: &str, bytes: Bytes, old: Option<&str>) -> io::Result<String> {
        let version = |old: &str| UpdateVersion { e_tag: Some(old.into()), version: None };
        let mode = old.map(version).map_or(PutMode::Create, PutMode::Update);
        let request = move |client: &'static AmazonS3, key| {
            let (bytes, mode) = (bytes.clone(), mode.clone());
            async move { client.put_opts(&key, bytes.into(), mode.into()).await }
        };
        self.start(key, request, |written| etag(written.e_tag))()
    }

    fn copy(&'static self, from: &str, to: &str) -> io::Result<()> {
        let from = parse(from)?;
        let request = move |client: &'static AmazonS3, to| {
            let from = from.clone();
            async move { client.copy(&from, &to).await }
        };
        self.start(to, request, Ok)()
    }

    fn delete(&'static self, keys: Vec<String>) -> io::Result<()> {
        let keys = keys.iter().map(|key| parse(key)).collect::<io::Result<Vec<_>>>()?;
        let request = move |client: &'static AmazonS3, _| {
            client.delete_stream(stream::iter(keys.clone()).map(Ok).boxed()).try_collect::<Vec<_>>()
        };
        self.start("", request, |_| Ok(()))()
    }

    fn delete_if(&'static self, key: &str, etag: &str) -> io::Result<()> {
        let deleter = match self.deleter.get() {
            Some(deleter) => deleter,
            None => {
                let deleter = build(builder(&self.bucket)?.with_disable_bulk_delete(true))?;
                self.deleter.get_or_init(|| deleter)
            }
        };
        let etag = etag.to_owned();
        let request =
            move |_, key| IF_MATCH.scope(etag.clone(), async move { deleter.delete(&key).await });
        match self.start(key, request, Ok)() {
            Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                self.delete(vec![key.into()])
            }
            deleted => deleted,
        }
    }

    fn begin_upload(&'static self, key: &str) -> io::Result<String> {
        self.start(key, |client, key| async move { client.create_multipart(&key).await }, Ok)()
    }

    fn put_piece(
        &'static self,
        key: &str,
        id: &str,
        index: usize,
        bytes: Bytes,
    ) -> PendingRequest<String> {
        let id = id.to_owned();
        let request = move |client: &'static AmazonS3, key| {
            let (id, bytes) = (id.clone(), bytes.clone());
            async move { client.put_part(&key, &id, index, bytes.into()).await }
        };
        self.start(key, request, |piece| Ok(piece.content_id))
    }

    fn complete_upload(&'static self, key: &str, id: &str, pieces: &[String]) -> io::Result<()> {
        let (id, pieces) = (id.to_owned(), pieces.to_vec());
        let request = move |client: &'static AmazonS3, key| {
            let pieces = pieces.iter().cloned().map(|content_id| PartId { content_id }).collect();
            let id = id.clone();
            async move { client.complete_multipart(&key, &id, pieces).await }
        };
        self.start(key, request, |_| Ok(()))()
    }

    fn abort_upload(&'static self, key: &str, id: &str) -> io::Result<()> {
        let id = id.to_owned();
        let request = move |client: &'static AmazonS3, key| {
            let id = id.clone();
            async move { client.abort_multipart(&key, &id).await }
        };
        self.start(key, request, Ok)()
    }
}
