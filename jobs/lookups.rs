//! The tables of `--lookup`, as process 0 holds them for its job.

use std::sync::Arc;
use std::sync::mpsc::Receiver;

use super::job::Job;
use super::side_tables::{SideInput, watch};
use crate::model::Error;
use crate::query::schema::Schema;
use crate::runtime::context::Context;
use crate::runtime::messages::SourceEvent;
use crate::source::delivery::Delivery;
use crate::source::settings::InputSettings;
use crate::source::side_table::SideTable;

#[derive(Default)]
pub struct Lookups {
    tables: Vec<Arc<SideTable>>,
    /// Whether the workers have yet to be sent them.
    are_new: bool,
    news: Option<Receiver<Result<(usize, SideTable), Error>>>,
    accounted: usize,
}

impl Lookups {
    /// Reads them. A job that `is_live` goes on watching their files.
    pub fn read(
        job: &Job,
        (settings, schema): (&InputSettings, &Schema),
        context: &Context,
        is_live: bool,
    ) -> Result<Lookups, Error> {
        let (mut lookups, mut inputs, mut spellings) = (Lookups::default(), Vec::new(), Vec::new());
        for (given, lookup) in job.input.lookup.iter().zip(&schema.lookups) {
            let fields = lookup.fields.iter().map(|(_, field)| field.clone());
            let input = SideInput::new(
                (&given.file, given.rows.clone()),
                &given.column,
                fields,
                settings,
                context.plan.limits,
            )?;
            let (stamp, table) = (input.stamp(), input.read(|_, _| Ok(()))?);
            table.lend(lookup, &settings.spelling);
            spellings.push((input.spelling(&table), given.file.display().to_string()));
            inputs.push((input, stamp));
            lookups.tables.push(table.into());
            lookups.are_new = true;
        }
        let reread = move |position: usize, input: &SideInput| {
            let (table, (spelling, name)) = (input.read(|_, _| Ok(()))?, &spellings[position]);
            let differs = || {
                Error::data("it now writes decimals or dates otherwise; save it as before")
                    .in_input(name)
            };
            input
                .spelling(&table)
                .agrees_with(spelling)
                .then_some((position, table))
                .ok_or_else(differs)
        };
        lookups.news =
            (is_live && lookups.are_new).then(|| watch(inputs, context.control.clone(), reread));
        Ok(lookups)
    }

    /// What the dataflow has yet to hear of them.
    pub fn next_event(&mut self, context: &Context) -> Option<SourceEvent> {
        if !std::mem::take(&mut self.are_new) {
            match self.news.as_ref()?.try_recv().ok()? {
                Ok((position, table)) => self.tables[position] = table.into(),
                Err(error) => {
                    return Some(SourceEvent::Read(Delivery::Warning(format!(
                        "keeping the table as it was: {error}"
                    ))));
                }
            }
        }
        // The next operator to count its own memory fails, if this is too much.
        context
            .control
            .account(&mut self.accounted, self.tables.iter().map(|table| table.bytes()).sum());
        Some(SourceEvent::Tables(self.tables.clone()))
    }
}
