//! A file for each attachment that is to outlast the data plane, in a folder beside its control socket.
//!
//! Whoever attaches writes them, so one can be taken back while the data plane is down.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::Attachment;

const VERSION: u64 = 1;
const ENDING: &str = ".json";

/// What is kept of one attachment.
#[derive(Serialize, Deserialize)]
pub struct Record<T> {
    version: u64,
    /// Whose it is, which the data plane only shows.
    pub owner: T,
    /// None while it is being made or taken down.
    pub attachment: Option<Attachment>,
}

/// The folder. Its errors name the file at fault.
#[derive(Clone)]
pub struct Records(PathBuf);

fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

impl Records {
    /// Those of the data plane that listens on `control_socket`.
    pub fn beside(control_socket: &Path) -> Self {
        let mut folder = control_socket.as_os_str().to_owned();
        folder.push(".attachments");
        Self(folder.into())
    }

    /// Makes the folder if need be, and keeps other writers out for as long as the file is open.
    pub fn lock(&self) -> io::Result<File> {
        let lock = || {
            self.0.parent().map_or(Ok(()), fs::create_dir_all)?;
            DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
            self.check_owner()?;
            let folder = File::open(&self.0)?;
            folder.lock().map(|()| folder)
        };
        lock().map_err(at(&self.0))
    }

    /// The socket may be in a folder that all users share.
    fn check_owner(&self) -> io::Result<()> {
        let found = fs::symlink_metadata(&self.0)?;
        let is_private = found.uid() == rustix::process::geteuid().as_raw() && found.mode() & 0o022 == 0;
        (found.is_dir() && is_private)
            .then_some(())
            .ok_or_else(|| io::Error::other("it is not a folder that only this user can write to"))
    }

    /// The attachments that have one, in order.
    pub fn names(&self) -> io::Result<Vec<String>> {
        match self.check_owner() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            outcome => outcome.map_err(at(&self.0))?,
        }
        let files = penstock_host::files::entries(&self.0).into_iter();
        Ok(files.filter_map(|(file, _)| Some(file.strip_suffix(ENDING)?.into())).collect())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}{ENDING}"))
    }

    /// A damaged one fails as `InvalidData`, and one of another version as `Unsupported`.
    pub fn read<T: DeserializeOwned>(&self, name: &str) -> io::Result<Option<Record<T>>> {
        let path = self.path(name);
        let damaged = |error| io::Error::new(ErrorKind::InvalidData, format!("it is damaged: {error}"));
        let read = || {
            let tree: serde_json::Value = match fs::read(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                bytes => serde_json::from_slice(&bytes?).map_err(damaged)?,
            };
            if let Some(version) = tree["version"].as_u64().filter(|&version| version != VERSION) {
                let message = format!("it has version {version}, and this penstock reads only {VERSION}");
                return Err(io::Error::new(ErrorKind::Unsupported, message));
            }
            serde_json::from_value(tree).map_err(damaged)
        };
        read().map_err(at(&path))
    }

    /// A reader sees the whole of it, or what was there before.
    pub fn write(
        &self,
        name: &str,
        owner: &impl Serialize,
        attachment: Option<&Attachment>,
    ) -> io::Result<()> {
        let (path, aside) = (self.path(name), self.0.join("new"));
        let write = || {
            let record = Record { version: VERSION, owner, attachment: attachment.cloned() };
            let mut file = File::create(&aside)?;
            file.write_all(&serde_json::to_vec_pretty(&record)?)?;
            file.sync_all()?;
            fs::rename(&aside, &path)
        };
        write().inspect_err(|_| _ = fs::remove_file(&aside)).map_err(at(&path))
    }

    /// It is no fault if there is none.
    pub fn remove(&self, name: &str) -> io::Result<()> {
        let path = self.path(name);
        match fs::remove_file(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            outcome => outcome.map_err(at(&path)),
        }
    }
}
