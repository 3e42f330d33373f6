//! The file of `--queries`, as process 0 reads and watches it for its job.

use std::path::Path;
use std::sync::mpsc::Receiver;

use super::query_lines::{Line, read_lines};
use crate::jobs::description::job::Job;
use crate::jobs::tables::side_tables::{SideInput, watch};
use crate::model::{AsIs, Error, Spelling};
use crate::query::expressions::field::Field;
use crate::query::schema::Schema;
use crate::runtime::context::Context;
use crate::source::settings::InputSettings;

/// Receives the file's lines each time the file changes.
pub type News = Receiver<Result<Vec<Line>, Error>>;

/// Reads the file, and in a live job starts to watch it. If the job `is_resumed`, an empty file is an error: the file
/// may be in the middle of being rewritten, and the job would lose all its queries.
pub fn read(
    job: &Job,
    path: &Path,
    is_resumed: bool,
    settings: &InputSettings,
    context: &Context,
) -> Result<(Vec<Line>, Option<News>), Error> {
    let settings = InputSettings { spelling: Spelling::default(), ..settings.clone() };
    let (schema, _) = Schema::of_table("name", [(Field::named("query"), true)].into_iter())?;
    let schema = Schema { as_is: AsIs::ALL, ..schema };
    let input = SideInput::new(path, job.query_rows.clone(), &schema, &settings, Some("# "));
    let (stamp, lines) = (input.stamp(), read_lines(&input)?);
    if is_resumed {
        input.check_filled()?;
    }
    let reread = |_, input: &SideInput| read_lines(input);
    Ok((
        lines,
        context.is_live().then(|| watch(vec![(input, stamp)], context.control.clone(), reread)),
    ))
}
