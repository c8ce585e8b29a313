//! The page's files. Each is part of the binary, and is served as it is written, with no build step.

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("assets/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "index.html",
    "icon.svg",
    "style.css",
    "answer.js",
    "app.js",
    "chart.js",
    "counts.js",
    "deliveries.js",
    "dom.js",
    "graph.js",
    "header.js",
    "layout.js",
    "load.js",
    "panel.js",
    "problems.js",
    "rejects.js",
    "results.js",
    "server.js",
    "tiles.js",
    "waiting.js",
    "words.js",
];

/// Gives each file's path, media type and content.
pub fn all() -> impl Iterator<Item = (String, &'static str, &'static str)> {
    FILES.iter().map(|&(name, content)| {
        let (path, kind) = match name.rsplit('.').next() {
            Some("html") => ("", "text/html; charset=utf-8"),
            Some("css") => (name, "text/css; charset=utf-8"),
            Some("svg") => (name, "image/svg+xml"),
            _ => (name, "text/javascript; charset=utf-8"),
        };
        (format!("/{path}"), kind, content)
    })
}
