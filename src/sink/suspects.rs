//! Winning rows that were likely never meant as rows: comments and totals.

use super::describe::Describer;
use crate::model::{Row, quoted};

/// Whether each kind has been warned of.
#[derive(Default)]
pub struct Suspects {
    comment: bool,
    total: bool,
}

impl Suspects {
    pub fn warning(&mut self, row: &Row, describer: &Describer) -> Option<String> {
        let record = row.record();
        let start = record.iter().position(|byte| !b"\",;|* \t".contains(byte))?;
        let word = record[start..].split(|byte| !byte.is_ascii_alphabetic()).next()?;
        let (warned, what, advice) = if record.starts_with(b"# ") {
            (&mut self.comment, "a comment", "to pass over such lines, use --comment '#'")
        } else if word.eq_ignore_ascii_case(b"total") || word.eq_ignore_ascii_case(b"totals") {
            (&mut self.total, "a total of other rows", "if so, leave it out with --where")
        } else {
            return None;
        };
        if std::mem::replace(warned, true) {
            return None;
        }
        let cells = describer.format(row.layout).cells(record).join(",");
        Some(format!("the result has the row {}, which looks like {what}; {advice}", quoted(cells)))
    }
}
