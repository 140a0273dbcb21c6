//! Turns the text after a prefix into a [`Target`], once for all the routes that share it.

use std::net::IpAddr;

use foldhash::{HashMap, HashSet};
use ipnet::IpNet;
use penstock_dataplane::{Hop, PortIndex, RoutingSettings, Target};

use super::{
    links::Links,
    syntax::{self, Attributes, Kind, WrittenHop},
};
use crate::config::Fault;

/// Bounds the memory that a file whose lines all differ can take. Further texts are parsed each time.
const MOST_REMEMBERED: usize = 1 << 16;

/// What a route's attributes come to.
#[derive(Clone, Copy)]
pub struct Meaning {
    pub target: u32,
    pub metric: u32,
    /// Which family `default` stands for.
    pub is_default_ipv6: bool,
    /// One of its ports whose MTU is too small for IPv6.
    pub narrow_port: Option<u16>,
    /// For IPv4 and IPv6: a gateway does not name this family as its own, so the route must share it.
    has_plain_gateway: [bool; 2],
}

impl Meaning {
    /// Whether its gateways can be those of a route to `prefix`.
    #[inline]
    pub fn suits(self, prefix: IpNet) -> bool {
        !self.has_plain_gateway[usize::from(prefix.addr().is_ipv4())]
    }
}

pub struct Targets<'a> {
    links: &'a Links<'a>,
    indexes: HashMap<Target, u32>,
    remembered: [HashMap<Box<[u8]>, Meaning>; Kind::COUNT],
    unreachable: HashSet<(IpAddr, PortIndex)>,
    /// Gateways newly found to have no neighbour entry, for the caller to take.
    pub to_warn_of: Vec<(IpAddr, PortIndex)>,
}

impl<'a> Targets<'a> {
    pub fn new(links: &'a Links<'a>) -> Self {
        let (indexes, remembered, unreachable, to_warn_of) = Default::default();
        Self { links, indexes, remembered, unreachable, to_warn_of }
    }

    pub fn meaning(&mut self, kind: Kind, text: &str) -> Result<Meaning, Fault> {
        self.recall(kind, text.as_bytes()).map_or_else(|| self.learn(kind, text), Ok)
    }

    /// The meaning of a text that has been read before.
    #[inline]
    pub fn recall(&self, kind: Kind, text: &[u8]) -> Option<Meaning> {
        self.remembered[kind as usize].get(text).copied()
    }

    fn learn(&mut self, kind: Kind, text: &str) -> Result<Meaning, Fault> {
        let Attributes { hops, metric, is_marked_ipv6 } = Attributes::parse(text)?;
        let target = match kind {
            Kind::Unicast => Target::Hops(self.resolve_all(&hops)?),
            // Linux shows IPv6 routes of these types with `dev lo`.
            _ if hops.iter().any(|hop| hop.via.is_some() || hop.dev != Some("lo")) => {
                return Err(Fault::new(
                    "a route that drops its packets has no hop",
                    "remove the hop, or the type",
                ));
            }
            Kind::Blackhole => Target::Blackhole,
            Kind::Unreachable => Target::Unreachable,
            Kind::Prohibit => Target::Prohibit,
        };
        let plain_gateways = || hops.iter().filter(|hop| !hop.names_family).filter_map(|hop| hop.via);
        let has_plain_gateway =
            [false, true].map(|is_ipv6| plain_gateways().any(|via| via.is_ipv6() == is_ipv6));
        let narrow_hop = match &target {
            Target::Hops(hops) => hops.iter().find(|hop| !self.links.ports.carries_ipv6(hop.port)),
            _ => None,
        };
        let meaning = Meaning {
            narrow_port: narrow_hop.map(|hop| hop.port as u16),
            target: self.index(target)?,
            metric: metric.unwrap_or(0),
            is_default_ipv6: has_plain_gateway[1] || (is_marked_ipv6 && !has_plain_gateway[0]),
            has_plain_gateway,
        };
        let remembered = &mut self.remembered[kind as usize];
        if remembered.len() < MOST_REMEMBERED {
            remembered.insert(text.as_bytes().into(), meaning);
        }
        Ok(meaning)
    }

    fn index(&mut self, target: Target) -> Result<u32, Fault> {
        const MOST: usize = RoutingSettings::MOST_TARGETS;
        let next = self.indexes.len() as u32;
        match *self.indexes.entry(target).or_insert(next) {
            index if (index as usize) < MOST => Ok(index),
            _ => {
                Err(Fault::new("the routes have too many different sets of hops", format!("keep to {MOST}")))
            }
        }
    }

    fn resolve_all(&mut self, written: &[WrittenHop]) -> Result<Vec<Hop>, Fault> {
        if written.len() > Hop::MOST {
            return Err(Fault::new("the route has too many hops", format!("keep to {}", Hop::MOST)));
        }
        let mut hops = written.iter().map(|hop| self.resolve(hop)).collect::<Result<Vec<_>, _>>()?;
        // One form for each meaning, so that routes which agree compare equal.
        match &mut hops[..] {
            [] => return Err(syntax::leads_nowhere()),
            [only] => only.weight = 1,
            several => several.sort_by_key(|hop| (hop.port, hop.gateway, hop.weight)),
        }
        Ok(hops)
    }

    fn resolve(&mut self, written: &WrittenHop) -> Result<Hop, Fault> {
        let (links, weight) = (self.links, written.weight.unwrap_or(1));
        let Some(gateway) = written.via else {
            let port = links.ports.routed(written.dev.ok_or_else(syntax::leads_nowhere)?)?;
            return Ok(Hop { port, gateway: None, weight });
        };
        let port = links.port_of_station(gateway, written.dev)?;
        if !written.onlink && !links.is_on_link(gateway, port) {
            let message = format!("{gateway} is in no subnet of port `{}`", links.ports.name(port));
            return Err(Fault::new(
                message,
                "check both; if it is on that link, add `onlink` or list it in `neighbors`",
            ));
        }
        if !links.has_neighbor(gateway, port) && self.unreachable.insert((gateway, port)) {
            self.to_warn_of.push((gateway, port));
        }
        Ok(Hop { port, gateway: Some(gateway), weight })
    }

    /// Each at the position that its [`Meaning`]s give.
    pub fn into_list(self) -> Vec<Target> {
        let mut list = vec![Target::Blackhole; self.indexes.len()];
        self.indexes.into_iter().for_each(|(target, index)| list[index as usize] = target);
        list
    }
}
