//! Where a user's files can go, with or without a home.

use std::{
    env,
    fs::{self, DirBuilder},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use rustix::fs::{Access, access};

/// The path in an environment variable, unless that is unset or empty.
pub fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// Whether `path` can be written, or made along with its folders.
pub fn can_write(path: &Path) -> bool {
    let nearest = path.ancestors().find(|ancestor| ancestor.exists());
    nearest.is_some_and(|nearest| {
        (nearest == path || nearest.is_dir()) && access(nearest, Access::WRITE_OK).is_ok()
    })
}

/// For a user without a home, private folders in places that all users share, the best first.
/// Each is made when it is reached, and there is at least one.
pub fn without_home() -> impl Iterator<Item = PathBuf> {
    let lasting = Some(PathBuf::from("/var/tmp")).filter(|folder| can_write(folder));
    [variable("TMPDIR"), lasting, Some("/tmp".into())].into_iter().flatten().map(|shared| own_in(&shared))
}

fn own_in(shared: &Path) -> PathBuf {
    let user = rustix::process::geteuid().as_raw();
    let mut name = format!("penstock-{user}");
    loop {
        let folder = shared.join(&name);
        // If this fails for good, whatever uses the folder says why.
        let _ = DirBuilder::new().mode(0o700).create(&folder);
        match fs::symlink_metadata(&folder) {
            Ok(found) if !found.is_dir() || found.uid() != user => name.push('+'),
            _ => return folder,
        }
    }
}
