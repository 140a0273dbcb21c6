//! Tunnels between two devices, with plain frames on both of the generator's sides.

use ipnet::IpNet;
use penstock_traffic::{BadRequest, Cue, Family, Way, Wrapping};

use super::{
    Kind, Senders,
    plan::{Plan, tagged},
};
use crate::{
    job::{Entrance, Function, Job, Link, Route, Routing, Tunnel, TunnelKind},
    workloads::{
        Case, Network, Oracle, Shape,
        functions::network::{arriving, crafted, host, hosts, routed, udp_packet},
        routed::{link, mac_of},
    },
};

/// The link between the devices of pair 0 is numbered as this port's would be.
const FIRST_UNDERLAY: usize = 64;

/// How the device on `side` sees the link between the two.
fn underlay(pair: usize, side: usize) -> Link {
    let Link { mac, address, neighbors } = link(Family::Ipv4, FIRST_UNDERLAY + pair);
    let ends = [(address.addr(), mac), neighbors[0]];
    Link { mac: ends[side].1, address: IpNet::new_assert(ends[side].0, 24), neighbors: vec![ends[1 - side]] }
}

/// That of the device on `side`. Both have their even ports inside.
fn job(plan: &Plan, pairs: usize, side: usize) -> Job {
    let tunnel = |(number, tunnel): (usize, &Tunnel)| {
        let (mut kind, link) = (tunnel.kind.clone(), underlay(number % pairs, side));
        match &mut kind {
            TunnelKind::Gtpu { teids } => teids.rotate_left(side),
            TunnelKind::Esp(sas) => {
                // These are real sequence numbers, so they are checked, and must not run out.
                sas.iter_mut().for_each(|sa| sa.is_extended = true);
                sas.rotate_left(side);
            }
            _ => {}
        }
        let beyond = IpNet::new_assert(host(tunnel.inside + 1 - side, (number / pairs) << 8), 24);
        let entrance = if plan.kind.carries_ethernet() { tunnel.entrance } else { Entrance::Route(beyond) };
        Tunnel { entrance, local: link.address.addr(), remote: link.neighbors[0].0, kind, ..*tunnel }
    };
    let links = (0..pairs).flat_map(|pair| [link(Family::Ipv4, 2 * pair + side), underlay(pair, side)]);
    let route =
        |pair| Route { prefix: hosts(Family::Ipv4, 2 * pair + side), port: 2 * pair as u8, neighbor: 0 };
    let routes = (0..pairs).filter(|_| !plan.kind.carries_ethernet()).map(route).collect();
    let routing = Routing { family: Family::Ipv4, links: links.collect(), routes };
    Job::Function(routing, Function::Tunnels(plan.tunnels.iter().enumerate().map(tunnel).collect()))
}

fn frame(plan: &Plan, Cue { port, flow, payload, .. }: Cue) -> Vec<u8> {
    let count = plan.tunnels_on(port);
    let ends = [port, port ^ 1].map(|side| host(side, (flow % count) << 8 | (1 + flow / count % 254)));
    // A tunnel has too few hosts to tell its flows apart.
    let source_port = 1024 + (flow / count / 254) as u16;
    let mut frame =
        arriving(port, &udp_packet([(ends[0], source_port).into(), (ends[1], 1024).into()], payload));
    if plan.kind.carries_ethernet() {
        frame[..6].copy_from_slice(&mac_of(port ^ 1, 1).0);
    }
    tagged(plan.tunnel_to(port, ends[1]), frame)
}

impl Oracle for Kind {
    fn forwarded(&self, port: usize, frame: &[u8]) -> Option<Vec<u8>> {
        Some(if self.carries_ethernet() { frame.to_vec() } else { routed(port, &routed(port, frame)) })
    }
}

pub fn network(kind: Kind, senders: Senders, shape: &Shape) -> Result<(Case, Network), BadRequest> {
    let (plan, pairs) = (Plan::new(kind, shape, false), shape.ports / 2);
    let plain = Wrapping { depth: plan.tag_len(), is_sealed: false };
    let way_of = |port: usize| {
        let way = Way { flows: plan.flows(port), has_refusals: false, sent: plain, received: plain };
        (senders != [Senders::Outside, Senders::Inside][port % 2]).then_some(way)
    };
    let traffic = crafted(shape, Family::Ipv4, way_of, |cue| frame(&plan, cue))?;
    let case = Case { job: job(&plan, pairs, 0), traffic, oracle: Box::new(kind) };
    Ok((case, Network::pair(shape.ports, job(&plan, pairs, 1), 0)))
}
