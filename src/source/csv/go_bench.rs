//! The output of `go test -bench`, as a table with the columns `name`, `iterations`, and one for each unit.
//!
//! ```text
//! BenchmarkSort-8      500      2400 ns/op      640 B/op
//! ```

use super::header::layout;
use super::layout::CsvLayout;
use crate::model::{Error, parse_number};
use crate::source::cutting::text::{LineFilter, filled_lines};
use crate::source::decoding::columns::check_columns;
use crate::source::settings::InputSettings;

/// Splits a result line into words: the name, the iterations, and then pairs of a value and a unit.
fn result(line: &[u8]) -> Option<Vec<&str>> {
    let line = Some(line).filter(|line| line.starts_with(b"Benchmark"))?;
    let words = Vec::from_iter(str::from_utf8(line).ok()?.split_whitespace());
    let [_, iterations, pairs @ ..] = &words[..] else { return None };
    let is_pair = |pair: &[&str]| matches!(pair, [value, unit] if parse_number(value.as_bytes()).is_some() && parse_number(unit.as_bytes()).is_none());
    let has_rate = pairs.iter().any(|unit| unit.contains('/'));
    (iterations.parse::<u64>().is_ok() && has_rate && pairs.chunks(2).all(is_pair)).then_some(words)
}

/// Whether the text that begins with `start` is output of `go test -bench`. `None` if only later lines can tell.
pub fn is_go_bench(start: &[u8]) -> Option<bool> {
    let is_announced = filled_lines(start).take(20).any(|(_, line)| line.starts_with(b"goos: "));
    let searched = if is_announced { usize::MAX } else { 1 };
    let has_result = filled_lines(start).take(searched).any(|(_, line)| result(line).is_some());
    (has_result || !is_announced).then_some(has_result)
}

/// Rewrites each result as a tab-separated row, and blanks all other lines.
pub struct GoBench {
    units: Vec<String>,
}

impl GoBench {
    /// Makes the filter and the layout, with a column for each unit in `sample`. If the sample `is_partial`, the job's
    /// fields that end in `/op` or `/s` get columns too, because later results may have them.
    pub fn new(
        sample: &[u8],
        settings: &InputSettings,
        is_partial: bool,
    ) -> Result<(GoBench, CsvLayout), Error> {
        let results = filled_lines(sample).filter_map(|(_, line)| result(line));
        let named = settings.demand.fields.iter().map(|field| &*field.name);
        let named = named.filter(|name| {
            is_partial && !name.contains(' ') && (name.ends_with("/op") || name.ends_with("/s"))
        });
        let mut names = vec!["name".to_owned(), "iterations".to_owned()];
        for unit in results.flat_map(|words| words.into_iter().skip(3).step_by(2)).chain(named) {
            if !names.iter().any(|known| known == unit) {
                names.push(unit.to_owned());
            }
        }
        check_columns(&names, settings)?;
        let (units, header) = (names[2..].to_vec(), Some(names.join("\t")));
        Ok((GoBench { units }, CsvLayout { header, ..layout(settings, b'\t', names) }))
    }
}

impl LineFilter for GoBench {
    fn line(&mut self, line: &[u8], out: &mut Vec<u8>) {
        if let Some(words) = result(line) {
            let value = |unit: &String| {
                words[2..].chunks(2).find(|pair| pair[1] == unit).map_or("", |pair| pair[0])
            };
            let cells = words[..2].iter().copied().chain(self.units.iter().map(value));
            out.extend(Vec::from_iter(cells).join("\t").bytes());
        }
        out.extend(line.last().filter(|&&last| last == b'\n'));
    }
}
