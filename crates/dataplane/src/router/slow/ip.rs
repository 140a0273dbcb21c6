use std::net::IpAddr;

use penstock_packet::{ipv4, ipv6, protocol};

/// A checked packet of either family.
#[derive(Clone, Copy)]
pub enum Ip<'a> {
    V4(ipv4::View<'a>),
    V6(ipv6::View<'a>),
}

impl<'a> Ip<'a> {
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        ipv4::View::new(bytes).map(Self::V4).ok().or_else(|| ipv6::View::new(bytes).map(Self::V6).ok())
    }

    pub fn bytes(self) -> &'a [u8] {
        match self {
            Self::V4(view) => view.bytes(),
            Self::V6(view) => view.bytes(),
        }
    }

    pub fn header_len(self) -> usize {
        match self {
            Self::V4(view) => view.header_len(),
            Self::V6(_) => ipv6::HEADER_LEN,
        }
    }

    pub fn hop_limit(self) -> u8 {
        match self {
            Self::V4(view) => view.ttl(),
            Self::V6(view) => view.hop_limit(),
        }
    }

    /// Its ICMP message, if that comes whole and straight after the header.
    pub fn icmp(self) -> Option<&'a [u8]> {
        match self {
            Self::V4(view) => {
                (view.protocol() == protocol::ICMP && !view.is_fragment()).then(|| view.payload())
            }
            Self::V6(view) => (view.next_header() == protocol::ICMPV6).then(|| view.payload()),
        }
    }

    pub fn source(self) -> IpAddr {
        match self {
            Self::V4(view) => view.source().into(),
            Self::V6(view) => view.source().into(),
        }
    }

    pub fn destination(self) -> IpAddr {
        match self {
            Self::V4(view) => view.destination().into(),
            Self::V6(view) => view.destination().into(),
        }
    }
}
