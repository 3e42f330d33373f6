//! The one error type.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why a job could not run or finish. It displays as the place, the cause and the way out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    place: Option<Box<Place>>,
    /// The field, if the error is that a row has no value for it.
    pub(crate) empty_field: Option<usize>,
}

/// What sort of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Options that are wrong, or that do not fit together or the input.
    Usage,
    /// A query or condition that does not parse.
    Query,
    /// Input that cannot be read as rows.
    Data,
    /// A file, socket or broker that fails.
    Io,
    /// A job beyond one of its limits.
    Limit,
    /// A checkpoint that is damaged, or does not fit the job.
    Checkpoint,
    /// A peer that cannot be reached or has been lost.
    Cluster,
    /// A fault in skystream.
    Bug,
    /// The program has asked to stop.
    Interrupted,
}

/// Where something went wrong.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Place {
    /// The name of the file or other input; empty if it has none.
    pub input: String,
    /// The line or row from 1, or the offset of a Kafka message.
    pub line: Option<u64>,
    pub(crate) numbering: Numbering,
}

/// What the number of a [`Place`] counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Numbering {
    #[default]
    Line,
    Offset,
    Row,
    /// A row of the sheet with this name, which is quoted.
    RowOf(String),
    Message,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error { kind, message: message.into(), place: None, empty_field: None }
    }

    pub(crate) fn usage(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Usage, message)
    }

    pub(crate) fn data(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Data, message)
    }

    pub(crate) fn io(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Io, message)
    }

    pub(crate) fn limit(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Limit, message)
    }

    pub(crate) fn cluster(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Cluster, message)
    }

    pub(crate) fn interrupted() -> Error {
        Error::new(ErrorKind::Interrupted, "the work was interrupted")
    }

    pub(crate) fn at(self, place: Place) -> Error {
        Error { place: Some(Box::new(place)), ..self }
    }

    pub(crate) fn in_input(mut self, name: impl fmt::Display) -> Error {
        self.place.get_or_insert_default().input = name.to_string();
        self
    }

    pub(crate) fn on_line(mut self, line: u64) -> Error {
        self.place.get_or_insert_default().line = Some(line);
        self
    }

    pub(crate) fn of_kind(self, kind: ErrorKind) -> Error {
        Error { kind, ..self }
    }

    /// The same error, found to be of another `kind` for the reason given.
    pub(crate) fn because(self, kind: ErrorKind, reason: &str) -> Error {
        Error { kind, message: format!("{}\n{reason}", self.message), ..self }
    }

    /// Replaces the clauses of the message that name one of the `flags` with `advice`. Clauses are separated by
    /// `; `. An error that names none of the flags is unchanged.
    pub(crate) fn with_other_advice(self, flags: &[&str], advice: &str) -> Error {
        let (cause, rest) = self.message.split_once("; ").unwrap_or((&self.message, ""));
        let names_flag = |text: &str| flags.iter().any(|flag| text.contains(flag));
        if !names_flag(&self.message) {
            return self;
        }
        let cause = cause.split(" (").next().filter(|_| names_flag(cause)).unwrap_or(cause);
        let kept = rest.split("; ").filter(|clause| !clause.is_empty() && !names_flag(clause));
        let message = Vec::from_iter([cause].into_iter().chain(kept).chain([advice])).join("; ");
        Error { message, ..self }
    }

    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Where it went wrong, if that is in an input or a job file.
    pub fn place(&self) -> Option<&Place> {
        self.place.as_deref()
    }

    /// The exit status for this error: 2 for bad usage or a bad query, 3 for a cluster failure,
    /// and 1 for all else.
    pub fn exit_status(&self) -> u8 {
        match self.kind {
            ErrorKind::Usage | ErrorKind::Query => 2,
            ErrorKind::Cluster => 3,
            _ => 1,
        }
    }
}

/// A usage error, unless the condition `holds`.
pub fn require(holds: bool, message: impl Into<String>) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::usage(message)) }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let comma = if self.input.is_empty() { "" } else { ", " };
        let unit = match self.numbering {
            Numbering::Line => "line",
            Numbering::Offset => "offset",
            Numbering::Message => "message",
            Numbering::Row | Numbering::RowOf(_) => "row",
        };
        out.write_str(&self.input)?;
        if let Numbering::RowOf(sheet) = &self.numbering {
            write!(out, "{comma}sheet {sheet}")?;
        }
        self.line.map_or(Ok(()), |line| write!(out, "{comma}{unit} {line}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.place.iter().try_for_each(|place| write!(out, "{place}: "))?;
        out.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
