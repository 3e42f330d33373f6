//! The layout of one typed input.

use arrow_ipc::convert::{IpcSchemaEncoder, try_fb_to_schema};
use arrow_ipc::writer::DictionaryTracker;
use arrow_schema::{Fields, Schema};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::model::Conventions;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TypedLayout {
    /// The names of the top-level columns.
    pub names: Vec<String>,
    /// The conventions for parsing its string columns.
    #[serde(default)]
    pub conventions: Conventions,
    /// For a file: the columns' types, as a schema of Arrow IPC.
    #[serde(default)]
    types: ByteBuf,
}

impl TypedLayout {
    pub fn new(names: &[String], types: Option<&Fields>) -> TypedLayout {
        let encode = |types: &Fields| {
            let mut dictionaries = DictionaryTracker::new(false);
            let mut encoder = IpcSchemaEncoder::new().with_dictionary_tracker(&mut dictionaries);
            encoder.schema_to_fb(&Schema::new(types.clone())).finished_data().to_vec()
        };
        let types = types.map(encode).unwrap_or_default().into();
        TypedLayout { names: names.to_vec(), conventions: Conventions::default(), types }
    }

    pub fn types(&self) -> Option<Fields> {
        Some(try_fb_to_schema(arrow_ipc::root_as_schema(&self.types).ok()?).ok()?.fields)
    }
}
