//! The page's HTML, CSS and JavaScript, to serve separately or to write as one standalone file.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha2::{Digest, Sha256};

pub const HTML: &str = include_str!("page/index.html");
pub const STYLE: &str = include_str!("page/page.css");

/// The page's scripts. Each must come after the modules that it imports.
const MODULES: [&str; 16] = [
    include_str!("page/dom.js"),
    include_str!("page/picks.js"),
    include_str!("page/state.js"),
    include_str!("page/whatif.js"),
    include_str!("page/address.js"),
    include_str!("page/colours.js"),
    include_str!("page/pins.js"),
    include_str!("page/marks.js"),
    include_str!("page/axes.js"),
    include_str!("page/chart.js"),
    include_str!("page/pointer.js"),
    include_str!("page/table.js"),
    include_str!("page/details.js"),
    include_str!("page/controls.js"),
    include_str!("page/queries.js"),
    include_str!("page/page.js"),
];

/// Concatenates the modules, because a page opened from disk cannot import. So top-level names must be unique across
/// the modules, and each `import` must fit on one line.
pub fn script() -> String {
    let lines = MODULES.iter().flat_map(|module| module.lines());
    let lines = lines.filter(|line| !line.starts_with("import "));
    lines.flat_map(|line| [line.strip_prefix("export ").unwrap_or(line), "\n"]).collect()
}

/// The page as one file, with `message` (an event of `/events`) embedded. Its content security policy allows only the
/// embedded script and style.
pub fn standalone(message: &str) -> String {
    let hash = |text: &str| BASE64_STANDARD.encode(Sha256::digest(text));
    let script = script();
    let (script_hash, style_hash) = (hash(&script), hash(STYLE));
    let policy = format!(
        "default-src 'none'; script-src 'sha256-{script_hash}'; style-src 'sha256-{style_hash}'; img-src data:"
    );
    let style = format!(
        "<meta http-equiv=\"Content-Security-Policy\" content=\"{policy}\">\n<style>{STYLE}</style>"
    );
    // Escape `<`, so that no text in the data can close the script element or open a comment.
    let message = message.replace('<', "\\u003c");
    let scripts = format!(
        "<script type=\"module\">{script}</script>\n<script type=\"application/json\" id=\"saved\">{message}</script>"
    );
    let page = HTML.replacen(r#"<link rel="stylesheet" href="page.css">"#, &style, 1);
    page.replacen(r#"<script type="module" src="page.js"></script>"#, &scripts, 1)
}
