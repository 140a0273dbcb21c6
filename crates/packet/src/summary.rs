//! Frames in words.

use std::{
    fmt::{self, Display},
    net::SocketAddr,
};

use crate::{
    Layers, Mac, be16,
    ethernet::{self, ether_type},
    field, icmp,
    layers::PROTOCOLS,
    protocol::{ICMP, ICMPV6, TCP},
};

/// One line, such as `10.0.0.2:4000 > 10.0.1.2:53 udp, ttl 64, 60 bytes`.
impl Display for Layers<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.vlans().try_for_each(|id| write!(out, "vlan {id}, "))?;
        match (self.addresses, self.ether_type.zip(ethernet::Header::read(self.head))) {
            (Some([sender, target]), Some((ether_type::ARP, _))) => match be16(self.network, 6) {
                1 => write!(out, "arp who has {target}, tell {sender}")?,
                2 => write!(out, "arp {sender} is at {}", Mac(field(self.network, 8)))?,
                operation => write!(out, "{sender} > {target} arp operation {operation}")?,
            },
            (Some([source, destination]), _) => {
                match self.ports() {
                    Some([from, to]) => {
                        write!(
                            out,
                            "{} > {}",
                            SocketAddr::new(source, from),
                            SocketAddr::new(destination, to)
                        )?;
                    }
                    None => write!(out, "{source} > {destination}")?,
                }
                [self.protocol_name(), self.message()]
                    .iter()
                    .flatten()
                    .try_for_each(|word| write!(out, " {word}"))?;
                self.fragment.iter().try_for_each(|offset| write!(out, ", fragment at {offset}"))?;
                self.ttl().iter().try_for_each(|ttl| write!(out, ", ttl {ttl}"))?;
            }
            (None, Some((kind, header))) => {
                write!(out, "{} > {} type {kind:#06x}", header.source, header.destination)?;
            }
            (None, None) => out.write_str("no whole Ethernet header")?,
        }
        write!(out, ", {} bytes", self.len)
    }
}

impl Layers<'_> {
    /// What differs in `after`, each as in `ttl 64 -> 63`.
    pub fn changes(&self, after: &Layers) -> Vec<String> {
        let shown = |value: Option<String>| value.unwrap_or_else(|| "none".into());
        let differing = self.fields().into_iter().zip(after.fields()).filter(|(old, new)| old != new);
        let mut changes: Vec<_> = differing
            .map(|((name, old), (_, new))| format!("{name} {} -> {}", shown(old), shown(new)))
            .collect();
        if changes.is_empty()
            && let Some(at) = self.head.iter().zip(after.head).position(|(old, new)| old != new)
        {
            changes.push(format!("bytes from offset {at}"));
        }
        changes
    }

    fn fields(&self) -> [(&'static str, Option<String>); 14] {
        fn text(value: Option<impl ToString>) -> Option<String> {
            value.as_ref().map(ToString::to_string)
        }
        let header = ethernet::Header::read(self.head);
        let vlans = self.vlans().map(|id| id.to_string()).reduce(|outer, inner| format!("{outer}.{inner}"));
        [
            ("src mac", text(header.map(|header| header.source))),
            ("dst mac", text(header.map(|header| header.destination))),
            ("vlan", vlans),
            ("type", self.ether_type.map(|kind| format!("{kind:#06x}"))),
            ("src", text(self.addresses.map(|ends| ends[0]))),
            ("dst", text(self.addresses.map(|ends| ends[1]))),
            ("tos", self.tos().map(|tos| format!("{tos:#04x}"))),
            ("ttl", text(self.ttl())),
            ("fragment", text(self.fragment)),
            ("protocol", self.protocol_name()),
            ("src port", text(self.ports().map(|ends| ends[0]))),
            ("dst port", text(self.ports().map(|ends| ends[1]))),
            ("message", self.message()),
            ("length", text(Some(self.len))),
        ]
    }

    /// Whether it is IPv4, if it has a whole IP header.
    fn is_ipv4(&self) -> Option<bool> {
        self.protocol.map(|_| self.ether_type == Some(ether_type::IPV4))
    }

    fn ttl(&self) -> Option<u8> {
        Some(self.network[if self.is_ipv4()? { 8 } else { 7 }])
    }

    fn tos(&self) -> Option<u8> {
        Some(if self.is_ipv4()? { self.network[1] } else { (be16(self.network, 0) >> 4) as u8 })
    }

    fn protocol_name(&self) -> Option<String> {
        let number = self.protocol?;
        let known = PROTOCOLS.iter().find(|entry| entry.1 == number);
        Some(known.map_or_else(|| format!("proto {number}"), |entry| entry.0.into()))
    }

    /// TCP's flags, or the kind of an ICMP message.
    fn message(&self) -> Option<String> {
        if self.protocol? == TCP {
            let flags = *self.transport.get(13)?;
            let names = ["fin", "syn", "rst", "psh", "ack", "urg", "ece", "cwr"];
            let set: Vec<_> = (0..8).filter(|bit| flags >> bit & 1 == 1).map(|bit| names[bit]).collect();
            return Some(format!("[{}]", set.join(" ")));
        }
        let icmp::Header { kind, code, word } = icmp::Header::read(self.transport)?;
        Some(match (self.protocol?, kind) {
            (ICMP, 8) | (ICMPV6, 128) => format!("echo request seq {}", word as u16),
            (ICMP, 0) | (ICMPV6, 129) => format!("echo reply seq {}", word as u16),
            (ICMP, 3) if code == 4 => format!("too big for mtu {}", word as u16),
            (ICMPV6, 2) => format!("too big for mtu {word}"),
            (ICMP, 3) | (ICMPV6, 1) => format!("unreachable code {code}"),
            (ICMP, 11) | (ICMPV6, 3) => "time exceeded".into(),
            (ICMP, 12) | (ICMPV6, 4) => "parameter problem".into(),
            (ICMPV6, 133) => "router solicitation".into(),
            (ICMPV6, 134) => "router advertisement".into(),
            (ICMPV6, 135) => "neighbor solicitation".into(),
            (ICMPV6, 136) => "neighbor advertisement".into(),
            (ICMP | ICMPV6, _) => format!("type {kind} code {code}"),
            _ => return None,
        })
    }
}
