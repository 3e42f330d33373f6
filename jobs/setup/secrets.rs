//! The secrets that a job takes from its environment: from a variable `NAME`, or from the file named by `NAME_FILE`.

use std::path::PathBuf;

use crate::jobs::description::values::read_small;
use crate::model::{Error, require};

/// The secret that the processes of a cluster share, and the token of the server.
pub const SECRET: &str = "SKYSTREAM_SECRET";
pub const TOKEN: &str = "SKYSTREAM_TOKEN";

/// The file that holds the secret of this `name`, if one does.
pub fn secret_file(name: &str) -> Option<PathBuf> {
    std::env::var_os(format!("{name}_FILE")).filter(|path| !path.is_empty()).map(PathBuf::from)
}

pub fn secret(name: &str) -> Result<Option<String>, Error> {
    let given = std::env::var_os(name).filter(|secret| !secret.is_empty());
    let Some(path) = secret_file(name) else {
        return Ok(given.map(|secret| secret.to_string_lossy().into_owned()));
    };
    require(given.is_none(), format!("set {name} or {name}_FILE, and not both"))?;
    let text = read_small(&path).map_err(|error| Error::usage(format!("{name}_FILE: {error}")))?;
    let secret = text.trim_end_matches(['\r', '\n']);
    let advice = format!("{name}_FILE: {} is empty; put the secret in it", path.display());
    require(!secret.is_empty(), advice).map(|()| Some(secret.to_owned()))
}
