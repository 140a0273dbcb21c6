use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
};

use penstock_packet::{flow, protocol};

/// What the packets of one conversation, in one direction, have in common: addresses, protocol and ports.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Flow(flow::Flow);

impl Flow {
    /// A flow of an IP protocol, with a source and a destination port if it has ports. `None` if the
    /// addresses are of different families.
    pub fn new(protocol: u8, source: IpAddr, destination: IpAddr, ports: Option<(u16, u16)>) -> Option<Self> {
        let flow =
            flow::Flow { protocol, ports: ports.map(Into::into), ..flow::Flow::between(source, destination) };
        (source.is_ipv6() == destination.is_ipv6()).then_some(Self(flow))
    }

    /// The flow of an Ethernet frame, behind up to two VLAN tags and any IPv6 extension headers.
    /// `None` unless it holds an IP header. Checksums and lengths are not checked.
    #[inline(always)]
    pub fn of_frame(frame: &[u8]) -> Option<Self> {
        flow::Flow::of_frame(frame).map(Self)
    }

    /// The source address.
    #[inline]
    pub fn source(&self) -> IpAddr {
        self.address(self.0.source)
    }

    /// The destination address.
    #[inline]
    pub fn destination(&self) -> IpAddr {
        self.address(self.0.destination)
    }

    /// The IP protocol's number, such as 6 for TCP and 17 for UDP.
    #[inline]
    pub fn protocol(&self) -> u8 {
        self.0.protocol
    }

    /// The source and destination ports of TCP, UDP or SCTP. No fragment has any, not even the first.
    #[inline]
    pub fn ports(&self) -> Option<(u16, u16)> {
        self.0.ports.map(Into::into)
    }

    /// The flow of the replies.
    #[inline]
    #[must_use]
    pub fn reversed(&self) -> Self {
        let flow::Flow { source, destination, ports, .. } = self.0;
        Self(flow::Flow {
            source: destination,
            destination: source,
            ports: ports.map(|[a, b]| [b, a]),
            ..self.0
        })
    }

    #[inline]
    fn address(&self, bits: u128) -> IpAddr {
        if self.0.is_ipv6 {
            Ipv6Addr::from_bits(bits).into()
        } else {
            Ipv4Addr::from_bits(bits as u32).into()
        }
    }
}

/// Not a method, which the library would then have to keep.
#[inline(always)]
pub fn fields_of(flow: &Flow) -> &flow::Flow {
    &flow.0
}

/// As in `udp 10.0.0.1:1024 > 10.0.0.2:53`.
impl fmt::Display for Flow {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.protocol() {
            protocol::ICMP => out.write_str("icmp"),
            protocol::TCP => out.write_str("tcp"),
            protocol::UDP => out.write_str("udp"),
            protocol::ICMPV6 => out.write_str("icmpv6"),
            protocol::SCTP => out.write_str("sctp"),
            other => write!(out, "protocol {other}"),
        }?;
        let (source, destination) = (self.source(), self.destination());
        match self.ports() {
            Some((from, to)) => {
                write!(out, " {} > {}", SocketAddr::new(source, from), SocketAddr::new(destination, to))
            }
            None => write!(out, " {source} > {destination}"),
        }
    }
}

impl fmt::Debug for Flow {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

/// As the text that it displays.
impl serde::Serialize for Flow {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
