//! A plugin's own counters.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use crate::locked;

/// On cache lines of its own, as its neighbour may be another worker's.
#[derive(Debug, Default)]
#[repr(align(128))]
struct Cell(penstock_runtime::Counter);

/// One worker's part of a count. Adding takes no locked instruction.
#[derive(Debug)]
pub struct Counter(Arc<Cell>);

impl Counter {
    /// Adds `amount`.
    #[inline(always)]
    pub fn add(&mut self, amount: u64) {
        self.0.0.add(amount);
    }
}

/// A plugin's counts by name and worker. They last for as long as configurations have the plugin.
#[derive(Default)]
pub struct Account(Mutex<BTreeMap<(&'static str, usize), Arc<Cell>>>);

impl Account {
    pub fn totals(&self) -> BTreeMap<String, u64> {
        let mut totals = BTreeMap::<String, u64>::new();
        for (&(name, _), cell) in &*locked(&self.0) {
            let total = totals.entry(name.into()).or_default();
            *total = total.wrapping_add(cell.0.get());
        }
        totals
    }
}

/// The worker that a stage is being made for.
pub struct Worker<'a> {
    pub(super) number: usize,
    pub(super) account: &'a Account,
}

impl Worker<'_> {
    /// Its place among the workers, from 0.
    pub fn number(&self) -> usize {
        self.number
    }

    /// Its part of the count called `name`. The sum over all workers is in `show plugins` and the metrics, and
    /// goes on across an `apply`.
    pub fn counter(&mut self, name: &'static str) -> Counter {
        Counter(Arc::clone(locked(&self.account.0).entry((name, self.number)).or_default()))
    }
}
