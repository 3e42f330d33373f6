//! Finds the columns that hold durations.
//!
//! Parquet has no such type. pandas, polars and pyarrow store integers, and their unit in an Arrow
//! schema in the footer. Reading three of its fields here saves building Arrow.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parquet::file::metadata::FileMetaData;

/// Arrow's number for the type.
const DURATION: u8 = 18;

/// For each outermost column that is a duration, its position and its unit in nanoseconds.
pub fn durations(file: &FileMetaData) -> Option<Vec<(usize, i64)>> {
    let entry = file.key_value_metadata()?.iter().find(|entry| entry.key == "ARROW:schema")?;
    let bytes = BASE64_STANDARD.decode(entry.value.as_ref()?).ok()?;
    let buffer = FlatBuffer(bytes.get(8..)?);
    let schema = buffer.follow(buffer.member(buffer.follow(0)?, 2)?)?;
    let fields = buffer.follow(buffer.member(schema, 1)?)?;
    let duration = |column: usize| {
        let field = buffer.follow(fields + 4 + 4 * column)?;
        buffer.0.get(buffer.member(field, 2)?).filter(|&&kind| kind == DURATION)?;
        let unit = buffer.member(buffer.follow(buffer.member(field, 3)?)?, 0);
        let unit = unit.map_or(Some(1), |at| buffer.short(at))?;
        Some((column, *[1_000_000_000, 1_000_000, 1000, 1].get(unit)?))
    };
    Some((0..file.schema().get_fields().len()).filter_map(duration).collect())
}

struct FlatBuffer<'a>(&'a [u8]);

impl FlatBuffer<'_> {
    fn short(&self, at: usize) -> Option<usize> {
        Some(u16::from_le_bytes(*self.0.get(at..)?.first_chunk()?).into())
    }

    fn offset(&self, at: usize) -> Option<isize> {
        Some(i32::from_le_bytes(*self.0.get(at..)?.first_chunk()?) as isize)
    }

    fn follow(&self, at: usize) -> Option<usize> {
        at.checked_add_signed(self.offset(at)?)
    }

    /// Where a table has its member of this number, unless that has its default.
    fn member(&self, table: usize, number: usize) -> Option<usize> {
        let (index, entry) = (table.checked_add_signed(-self.offset(table)?)?, 4 + 2 * number);
        self.short(index).filter(|&length| entry < length)?;
        self.short(index + entry).filter(|&offset| offset > 0).map(|offset| table + offset)
    }
}
