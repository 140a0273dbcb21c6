//! The file of a Unix socket that listens on a path.

use std::{
    env,
    fs::{self, DirBuilder, Metadata},
    io::{self, ErrorKind},
    os::{
        fd::AsFd,
        unix::{
            fs::{DirBuilderExt, FileTypeExt, MetadataExt},
            net::UnixDatagram,
        },
    },
    path::{Path, PathBuf},
};

use rustix::{
    net::{self, SocketAddrUnix},
    process::geteuid,
};

use crate::Transient;

/// `sun_path` has one byte more, for a NUL.
pub const LONGEST_NAME: usize = 107;

/// Where the user's own sockets go. It may not exist yet.
pub fn own_folder() -> PathBuf {
    match env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from) {
        // After `su`, the variable can name another user's folder.
        Some(runtime)
            if runtime.is_absolute() && fs::metadata(&runtime).is_ok_and(|found| is_ours(&found)) =>
        {
            runtime.join("penstock")
        }
        _ => {
            // An empty TMPDIR would give each working directory a socket of its own.
            let temporary = Some(env::temp_dir()).filter(|folder| folder.is_absolute());
            temporary.unwrap_or_else(|| "/tmp".into()).join(format!("penstock-{}", geteuid().as_raw()))
        }
    }
}

fn is_ours(found: &Metadata) -> bool {
    found.uid() == geteuid().as_raw()
}

/// Makes `folder` if need be, and fails if anybody else could enter it.
pub fn make_private_folder(folder: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(0o700).create(folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            let found = fs::symlink_metadata(folder)?;
            let is_private = found.is_dir() && is_ours(&found) && found.mode() & 0o077 == 0;
            is_private.then_some(()).ok_or_else(|| io::Error::other("its folder is not this user's alone"))
        }
        made => made,
    }
}

/// Binds `socket` to `path`. A socket that a dead process left there is replaced, and nothing else is.
pub fn bind(socket: impl AsFd, path: &Path) -> io::Result<Transient> {
    remove_if_dead(path)?;
    let bound = Transient::make(path, || Ok(net::bind(socket, &SocketAddrUnix::new(path)?)?));
    bound.map(|((), file)| file).map_err(explain)
}

/// Puts what `bind` says into a user's words.
pub(crate) fn explain(error: io::Error) -> io::Error {
    match error.kind() {
        kind @ ErrorKind::NotFound => io::Error::new(kind, "its folder does not exist"),
        kind @ ErrorKind::AddrInUse => io::Error::new(kind, "another process is listening on it"),
        _ => error,
    }
}

/// Fails if something is at `path` that no socket may replace.
pub(crate) fn check_vacant(path: &Path) -> io::Result<()> {
    if fs::symlink_metadata(path).is_ok_and(|found| !found.file_type().is_socket()) {
        return Err(io::Error::new(ErrorKind::AlreadyExists, "it exists and is not a socket"));
    }
    Ok(())
}

/// A live listener is of another type, so this neither waits for it nor shows up as its client.
fn knock(path: &Path) -> io::Result<()> {
    UnixDatagram::unbound()?.connect(path)
}

/// Whether a process listens at `path`.
pub(crate) fn is_live(path: &Path) -> bool {
    knock(path).is_err_and(|error| error.raw_os_error() == Some(libc::EPROTOTYPE))
}

fn remove_if_dead(path: &Path) -> io::Result<()> {
    check_vacant(path)?;
    match knock(path) {
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Err(error),
        // Binding will name whatever else is in the way.
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use std::{fs::Permissions, os::unix::fs::PermissionsExt};

    use super::*;

    #[test]
    fn a_folder_that_others_can_enter_or_redirect_is_refused() {
        let parent = tempfile::tempdir().unwrap();
        let [folder, link] = ["folder", "link"].map(|name| parent.path().join(name));
        make_private_folder(&folder).unwrap();
        make_private_folder(&folder).unwrap();
        std::os::unix::fs::symlink(&folder, &link).unwrap();
        assert!(make_private_folder(&link).is_err());
        fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
        assert!(make_private_folder(&folder).is_err());
    }
}
