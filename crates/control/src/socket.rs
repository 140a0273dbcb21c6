//! The control socket's file: where it is by default, and who may have it.

use std::{
    fs::{self, Permissions},
    io::{self, ErrorKind},
    os::{
        fd::OwnedFd,
        unix::{
            fs::PermissionsExt,
            net::{UnixListener, UnixStream},
        },
    },
    path::{Path, PathBuf},
    time::Duration,
};

use penstock_ports::{
    Transient,
    socket_file::{self, LONGEST_NAME},
};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt};

const BACKLOG: i32 = 128;

/// Why a path cannot be the control socket.
#[derive(Debug, thiserror::Error)]
#[error("cannot use {} as the control socket: {reason}", path.display())]
pub struct Error {
    path: PathBuf,
    reason: io::Error,
}

impl Error {
    /// Whether no socket could be made there, whatever else is running and whoever asks.
    pub fn is_path_at_fault(&self) -> bool {
        use ErrorKind::{AlreadyExists, InvalidInput, NotADirectory, NotFound};
        matches!(self.reason.kind(), NotFound | NotADirectory | InvalidInput | AlreadyExists)
    }
}

/// The user's own control socket, in a folder that nobody else can enter. The folder is made if
/// need be.
pub fn default_path() -> Result<PathBuf, Error> {
    let folder = socket_file::own_folder();
    let path = folder.join("control.sock");
    socket_file::make_private_folder(&folder).map_err(|reason| Error { path: path.clone(), reason })?;
    Ok(path)
}

/// A listening socket that only its owner can reach. Dropping it removes the file.
#[derive(Debug)]
pub struct Socket {
    _file: Transient,
    path: PathBuf,
    pub(crate) listener: UnixListener,
}

impl Socket {
    /// Listens at `path`. A socket that a dead process left there is replaced, and nothing else is.
    pub fn bind(path: &Path) -> Result<Self, Error> {
        Self::listen(path).map_err(|reason| Error { path: path.into(), reason })
    }

    /// Where it listens.
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn listen(path: &Path) -> io::Result<Self> {
        address(path)?;
        let listener = new_socket()?;
        let _file = socket_file::bind(&listener, path)?;
        let socket = Self { _file, path: path.into(), listener: listener.into() };
        // Nobody can connect until it listens, so there is no moment at which it is open to others.
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        net::listen(&socket.listener, BACKLOG)?;
        Ok(socket)
    }
}

/// Connects to `path`, waiting at most `limit` for room in its backlog.
pub(crate) fn connect(path: &Path, limit: Duration) -> io::Result<UnixStream> {
    let socket = new_socket()?;
    sockopt::set_socket_timeout(&socket, sockopt::Timeout::Send, Some(limit))?;
    net::connect(&socket, &address(path)?)?;
    Ok(socket.into())
}

fn new_socket() -> io::Result<OwnedFd> {
    Ok(net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?)
}

fn address(path: &Path) -> io::Result<SocketAddrUnix> {
    if !(1..=LONGEST_NAME).contains(&path.as_os_str().len()) {
        let reason = format!("a socket's path has 1 to {LONGEST_NAME} bytes");
        return Err(io::Error::new(ErrorKind::InvalidInput, reason));
    }
    Ok(SocketAddrUnix::new(path)?)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn the_file_is_private_and_goes_with_the_socket() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.sock");
        let socket = Socket::bind(&path).unwrap();
        assert_eq!(fs::metadata(&path).unwrap().mode() & 0o777, 0o600);
        drop(socket);
        assert!(!path.exists());
    }

    #[test]
    fn only_a_dead_socket_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let [socket, file] = ["a.sock", "notes"].map(|name| folder.path().join(name));
        drop(UnixListener::bind(&socket).unwrap());
        fs::write(&file, "keep").unwrap();
        let _live = Socket::bind(&socket).unwrap();
        for (path, wanted) in [
            (&socket, "another process is listening on it"),
            (&file, "it exists and is not a socket"),
            (&folder.path().join("missing/a.sock"), "its folder does not exist"),
            (&folder.path().join("s".repeat(108)), "a socket's path has 1 to 107 bytes"),
        ] {
            assert_eq!(Socket::bind(path).unwrap_err().reason.to_string(), wanted);
        }
        assert!(socket.exists() && fs::read(&file).unwrap() == b"keep");
    }

    #[test]
    fn a_successor_keeps_its_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.sock");
        let first = Socket::bind(&path).unwrap();
        fs::remove_file(&path).unwrap();
        let _second = Socket::bind(&path).unwrap();
        drop(first);
        assert!(path.exists());
    }
}
