//! ARP's requests and replies (RFC 826).

use penstock_packet::{
    Mac, be16,
    ethernet::{self, ether_type},
    field,
};
use penstock_ports::Outgoing;

use crate::{frame::SHORTEST, hosts::Hosts};

/// Ethernet and IPv4, and the lengths of their addresses.
const FORMAT: [u8; 6] = [0, 1, 8, 0, 6, 4];
const REQUEST: u16 = 1;
const REPLY: u16 = 2;

pub struct Message {
    operation: u16,
    pub sender: (Mac, u32),
    target: (Mac, u32),
}

impl Message {
    pub fn read(frame: &[u8]) -> Option<Self> {
        let body = frame.get(ethernet::HEADER_LEN..)?.first_chunk::<28>()?;
        let party = |at| (Mac(field(body, at)), u32::from_be_bytes(field(body, at + 6)));
        (be16(frame, 12) == ether_type::ARP && body.starts_with(&FORMAT) && party(8).0.is_station())
            .then(|| Self { operation: be16(body, 6), sender: party(8), target: party(18) })
    }

    /// The question of the first of `hosts` about `ip`.
    pub fn request(hosts: Hosts, ip: u32) -> Outgoing {
        let sender = (hosts.mac, hosts.first);
        Self { operation: REQUEST, sender, target: (Mac::default(), ip) }.frame(Mac::BROADCAST)
    }

    /// The answer, if it asks for one of `hosts`.
    pub fn reply(&self, hosts: Hosts) -> Option<Outgoing> {
        let (asked, target) = (self.target.1, self.sender);
        (self.operation == REQUEST && hosts.place(asked).is_some() && asked != target.1)
            .then(|| Self { operation: REPLY, sender: (hosts.mac, asked), target }.frame(target.0))
    }

    fn frame(&self, destination: Mac) -> Outgoing {
        let link = ethernet::Header { destination, source: self.sender.0, ether_type: ether_type::ARP };
        let mut bytes = [&link.to_bytes()[..], &FORMAT, &self.operation.to_be_bytes()].concat();
        for (mac, ip) in [self.sender, self.target] {
            bytes.extend(mac.0.into_iter().chain(ip.to_be_bytes()));
        }
        Outgoing::of(&bytes, SHORTEST)
    }
}
