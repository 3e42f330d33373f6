//! The last result as a Parquet file. Each column gets the narrowest type that holds all its cells.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;
use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DoubleType, Int32Type, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use super::frame::leading_cells;
use super::sheet::{Sheet, id_column};
use crate::model::{Decimal, EXACT_WHOLE, Spelling, Tick, Type as Wanted, Value, display};
use crate::sink::describe::Describer;
use crate::sink::entry::{Body, Entry};
use crate::source::members::{member_text, members};

/// What a cell could be stored as, besides text.
#[derive(Clone, Copy)]
enum Typed {
    Missing,
    Boolean(bool),
    Whole(i128),
    Float(f64),
    Date(Tick),
    /// With whether it names its zone.
    Time(Tick, bool),
    Text,
}

#[derive(Default)]
pub struct ParquetResult {
    /// Each column's name, and its cells up to the last that it has.
    columns: Vec<(String, Vec<(String, Typed)>)>,
    positions: HashMap<String, usize>,
    rows: usize,
}

/// A column's values, without the nulls.
enum Stored {
    Booleans(Vec<bool>),
    Int32(Vec<i32>),
    Int64(Vec<i64>),
    Doubles(Vec<f64>),
    Texts(Vec<ByteArray>),
}

impl ParquetResult {
    pub fn add(&mut self, entry: &Entry, describer: &Describer) {
        let (plain, leading) = (Spelling::default(), leading_cells(entry, describer));
        // Selected values are set below, with their types.
        let own = if let Body::Row(_) = entry.body {
            describer.settings.schema.selection.items.len()
        } else {
            0
        };
        let leading = &leading[..leading.len() - own];
        for (name, text) in leading {
            let is_text = name == "parents" && !text.is_empty();
            self.set(
                name,
                text,
                if is_text {
                    Typed::Text
                } else if name == "probability" {
                    text.parse().map_or(Typed::Missing, Typed::Float)
                } else if name.contains('.') {
                    typed(text, &plain)
                } else {
                    whole_or_time(text, &plain)
                },
            );
        }
        if let Body::Row(change) = entry.body {
            let (row, schema, mut json) = (&change.row, &describer.settings.schema, Vec::new());
            describer.write_json(row, &mut json);
            let (members, spelling) = (members(&json), describer.spelling(row));
            let id =
                id_column(&members.iter().map(|(name, _)| &**name).collect::<Vec<_>>(), schema)
                    .filter(|_| !describer.selects());
            // In JSON, a string is known to be no number.
            let has_types =
                describer.selects() || describer.format(row.layout).json(row.record()).is_some();
            let own = |name: &str| match leading
                .iter()
                .any(|(other, _)| other.eq_ignore_ascii_case(name))
            {
                true => format!("row.{name}"),
                false => name.to_owned(),
            };
            for (name, json) in &members {
                let text = member_text(json);
                let typed = match json[0] {
                    // JSON has no number for infinity.
                    b'"' if has_types && text.trim_start_matches('-') != "inf" => {
                        time(&text).unwrap_or(Typed::Text)
                    }
                    _ => typed(&text, if has_types { &plain } else { &spelling }),
                };
                if Some(&**name) != id {
                    self.set(&own(name), &text, typed);
                } else if has_types && !text.is_empty() {
                    self.set("id", &text, typed);
                }
            }
            for (operand, value) in
                schema.query.operands.iter().zip(row.values()).filter(|_| !describer.selects())
            {
                if members.iter().all(|(name, _)| !name.eq_ignore_ascii_case(&operand.name)) {
                    let spelling = if operand.is_computed() { &plain } else { &spelling };
                    self.set(
                        &own(&operand.name),
                        &display(value),
                        typed(&display(value), spelling),
                    );
                }
            }
        }
        self.rows += 1;
    }

    fn set(&mut self, name: &str, text: &str, typed: Typed) {
        let position = self.positions.get(name).copied().unwrap_or_else(|| {
            self.positions.insert(name.to_owned(), self.columns.len());
            self.columns.push((name.to_owned(), Vec::new()));
            self.columns.len() - 1
        });
        let cells = &mut self.columns[position].1;
        cells.resize(self.rows, (String::new(), Typed::Missing));
        cells.push((text.to_owned(), typed));
    }

    pub fn write(mut self, describer: &Describer, out: &mut Vec<u8>) -> Result<()> {
        if self.rows == 0 {
            let names = ["id", "n"]
                .into_iter()
                .filter(|_| !describer.selects())
                .chain(describer.settings.schema.selection.items.iter().map(|item| &*item.name))
                .map(str::to_owned)
                .chain(Sheet::new(describer).columns);
            names.for_each(|name| self.set(&name, "", Typed::Missing));
        }
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        for (name, mut cells) in self.columns {
            cells.resize(self.rows, (String::new(), Typed::Missing));
            let (values, logical) = stored(&cells);
            // Among words, `NA` is one too.
            let is_there = |(text, typed): &(String, Typed)| {
                !matches!(typed, Typed::Missing)
                    || matches!(values, Stored::Texts(_)) && !text.is_empty()
            };
            let levels: Vec<i16> = cells.iter().map(|cell| is_there(cell).into()).collect();
            let physical = match values {
                Stored::Booleans(_) => Physical::BOOLEAN,
                Stored::Int32(_) => Physical::INT32,
                Stored::Int64(_) => Physical::INT64,
                Stored::Doubles(_) => Physical::DOUBLE,
                Stored::Texts(_) => Physical::BYTE_ARRAY,
            };
            let field = Type::primitive_type_builder(&name, physical).with_logical_type(logical);
            fields.push(Arc::new(field.with_repetition(Repetition::OPTIONAL).build()?));
            columns.push((values, levels));
        }
        let schema = Type::group_type_builder("schema").with_fields(fields).build()?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let mut file = SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties))?;
        let mut group = file.next_row_group()?;
        for (values, levels) in &columns {
            let (Some(mut column), levels) = (group.next_column()?, Some(&levels[..])) else {
                break;
            };
            match values {
                Stored::Booleans(values) => {
                    column.typed::<BoolType>().write_batch(values, levels, None)
                }
                Stored::Int32(values) => {
                    column.typed::<Int32Type>().write_batch(values, levels, None)
                }
                Stored::Int64(values) => {
                    column.typed::<Int64Type>().write_batch(values, levels, None)
                }
                Stored::Doubles(values) => {
                    column.typed::<DoubleType>().write_batch(values, levels, None)
                }
                Stored::Texts(values) => {
                    column.typed::<ByteArrayType>().write_batch(values, levels, None)
                }
            }?;
            column.close()?;
        }
        group.close()?;
        file.close().map(drop)
    }
}

/// An id or a key is a number only if nothing of its text is lost that way.
fn whole_or_time(text: &str, plain: &Spelling) -> Typed {
    match typed(text, plain) {
        Typed::Whole(whole) if whole.to_string() != text => Typed::Text,
        Typed::Float(_) => Typed::Text,
        typed => typed,
    }
}

fn typed(text: &str, spelling: &Spelling) -> Typed {
    let text = text.trim();
    let digits = text.trim_start_matches('-');
    // Leading zeros or a plus mark a code, and a unit would be lost.
    let is_code = matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..] | [b'+', ..]);
    let is_bare = digits == "inf" || text.bytes().all(|byte| b"0123456789+-.,eE".contains(&byte));
    match spelling.read(text.as_bytes(), Wanted::Decimal) {
        Ok(Value::Missing) => Typed::Missing,
        Ok(Value::Boolean(truth)) => Typed::Boolean(truth),
        Ok(value @ (Value::Number(_) | Value::Decimal(_))) if is_bare && !is_code => {
            let float = value.float().unwrap_or_default();
            let has_long_digits =
                text.bytes().filter(u8::is_ascii_digit).skip_while(|&digit| digit == b'0').count()
                    > 20;
            let is_kept = !has_long_digits
                || matches!(value, Value::Decimal(exact) if Decimal::from_number(float.into()) == Some(exact));
            text.parse()
                .map_or(if is_kept { Typed::Float(float) } else { Typed::Text }, Typed::Whole)
        }
        _ => time(text).unwrap_or(Typed::Text),
    }
}

/// A date or time in ISO 8601.
fn time(text: &str) -> Option<Typed> {
    let tick = |civil: DateTime| Some(Offset::UTC.to_timestamp(civil).ok()?.as_nanosecond());
    match text.parse::<Timestamp>() {
        _ if text.as_bytes().get(4) != Some(&b'-') => None,
        Ok(time) => Some(Typed::Time(time.as_nanosecond(), true)),
        Err(_) if text.len() == 10 => tick(text.parse::<Date>().ok()?.into()).map(Typed::Date),
        Err(_) if text.contains('[') => None,
        Err(_) => Some(Typed::Time(tick(text.parse().ok()?)?, false)),
    }
}

fn stored(cells: &[(String, Typed)]) -> (Stored, Option<LogicalType>) {
    /// The values, if there are any and each has this form.
    fn all<T>(cells: &[(String, Typed)], form: impl Fn(Typed) -> Option<T>) -> Option<Vec<T>> {
        let values =
            cells.iter().map(|&(_, typed)| typed).filter(|typed| !matches!(typed, Typed::Missing));
        values.map(form).collect::<Option<Vec<T>>>().filter(|values| !values.is_empty())
    }
    let whole = |typed| if let Typed::Whole(whole) = typed { Some(whole) } else { None };
    let float = |typed| match typed {
        Typed::Whole(whole) => Some(whole as f64).filter(|float| float.abs() <= EXACT_WHOLE),
        Typed::Float(float) => Some(float),
        _ => None,
    };
    let truth = |typed| if let Typed::Boolean(truth) = typed { Some(truth) } else { None };
    let day = |typed| {
        if let Typed::Date(tick) = typed { Some((tick / 86_400_000_000_000) as i32) } else { None }
    };
    let times = |(is_utc, unit, size): (bool, TimeUnit, Tick)| {
        let count = |typed| {
            let tick = match typed {
                Typed::Date(tick) if !is_utc => tick,
                Typed::Time(tick, has_zone) if has_zone == is_utc => tick,
                _ => return None,
            };
            i64::try_from(tick / size).ok().filter(|_| tick % size == 0)
        };
        Some((Stored::Int64(all(cells, count)?), Some(LogicalType::timestamp(is_utc, unit))))
    };
    let mut units = [true, false]
        .into_iter()
        .flat_map(|is_utc| [(is_utc, TimeUnit::MICROS, 1000), (is_utc, TimeUnit::NANOS, 1)]);
    if let Some(values) = all(cells, truth) {
        (Stored::Booleans(values), None)
    } else if let Some(values) = all(cells, |typed| i64::try_from(whole(typed)?).ok()) {
        (Stored::Int64(values), None)
    } else if let Some(values) = all(cells, |typed| Some(u64::try_from(whole(typed)?).ok()? as i64))
    {
        (Stored::Int64(values), Some(LogicalType::integer(64, false)))
    } else if let Some(values) = all(cells, float) {
        (Stored::Doubles(values), None)
    } else if let Some(values) = all(cells, day) {
        (Stored::Int32(values), Some(LogicalType::Date))
    } else if let Some(times) = units.find_map(times) {
        times
    } else {
        let texts = cells
            .iter()
            .filter(|(text, typed)| !text.is_empty() || !matches!(typed, Typed::Missing));
        (
            Stored::Texts(texts.map(|(text, _)| text.as_str().into()).collect()),
            Some(LogicalType::String),
        )
    }
}
