//! Decides where the dashboard listens, and whom it answers. Without a token it listens only on
//! loopback, and it refuses unknown host names and requests from other sites, since its pages show
//! rows.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};

use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::header::{AUTHORIZATION, HOST, HeaderValue, WWW_AUTHENTICATE};
use actix_web::middleware::Next;
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use base64::prelude::{BASE64_STANDARD, Engine};
use encoding_rs::mem::decode_latin1;
use joinflow::{Error, Result};
use sha2::{Digest, Sha256};

#[derive(Clone)]
pub struct Access {
    /// The address is `PORT`, `:PORT` or `HOST:PORT`.
    pub listen: String,
    pub token: Option<String>,
    /// Further names that `Host` may have.
    pub hosts: Vec<String>,
}

impl Access {
    pub(super) fn address(&self) -> Result<SocketAddr> {
        let listen = &self.listen;
        let found = match listen.strip_prefix(':').unwrap_or(listen).parse() {
            Ok(port) => Some((Ipv4Addr::LOCALHOST, port).into()),
            Err(_) => {
                listen.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6))
            }
        };
        let address: SocketAddr = found.ok_or_else(|| {
            Error::Usage(format!(
                "cannot listen on `{listen}`; write a port, such as 8080, or HOST:PORT"
            ))
        })?;
        if !address.ip().is_loopback() && self.token.is_none() {
            return Err(Error::Usage(format!(
                "other machines can reach {address}, and the dashboard shows rows; set JOINFLOW_TOKEN \
                 to a secret, or give only a port to listen on loopback"
            )));
        }
        Ok(address)
    }

    pub(super) fn failure(&self, source: std::io::Error) -> Error {
        Error::Io { action: "listen on", path: self.listen.clone().into(), source }
    }

    /// A page from elsewhere can point a name of its own at this address, and would then be allowed
    /// to read the answers. It cannot do that with an IP address.
    fn knows(&self, host: &str) -> bool {
        let name = without_port(host);
        let own =
            ["localhost", &self.listen].into_iter().chain(self.hosts.iter().map(String::as_str));
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || !name.is_empty() && own.map(without_port).any(|own| own.eq_ignore_ascii_case(name))
    }

    /// The token may come as a bearer token, or as the password that a browser asks for.
    fn accepts(&self, authorization: Option<&HeaderValue>) -> bool {
        let Some(token) = &self.token else { return true };
        // curl sends a header's letters as UTF-8, while Python and browsers send them as Latin-1.
        let bytes = authorization.map(HeaderValue::as_bytes).unwrap_or_default();
        let authorization = str::from_utf8(bytes).map_or_else(|_| decode_latin1(bytes), Into::into);
        let (scheme, given) = authorization.split_once(' ').unwrap_or_default();
        let given = match scheme.to_ascii_lowercase().as_str() {
            "bearer" => Some(given.as_bytes().to_vec()),
            "basic" => (BASE64_STANDARD.decode(given).ok())
                .and_then(|pair| Some(pair.splitn(2, |&byte| byte == b':').nth(1)?.to_vec())),
            _ => None,
        };
        // How long it takes to compare two digests says nothing about the token.
        given.is_some_and(|given| Sha256::digest(given) == Sha256::digest(token))
    }

    fn refusal(&self, request: &HttpRequest) -> Option<HttpResponse> {
        let header = |name: &str| {
            request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
        };
        let is_foreign = matches!(header("sec-fetch-site"), "cross-site" | "same-site");
        if !self.knows(header(HOST.as_str())) {
            Some(HttpResponse::Forbidden().body("unknown Host; name it with --allow-host\n"))
        } else if is_foreign && header("sec-fetch-dest") != "document" {
            Some(HttpResponse::Forbidden().body("other sites may not load this\n"))
        } else if request.path() != "/healthz"
            && !self.accepts(request.headers().get(AUTHORIZATION))
        {
            let mut response = HttpResponse::Unauthorized();
            response
                .insert_header((WWW_AUTHENTICATE, r#"Basic realm="joinflow", charset="UTF-8""#));
            Some(
                response.body("give the token as a bearer token, or as the password of any user\n"),
            )
        } else {
            None
        }
    }
}

fn without_port(host: &str) -> &str {
    let split =
        host.rsplit_once(':').filter(|(_, port)| port.bytes().all(|it| it.is_ascii_digit()));
    split.map_or(host, |(name, _)| name)
}

pub async fn admit(
    access: Data<Access>,
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse> {
    match access.refusal(request.request()) {
        Some(refusal) => Ok(request.into_response(refusal)),
        None => Ok(next.call(request).await?.map_into_boxed_body()),
    }
}
