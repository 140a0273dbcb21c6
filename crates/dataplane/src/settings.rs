use std::{collections::HashMap, path::PathBuf};

use ipnet::IpNet;
use penstock_host::CpuList;
use penstock_packet::Mac;
use penstock_ports::DeviceSpec;

use crate::{
    AclSettings, Attached, BridgeSettings, EspSettings, FilterSettings, Model, NatSettings, PolicerSettings,
    SteeringSettings, TunnelSettings, VlanSettings, VrfSettings, plugin::PluginSettings,
};

/// A position in [`Settings::ports`]. From one [`Settings`] to the next, a port is known by name.
pub type PortIndex = usize;

/// A whole data plane as a value. Whoever makes one has checked it: indexes are in range, limits
/// hold, the CPUs are usable, and each port is in one patch, bridge or VRF, or is one port's `punt`.
#[derive(Clone, Debug, Default, PartialEq)]
#[allow(missing_docs)]
pub struct Settings {
    /// A worker for each CPU; by default one, on the best CPU that the process may use.
    pub workers: Option<CpuList>,
    pub idle: Idle,
    pub model: Model,
    /// Buffers beyond what the ports need at the start, for those that are added later.
    pub spare_buffers: usize,
    /// For what must outlast the process; by default a folder of the user's.
    pub state_dir: Option<PathBuf>,
    /// Tunnels come last. Devices best come first: each then gets all its VLANs' packets in one batch.
    pub ports: Vec<PortSettings>,
    pub patches: Vec<PatchSettings>,
    pub bridges: Vec<BridgeSettings>,
    /// The first is the default one.
    pub vrfs: Vec<VrfSettings>,
    pub acls: Vec<AclSettings>,
    pub policers: Vec<PolicerSettings>,
    pub nat44: Option<NatSettings>,
    pub plugins: Vec<PluginSettings>,
    /// Set by [`with_attachments`](Self::with_attachments).
    pub attached: Option<Attached>,
}

impl Settings {
    /// The most ports other than tunnels.
    pub const MOST_PORTS: usize = 4096;
    /// `spare_buffers` where none is given.
    pub const DEFAULT_SPARE_BUFFERS: usize = 8192;

    /// The ports that are devices.
    pub fn devices(&self) -> impl Iterator<Item = (PortIndex, &DeviceSpec)> {
        self.ports.iter().enumerate().filter_map(|(index, port)| Some((index, port.device()?)))
    }

    /// The ports that are tunnels.
    pub fn tunnels(&self) -> impl Iterator<Item = (PortIndex, &TunnelSettings)> {
        self.ports.iter().enumerate().filter_map(|(index, port)| Some((index, port.tunnel()?)))
    }

    /// Those of them that are ESP.
    pub fn esp_tunnels(&self) -> impl Iterator<Item = (PortIndex, &TunnelSettings, &EspSettings)> {
        self.tunnels().filter_map(|(port, tunnel)| Some((port, tunnel, tunnel.esp()?)))
    }

    /// The position of the VRF that routes `port`.
    pub fn vrf_of(&self, port: PortIndex) -> Option<usize> {
        self.vrfs.iter().position(|vrf| vrf.ports.binary_search(&port).is_ok())
    }

    /// What the copy of `stage` that the VRF at this position has is called.
    pub(crate) fn stage_name(&self, stage: &str, vrf: usize) -> String {
        if vrf == 0 { stage.into() } else { format!("{stage} {}", self.vrfs[vrf].name) }
    }

    /// Whether every device is made of files, so that a run goes by their clock and ends with them.
    pub fn has_only_files(&self) -> bool {
        // With no device at all, it waits for attachments.
        self.devices().next().is_some() && self.devices().all(|(_, device)| device.is_file())
    }

    pub(crate) fn has_offloads(&self) -> bool {
        self.devices().any(|(_, device)| device.gives_offloads())
    }

    /// For each port, the one of its name in `other`.
    pub(crate) fn namesakes_in(&self, other: &Self) -> Vec<Option<PortIndex>> {
        let by_name: HashMap<_, _> = other.ports.iter().map(|port| &port.name).zip(0..).collect();
        self.ports.iter().map(|port| by_name.get(&port.name).copied()).collect()
    }

    /// Whether `port` has a link, given which devices have one.
    pub(crate) fn is_up(&self, port: PortIndex, has_link: &impl Fn(PortIndex) -> bool) -> bool {
        match self.ports[port].kind {
            PortKind::Device(_) => has_link(port),
            PortKind::Tunnel(_) => true,
            PortKind::Vlan(vlan) => self.is_up(vlan.parent, has_link),
            PortKind::Bridge(bridge) => {
                self.bridges[bridge].ports.iter().any(|&port| self.is_up(port, has_link))
            }
        }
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

/// A way in and out, with its name and addresses.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct PortSettings {
    pub name: String,
    pub kind: PortKind,
    pub mac: Mac,
    /// The longest packet that a bridge or the router sends here, without its Ethernet header.
    pub mtu: u16,
    /// Its own addresses, each with the length of the subnet that is on its link.
    pub addresses: Vec<IpNet>,
    /// A device that gets what this routed port receives for the host itself. What that device
    /// receives leaves by this port, unread.
    pub punt: Option<PortIndex>,
    /// The default, unless it is a device.
    pub steering: SteeringSettings,
    pub filters: FilterSettings,
}

impl PortSettings {
    /// Its device, unless it is a virtual port.
    pub fn device(&self) -> Option<&DeviceSpec> {
        if let PortKind::Device(device) = &self.kind { Some(device) } else { None }
    }

    /// Its tunnel, if it is one.
    pub fn tunnel(&self) -> Option<&TunnelSettings> {
        if let PortKind::Tunnel(tunnel) = &self.kind { Some(tunnel) } else { None }
    }

    /// Whether it carries whole frames. If not, it is always routed and has no neighbours.
    pub fn carries_ethernet(&self) -> bool {
        self.tunnel().is_none_or(TunnelSettings::carries_ethernet)
    }
}

/// What is behind a port.
#[derive(Clone, Debug, PartialEq)]
pub enum PortKind {
    /// A device of its own.
    Device(DeviceSpec),
    /// Another port's frames that have one tag.
    Vlan(VlanSettings),
    /// The router's place on the bridge at this position in [`Settings::bridges`], which has no other.
    Bridge(usize),
    /// Packets inside others, to and from one far end.
    Tunnel(Box<TunnelSettings>),
}

/// Two ports, each of which sends all that the other receives. A port patched to itself reflects.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct PatchSettings {
    pub name: String,
    pub ports: [PortIndex; 2],
}
