//! Escapes text so that Markdown, including GitHub's dialect, shows it literally.

/// Escapes `text` for use inside a table cell or a sentence.
pub fn escaped(text: &str) -> String {
    text.split(' ').map(word).collect::<Vec<_>>().join(" ")
}

/// Escapes `text` as a line of its own, where a leading `-`, `+` or `1.` would also start a list.
pub fn paragraph(text: &str) -> String {
    let mut line = escaped(text.trim());
    let digits = line.bytes().take_while(u8::is_ascii_digit).count();
    if line[digits..].starts_with(if digits == 0 { ['-', '+'] } else { ['.', ')'] }) {
        line.insert(digits, '\\');
    }
    line + "\n"
}

fn word(text: &str) -> String {
    // A backslash does not stop GitHub from making a mention, an issue reference, a link or an emoji. A code span does.
    let mut between_colons = text.split(':').take(text.matches(':').count()).skip(1);
    let is_emoji =
        between_colons.any(|name| name.contains(|next: char| next.is_alphabetic() || next == '+'));
    let is_link = text.contains(['@', '#']) || text.contains("://") || text.contains("www.");
    if (is_emoji || is_link) && !text.contains('|') {
        let fence = "`".repeat(1 + text.split(|next| next != '`').map(str::len).max().unwrap_or(0));
        let space = if text.contains('`') { " " } else { "" };
        return format!("{fence}{space}{text}{space}{fence}");
    }
    let is_inner = |at: usize| {
        text[..at].ends_with(char::is_alphanumeric)
            && text[at + 1..].starts_with(char::is_alphanumeric)
    };
    let is_special = |at, next| {
        "\\`*[]<>|~&$#@".contains(next)
            || next == '_' && !is_inner(at)
            || next == ':' && text[at..].starts_with("://")
    };
    text.char_indices()
        .flat_map(|(at, next)| is_special(at, next).then_some('\\').into_iter().chain([next]))
        .collect()
}
