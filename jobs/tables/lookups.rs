//! The tables of `--lookup`, as process 0 holds them for its job.

use std::sync::Arc;
use std::sync::mpsc::Receiver;

use super::side_tables::{SideInput, watch};
use super::table_archive::{TableArchive, Tables};
use crate::jobs::description::job::Job;
use crate::jobs::queries::query_list::QueryList;
use crate::model::Error;
use crate::query::demand::Demand;
use crate::query::expressions::field::Field;
use crate::query::schema::Schema;
use crate::runtime::context::Context;
use crate::runtime::messages::SourceEvent;
use crate::source::delivery::Delivery;
use crate::source::lookup::side_table::SideTable;
use crate::source::settings::InputSettings;

#[derive(Default)]
pub struct Lookups {
    tables: Tables,
    /// For each table: the positions that its fields have among the job's.
    places: Vec<Vec<usize>>,
    /// Whether the tables have yet to be sent to the workers.
    are_new: bool,
    news: Option<Receiver<Result<(usize, SideTable), Error>>>,
    accounted: usize,
    /// For a job with a journal: the tables that its entries were looked up in.
    archive: Option<TableArchive>,
    /// Whether rows still come from the journal. `entry` is the number of the last journal entry seen.
    is_replaying: bool,
    entry: u64,
}

impl Lookups {
    /// Reads the tables. A live job then keeps watching their files.
    pub fn read(
        job: &Job,
        settings: &InputSettings,
        schema: &Schema,
        queries: Option<&QueryList>,
        context: &Context,
    ) -> Result<Lookups, Error> {
        let (mut lookups, mut inputs, mut readers) = (Lookups::default(), Vec::new(), Vec::new());
        // Offsets within a table are 32 bits wide, so a table must stay under 4 GB.
        let limit = context.plan.limits.max_bytes.min(4_000_000_000);
        for (given, lookup) in job.input.lookup.iter().zip(&schema.lookups) {
            let most = limit.saturating_sub(lookups.tables.iter().map(|table| table.bytes()).sum());
            // Only the job's own fields are required here. Queries come and go, so `checked` tests their fields after
            // each read.
            let wanted = lookup
                .fields
                .iter()
                .map(|(place, field)| (field.clone(), settings.demand.is_own(*place)));
            let (own, fields) = Schema::of_table(&given.column, wanted)?;
            let own = Arc::new(Schema { as_is: schema.as_is, ..own });
            let input = SideInput::new(&given.file, given.rows.clone(), &own, settings, None);
            let (mut demand, name) = (Demand::clone(&settings.demand), lookup.name.clone());
            if job.accepts_queries() {
                // A later query may compare any of the fields, and must then find the column of its unit.
                demand.measures.extend(lookup.fields.iter().map(|&(field, _)| vec![field]));
            }
            let read = move |input: &SideInput| {
                let settings = &input.settings;
                input.read(|blocks| {
                    SideTable::read(blocks, &own, fields.clone(), settings, most, &demand, &name)
                })
            };
            let (stamp, table) = (input.stamp(), read(&input)?);
            lookups.places.push(lookup.fields.iter().map(|&(place, _)| place).collect());
            let table = lookups.checked(lookups.tables.len(), table, queries)?;
            table.lend(lookup, &settings.spelling);
            readers.push((read, table.spelling(&input.settings.spelling)));
            inputs.push((input, stamp));
            lookups.tables.push(table.into());
            lookups.are_new = true;
        }
        let reread = move |position: usize, input: &SideInput| {
            let (read, spelling) = &readers[position];
            let table = read(input)?;
            if !table.spelling(&input.settings.spelling).agrees_with(spelling) {
                let cause = "it now writes decimals or dates otherwise; save it as before";
                return Err(Error::data(cause).in_input(input.name()));
            }
            Ok((position, table))
        };
        lookups.news = (context.is_live() && lookups.are_new)
            .then(|| watch(inputs, context.control.clone(), reread));
        Ok(lookups)
    }

    /// Fails if the `table` at this `position` lacks a field that one of the present `queries` reads.
    fn checked(
        &self,
        position: usize,
        mut table: SideTable,
        queries: Option<&QueryList>,
    ) -> Result<SideTable, Error> {
        let is_read = |field: usize| {
            queries.is_some_and(|queries| queries.reads(self.places[position][field]))
        };
        match std::mem::take(&mut table.absent).into_iter().find(|&(field, _)| is_read(field)) {
            Some((_, error)) => Err(error),
            None => Ok(table),
        }
    }

    /// Makes the journal's entries after `entry` use the archived tables, as they did before the restart.
    pub fn use_archive(&mut self, archive: TableArchive, entry: u64) {
        self.archive = self.are_new.then_some(archive);
        (self.is_replaying, self.entry) = (self.are_new, entry);
    }

    /// During a replay of the journal: the archived tables to send before `delivery`, if other tables applied to it.
    pub fn before(&mut self, delivery: &Delivery) -> Option<SourceEvent> {
        match delivery {
            Delivery::Records(_, position) | Delivery::Moved(position) => {
                self.entry = self.entry.max(position.entry)
            }
            Delivery::Replayed => self.are_new |= std::mem::take(&mut self.is_replaying),
            _ => return None,
        }
        if !self.is_replaying {
            return None;
        }
        let archive = self.archive.as_mut()?;
        let tables = archive.take(self.entry, &self.tables).transpose()?;
        Some(tables.map_or_else(failure, SourceEvent::Tables))
    }

    /// The event that sends new or changed tables to the workers, or a warning if a changed file is unusable.
    pub fn next_event(
        &mut self,
        queries: Option<&QueryList>,
        context: &Context,
    ) -> Option<SourceEvent> {
        if !std::mem::take(&mut self.are_new) {
            if self.is_replaying {
                return None;
            }
            let news = self.news.as_ref()?.try_recv().ok()?;
            match news.and_then(|(position, table)| {
                Ok((position, self.checked(position, table, queries)?))
            }) {
                Ok((position, table)) => self.tables[position] = table.into(),
                Err(error) => {
                    let warning = format!("keeping the table as it was: {error}");
                    return Some(SourceEvent::Read(Delivery::Warning(warning)));
                }
            }
        }
        // The limit is not checked here. The next operator that accounts for its own memory checks the total.
        let bytes = self.tables.iter().map(|table| table.bytes()).sum();
        context.control.account(&mut self.accounted, bytes);
        let saved = match &self.archive {
            Some(archive) if !self.is_replaying => archive.save(self.entry + 1, &self.tables),
            _ => Ok(()),
        };
        Some(saved.map_or_else(failure, |()| SourceEvent::Tables(self.tables.clone())))
    }
}

/// Every field that the job's tables have, as a query would name it.
pub fn all_fields(job: &Job, settings: &InputSettings) -> Result<Vec<Field>, Error> {
    let mut fields = Vec::new();
    for given in &job.input.lookup {
        let (schema, _) = Schema::of_table(&given.column, [].into_iter())?;
        let input = SideInput::new(&given.file, given.rows.clone(), &schema, settings, None);
        let first = input.read(|blocks| blocks.next().transpose())?;
        let names = first.iter().flat_map(|block| block.origin.layout.format().names());
        let named = names.filter(|name| !name.is_empty());
        fields.extend(named.map(|name| Field::named(&format!("{}.{name}", given.name))));
    }
    Ok(fields)
}

fn failure(error: Error) -> SourceEvent {
    SourceEvent::Read(Delivery::Failure(error))
}
