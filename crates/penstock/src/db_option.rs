use std::{env, path::PathBuf};

use penstock_host::folders::{can_write, variable, without_home};
use penstock_results::StoreError;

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
        self.named().or_else(at_home).unwrap_or_else(|| without_home().next().unwrap_or_default().join(FILE))
    }

    /// The store that the user named, if any.
    pub fn named(&self) -> Option<PathBuf> {
        self.db.clone().or_else(|| variable("PENSTOCK_DB"))
    }
}

fn at_home() -> Option<PathBuf> {
    let folders = [variable("XDG_DATA_HOME"), env::home_dir().map(|home| home.join(".local/share"))];
    let paths = folders.into_iter().flatten().map(|folder| folder.join("penstock").join(FILE));
    paths.filter(|path| path.is_absolute()).find(|path| can_write(path))
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        if matches!(error, StoreError::BadInput(_)) { Self::input(error) } else { Self::work(error) }
    }
}
