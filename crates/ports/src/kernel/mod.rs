//! Linux's own interfaces: an existing one through AF_PACKET, or the far end of a TAP.
//!
//! Both pass a virtio-net header with each frame, so offloads go through in both directions.

#![allow(unsafe_code)]

mod frames;
mod interface;
mod packet;
mod queue;
mod spec;
mod tap;
mod watch;

pub use interface::Interface;
pub(crate) use interface::numa_node;
pub(crate) use packet::make_promiscuous;
use penstock_runtime::DropReason;
pub(crate) use spec::check_together;
pub use spec::{Kind, Spec};

use crate::{Device, PortError};

/// Linux had no room for it, as it was not read in time.
pub const OVERRUN: DropReason = DropReason("kernel-overrun");
/// Linux or the interface's driver would not send it.
pub(crate) const REFUSED: DropReason = DropReason("kernel-refused");

pub(crate) fn open(name: &str, spec: &Spec) -> Result<Device, PortError> {
    let opened = match spec.kind {
        Kind::Packet => watch::start::<packet::Sockets>(name, spec),
        Kind::Tap => watch::start::<tap::Tap>(name, spec),
    };
    let of_kind = |error: std::io::Error| match error.kind() {
        std::io::ErrorKind::InvalidInput => PortError::BadInput(error.to_string()),
        _ => PortError::Failed(error.to_string()),
    };
    opened.map_err(|error| of_kind(error).of_port(name))
}
