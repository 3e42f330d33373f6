//! The elements of an SVG document.

use crate::model::inert;

pub type Place = (f64, f64);

const STYLE: &str = "text{font:13px sans-serif;fill:#1c2128;paint-order:stroke;stroke:#fff;stroke-width:3;stroke-linejoin:round}\
                     .title{font-size:16px;font-weight:bold}.key{font-weight:bold}.faint{fill:#5d6672;font-size:11px}.label{font-size:11px}\
                     .grid{stroke:#e8eaee}.axis{stroke:#8a929c}.loser{fill:#aab1ba;fill-opacity:.55}path{fill:none}";

/// Left, top, right and bottom.
#[derive(Clone, Copy)]
pub struct Area(pub f64, pub f64, pub f64, pub f64);

impl Area {
    pub fn meets(self, other: Area) -> bool {
        self.0 < other.2 && other.0 < self.2 && self.1 < other.3 && other.1 < self.3
    }

    pub fn holds(self, other: Area) -> bool {
        self.0 <= other.0 && self.1 <= other.1 && other.2 <= self.2 && other.3 <= self.3
    }
}

#[derive(Default)]
pub struct Canvas(String);

impl Canvas {
    /// A canvas that switches to dark colours if the viewer prefers a dark scheme.
    pub fn in_either_scheme() -> Canvas {
        let dark = "rect{fill:#191e25}text{fill:#e4e8ed;stroke:#191e25}.faint{fill:#9aa4b1}.grid{stroke:#2b323c}[fill='#0072b2']{fill:#5cb2f5}[stroke='#0072b2']{stroke:#5cb2f5}";
        Canvas(format!("<style>@media (prefers-color-scheme:dark){{{dark}}}</style>\n"))
    }

    pub fn add(&mut self, element: String) {
        self.0.extend([&*element, "\n"]);
    }

    pub fn text(&mut self, (x, y): Place, anchor: &str, class: &str, text: &str) {
        let text = escaped(text);
        self.add(format!(
            r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}" class="{class}">{text}</text>"#
        ));
    }

    pub fn line(&mut self, class: &str, (x1, y1): Place, (x2, y2): Place) {
        self.add(format!(
            r#"<line x1="{x1:.1}" y1="{y1:.1}" x2="{x2:.1}" y2="{y2:.1}" class="{class}"/>"#
        ));
    }

    pub fn document(self, width: f64, height: f64) -> String {
        let opening = format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">"#
        );
        let ground = r##"<rect width="100%" height="100%" fill="#fff"/>"##;
        format!("{opening}\n<style>{STYLE}</style>\n{ground}\n{}</svg>\n", self.0)
    }
}

/// Estimates the width of small text in pixels. The viewer's font is unknown; CJK characters count as wider.
pub fn width(text: &str) -> f64 {
    text.chars().map(|next| if next < '\u{2e80}' { 6.7 } else { 11.0 }).sum()
}

pub fn escaped(text: &str) -> String {
    let valid = inert(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    valid.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
