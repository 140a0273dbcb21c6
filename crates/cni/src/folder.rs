//! The folder in which a pod finds its socket.
//!
//! The pod may be able to write there, so no link in it is ever followed.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io::{self, ErrorKind, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use penstock_control::pod::{
    MEMIF_SOCKET, NETWORK_FILE, NETWORK_FILE_VERSION, PORTS_FOLDER, VHOST_SOCKET, folders_beside,
    status::Network,
};
use serde_json::{Value, json};

use crate::{
    call::Container,
    config::{Config, Kind, Link},
    error::{Code, Error},
    node::{Node, Owner},
};

pub struct Folder {
    path: PathBuf,
    /// Where the pod sees it.
    mounted: PathBuf,
    /// If not, it is the plugin's to make and remove.
    is_a_device: bool,
}

/// The folder's name for a new attachment to one of `devices`, unless its pod has used them all.
pub fn choose(
    node: &Node,
    link: &Link,
    container: &Container,
    devices: Option<Vec<String>>,
) -> Result<Option<String>, Error> {
    let Some(mut ids) = devices else { return Ok(Some(container.port())) };
    let owners = node.owners()?;
    let holder = |id: &String| owners.iter().find(|owner| owner.folder.as_ref() == Some(id));
    if link.device_id.is_none() {
        ids.retain(|id| holder(id).is_none_or(|owner| owner.container.id != container.id));
    }
    match (ids.iter().find(|&id| holder(id).is_none()), ids.first().and_then(holder)) {
        (None, Some(Owner { container: Container { id, interface, .. }, .. })) => Err(Error::new(
            Code::TryAgain,
            format!("device {} is held by {interface} of container {id}, which has had no DEL", ids[0]),
        )),
        (free, _) => Ok(free.cloned()),
    }
}

fn socket_name(kind: Kind) -> &'static str {
    if kind == Kind::Memif { MEMIF_SOCKET } else { VHOST_SOCKET }
}

fn unless_absent(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

impl Folder {
    pub fn of(config: &Config, owner: &Owner) -> Option<Self> {
        let name = owner.folder.as_ref()?;
        let (path, is_a_device) =
            (folders_beside(&config.control).join(name), *name != owner.container.port());
        let mounted = if is_a_device { Path::new(PORTS_FOLDER).join(name) } else { path.clone() };
        Some(Self { path, mounted, is_a_device })
    }

    pub fn socket(&self, kind: Kind) -> PathBuf {
        self.path.join(socket_name(kind))
    }

    pub fn prepare(&self) -> Result<(), Error> {
        if self.is_a_device && !fs::symlink_metadata(&self.path).is_ok_and(|found| found.is_dir()) {
            let message = format!(
                "there is no folder {}, so the device plugin has not given it out",
                self.path.display()
            );
            return Err(Error::configuration(message));
        }
        let prepare = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.path)?;
            // Any user may connect to a socket, so it is this that keeps the node's own users out.
            fs::set_permissions(self.path.parent().unwrap_or(&self.path), Permissions::from_mode(0o700))?;
            fs::set_permissions(&self.path, Permissions::from_mode(0o755))
        };
        prepare().map_err(Error::failed_to(format!("make {}", self.path.display())))
    }

    /// As the Device Information Specification has it. The roles are the pod's.
    pub fn device_info(&self, kind: Kind) -> Value {
        let path = self.mounted.join(socket_name(kind)).display().to_string();
        match kind {
            Kind::Memif => {
                json!({"type": "memif", "version": "1.1.0", "memif": {"role": "slave", "path": path, "mode": "ethernet"}})
            }
            _ => {
                json!({"type": "vhost-user", "version": "1.1.0", "vhost-user": {"mode": "client", "path": path}})
            }
        }
    }

    /// Tells the pod what it is attached to.
    pub fn describe(&self, network: &Network) -> Result<(), Error> {
        let mut tree = json!(network);
        tree["version"] = NETWORK_FILE_VERSION.into();
        write_anew(&self.path.join(NETWORK_FILE), &tree)
    }

    /// A device's folder stays, since its container may be mounting it still.
    pub fn clear(&self) -> Result<(), Error> {
        let remove = |name| match fs::remove_file(self.path.join(name)) {
            // What a pod has put there goes when the device is next given out.
            Err(error) if matches!(error.kind(), ErrorKind::IsADirectory | ErrorKind::NotADirectory) => {
                Ok(())
            }
            outcome => unless_absent(outcome),
        };
        let cleared = match self.is_a_device {
            true => [MEMIF_SOCKET, VHOST_SOCKET, NETWORK_FILE].into_iter().try_for_each(remove),
            false => unless_absent(fs::remove_dir_all(&self.path)),
        };
        cleared.map_err(Error::failed_to(format!("clear {}", self.path.display())))
    }
}

/// Makes a file that all can read, in place of whatever is at `path`.
pub fn write_anew(path: &Path, tree: &Value) -> Result<(), Error> {
    let write = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        unless_absent(fs::remove_file(path))?;
        let mut file = File::create_new(path)?;
        file.set_permissions(Permissions::from_mode(0o644))?;
        file.write_all(format!("{tree:#}\n").as_bytes())
    };
    write().map_err(Error::failed_to(format!("write {}", path.display())))
}
