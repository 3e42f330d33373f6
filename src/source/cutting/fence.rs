//! Markdown code fences, which often surround pasted text.

use super::text::LineFilter;

/// Whether the line opens or closes a block of code.
pub fn is_fence(line: &[u8]) -> bool {
    let line = line.trim_ascii();
    let info = line
        .strip_prefix(b"```")
        .or(line.strip_prefix(b"~~~").filter(|rest| !rest.ends_with(b"~")));
    info.is_some_and(|info| !info.iter().any(|byte| b",;|\t".contains(byte)))
}

/// Keeps the lines inside fences, and blanks all others.
#[derive(Default)]
pub struct Fenced {
    is_open: bool,
}

impl LineFilter for Fenced {
    fn line(&mut self, line: &[u8], out: &mut Vec<u8>) {
        let is_fence = is_fence(line);
        self.is_open ^= is_fence;
        if self.is_open && !is_fence {
            out.extend_from_slice(line);
        } else if line.ends_with(b"\n") {
            out.push(b'\n');
        }
    }
}
