use std::{
    env,
    fmt::Display,
    fs::{File, Permissions},
    io::{self, BufWriter, Write},
    os::{fd::AsRawFd, unix::fs::PermissionsExt},
    path::{Path, PathBuf},
};

use penstock_runtime::Watchdog;
use tempfile::TempDir;

/// Leaves room for a file name within the 107 bytes of a socket's address.
const LONGEST_PLAIN_PATH: usize = 80;

/// A private folder for one device's configuration, sockets and log. It is removed when this is
/// dropped or this process is killed.
pub(crate) struct Site {
    /// A name for the folder that is short, and needs no quoting in a device string or in TOML.
    name: PathBuf,
    _open: File,
    folder: TempDir,
    /// Last, so that it outlasts the folder.
    pub watchdog: Watchdog,
}

impl Site {
    /// One in the folder for temporary files.
    pub fn new() -> Result<Self, String> {
        let parent = env::temp_dir();
        std::path::absolute(&parent)
            .and_then(|parent| Self::under(&parent))
            .map_err(|error| format!("cannot make a temporary folder in {}: {error}", parent.display()))
    }

    fn under(parent: &Path) -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let folder =
            tempfile::Builder::new().prefix("penstock-bench-").permissions(private).tempdir_in(parent)?;
        let watchdog = Watchdog::over(folder.path())
            .map_err(|error| io::Error::other(format!("cannot start /bin/sh to remove it later: {error}")))?;
        let open = File::open(folder.path())?;
        let bytes = folder.path().as_os_str().as_encoded_bytes();
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-".contains(byte);
        let name = if bytes.len() <= LONGEST_PLAIN_PATH && bytes.iter().all(is_plain) {
            folder.path().into()
        } else {
            // Not `self`, since the device has to find it too.
            Path::new("/proc")
                .join(std::fs::read_link("/proc/self")?)
                .join(format!("fd/{}", open.as_raw_fd()))
        };
        Ok(Self { name, _open: open, folder, watchdog })
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.name.join(file)
    }

    pub fn root(&self) -> &Path {
        &self.name
    }

    /// Shared memory whose name begins with this and a dash is removed with the folder.
    pub fn shared_memory_prefix(&self) -> impl Display {
        self.folder.path().file_name().unwrap_or_default().display()
    }

    /// Makes `file` from `lines`.
    pub fn write(&self, file: &str, lines: impl IntoIterator<Item: Display>) -> Result<(), String> {
        let write = || {
            let mut out = BufWriter::new(File::create(self.path(file))?);
            lines.into_iter().try_for_each(|line| writeln!(out, "{line}"))?;
            out.flush()
        };
        write().map_err(|error| format!("cannot write {}: {error}", self.path(file).display()))
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::net::UnixListener};

    use super::*;

    #[test]
    fn sockets_fit_under_any_folder_and_nothing_stays() {
        let root = tempfile::tempdir().unwrap();
        for name in ["short", "a,b \"c\"", &"long".repeat(50)] {
            let parent = root.path().join(name);
            fs::create_dir(&parent).unwrap();
            let site = Site::under(&parent).unwrap();
            UnixListener::bind(site.path("control.sock")).unwrap();
            assert!(!site.path("x").to_str().unwrap().contains([',', '"']));
            assert_eq!(fs::read_dir(&parent).unwrap().count(), 1);
            drop(site);
            assert_eq!(fs::read_dir(&parent).unwrap().count(), 0);
        }
    }
}
