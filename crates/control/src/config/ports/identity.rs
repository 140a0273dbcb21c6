//! A port's own addresses.

use ipnet::IpNet;
use penstock_packet::Mac;
use penstock_ports::{DeviceSpec, memif::Role};

use crate::config::{Fault, Mistake, Value, addresses, devices};

pub fn own_address(text: &str) -> Result<IpNet, Fault> {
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

/// Those that the network of the port `table` gave it, for which `word` stands.
pub fn granted_addresses(table: Value, word: Value) -> Result<Vec<IpNet>, Mistake> {
    let granted = table.get("device").map(devices::read).transpose()?.map(|device| device.addresses);
    let Some(granted) = granted.filter(|granted| !granted.is_empty()) else {
        let hint = "use a device such as \"network:fast\" whose network has IPAM, or write the address";
        return Err(word.mistake(format!("port `{}` was granted no address", table.key), hint));
    };
    granted.iter().map(|own| own_address(&own.to_string()).map_err(|fault| word.place(fault))).collect()
}

/// Locally administered, and the same in every release: `02` and then 40 bits of an FNV-1a hash. It
/// takes in what tells the ends of links apart, and not where the configuration file is.
pub fn default_mac(name: &str, written: &DeviceSpec) -> Mac {
    let identity = match written {
        DeviceSpec::Memif(end) => {
            let role = if end.role == Role::Server { "server" } else { "client" };
            format!("{name},{},{},{role}", end.socket, end.id)
        }
        DeviceSpec::Kernel(end) => format!("{name},{}", end.interface),
        DeviceSpec::Vhost(end) => format!("{name},{}", end.socket.display()),
        DeviceSpec::Pcap(_) => name.into(),
        DeviceSpec::Shared(spec) => format!("{name},{}", spec.name),
        DeviceSpec::Xdp(spec) => format!("{name},{}", spec.interface),
        DeviceSpec::Dpdk(spec) => format!("{name},{}", spec.device),
    };
    mac_from(&identity)
}

pub fn mac_from(identity: &str) -> Mac {
    let hash = identity.bytes().fold(0xcbf2_9ce4_8422_2325, |hash: u64, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    });
    Mac::from_number(0x02 << 40 | hash & 0xff_ffff_ffff)
}
