use ipnet::IpNet;
use penstock_host::CpuList;
use penstock_packet::Mac;
use penstock_ports::DeviceSpec;

use crate::{BridgeSettings, RoutingSettings};

/// A position in [`Settings::ports`].
pub type PortIndex = usize;

/// A whole data plane as a value. Whoever makes one has checked it: indexes are in range, limits
/// hold, the CPUs are usable, and no port is in two patches or bridges. A port that is in none is
/// routed.
#[derive(Clone, Debug, Default, PartialEq)]
#[allow(missing_docs)]
pub struct Settings {
    /// A worker for each CPU; by default one, on the best CPU that the process may use.
    pub workers: Option<CpuList>,
    pub idle: Idle,
    pub ports: Vec<PortSettings>,
    pub patches: Vec<PatchSettings>,
    pub bridges: Vec<BridgeSettings>,
    pub routing: RoutingSettings,
}

impl Settings {
    /// The most ports.
    pub const MOST_PORTS: usize = 4096;

    pub(crate) fn has_offloads(&self) -> bool {
        self.ports.iter().any(|port| port.device.gives_offloads())
    }
}

/// What a worker does when no packet comes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Idle {
    /// Waits on its ports' descriptors.
    #[default]
    Sleep,
    /// Keeps polling.
    Spin,
}

/// A device with its name and addresses.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct PortSettings {
    pub name: String,
    pub device: DeviceSpec,
    pub mac: Mac,
    /// The longest packet that a bridge or the router sends here, without its Ethernet header.
    pub mtu: u16,
    /// Its own addresses, each with the length of the subnet that is on its link.
    pub addresses: Vec<IpNet>,
}

/// Two ports, each of which sends all that the other receives. A port patched to itself reflects.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct PatchSettings {
    pub name: String,
    pub ports: [PortIndex; 2],
}
