//! Opens a workbook, chooses its sheet, and cuts that into blocks.

use std::error::Error as Cause;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek};
use std::sync::Arc;

use calamine::{Data, Ods, Reader, SheetType, SheetVisible, Sheets, Xls, Xlsb, Xlsx};

use super::declared::Declared;
use super::layout::SheetLayout;
use super::repeats::unfolded_size;
use super::sheet::{MOST_BYTES, Sheet};
use crate::model::{Error, ErrorKind, Numbering, Place, UNCALCULATED, inert, quoted};
use crate::source::block::{Block, Origin};
use crate::source::cutting::cutter::Cutter;
use crate::source::decoding::columns::{columns_named, lacking};
use crate::source::files::unpack::magic;
use crate::source::guard::guarded;
use crate::source::layout::Layout;
use crate::source::settings::{InputFormat, InputSettings};

type Book = Sheets<BufReader<File>>;

/// The outer error comes from a library and is reworded by `attempt`. The inner error is reported as it is.
type Attempt<T> = Result<Result<T, Error>, Box<dyn Cause>>;

pub struct Workbook {
    cutter: Cutter,
    sheet: String,
    totals: Vec<u64>,
    origin: Option<Arc<Origin>>,
    /// The first block, which has been read to see the header.
    first: Option<Block>,
}

impl Workbook {
    pub fn open(file: File, name: &str, settings: &InputSettings) -> Result<Workbook, Error> {
        let (mut book, declared) =
            attempt(|| open_book(file)).map_err(|error| error.in_input(name))?;
        let mut sheets = book.sheets_metadata().to_vec();
        sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
        sheets.sort_by_key(|sheet| sheet.visible != SheetVisible::Visible);
        let mut names: Vec<String> = sheets.into_iter().map(|sheet| sheet.name).collect();
        let listed = names.iter().take(20).map(quoted).collect::<Vec<_>>().join(", ");
        if let Some(wanted) = &settings.sheet {
            let Some(&found) = columns_named(&names, wanted).first() else {
                let message =
                    format!("there is no sheet {}; the sheets are {listed}", quoted(wanted));
                return Err(Error::usage(message).in_input(name));
            };
            names = vec![names.swap_remove(found)];
        }
        let (format, delimiter, records) = (Some(InputFormat::Csv), Some(b','), None);
        let settings = InputSettings { format, delimiter, records, ..settings.clone() };
        let (mut refusal, mut largest, mut blank, mut nearest) = (None, 0, None, None);
        let lack = |workbook: &Workbook| {
            let names = workbook.cutter.layout().and_then(|layout| layout.format().columns());
            lacking(&settings.demand, names.unwrap_or_default())
        };
        // First look for a sheet with all the fields. Only then, with `--missing-columns`, take the one that lacks the
        // fewest.
        for missing_columns in [false].into_iter().chain(settings.missing_columns.then_some(true)) {
            let settings = Arc::new(InputSettings { missing_columns, ..settings.clone() });
            for sheet in &names {
                let csv = attempt(|| read_sheet(&mut book, sheet, &declared))
                    .map_err(|error| error.in_input(name))?;
                let (size, totals) = (csv.len(), totals(&mut book, sheet, &declared));
                let text = Box::new(Cursor::new(csv));
                let cutter = Cutter::new(text, name, "csv", false, settings.clone(), None);
                let begin = |mut cutter: Cutter| {
                    let first = cutter.next_block()?;
                    Ok(Workbook { cutter, sheet: sheet.clone(), totals, origin: None, first })
                };
                match cutter.and_then(begin) {
                    Ok(workbook) if size == 0 => blank = Some(workbook),
                    Ok(workbook) if !missing_columns => return Ok(workbook),
                    Ok(workbook) => {
                        nearest = nearest.into_iter().chain([workbook]).min_by_key(lack)
                    }
                    // Report the error of the largest sheet, which is most likely the intended one.
                    Err(error) if size >= largest => {
                        (refusal, largest) = (Some(in_sheet(error, sheet)), size)
                    }
                    Err(_) => {}
                }
            }
        }
        // Use a blank sheet only if no other sheet gave an error.
        match (nearest, refusal, blank) {
            (Some(workbook), ..) | (_, None, Some(workbook)) => Ok(workbook),
            (_, Some(error), _) if names.len() > 1 => {
                let (kind, advice) = (error.kind(), "to see what one lacks, name it with --sheet");
                let reason = format!("none of the sheets {listed} has all the fields; {advice}");
                Err(error.because(kind, &reason))
            }
            (_, Some(error), _) => Err(error),
            _ => Err(Error::data("the workbook has no sheet of cells").in_input(name)),
        }
    }

    pub fn next_block(&mut self) -> Result<Option<Block>, Error> {
        let block =
            self.first.take().map_or_else(|| self.cutter.next_block(), |first| Ok(Some(first)));
        let block = block.map_err(|error| in_sheet(error, &self.sheet))?;
        Ok(block.map(|block| {
            let origin = self.origin.get_or_insert_with(|| {
                let mut origin = Origin::clone(&block.origin);
                if let Layout::Csv(csv) = origin.layout {
                    origin.layout = Layout::Sheet(SheetLayout { csv, totals: self.totals.clone() });
                }
                (origin.layout_id, origin.place.numbering) =
                    (origin.layout.id(), Numbering::RowOf(quoted(&self.sheet)));
                Arc::new(origin)
            });
            Block { origin: origin.clone(), ..block }
        }))
    }
}

fn in_sheet(error: Error, sheet: &str) -> Error {
    let place = error.place().cloned().unwrap_or_default();
    error.at(Place { numbering: Numbering::RowOf(quoted(sheet)), ..place })
}

fn attempt<T>(read: impl FnOnce() -> Attempt<T>) -> Result<T, Error> {
    guarded(read).map_err(|cause| {
        Error::data(if cause.contains("password") {
            "the workbook has a password; save a copy without one".to_owned()
        } else {
            format!("the workbook is damaged, cut off or too large ({}); get it again, or save the sheet as CSV", inert(&cause))
        })
    })?
}

fn too_large() -> Error {
    Error::new(
        ErrorKind::Limit,
        "the workbook unpacks to more than the limit of 1 GB; clear any cells far from the table, or save the sheet as CSV",
    )
}

fn open_book(mut file: File) -> Attempt<(Book, Declared)> {
    let is_zip = magic(&mut file)?.starts_with(b"PK");
    file.rewind()?;
    let mut file = BufReader::new(file);
    if !is_zip {
        // A password-protected workbook is stored in the old `.xls` container, whatever its own format.
        if let Err(error @ calamine::XlsxError::Password) = Xlsx::new(&mut file) {
            return Err(error.into());
        }
        file.rewind()?;
        return Ok(Ok((Sheets::Xls(Xls::new(file)?), Declared::default())));
    }
    let mut archive = zip::ZipArchive::new(&mut file)?;
    let has = |part: &str| archive.index_for_name(part).is_some();
    let (is_ods, is_binary) = (has("content.xml"), has("xl/workbook.bin"));
    if !is_ods && !has("[Content_Types].xml") {
        let cause = "this is a zip archive and no workbook; unpack it, and name its files";
        return Ok(Err(Error::data(cause)));
    }
    let mut room = MOST_BYTES as u64;
    if archive.decompressed_size().is_some_and(|size| size > room.into()) {
        return Ok(Err(too_large()));
    }
    // The sizes that an archive declares may be false. Reading it through also tests its checksums.
    for part in 0..archive.len() {
        let size = io::copy(&mut archive.by_index(part)?.take(room + 1), &mut io::sink())?;
        let Some(left) = room.checked_sub(size) else { return Ok(Err(too_large())) };
        room = left;
    }
    let mut declared = Declared::of_xlsx(&mut archive)?;
    if is_ods
        && unfolded_size(BufReader::new(archive.by_name("content.xml")?), &mut declared)?
            > MOST_BYTES as f64
    {
        return Ok(Err(too_large()));
    }
    file.rewind()?;
    let book = match (is_ods, is_binary) {
        (true, _) => Sheets::Ods(Ods::new(file)?),
        (_, true) => Sheets::Xlsb(Xlsb::new(file)?),
        _ => Sheets::Xlsx(Xlsx::new(file)?),
    };
    Ok(Ok((book, declared)))
}

/// The rows of a sheet that its tables declare to be their totals.
fn totals(book: &mut Book, sheet: &str, declared: &Declared) -> Vec<u64> {
    let Sheets::Xlsx(book) = book else { return Vec::new() };
    if declared.totals.is_empty() || guarded(|| book.load_tables()).is_err() {
        return Vec::new();
    }
    let tables = book.table_names_in_sheet(sheet);
    let own = declared.totals.iter().filter(|(table, _)| tables.contains(&table));
    own.map(|&(_, row)| row).collect()
}

fn read_sheet(book: &mut Book, name: &str, declared: &Declared) -> Attempt<Vec<u8>> {
    let (mut sheet, mut fits) = (Sheet::default(), true);
    if let Sheets::Xlsx(book) = book {
        // Read cell by cell, because a range would allocate every empty cell up to a distant stray one.
        let (mut cells, mut zeros) = (book.worksheet_cells_reader(name)?, Vec::new());
        let (mut is_calculated, uncalculated) =
            (!declared.awaits_calculation, Data::String(UNCALCULATED.to_owned()));
        while fits && let Some(cell) = cells.next_cell_with_formula_metadata()? {
            match (Data::from(cell.value), cell.formula.is_some()) {
                (Data::Empty, true) => fits = sheet.add(cell.pos, &uncalculated),
                // Programs that cannot calculate formulas store 0. Keep such zeros aside until another formula shows a
                // real result.
                (value, true) if !is_calculated && is_zero(&value) => zeros.push((cell.pos, value)),
                (value, has_formula) => {
                    (fits, is_calculated) =
                        (sheet.add(cell.pos, &value), is_calculated || has_formula)
                }
            }
        }
        fits = fits
            && zeros
                .iter()
                .all(|(at, zero)| sheet.add(*at, if is_calculated { zero } else { &uncalculated }));
    } else {
        let range = book.worksheet_range(name)?;
        let (top, left) = range.start().unwrap_or_default();
        fits = range
            .used_cells()
            .all(|(row, column, value)| sheet.add((top + row as u32, left + column as u32), value));
    }
    let merged = match book {
        Sheets::Xlsx(book) => book.merge_cells_by_sheet_name(name)?,
        Sheets::Xlsb(book) => book.merge_cells_by_sheet_name(name)?,
        Sheets::Xls(book) => book.merge_cells_by_sheet_name(name)?,
        _ => {
            let own = declared.merged.iter().filter(|(sheet, _)| sheet == name);
            own.map(|&(_, cells)| cells).collect()
        }
    };
    Ok(fits.then(|| sheet.into_csv(&merged)).flatten().ok_or_else(too_large))
}

fn is_zero(value: &Data) -> bool {
    match value {
        Data::Float(number) => *number == 0.0,
        Data::DateTime(time) => time.as_f64() == 0.0,
        _ => false,
    }
}
