//! What stands around a number: a currency, a multiple, a size, a duration or another word.
//!
//! ```text
//! 1.2k     1200, bare
//! 2kB      2000 bytes
//! 250ms    0.25 seconds
//! $5       5, with the word `$`
//! 3 kg     3, with the word `kg`
//! ```
//!
//! Only multiples, sizes and durations are converted. Other units are compared as words, so `kg` and `g` do not
//! convert.

use bytesize::ByteSize;
use jiff::{Span, SpanRelativeTo};
use serde::{Deserialize, Serialize};

use super::conventions::Letters;
use crate::model::decimal::Decimal;
use crate::model::score::Number;

/// Each row has the spellings of one currency. Only these may stand before a number.
const CURRENCIES: [&str; 24] = [
    "$ USD US$",
    "€ EUR",
    "£ GBP",
    "¥ ￥ JPY CNY RMB",
    "₹ INR Rs Rs.",
    "₩ KRW",
    "₽ RUB",
    "₺ TRY",
    "₫ VND",
    "₪ ILS",
    "฿ THB",
    "₴ UAH",
    "₦ NGN",
    "₱ PHP",
    "R$ BRL",
    "C$ CA$ CAD",
    "A$ AU$ AUD",
    "NZ$ NZD",
    "HK$ HKD",
    "S$ SGD",
    "CHF Fr.",
    "kr kr. SEK NOK DKK",
    "zł PLN",
    "Rp IDR",
];

/// The words for multiples, with their powers of ten.
const MULTIPLES: [(&str, i32); 4] = [
    ("k K thousand", 3),
    ("M m mn Mn million", 6),
    ("B G bn Bn billion", 9),
    ("T tn trillion", 12),
];

/// Beside letters and spaces, a unit may have these.
const SIGNS: &str = "%‰°/²³·^.\"″¢℃℉";

/// The base unit that a value has been converted to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Measure {
    /// The value has not been converted to bytes or seconds.
    #[default]
    Number,
    Bytes,
    Seconds,
}

/// What a number counts. The default is the unit of a bare number. Checkpoints store the field names, so do not
/// rename them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unit {
    pub measure: Measure,
    /// What is left once sizes, durations and multiples are converted: `$`, `kg`, or `/s` of `MB/s`.
    pub word: String,
    /// Whether a bare number in the same field would be ambiguous. Beside `8GB`, 512 could be bytes or gigabytes.
    pub is_scaled: bool,
}

/// What the text around a number says.
#[derive(Clone, Debug)]
pub struct Affix {
    pub unit: Unit,
    /// What to multiply the number by.
    pub scale: Option<Decimal>,
    /// What the affix shows about the meaning of ambiguous letters in its field.
    pub evidence: Letters,
}

impl Unit {
    pub fn is_bare(&self) -> bool {
        self.measure == Measure::Number && self.word.is_empty()
    }

    /// Whether both count the same thing.
    pub fn converts(&self, other: &Unit) -> bool {
        (self.measure, &self.word) == (other.measure, &other.word)
    }

    /// Whether it is a currency, which tables often write on some amounts only.
    pub fn is_money(&self) -> bool {
        currency(self.word.split('/').next().unwrap_or_default()).is_some()
    }

    /// Puts the unit's word around a `number` that has no sign, as in `-$5`, `2 kg` and `3 MB/s`.
    pub fn label(&self, is_negative: bool, number: &str) -> String {
        let (sign, word) = (if is_negative { "-" } else { "" }, &self.word);
        if self.is_money() && !word.contains('/') && !word.ends_with(char::is_alphabetic) {
            format!("{sign}{word}{number}")
        } else if word.starts_with(char::is_alphabetic) {
            format!("{sign}{number} {word}")
        } else {
            format!("{sign}{number}{word}")
        }
    }

    /// Whether values of both can stand in one field.
    pub fn goes_with(&self, other: &Unit) -> bool {
        self.converts(other)
            || self.is_bare() && !other.is_scaled
            || other.is_bare() && !self.is_scaled
    }
}

impl Affix {
    pub const BARE: Affix = Affix::of(Measure::Number, None, Letters::Unknown);
    /// The affix of a duration such as `1:26.5` or `1m30s`.
    pub const SECONDS: Affix = Affix::of(Measure::Seconds, None, Letters::Durations);

    const fn of(measure: Measure, scale: Option<Decimal>, evidence: Letters) -> Affix {
        let is_scaled = scale.is_some() && !matches!(measure, Measure::Number);
        Affix { unit: Unit { measure, word: String::new(), is_scaled }, scale, evidence }
    }

    /// `value` times the scale, unless the product has too many digits.
    #[inline(always)]
    pub fn scaled(&self, value: Decimal) -> Option<Decimal> {
        self.scale.map_or(Some(value), |scale| value.times(scale))
    }

    /// Reads what stands before and after a number, in a field with these `letters`.
    pub fn read(prefix: &str, suffix: &str, letters: Letters) -> Option<Affix> {
        let (prefix, is_spaced) = (prefix.trim(), suffix.starts_with(char::is_whitespace));
        let sign = if prefix.is_empty() { "" } else { currency(prefix)? };
        let suffix = suffix.trim();
        let (word, rest) = suffix
            .split_at(suffix.find(|next: char| !next.is_alphabetic()).unwrap_or(suffix.len()));
        let is_money = !sign.is_empty() || currency(rest.trim()).is_some();
        let letters = if is_money { Letters::Multiples } else { letters };
        // The scale holds in `MB/s` and `1.2k stars`, but not in `m/s` or `m²`.
        let is_rate = rest.starts_with('/') && !matches!(word, "m" | "K");
        let stands_alone = rest.is_empty() || is_money || is_rate || rest.starts_with(' ');
        let scaled = scale_of(word, is_spaced, letters).filter(|_| stands_alone);
        let (mut affix, rest) = scaled.map_or((Affix::BARE, suffix), |affix| (affix, rest.trim()));
        if affix.scale.is_none() && affix.unit.is_bare() && matches!(suffix, "m" | "K") {
            // `K` may be kelvins or thousands. That matters only if the field has bare numbers too.
            (affix.evidence, affix.unit.is_scaled) = (Letters::Units, suffix == "K");
        }
        let rest = match currency(rest) {
            Some(second) if second == sign => String::new(),
            Some(second) => second.to_owned(),
            None => unit_word(rest)?,
        };
        affix.unit.word = format!("{sign}{rest}");
        Some(affix)
    }
}

/// A unit that stands alone, with a duration or a size in it: `ms`, `us/op`, `ops/s`, `MB/s`.
pub struct Scale {
    /// A name that is equal for all units that convert to one another, such as `Bytes/Seconds`.
    pub kind: String,
    /// The size, in seconds or bytes, of the units before and after the slash. It is 1 for any other word.
    factors: [Decimal; 2],
}

impl Scale {
    pub fn of(text: &[u8]) -> Option<Scale> {
        let text = str::from_utf8(text).ok()?.trim();
        let (above, below) = text.split_once('/').unwrap_or((text, ""));
        let sides = [above, below].map(str::trim).map(|word| {
            let affix = scale_of(word, true, Letters::Unknown);
            (word, affix.filter(|affix| affix.unit.measure != Measure::Number))
        });
        if sides.iter().all(|(_, affix)| affix.is_none()) {
            return None;
        }
        let names = sides.each_ref().map(|(word, affix)| match affix {
            Some(affix) => format!("{:?}", affix.unit.measure),
            None => word.to_lowercase(),
        });
        let factors = sides
            .map(|(_, affix)| affix.and_then(|affix| affix.scale).unwrap_or(Decimal::new(1, 0)));
        Some(Scale { kind: names.join("/"), factors })
    }

    /// Whether the unit has a slash, as `ops/s` has.
    pub fn is_rate(&self) -> bool {
        !self.kind.ends_with('/')
    }

    /// Converts a `number` in this unit to seconds or bytes.
    pub fn apply(&self, number: Number) -> Number {
        let [above, below] = self.factors;
        // A second is a whole number of each shorter unit, so multiply by that number, which is exact, instead of
        // dividing.
        let inverse = Decimal::from_number((1.0 / below.to_f64()).round().into());
        let exact =
            inverse.filter(|_| below.to_f64() <= 1.0).and_then(|inverse| above.times(inverse));
        let exact = exact.and_then(|factor| Decimal::from_number(number)?.times(factor));
        exact.map_or((number.nearest * above.to_f64() / below.to_f64()).into(), Decimal::to_number)
    }
}

/// Whether `text` is a unit that tables are known to write under a column's name.
pub fn is_known_unit(text: &str) -> bool {
    const UNITS: &str = "% ‰ ° °c °f degc degf deg degt degree degrees c f k ℃ rad m mm cm km µm um nm in ft mi nmi \
        yd g mg kg t lb lbs oz l ml gal pa hpa kpa mpa bar mbar atm psi mmhg v mv kv a ma w mw kw wh kwh mwh j kj \
        kcal cal n hz khz mhz ghz rpm db dba dbm lux lx ppm ppb µg ug mol kph mph kt kts knots mpg hp ohm px fps \
        ops op count pcs yr mo dy hr mn year years flops gflops tflops tok tokens req psu rh";
    let text = text.trim();
    let is_part = |part: &str| {
        let word =
            part.trim_end_matches(|last: char| last.is_ascii_digit() || "²³^-".contains(last));
        word.is_empty()
            || currency(word).is_some()
            || scale_of(word, true, Letters::Unknown).is_some()
            || UNITS.split_whitespace().any(|unit| unit == word.to_lowercase())
    };
    text.starts_with(['[', '(']) && text.ends_with([']', ')'])
        || text.split(['/', ' ', '·', '*']).all(is_part)
}

/// The canonical spelling of the currency that `text` names, such as `$` for `USD`.
fn currency(text: &str) -> Option<&'static str> {
    let spellings = CURRENCIES.iter().find(|all| all.split(' ').any(|one| one == text))?;
    // Several countries have a krone or a yen sign, so their codes stay apart.
    let is_shared = ["kr", "¥"].iter().any(|sign| spellings.starts_with(sign));
    spellings
        .split(' ')
        .find(|&one| !is_shared || text.len() != 3 || !text.is_ascii() || one == text)
}

/// The multiple, size or duration that `word` names.
fn scale_of(word: &str, is_spaced: bool, letters: Letters) -> Option<Affix> {
    let size = |evidence| {
        let bytes = format!("1 {word}").parse::<ByteSize>().ok()?.0;
        let scale = (bytes > 1).then(|| Decimal::new(bytes.into(), 0));
        Some(Affix::of(Measure::Bytes, scale, evidence))
    };
    let multiple = |evidence| {
        let (_, power) = MULTIPLES.iter().find(|(all, _)| all.split(' ').any(|one| one == word))?;
        Some(Affix::of(Measure::Number, Some(Decimal::new(1, *power)), evidence))
    };
    let duration = |evidence| {
        let word = word.to_lowercase().replace('μ', "µ");
        let seconds =
            if word == "ps" { Decimal::new(1, -12) } else { seconds(&format!("1 {word}"))? };
        let scale = Some(seconds).filter(|&unit| unit != Decimal::new(1, 0));
        Some(Affix::of(Measure::Seconds, scale, evidence))
    };
    let may_be_size = word.ends_with(['b', 'B', 'i']) && word != "mi";
    match (word, letters) {
        ("", _) => None,
        ("B" | "k" | "K" | "M" | "G" | "T", Letters::Sizes) => size(Letters::Unknown),
        ("B" | "m" | "K", Letters::Multiples) => multiple(Letters::Unknown),
        ("m", Letters::Durations) => duration(Letters::Unknown),
        ("B", _) if is_spaced => size(Letters::Unknown),
        ("B", _) => multiple(Letters::Unknown),
        ("K", _) if is_spaced => None,
        ("s" | "h" | "d", _) => duration(Letters::Durations),
        ("byte" | "bytes" | "Bytes", _) => Some(Affix::of(Measure::Bytes, None, Letters::Sizes)),
        ("m" | "PS", _) => None,
        _ if word.len() == 1 => multiple(Letters::Multiples),
        _ => multiple(Letters::Multiples)
            .or_else(|| size(Letters::Sizes).filter(|_| may_be_size))
            .or_else(|| duration(Letters::Durations)),
    }
}

/// Normalizes a unit's word, so that its letter case and its plural do not matter. `None` if `text` cannot be a
/// unit.
fn unit_word(text: &str) -> Option<String> {
    // Digits belong to `m2` and `l/100km`, and not to `1920x1080` or `0x1F`.
    let (head, _) = text.split_once(['/', '^']).unwrap_or((text, ""));
    let head = head.strip_suffix("m2").or(head.strip_suffix("m3")).unwrap_or(head);
    let is_allowed =
        |next: char| next.is_alphanumeric() || next.is_whitespace() || SIGNS.contains(next);
    let is_fraction =
        text.strip_prefix('/').is_some_and(|rest| !rest.contains(char::is_alphabetic));
    if text.len() > 24
        || head.contains(|next: char| next.is_ascii_digit())
        || !text.chars().all(is_allowed)
        || is_fraction
        || text.starts_with(['.', '^'])
        || matches!(text, "e" | "E")
    {
        return None;
    }
    let mut word: String = text.split_whitespace().collect::<String>().to_lowercase();
    // Mega is not milli.
    if text.starts_with('M') && !matches!(&*word, "mpg" | "mph" | "miles") {
        word.replace_range(..1, "M");
    }
    let word = word.trim_end_matches('.');
    let stem = word.strip_suffix('s').filter(|stem| stem.len() > 1 && !stem.ends_with(['/', 'p']));
    Some(stem.unwrap_or(word).to_owned())
}

/// Parses a duration into seconds. It may be in words, a clock reading, or both: `1m30s`, `1:26.572`,
/// `0 days 00:00:01.5`.
pub fn seconds(text: &str) -> Option<Decimal> {
    let nanoseconds = |text: &str| {
        let span: Span = text.parse().ok()?;
        Some(span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.as_nanos())
    };
    if !text.contains(':') {
        return Some(Decimal::new(nanoseconds(text)?, -9));
    }
    // Python gives the days a sign of their own: `-1 day, 23:59:59`.
    let (days, clock) = text.rsplit_once(' ').unwrap_or(("0s", text));
    let (sign, clock) =
        clock.strip_prefix('-').map_or((1, clock.trim_start_matches('+')), |clock| (-1, clock));
    let is_sixtieth = |part: &str| {
        let [b'0'..=b'5', b'0'..=b'9', rest @ ..] = part.as_bytes() else { return false };
        matches!(rest, [] | [b'.' | b',', ..])
    };
    if !clock.split(':').skip(1).all(is_sixtieth) {
        return None;
    }
    let clock = if clock.matches(':').count() == 1 { &format!("0:{clock}") } else { clock };
    Some(Decimal::new(nanoseconds(days.trim_end_matches(','))? + sign * nanoseconds(clock)?, -9))
}
