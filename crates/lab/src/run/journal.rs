//! A run's place in the store: what it writes as it goes, and what it picks up when it is resumed.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::SystemTime,
};

use penstock_results::{Cell, Measurement, Row, Store, StoreError, Trial};

use super::Contest;

pub(super) struct Journal<'a> {
    store: Mutex<&'a mut Store>,
    run: i64,
    /// What the run held when it was resumed, less the searches taken up since.
    earlier: Mutex<Vec<Measurement>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'a> Journal<'a> {
    pub fn open(store: &'a mut Store, run: i64) -> Result<Self, StoreError> {
        let earlier = Mutex::new(store.run(run)?.measurements);
        Ok(Self { store: Mutex::new(store), run, earlier })
    }

    /// The rows of each method that `contest` had finished.
    pub fn finished(&self, contest: &Contest) -> Vec<Vec<Row>> {
        contest.finished_in(&lock(&self.earlier))
    }

    /// An interrupted measurement of `method` on `cell`, with its trials. It is handed out once.
    pub fn take_interrupted(&self, cell: &Cell, method: &str) -> Option<Measurement> {
        let mut earlier = lock(&self.earlier);
        let is_it =
            |found: &Measurement| found.cell == *cell && found.method == method && found.results.is_empty();
        let index = earlier.iter().rposition(is_it)?;
        Some(earlier.remove(index))
    }

    pub fn begin(&self, cell: &Cell, method: &str, configuration: &str) -> Result<i64, StoreError> {
        lock(&self.store).begin_measurement(self.run, cell, method, configuration)
    }

    pub fn set_max_load(&self, measurement: i64, pps: f64) -> Result<(), StoreError> {
        lock(&self.store).set_max_load(measurement, pps)
    }

    /// Stores a trial that has just ended, and gives it back as stored.
    pub fn add_trial(&self, measurement: i64, trial: Trial) -> Result<Trial, StoreError> {
        let trial =
            Trial { ended: SystemTime::UNIX_EPOCH.elapsed().ok().map(|since| since.as_secs_f64()), ..trial };
        lock(&self.store).add_trial(measurement, &trial).map(|()| trial)
    }

    /// Stores the rows of all the devices in a heat, or of none, and gives them back together.
    pub fn finish(&self, results: Vec<(i64, Vec<Row>)>) -> Result<Vec<Row>, StoreError> {
        let borrowed: Vec<_> = results.iter().map(|(measurement, rows)| (*measurement, &rows[..])).collect();
        lock(&self.store).finish_measurements(&borrowed)?;
        Ok(results.into_iter().flat_map(|(_, rows)| rows).collect())
    }

    pub fn close(self) -> Result<(), StoreError> {
        lock(&self.store).finish_run(self.run)
    }
}
