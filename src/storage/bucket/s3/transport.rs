//! The HTTP layer under `object_store`, which makes up for three things that the library lacks.
//!
//! - Its one time limit covers a whole request, so a long copy or upload gets a client of its own.
//! - It fails a whole listing for one key that it cannot express, so such keys are taken out of the
//!   answer, and handed on in [`UnusableKeys`].
//! - It has no conditional delete, so [`IF_MATCH`] adds that header.

use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use regex::{Captures, Regex};

use crate::protocol::address::is_usable_key;

/// The timeout allows a copy of 5 GiB at 3 MiB a second.
const LONG_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// The library's limit of 30 seconds is ample for a request with a body of up to this size.
const SMALL_BODY_BYTES: usize = 1 << 20;

tokio::task_local! {
    /// The ETag that an object must still have, for the deletes of one task.
    pub static IF_MATCH: String;
}

/// The keys of the objects, other than empty ones, that were taken out of a listing.
#[derive(Clone, Default)]
pub struct UnusableKeys(pub Vec<String>);

#[derive(Debug)]
pub struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let (usual, options) = (ReqwestConnector::default().connect(options)?, options.clone());
        Ok(HttpClient::new(Transport { usual, long_running: OnceLock::new(), options }))
    }
}

#[derive(Debug)]
struct Transport {
    usual: HttpClient,
    long_running: OnceLock<HttpClient>,
    options: ClientOptions,
}

impl Transport {
    fn client_for(&self, request: &HttpRequest) -> Result<&HttpClient, HttpError> {
        let is_long = request.headers().contains_key("x-amz-copy-source")
            || request.body().content_length() > SMALL_BODY_BYTES
            || request.method() == "POST" && has_parameter(request, "uploadId");
        match self.long_running.get() {
            _ if !is_long => Ok(&self.usual),
            Some(long_running) => Ok(long_running),
            None => {
                let options = self.options.clone().with_timeout(LONG_TIMEOUT);
                let long_running =
                    ReqwestConnector::default().connect(&options).map_err(invalid)?;
                Ok(self.long_running.get_or_init(|| long_running))
            }
        }
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if request.method() == "DELETE"
            && let Ok(tag) = IF_MATCH.try_with(|tag| tag.parse())
        {
            request.headers_mut().insert("if-match", tag.map_err(invalid)?);
        }
        let is_listing = has_parameter(&request, "list-type");
        let response = self.client_for(&request)?.execute(request).await?;
        if !is_listing || !response.status().is_success() {
            return Ok(response);
        }
        let (mut head, body) = response.into_parts();
        let (listing, unusable) =
            strip_unusable_keys(&String::from_utf8_lossy(&body.bytes().await?));
        head.extensions.insert(unusable);
        Ok(HttpResponse::from_parts(head, listing.into_bytes().into()))
    }
}

fn invalid(error: impl std::error::Error + Send + Sync + 'static) -> HttpError {
    HttpError::new(HttpErrorKind::InvalidRequest, error)
}

fn has_parameter(request: &HttpRequest, name: &str) -> bool {
    let query = request.uri().query().unwrap_or_default();
    query.split('&').any(|pair| pair.split('=').next() == Some(name))
}

/// Takes the objects and the folders with unusable keys out of a listing's XML. A key cannot be
/// mistaken for markup, since `<` is escaped in it.
fn strip_unusable_keys(listing: &str) -> (String, UnusableKeys) {
    static ENTRY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("(?s)<Contents>.*?</Contents>|<CommonPrefixes>.*?</CommonPrefixes>")
            .expect("the pattern is valid")
    });
    let mut unusable = UnusableKeys::default();
    let stripped = ENTRY.replace_all(listing, |entry: &Captures| {
        let element = |start: &str| entry[0].split_once(start)?.1.split('<').next();
        let written = element("<Key>").or(element("<Prefix>")).unwrap_or_default();
        let key = quick_xml::escape::unescape(written).unwrap_or(written.into());
        if is_usable_key(&key) {
            return entry[0].to_owned();
        }
        unusable.0.extend(element("<Size>").filter(|size| *size != "0").map(|_| key.into_owned()));
        String::new()
    });
    (stripped.into_owned(), unusable)
}
