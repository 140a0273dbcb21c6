//! An SQLite file of runs, which any number of processes may read and write at once.

mod alerts;
mod batch;
mod claim;
mod error;
mod file;
mod history;
mod merge;
mod read;
mod record;
mod write;

use std::{
    cell::RefCell,
    collections::BTreeMap,
    path::{Path, PathBuf},
};

pub use alerts::Alert;
pub use batch::Batch;
use claim::Claim;
use error::Fault;
pub use error::StoreError;
pub use history::{History, Reading, Unit};
pub use read::{RunSummary, check_label};
use rusqlite::{Connection, Transaction, TransactionBehavior};

/// A result store. A write that has returned outlasts the death of the process.
pub struct Store {
    path: PathBuf,
    connection: Connection,
    claims: RefCell<BTreeMap<i64, Claim>>,
}

impl Store {
    /// Opens a store to write to, and creates it and its folder if need be.
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        Self::new(path, file::open_or_create(path))
    }

    /// Opens a store that is there already, and may be read-only.
    pub fn open_existing(path: &Path) -> Result<Self, StoreError> {
        Self::new(path, file::open_existing(path))
    }

    fn new(path: &Path, connection: Result<Connection, Fault>) -> Result<Self, StoreError> {
        let connection = connection.map_err(|fault| fault.at(path))?;
        Ok(Self { path: path.into(), connection, claims: RefCell::default() })
    }

    /// Does all of `work` or none, on one state of the store.
    fn transact<T>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Connection) -> Result<T, Fault>,
    ) -> Result<T, StoreError> {
        let attempt = || {
            let transaction = Transaction::new_unchecked(&self.connection, behavior)?;
            let outcome = work(&transaction)?;
            transaction.commit()?;
            Ok(outcome)
        };
        attempt().map_err(|fault: Fault| fault.at(&self.path))
    }
}

/// Checks that there is a `run` or a `measurement` of this number.
fn require(connection: &Connection, kind: &str, id: i64) -> Result<(), Fault> {
    let is_there = connection.prepare_cached(&format!("SELECT 1 FROM {kind}s WHERE id = ?"))?.exists([id])?;
    is_there.then_some(()).ok_or_else(|| Fault::BadInput(format!("it has no {kind} {id}")))
}
