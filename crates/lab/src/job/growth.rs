//! Entries that no traffic uses, for the test of reconfiguration.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use penstock_traffic::Family;

use super::{Action, Entrance, Function, Job, Route, Rule, Sa, Tunnel, TunnelKind};

/// The addresses of 198.19.0.0/16, to which no workload that can grow sends.
const MOST_ADDED: usize = 1 << 16;
/// Far above every workload's own numbers, and within a VNI's 24 bits.
const FIRST_ID: u32 = 1 << 23;
const LAST_VLAN: u16 = 4094;

fn unused(family: Family, number: usize) -> IpNet {
    IpNet::from(match family {
        Family::Ipv4 => IpAddr::from(Ipv4Addr::from(0xc613_0000 + number as u32)),
        Family::Ipv6 => Ipv6Addr::new(0xfd01, 0, 0, 0, 0, 0, 0, number as u16).into(),
    })
}

impl Tunnel {
    /// One like it, to the same far end.
    fn spare(&self, number: usize) -> Option<Self> {
        let ids = [0, 1].map(|way| FIRST_ID + 2 * number as u32 + way);
        let entrance = match self.entrance {
            Entrance::Route(_) => Entrance::Route(unused(Family::Ipv4, number)),
            Entrance::Vlan(last) => Entrance::Vlan(
                u16::try_from(usize::from(last) + 1 + number).ok().filter(|&id| id <= LAST_VLAN)?,
            ),
            Entrance::Port => return None,
        };
        let kind = match &self.kind {
            TunnelKind::Vxlan { .. } => TunnelKind::Vxlan { vni: ids[0] },
            TunnelKind::Geneve { .. } => TunnelKind::Geneve { vni: ids[0] },
            TunnelKind::Gtpu { .. } => TunnelKind::Gtpu { teids: ids },
            TunnelKind::Esp(sas) => TunnelKind::Esp([0, 1].map(|way| {
                // No two SAs may have one key.
                let mut key = sas[way].key.clone();
                key.0.iter_mut().zip(ids[way].to_be_bytes()).for_each(|(byte, other)| *byte ^= other);
                Sa { spi: ids[way], key, ..sas[way].clone() }
            })),
            TunnelKind::Gre | TunnelKind::Ipip | TunnelKind::Srv6 { .. } => return None,
        };
        Some(Self { entrance, kind, ..self.clone() })
    }
}

impl Job {
    /// The same with `count` more entries at the end of its table, and what those are called. None if
    /// it has no such table, or no room.
    pub fn grown(&self, count: usize) -> Option<(Self, &'static str)> {
        let (mut job, numbers) = (self.clone(), 0..Some(count).filter(|&count| count <= MOST_ADDED)?);
        let noun = match &mut job {
            Self::Router(routing) => {
                let route = |number| Route { prefix: unused(routing.family, number), port: 0, neighbor: 0 };
                routing.routes.extend(Vec::from_iter(numbers.map(route)));
                "routes"
            }
            Self::Function(routing, Function::Acl(rules)) => {
                rules.extend(numbers.map(|number| Rule {
                    action: Action::Permit,
                    prefixes: [unused(routing.family, number); 2],
                    ports: [0..=u16::MAX, 53..=53],
                }));
                "rules"
            }
            Self::Function(_, Function::Tunnels(tunnels)) => {
                let last = tunnels.last()?.clone();
                tunnels.extend(numbers.map(|number| last.spare(number)).collect::<Option<Vec<_>>>()?);
                "tunnels"
            }
            _ => return None,
        };
        Some((job, noun))
    }
}
