//! Every kind of header, and where its fields lie.

use std::{
    fmt,
    net::{Ipv4Addr, Ipv6Addr},
};

use penstock_packet::Mac;

/// A protocol whose header can be built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    Ethernet,
    Vlan,
    Mpls,
    Ipv4,
    Ipv6,
    Udp,
    Tcp,
    Icmp,
    Icmpv6,
    Vxlan,
    Geneve,
    Gre,
    Gtpu,
    Raw,
}

/// How a field's values are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Notation {
    Number,
    Mac,
    Ipv4,
    Ipv6,
}

/// A run of bits in a header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    /// As a profile spells it.
    pub name: &'static str,
    /// The bits before it.
    pub at: usize,
    /// Its width: up to 56, or 128.
    pub bits: usize,
    /// How its values are written.
    pub notation: Notation,
}

impl Field {
    /// One that holds a number.
    pub const fn number(name: &'static str, at: usize, bits: usize) -> Self {
        Self { name, at, bits, notation: Notation::Number }
    }

    /// Its greatest value.
    pub fn most(self) -> u128 {
        u128::MAX >> (128 - self.bits)
    }

    /// The value that `text` stands for, or what to write instead.
    pub fn parse(self, text: &str) -> Result<u128, String> {
        let value = match self.notation {
            Notation::Number => match text.strip_prefix("0x") {
                Some(hex) => u128::from_str_radix(hex, 16).ok(),
                None => text.parse().ok(),
            },
            Notation::Mac => text.parse().ok().map(Self::mac_value),
            Notation::Ipv4 => text.parse().ok().map(|ip: Ipv4Addr| ip.to_bits().into()),
            Notation::Ipv6 => text.parse().ok().map(Ipv6Addr::to_bits),
        };
        value.filter(|&value| value <= self.most()).ok_or_else(|| match self.notation {
            Notation::Number => format!("write a whole number from 0 to {}", self.most()),
            Notation::Mac => "write a MAC address such as 02:00:00:00:00:01".into(),
            Notation::Ipv4 => {
                "write an IPv4 address such as 192.0.2.1, or a range as { from = A, to = B }".into()
            }
            Notation::Ipv6 => {
                "write an IPv6 address such as 2001:db8::1, or a range as { from = A, to = B }".into()
            }
        })
    }

    /// `mac` as the value of a field.
    pub fn mac_value(mac: Mac) -> u128 {
        mac.0.into_iter().fold(0, |value, byte| value << 8 | u128::from(byte))
    }
}

/// Fields that lie end to end, from the first bit. Those with no name cannot be set.
type Row = &'static [(&'static str, usize)];

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 14] = {
        use Kind::*;
        [Ethernet, Vlan, Mpls, Ipv4, Ipv6, Udp, Tcp, Icmp, Icmpv6, Vxlan, Geneve, Gre, Gtpu, Raw]
    };

    #[rustfmt::skip]
    fn described(self) -> (&'static str, Row) {
        const ECHO: Row = &[("icmp_type", 8), ("code", 8), ("checksum", 16), ("id", 16), ("seq", 16)];
        match self {
            Self::Ethernet => ("ethernet", &[("dst", 48), ("src", 48), ("ether_type", 16)]),
            Self::Vlan => ("vlan", &[("priority", 3), ("dei", 1), ("id", 12), ("ether_type", 16)]),
            Self::Mpls => ("mpls", &[("label", 20), ("traffic_class", 3), ("bottom", 1), ("ttl", 8)]),
            Self::Ipv4 => ("ipv4", &[
                ("version", 4), ("header_length", 4), ("dscp", 6), ("ecn", 2), ("length", 16), ("id", 16),
                ("", 1), ("dont_fragment", 1), ("more_fragments", 1), ("fragment_offset", 13),
                ("ttl", 8), ("protocol", 8), ("checksum", 16), ("src", 32), ("dst", 32),
            ]),
            Self::Ipv6 => ("ipv6", &[
                ("version", 4), ("dscp", 6), ("ecn", 2), ("flow_label", 20), ("length", 16),
                ("next_header", 8), ("hop_limit", 8), ("src", 128), ("dst", 128),
            ]),
            Self::Udp => ("udp", &[("src_port", 16), ("dst_port", 16), ("length", 16), ("checksum", 16)]),
            Self::Tcp => ("tcp", &[
                ("src_port", 16), ("dst_port", 16), ("seq", 32), ("ack", 32), ("header_length", 4), ("", 4),
                ("flags", 8), ("window", 16), ("checksum", 16), ("urgent", 16),
            ]),
            Self::Icmp => ("icmp", ECHO),
            Self::Icmpv6 => ("icmpv6", ECHO),
            Self::Vxlan => ("vxlan", &[("flags", 8), ("", 24), ("vni", 24), ("", 8)]),
            Self::Geneve => ("geneve", &[("", 16), ("ether_type", 16), ("vni", 24), ("", 8)]),
            // The last two words are there only if their flags are set.
            Self::Gre => ("gre", &[
                ("checksum_present", 1), ("", 15), ("ether_type", 16), ("checksum", 16), ("", 16), ("key", 32),
            ]),
            Self::Gtpu => ("gtpu", &[("flags", 8), ("message_type", 8), ("length", 16), ("teid", 32)]),
            Self::Raw => ("raw", &[]),
        }
    }

    /// As a profile spells it.
    pub fn name(self) -> &'static str {
        self.described().0
    }

    /// Its bytes, with every optional part.
    pub(super) fn len(self) -> usize {
        self.described().1.iter().map(|(_, bits)| bits).sum::<usize>() / 8
    }

    /// Those that can be set.
    pub fn fields(self) -> impl Iterator<Item = Field> {
        let placed = self.described().1.iter().scan(0, move |end, &(name, bits)| {
            let notation = match (self, name) {
                (Self::Ethernet, "src" | "dst") => Notation::Mac,
                (Self::Ipv4, "src" | "dst") => Notation::Ipv4,
                (Self::Ipv6, "src" | "dst") => Notation::Ipv6,
                _ => Notation::Number,
            };
            *end += bits;
            Some(Field { name, at: *end - bits, bits, notation })
        });
        placed.filter(|field| !field.name.is_empty())
    }

    /// The field of this name.
    pub fn field(self, name: &str) -> Option<Field> {
        self.fields().find(|field| field.name == name)
    }

    /// The values of fields that are not set, where those are not 0.
    pub(super) fn defaults(self) -> &'static [(&'static str, u128)] {
        match self {
            Self::Mpls => &[("label", 16), ("ttl", 64)],
            Self::Ipv4 => &[("version", 4), ("header_length", 5), ("ttl", 64)],
            Self::Ipv6 => &[("version", 6), ("hop_limit", 64)],
            Self::Udp => &[("src_port", 1024), ("dst_port", 1024)],
            Self::Tcp => &[
                ("src_port", 1024),
                ("dst_port", 1024),
                ("header_length", 5),
                ("flags", 0x10),
                ("window", 65_535),
            ],
            Self::Icmp => &[("icmp_type", 8)],
            Self::Icmpv6 => &[("icmp_type", 128)],
            Self::Vxlan => &[("flags", 8)],
            Self::Gtpu => &[("flags", 0x30), ("message_type", 255)],
            Self::Ethernet | Self::Vlan | Self::Geneve | Self::Gre | Self::Raw => &[],
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(self.name())
    }
}
