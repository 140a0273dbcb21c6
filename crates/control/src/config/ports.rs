//! `[ports.NAME]`, and what each port is used for.

use std::{collections::HashMap, ops::RangeInclusive};

use ipnet::IpNet;
use penstock_dataplane::{PortIndex, PortSettings, Settings};
use penstock_packet::{Mac, ipv4, ipv6};
use penstock_ports::{DeviceSpec, memif::Role};

use super::{Fault, Mistake, Value, Warnings, addresses, devices};

const MTU: RangeInclusive<u16> = ipv4::MIN_MTU as u16..=u16::MAX;
const DEFAULT_MTU: u16 = 1500;

pub struct Ports<'a> {
    ports: Vec<Port<'a>>,
    by_name: HashMap<&'a str, PortIndex>,
}

struct Port<'a> {
    settings: PortSettings,
    table: Value<'a>,
    device: Value<'a>,
    /// Where each of its addresses is written.
    addresses: Vec<Value<'a>>,
    /// The patch or bridge that has it, in words.
    owner: Option<String>,
}

impl<'a> Ports<'a> {
    pub fn read(root: Value<'a>) -> Result<Self, Mistake> {
        let tables: Vec<Value> = root.entries_of("ports")?.collect();
        if tables.is_empty() {
            return Err(root.mistake("there are no ports", "add [ports.NAME], and under it device = \"...\""));
        } else if let Some(extra) = tables.get(Settings::MOST_PORTS) {
            return Err(
                extra.mistake("there are too many ports", format!("keep to {}", Settings::MOST_PORTS))
            );
        }
        let by_name = tables.iter().enumerate().map(|(index, table)| (table.key, index)).collect();
        Ok(Self { ports: tables.into_iter().map(Port::read).collect::<Result<_, _>>()?, by_name })
    }

    fn find(&self, name: &str) -> Result<PortIndex, Fault> {
        let unknown = || Fault::unknown("port", name, self.ports.iter().map(|port| port.table.key));
        self.by_name.get(name).copied().ok_or_else(unknown)
    }

    /// Gives the port that `name` names to the patch or bridge `owner`, which takes all its frames.
    pub fn claim(&mut self, name: Value, kind: &str, owner: &str) -> Result<PortIndex, Mistake> {
        let index = self.find(name.text("lan")?).map_err(|fault| name.place(fault))?;
        let (port, owner) = (&mut self.ports[index], format!("{kind} `{owner}`"));
        if let Some(first) = &port.owner {
            let place =
                if *first == owner { format!("{owner} twice") } else { format!("both {first} and {owner}") };
            return Err(
                name.mistake(format!("port `{}` is in {place}", port.table.key), "name each port once")
            );
        } else if let Some(address) = port.addresses.first() {
            let message = format!("port `{}` has an address, but is in {owner}", port.table.key);
            let hint = format!(
                "only a routed port has addresses: remove them, or the port from line {}",
                name.line()
            );
            return Err(address.mistake(message, hint));
        }
        port.owner = Some(owner);
        Ok(index)
    }

    /// The port called `name`, which must be in no patch or bridge.
    pub fn routed(&self, name: &str) -> Result<PortIndex, Fault> {
        let index = self.find(name)?;
        let not_routed = |owner| {
            Fault::new(
                format!("port `{name}` is in {owner}, so it is not routed"),
                "use another port, or take it out",
            )
        };
        self.ports[index].owner.as_ref().map(not_routed).map_or(Ok(index), Err)
    }

    pub fn name(&self, index: PortIndex) -> &'a str {
        self.ports[index].table.key
    }

    pub fn carries_ipv6(&self, index: PortIndex) -> bool {
        carries_ipv6(&self.ports[index].settings)
    }

    /// For a route that would send IPv6 out of a port that cannot carry it.
    pub fn too_narrow_for_ipv6(&self, index: PortIndex) -> Fault {
        let PortSettings { name, mtu, .. } = &self.ports[index].settings;
        let hint = format!("give it an `mtu` of at least {}, or use another port", ipv6::MIN_MTU);
        Fault::new(format!("port `{name}` has an MTU of {mtu}, which is too small for IPv6"), hint)
    }

    pub fn devices(&self) -> impl Iterator<Item = (Value<'a>, &DeviceSpec)> {
        self.ports.iter().map(|port| (port.device, &port.settings.device))
    }

    /// Every address, with its port and where it is written.
    pub fn addresses(&self) -> impl Iterator<Item = (IpNet, PortIndex, Value<'a>)> {
        self.ports.iter().enumerate().flat_map(|(index, port)| {
            port.settings
                .addresses
                .iter()
                .zip(&port.addresses)
                .map(move |(&address, &value)| (address, index, value))
        })
    }

    /// For a file without routes, where such a port was most likely left out of a patch or bridge.
    pub fn warn_of_unused(&self, warnings: &mut Warnings) {
        for port in self.ports.iter().filter(|port| port.owner.is_none() && port.addresses.is_empty()) {
            let message = format!("nothing is forwarded to port `{}`", port.table.key);
            warnings.add(|| port.table.mistake(message, "put it in a patch or bridge, or give it addresses"));
        }
    }

    pub fn into_settings(self) -> Vec<PortSettings> {
        self.ports.into_iter().map(|port| port.settings).collect()
    }
}

impl<'a> Port<'a> {
    fn read(table: Value<'a>) -> Result<Self, Mistake> {
        table.allow_keys(&["device", "mac", "mtu", "addresses"])?;
        let device = table.require("device", "\"memif:/run/a.sock\", or another device")?;
        let addresses = table.list_of("addresses")?;
        let read_mac = |mac: Value| {
            addresses::station_mac(mac.text("02:00:00:00:00:01")?).map_err(|fault| mac.place(fault))
        };
        let read_address =
            |value: &Value| own_address(value.text("192.0.2.1/24")?).map_err(|fault| value.place(fault));
        let spec = devices::read(device)?;
        let (own_mac, own_mtu) = spec.own_mac_and_mtu();
        let mac = own_mac.unwrap_or_else(|| default_mac(table.key, &spec));
        let mtu = own_mtu.unwrap_or(DEFAULT_MTU).max(*MTU.start());
        let settings = PortSettings {
            name: table.key.into(),
            mac: table.get("mac").map_or(Ok(mac), read_mac)?,
            device: spec.relative_to(device.folder()),
            mtu: table.get("mtu").map_or(Ok(mtu), |mtu| mtu.number(MTU))?,
            addresses: addresses.iter().map(read_address).collect::<Result<_, _>>()?,
        };
        if !carries_ipv6(&settings) && settings.addresses.iter().any(|address| address.addr().is_ipv6()) {
            let message = format!("an MTU of {} is too small for IPv6", settings.mtu);
            let hint = format!("use at least {}, or remove the port's IPv6 addresses", ipv6::MIN_MTU);
            return Err(table.get("mtu").unwrap_or(table).mistake(message, hint));
        }
        Ok(Self { settings, table, device, addresses, owner: None })
    }
}

fn carries_ipv6(port: &PortSettings) -> bool {
    usize::from(port.mtu) >= ipv6::MIN_MTU
}

fn own_address(text: &str) -> Result<IpNet, Fault> {
    let own = addresses::prefix(text)?;
    let address = addresses::check_station(own.addr())?;
    if !text.contains('/') || own.prefix_len() == 0 {
        let hint = format!("give its length, as in {address}/{}", if address.is_ipv4() { 24 } else { 64 });
        return Err(Fault::new(format!("`{text}` has no subnet"), hint));
    }
    // A /31 has neither a network nor a broadcast address (RFC 3021).
    if address.is_ipv4() && own.prefix_len() < 31 && [own.network(), own.broadcast()].contains(&address) {
        let first = own.hosts().next().unwrap_or(address);
        let hint = format!("write the port's own address, such as {first}/{}", own.prefix_len());
        return Err(Fault::new(format!("{address} stands for all of {}", own.trunc()), hint));
    }
    Ok(own)
}

/// Locally administered, and the same in every release: `02` and then 40 bits of an FNV-1a hash. It
/// takes in what tells the ends of links apart, and not where the configuration file is.
fn default_mac(name: &str, written: &DeviceSpec) -> Mac {
    let identity = match written {
        DeviceSpec::Memif(end) => {
            let role = if end.role == Role::Server { "server" } else { "client" };
            format!("{name},{},{},{role}", end.socket, end.id)
        }
        DeviceSpec::Kernel(end) => format!("{name},{}", end.interface),
        DeviceSpec::Vhost(end) => format!("{name},{}", end.socket.display()),
        DeviceSpec::Pcap(_) => name.into(),
        DeviceSpec::Xdp(spec) => format!("{name},{}", spec.interface),
    };
    let hash = identity.bytes().fold(0xcbf2_9ce4_8422_2325, |hash: u64, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    });
    Mac::from_number(0x02 << 40 | hash & 0xff_ffff_ffff)
}
