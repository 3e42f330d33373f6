//! Finds rows of totals in an input's blocks, so that they are not ranked as data.
//!
//! ```text
//! item,price
//! tea,3
//! cake,4
//! Total,7     <- has a label, and equals the sum of the rows above
//! ```
//!
//! Adding up every column is expensive, so blocks are at first only searched for label words such as `Total`. A block
//! without words is not even searched. At the first labelled row, or at a file's last row if it looks like a total, the
//! earlier rows are read again into a `Ledger`, which does the sums.
//!
//! A pipe cannot be read again. If its first label comes after `KEPT_BYTES`, the user only gets a warning. A program's
//! rows are all in memory, and go through `mark_given`.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, LazyLock};

use aho_corasick::AhoCorasick;

use crate::source::block::Block;

use crate::source::delivery::Reading;
use crate::source::files::input::Input;
use crate::source::files::pieces::{Blocks, Piece, Pieces, read_again};
use crate::source::format::Decoder;
use crate::source::layout::Layout;
use crate::source::settings::InputSettings;

use crate::doubts::totals::{
    Found, Label, Ledger, MEANS, SUMS, is_unlabelled, label, label_word, outweighs,
};
use crate::model::{Batch, Check, Error, Spelling};
use crate::source::typed::cell::Cell;

/// A pipe cannot be read again, so this much of its start is kept.
const KEPT_BYTES: usize = 8 << 20;
/// After this many lines that contain a label word, adding up all rows is cheaper than examining each such line.
const FALSE_ALARMS: usize = 1000;

/// Finds the label words in lower case, upper case, or with a capital first letter.
static WORDS: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
    let all = || SUMS.iter().chain(&MEANS);
    let shortest = all().filter(|word| !all().any(|other| other != *word && word.contains(other)));
    let cases = shortest.flat_map(|word| {
        let (first, rest) = word.split_at(word.ceil_char_boundary(1));
        [word.to_string(), word.to_uppercase(), first.to_uppercase() + rest]
    });
    let mut builder = AhoCorasick::builder();
    builder.match_kind(aho_corasick::MatchKind::LeftmostFirst).build(cases).ok()
});

struct Audit {
    pieces: Pieces,
    /// Pieces that `is_at_end` has read ahead, and that have not been passed on yet.
    ahead: VecDeque<Result<Piece, Error>>,
    input: Input,
    reading: Reading,
    /// For a pipe: its blocks so far. `None` once they exceed the limit, or have been added to the ledger.
    kept: Option<Vec<Block>>,
    alarms: usize,
    /// Set once rows are being added up: the ledger, a decoder that reads all columns, and the input's spelling.
    open: Option<(Ledger, Decoder, Spelling)>,
    warning: Option<String>,
}

/// Passes on the `pieces` of `input`, with `Block::totals` and `Block::suspects` filled in.
pub fn marked(
    pieces: Pieces,
    input: &Input,
    reading: &Reading,
) -> impl Iterator<Item = Result<Piece, Error>> + use<> {
    let (input, reading, kept) = (input.clone(), reading.clone(), input.is_pipe().then(Vec::new));
    let mut audit = Audit {
        pieces,
        ahead: VecDeque::new(),
        input,
        reading,
        kept,
        alarms: 0,
        open: None,
        warning: None,
    };
    std::iter::from_fn(move || {
        let mut piece = audit.ahead.pop_front().or_else(|| audit.pieces.next())?;
        match &mut piece {
            Ok(Piece::Records(block, _) | Piece::Tail(block)) => audit.mark(block),
            Ok(Piece::End { warning, .. }) => *warning = warning.take().or(audit.warning.take()),
            Err(_) => {}
        }
        Some(piece)
    })
}

/// Each line that contains a label word, with its byte offset in the block.
fn lines_with_words(block: &Block) -> impl Iterator<Item = (usize, &[u8])> {
    let (bytes, mut from) = (if block.is_wordless { &[] } else { &block.bytes[..] }, 0);
    std::iter::from_fn(move || {
        let at = from + WORDS.as_ref()?.find(bytes.get(from..)?)?.start();
        let start = memchr::memrchr(b'\n', &bytes[..at]).map_or(0, |end| end + 1);
        from = memchr::memchr(b'\n', &bytes[at..]).map_or(bytes.len(), |length| at + length);
        Some((start, bytes[start..from].trim_ascii_end()))
    })
}

/// The last line of a block that may be a row.
fn last_line(block: &Block) -> Option<&[u8]> {
    let is_row =
        |line: &&[u8]| line.iter().any(u8::is_ascii_alphanumeric) && !line.starts_with(b"#");
    block.bytes.rsplit(|&byte| byte == b'\n').find(is_row).map(<[u8]>::trim_ascii_end)
}

impl Audit {
    fn mark(&mut self, block: &mut Block) {
        block.totals = match &block.origin.layout {
            _ if !self.reading.settings.demand.as_is.checks(Check::Totals) => return,
            Layout::Csv(_) => Vec::new(),
            Layout::Sheet(sheet) => sheet.totals.iter().map(|&line| (line, line)).collect(),
            _ => return,
        };
        let origin = block.origin.clone();
        let format = origin.layout.format();
        let spelling = format.spelling(&self.reading.settings.spelling);
        let ends_unlabelled = !origin.live
            && last_line(block).is_some_and(|line| {
                let lines = block.bytes.trim_ascii_end().rsplit(|&byte| byte == b'\n');
                let above = lines.skip(1).take(20).map(|line| format.cells(line.trim_ascii_end()));
                let cells = format.cells(line);
                is_unlabelled(&cells, &spelling) || outweighs(&cells, above)
            })
            && self.is_at_end();
        let mut is_label = |(_, line)| {
            self.alarms += 1;
            self.alarms > FALSE_ALARMS && self.kept.is_some() == origin.live
                || label(&format.cells(line), &spelling).is_some()
        };
        if self.open.is_none()
            && self.warning.is_none()
            && (ends_unlabelled || lines_with_words(block).any(&mut is_label))
        {
            self.catch_up(block, spelling);
        }
        if self.open.is_some() {
            let found = self.add(block, ends_unlabelled, u64::MAX);
            block.totals.extend(found.totals);
            block.suspects = found.suspects;
        } else if let Some(kept) = &mut self.kept {
            kept.push(block.clone());
            self.kept.take_if(|kept| {
                kept.len() > 10_000 || kept.iter().map(Block::size).sum::<usize>() > KEPT_BYTES
            });
        }
    }

    /// Whether no later block has a row.
    fn is_at_end(&mut self) -> bool {
        for next in 0.. {
            if next == self.ahead.len() {
                self.ahead.extend(self.pieces.next());
            }
            match self.ahead.get(next) {
                Some(Ok(Piece::Records(block, _) | Piece::Tail(block)))
                    if last_line(block).is_none() => {}
                other => return matches!(other, Some(Ok(Piece::End { .. }))),
            }
        }
        false
    }

    /// Creates the ledger, and adds the rows before `block` to it. Only warns if a pipe's earlier rows are gone.
    fn catch_up(&mut self, block: &Block, spelling: Spelling) {
        if block.origin.live && self.kept.is_none() {
            self.warning = Some(format!(
                "{}: a row is labelled as a total, and so long a pipe cannot be added up again; if it is one, leave it out with --where, or name the file",
                block.origin.place
            ));
            return;
        }
        let format = block.origin.layout.format();
        let (settings, _, ledger) = reading_all(format.names(), &self.reading.settings);
        self.open = Some((ledger, format.decoder(&settings), spelling));
        let earlier: Blocks = match self.kept.take() {
            Some(kept) => Box::new(kept.into_iter()),
            None if block.opens => return,
            None => read_again(&self.input, &self.reading, false),
        };
        for earlier in earlier.take_while(|earlier| earlier.first_line < block.first_line) {
            let earlier = Block { totals: block.totals.clone(), ..earlier };
            self.add(&earlier, false, block.first_line);
        }
    }

    fn add(&mut self, block: &Block, ends_unlabelled: bool, until: u64) -> Found {
        let Some((ledger, decoder, spelling)) = &mut self.open else { return Found::default() };
        let (batch, format) = (block.clone().decode(decoder), block.origin.layout.format());
        let rows: Vec<usize> =
            (0..batch.counts.rows as usize).map(|row| batch.cells.offset(row)).collect();
        let labelled = |(start, line): (usize, &[u8])| {
            let row = rows.partition_point(|&offset| offset < start + line.len()).checked_sub(1)?;
            Some((row, label(&format.cells(batch.cells.record(row)), spelling)?))
        };
        let mut labels: BTreeMap<usize, Label> =
            lines_with_words(block).filter_map(labelled).collect();
        if ends_unlabelled && let Some(last) = rows.len().checked_sub(1) {
            labels.insert(last, Label::NONE);
        }
        ledger.add(&batch, &labels, until)
    }
}

/// Returns settings that read every column in `names`, the field index of each column, and an empty ledger for them.
fn reading_all(names: &[String], job: &InputSettings) -> (Arc<InputSettings>, Vec<usize>, Ledger) {
    let (demand, fields) = job.demand.reading_also(names);
    let ledger = Ledger::new(fields.iter().copied().zip(names.iter().cloned()).collect());
    (Arc::new(InputSettings { demand: Arc::new(demand), ..job.clone() }), fields, ledger)
}

/// Marks the totals among the `blocks` of a finished table that a program has given.
pub fn mark_given(blocks: &mut [Block], settings: &InputSettings) {
    let Some(origin) = blocks.first().map(|block| block.origin.clone()) else { return };
    let format = origin.layout.format();
    let is_mixed = blocks.iter().any(|block| block.origin.layout_id != origin.layout_id);
    if !settings.demand.as_is.checks(Check::Totals) || format.is_posts() || is_mixed {
        return;
    }
    let (all, fields, mut ledger) = reading_all(format.names(), settings);
    let (decoder, spelling) = (format.decoder(&all), format.spelling(&all.spelling));
    let decode = |mut block: Block| {
        block.locate(&all.demand);
        block.decode(&decoder)
    };
    let cells = |batch: &Batch, row: usize| -> Vec<std::borrow::Cow<'static, str>> {
        let text = |&field: &usize| {
            String::from_utf8_lossy(batch.cells.text(row, field)).into_owned().into()
        };
        fields.iter().map(text).collect()
    };
    let last_row = |block: &Block| {
        let mut end = block.clone();
        match &mut end.table {
            Some(slice) => slice.rows.start = slice.rows.end.saturating_sub(1),
            None => end.bytes = [last_line(block)?, b"\n"].concat(),
        }
        Some(decode(end)).filter(|batch| batch.counts.rows > 0).map(|batch| cells(&batch, 0))
    };
    let ends_unlabelled =
        blocks.last().and_then(last_row).is_some_and(|cells| is_unlabelled(&cells, &spelling));
    if !ends_unlabelled && !blocks.iter().any(may_have_label) {
        return;
    }
    let last = blocks.len() - 1;
    for (position, block) in blocks.iter_mut().enumerate() {
        let batch = decode(block.clone());
        let rows = 0..batch.counts.rows as usize;
        let has_word = |&row: &usize| {
            let mut texts =
                fields.iter().flat_map(|&field| str::from_utf8(batch.cells.text(row, field)));
            texts.any(|text| label_word(text).is_some())
        };
        let mut labels: BTreeMap<usize, Label> = (rows.clone().filter(has_word))
            .filter_map(|row| Some((row, label(&cells(&batch, row), &spelling)?)))
            .collect();
        if ends_unlabelled
            && position == last
            && let Some(row) = rows.last()
        {
            labels.insert(row, Label::NONE);
        }
        let Found { totals, suspects } = ledger.add(&batch, &labels, u64::MAX);
        (block.totals, block.suspects) = (totals, suspects);
    }
}

/// Whether a block of a program's rows contains a label word. A typed column is searched up to its first non-text
/// value.
fn may_have_label(block: &Block) -> bool {
    let Some(slice) = &block.table else { return lines_with_words(block).next().is_some() };
    (0..slice.table.columns().len()).any(|column| {
        let cells = slice.rows.clone().map(|row| slice.table.cell(column, row));
        let texts = cells.take_while(|cell| matches!(cell, Cell::Text(_) | Cell::Missing));
        texts.into_iter().any(|cell| matches!(cell, Cell::Text(text) if label_word(text).is_some()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::cutting::census::lines_and_words;

    #[test]
    fn no_label_hides_in_a_block_that_counts_as_wordless() {
        for (label, indent) in
            SUMS.iter().chain(&MEANS).flat_map(|label| (0..64).map(move |indent| (label, indent)))
        {
            let line = " ".repeat(indent) + &label.to_uppercase();
            assert!(lines_and_words(line.as_bytes()).1, "{line}");
        }
    }
}
