//! The dashboard's HTTP routes. All of them only read, and every asset is part of the binary, so
//! the page loads nothing from elsewhere.

use actix_web::error::{ErrorInternalServerError, ErrorNotFound};
use actix_web::middleware::DefaultHeaders;
use actix_web::web::{self, Data, Query, ServiceConfig};
use actix_web::{HttpResponse, Result, Route, guard};
use serde::Deserialize;

use super::metrics;
use super::monitor::Monitor;

const JSON: &str = "application/json";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const FIXED: [(&str, &str, &str); 9] = [
    ("/", "text/html; charset=utf-8", include_str!("assets/index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("assets/style.css")),
    ("/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
    ("/app.js", SCRIPT, include_str!("assets/app.js")),
    ("/chart.js", SCRIPT, include_str!("assets/chart.js")),
    ("/dom.js", SCRIPT, include_str!("assets/dom.js")),
    ("/graph.js", SCRIPT, include_str!("assets/graph.js")),
    ("/panels.js", SCRIPT, include_str!("assets/panels.js")),
    ("/healthz", "text/plain", "ok\n"),
];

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
    for (path, kind, body) in FIXED {
        add(
            path,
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
    add("/api/findings", read().to(diagnostics));
    add("/api/why", read().to(why));
    add("/metrics", read().to(scrape));
}

async fn scrape(monitor: Data<Monitor>) -> Result<HttpResponse> {
    answer(monitor, METRICS, Box::new(|it| Ok(metrics::encode(&it.status()?, &it.activity()))))
        .await
}

async fn diagnostics(monitor: Data<Monitor>) -> Result<HttpResponse> {
    answer(with_state(monitor)?, JSON, Box::new(|it| Ok(json(&*it.diagnostics()?)))).await
}

#[derive(Deserialize)]
struct KeyParameter {
    key: String,
}

async fn why(monitor: Data<Monitor>, search: Query<KeyParameter>) -> Result<HttpResponse> {
    answer(with_state(monitor)?, JSON, Box::new(move |it| Ok(json(&it.why(&search.key)?)))).await
}

fn with_state(monitor: Data<Monitor>) -> Result<Data<Monitor>> {
    if monitor.has_state() { Ok(monitor) } else { Err(ErrorNotFound("only `watch` keeps state")) }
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
