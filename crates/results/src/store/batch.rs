//! Runs that were begun together, one on each node of a cluster, and are filled from afar.

use rusqlite::{
    OptionalExtension,
    TransactionBehavior::{Deferred, Immediate},
};
use serde_json::json;

use super::{Store, StoreError, merge::insert_measurements, require};
use crate::{Heading, Measurement};

/// Only a store that has a batch gets it, so that a read-only one needs no migration.
const TABLE: &str = "CREATE TABLE IF NOT EXISTS batches (
    run INTEGER PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    settings TEXT NOT NULL
)";

/// What it takes to go on with such runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    /// What its objects in the cluster are labelled with.
    pub name: String,
    /// Its options, as JSON.
    pub settings: String,
    /// In the order that they were begun.
    pub runs: Vec<i64>,
}

impl Store {
    /// Begins and claims a run for each of `headings`.
    pub fn begin_batch(&self, name: &str, settings: &str, headings: &[Heading]) -> Result<Batch, StoreError> {
        let runs = headings.iter().map(|heading| self.begin_run(heading)).collect::<Result<Vec<_>, _>>()?;
        self.transact(Immediate, |connection| {
            connection.execute(TABLE, [])?;
            for run in &runs {
                connection
                    .execute("INSERT OR REPLACE INTO batches VALUES (?, ?, ?)", (run, name, settings))?;
            }
            Ok(())
        })?;
        Ok(Batch { name: name.into(), settings: settings.into(), runs })
    }

    /// The batch that `run` is of, if any.
    pub fn batch_of(&self, run: i64) -> Result<Option<Batch>, StoreError> {
        self.transact(Deferred, |connection| {
            if !connection.prepare("SELECT 1 FROM sqlite_schema WHERE name = 'batches'")?.exists([])? {
                return Ok(None);
            }
            let query = "SELECT name, settings FROM batches WHERE run = ?";
            let found =
                connection.query_row(query, [run], |it| <(String, String)>::try_from(it)).optional()?;
            let Some((name, settings)) = found else { return Ok(None) };
            let query = "SELECT run FROM batches JOIN runs ON run = id WHERE name = ? ORDER BY run";
            let mut query = connection.prepare(query)?;
            let runs = query.query_map([&name], |it| it.get(0))?.collect::<Result<_, _>>()?;
            Ok(Some(Batch { name, settings, runs }))
        })
    }

    /// Adds whole measurements to `run`, and takes the facts of its machine from `heading`: all or nothing.
    pub fn add_measurements(
        &self,
        run: i64,
        heading: &Heading,
        measurements: &[Measurement],
    ) -> Result<(), StoreError> {
        let Heading { build, environment, versions, findings, .. } = heading;
        let [build, environment, versions, findings] =
            [json!(build), json!(environment), json!(versions), json!(findings)]
                .map(|facts| facts.to_string());
        self.transact(Immediate, |connection| {
            require(connection, "run", run)?;
            let update =
                "UPDATE runs SET build = ?, environment = ?, versions = ?, findings = ? WHERE id = ?";
            connection.execute(update, (build, environment, versions, findings, run))?;
            insert_measurements(connection, run, measurements)
        })
    }
}
