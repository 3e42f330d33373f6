//! Tables that a program has aligned with spaces, as pandas and R do. Names and cells may contain spaces too.
//!
//! ```text
//!    city       mean price
//! 0  New York         12.5
//! 1  Oslo              9.0
//! ```
//!
//! Columns are separated at the positions where no line has text. A gap of one space is ambiguous, so the job's field
//! names help to decide whether `mean price` is one column. Positions count characters, not display width. Text with
//! tabs or quoted cells is not read this way.

use super::drawn::is_underline;
use crate::query::demand::Demand;
use crate::source::cutting::fence::is_fence;
use crate::source::cutting::text::comment_text;
use crate::source::decoding::columns::{has_word, lacking};

/// How many lines that mention one of the job's fields are tried as the header.
const HEADERS: usize = 5;

/// A column's start and end (exclusive), counted in characters from the start of the line.
pub type Extent = (usize, usize);

/// A table, as the start of an input shows it.
pub struct Aligned<'a> {
    /// The byte offsets of the header's start, and of the line break that ends the header.
    pub start: usize,
    pub newline: usize,
    /// The column names. The first is empty if the rows have names, as those of pandas and R do.
    pub names: Vec<String>,
    /// Empty if the lines are not aligned. Cells are then separated by two or more spaces.
    pub extents: Vec<Extent>,
    pub rows: Vec<&'a str>,
    pub is_underlined: bool,
}

/// Splits `line` at every run of at least `gap` spaces, and returns each piece with its extent.
fn runs(line: &str, gap: usize) -> Vec<(Extent, &str)> {
    let mut runs: Vec<(Extent, usize, usize)> = Vec::new();
    for (place, (at, next)) in
        line.char_indices().enumerate().filter(|(_, (_, next))| !" \r".contains(*next))
    {
        match runs.last_mut().filter(|((_, end), ..)| place - end < gap) {
            Some(((_, end), _, to)) => (*end, *to) = (place + 1, at + next.len_utf8()),
            None => runs.push(((place, place + 1), at, at + next.len_utf8())),
        }
    }
    runs.into_iter().map(|(extent, from, to)| (extent, &line[from..to])).collect()
}

/// Assigns each word of `line` to a column, and returns the cells, or `None` if a word does not fit.
///
/// With `exact`, a word must lie wholly inside a column. Otherwise it only has to overlap exactly one column.
fn placed(line: &str, extents: &[Extent], exact: bool) -> Option<Vec<String>> {
    let (mut cells, mut before) = (vec![String::new(); extents.len()], 0);
    for ((start, end), word) in runs(line, 1) {
        let column =
            extents.partition_point(|&(_, to)| to <= start).min(extents.len().checked_sub(1)?);
        let (from, to) = extents[column];
        let fits = match exact {
            true => from <= start && end <= to,
            false => from < end && extents.get(column + 1).is_none_or(|&(next, _)| end <= next),
        };
        let cell = &mut cells[column];
        // Words of one cell are one space apart, except after `±`, where padding aligns the margin of error.
        if !fits || !cell.is_empty() && start - before > 1 && !cell.ends_with('±') {
            return None;
        }
        *cell += &format!("{}{word}", if cell.is_empty() { "" } else { " " });
        before = end;
    }
    Some(cells)
}

/// The `width` cells of a line, unless it does not fit.
pub fn cells(line: &str, extents: &[Extent], width: usize) -> Option<Vec<String>> {
    let split = |gap| {
        let texts = runs(line, gap).into_iter().map(|(_, text)| text.to_owned());
        Some(texts.filter(|text| text != "±").collect::<Vec<_>>())
            .filter(|cells| cells.len() == width)
    };
    let mut cells = placed(line, extents, true)
        .or_else(|| split(2))
        .or_else(|| placed(line, extents, false))
        .or_else(|| split(1))?;
    // JMH, the Java benchmark harness, prints `±` between two columns.
    cells.iter_mut().for_each(|cell| *cell = cell.trim_matches(['±', ' ']).to_owned());
    Some(cells)
}

/// Whether a line among the rows should be skipped: an underline, a repeated `header`, or the size line of pandas.
pub fn is_aside(line: &str, header: &str) -> bool {
    is_underline(line)
        || header.lines().any(|header| header.split_whitespace().eq(line.split_whitespace()))
        || line.starts_with('[') && line.trim_end().ends_with(" columns]")
}

/// The table in `sample` that has most of the job's fields.
pub fn best<'a>(sample: &'a [u8], demand: &Demand, comment: Option<&str>) -> Option<Aligned<'a>> {
    let sample = sample.utf8_chunks().next()?.valid();
    let (mut lines, mut start) = (Vec::new(), 0);
    for (end, _) in sample.match_indices('\n') {
        lines.push((start, &sample[start..end]));
        start = end + 1;
    }
    let is_comment = |line: &str| comment_text(line.as_bytes(), comment).is_some();
    let may_head = |&at: &usize| {
        let line = lines[at].1;
        line.trim_end().contains("  ")
            && !line.contains(['\t', '|', '│', '"'])
            && !is_comment(line)
            && !is_underline(line)
    };
    let fields = demand.needed(&[]);
    let names_any =
        |&at: &usize| fields.iter().any(|&field| has_word(lines[at].1, &demand.fields[field].name));
    let heads = (0..lines.len()).filter(may_head);
    let tried = heads.clone().filter(names_any).take(HEADERS).chain(heads.take(1));
    let table = |at: usize| {
        let below = lines[at + 1..].iter().filter(|(_, line)| !is_comment(line));
        let below = below.skip_while(|(_, line)| line.trim().is_empty());
        let below =
            below.take_while(|(_, line)| !line.trim().is_empty() && !is_fence(line.as_bytes()));
        under(lines[at], below.copied().collect(), demand)
    };
    tried.filter_map(table).min_by_key(|table| lacking(demand, &table.names))
}

fn under<'a>(
    (start, header): (usize, &str),
    mut below: Vec<(usize, &'a str)>,
    demand: &Demand,
) -> Option<Aligned<'a>> {
    let (mut newline, mut head) = (start + header.len(), header.to_owned());
    // pandas puts the names of an index on a line of their own.
    let indent = header.len() - header.trim_start().len();
    let names_index = |line: &str| {
        line.trim_end().chars().count() < indent
            && !line.contains(|next: char| next.is_ascii_digit() || next == '-')
    };
    if let Some(&(at, line)) = below.first().filter(|(_, line)| names_index(line)) {
        (newline, head) =
            (at + line.len(), format!("{:indent$}{}", line.trim_end(), header.trim_start()));
        below.remove(0);
    }
    let is_underlined = below.iter().any(|(_, line)| is_underline(line));
    let rows: Vec<&str> =
        below.into_iter().map(|(_, line)| line).filter(|line| !is_aside(line, header)).collect();
    if rows.is_empty()
        || rows.iter().any(|row| row.contains('\t') || row.starts_with('"') || row.contains("  \""))
    {
        return None;
    }
    let spaced: Vec<String> = runs(&head, 2).into_iter().map(|(_, name)| name.to_owned()).collect();
    let fitting = rows.iter().filter(|row| runs(row, 2).len() == spaced.len()).count();
    let extents = columns(&head, &rows, demand);
    let flush = placed(&head, &extents, true)
        .filter(|_| rows.iter().all(|row| placed(row, &extents, true).is_some()));
    let is_spaced = |names: &[String]| {
        fitting == rows.len()
            && names != spaced
            && lacking(demand, &spaced) <= lacking(demand, names)
    };
    let (names, extents) = match flush {
        Some(names) if names.len() > 1 && !is_spaced(&names) => (names, extents),
        _ if 2 * fitting > rows.len() && spaced.len() > 1 => (spaced, Vec::new()),
        _ => return None,
    };
    Some(Aligned { start, newline, names, extents, rows, is_underlined })
}

/// A range of character positions in which some line has text. One or more stretches make a column.
#[derive(Clone)]
struct Stretch {
    extent: Extent,
    /// The header's words there, and their extent.
    name: Option<(Extent, String)>,
    /// For each row, the extent of its words there.
    cells: Vec<Option<Extent>>,
}

impl Stretch {
    fn join(&mut self, right: Stretch) {
        let both = |left: Option<Extent>, right: Option<Extent>| {
            Some((left.or(right)?.0, right.or(left)?.1))
        };
        self.extent.1 = right.extent.1.max(self.extent.1);
        self.cells.iter_mut().zip(right.cells).for_each(|(left, right)| *left = both(*left, right));
        self.name = match (self.name.take(), right.name) {
            (Some(((from, _), left)), Some(((_, to), right))) => {
                Some(((from, to), format!("{left} {right}")))
            }
            (left, right) => left.or(right),
        };
    }

    /// Whether this stretch and `right`, which are one space apart, belong to the same column.
    fn goes_on_in(&self, right: &Stretch, demand: &Demand) -> bool {
        let (Some(((_, end), own)), Some(((start, _), other))) = (&self.name, &right.name) else {
            return true;
        };
        let fields = || demand.fields.iter().map(|field| &field.name);
        let has_both_names = |field: &String| has_word(field, &format!("{own} {other}"));
        let parts_the_names = |field: &String| {
            field.eq_ignore_ascii_case(own)
                || has_word(field, other) && field.to_lowercase().starts_with(&other.to_lowercase())
        };
        let is_empty = |stretch: &Stretch| stretch.cells.iter().all(Option::is_none);
        let are_close = |(left, right): (&Option<Extent>, &Option<Extent>)| {
            left.zip(*right).is_none_or(|(left, right)| right.0 - left.1 == 1)
        };
        let cells_go_on =
            is_empty(self) || is_empty(right) || self.cells.iter().zip(&right.cells).all(are_close);
        start - end <= 1
            && (fields().any(has_both_names) || cells_go_on && !fields().any(parts_the_names))
    }
}

/// The columns, which lie between the places where no line has text.
fn columns(header: &str, rows: &[&str], demand: &Demand) -> Vec<Extent> {
    let lines: Vec<_> = [header].iter().chain(rows).map(|line| runs(line, 1)).collect();
    let mut extents: Vec<Extent> = lines.iter().flatten().map(|&(extent, _)| extent).collect();
    extents.sort_unstable();
    extents.dedup_by(|later, kept| {
        (later.0 <= kept.1).then(|| kept.1 = kept.1.max(later.1)).is_some()
    });
    let mut stretches: Vec<Stretch> = Vec::new();
    for (from, to) in extents {
        let within = |words: &[(Extent, &str)]| {
            let [first, last] =
                [from, to].map(|place| words.partition_point(|((start, _), _)| *start < place));
            Some(((words[first..last].first()?.0.0, words[last - 1].0.1), first..last))
        };
        let name = within(&lines[0]).map(|(extent, words)| {
            (extent, lines[0][words].iter().map(|(_, word)| *word).collect::<Vec<_>>().join(" "))
        });
        let cells = lines[1..].iter().map(|words| Some(within(words)?.0)).collect();
        let stretch = Stretch { extent: (from, to), name, cells };
        // A column of row names has no heading, and may be only one space from the first named column.
        let is_index = stretches.len() == 1
            && stretches[0].name.is_none()
            && stretch.name.is_some()
            && stretches[0].extent.0 == 0
            && stretches[0].cells.iter().all(Option::is_some);
        match stretches.last_mut() {
            Some(last)
                if !is_index && from - last.extent.1 == 1 && last.goes_on_in(&stretch, demand) =>
            {
                last.join(stretch)
            }
            _ => stretches.push(stretch),
        }
    }
    // Any other stretch without a heading belongs to the column on its left.
    stretches.dedup_by(|later, kept| {
        later.name.is_none().then(|| kept.extent.1 = later.extent.1).is_some()
    });
    stretches.into_iter().map(|stretch| stretch.extent).collect()
}
