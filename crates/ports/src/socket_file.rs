//! The file of a Unix socket that listens on a path.

use std::{
    fs,
    io::{self, ErrorKind},
    os::{
        fd::AsFd,
        unix::{fs::FileTypeExt, net::UnixDatagram},
    },
    path::Path,
};

use rustix::net::{self, SocketAddrUnix};

use crate::Transient;

/// `sun_path` has one byte more, for a NUL.
pub const LONGEST_NAME: usize = 107;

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

fn remove_if_dead(path: &Path) -> io::Result<()> {
    check_vacant(path)?;
    // A live listener is of another type, so this neither waits for it nor shows up as its client.
    match UnixDatagram::unbound()?.connect(path) {
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Err(error),
        // Binding will name whatever else is in the way.
        _ => Ok(()),
    }
}
