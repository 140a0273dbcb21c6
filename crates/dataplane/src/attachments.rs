//! Ports that are joined to a bridge or VRF while it runs, as pods are, and that no file states.
//!
//! The settings in force are the stated ones with these added, so features know nothing of them.

use std::{collections::HashSet, net::IpAddr, sync::Arc};

use ipnet::IpNet;
use penstock_packet::Mac;
use penstock_ports::{DeviceSpec, suggest};

use crate::{Behavior, BridgeSettings, Neighbor, PortIndex, PortKind, PortSettings, Settings, Target};

/// One such port.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Attachment {
    pub name: String,
    pub device: DeviceSpec,
    pub mtu: u16,
    pub network: Network,
}

/// What an attachment is joined to.
#[derive(Clone, Debug, PartialEq)]
pub enum Network {
    /// The bridge with this name.
    Bridge(String),
    /// A router, by a link that has one station.
    Vrf {
        /// The VRF's.
        name: String,
        /// The station's, unless it is to be asked.
        mac: Option<Mac>,
        /// The station's, each of which gets a route.
        addresses: Vec<IpAddr>,
        /// The router's own on this link. Other links may have the same.
        gateways: Vec<IpAddr>,
    },
}

/// What settings with attachments were made of.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Attached {
    pub stated: Arc<Settings>,
    /// They are the last ports before the tunnels, in this order.
    pub list: Vec<Attachment>,
}

impl Attachment {
    /// The router's on every attachment's link, so that a sender with no ARP can know it.
    pub const ROUTER_MAC: Mac = Mac([2, 0x70, 0x6b, 0, 0, 1]);
}

impl Settings {
    /// These settings without their attachments.
    pub fn stated(self: &Arc<Self>) -> &Arc<Self> {
        self.attached.as_ref().map_or(self, |attached| &attached.stated)
    }

    /// Those that they have.
    pub fn attachments(&self) -> &[Attachment] {
        self.attached.as_ref().map_or(&[], |attached| &attached.list)
    }

    /// The stated settings, with `list` in place of any attachments. An error says which does not fit.
    pub fn with_attachments(self: &Arc<Self>, list: Vec<Attachment>) -> Result<Self, String> {
        let (mut all, first) = (Self::clone(self.stated()), self.stated().first_tunnel());
        if first + list.len() > Self::MOST_PORTS {
            return Err(format!("there would be more than {} ports", Self::MOST_PORTS));
        }
        let tunnels = all.ports.split_off(first);
        all.ports.extend(list.iter().map(port_of));
        all.ports.extend(tunnels);
        all.renumber(|port| if port < first { port } else { port + list.len() });

        let (mut names, mut stations) = (HashSet::new(), HashSet::new());
        if let Some(twin) = all.ports.iter().find(|port| !names.insert(&port.name)) {
            return Err(format!("an attachment and another port are both called `{}`", twin.name));
        }
        for (attachment, port) in list.iter().zip(first..) {
            all.join(port, attachment, &mut stations)
                .map_err(|why| format!("attachment {}: {why}", attachment.name))?;
        }
        all.attached = Some(Attached { stated: Arc::clone(self.stated()), list });
        Ok(all)
    }

    /// The address of each station that is attached to the VRF at this position, with its port.
    pub(crate) fn attached_hosts(&self, vrf: usize) -> Vec<(IpAddr, PortIndex)> {
        let (list, mut hosts) = (self.attachments(), Vec::new());
        for (attachment, port) in list.iter().zip(self.first_tunnel() - list.len()..) {
            if let Network::Vrf { name, addresses, .. } = &attachment.network
                && *name == self.vrfs[vrf].name
            {
                hosts.extend(addresses.iter().map(|&address| (address, port)));
            }
        }
        hosts
    }

    fn first_tunnel(&self) -> PortIndex {
        self.ports.len() - self.tunnels().count()
    }

    /// `stations` has the addresses of those that have joined so far, by VRF.
    fn join(
        &mut self,
        port: PortIndex,
        attachment: &Attachment,
        stations: &mut HashSet<(usize, IpAddr)>,
    ) -> Result<(), String> {
        if let Some((other, _)) = self.devices().find(|&(at, it)| at != port && *it == attachment.device) {
            return Err(format!("port `{}` has its device", self.ports[other].name));
        }
        match &attachment.network {
            Network::Bridge(name) => {
                let index = find("bridge", name, self.bridges.iter().map(|bridge| &*bridge.name))?;
                let is_routed = self.ports.iter().any(|port| port.kind == PortKind::Bridge(index));
                let members = &mut self.bridges[index].ports;
                if members.len() + usize::from(is_routed) >= BridgeSettings::MOST_PORTS {
                    return Err(format!("bridge `{name}` is full"));
                }
                members.push(port);
            }
            Network::Vrf { name, mac, addresses, gateways } => {
                let index = find("VRF", name, self.vrfs.iter().map(|vrf| &*vrf.name))?;
                let vrf = &mut self.vrfs[index];
                vrf.ports.insert(vrf.ports.partition_point(|&other| other < port), port);
                let own: Vec<_> = vrf.ports.iter().flat_map(|&port| &self.ports[port].addresses).collect();
                let is_own = |address| own.iter().any(|own| own.addr() == address);
                if let Some(taken) = addresses.iter().find(|&&it| is_own(it) || !stations.insert((index, it)))
                {
                    return Err(format!("{taken} is in use in VRF `{name}`"));
                }
                for &gateway in gateways {
                    // Only a subnet is a stated port's: an attachment's addresses stand alone.
                    let subnets = own.iter().filter(|own| own.prefix_len() < own.max_prefix_len());
                    let mut holders = subnets.filter(|own| own.contains(&gateway)).peekable();
                    let is_a_neighbor = holders.peek().is_some() && holders.all(|own| own.addr() != gateway);
                    if is_a_neighbor || stations.contains(&(index, gateway)) {
                        return Err(format!("the gateway {gateway} is another station's in VRF `{name}`"));
                    }
                }
                let known =
                    addresses.iter().filter_map(|&address| Some(Neighbor { address, mac: (*mac)?, port }));
                vrf.neighbors.extend(known);
            }
        }
        Ok(())
    }

    /// Has all that names a port name it by its new position, which keeps their order.
    fn renumber(&mut self, new: impl Fn(PortIndex) -> PortIndex) {
        let mut named = Vec::<&mut PortIndex>::new();
        for port in &mut self.ports {
            named.extend(&mut port.punt);
            if let PortKind::Vlan(vlan) = &mut port.kind {
                named.push(&mut vlan.parent);
            }
        }
        named.extend(self.patches.iter_mut().flat_map(|patch| &mut patch.ports));
        named.extend(self.bridges.iter_mut().flat_map(|bridge| &mut bridge.ports));
        named.extend(self.nat44.iter_mut().flat_map(|nat| nat.inside.iter_mut().chain(&mut nat.outside)));
        for vrf in &mut self.vrfs {
            named.extend(&mut vrf.ports);
            named.extend(vrf.neighbors.iter_mut().map(|neighbor| &mut neighbor.port));
            for target in &mut vrf.targets {
                if let Target::Hops(hops) = target {
                    named.extend(hops.iter_mut().map(|hop| &mut hop.port));
                }
            }
            named.extend(vrf.sids.iter_mut().filter_map(|sid| match &mut sid.behavior {
                Behavior::X(next) | Behavior::Dx4(next) | Behavior::Dx6(next) => Some(&mut next.port),
                Behavior::Dx2(port) => Some(port),
                Behavior::End | Behavior::Dt4(_) | Behavior::Dt6(_) => None,
            }));
        }
        named.into_iter().for_each(|port| *port = new(*port));
    }
}

/// The position of `name` among the `names` of one `kind` of network.
fn find<'a>(kind: &str, name: &str, names: impl Iterator<Item = &'a str> + Clone) -> Result<usize, String> {
    names.clone().position(|known| known == name).ok_or_else(|| {
        let names = Vec::from_iter(names);
        let hint = if names.is_empty() { "the configuration has none".into() } else { suggest(name, &names) };
        format!("there is no {kind} `{name}`; {hint}")
    })
}

fn port_of(attachment: &Attachment) -> PortSettings {
    let addresses = match &attachment.network {
        Network::Bridge(_) => Vec::new(),
        Network::Vrf { gateways, .. } => gateways.iter().copied().map(IpNet::from).collect(),
    };
    PortSettings {
        name: attachment.name.clone(),
        kind: PortKind::Device(attachment.device.clone()),
        mac: Attachment::ROUTER_MAC,
        mtu: attachment.mtu,
        addresses,
        punt: None,
        steering: Default::default(),
        filters: Default::default(),
    }
}
