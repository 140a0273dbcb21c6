//! Files that must not outlive the process, even one that ends without unwinding.

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

static ALL: Mutex<Vec<Made>> = Mutex::new(Vec::new());

fn all() -> MutexGuard<'static, Vec<Made>> {
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Made {
    path: PathBuf,
    device: u64,
    inode: u64,
}

impl Made {
    fn at(path: &Path) -> io::Result<Self> {
        fs::symlink_metadata(path).map(|found| Self {
            path: path.into(),
            device: found.dev(),
            inode: found.ino(),
        })
    }

    fn remove(&self) {
        // If the file was deleted meanwhile, the path may be another process's now.
        if Self::at(&self.path).is_ok_and(|found| found == *self) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// A file that this process made. Dropping this removes it.
#[derive(Debug)]
pub struct Transient(Option<Made>);

impl Transient {
    /// Takes charge of the file that `make` creates at `path`. `make` must not block.
    pub(crate) fn make<T>(path: &Path, make: impl FnOnce() -> io::Result<T>) -> io::Result<(T, Self)> {
        let mut all = all();
        let (outcome, made) = (make()?, Made::at(path)?);
        all.push(made.clone());
        Ok((outcome, Self(Some(made))))
    }

    /// Lets the file stay.
    pub(crate) fn keep(mut self) {
        let made = self.0.take();
        all().retain(|other| Some(other) != made.as_ref());
    }

    /// Removes every one, and lets no other be made until `end` has ended the process.
    pub fn remove_all_and(end: impl FnOnce()) {
        let all = all();
        all.iter().for_each(Made::remove);
        end();
    }
}

impl Drop for Transient {
    fn drop(&mut self) {
        if let Some(made) = &self.0 {
            made.remove();
            all().retain(|other| other != made);
        }
    }
}
