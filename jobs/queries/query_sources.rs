//! Where a job's queries come from: the lines of its file, and the queries that it has accepted from an application.
//!
//! Together they make one list: the file's lines in file order, and then the accepted queries sorted by name. The file
//! wins a conflict: its line replaces an accepted query of the same name, and an application cannot edit that name.

use std::sync::mpsc::Receiver;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::query_file::News;
use super::query_lines::Line;
use crate::checkpoint::query_log::{Accepted, QueryLog};
use crate::model::{Error, quoted};
use crate::query::many::roster::{Named, Roster};
use crate::runtime::edits::{Edit, QueryTexts, Refusal};

/// An accepted query, as the log stores it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Submission {
    pub texts: QueryTexts,
    /// See [`Named::serial`].
    pub serial: u64,
}

#[derive(Default)]
pub struct QuerySources {
    listed: Vec<Line>,
    listed_names: HashSet<Box<str>>,
    /// Whether the lines come from a program's table instead of a file. The program may then edit those queries too.
    pub is_given: bool,
    pub news: Option<News>,
    accepted: Accepted<Submission>,
    pub edits: Option<Receiver<Edit>>,
    pub log: Option<QueryLog>,
    /// The names edited since the last [`commit`](Self::commit), each with its previous query, for `roll_back`.
    uncommitted: Vec<(Box<str>, Option<Submission>)>,
    /// The lines that edits have removed since the last `commit`, each with its position in `listed`, for `roll_back`.
    unlisted: Vec<(usize, Line)>,
    last_serial: u64,
}

/// The query with this `name` and these `texts`. It has no id yet.
pub fn named(name: &str, texts: &QueryTexts) -> Named {
    let given =
        |text: Option<&str>| text.map(str::trim).filter(|text| !text.is_empty()).map(Box::from);
    Named {
        name: name.into(),
        query: texts.query.trim().into(),
        condition: given(texts.condition.as_deref()),
        having: given(texts.having.as_deref()),
        ..Named::default()
    }
}

impl QuerySources {
    /// Goes on from the queries that a `log` has `accepted`, and from the `saved` roster of the checkpoint.
    pub fn new(
        log: Option<QueryLog>,
        accepted: Accepted<Submission>,
        saved: &Roster,
    ) -> QuerySources {
        let saved = saved.queries.iter().map(|named| named.serial);
        let last_serial = accepted.values().map(|own| own.serial).chain(saved).max().unwrap_or(0);
        QuerySources { log, accepted, last_serial, ..QuerySources::default() }
    }

    pub fn len(&self) -> usize {
        self.listed.len() + self.accepted.len()
    }

    pub fn listed(&self) -> &[Line] {
        &self.listed
    }

    pub fn accepted(&self) -> &Accepted<Submission> {
        &self.accepted
    }

    /// Replaces the file's lines, and returns the previous ones. Removes any accepted query whose name the file now
    /// has.
    pub fn list(&mut self, lines: Vec<Line>) -> Vec<Line> {
        self.listed_names = lines.iter().map(|line| line.name.clone()).collect();
        for name in &self.listed_names {
            if let Some(replaced) = self.accepted.remove(name) {
                if !self.is_given {
                    let name = quoted(&**name);
                    tracing::warn!(
                        "the file now has the query {name}, which replaces the one that an application has added"
                    );
                }
                self.uncommitted.push((name.clone(), Some(replaced)));
            }
        }
        std::mem::replace(&mut self.listed, lines)
    }

    /// Fails if an application must not edit this `name`.
    pub fn check_editable(&self, name: &str) -> Result<(), Refusal> {
        if self.listed_names.contains(name) && !self.is_given {
            Err(Refusal::Listed)
        } else {
            Ok(())
        }
    }

    /// Sets a query, or removes it if `texts` is `None`. Returns whether a query of that name existed. Setting the same
    /// texts again changes nothing, unless the query `has_stopped`, in which case it restarts.
    pub fn edit(&mut self, name: Box<str>, texts: Option<QueryTexts>, has_stopped: bool) -> bool {
        let present = self.accepted.get(&name).map(|own| &own.texts);
        if texts.is_some() && present == texts.as_ref() && !has_stopped {
            return true;
        }
        self.last_serial += 1;
        let was_listed = self.listed_names.remove(&name);
        while was_listed && let Some(at) = self.listed.iter().position(|line| line.name == name) {
            self.unlisted.push((at, self.listed.remove(at)));
        }
        let before = match texts {
            Some(texts) => {
                self.accepted.insert(name.clone(), Submission { texts, serial: self.last_serial })
            }
            None => self.accepted.remove(&name),
        };
        let has_replaced = was_listed || before.is_some();
        if before.as_ref() != self.accepted.get(&name) {
            self.uncommitted.push((name, before));
        }
        has_replaced
    }

    /// Makes the changes of the accepted queries survive a crash, if the job has a checkpoint.
    pub fn commit(&mut self) -> Result<(), Error> {
        self.unlisted.clear();
        let edited = Vec::from_iter(self.uncommitted.drain(..).map(|(name, _)| name));
        if !edited.is_empty()
            && let Some(log) = &mut self.log
        {
            log.write(&edited, &self.accepted)?;
        }
        Ok(())
    }

    /// Undoes the edits since the last `commit`.
    pub fn roll_back(&mut self) {
        while let Some((at, line)) = self.unlisted.pop() {
            self.listed_names.insert(line.name.clone());
            self.listed.insert(at, line);
        }
        while let Some((name, before)) = self.uncommitted.pop() {
            self.accepted.remove(&name);
            self.accepted.extend(before.map(|before| (name, before)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Place;

    #[test]
    fn a_refused_edit_leaves_the_given_queries_as_they_were() {
        let texts = QueryTexts { query: "a min".into(), condition: None, having: None };
        let line = |name: &str| Line {
            place: Place::default(),
            name: name.into(),
            query: Ok(named(name, &texts)),
        };
        let mut sources = QuerySources { is_given: true, ..QuerySources::default() };
        sources.list(["x", "y", "z"].map(line).into());
        assert!(sources.edit("y".into(), Some(texts.clone()), false));
        assert!(sources.edit("x".into(), None, false));
        sources.roll_back();
        let names = Vec::from_iter(sources.listed().iter().map(|line| &*line.name));
        assert_eq!((names, sources.len()), (vec!["x", "y", "z"], 3));
    }
}
