//! Detects an input's conventions from its first records: the decimal mark, the order of day and month, and what kind
//! of value each field holds.
//!
//! For example, `1.234,5` proves a decimal comma, and `25/03/2024` proves that the day comes first. Only the start of
//! the input is examined, so later rows cannot change the conventions.

use std::sync::Arc;

use crate::model::{
    Batch, Conventions, DecimalMark, Digits, Holds, Letters, Place, Quantities, QuantityText,
    Spelling, Type, Value, WrittenDate, elements, parse_number,
};
use crate::query::expressions::units::Literal;
use crate::source::layout::Layout;
use crate::source::settings::InputSettings;

/// Conventions are detected from the records that end within this many bytes, or from the first record if none does.
const EVIDENCE_BYTES: usize = 32 << 10;
/// How many of a field's first values decide whether it holds numbers, times or words.
const KIND_CELLS: usize = 50;

/// The conventions of the text input with this `layout`, whose records begin with `start`.
pub fn settle(layout: &Layout, start: &[u8], settings: &Arc<InputSettings>) -> Conventions {
    let (format, (near, far)) = (layout.format(), start.split_at(start.len().min(EVIDENCE_BYTES)));
    let end = memchr::memrchr(format.terminator(), near)
        .or_else(|| Some(near.len() + memchr::memchr(format.terminator(), far)?));
    let records = start[..end.map_or(0, |end| end + 1)].to_vec();
    let batch = format.decoder(settings)(records, Place::default(), false);
    let rows = 0..batch.counts.rows as usize;
    let cells = rows.flat_map(|row| format.cells(batch.cells.record(row)));
    let others: Vec<Vec<u8>> = cells.map(|cell| cell.trim().into()).collect();
    let has_free_commas = matches!(layout, Layout::Csv(layout) if layout.delimiter != b',');
    of_batch(&batch, &others, has_free_commas, settings)
}

/// The conventions that the job's fields prove in `batch`. `others` are further cells, used as a fallback.
///
/// `has_free_commas` means that the comma is not the delimiter. Without it, `1,5` may be a list or a typo, and does not
/// prove a decimal comma.
pub fn of_batch(
    batch: &Batch,
    others: &[Vec<u8>],
    has_free_commas: bool,
    settings: &InputSettings,
) -> Conventions {
    let (demand, rows) = (&settings.demand, batch.counts.rows as usize);
    let texts = |fields: &[usize]| -> Vec<&[u8]> {
        let cells =
            (0..rows).flat_map(|row| fields.iter().map(move |&field| batch.cells.text(row, field)));
        cells.flat_map(elements).map(<[u8]>::trim_ascii).collect()
    };
    let (width, own) = (demand.fields.len(), texts(&demand.ranked));
    let unranked = Vec::from_iter((0..width).filter(|field| !demand.ranked.contains(field)));
    let others: Vec<&[u8]> =
        texts(&unranked).into_iter().chain(others.iter().map(Vec::as_slice)).collect();

    Conventions {
        proven_mark: decimal_mark(&own, &others, has_free_commas),
        day_first: own.iter().chain(&others).find_map(|text| WrittenDate::of(text)?.proven_order()),
        letters: (0..width).map(|field| letters(field, texts(&[field]), batch, settings)).collect(),
        holds: (0..width).map(|field| holds(texts(&[field]), &settings.spelling)).collect(),
    }
}

fn is_time(text: &[u8], spelling: &Spelling) -> bool {
    spelling.time.written(text).is_some() || WrittenDate::of(text).is_some()
}

/// Classifies a field by what most of its first `cells` hold.
fn holds(mut cells: Vec<&[u8]>, spelling: &Spelling) -> Holds {
    cells.retain(|text| !spelling.is_missing(text));
    let mut quantities = Quantities::new(DecimalMark::Either, true, Letters::Unknown);
    let mut kind = |text: &[u8]| match spelling.read(text, Type::Number) {
        Ok(Value::Missing) => Holds::Unknown,
        Ok(Value::Time(_)) => Holds::Times,
        Ok(_) => Holds::Numbers,
        Err(_) if quantities.read(text).is_ok() => Holds::Numbers,
        Err(_) if is_time(text, spelling) => Holds::Times,
        Err(_) => Holds::Words,
    };
    let kinds: Vec<Holds> = cells.iter().take(KIND_CELLS).map(|text| kind(text)).collect();
    let count = |wanted| kinds.iter().filter(|&&kind| kind == wanted).count();
    let numbers = || cells.iter().filter_map(|text| Some((*text, parse_number(text)?.nearest)));
    let are_all = |holds: &dyn Fn(f64) -> bool| {
        numbers().next().is_some() && numbers().all(|(_, number)| holds(number))
    };
    let is_year = |year: f64| year.fract() == 0.0 && (1500.0..2500.0).contains(&year);
    let is_month =
        |month: f64| is_year((month / 100.0).floor()) && (1.0..13.0).contains(&(month % 100.0));
    // One impossible date among many is a bad row. It must not cause the other dates to be read as seconds.
    let are_dates = || {
        let dates = numbers().filter(|(text, _)| spelling.time.digit_date(text).is_some()).count();
        numbers().take(2).any(|(text, _)| spelling.time.digit_date(text).is_some())
            && 4 * dates >= 3 * numbers().count()
    };
    match [Holds::Numbers, Holds::Times, Holds::Words].map(count) {
        [0, 0, 0] => Holds::Unknown,
        [numbers, times, words] if words > numbers + times => Holds::Words,
        [numbers, times, _] if times > numbers => Holds::Times,
        _ if are_dates() => Holds::DigitDates,
        _ if are_all(&|number| is_year(number) || is_month(number)) => Holds::Years,
        _ if are_all(&|number| (20_000.0..80_000.0).contains(&number)) => Holds::DayNumbers,
        _ => Holds::Numbers,
    }
}

/// Decides what a suffix such as `m` means in a field (metres, million or minutes), from the field's `cells` and the
/// literals that the query compares it with.
fn letters(
    field: usize,
    mut cells: Vec<&[u8]>,
    batch: &Batch,
    settings: &InputSettings,
) -> Letters {
    let (is_posts, typed_strings) = (batch.is_posts, batch.cells.spelling().has_typed_strings);
    let (demand, spelling) = (&settings.demand, &settings.spelling);
    let has_strings = typed_strings && cells.iter().any(|text| !text.is_empty());
    cells.retain(|text| !spelling.is_missing(text));
    let mut quantities = Quantities::new(DecimalMark::Either, true, Letters::Unknown);
    let is_time = |text: &[u8]| is_time(text, spelling);
    let are_most = |cells: &[&[u8]], holds: &mut dyn FnMut(&[u8]) -> bool| {
        let first = &cells[..cells.len().min(20)];
        2 * first.iter().filter(|text| holds(text)).count() > first.len()
    };
    let literals = || demand.fields.literals.iter().filter(|literal| literal.field == field);

    if demand.shown.contains(&field) && literals().next().is_none() {
        let name = demand.fields[field].name.rsplit('.').next();
        let is_code = |text: &&[u8]| {
            matches!(text, [b'0', b'0'..=b'9', ..]) && text.iter().all(u8::is_ascii_digit)
        };
        let mut is_word = |text: &[u8]| {
            spelling.read(text, Type::Number).is_err()
                && quantities.read(text).is_err()
                && !is_time(text)
        };
        if is_posts && matches!(name, Some("id" | "id_str"))
            || cells.iter().any(is_code)
            || are_most(&cells, &mut is_word)
            || has_strings && cells.is_empty()
        {
            return Letters::Words;
        }
    }
    cells.retain(|text| parse_number(text).is_none());
    if are_most(&cells, &mut |text| is_time(text)) {
        return Letters::Dates;
    }
    let of_cells =
        cells.into_iter().filter_map(|text| Some(quantities.read(text).ok()?.1.evidence));
    of_cells.chain(literals().filter_map(Literal::evidence)).max().unwrap_or_default()
}

/// The decimal mark that the ranked cells (`own`) prove, or failing that, the mark that the other cells prove.
fn decimal_mark(own: &[&[u8]], others: &[&[u8]], has_free_commas: bool) -> Option<DecimalMark> {
    let mut quantities = Quantities::new(DecimalMark::Either, true, Letters::Unknown);
    let mut proof = |text: &[u8]| {
        let digits = QuantityText::of(str::from_utf8(text).ok()?)?.digits;
        let mark = Digits::proven_mark(digits).filter(|_| quantities.read(text).is_ok())?;
        Some((mark, [b',', b'.'].map(|mark| digits.contains(&mark))))
    };
    match own.iter().find_map(|text| proof(text)) {
        Some((DecimalMark::Comma, [_, has_point])) if !has_free_commas && !has_point => {
            let mut marks = own.iter().filter_map(|text| Some(proof(text)?.0));
            return marks.find(|&mark| mark == DecimalMark::Point);
        }
        Some((mark, _)) => return Some(mark),
        None => {}
    }
    // In other cells, points without a comma prove no decimal comma: they may be an address like 192.168.100.200.
    let proofs = others.iter().filter_map(|text| proof(text));
    let marks: Vec<DecimalMark> = proofs
        .filter(|&(mark, [has_comma, _])| has_comma || mark == DecimalMark::Point)
        .map(|(mark, _)| mark)
        .collect();
    match marks.first()? {
        DecimalMark::Comma => has_free_commas.then_some(DecimalMark::Comma),
        _ => (!marks.contains(&DecimalMark::Comma)).then_some(DecimalMark::Point),
    }
}
