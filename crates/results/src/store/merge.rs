//! Taking in the runs of another store.

use rusqlite::{Connection, OptionalExtension, TransactionBehavior::Immediate};
use serde_json::json;

use super::{Fault, Store, StoreError, record::insert};
use crate::{Measurement, Row, Run};

impl Store {
    /// Adds `run` whole, and says whether it was new. A finished one takes the place of an unfinished
    /// copy of itself.
    pub fn import(&self, run: &Run) -> Result<bool, StoreError> {
        self.transact(Immediate, |connection| {
            let query = "SELECT id, finished IS NULL FROM runs WHERE uid = ?";
            let copy: Option<(i64, bool)> = connection.query_row(query, [&run.uid], |it| Ok((it.get(0)?, it.get(1)?))).optional()?;
            match copy {
                Some((id, true)) if run.finished.is_some() => connection.execute("DELETE FROM runs WHERE id = ?", [id])?,
                Some(_) => return Ok(false),
                None => 0,
            };
            let identity = json!({"id": copy.map(|it| it.0), "uid": run.uid, "started": run.started, "finished": run.finished});
            let id = insert(connection, "runs", &run.heading, identity)?;
            insert_measurements(connection, id, &run.measurements)?;
            Ok(true)
        })
    }
}

/// Adds them to run `id`, with their trials and results.
pub(super) fn insert_measurements(
    connection: &Connection,
    id: i64,
    measurements: &[Measurement],
) -> Result<(), Fault> {
    for each in measurements {
        let more = json!({"run": id, "method": each.method, "configuration": each.configuration, "max_load": each.max_load});
        let owner = json!({"measurement": insert(connection, "measurements", &each.cell, more)?});
        for trial in &each.trials {
            insert(connection, "trials", trial, owner.clone())?;
        }
        for row in &each.results {
            insert(connection, "results", Row { speed_up: None, ..row.clone() }, owner.clone())?;
        }
    }
    Ok(())
}
