//! Filters in the syntax of tcpdump's, as pcap-filter(7) gives it. docs/observing.md lists the
//! part that is understood, and where the meaning differs.

mod comparison;
mod parser;
mod primitive;
mod tokens;

use std::{net::IpAddr, ops::RangeInclusive, str::FromStr};

use comparison::Comparison;

use crate::{Layers, Mac, be16};

/// A test of frames. The default, like an empty text, takes them all.
#[derive(Clone, Debug, Default)]
pub struct Filter(Option<Test>);

/// Text that is not a filter.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("bad filter: {0}")]
pub struct BadFilter(String);

impl Filter {
    /// Whether it takes the frame of `len` bytes that begins with `head`.
    pub fn matches(&self, head: &[u8], len: usize) -> bool {
        self.0.as_ref().is_none_or(|test| test.holds(&Layers::new(head, len)))
    }
}

impl FromStr for Filter {
    type Err = BadFilter;

    fn from_str(text: &str) -> Result<Self, BadFilter> {
        parser::parse(text).map(Self).map_err(BadFilter)
    }
}

#[derive(Clone, Debug)]
enum Test {
    Not(Box<Test>),
    /// Taken from left to right, as `and` binds no tighter than `or`. It is flat so that a long
    /// list is not a deep tree.
    Chain(Box<Test>, Vec<(Join, Test)>),
    EtherType(u16),
    Mac(Side, Mac),
    Vlan(Option<u16>),
    Net {
        side: Side,
        address: IpAddr,
        mask: u128,
    },
    Protocol(u8),
    Ports(Side, RangeInclusive<u16>),
    Compare(Comparison),
}

#[derive(Clone, Copy, Debug)]
enum Join {
    And,
    Or,
}

#[derive(Clone, Copy, Debug)]
enum Side {
    Source,
    Destination,
    Either,
    Both,
}

impl Side {
    fn holds<T>(self, ends: Option<[T; 2]>, test: impl Fn(T) -> bool) -> bool {
        ends.is_some_and(|[source, destination]| match self {
            Self::Source => test(source),
            Self::Destination => test(destination),
            Self::Either => test(source) || test(destination),
            Self::Both => test(source) && test(destination),
        })
    }
}

fn bits(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

impl Test {
    fn and(self, other: Self) -> Self {
        Self::Chain(Box::new(self), vec![(Join::And, other)])
    }

    fn holds(&self, frame: &Layers) -> bool {
        match self {
            Self::Not(test) => !test.holds(frame),
            Self::Chain(first, rest) => {
                rest.iter().fold(first.holds(frame), |so_far, (join, test)| match join {
                    Join::And => so_far && test.holds(frame),
                    Join::Or => so_far || test.holds(frame),
                })
            }
            Self::EtherType(kind) => {
                frame.ether_type == Some(*kind) || frame.tags.iter().any(|tag| be16(tag, 0) == *kind)
            }
            Self::Mac(side, mac) => {
                let ends = frame.head.get(..12).map(|macs| [&macs[6..], &macs[..6]]);
                side.holds(ends, |end| end == mac.0)
            }
            Self::Vlan(wanted) => frame.vlans().any(|id| wanted.is_none_or(|wanted| wanted == id)),
            Self::Net { side, address, mask } => side.holds(frame.addresses, |end| {
                end.is_ipv4() == address.is_ipv4() && bits(end) & mask == bits(*address)
            }),
            Self::Protocol(protocol) => frame.has_protocol(*protocol),
            Self::Ports(side, range) => side.holds(frame.ports(), |port| range.contains(&port)),
            Self::Compare(comparison) => comparison.holds(frame),
        }
    }
}
