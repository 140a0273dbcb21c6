use std::{
    fmt::Write,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use penstock_packet::{Mac, ethernet, field, ipv4};
use penstock_traffic::{BadRequest, Endpoint, Family, Flows, SizeSpec, Traffic, Vary};

use super::{PORTS, Setup, Workload};

const ROUTES_A_PORT: u32 = 62_500;
const HOPS_A_PORT: u8 = 8;

pub const IPV4: HostRoutes = HostRoutes { name: "ip4", family: Family::Ipv4 };
pub const IPV6: HostRoutes = HostRoutes { name: "ip6", family: Family::Ipv6 };

/// A router with consecutive host routes behind each port, and a flow to each.
pub struct HostRoutes {
    name: &'static str,
    family: Family,
}

/// Station 0 on a port's link is the device, and the rest are its next hops.
fn station_mac(port: usize, station: u8) -> Mac {
    Mac([2, 0, 0, 0, port as u8, station + 1])
}

/// The next hop of the address that ends in `low_bits`. Neighbouring routes are scattered over the
/// hops, so that they cannot be merged and a look-up that is off by one shows.
fn hop_for(low_bits: u32) -> u8 {
    1 + (low_bits.wrapping_mul(0x9e37_79b9) >> 24) as u8 % HOPS_A_PORT
}

impl HostRoutes {
    fn station_ip(&self, port: usize, station: u8) -> IpAddr {
        match self.family {
            Family::Ipv4 => Ipv4Addr::new(198, 18, port as u8, station + 1).into(),
            Family::Ipv6 => Ipv6Addr::new(0xfd00, 0, 0, port as u16, 0, 0, 0, u16::from(station) + 1).into(),
        }
    }

    /// The prefix lengths of a link's subnet and of a host.
    fn lengths(&self) -> (u8, u8) {
        if self.family == Family::Ipv4 { (24, 32) } else { (64, 128) }
    }

    /// The address of a host behind `port`, and its last 32 bits.
    fn host(&self, port: usize, number: u32) -> (IpAddr, u32) {
        match Endpoint::for_port(port, self.family).ip {
            IpAddr::V4(first) => (Ipv4Addr::from(first.to_bits() + number).into(), first.to_bits() + number),
            IpAddr::V6(first) => {
                let bits = first.to_bits() + u128::from(number);
                (Ipv6Addr::from(bits).into(), bits as u32)
            }
        }
    }
}

impl Workload for HostRoutes {
    fn name(&self) -> &'static str {
        self.name
    }

    fn summary(&self) -> String {
        format!("{ROUTES_A_PORT} {} /{} routes a port", self.family, self.lengths().1)
    }

    fn setup(&self) -> Setup {
        let (subnet_len, host_len) = self.lengths();
        let (mut neighbors, mut routes) = (Vec::new(), String::new());
        for (port, name) in PORTS.iter().enumerate() {
            let neighbor =
                |hop| format!("{} lladdr {} dev {name}", self.station_ip(port, hop), station_mac(port, hop));
            neighbors.extend((1..=HOPS_A_PORT).map(neighbor));
            for (host, low_bits) in (0..ROUTES_A_PORT).map(|number| self.host(port, number)) {
                // Writing to a string cannot fail.
                let _ =
                    writeln!(routes, "{host}/{host_len} via {}", self.station_ip(port, hop_for(low_bits)));
            }
        }
        let port_keys = |port| {
            format!(
                "mac = \"{}\"\naddresses = [\"{}/{subnet_len}\"]\n",
                station_mac(port, 0),
                self.station_ip(port, 0)
            )
        };
        Setup {
            port_keys: [0, 1].map(port_keys),
            tables: format!("[routing]\nneighbors = {neighbors:#?}\nroute_files = [\"routes.txt\"]\n"),
            files: vec![("routes.txt", routes)],
        }
    }

    fn traffic(&self) -> Result<Traffic, BadRequest> {
        let behind = |port| Endpoint {
            mac: station_mac(port, 1),
            ip: self.host(port, 0).0,
            next_hop: Some(station_mac(port, 0)),
        };
        Traffic::new(
            2,
            [0, 1].map(behind).into(),
            &SizeSpec::Least,
            Flows { count: ROUTES_A_PORT, vary: Vary::Ip },
        )
    }

    fn forwarded(&self, port: usize, frame: &[u8]) -> Option<Vec<u8>> {
        let mut frame = frame.to_vec();
        let (link, ip) = frame.split_at_mut(ethernet::HEADER_LEN);
        let destination = if self.family == Family::Ipv4 {
            ip[8] -= 1;
            ipv4::set_checksum(&mut ip[..ipv4::HEADER_LEN]);
            field(ip, 16)
        } else {
            ip[7] -= 1;
            field(ip, 36)
        };
        link[..6].copy_from_slice(&station_mac(port, hop_for(u32::from_be_bytes(destination))).0);
        link[6..12].copy_from_slice(&station_mac(port, 0).0);
        Some(frame)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::workloads::tests::frames_of;

    #[test]
    fn every_route_has_a_flow_and_every_hop_is_used() {
        for (workload, frame_len, destination_at) in [(IPV4, 60, 30..34), (IPV6, 74, 38..54)] {
            let (_, inputs) = frames_of(&workload);
            assert!(inputs.iter().all(|frame| frame.len() == frame_len));
            let destinations = || inputs.iter().map(|frame| &frame[destination_at.clone()]);
            assert_eq!(
                (destinations().collect::<HashSet<_>>().len(), destinations().is_sorted()),
                (62_500, false)
            );
            let hops: HashSet<_> =
                inputs.iter().map(|frame| workload.forwarded(1, frame).unwrap()[5]).collect();
            assert_eq!((hops.len(), workload.setup().files[0].1.lines().count()), (8, 125_000));
        }
    }
}
