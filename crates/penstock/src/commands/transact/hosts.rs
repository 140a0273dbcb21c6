//! The options that say where the clients and servers are.

use std::net::Ipv4Addr;

use penstock_packet::Mac;
use penstock_stateful::{NextHop, Scenario};

use super::Lone;
use crate::Failure;

#[derive(clap::Args)]
#[group(id = "hosts")]
#[command(next_help_heading = "Hosts")]
pub struct Args {
    /// The first client's address and the first server's; a lone server takes only its own
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    ip: Vec<Ipv4Addr>,
    /// The MAC address behind each port
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    mac: Vec<Mac>,
    /// The clients' router: its MAC address, or an IPv4 address to ask for by ARP [default: the server]
    #[arg(long, value_name = "MAC|IP")]
    pub next_hop: Option<NextHop>,
    /// How many server addresses there are [default: one for each client; for a lone side: 1]
    #[arg(long, value_name = "N")]
    servers: Option<u32>,
    /// The TCP or UDP port that the servers listen on
    #[arg(long, value_name = "PORT", default_value_t = 8080)]
    service: u16,
}

impl Args {
    /// `scenario` with these hosts.
    pub fn place(&self, mut scenario: Scenario, lone: Option<Lone>) -> Result<Scenario, Failure> {
        let Scenario { client, server, .. } = &mut scenario;
        let (with_ip, with_mac) = match lone {
            None => (0..2, 0..2),
            Some(Lone::Client) => (0..2, 0..1),
            Some(Lone::Server) => (1..2, 1..2),
        };
        set("ip", &self.ip, &mut [&mut client.ip, &mut server.ip][with_ip])?;
        set("mac", &self.mac, &mut [&mut client.mac, &mut server.mac][with_mac])?;
        let (direct, servers) = match lone {
            None => (NextHop::Mac(server.mac), scenario.servers),
            Some(_) => (NextHop::Ip(server.ip), 1),
        };
        Ok(Scenario {
            next_hop: self.next_hop.unwrap_or(direct),
            servers: self.servers.unwrap_or(servers),
            service: self.service,
            ..scenario
        })
    }
}

fn set<T: Copy>(flag: &str, given: &[T], places: &mut [&mut T]) -> Result<(), Failure> {
    if !given.is_empty() && given.len() != places.len() {
        let wanted = if places.len() == 1 { "one address" } else { "two addresses" };
        return Err(Failure::input(format!("--{flag} needs {wanted} here, not {}", given.len())));
    }
    places.iter_mut().zip(given).for_each(|(place, value)| **place = *value);
    Ok(())
}
