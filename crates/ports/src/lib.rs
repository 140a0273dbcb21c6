//! The port contract and each kind of device.

mod device;
pub mod memif;
pub mod pcap;
mod port;
mod spec;

pub use device::{Device, open_all};
pub use port::{Port, PortError, Replay, Sent, Sleep};
pub use spec::{DeviceSpec, SpecError, check_together};
