//! A run's place in the store: what it writes as it goes, and what it picks up when it is resumed.

use std::sync::{Mutex, MutexGuard, PoisonError};

use penstock_results::{Cell, Measurement, Row, Store, StoreError, Trial};

pub(super) struct Journal<'a> {
    store: Mutex<&'a mut Store>,
    run: i64,
    /// What the run held when it was resumed, less what has been taken up since.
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

    /// The rows of `method`, if it was finished on all of `cells`. Each is handed out once.
    pub fn take_finished(&self, cells: &[Cell], method: &str) -> Option<Vec<Row>> {
        let mut earlier = lock(&self.earlier);
        let find = |earlier: &[Measurement], cell: &Cell| {
            earlier
                .iter()
                .position(|found| found.cell == *cell && found.method == method && !found.results.is_empty())
        };
        cells.iter().try_for_each(|cell| find(&earlier, cell).map(drop))?;
        let take = |cell| find(&earlier, cell).map(|index| earlier.remove(index).results);
        Some(cells.iter().filter_map(take).flatten().collect())
    }

    /// An interrupted measurement of `method` on `cell`, with its trials. It is handed out once.
    pub fn take_interrupted(&self, cell: &Cell, method: &str) -> Option<(i64, Vec<Trial>)> {
        let mut earlier = lock(&self.earlier);
        let is_it =
            |found: &Measurement| found.cell == *cell && found.method == method && found.results.is_empty();
        let index = earlier.iter().rposition(is_it)?;
        let Measurement { id, trials, .. } = earlier.remove(index);
        Some((id, trials))
    }

    pub fn begin(&self, cell: &Cell, method: &str, configuration: &str) -> Result<i64, StoreError> {
        lock(&self.store).begin_measurement(self.run, cell, method, configuration)
    }

    pub fn add_trial(&self, measurement: i64, trial: &Trial) -> Result<(), StoreError> {
        lock(&self.store).add_trial(measurement, trial)
    }

    pub fn finish(&self, measurement: i64, rows: &[Row]) -> Result<(), StoreError> {
        lock(&self.store).finish_measurements(&[(measurement, rows)])
    }

    /// Stores a measurement that has no trials, as it was skipped or its device did not start.
    pub fn note(&self, row: &Row, configuration: &str) -> Result<(), StoreError> {
        self.finish(self.begin(&row.cell, &row.method, configuration)?, std::slice::from_ref(row))
    }

    pub fn close(self) -> Result<(), StoreError> {
        lock(&self.store).finish_run(self.run)
    }
}
