//! Single routes from text and back, for a data plane that is running.

use std::{fmt::Write, net::IpAddr};

use ipnet::IpNet;
use penstock_dataplane::{Hop, RouteChange, Settings, Target};

use super::{
    links::Links,
    syntax::{self, Attributes, Kind},
    targets::{DEFAULT_IPV6_METRIC, Targets, default_prefix},
};
use crate::config::{Fault, addresses::is_link_local};

/// Reads routes for one VRF. Those that differ only in their prefixes are quick to read.
pub struct RouteReader<'a>(Targets<'a>);

impl<'a> RouteReader<'a> {
    /// A reader for the VRF at this position in `settings`.
    pub fn new(settings: &'a Settings, vrf: usize) -> Self {
        let mut links = Links::new(settings, vrf);
        settings.vrfs[vrf]
            .neighbors
            .iter()
            .for_each(|neighbor| links.add_neighbor(neighbor.address, neighbor.port));
        Self(Targets::new(links))
    }

    /// The change that adds the route `text`.
    pub fn add(&mut self, text: &str) -> Result<RouteChange, Fault> {
        self.read(text).map(|(prefix, metric, target)| RouteChange::Add { prefix, metric, target })
    }

    /// The change that puts the route `text` in place of any with its prefix and metric.
    pub fn replace(&mut self, text: &str) -> Result<RouteChange, Fault> {
        self.read(text).map(|(prefix, metric, target)| RouteChange::Replace { prefix, metric, target })
    }

    /// The change that deletes the route `text`, of which all but the prefix may be left out.
    pub fn delete(&mut self, text: &str) -> Result<RouteChange, Fault> {
        let (kind, prefix, attributes) = syntax::split(text.trim())?;
        let Attributes { hops, metric, is_marked_ipv6 } = Attributes::parse(attributes)?;
        if kind == Kind::Unicast && hops.is_empty() {
            let prefix = prefix.unwrap_or(default_prefix(is_marked_ipv6));
            return Ok(RouteChange::Delete {
                prefix,
                metric: metric.filter(|&metric| metric > 0 || prefix.addr().is_ipv4()),
                target: None,
            });
        }
        let (prefix, full_metric, target) = self.read(text)?;
        Ok(RouteChange::Delete { prefix, metric: metric.map(|_| full_metric), target: Some(target) })
    }

    fn read(&mut self, text: &str) -> Result<(IpNet, u32, Target), Fault> {
        let never_routed = || Fault::new("no packet is ever routed to such a prefix", "leave the route out");
        let (prefix, meaning) = self.0.parse(text.trim())?.ok_or_else(never_routed)?;
        let metric = self.0.metric(prefix, meaning)?.ok_or_else(never_routed)?;
        Ok((prefix, metric, self.0.list[meaning.target as usize].clone()))
    }
}

/// A route as `ip route` writes it, which reads back as the same.
pub fn write_route(settings: &Settings, prefix: IpNet, metric: u32, target: &Target) -> String {
    let mut text = match target {
        Target::Hops(_) => prefix.to_string(),
        Target::Blackhole => format!("blackhole {prefix}"),
        Target::Unreachable => format!("unreachable {prefix}"),
        Target::Prohibit => format!("prohibit {prefix}"),
    };
    let has_default_metric = metric == if prefix.addr().is_ipv4() { 0 } else { DEFAULT_IPV6_METRIC };
    let metric = if has_default_metric { String::new() } else { format!(" metric {metric}") };
    let is_multipath = target.hops().len() > 1;
    text += if is_multipath { &metric } else { "" };
    // Writing to a string cannot fail.
    for &Hop { port, gateway, weight } in target.hops() {
        let port = &settings.ports[port];
        text += if is_multipath { " nexthop" } else { "" };
        let _ = match gateway {
            Some(gateway) if gateway.is_ipv6() == prefix.addr().is_ipv6() => write!(text, " via {gateway}"),
            Some(gateway) => write!(text, " via {} {gateway}", syntax::family_word(gateway.is_ipv6())),
            None => Ok(()),
        };
        let _ = write!(text, " dev {}", port.name);
        let is_in_subnet = |gateway: IpAddr| {
            is_link_local(gateway) || port.addresses.iter().any(|own| own.contains(&gateway))
        };
        text += if gateway.is_none_or(is_in_subnet) { "" } else { " onlink" };
        if is_multipath {
            let _ = write!(text, " weight {weight}");
        }
    }
    if is_multipath { text } else { text + &metric }
}
