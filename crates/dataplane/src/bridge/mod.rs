//! A learning bridge (IEEE 802.1D), with no spanning tree and no notion of VLANs.

pub mod settings;
mod stage;
#[cfg(test)]
mod tests;

use std::{io, sync::Arc};

use penstock_packet::ethernet;
use penstock_runtime::publish::Domain;
use penstock_tables::mac::{self, MacTable};

use crate::{BridgeSettings, PortIndex, PortSettings, features::Feature, graph::Graph, stage::Edge};

const _: () = assert!(BridgeSettings::MOST_PORTS <= mac::MOST_PORTS);

/// What a bridge's workers share.
pub struct Bridge {
    name: String,
    members: Vec<Member>,
    /// Each port's place in `members`.
    places: Vec<u16>,
    table: MacTable,
    nanos_per_tick: u64,
}

struct Member {
    port: PortIndex,
    edge: Edge,
    /// Without VLAN tags.
    longest_frame: u32,
}

impl Bridge {
    pub fn new(settings: &BridgeSettings, ports: &[PortSettings], domain: &Domain) -> io::Result<Arc<Self>> {
        let member = |&port: &PortIndex| Member {
            port,
            edge: Edge::port(port),
            longest_frame: ethernet::HEADER_LEN as u32 + u32::from(ports[port].mtu),
        };
        let mut places = vec![0; ports.len()];
        settings.ports.iter().zip(0..).for_each(|(&port, place)| places[port] = place);
        Ok(Arc::new(Self {
            name: format!("bridge {}", settings.name),
            members: settings.ports.iter().map(member).collect(),
            places,
            table: MacTable::new(domain, settings.max_macs)?,
            nanos_per_tick: (settings.ageing.as_nanos() as u64).div_ceil(mac::LIFE_IN_TICKS).max(1),
        }))
    }
}

impl Feature for Arc<Bridge> {
    fn attach(&self, graph: &mut Graph) {
        let edge = graph.add_stage(self.name.clone(), stage::Switch(Arc::clone(self)));
        self.members.iter().for_each(|member| graph.connect(member.port, edge));
    }
}
