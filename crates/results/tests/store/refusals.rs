use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use penstock_results::{Cell, Store, StoreError, Trial};
use rusqlite::{Connection, config::DbConfig};

use crate::{place, sample, write};

/// SQLite's shared memory holds no data, and any reader rewrites it.
fn files_beside(path: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let paths = path.parent().unwrap().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let read = |path: &PathBuf| fs::read(path).ok().filter(|_| !path.to_string_lossy().ends_with("-shm"));
    paths.map(|path| (path.clone(), read(&path))).collect()
}

#[track_caller]
fn assert_refused(path: &Path, reason: &str) {
    let before = files_beside(path);
    for outcome in
        [Store::open(path).map(drop), Store::open_existing(path).and_then(|store| store.run(1)).map(drop)]
    {
        let Err(StoreError::BadInput(message)) = outcome else { panic!("{outcome:?}") };
        assert!(message.contains(reason) && message.contains(path.to_str().unwrap()), "{message}");
    }
    assert!(files_beside(path) == before, "files changed");
}

#[test]
fn what_is_no_database_is_left_alone() {
    let (folder, path) = place();
    for text in ["x", "notes", &"notes\n".repeat(999)] {
        fs::write(&path, text).unwrap();
        assert_refused(&path, "not a database");
    }
    let inner = folder.path().join("inner");
    fs::create_dir(&inner).unwrap();
    assert_refused(&inner, "a folder");
    let pipe = folder.path().join("pipe");
    rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::RWXU).unwrap();
    assert!(Store::open(&pipe).err().unwrap().to_string().contains("not a regular file"));
}

#[test]
fn another_programs_database_is_left_alone() {
    for (mode, keeps_its_log) in [("DELETE", false), ("WAL", false), ("WAL", true)] {
        let (_folder, path) = place();
        let other = Connection::open(&path).unwrap();
        other.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, keeps_its_log).unwrap();
        other.pragma_update(None, "journal_mode", mode).unwrap();
        other.execute_batch("CREATE TABLE runs (id)").unwrap();
        drop(other);
        assert_refused(&path, "another program's database");
    }
}

#[test]
fn a_newer_store_is_left_alone() {
    let (_folder, path) = place();
    write(&Store::open(&path).unwrap(), &sample());
    Connection::open(&path).unwrap().pragma_update(None, "user_version", 999).unwrap();
    assert_refused(&path, "schema version 999");
}

#[test]
fn a_damaged_store_is_left_alone() {
    let (_folder, path) = place();
    write(&Store::open(&path).unwrap(), &sample());
    let mut bytes = fs::read(&path).unwrap();
    let half = bytes.len() / 2;
    fs::write(&path, &bytes[..half]).unwrap();
    assert_refused(&path, "damaged");
    bytes[half..].fill(0xa5);
    fs::write(&path, &bytes).unwrap();
    assert_refused(&path, "damaged");
}

#[test]
fn what_is_not_there_is_bad_input() {
    let (_folder, path) = place();
    assert!(matches!(Store::open_existing(&path), Err(StoreError::BadInput(_))) && !path.exists());
    let store = Store::open(&path).unwrap();
    for outcome in [
        store.run(1).map(drop),
        store.claim_run(1),
        store.finish_run(1),
        store.begin_measurement(1, &Cell::default(), "mrr", "").map(drop),
        store.add_trial(1, &Trial::default()),
        store.set_max_load(1, 1.0),
        store.finish_measurements(&[(1, &[])]),
    ] {
        assert!(matches!(outcome, Err(StoreError::BadInput(_))), "{outcome:?}");
    }
}
