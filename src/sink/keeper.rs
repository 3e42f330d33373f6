//! Keeps a job's last result, for `compare`.

use super::describe::Describer;
use super::destination::Halt;
use super::entry::{Body, OutputLine};
use super::results::Sink;
use super::settings::Keeper;
use crate::model::Row;

pub struct KeptRows(pub Keeper, pub Vec<Row>);

impl Sink for KeptRows {
    fn write(&mut self, entry: &OutputLine, _: &Describer) -> Result<(), Halt> {
        if let Body::Row(change) = entry.body {
            self.1.push(change.row.clone());
        }
        Ok(())
    }

    fn finish(&mut self, describer: &Describer) -> Result<(), Halt> {
        let (settings, layouts) = (describer.settings.clone(), describer.layouts.clone());
        self.0.send((settings, layouts, std::mem::take(&mut self.1))).map_err(|_| Halt::Closed)
    }
}
