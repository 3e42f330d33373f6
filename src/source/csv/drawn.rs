//! The bars and rules of tables that are drawn, in ASCII or with box characters.

use std::borrow::Cow;

/// The characters that separate cells in a table drawn with box characters.
pub const BOX_BARS: [char; 5] = ['│', '┃', '║', '┆', '┊'];

fn is_box(character: char) -> bool {
    ('\u{2500}'..='\u{257f}').contains(&character)
}

fn text(line: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(line.trim_ascii())
}

pub fn has_box_bar(line: &[u8]) -> bool {
    !line.is_ascii() && text(line).contains(BOX_BARS)
}

pub fn has_bar(line: &[u8]) -> bool {
    line.contains(&b'|') || has_box_bar(line)
}

/// Whether the line could only be a rule, such as `|---|--:|`, `---+---` or `├──┼──┤`.
pub fn is_rule(line: &[u8]) -> bool {
    is_box_rule(line)
        || is_drawn(line) && line.windows(3).any(|part| part == b"---" || part == b"===")
}

pub fn is_box_rule(line: &[u8]) -> bool {
    !line.is_ascii() && {
        let text = text(line);
        text.chars().all(|next| is_box(next) || next == ' ') && text.contains(['─', '━', '═', '╌'])
    }
}

/// Whether the line consists only of the characters of ASCII rules, with at least one `|` or `+`.
pub fn is_drawn(line: &[u8]) -> bool {
    line.trim_ascii().iter().all(|byte| b"|+-=: \t".contains(byte))
        && line.iter().any(|byte| b"|+".contains(byte))
}

/// Whether the line is a rule of a table without bars.
pub fn is_underline(line: &str) -> bool {
    line.trim().chars().all(|next| "-= ".contains(next))
        && (line.contains("---") || line.contains("==="))
        || is_box_rule(line.as_bytes())
}
