//! The values that a column may hold, as a ladder of levels with several spellings each.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Palette {
    /// From this one up.
    Whole(i128),
    /// Either side of zero. A float holds few of them exactly.
    Tenths,
    /// Tenths, with an infinity at each end.
    Unbounded,
    /// Whole numbers among fractions.
    Quarters,
    /// Of 17 digits, and so close that some share a float.
    Close,
    /// From the least float to the greatest.
    Extreme,
    Words,
}

/// Whole numbers start from zero, and from where floats and integers run out.
pub const NUMBERS: [Palette; 12] = [
    Palette::Whole(0),
    Palette::Whole(0),
    Palette::Tenths,
    Palette::Quarters,
    Palette::Unbounded,
    Palette::Close,
    Palette::Whole((1 << 53) - 1),
    Palette::Extreme,
    Palette::Whole((1 << 24) - 1),
    Palette::Whole(i64::MAX as i128 - 1),
    Palette::Whole(i64::MIN as i128),
    Palette::Whole(u64::MAX as i128 - 1000),
];

/// Numbers of which products and sums stay far below where floats skip whole numbers.
pub const SMALL_NUMBERS: [Palette; 3] = [Palette::Whole(0), Palette::Quarters, Palette::Tenths];

const EXTREMES: [&str; 16] = [
    "-inf",
    "-1.7976931348623157e308",
    "-1e39",
    "-9007199254740993",
    "-9007199254740992",
    "-1e-300",
    "-0",
    "0",
    "5e-324",
    "1e-46",
    "0.5",
    "9007199254740992",
    "9007199254740993",
    "1e39",
    "1.7976931348623157E+308",
    "inf",
];

pub const WORDS: [&str; 6] = ["red", "green", "blue", "écru", "7", "grey"];

impl Palette {
    /// The value at `level` of `0..=top`. Spelling 0 is the plainest.
    pub fn text(self, level: i64, top: i64, spelling: u8) -> String {
        let centred = i128::from(level - top / 2);
        match self {
            Palette::Whole(least) => decimal(least + i128::from(level), 0, spelling),
            Palette::Unbounded if level == 0 => ["-inf", "-Infinity"][spelling as usize % 2].into(),
            Palette::Unbounded if level == top => ["inf", "Infinity"][spelling as usize % 2].into(),
            Palette::Tenths | Palette::Unbounded => decimal(centred, 1, spelling),
            Palette::Quarters if centred % 4 == 0 => decimal(centred / 4, 0, spelling),
            Palette::Quarters => decimal(centred * 25, 2, spelling),
            Palette::Close => decimal(32_345_678_901_234_567 + centred, 17, spelling),
            Palette::Extreme => EXTREMES[(level * 15 / top) as usize].into(),
            Palette::Words => match (WORDS[level as usize % WORDS.len()], spelling) {
                ("7", 1) => "7.0".into(),
                (word, 1) => word.to_uppercase(),
                (word, 2) => format!("#{word}"),
                (word, _) => word.into(),
            },
        }
    }

    /// Whether some of its values would be taken for missing ones.
    pub fn has_sentinels(self) -> bool {
        matches!(self, Palette::Extreme | Palette::Whole(..0))
    }

    /// A step that puts about `levels` levels into one class.
    pub fn step(self, levels: i128) -> String {
        match self {
            Palette::Whole(_) => decimal(levels, 0, 0),
            Palette::Quarters => decimal(levels * 25, 2, 0),
            Palette::Close => decimal(levels, 17, 1),
            _ => decimal(levels, 1, 0),
        }
    }
}

/// `digits` with the last `places` of them after the point.
fn decimal(digits: i128, places: usize, spelling: u8) -> String {
    let sign = if digits < 0 || digits == 0 && spelling >= 2 { "-" } else { "" };
    let padded = format!("{:01$}", digits.abs(), places + 1);
    let (whole, fraction) = padded.split_at(padded.len() - places);
    match (spelling, places) {
        (1, _) => format!("{sign}{}e-{places}", digits.abs()),
        (2, _) => format!("{sign}{whole}.{fraction}0"),
        (_, 0) => format!("{sign}{whole}"),
        _ => format!("{sign}{whole}.{fraction}"),
    }
}
