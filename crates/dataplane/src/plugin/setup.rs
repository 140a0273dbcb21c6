use std::{
    error::Error,
    hash::{BuildHasher, RandomState},
    net::IpAddr,
    path::Path,
    sync::LazyLock,
};

use penstock_ports::suggest;

use crate::PortSettings;

/// Stands for a port's name, and is quicker to compare and to look up. It holds across every change of
/// configuration. A frame that is sent by a port which has gone is dropped as `no-such-port`.
// It has no order, which would differ from run to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PortId(pub(crate) u64);

impl PortId {
    /// A keyed hash, so that no list of names has to grow as attachments come and go.
    pub(crate) fn of(port: &PortSettings) -> Self {
        static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(KEY.hash_one(&port.name))
    }
}

/// A port, as the configuration has it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct PortInfo {
    pub id: PortId,
    pub name: String,
    pub mac: [u8; 6],
    /// The longest packet that it sends, without the Ethernet header.
    pub mtu: u16,
    /// Each with its subnet's length.
    pub addresses: Vec<(IpAddr, u8)>,
}

/// The rest of the configuration, as far as a plugin's section may refer to it.
pub struct Setup<'a> {
    pub(super) ports: &'a [PortSettings],
    pub(super) folder: &'a Path,
}

impl Setup<'_> {
    /// The port called `name`, which must carry Ethernet frames.
    pub fn port(&self, name: &str) -> Result<PortId, Box<dyn Error>> {
        match self.ports.iter().find(|port| port.name == name) {
            Some(port) if port.carries_ethernet() => Ok(PortId::of(port)),
            Some(_) => {
                Err(format!("tunnel `{name}` carries IP packets, so no frame can be sent by it").into())
            }
            None => {
                let known = Vec::from_iter(self.ports.iter().map(|port| port.name.as_str()));
                Err(format!("unknown port `{name}`; {}", suggest(name, &known)).into())
            }
        }
    }

    /// Every port of the file, VLANs and tunnels too. Attachments come and go later, and are not among them.
    pub fn ports(&self) -> impl Iterator<Item = PortInfo> {
        self.ports.iter().map(|port| PortInfo {
            id: PortId::of(port),
            name: port.name.clone(),
            mac: port.mac.0,
            mtu: port.mtu,
            addresses: port.addresses.iter().map(|own| (own.addr(), own.prefix_len())).collect(),
        })
    }

    /// The configuration file's folder, which its relative paths start from.
    pub fn folder(&self) -> &Path {
        self.folder
    }
}
