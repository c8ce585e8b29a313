//! Turns a failed request into a message and a decision whether to retry.
//!
//! The library's own text is never passed on: it holds the server's
//! answer, which may repeat the access key and the session token.

use std::error::Error as StdError;
use std::io::{self, ErrorKind};

use object_store::Error;
use object_store::client::{HttpError, HttpErrorKind};

const KEYS: &str = "check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, and what \
                    they are allowed to do";

pub struct Failure {
    kind: ErrorKind,
    pub message: String,
    pub is_transient: bool,
}

impl Failure {
    pub fn of(error: &Error) -> Self {
        let first: &(dyn StdError + 'static) = error;
        let causes: Vec<_> = std::iter::successors(Some(first), |&it| it.source()).collect();
        if let Some(http) = causes.iter().find_map(|cause| cause.downcast_ref::<HttpError>()) {
            return Self::in_transport(http.kind(), causes.last().unwrap_or(&first));
        }
        let text = error.to_string();
        let after = |lead: &str| {
            let rest = text.split_once(lead)?.1;
            rest.split(|letter: char| !letter.is_ascii_alphanumeric()).next()
        };
        let (status, code) = (after("status code: "), after("<Code>").or(after("(code: ")));
        let said = [status, code].into_iter().flatten().collect::<Vec<_>>().join(" ");
        let lasting =
            |kind, message: &str| Self { kind, message: message.into(), is_transient: false };
        let other = |message: &str| lasting(ErrorKind::Other, message);
        let is_busy = matches!(code, Some("SlowDown" | "InternalError" | "RequestTimeout"))
            || matches!(status, Some("408" | "409" | "429" | "500" | "502" | "503" | "504"));
        match (error, status, code) {
            (_, _, Some("NoSuchBucket")) => {
                other("there is no such bucket; create it, or check its name and AWS_ENDPOINT_URL")
            }
            (_, _, Some("InvalidObjectState")) => other(
                "it is archived, as in Glacier, and cannot be read until it has been restored; \
                 restore it, or list it in the source's `exclude`",
            ),
            (_, Some("501"), _) => {
                lasting(ErrorKind::Unsupported, &format!("the server answers {said}"))
            }
            _ if is_busy => {
                Self { is_transient: true, ..other(&format!("the server answers {said}")) }
            }
            (Error::NotFound { .. }, ..) | (_, _, Some("NoSuchUpload")) => {
                lasting(ErrorKind::NotFound, "there is no such object")
            }
            (Error::Precondition { .. } | Error::AlreadyExists { .. }, ..) => {
                lasting(ErrorKind::AlreadyExists, "someone else has written it")
            }
            (Error::InvalidPath { .. }, ..) => {
                other("a key there holds `//`, `/./`, `/../` or a control character; rename it")
            }
            (Error::NotImplemented { .. }, ..) => {
                other("conditional writes are needed; unset AWS_CONDITIONAL_PUT")
            }
            (_, Some("401" | "403"), _) | (_, _, Some("ExpiredToken" | "InvalidToken")) => {
                lasting(ErrorKind::PermissionDenied, &format!("access is refused ({said}); {KEYS}"))
            }
            _ if code == Some("AuthorizationHeaderMalformed") || text.contains("redirect") => {
                other("the bucket is in another region; set AWS_REGION")
            }
            (_, None, None) => other(&format!(
                "the request could not be made, or its answer is not S3's; check \
                 AWS_ENDPOINT_URL, and {KEYS}"
            )),
            _ => other(&format!("the server answers {said}")),
        }
    }

    fn in_transport(kind: HttpErrorKind, cause: &dyn StdError) -> Self {
        let message = match kind {
            HttpErrorKind::InvalidRequest => {
                format!("the request could not be made; check AWS_ENDPOINT_URL, and {KEYS}")
            }
            _ if std::env::var_os("AWS_ACCESS_KEY_ID").is_none() => format!(
                "no answer ({cause}) from the server, or from the service that is asked for keys \
                 since AWS_ACCESS_KEY_ID is not set"
            ),
            _ => format!("no answer ({cause}); check the network and AWS_ENDPOINT_URL"),
        };
        Self {
            kind: ErrorKind::Other,
            message,
            is_transient: kind != HttpErrorKind::InvalidRequest,
        }
    }
}

impl From<Failure> for io::Error {
    fn from(failure: Failure) -> Self {
        Self::new(failure.kind, failure.message)
    }
}
