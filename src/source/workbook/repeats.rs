//! Estimates the size of an OpenDocument sheet before it is loaded, because a few bytes can repeat a cell a billion
//! times.

use std::error::Error;
use std::io::BufRead;

use calamine::Dimensions;
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use super::declared::{Declared, attribute};

/// The memory that a cell takes once it is read, besides its text.
const CELL_BYTES: f64 = 32.0;

/// About how many bytes the sheets in `content` take, with their repeats and gaps written out.
/// Adds their merged cells to what is `declared`.
pub fn unfolded_size(
    content: impl BufRead,
    declared: &mut Declared,
) -> Result<f64, Box<dyn Error>> {
    let (mut reader, mut buffer) = (Reader::from_reader(content), Vec::new());
    reader.config_mut().expand_empty_elements = true;
    // The counts are floats, so that huge repeats cannot overflow.
    let (mut size, mut row, mut column, mut rows, mut columns) = (0.0, 0.0, 0.0, 0.0, 0.0);
    let (mut height, mut width, mut value_start) = (0.0, 0.0_f64, None);
    let mut sheet = String::new();
    loop {
        let position = reader.buffer_position() as f64;
        match reader.read_event_into(&mut buffer)? {
            Event::Start(tag) => match tag.name().as_ref() {
                "table:table" => sheet = attribute(&tag, "table:name").unwrap_or_default(),
                "table:table-row" => {
                    rows = repeats(&tag, "table:number-rows-repeated")?;
                    (row, column) = (row + rows, 0.0);
                }
                "table:table-cell" | "table:covered-table-cell" => {
                    columns = repeats(&tag, "table:number-columns-repeated")?;
                    let down = repeats(&tag, "table:number-rows-spanned")?;
                    let across = repeats(&tag, "table:number-columns-spanned")?;
                    if (down, across) != (1.0, 1.0) {
                        let top = row - rows;
                        let start = (top as u32, column as u32);
                        let end = ((top + down - 1.0) as u32, (column + across - 1.0) as u32);
                        declared.merged.push((sheet.clone(), Dimensions { start, end }));
                    }
                    column += columns;
                    value_start = tag.try_get_attribute("office:value-type")?.map(|_| position);
                }
                _ => {}
            },
            Event::End(tag) => match tag.name().as_ref() {
                "table:table-cell" | "table:covered-table-cell" => {
                    if let Some(start) = value_start.take() {
                        size += rows * columns * (position - start);
                        (height, width) = (row, width.max(column));
                    }
                }
                "table:table" => {
                    size += height * width * CELL_BYTES;
                    (row, height, width) = (0.0, 0.0, 0.0);
                }
                _ => {}
            },
            Event::Eof => return Ok(size + height * width * CELL_BYTES),
            _ => {}
        }
        buffer.clear();
    }
}

fn repeats(tag: &BytesStart, name: &str) -> Result<f64, Box<dyn Error>> {
    let count = tag.try_get_attribute(name)?.map(|count| count.value.parse::<u32>());
    Ok(count.transpose()?.unwrap_or(1).into())
}
