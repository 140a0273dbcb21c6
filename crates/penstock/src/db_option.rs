use std::{
    env,
    fs::{self, DirBuilder},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use penstock_results::StoreError;
use rustix::fs::{Access, access};

use crate::Failure;

const FILE: &str = "results.db";

/// The `--db` option, for a command's arguments to flatten.
#[derive(clap::Args)]
pub struct DbOption {
    /// The result store [default: $PENSTOCK_DB, or else ~/.local/share/penstock/results.db]
    #[arg(long, value_name = "FILE")]
    db: Option<PathBuf>,
}

impl DbOption {
    /// The store that the user named, or else this user's own.
    pub fn path(&self) -> PathBuf {
        self.named().or_else(at_home).unwrap_or_else(|| without_home().join(FILE))
    }

    /// The store that the user named, if any.
    pub fn named(&self) -> Option<PathBuf> {
        self.db.clone().or_else(|| variable("PENSTOCK_DB"))
    }
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from)
}

fn at_home() -> Option<PathBuf> {
    let folders = [variable("XDG_DATA_HOME"), env::home_dir().map(|home| home.join(".local/share"))];
    let paths = folders.into_iter().flatten().map(|folder| folder.join("penstock").join(FILE));
    paths.filter(|path| path.is_absolute()).find(|path| can_write(path))
}

/// Whether `path` can be written, or made along with its folders.
fn can_write(path: &Path) -> bool {
    let nearest = path.ancestors().find(|ancestor| ancestor.exists());
    nearest.is_some_and(|nearest| {
        (nearest == path || nearest.is_dir()) && access(nearest, Access::WRITE_OK).is_ok()
    })
}

/// A private folder in a place that all users share.
fn without_home() -> PathBuf {
    let user = rustix::process::geteuid().as_raw();
    let lasting = Some(PathBuf::from("/var/tmp")).filter(|folder| can_write(folder));
    let shared = variable("TMPDIR").or(lasting).unwrap_or_else(|| "/tmp".into());
    let mut name = format!("penstock-{user}");
    loop {
        let folder = shared.join(&name);
        // If this fails for good, opening the store says why.
        let _ = DirBuilder::new().mode(0o700).create(&folder);
        match fs::symlink_metadata(&folder) {
            Ok(found) if !found.is_dir() || found.uid() != user => name.push('+'),
            _ => return folder,
        }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        if matches!(error, StoreError::BadInput(_)) { Self::input(error) } else { Self::work(error) }
    }
}
