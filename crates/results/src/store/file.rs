//! Opens a store's file, and brings its schema up to date.

use std::{
    fs,
    io::ErrorKind,
    os::unix::ffi::OsStrExt,
    path::{self, Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior, config::DbConfig};
use rustix::fs::{Access, access};

use super::error::Fault;

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"Pstk");
/// Step N takes a store from schema version N to N + 1. A released step is never edited.
const MIGRATIONS: &[&str] = &[include_str!("v1.sql")];
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub fn open_or_create(path: &Path) -> Result<Connection, Fault> {
    let path = path::absolute(path).map_err(|_| Fault::not_a_store("not named"))?;
    if !exists(&path)? {
        let made = path.parent().map_or(Ok(()), fs::create_dir_all);
        made.map_err(|error| Fault::Failed(format!("cannot make its folder: {error}")))?;
    } else if !is_writable(&path.canonicalize()?) {
        return Err(Fault::Failed("it or its folder is read-only".into()));
    }
    let mut connection = connect(&path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)?;
    // Writing to a damaged file would spread the damage.
    let verdict: String = connection.query_row("PRAGMA quick_check(1)", [], |record| record.get(0))?;
    if verdict != "ok" {
        return Err(Fault::damaged(verdict));
    }
    migrate(&mut connection)?;
    write_ahead(&connection)?;
    Ok(connection)
}

pub fn open_existing(path: &Path) -> Result<Connection, Fault> {
    if !exists(path)? {
        return Err(Fault::BadInput("there is no such file; `penstock bench` makes it".into()));
    }
    let path = path.canonicalize()?;
    let mut connection = if is_writable(&path) {
        connect(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)?
    } else if beside(&path, "-wal").exists() {
        connect(&path, OpenFlags::SQLITE_OPEN_READ_ONLY)?
    } else {
        // Otherwise SQLite makes a log beside the file, which fails or locks the owner out.
        let escaped: String = path.as_os_str().as_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
        let uri = format!("file:{escaped}?immutable=1");
        connect(Path::new(&uri), OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)?
    };
    if version(&connection)? == 0 {
        return Err(Fault::BadInput("it is empty; `penstock bench` fills it".into()));
    }
    migrate(&mut connection)?;
    Ok(connection)
}

/// A file named as `path` is, and then `suffix`.
pub fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn exists(path: &Path) -> Result<bool, Fault> {
    match fs::metadata(path) {
        Ok(found) if found.is_dir() => Err(Fault::not_a_store("a folder")),
        Ok(found) if !found.is_file() => Err(Fault::not_a_store("not a regular file")),
        // SQLite takes a file of one byte to be empty, and overwrites it.
        Ok(found) if found.len() == 1 => Err(Fault::not_a_store("not a database")),
        Ok(_) => Ok(true),
        Err(_) if path.as_os_str().as_bytes().ends_with(b"/") => Err(Fault::not_a_store("a folder's name")),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) if error.kind() == ErrorKind::NotADirectory => Err(Fault::not_a_store("under a file")),
        Err(error) => Err(error.into()),
    }
}

fn is_writable(path: &Path) -> bool {
    path.ancestors().take(2).all(|path| access(path, Access::WRITE_OK).is_ok())
}

/// Connects to a store or an empty database, and refuses anything else.
fn connect(path: &Path, flags: OpenFlags) -> Result<Connection, Fault> {
    let connection = Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(LONGEST_WAIT)?;
    // Closing would fold a log into the file, which may prove not to be ours.
    let keep_log = |keep| connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, keep);
    keep_log(beside(path, "-wal").exists())?;
    version(&connection)?;
    keep_log(false)?;
    connection.execute_batch("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL")?;
    Ok(connection)
}

/// The schema's version; 0 for an empty database.
fn version(connection: &Connection) -> Result<usize, Fault> {
    let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) \
                 FROM pragma_application_id, pragma_user_version";
    let known = MIGRATIONS.len();
    match connection.query_row(query, [], |record| <(i32, i32, i64)>::try_from(record))? {
        (0, 0, 0) => Ok(0),
        (APPLICATION_ID, version @ 1.., _) if version as usize <= known => Ok(version as usize),
        (APPLICATION_ID, version @ 1.., _) => Err(Fault::BadInput(format!(
            "it has schema version {version}, and this penstock reads up to {known}; upgrade penstock"
        ))),
        _ => Err(Fault::not_a_store("another program's database")),
    }
}

fn migrate(connection: &mut Connection) -> Result<(), Fault> {
    if version(connection)? == MIGRATIONS.len() {
        return Ok(());
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have come first.
    for step in &MIGRATIONS[version(&transaction)?..] {
        transaction.execute_batch(step)?;
    }
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", MIGRATIONS.len())?;
    Ok(transaction.commit()?)
}

/// With a write-ahead log a commit waits for neither the disk nor any reader.
fn write_ahead(connection: &Connection) -> rusqlite::Result<()> {
    let start = Instant::now();
    let is_busy = |error: &rusqlite::Error| error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
    loop {
        // SQLite does not wait for this lock by itself.
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Err(error) if is_busy(&error) && start.elapsed() < LONGEST_WAIT => {
                thread::sleep(Duration::from_millis(fastrand::u64(1..20)));
            }
            outcome => return outcome,
        }
    }
}
