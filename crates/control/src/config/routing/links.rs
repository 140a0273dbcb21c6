//! Which port an address is behind.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    net::IpAddr,
};

use ipnet::IpNet;
use penstock_dataplane::PortIndex;

use crate::config::{Fault, Mistake, Ports, addresses::is_link_local};

/// What is known to be on each routed port's link.
pub struct Links<'a> {
    pub ports: &'a Ports<'a>,
    subnets: HashMap<IpNet, PortIndex>,
    subnet_lengths: BTreeSet<u8>,
    own: HashSet<(IpAddr, Option<PortIndex>)>,
    neighbors: BTreeSet<(IpAddr, PortIndex)>,
}

/// A link-local address belongs to its link, and any other to the whole router.
fn scoped(address: IpAddr, port: PortIndex) -> (IpAddr, Option<PortIndex>) {
    (address, is_link_local(address).then_some(port))
}

impl<'a> Links<'a> {
    /// Checks that no address is given twice, and that no subnet is on two links.
    pub fn new(ports: &'a Ports<'a>) -> Result<Self, Mistake> {
        let (mut subnets, mut own) = (HashMap::new(), HashSet::new());
        for (address, port, value) in ports.addresses() {
            if !own.insert(scoped(address.addr(), port)) {
                let message = format!("the address {} is given twice", address.addr());
                return Err(value.mistake(message, "give each address once, to one port"));
            }
            if !is_link_local(address.addr())
                && let Some(other) = subnets.insert(address.trunc(), port).filter(|&other| other != port)
            {
                let message =
                    format!("the subnet {} is on port `{}` too", address.trunc(), ports.name(other));
                return Err(value.mistake(message, "give each port its own subnet, or bridge them"));
            }
        }
        let subnet_lengths = subnets.keys().map(IpNet::prefix_len).collect();
        Ok(Self { ports, subnets, subnet_lengths, own, neighbors: BTreeSet::new() })
    }

    pub fn add_neighbor(&mut self, address: IpAddr, port: PortIndex) {
        self.neighbors.insert((address, port));
    }

    pub fn has_neighbor(&self, address: IpAddr, port: PortIndex) -> bool {
        self.neighbors.contains(&(address, port))
    }

    /// The port that has exactly this subnet.
    pub fn port_of_subnet(&self, subnet: IpNet) -> Option<PortIndex> {
        self.subnets.get(&subnet).copied()
    }

    /// The ports with a subnet that holds `address`, longest match first.
    fn ports_holding(&self, address: IpAddr) -> impl Iterator<Item = PortIndex> {
        let lengths = self.subnet_lengths.iter().rev();
        lengths.filter_map(move |&length| self.port_of_subnet(IpNet::new(address, length).ok()?.trunc()))
    }

    /// Whether the configuration shows `address` to be on the link of `port`.
    pub fn is_on_link(&self, address: IpAddr, port: PortIndex) -> bool {
        is_link_local(address)
            || self.has_neighbor(address, port)
            || self.ports_holding(address).any(|found| found == port)
    }

    /// The port of another station: the one that `dev` names, or whose subnet holds `address`, or
    /// that has it as a neighbour.
    pub fn port_of_station(&self, address: IpAddr, dev: Option<&str>) -> Result<PortIndex, Fault> {
        let port = match dev {
            Some(name) => self.ports.routed(name)?,
            None => self.ports_holding(address).next().map_or_else(|| self.port_of_neighbor(address), Ok)?,
        };
        if self.own.contains(&scoped(address, port)) {
            let message = format!("{address} is this router's own address");
            return Err(Fault::new(message, "use the address of the station at the other end"));
        }
        Ok(port)
    }

    fn port_of_neighbor(&self, address: IpAddr) -> Result<PortIndex, Fault> {
        let mut ports = self.neighbors.range((address, 0)..=(address, PortIndex::MAX));
        match (ports.next(), ports.next()) {
            (Some(&(_, port)), None) => Ok(port),
            (None, _) if !is_link_local(address) => {
                let hint = "give a port an address in its subnet, or list it in `neighbors` with `dev PORT`";
                Err(Fault::new(format!("{address} is in no port's subnet"), hint))
            }
            _ => Err(Fault::new(format!("{address} could be on more than one link"), "add `dev PORT`")),
        }
    }
}
