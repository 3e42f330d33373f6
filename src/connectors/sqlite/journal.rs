//! Sets the journal mode of a database file that skystream has made. Any other file keeps its mode.
//!
//! While a job runs, the file is in WAL mode, so that no reader holds the job up. But a reader of a WAL database must
//! be able to create files beside it. So the last job to end switches the file back to the `delete` mode.

use std::time::Duration;

use rusqlite::Connection;

use crate::sink::store::database::LIST;

/// Marks a file as skystream's, also after a user has added tables. It spells `SKYS`.
const APPLICATION_ID: i32 = 0x534b_5953;

/// Whether the file has the mark, or else has only tables that skystream has made.
pub fn is_ours(connection: &Connection) -> rusqlite::Result<bool> {
    let count = |condition: &str| {
        let statement = format!(
            "select count(*) from sqlite_schema where type = 'table' and name not like 'sqlite_%' {condition}"
        );
        connection.query_row(&statement, [], |row| row.get::<_, i64>(0))
    };
    Ok(match connection.pragma_query_value(None, "application_id", |row| row.get(0))? {
        APPLICATION_ID => true,
        0 if count(&format!("and name = '{LIST}'"))? == 0 => count("")? == 0,
        0 => {
            count(&format!("and name <> '{LIST}' and name not in (select name from {LIST})"))? == 0
        }
        _ => false,
    })
}

/// Switches to WAL mode, and marks the file as skystream's. Returns false on failure, as while another connection is in
/// a transaction.
pub fn enter_wal(connection: &Connection) -> bool {
    let mark = || match connection.pragma_query_value(None, "application_id", |row| row.get(0))? {
        APPLICATION_ID => Ok(()),
        _ => connection.pragma_update(None, "application_id", APPLICATION_ID),
    };
    connection.pragma_update(None, "journal_mode", "wal").and_then(|()| mark()).is_ok()
}

/// Tries to leave WAL mode. That fails while anyone else has the file open, so this retries for about 100 ms and then
/// gives up.
pub fn leave_wal(connection: &Connection) {
    let _ = connection.busy_timeout(Duration::ZERO);
    for _ in 0..10 {
        if connection.pragma_update(None, "journal_mode", "delete").is_ok() {
            return;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}
