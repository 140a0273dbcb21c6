//! Tests such as `tcp`, `vlan 7` and `ip src net 10.0.0.0/8`.

use std::net::{IpAddr, Ipv4Addr};

use super::{
    Side, Test, bits, comparison,
    tokens::{Tokens, named, number},
};
use crate::{
    Mac,
    ethernet::ether_type::{ARP, IPV4, IPV6},
    layers::PROTOCOLS,
    protocol::{ICMP, ICMPV6, IGMP, SCTP, TCP, UDP},
};

const ETHER_TYPES: [(&str, u16); 3] = [("ip", IPV4), ("ip6", IPV6), ("arp", ARP)];
const KINDS: [(&str, Kind); 5] = [
    ("host", Kind::Host),
    ("net", Kind::Net),
    ("port", Kind::Port),
    ("portrange", Kind::PortRange),
    ("proto", Kind::Protocol),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layer {
    Ether,
    Network(u16),
    Transport(u8),
}

impl Layer {
    pub fn named(word: &str) -> Option<Self> {
        let network = named(&ETHER_TYPES, word).map(Self::Network);
        network.or(named(&PROTOCOLS, word).map(Self::Transport)).or((word == "ether").then_some(Self::Ether))
    }

    /// The test that a frame has this layer, unless all have.
    pub fn presence(self) -> Option<Test> {
        Some(match self {
            Self::Ether => return None,
            Self::Network(kind) => Test::EtherType(kind),
            Self::Transport(protocol @ (ICMP | IGMP)) => Test::EtherType(IPV4).and(Test::Protocol(protocol)),
            Self::Transport(ICMPV6) => Test::EtherType(IPV6).and(Test::Protocol(ICMPV6)),
            Self::Transport(protocol) => Test::Protocol(protocol),
        })
    }

    /// `test`, for frames that have this layer.
    pub fn with(self, test: Test) -> Test {
        match self.presence() {
            Some(presence) => presence.and(test),
            None => test,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Host,
    Net,
    Port,
    PortRange,
    Protocol,
}

/// The words before a value.
#[derive(Clone, Copy)]
pub struct Qualifiers {
    layer: Option<Layer>,
    side: Side,
    kind: Kind,
}

pub enum Head {
    Whole(Test),
    Qualifiers(Qualifiers),
}

/// Reads a test up to its value, if one begins here.
pub fn head(tokens: &mut Tokens) -> Result<Option<Head>, String> {
    if tokens.skip(&["vlan"]) {
        let has_id = tokens.peek(0).is_some_and(|token| token.starts_with(|c: char| c.is_ascii_digit()));
        let id = has_id.then(|| tokens.need("an ID up to 4095", |id| number(id).filter(|&id| id < 4096)));
        return Ok(Some(Head::Whole(Test::Vlan(id.transpose()?))));
    }
    let (first, layer) = (tokens.peek(0).unwrap_or_default(), tokens.take(Layer::named));
    let group = tokens.take(|word| match (layer.unwrap_or(Layer::Ether), word) {
        (Layer::Ether, "broadcast") => Some(Test::Mac(Side::Destination, Mac::BROADCAST)),
        (layer, "multicast") => comparison::multicast(layer),
        _ => None,
    });
    if let Some(test) = group {
        return Ok(Some(Head::Whole(test)));
    }
    let side = side(tokens);
    let (word, kind) = (tokens.peek(0).unwrap_or_default(), tokens.take(|word| named(&KINDS, word)));
    if side.is_none() && kind.is_none() {
        let test = layer.map(|layer| layer.presence().ok_or_else(|| tokens.expected("`host` or `proto`")));
        return Ok(test.transpose()?.map(Head::Whole));
    }
    let (word, kind) = kind.map_or(("host", Kind::Host), |kind| (word, kind));
    let fits = match (layer, kind) {
        (_, Kind::Protocol) if side.is_some() => false,
        (None, _) | (Some(Layer::Network(_)), Kind::Host | Kind::Net) => true,
        (Some(Layer::Ether), _) => matches!(kind, Kind::Host | Kind::Protocol),
        (Some(Layer::Network(network)), _) => kind == Kind::Protocol && network != ARP,
        (Some(Layer::Transport(protocol)), _) => {
            matches!(kind, Kind::Port | Kind::PortRange) && matches!(protocol, TCP | UDP | SCTP)
        }
    };
    let qualifiers = Qualifiers { layer, side: side.unwrap_or(Side::Either), kind };
    let misfit = || format!("`{first}` does not go with `{word}`; join two tests with `and`");
    fits.then_some(Some(Head::Qualifiers(qualifiers))).ok_or_else(misfit)
}

fn side(tokens: &mut Tokens) -> Option<Side> {
    let (side, other) = tokens
        .take(|word| named(&[("src", (Side::Source, "dst")), ("dst", (Side::Destination, "src"))], word))?;
    if tokens.peek(1) == Some(other)
        && let Some(both) = tokens.take(|word| named(&[("or", Side::Either), ("and", Side::Both)], word))
    {
        tokens.skip(&[other]);
        return Some(both);
    }
    Some(side)
}

impl Qualifiers {
    /// Reads the value that they qualify.
    pub fn value(self, tokens: &mut Tokens) -> Result<Test, String> {
        let Self { layer, side, kind } = self;
        // tcpdump needs a backslash before a name that is also a keyword.
        let bare = |word: &str| word.trim_start_matches('\\').to_owned();
        let test = match (kind, layer) {
            (Kind::Host, Some(Layer::Ether)) => {
                Test::Mac(side, tokens.need("a MAC address", |word| word.parse().ok())?)
            }
            (Kind::Protocol, Some(Layer::Ether)) => Test::EtherType(
                tokens.need("an EtherType", |word| number(word).or(named(&ETHER_TYPES, &bare(word))))?,
            ),
            (Kind::Protocol, _) => Test::Protocol(
                tokens.need("an IP protocol", |word| number(word).or(named(&PROTOCOLS, &bare(word))))?,
            ),
            (Kind::Host | Kind::Net, _) => self.network(tokens)?,
            (Kind::Port, _) => {
                let port = tokens.need("a port number up to 65535", number)?;
                Test::Ports(side, port..=port)
            }
            (Kind::PortRange, _) => tokens.need("a range of ports such as 6000-6010", |word| {
                let (from, to) = word.split_once('-').unwrap_or((word, word));
                let (from, to): (u16, u16) = (from.parse().ok()?, to.parse().ok()?);
                Some(Test::Ports(side, from.min(to)..=from.max(to)))
            })?,
        };
        Ok(layer.unwrap_or(Layer::Ether).with(test))
    }

    fn network(self, tokens: &mut Tokens) -> Result<Test, String> {
        let word = tokens.peek(0).unwrap_or_default();
        let (address, mut mask) = match self.kind {
            Kind::Host => (tokens.need("an IP address", |word| word.parse().ok())?, u128::MAX),
            _ => tokens.need("a prefix such as 10.0.0.0/8", prefix)?,
        };
        if self.kind == Kind::Net && address.is_ipv4() && !word.contains('/') && tokens.skip(&["mask"]) {
            mask = bits(tokens.need("a mask", |word| word.parse::<Ipv4Addr>().ok())?.into());
        }
        if bits(address) & !mask != 0 {
            Err(format!("`{word}` has bits set beyond its prefix"))
        } else if self.layer.is_some_and(|layer| (layer == Layer::Network(IPV6)) != address.is_ipv6()) {
            Err(format!("`{word}` is of the other IP version"))
        } else {
            Ok(Test::Net { side: self.side, address, mask })
        }
    }
}

/// An address and its mask. `10.1` stands for `10.1.0.0/16`.
fn prefix(word: &str) -> Option<(IpAddr, u128)> {
    let (address, len) = word.split_once('/').map_or((word, None), |(address, len)| (address, Some(len)));
    let (address, width, written): (IpAddr, u32, _) = if address.contains(':') {
        (address.parse().ok()?, 128, 128)
    } else {
        let parts = address.split('.').count();
        ((address.to_owned() + &".0".repeat(4_usize.checked_sub(parts)?)).parse().ok()?, 32, 8 * parts as u32)
    };
    let len = len.map_or(Some(written), |len| len.parse().ok())?;
    Some((address, u128::MAX.checked_shl(width.checked_sub(len)?).unwrap_or(0)))
}
