//! Durations, sizes and text, as flags and job files write them.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::kernel::uncertain::threshold::Threshold;
use crate::model::{Error, Tick, require, seconds};
use crate::query::scoring::probability;
use crate::source::files::input::{decode, open_file};
use crate::source::typed::table::Rows;

/// The upper limit on each part of a duration, in nanoseconds: about 31,700 years, more than any two dates are apart.
const LONGEST: f64 = 1e21;

/// A duration, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "String")]
pub struct Period(pub Tick);

/// The value of `--tumble` or `--slide`, and whether it was given in weeks. Weeks are aligned to Monday.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(into = "String")]
pub struct Beat(pub Period, pub bool);

impl FromStr for Beat {
    type Err = String;

    fn from_str(text: &str) -> Result<Beat, String> {
        Ok(Beat(text.parse()?, text.contains('w')))
    }
}

impl From<Beat> for String {
    fn from(Beat(period, is_weekly): Beat) -> String {
        String::from(period) + if is_weekly { " from Monday" } else { "" }
    }
}

/// How far the watermark trails; `None` is `all`.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(into = "String")]
pub struct AllowedLateness(pub Option<Period>);

/// A number of bytes.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Size(pub usize);

/// A number of bytes that may be 0.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Room(pub u64);

impl FromStr for Room {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Room, &'static str> {
        let size = text.parse::<bytesize::ByteSize>();
        size.map(|size| Room(size.0))
            .map_err(|_| "a size is 0, or a number and a unit, such as 500MB or 4GB")
    }
}

/// `--rebuild`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Rebuild {
    Never,
    Whole,
    Partial,
}

impl FromStr for Rebuild {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Rebuild, &'static str> {
        match &*text.to_lowercase() {
            "false" => Ok(Rebuild::Never),
            "true" => Ok(Rebuild::Whole),
            "partial" => Ok(Rebuild::Partial),
            _ => Err("give --rebuild alone, or as --rebuild=partial"),
        }
    }
}

/// `--threshold`.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(into = "f64")]
pub struct LeastChance(pub Threshold);

impl FromStr for LeastChance {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<LeastChance, &'static str> {
        let threshold = probability::literal(text).and_then(Threshold::new);
        threshold.map(LeastChance).ok_or("a threshold is above 0 and at most 1, such as 0.3 or 30%")
    }
}

impl From<LeastChance> for f64 {
    fn from(least: LeastChance) -> f64 {
        least.0.chance()
    }
}

/// `--lookup FILE [as NAME] on COLUMN [= EXPR]`.
#[derive(Clone, Debug, Serialize)]
#[serde(into = "String")]
pub struct Lookup {
    pub file: PathBuf,
    /// What a program gives in place of a file.
    pub rows: Option<Vec<Rows>>,
    pub name: String,
    pub column: String,
    pub key: String,
}

/// Splits `text` at the first `word` outside double quotes, ignoring case, and trims both sides.
fn split_at_word<'a>(text: &'a str, word: &str) -> Option<(&'a str, &'a str)> {
    let is_free = |&at: &usize| text[..at].matches('"').count().is_multiple_of(2);
    let at = text.to_ascii_lowercase().match_indices(word).map(|(at, _)| at).find(is_free)?;
    Some((text[..at].trim(), text[at + word.len()..].trim()))
}

impl Lookup {
    pub fn new(file: &str, name: &str, on: &str) -> Lookup {
        let (column, key) = split_at_word(on, "=").unwrap_or((on, on));
        let [name, column, key] = [name, column, key].map(str::to_owned);
        Lookup { file: file.into(), rows: None, name, column, key }
    }
}

impl FromStr for Lookup {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Lookup, &'static str> {
        let advice = "a lookup is FILE [as NAME] on COLUMN [= EXPR], such as 'sensors.csv on sensor', with an odd FILE in double quotes";
        let (table, on) = split_at_word(text, " on ").ok_or(advice)?;
        let (file, name) = split_at_word(table, " as ").unwrap_or((table, ""));
        let file = file.trim_matches('"');
        let stem = Path::new(file).file_name().and_then(|name| name.to_str()?.split('.').next());
        let name = if name.is_empty() { stem.unwrap_or_default() } else { name.trim_matches('"') };
        let lookup = Lookup::new(file, name, on);
        let has_gap = [file, name, &lookup.column, &lookup.key].contains(&"");
        if has_gap { Err(advice) } else { Ok(lookup) }
    }
}

/// The text for a fingerprint. It leaves out the file, which may move, or exist on only one host.
impl From<Lookup> for String {
    fn from(lookup: Lookup) -> String {
        format!("{} on {} = {}", lookup.name, lookup.column, lookup.key)
    }
}

/// Text that may hold a password, and so is not shown.
#[derive(Clone, Serialize)]
pub struct Secret(pub String);

impl FromStr for Secret {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Secret, Self::Err> {
        Ok(Secret(text.to_owned()))
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("<hidden>")
    }
}

impl Period {
    pub fn duration(self) -> Duration {
        Duration::from_nanos(self.0.try_into().unwrap_or(u64::MAX))
    }
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Period, String> {
        let advice =
            "a duration is a number and a unit (ms, s, m, h, d or w), such as 10s or 1h30m";
        let (mut rest, mut total) = (text.trim(), 0);
        if rest == "0" {
            return Ok(Period(0));
        }
        loop {
            let (number, after) = rest.split_at(rest.find(char::is_alphabetic).ok_or(advice)?);
            let next = after.trim_start_matches(char::is_alphabetic);
            let unit = &after[..after.len() - next.len()];
            let size = seconds(&format!("1 {unit}")).ok_or(advice)?.to_f64();
            let nanoseconds =
                number.trim().parse::<f64>().map_err(|_| advice)? * (size * 1e9).round();
            if !(0.0..LONGEST).contains(&nanoseconds) {
                return Err(
                    "a duration cannot be negative, or longer than all recorded time".into()
                );
            }
            (total, rest) = (total + nanoseconds.round() as Tick, next.trim_start());
            if rest.is_empty() {
                return Ok(Period(total));
            }
        }
    }
}

impl From<Period> for String {
    fn from(period: Period) -> String {
        format!("{}s", period.0 as f64 / 1e9)
    }
}

impl FromStr for AllowedLateness {
    type Err = String;

    fn from_str(text: &str) -> Result<AllowedLateness, String> {
        if text.eq_ignore_ascii_case("all") {
            return Ok(AllowedLateness(None));
        }
        text.parse().map(Some).map(AllowedLateness).map_err(|advice| advice + ", or `all`")
    }
}

impl From<AllowedLateness> for String {
    fn from(lateness: AllowedLateness) -> String {
        lateness.0.map_or("all".to_owned(), String::from)
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Size, String> {
        let size = text.parse::<bytesize::ByteSize>().ok().filter(|size| size.0 > 0);
        let size =
            size.ok_or("a size is a number above 0 and a unit, such as 500KB, 64MB or 4GB")?;
        Ok(Size(size.0.try_into().unwrap_or(usize::MAX)))
    }
}

fn scalar<T: FromStr<Err: std::fmt::Display>, E: de::Error>(value: toml::Value) -> Result<T, E> {
    let text = match value {
        toml::Value::String(text) => text,
        toml::Value::Datetime(time) => time.to_string(),
        toml::Value::Array(_) | toml::Value::Table(_) => {
            return Err(E::custom("expected a single value"));
        }
        other => other.to_string(),
    };
    text.parse().map_err(E::custom)
}

/// Deserializes a job file's value by parsing its text as the flag would, whatever its type in TOML.
pub fn one<'de, D: Deserializer<'de>, T: FromStr<Err: std::fmt::Display>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    scalar(toml::Value::deserialize(deserializer)?).map(Some)
}

/// Like `one`, for a repeatable flag. Accepts one value or an array.
pub fn many<'de, D: Deserializer<'de>, T: FromStr<Err: std::fmt::Display>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    match toml::Value::deserialize(deserializer)? {
        toml::Value::Array(values) => values.into_iter().map(scalar).collect(),
        value => Ok(vec![scalar(value)?]),
    }
}

/// Like `one`, for a flag that takes a comma-separated list. Accepts that text or an array.
pub fn listed<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    many::<D, String>(deserializer).map(|items| Some(items.join(",")))
}

pub(in crate::jobs) fn positive(
    period: Option<Period>,
    flag: &str,
) -> Result<Option<Period>, Error> {
    require(period != Some(Period(0)), format!("{flag} must be longer than 0")).map(|()| period)
}

/// The size limit in bytes for a file that `read_small` reads.
const MAX_BYTES: u64 = 1 << 20;

/// Reads a small text file, such as a job file, a host file or a secret.
pub(in crate::jobs) fn read_small(path: &Path) -> Result<String, Error> {
    let mut text = String::new();
    let name = path.display();
    let unreadable =
        |error| Error::usage(format!("cannot read {name}: {error}; save it as UTF-8 text"));
    let stream = decode(Box::new(open_file(path)?), None).map_err(unreadable)?;
    let length = stream.take(MAX_BYTES + 1).read_to_string(&mut text).map_err(unreadable)?;
    let too_long = format!("{name} is over 1 MB, so it is no job file or host file");
    require(length as u64 <= MAX_BYTES, too_long).map(|()| text)
}
