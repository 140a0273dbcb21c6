use std::{net::Ipv4Addr, str::FromStr};

use penstock_packet::Mac;
use penstock_ports::PortError;

/// The hosts behind one port, which share a MAC address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Side {
    pub mac: Mac,
    /// The first host's. The others count up from it.
    pub ip: Ipv4Addr,
}

/// Where the clients send their frames. The servers answer to wherever a frame came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NextHop {
    /// To this address.
    Mac(Mac),
    /// To whoever answers ARP for this address.
    Ip(Ipv4Addr),
}

impl FromStr for NextHop {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let either = text.parse().map(Self::Ip).or_else(|_| text.parse().map(Self::Mac));
        either.map_err(|_| "write a MAC address or an IPv4 address")
    }
}

/// A [`Side`] with its number of addresses.
#[derive(Clone, Copy)]
pub(crate) struct Hosts {
    pub mac: Mac,
    pub first: u32,
    pub count: u32,
}

impl Hosts {
    /// The number of the host that has `ip`.
    #[inline(always)]
    pub fn place(&self, ip: u32) -> Option<u32> {
        Some(ip.wrapping_sub(self.first)).filter(|&place| place < self.count)
    }

    /// Refuses addresses that no host can have. `name` says whose they are.
    pub fn check(self, name: &str) -> Result<(), PortError> {
        let Self { mac, first, count } = self;
        // Groups begin at 224.0.0.0.
        let why = if first == 0 || u64::from(first) + u64::from(count) > 224 << 24 {
            format!("{count} {name} addresses from {} on are not all unicast", Ipv4Addr::from(first))
        } else if !mac.is_station() {
            format!("the {name}'s MAC address cannot be {mac}, which is no station's")
        } else {
            return Ok(());
        };
        Err(PortError::BadInput(why))
    }
}
