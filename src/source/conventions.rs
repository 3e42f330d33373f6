//! Settles an input's conventions from its start.

use std::sync::Arc;

use super::layout::Layout;
use super::settings::InputSettings;
use crate::model::{Conventions, DecimalMark};

/// The conventions are settled from the records within this many bytes.
const EVIDENCE_BYTES: usize = 32 << 10;

/// The conventions of the input with this `layout`, whose records begin with `start`.
pub fn settle(layout: &Layout, start: &[u8], settings: &Arc<InputSettings>) -> Conventions {
    let may_have_commas = matches!(layout, Layout::Csv(layout) if layout.delimiter != b',');
    let lines = start[..start.len().min(EVIDENCE_BYTES)].split(|&byte| byte == b'\n');
    let mut cells = lines.filter(|_| may_have_commas).flat_map(|line| layout.format().cells(line));
    let proven = cells.find_map(|cell| DecimalMark::proven_by(cell.as_bytes()));
    Conventions { proven_mark: settings.decimal_comma.then_some(DecimalMark::Comma).or(proven) }
}
