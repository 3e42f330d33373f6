//! The lines of a Markdown table.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::drawn::{BOX_BARS, has_bar, has_box_bar, is_box_rule, is_drawn, is_rule};

/// HTML tags that only style a cell, and are dropped. Unknown tags stay as text, as in `Vec<u8>`.
const STYLE_TAGS: [&str; 16] = [
    "a", "b", "center", "code", "div", "em", "font", "i", "img", "ins", "mark", "small", "span",
    "strong", "sub", "u",
];

/// The cells of a line, as they are written.
fn written_cells(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let line = line.trim_ascii();
    let line = line.strip_prefix(b"|").unwrap_or(line);
    let line = line.strip_suffix(b"|").filter(|rest| !rest.ends_with(b"\\")).unwrap_or(line);
    let mut before = 0;
    let is_bar = move |&byte: &u8| std::mem::replace(&mut before, byte) != b'\\' && byte == b'|';
    line.split(is_bar).map(<[u8]>::trim_ascii)
}

/// The text of each cell of a line, with Markdown formatting removed.
pub fn cells(line: &[u8]) -> Vec<String> {
    read(line, false)
}

/// Like `cells`, for a header. There a superscript is part of the name, and is not dropped as a footnote.
pub fn names(line: &[u8]) -> Vec<String> {
    read(line, true)
}

fn read(line: &[u8], is_header: bool) -> Vec<String> {
    let text = String::from_utf8_lossy(line.trim_ascii());
    // A table drawn with box characters has no Markdown formatting, and its cells may contain `|`.
    if has_box_bar(line) && (text.starts_with(BOX_BARS) || !text.contains('|')) {
        let inner = text.strip_prefix(BOX_BARS).unwrap_or(&text);
        let inner = inner.strip_suffix(BOX_BARS).unwrap_or(inner);
        return inner.split(BOX_BARS).map(|cell| cell.trim().to_owned()).collect();
    }
    written_cells(line).map(|cell| shown(cell, is_header)).collect()
}

fn shown(cell: &[u8], is_header: bool) -> String {
    let written = String::from_utf8_lossy(cell);
    if !written.contains(['*', '_', '`', '[', '<', '\\', '&', '~']) {
        return written.into_owned();
    }
    // A footnote number or a struck-out price must not merge with the value beside it. Such text goes into `aside`,
    // which is used only if the cell has nothing else.
    let (mut text, mut aside, mut is_aside) = (String::new(), String::new(), false);
    let table = format!("|{written}|\n|-|");
    for event in Parser::new_ext(&table, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH) {
        let out = if is_aside { &mut aside } else { &mut text };
        match event {
            Event::Text(part) | Event::Code(part) => *out += &part,
            Event::Start(Tag::Strikethrough) => is_aside = true,
            Event::End(TagEnd::Strikethrough) => is_aside = false,
            Event::InlineHtml(html) => {
                let name = html.trim_start_matches(['<', '/']).split([' ', '/', '>']).next();
                match name.unwrap_or_default().to_lowercase().as_str() {
                    "sup" if !is_header => is_aside = !html.starts_with("</"),
                    "sup" | "br" if !(is_header && out.ends_with(' ')) => out.push(' '),
                    "sup" | "br" => {}
                    name if STYLE_TAGS.contains(&name) => {}
                    _ => *out += &html,
                }
            }
            _ => {}
        }
    }
    let text = if text.trim().is_empty() { aside } else { text };
    let is_tagged = is_header && written.contains("<sup");
    if is_tagged {
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    } else {
        text.trim().to_owned()
    }
}

/// Whether these two lines begin a table.
pub fn is_head(header: &[u8], rule: &[u8]) -> bool {
    // Under a header, `|-|-|` will do. `-|-` is a row of missing values.
    let is_short_rule = || {
        is_drawn(rule)
            && written_cells(rule).all(|cell| cell.contains(&b'-'))
            && written_cells(rule).count() == written_cells(header).count()
            && (rule.trim_ascii().starts_with(b"|")
                || written_cells(rule).any(|cell| cell.len() > 1))
    };
    (is_rule(rule) || is_short_rule())
        && has_bar(header)
        && !is_drawn(header)
        && !is_box_rule(header)
}

/// Whether the line is the header with these `names`.
pub fn repeats(line: &[u8], names: &[String]) -> bool {
    let cells = self::names(line);
    let (same, rest) = cells.split_at(names.len().min(cells.len()));
    same.len() == names.len()
        && same.iter().zip(names).all(|(cell, name)| cell.eq_ignore_ascii_case(name))
        && rest.iter().all(String::is_empty)
}
