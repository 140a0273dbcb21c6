//! Devices that are named by their network, as in `network:fast`, among those that a pod was granted.

mod grants;
pub mod status;

use std::{
    path::{Path, PathBuf},
    str::FromStr,
};

use grants::{Grant, Grants, Means};
use ipnet::IpNet;
use penstock_packet::Mac;
use penstock_ports::{DeviceSpec, SpecError, suggest};

/// How such a device string begins.
pub const PREFIX: &str = "network:";
/// The device plugin's resource. The kubelet refuses any name under `kubernetes.io`, as the labels' is.
pub const PORT_RESOURCE: &str = "penstock/port";
/// The variable that gives a container the ids of its ports, joined by commas.
pub const PORT_IDS: &str = "PENSTOCK_PORT_IDS";
/// The control socket of a node's data plane.
pub const NODE_CONTROL: &str = "/run/penstock/control.sock";
/// Where a container has the folder of each of its ports.
pub const PORTS_FOLDER: &str = "/run/penstock/ports";
/// In a port's folder, its [`status::Network`] with a `version`.
pub const NETWORK_FILE: &str = "network.json";
/// That file's version.
pub const NETWORK_FILE_VERSION: u64 = 1;
/// In a port's folder.
pub const MEMIF_SOCKET: &str = "memif.sock";
/// In a port's folder.
pub const VHOST_SOCKET: &str = "vhost.sock";

/// Any device, with what its network says of it if it was named by that.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Device {
    pub spec: DeviceSpec,
    pub mac: Option<Mac>,
    pub mtu: Option<u16>,
    pub addresses: Vec<IpNet>,
}

/// Where the node has the folder of each port of the data plane that listens on `control_socket`.
pub fn folders_beside(control_socket: &Path) -> PathBuf {
    control_socket.with_file_name("pods")
}

/// Whether `id` can name a port's folder.
pub fn is_device_id(id: &str) -> bool {
    let is_plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    is_plain && id.len() <= 63 && id.starts_with(|first: char| first.is_ascii_alphanumeric())
}

fn fault(message: impl Into<String>, hint: impl Into<String>) -> SpecError {
    SpecError { message: message.into(), hint: hint.into() }
}

impl FromStr for Device {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        let Some(rest) = text.trim().strip_prefix(PREFIX) else {
            return Ok(Self { spec: text.parse()?, mac: None, mtu: None, addresses: Vec::new() });
        };
        let (Grant { means, network, .. }, mut options) = find(rest)?;
        let kind = take(&mut options, "kind");
        let device = match (&means, kind) {
            (Means::Memif(socket), None | Some("memif")) => format!("memif:{socket}"),
            (Means::Vhost, _) => {
                let message = "that network is vhost-user, of which penstock is only the back end";
                return Err(fault(message, "attach this pod by memif"));
            }
            (Means::Function { address, interface: None }, None)
            | (Means::Function { address, .. }, Some("dpdk")) => {
                format!("dpdk:{address}")
            }
            (
                Means::Function { interface: Some(interface), .. } | Means::Interface(interface),
                None | Some("packet" | "xdp"),
            ) => format!("{}:{interface}", kind.unwrap_or("packet")),
            (_, kind) => {
                let message =
                    format!("that network's device cannot be used as `{}`", kind.unwrap_or_default());
                return Err(fault(
                    message,
                    "use dpdk for a PCI function, and packet or xdp for an interface",
                ));
            }
        };
        let spec: DeviceSpec = [&[&*device], &options[..]].concat().join(",").parse()?;
        if matches!(&spec, DeviceSpec::Memif(memif) if memif.zero_copy) {
            return Err(fault("a pod's port is never zero-copy", "remove `zero_copy`"));
        }
        let address =
            |text: &String| text.parse().ok().or(text.parse::<std::net::IpAddr>().ok().map(IpNet::from));
        Ok(Self {
            spec,
            mac: network.mac.and_then(|mac| mac.trim().parse().ok()).filter(|mac: &Mac| mac.is_station()),
            mtu: network.mtu.and_then(|mtu| mtu.try_into().ok()).filter(|&mtu| mtu > 0),
            addresses: network.ips.iter().filter_map(address).collect(),
        })
    }
}

/// Reads a device string for a command line, which may name a network.
pub fn device(text: &str) -> Result<DeviceSpec, SpecError> {
    text.parse::<Device>().map(|device| device.spec)
}

/// The PCI address or interface behind `network:NAME`, if it has one. Any other text is one itself.
pub fn nic(text: &str) -> Result<Option<String>, SpecError> {
    let Some(rest) = text.strip_prefix(PREFIX) else { return Ok(Some(text.into())) };
    Ok(match find(rest)?.0.means {
        Means::Function { address: nic, .. } | Means::Interface(nic) => Some(nic),
        Means::Memif(_) | Means::Vhost => None,
    })
}

/// Removes the first option with this key, and gives its value.
fn take<'a>(options: &mut Vec<&'a str>, key: &str) -> Option<&'a str> {
    let at = options.iter().position(|option| option.split('=').next().map(str::trim) == Some(key))?;
    Some(options.remove(at).split_once('=').unwrap_or_default().1.trim())
}

/// What `NAME[,OPTION...]` names, and the options that played no part in that.
fn find(text: &str) -> Result<(Grant, Vec<&str>), SpecError> {
    let mut options: Vec<_> = text.split(',').map(str::trim).collect();
    let name = options.remove(0);
    let index = take(&mut options, "index").map(|index| {
        index
            .parse::<usize>()
            .map_err(|_| fault(format!("`index` cannot be `{index}`"), "use a number from 0"))
    });
    let (index, grants) = (index.transpose()?, Grants::with(name)?);
    let mut found: Vec<_> = grants.all.iter().filter(|grant| grant.is_called(name)).cloned().collect();
    let (shown, count) = (name.escape_debug(), found.len());
    match index {
        _ if count == 0 => {
            let names: Vec<_> =
                grants.all.iter().flat_map(|grant| &grant.names).map(String::as_str).collect();
            let hint = match grants.withheld(name) {
                Some(why) => why.into(),
                None if names.is_empty() && std::env::var_os(PORT_IDS).is_some_and(|it| !it.is_empty()) => {
                    format!(
                        "it has {PORT_IDS}, but nothing is attached in their folders; put the CNI plugin in \
                         the node's list, or ask Multus for one of its networks"
                    )
                }
                None if names.is_empty() => {
                    format!("nothing is named by {PORT_IDS}, PCIDEVICE_* or the file in {}", status::VARIABLE)
                }
                None => suggest(name, &names),
            };
            Err(fault(format!("this container was granted no network `{shown}`"), hint))
        }
        None if count > 1 => Err(fault(
            format!("this container has {count} devices on `{shown}`"),
            "name one by its interface, or add index=0",
        )),
        Some(index) if index >= count => {
            Err(fault(format!("`index` cannot be {index}, as `{shown}` has {count} here"), "count from 0"))
        }
        _ => Ok((found.swap_remove(index.unwrap_or(0)), options)),
    }
}
