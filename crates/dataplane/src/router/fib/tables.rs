//! The prefix tables of both families, as one.

use std::{io, net::IpAddr};

use ipnet::IpNet;
use penstock_runtime::publish::Domain;
use penstock_tables::prefix::PrefixTable;

pub struct Tables {
    pub ipv4: PrefixTable<[u8; 4]>,
    pub ipv6: PrefixTable<[u8; 16]>,
}

impl Tables {
    /// Of equal prefixes the later counts.
    pub fn new(domain: &Domain, prefixes: impl Iterator<Item = (IpNet, u32)> + Clone) -> io::Result<Self> {
        let ipv4 = prefixes.clone().filter_map(|(prefix, hop)| match prefix {
            IpNet::V4(prefix) => Some((prefix.addr().octets(), prefix.prefix_len(), hop)),
            IpNet::V6(_) => None,
        });
        let ipv6 = prefixes.filter_map(|(prefix, hop)| match prefix {
            IpNet::V4(_) => None,
            IpNet::V6(prefix) => Some((prefix.addr().octets(), prefix.prefix_len(), hop)),
        });
        Ok(Self { ipv4: PrefixTable::new(domain, ipv4)?, ipv6: PrefixTable::new(domain, ipv6)? })
    }

    /// Has `prefix` lead to `hop`, or takes it out. Gives what it led to before.
    pub fn set(&mut self, prefix: IpNet, hop: Option<u32>) -> io::Result<Option<u32>> {
        match (prefix.addr(), prefix.prefix_len(), hop) {
            (IpAddr::V4(address), len, Some(hop)) => self.ipv4.insert(address.octets(), len, hop),
            (IpAddr::V6(address), len, Some(hop)) => self.ipv6.insert(address.octets(), len, hop),
            (IpAddr::V4(address), len, None) => self.ipv4.remove(address.octets(), len),
            (IpAddr::V6(address), len, None) => self.ipv6.remove(address.octets(), len),
        }
    }

    /// Where `address` would lead without a prefix of its own.
    pub fn covering(&self, address: IpAddr) -> u32 {
        match address {
            IpAddr::V4(address) => self.ipv4.covering(address.octets(), 32),
            IpAddr::V6(address) => self.ipv6.covering(address.octets(), 128),
        }
    }

    /// The next hop of each prefix.
    pub fn hops(&self) -> impl Iterator<Item = u32> {
        self.ipv4.values().chain(self.ipv6.values())
    }
}
