//! The tunnels of one case, and the traffic for them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use penstock_packet::ethernet::{TAG_LEN, ether_type};
use penstock_traffic::{Cue, Family};

use super::{
    Kind, esp,
    headers::{Heading, wrapped},
};
use crate::{
    job::{Entrance, Routing, Tunnel, TunnelKind},
    workloads::{
        Shape,
        functions::{
            dealt,
            network::{self, IP_AT, arriving, host, hosts, is_inside, nth, udp_packet},
        },
        routed::{self, bits_of},
    },
};

/// Of each port, shared equally among its tunnels.
const FEWEST_FLOWS: usize = 4096;
/// With fewer tunnels on a port, a soak would use up 32 bits of sequence numbers within a day.
const FEWEST_UNEXTENDED: usize = 256;

/// The tunnels are dealt out among the pairs of ports. Each leads to a /24 of its own.
pub(super) struct Plan {
    pub kind: Kind,
    pub tunnels: Vec<Tunnel>,
    pairs: usize,
}

/// The device's own SID of that `number`.
pub fn sid(number: usize) -> Ipv6Addr {
    Ipv6Addr::new(0xfc01, 0, number as u16, 0, 0, 0, 0, 1)
}

/// Where the far ends of the tunnels over `outside` are.
fn far_ends(kind: Kind, outside: usize) -> IpNet {
    match kind {
        Kind::Srv6 => IpNet::new_assert(Ipv6Addr::new(0xfc00, outside as u16, 0, 0, 0, 0, 0, 0).into(), 32),
        _ => IpNet::new_assert(Ipv4Addr::new(100, 64 + outside as u8, 0, 0).into(), 16),
    }
}

impl Plan {
    pub fn new(kind: Kind, shape: &Shape, encrypts: bool) -> Self {
        let (count, pairs, mut random) = (shape.scale as usize, shape.ports / 2, fastrand::Rng::with_seed(1));
        let tunnel = |number: usize| {
            let (inside, index, id) = (2 * (number % pairs), number / pairs, 1000 + number as u32);
            let (far_ends, ids) = (far_ends(kind, inside + 1), [id, id + 1_000_000]);
            let far_end = |offset: u128| nth(far_ends, 1 + index as u128 + offset);
            // A head end has one source address, whatever its ports.
            let local_port = if kind == Kind::Srv6 { 1 } else { inside + 1 };
            Tunnel {
                inside,
                entrance: match kind.carries_ethernet() {
                    true if count == pairs => Entrance::Port,
                    true => Entrance::Vlan(1 + index as u16),
                    false => Entrance::Route(IpNet::new_assert(host(inside + 1, index << 8), 24)),
                },
                local: routed::link(Family::of(far_ends.addr()), local_port).address.addr(),
                remote: far_end(0),
                kind: match kind {
                    Kind::Vxlan => TunnelKind::Vxlan { vni: id },
                    Kind::Geneve => TunnelKind::Geneve { vni: id },
                    Kind::Gre => TunnelKind::Gre,
                    Kind::Ipip => TunnelKind::Ipip,
                    Kind::Gtpu => TunnelKind::Gtpu { teids: ids },
                    Kind::Srv6 => {
                        TunnelKind::Srv6 { last_segment: bits_of(far_end(1 << 80)).into(), sid: sid(number) }
                    }
                    Kind::Esp(cipher) => {
                        let is_extended = encrypts && count / pairs < FEWEST_UNEXTENDED;
                        TunnelKind::Esp(ids.map(|spi| esp::draw(spi, cipher, is_extended, &mut random)))
                    }
                },
            }
        };
        Self { kind, tunnels: (0..count).map(tunnel).collect(), pairs }
    }

    pub fn routing(&self) -> Routing {
        let behind =
            |port| if is_inside(port) { hosts(Family::Ipv4, port) } else { far_ends(self.kind, port) };
        let mut routing = network::routing(Family::Ipv4, 2 * self.pairs, behind);
        routing.routes.retain(|route| !self.kind.carries_ethernet() || !is_inside(route.port.into()));
        routing
    }

    pub fn tunnels_on(&self, port: usize) -> usize {
        dealt(self.tunnels.len() as u32, port / 2, self.pairs)
    }

    pub fn flows(&self, port: usize) -> usize {
        FEWEST_FLOWS.next_multiple_of(self.tunnels_on(port))
    }

    /// The bytes of VLAN tag that frames have on the inside.
    pub fn tag_len(&self) -> usize {
        if matches!(self.tunnels[0].entrance, Entrance::Vlan(_)) { TAG_LEN } else { 0 }
    }

    /// The tunnel of the pair that `port` is in, which leads to the host `far`.
    pub fn tunnel_to(&self, port: usize, far: IpAddr) -> &Tunnel {
        &self.tunnels[usize::from((bits_of(far) >> 8) as u16) * self.pairs + port / 2]
    }

    /// What of a plain `frame` goes into a tunnel.
    pub fn carried<'a>(&self, frame: &'a [u8]) -> &'a [u8] {
        if self.kind.carries_ethernet() { frame } else { &frame[IP_AT..] }
    }

    pub fn frame(&self, Cue { port, flow, place, payload, .. }: Cue) -> Vec<u8> {
        let (inside, count) = (port & !1, self.tunnels_on(port));
        let [near, far] =
            [host(inside, 1 + flow), host(inside + 1, (flow % count) << 8 | (1 + flow / count % 254))];
        let ends = if is_inside(port) { [near, far] } else { [far, near] };
        let mut frame = arriving(port, &udp_packet(ends.map(|end| (end, 1024).into()), payload));
        if self.kind.carries_ethernet() {
            frame[..6].copy_from_slice(&routed::mac_of(port ^ 1, 1).0);
        }
        let tunnel = self.tunnel_to(port, far);
        match is_inside(port) {
            true => tagged(tunnel, frame),
            false => {
                arriving(port, &wrapped(tunnel, Heading::In, flow as u16, place + 1, self.carried(&frame)))
            }
        }
    }
}

/// `frame` as it is on the inside port of `tunnel`.
pub fn tagged(tunnel: &Tunnel, mut frame: Vec<u8>) -> Vec<u8> {
    if let Entrance::Vlan(id) = tunnel.entrance {
        frame.splice(12..12, [ether_type::VLAN, id].into_iter().flat_map(u16::to_be_bytes));
    }
    frame
}
