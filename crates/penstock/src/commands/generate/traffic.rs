//! The options that say what the frames look like.

use std::net::IpAddr;

use penstock_packet::Mac;
use penstock_traffic::{Endpoint, Family, Flows, SizeSpec, Traffic, Vary};

use crate::Failure;

#[derive(clap::Args)]
#[group(id = "frames")]
#[command(next_help_heading = "Frames")]
pub struct Args {
    /// Bytes with the FCS, imix, or a mix such as 64:7,594:4,1518:1 [default: 64, or 78 for IPv6]
    #[arg(long)]
    pub size: Option<SizeSpec>,
    /// How many flows each port sends, in a shuffled order
    #[arg(long, value_name = "N", default_value_t = 1)]
    flows: u32,
    /// Which addresses count up from flow to flow
    #[arg(long, value_name = "ip|mac", default_value = "ip")]
    vary: Vary,
    /// Send IPv6 between the default addresses
    #[arg(long)]
    ipv6: bool,
    /// The first address behind each port; a lone port takes its own and the far one
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    ip: Vec<IpAddr>,
    /// The first MAC address behind each port, likewise
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    mac: Vec<Mac>,
    /// The MAC address of the router on each port [default: none; frames go to the far host]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    next_hop: Vec<Mac>,
}

impl Args {
    pub fn for_ports(&self, ports: usize) -> Result<Traffic, Failure> {
        let ends = ports.max(2);
        for (flag, given, wanted) in [
            ("ip", self.ip.len(), ends),
            ("mac", self.mac.len(), ends),
            ("next-hop", self.next_hop.len(), ports),
        ] {
            if given != 0 && given != wanted {
                return Err(Failure::input(format!("--{flag} needs {wanted} addresses here, not {given}")));
            }
        }
        if let Some(ip) = self.ip.iter().find(|ip| self.ipv6 && ip.is_ipv4()) {
            return Err(Failure::input(format!("--ipv6 does not go with the IPv4 address {ip}")));
        }
        let room = Endpoint::ipv4_room(ends);
        if self.ip.is_empty()
            && !self.ipv6
            && self.vary == Vary::Ip
            && (room + 1..=Flows::MOST).contains(&self.flows)
        {
            return Err(Failure::input(format!(
                "the default addresses of {ports} ports overlap beyond {room} flows; give others with --ip"
            )));
        }
        let endpoint = |end: usize| {
            let usual = Endpoint::for_port(end, if self.ipv6 { Family::Ipv6 } else { Family::Ipv4 });
            Endpoint {
                mac: self.mac.get(end).copied().unwrap_or(usual.mac),
                ip: self.ip.get(end).copied().unwrap_or(usual.ip),
                next_hop: self.next_hop.get(end).copied(),
            }
        };
        let (size, flows) =
            (self.size.clone().unwrap_or_default(), Flows { count: self.flows, vary: self.vary });
        Traffic::new(ports, (0..ends).map(endpoint).collect(), &size, flows).map_err(Failure::input)
    }
}
