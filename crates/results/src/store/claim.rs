use std::{
    fs::{self, File, TryLockError},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{error::Fault, file::beside};

/// The right to write a run: a lock on a file beside the store, which the kernel lifts when its
/// holder dies. Unlike a process id, it means the same in every container.
pub struct Claim {
    path: PathBuf,
    _lock: File,
}

impl Claim {
    pub fn take(store: &Path, run: i64) -> Result<Self, Fault> {
        let path = beside(&store.canonicalize()?, &format!("-run{run}"));
        loop {
            // Another user's file can be locked without the right to write it.
            let lock = File::open(&path).or_else(|_| File::create(&path))?;
            lock.try_lock().map_err(|error| match error {
                TryLockError::WouldBlock => Fault::Failed(format!("another process is writing run {run}")),
                TryLockError::Error(error) => error.into(),
            })?;
            // The last holder may have removed the file between the opening and the locking.
            let locked = lock.metadata()?.ino();
            if fs::metadata(&path).is_ok_and(|named| named.ino() == locked) {
                return Ok(Self { path, _lock: lock });
            }
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
