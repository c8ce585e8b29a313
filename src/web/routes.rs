//! The dashboard's HTTP routes. All of them only read, and the page loads nothing from elsewhere.

use actix_web::error::{ErrorBadRequest, ErrorInternalServerError, ErrorNotFound};
use actix_web::middleware::DefaultHeaders;
use actix_web::web::{self, Data, Path, Query, ServiceConfig};
use actix_web::{HttpResponse, Result, Route, guard};
use serde::Deserialize;

use super::monitor::Monitor;
use super::questions::{Question, Topic};
use super::{assets, metrics};

const JSON: &str = "application/json";
const METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The page runs only its own scripts, and they cannot turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

pub fn headers() -> DefaultHeaders {
    DefaultHeaders::new()
        .add(("content-security-policy", POLICY))
        .add(("x-content-type-options", "nosniff"))
        .add(("referrer-policy", "no-referrer"))
        .add(("cache-control", "no-store"))
}

pub fn configure(config: &mut ServiceConfig) {
    let read = || web::route().guard(guard::Any(guard::Get()).or(guard::Head()));
    let mut add = |path: &str, route: Route| _ = config.service(web::resource(path).route(route));
    for (path, kind, body) in assets::all().chain([("/healthz".into(), "text/plain", "ok\n")]) {
        add(
            &path,
            read().to(move || async move { HttpResponse::Ok().content_type(kind).body(body) }),
        );
    }
    add(
        "/status",
        read().to(|monitor| answer(monitor, JSON, Box::new(|it| Ok(json(&it.status()?))))),
    );
    add(
        "/api/live",
        read().to(|monitor| answer(monitor, JSON, Box::new(|it| Ok(json(&it.live()?))))),
    );
    add(
        "/api/history",
        read().to(|monitor| answer(monitor, JSON, Box::new(|it| Ok(json(&it.history()))))),
    );
    add("/api/{topic}", read().to(ask));
    add("/metrics", read().to(scrape));
}

async fn scrape(monitor: Data<Monitor>) -> Result<HttpResponse> {
    answer(monitor, METRICS, Box::new(|it| Ok(metrics::encode(&it.status()?, &it.activity()))))
        .await
}

#[derive(Deserialize)]
struct Parameters {
    #[serde(default, alias = "key")]
    text: String,
    #[serde(default)]
    from: u64,
    limit: Option<usize>,
    /// The page has the answer of this time, and need not be sent it again.
    known: Option<i64>,
    #[serde(default)]
    refresh: bool,
}

async fn ask(
    monitor: Data<Monitor>,
    topic: Path<Topic>,
    Query(Parameters { text, from, limit, known, refresh }): Query<Parameters>,
) -> Result<HttpResponse> {
    if !monitor.has_state() {
        return Err(ErrorNotFound("only `watch` keeps state"));
    } else if *topic == Topic::Why && text.is_empty() {
        return Err(ErrorBadRequest("give the value to look for as `text`"));
    }
    let question = Question::new(*topic, text, from, limit);
    let answer = web::block(move || monitor.answer(&question, refresh)).await?.map_err(failure)?;
    Ok(match known == Some(answer.at) {
        true => HttpResponse::NoContent().finish(),
        false => HttpResponse::Ok().content_type(JSON).body(json(&*answer)),
    })
}

fn failure(error: joinflow::Error) -> actix_web::Error {
    match error {
        joinflow::Error::Usage(_) => ErrorBadRequest(error),
        _ => ErrorInternalServerError(error),
    }
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("reports have only text for keys")
}

type Handler = Box<dyn FnOnce(&Monitor) -> joinflow::Result<String> + Send>;

/// The monitor reads files, so it is asked on a thread that may block.
async fn answer(monitor: Data<Monitor>, kind: &'static str, ask: Handler) -> Result<HttpResponse> {
    let body = web::block(move || ask(&monitor)).await?.map_err(ErrorInternalServerError)?;
    Ok(HttpResponse::Ok().content_type(kind).body(body))
}
