//! VLAN sub-interfaces (IEEE 802.1Q). One on another is QinQ.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use penstock_packet::{
    be16,
    ethernet::{HEADER_LEN, TAG_LEN, ether_type},
};
use penstock_runtime::{Lookahead, Packet};

use crate::{
    PortIndex, PortKind, PortSettings,
    features::Feature,
    graph::Graph,
    stage::{Edge, Scope, Stage},
};

const TAG_AT: usize = 12;
const IDS: usize = 1 << 12;

/// The frames of `parent` whose outer tag has this `protocol` and `id`. Following parents leads to
/// a device, and no two sub-interfaces are alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct VlanSettings {
    pub parent: PortIndex,
    /// From 1 to [`VlanSettings::MOST_ID`].
    pub id: u16,
    pub protocol: VlanProtocol,
}

impl VlanSettings {
    /// The greatest id.
    pub const MOST_ID: u16 = 4094;
}

/// The kind of a tag.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum VlanProtocol {
    /// 802.1Q.
    #[default]
    Customer,
    /// 802.1ad.
    Service,
}

/// A parent's sub-interfaces, by protocol and id.
type Trunk = [[Option<u16>; IDS]; 2];

/// Both lists go by port.
pub struct Vlans {
    trunks: Vec<Option<Box<Trunk>>>,
    vlans: Vec<Option<VlanSettings>>,
}

impl Vlans {
    pub fn new(ports: &[PortSettings]) -> Arc<Self> {
        let vlan_of =
            |port: &PortSettings| if let PortKind::Vlan(vlan) = port.kind { Some(vlan) } else { None };
        let vlans: Vec<_> = ports.iter().map(vlan_of).collect();
        let mut trunks: Vec<Option<Box<Trunk>>> = vec![None; ports.len()];
        for (vlan, port) in vlans.iter().zip(0..).filter_map(|(vlan, port)| Some(((*vlan)?, port))) {
            let trunk = trunks[vlan.parent].get_or_insert_with(|| Box::new([[None; IDS]; 2]));
            trunk[vlan.protocol as usize][usize::from(vlan.id)] = Some(port);
        }
        Arc::new(Self { trunks, vlans })
    }

    #[inline(always)]
    fn sub_interface(&self, packet: &Packet) -> Option<u16> {
        let protocol = match be16(packet.window(), TAG_AT) {
            _ if packet.len() < HEADER_LEN + TAG_LEN => return None,
            ether_type::VLAN => VlanProtocol::Customer,
            ether_type::SERVICE_VLAN => VlanProtocol::Service,
            _ => return None,
        };
        let id = usize::from(be16(packet.window(), TAG_AT + 2)) % IDS;
        self.trunks[usize::from(packet.port)].as_ref()?[protocol as usize][id]
    }
}

impl Feature for Arc<Vlans> {
    fn attach(&self, graph: &mut Graph) {
        let ports = 0..self.vlans.len();
        let parents: Vec<_> = ports.clone().filter(|&port| self.trunks[port].is_some()).collect();
        if parents.is_empty() {
            return;
        }
        let output = graph.add_stage("vlan-output".into(), Output(Arc::clone(self)));
        ports.filter(|&port| self.vlans[port].is_some()).for_each(|port| graph.send_through(port, output));

        let mut others = vec![Edge::DISCARD; self.vlans.len()];
        parents.iter().for_each(|&port| others[port] = graph.connect(port, Edge::DISCARD));
        let input = graph.add_stage("vlan-input".into(), Input { vlans: Arc::clone(self), others });
        parents.iter().for_each(|&port| _ = graph.connect(port, input));
    }
}

/// Takes the tag off a sub-interface's frames.
struct Input {
    vlans: Arc<Vlans>,
    /// Where each parent's own frames go: the untagged, and those of other VLANs.
    others: Vec<Edge>,
}

impl Stage for Input {
    fn process(&mut self, packets: &mut [Packet], edges: &mut [Edge], scope: &mut Scope) {
        let lookahead = Lookahead::start(packets);
        for (n, edge) in edges.iter_mut().enumerate() {
            lookahead.reach::<1>(packets, n);
            let packet = &mut packets[n];
            *edge = match self.vlans.sub_interface(packet) {
                Some(port) => {
                    packet.port = port;
                    let outcome = scope.context.buffers.splice(packet, TAG_AT..TAG_AT + TAG_LEN, &[]);
                    outcome.map_or_else(|reason| scope.drop(reason), |()| Edge::ARRIVE)
                }
                None => self.others[usize::from(packet.port)],
            };
        }
    }
}

/// Tags what leaves by a sub-interface.
struct Output(Arc<Vlans>);

impl Stage for Output {
    fn process(&mut self, packets: &mut [Packet], edges: &mut [Edge], scope: &mut Scope) {
        for (packet, edge) in packets.iter_mut().zip(edges) {
            let vlan = self.0.vlans[usize::from(packet.port)].expect("only sub-interfaces send through here");
            let kind = [ether_type::VLAN, ether_type::SERVICE_VLAN][vlan.protocol as usize];
            let tag = (u32::from(kind) << 16 | u32::from(vlan.id)).to_be_bytes();
            let outcome = scope.context.buffers.splice(packet, TAG_AT..TAG_AT, &tag);
            *edge = outcome.map_or_else(|reason| scope.drop(reason), |()| Edge::port(vlan.parent));
        }
    }
}
