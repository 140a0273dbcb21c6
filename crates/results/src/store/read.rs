use rusqlite::{Connection, OptionalExtension, TransactionBehavior::Deferred};
use serde::{Deserialize, Serialize};
use serde_json::{Value, from_value, json};

use super::{Fault, Store, StoreError, record::select, require};
use crate::{Measurement, Run};

/// A run, without its measurements.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct RunSummary {
    pub id: i64,
    pub uid: String,
    pub started: String,
    pub finished: Option<String>,
    pub suite: String,
    pub label: Option<String>,
    pub host: Option<String>,
    /// penstock's own.
    pub commit: Option<String>,
    /// How many rows it has, those that failed or were skipped among them.
    pub results: u64,
    pub failed: u64,
    pub skipped: u64,
}

impl Store {
    /// Every run, the oldest first.
    pub fn runs(&self) -> Result<Vec<RunSummary>, StoreError> {
        let query = "SELECT runs.id, uid, started, finished, suite, label,
                         environment ->> 'host' AS host, build ->> 'commit' AS \"commit\",
                         count(results.id) AS results, count(error) AS failed, count(skipped) AS skipped
                     FROM runs
                     LEFT JOIN measurements ON run = runs.id
                     LEFT JOIN results ON measurement = measurements.id
                     GROUP BY runs.id ORDER BY runs.id";
        self.transact(Deferred, |connection| Ok(from_value(select(connection, query, [])?.into())?))
    }

    /// The number of the run that `name` stands for: a number, `last`, or else the latest with that label.
    pub fn find(&self, name: &str) -> Result<i64, StoreError> {
        let query = "SELECT id FROM runs WHERE id = ?1 OR ?2 = 'last' OR label = ?2
                     ORDER BY id IS ?1 DESC, id DESC LIMIT 1";
        let number = run_number(name);
        self.transact(Deferred, |connection| {
            let found = connection.query_row(query, (number, name), |record| record.get(0)).optional()?;
            found.ok_or_else(|| {
                Fault::BadInput(match name {
                    "last" => "it has no runs yet; `penstock bench` adds one".into(),
                    _ => format!("it has no run `{}`; `penstock runs` lists them", name.escape_debug()),
                })
            })
        })
    }

    /// A whole run, as it stood at one moment.
    pub fn run(&self, id: i64) -> Result<Run, StoreError> {
        self.transact(Deferred, |connection| {
            require(connection, "run", id)?;
            let mut run = select(connection, "SELECT * FROM runs WHERE id = ?", [id])?.swap_remove(0);
            run["measurements"] = json!([]);
            let measurements =
                select(connection, "SELECT * FROM measurements WHERE run = ? ORDER BY id", [id])?;
            let measurements = measurements.into_iter().map(|record| measurement(connection, record));
            Ok(Run { measurements: measurements.collect::<Result<_, _>>()?, ..from_value(run)? }
                .with_speed_ups())
        })
    }
}

/// Refuses a label that `Store::find` could take for another run, or that names nothing.
pub fn check_label(label: &str) -> Result<(), String> {
    match label {
        "last" => Err("`last` always means the latest run; choose another label".into()),
        _ if label.trim().is_empty() => Err("a label cannot be empty".into()),
        _ if run_number(label).is_some() => {
            Err(format!("`{label}` would mean run {label}; add a letter, as in `v{label}`"))
        }
        _ => Ok(()),
    }
}

/// A label such as the commit 0012345 is not run 12345.
fn run_number(name: &str) -> Option<i64> {
    name.parse::<i64>().ok().filter(|number| *number >= 0 && number.to_string() == name)
}

fn measurement(connection: &Connection, mut record: Value) -> Result<Measurement, Fault> {
    for table in ["trials", "results"] {
        let query = format!("SELECT * FROM {table} WHERE measurement = ? ORDER BY id");
        record[table] = select(connection, &query, [record["id"].as_i64()])?.into();
    }
    Ok(from_value(record)?)
}
