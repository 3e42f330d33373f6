//! PostgreSQL, for `--store postgres://…` and `--store 'host=… dbname=…'`.

mod address;
mod claim;
mod client;
mod dialling;
mod files;
mod insert;
mod parameters;
mod session;
mod shape;
mod values;

use std::path::Path;
use std::sync::Arc;

use self::parameters::Parameters;
use super::connector::{Connector, Databases};
use crate::model::Error;
use crate::sink::store::database::{Database, Fault, Session};
use crate::sink::store::table::Naming;

pub const CONNECTOR: Connector = Connector {
    database: Some(Databases {
        form: "postgres://USER:PASSWORD@HOST/DATABASE",
        is_file: false,
        takes: address::is_address,
        open,
    }),
    ..Connector::NONE
};

fn open(address: &Path) -> Result<Arc<dyn Database>, Error> {
    Ok(Arc::new(Parameters::new(&address.to_string_lossy())?))
}

impl Database for Parameters {
    fn name(&self) -> String {
        "PostgreSQL".to_owned()
    }

    fn naming(&self) -> Naming {
        let reserved = &["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];
        Naming { reserved, longest: session::NAME_BYTES }
    }

    fn connect(&self, table: &str) -> Result<Box<dyn Session>, Fault> {
        Ok(Box::new(session::Open::new(dialling::connect(self)?, table)?))
    }
}
