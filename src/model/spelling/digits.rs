//! The digits of a number as people write them: with either decimal mark, and marks between
//! thousands.

use super::conventions::DecimalMark;
use crate::model::decimal::Decimal;

/// Beside the point and the comma, these may stand between thousands.
const GROUP_MARKS: [&str; 6] = [" ", "'", "\u{a0}", "\u{202f}", "\u{2009}", "’"];

/// An unsigned number.
pub struct Digits {
    pub value: Decimal,
    /// Whether it is like `1,234`, which the other decimal mark would read differently.
    pub is_ambiguous: bool,
}

/// The length in bytes of the decimal or thousands mark at the start of `text`, if a digit follows the mark.
#[inline(always)]
fn mark_length(text: &[u8]) -> Option<usize> {
    let length = match text.first()? {
        b'.' | b',' => 1,
        _ => GROUP_MARKS.iter().find(|mark| text.starts_with(mark.as_bytes()))?.len(),
    };
    text.get(length)?.is_ascii_digit().then_some(length)
}

/// The length of the digits, marks and exponent with which `text` starts.
pub fn digits_length(text: &[u8]) -> usize {
    let run = |from: usize| text[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let mut end = run(0);
    while let Some(length) = mark_length(&text[end..]) {
        end += length + run(end + length);
    }
    match text[end..] {
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] if end > 0 => end + 2 + run(end + 2),
        [b'e' | b'E', b'0'..=b'9', ..] if end > 0 => end + 1 + run(end + 1),
        _ => end,
    }
}

impl Digits {
    /// Reads all of `text` with the decimal `mark`. Groups of thousands have three digits. As in India's `1,04,990`,
    /// the groups before the last may have two.
    #[inline(always)]
    pub fn read(text: &[u8], mark: u8) -> Option<Digits> {
        let (mut mantissa, mut count, mut at) = (0u64, 0, 0);
        let mut run = |at: &mut usize| {
            let start = *at;
            while let Some(digit @ 0..=9) = text.get(*at).map(|byte| byte.wrapping_sub(b'0')) {
                mantissa = mantissa.wrapping_mul(10).wrapping_add(digit.into());
                *at += 1;
            }
            count += *at - start;
            *at - start
        };
        let first = run(&mut at);
        let (mut groups, mut last, mut group_mark) = (0, first, 0);
        while text.get(at).is_some_and(|&byte| byte != mark)
            && let Some(length) = mark_length(&text[at..])
        {
            let (before, mark_before) = (last, std::mem::replace(&mut group_mark, text[at]));
            at += length;
            (last, groups) = (run(&mut at), groups + 1);
            let fits = match groups {
                1 => (1..=last).contains(&first) && text[0] != b'0',
                _ => group_mark == mark_before && (before == 2 || before == last),
            };
            if !fits || !(2..=3).contains(&last) {
                return None;
            }
        }
        let has_mark = text.get(at) == Some(&mark);
        at += usize::from(has_mark);
        let decimals = if has_mark { run(&mut at) } else { 0 };
        if count == 0 || groups > 0 && last != 3 {
            return None;
        }
        let value = if count <= 19 && at == text.len() {
            Decimal::new(mantissa.into(), -(decimals as i32))
        } else {
            let kept = text[..at].iter().filter(|&&byte| byte.is_ascii_digit() || byte == mark);
            let exponent = &text[at..];
            if exponent.first().is_some_and(|next| !b"eE".contains(next)) {
                return None;
            }
            Decimal::parse_with(&kept.chain(exponent).copied().collect::<Vec<u8>>(), mark)?
        };
        let is_ambiguous = groups == 1 && !has_mark && b",.".contains(&group_mark);
        Some(Digits { value, is_ambiguous })
    }

    /// The decimal mark, if only one can read `text`.
    pub fn proven_mark(text: &[u8]) -> Option<DecimalMark> {
        match [b'.', b','].map(|mark| Digits::read(text, mark).is_some()) {
            [true, false] => Some(DecimalMark::Point),
            [false, true] => Some(DecimalMark::Comma),
            _ => None,
        }
    }
}
