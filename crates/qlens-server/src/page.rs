//! The web page's files, built into the binary. They hold no data: the page asks the API, as any
//! client does.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

macro_rules! files {
    ($($name:literal),+ $(,)?) => { &[$((concat!("/", $name), include_str!(concat!("../web/", $name)))),+] };
}

const INDEX: &str = include_str!("../web/index.html");
#[rustfmt::skip]
const FILES: &[(&str, &str)] = files![
    "icon.svg", "styles/base.css", "styles/frame.css", "styles/controls.css", "styles/charts.css", "styles/tables.css",
    "styles/overview.css", "styles/job.css", "styles/fit.css", "styles/shares.css", "styles/waits.css", "styles/narrow.css",
    "styles/work.css", "parts/advice.js", "parts/work.js", "pages/limits.js",
    "styles/figures.css", "pages/usage.js", "pages/what-if.js",
    "main.js", "api.js", "dom.js", "frame.js", "route.js", "viewer.js", "words.js",
    "parts/controls.js", "parts/jobs.js", "parts/lines.js", "parts/nodes.js", "parts/shapes.js", "parts/starts.js",
    "parts/states.js", "parts/shape-form.js", "parts/timeline.js",
    "pages/fit.js", "pages/job.js", "pages/overview.js", "pages/queue.js", "pages/shares.js", "pages/waits.js",
];

/// Only the page's own files may run or load, and no text can become markup.
pub(crate) const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

fn all() -> impl Iterator<Item = (&'static str, &'static str)> {
    FILES.iter().copied().chain([("/", INDEX)])
}

pub(crate) fn has(path: &str) -> bool {
    all().any(|(own, _)| own == path)
}

pub(crate) fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    all().fold(Router::new(), |router, (path, text)| {
        let kind = match path.rsplit('.').next() {
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/html; charset=utf-8",
        };
        router.route(path, get(async move || ([(CONTENT_TYPE, kind)], text)))
    })
}
