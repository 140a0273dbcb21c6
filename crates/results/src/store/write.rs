use std::time::SystemTime;

use rusqlite::TransactionBehavior::Immediate;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use super::{Claim, Store, StoreError, record::insert, require};
use crate::{Cell, Heading, Row, Trial};

impl Store {
    /// Adds a run, claims it, and returns its number.
    pub fn begin_run(&self, heading: &Heading) -> Result<i64, StoreError> {
        let (run, claim) = self.transact(Immediate, |connection| {
            let uid = format!("{:032x}", fastrand::u128(..));
            let run = insert(connection, "runs", heading, json!({"uid": uid, "started": now()}))?;
            Ok((run, Claim::take(&self.path, run)?))
        })?;
        self.claims.borrow_mut().insert(run, claim);
        Ok(run)
    }

    /// Becomes the run's only writer until it is finished, the store is dropped or the process dies.
    pub fn claim_run(&self, run: i64) -> Result<(), StoreError> {
        if !self.claims.borrow().contains_key(&run) {
            let claim = self.transact(Immediate, |connection| {
                require(connection, "run", run)?;
                Claim::take(&self.path, run)
            })?;
            self.claims.borrow_mut().insert(run, claim);
        }
        Ok(())
    }

    /// Records that the whole suite has been gone through, and gives up the claim.
    pub fn finish_run(&self, run: i64) -> Result<(), StoreError> {
        self.transact(Immediate, |connection| {
            require(connection, "run", run)?;
            Ok(connection.execute("UPDATE runs SET finished = ? WHERE id = ?", (now(), run))?)
        })?;
        self.claims.borrow_mut().remove(&run);
        Ok(())
    }

    /// Adds a measurement with no trials or results yet, and returns its number.
    pub fn begin_measurement(
        &self,
        run: i64,
        cell: &Cell,
        method: &str,
        configuration: &str,
    ) -> Result<i64, StoreError> {
        self.transact(Immediate, |connection| {
            require(connection, "run", run)?;
            let more = json!({"run": run, "method": method, "configuration": configuration});
            insert(connection, "measurements", cell, more)
        })
    }

    /// Records the highest load that a measurement may offer.
    pub fn set_max_load(&self, measurement: i64, pps: f64) -> Result<(), StoreError> {
        self.transact(Immediate, |connection| {
            require(connection, "measurement", measurement)?;
            let pps = Some(pps).filter(|pps| pps.is_finite());
            Ok(connection
                .execute("UPDATE measurements SET max_load = ? WHERE id = ?", (pps, measurement))
                .map(drop)?)
        })
    }

    /// Adds a trial. A count beyond `i64::MAX` is kept as that.
    pub fn add_trial(&self, measurement: i64, trial: &Trial) -> Result<(), StoreError> {
        let duration = if trial.duration.is_finite() { trial.duration } else { 0.0 };
        self.transact(Immediate, |connection| {
            require(connection, "measurement", measurement)?;
            let trial = Trial { duration, ..trial.clone() };
            insert(connection, "trials", trial, json!({"measurement": measurement})).map(drop)
        })
    }

    /// Sets some measurements' results, all or none, in place of any that they had.
    ///
    /// A figure that is not finite is kept as unknown, and a detail that needs it is left out.
    pub fn finish_measurements(&self, results: &[(i64, &[Row])]) -> Result<(), StoreError> {
        self.transact(Immediate, |connection| {
            for &(measurement, _) in results {
                require(connection, "measurement", measurement)?;
                connection.execute("DELETE FROM results WHERE measurement = ?", [measurement])?;
            }
            for (measurement, row) in
                results.iter().flat_map(|(id, rows)| rows.iter().map(move |row| (id, row)))
            {
                let row = Row {
                    ratio: readable(&row.ratio),
                    speed_up: None,
                    white_box: readable(&row.white_box),
                    latency: readable(&row.latency),
                    frame_loss: readable(&row.frame_loss),
                    back_to_back: readable(&row.back_to_back),
                    compute: readable(&row.compute),
                    ..row.clone()
                };
                insert(connection, "results", row, json!({"measurement": measurement}))?;
            }
            Ok(())
        })
    }
}

/// `detail`, if it can be read back from JSON, which has no NaN or infinity.
fn readable<T: Serialize + DeserializeOwned>(detail: &Option<T>) -> Option<T> {
    serde_json::from_value(json!(detail)).ok()
}

fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now().max(SystemTime::UNIX_EPOCH)).to_string()
}
