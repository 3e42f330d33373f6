//! The headings of a Markdown page, by which `--sheet` chooses among its tables.

use super::candidates::Candidate;
use super::drawn::has_bar;
use crate::model::{Error, quoted};
use crate::source::cutting::fence::is_fence;

/// The most headings that a message lists.
const LISTED: usize = 20;

/// The headings above the present line.
#[derive(Clone, Default)]
pub struct Headings {
    /// The level and title of each enclosing heading, outermost first.
    open: Vec<(usize, String)>,
    previous: String,
    is_in_fence: bool,
}

impl Headings {
    /// Updates the headings with the next lines of the page.
    pub fn read(&mut self, text: &[u8]) {
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            self.is_in_fence ^= is_fence(line);
            let is_text = !self.is_in_fence && !is_fence(line) && !has_bar(line);
            let line = String::from_utf8_lossy(line.trim_ascii());
            let (title, above) = (line.trim_start_matches('#'), std::mem::take(&mut self.previous));
            let underlines = |mark| {
                !above.is_empty() && line.len() >= 3 && line.chars().all(|next| next == mark)
            };
            let (level, title) = match line.len() - title.len() {
                level @ 1..=6 if !self.is_in_fence && title.starts_with(' ') => {
                    (level, title.trim_matches(['#', ' ']))
                }
                _ if is_text && underlines('=') => (1, &*above),
                _ if is_text && underlines('-') => (2, &*above),
                _ => {
                    self.previous = if is_text { line.into_owned() } else { String::new() };
                    continue;
                }
            };
            self.open.retain(|(outer, _)| *outer < level);
            self.open.push((level, title.to_owned()));
        }
    }

    /// The enclosing headings joined into one text, as in `Results / Speed`.
    pub fn path(&self) -> String {
        Vec::from_iter(self.open.iter().map(|(_, title)| &**title)).join(" / ")
    }
}

/// Formats the heading `paths` of some tables as a numbered list, for an error message.
pub fn listed(paths: &[String]) -> String {
    let one = |(path, number): (&String, usize)| {
        // Keep the last 60 characters, because paths differ at their ends.
        let start = path.char_indices().rev().nth(59).map_or(0, |(at, _)| at);
        let title = if path.is_empty() { "no heading".to_owned() } else { quoted(&path[start..]) };
        format!("{number}: {title}")
    };
    let more = if paths.len() > LISTED { ", …" } else { "" };
    Vec::from_iter(paths.iter().take(LISTED).zip(1..).map(one)).join(", ") + more
}

/// The index of the table that `--sheet` names, by a part of its heading or by its number.
///
/// Numbers start at 1, and count one table for each heading. Tables with the same header as the first come first.
pub fn choose(tables: &[Candidate], page: &[u8], wanted: &str) -> Result<usize, Error> {
    let (mut headings, mut from, mut paths) = (Headings::default(), 0, Vec::new());
    for table in tables {
        headings.read(&page[std::mem::replace(&mut from, table.start)..table.start]);
        paths.push(headings.path());
    }
    let is_first = |&at: &usize| !paths[..at].contains(&paths[at]);
    let is_alike =
        |&at: &usize| tables[at].names.join("|").eq_ignore_ascii_case(&tables[0].names.join("|"));
    let (mut distinct, others): (Vec<usize>, Vec<usize>) =
        (0..tables.len()).filter(is_first).partition(is_alike);
    distinct.extend(others);
    if let Some(&at) =
        wanted.parse::<usize>().ok().and_then(|number| distinct.get(number.checked_sub(1)?))
    {
        return Ok(at);
    }
    let part = wanted.trim().to_lowercase();
    let matching = |holds: &dyn Fn(&str) -> bool| {
        Vec::from_iter(distinct.iter().copied().filter(|&at| holds(&paths[at].to_lowercase())))
    };
    let whole = matching(&|path| path == part || path.ends_with(&format!(" / {part}")));
    let cause = match (&whole[..], &matching(&|path| path.contains(&part))[..]) {
        ([at], _) | (_, [at]) => return Ok(*at),
        (_, []) => "no table with the job's fields has",
        _ => "several tables have",
    };
    let paths = Vec::from_iter(distinct.iter().map(|&at| paths[at].clone()));
    Err(Error::usage(format!(
        "{cause} {} in its heading; give --sheet the number or a unique part of one of these: {}",
        quoted(wanted),
        listed(&paths)
    )))
}
