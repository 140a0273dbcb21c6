//! Ports that others attach to a running data plane, as the CNI plugin does for pods.

mod document;
mod owner;
pub mod records;

use std::{
    fs::{self, File, Permissions},
    io,
    os::{
        fd::AsRawFd,
        unix::fs::{FileTypeExt, PermissionsExt},
    },
    path::Path,
};

pub use document::Attachment;
pub use owner::{AttachmentOwner, OwnedAttachment};
use penstock_dataplane::{self as dataplane, Control, Handle};
use penstock_ports::{DeviceSpec, memif::Socket};
use records::Records;
use rustix::fs::{Mode, OFlags};

use crate::api::Refusal;

/// Adds all of `new`, or none. One that is there already changes nothing.
pub(crate) fn attach(control: &mut Control, new: &[Attachment], is_dry_run: bool) -> Result<(), Refusal> {
    let new = new.iter().map(Attachment::check).collect::<Result<Vec<_>, _>>()?;
    let mut list = control.settings().attachments().to_vec();
    let before = list.len();
    let new: Vec<_> = new.into_iter().filter(|it| !list.contains(it)).collect();
    list.extend(new.iter().cloned());
    if list.len() == before {
        return Ok(());
    }
    let settings = control.settings().with_attachments(list).map_err(Refusal::work)?;
    if is_dry_run {
        return Ok(control.check(&settings)?);
    }
    control.apply(settings)?;
    for dataplane::Attachment { name, device, .. } in &new {
        tracing::info!("attached {name} on {device}");
        if let Err(error) = socket_of(device).map_or(Ok(()), open_to_all) {
            tracing::warn!("only this user can connect to attachment {name}: {error}");
        }
    }
    Ok(())
}

/// It is no fault if there is none of that name.
pub(crate) fn detach(control: &mut Control, name: &str) -> Result<(), Refusal> {
    let mut list = control.settings().attachments().to_vec();
    if list.extract_if(.., |it| it.name == name).count() > 0 {
        let settings = control.settings().with_attachments(list).map_err(Refusal::work)?;
        control.apply(settings)?;
        tracing::info!("detached {name}");
    }
    Ok(())
}

/// Attaches what is recorded and not attached, and gives a warning for each that fails. The control
/// socket must be listening already, so that a deletion after this has read is not missed.
pub fn restore(handle: &Handle, records: &Records) -> Vec<String> {
    // Held from before the reading, so that such a deletion also waits for this.
    let (mut control, mut warnings, mut wanted) = (handle.control(), Vec::new(), Vec::new());
    let names = records.names().unwrap_or_else(|error| {
        warnings.push(format!("cannot attach pods again: {error}"));
        Vec::new()
    });
    for name in names {
        match records.read::<serde::de::IgnoredAny>(&name) {
            Ok(record) => wanted.extend(record.and_then(|record| record.attachment)),
            Err(error) => warnings.push(format!("cannot attach {name} again: {error}")),
        }
    }
    // One at a time, the tables are built for each.
    if attach(&mut control, &wanted, false).is_err() {
        for one in wanted.chunks(1) {
            if let Err(refusal) = attach(&mut control, one, false) {
                warnings.push(format!("cannot attach {} again: {refusal}", one[0].name.escape_debug()));
            }
        }
    }
    warnings
}

/// Tries those that did not fit once more, for a new configuration.
pub fn retry(handle: &Handle, records: Option<&Records>) {
    for warning in records.into_iter().flat_map(|records| restore(handle, records)) {
        tracing::warn!("{warning}");
    }
}

fn socket_of(device: &DeviceSpec) -> Option<&Path> {
    match device {
        DeviceSpec::Memif(spec) => match &spec.socket {
            Socket::Path(path) => Some(path),
            Socket::Abstract(_) => None,
        },
        DeviceSpec::Vhost(spec) => Some(&spec.socket),
        _ => None,
    }
}

/// A pod may run as any user, so it is the folder that keeps others out. Should the pod be able to
/// write there, a link that it puts in the socket's place is not followed.
fn open_to_all(socket: &Path) -> io::Result<()> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(socket, flags, Mode::empty())?);
    if !file.metadata()?.file_type().is_socket() {
        return Err(io::Error::other("its socket has been replaced"));
    }
    fs::set_permissions(format!("/proc/self/fd/{}", file.as_raw_fd()), Permissions::from_mode(0o666))
}
