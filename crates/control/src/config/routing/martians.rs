//! Routes that can never match, because the router drops such packets before it looks them up.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use ipnet::IpNet;

use super::entry::Entry;
use crate::config::{Fault, words::Words};

const fn ipv4(first: u8, length: u8) -> IpNet {
    IpNet::new_assert(IpAddr::V4(Ipv4Addr::new(first, 0, 0, 0)), length)
}

const fn ipv6(bits: u128, length: u8) -> IpNet {
    IpNet::new_assert(IpAddr::V6(Ipv6Addr::from_bits(bits)), length)
}

/// The destinations that are dropped as `martian-destination` or `not-unicast`.
const SPACES: [IpNet; 6] =
    [ipv4(0, 8), ipv4(127, 8), ipv4(224, 3), ipv6(0, 127), ipv6(0xffff << 32, 96), ipv6(0xff << 120, 8)];

/// Whether it is a host's route to itself, such as the `::1 dev lo` that `ip -6 route show` prints.
pub fn is_loopback_route(prefix: IpNet, attributes: &str) -> bool {
    // With no host bits set, a prefix that begins at a loopback address lies wholly among them.
    prefix.addr().is_loopback()
        && Words(attributes).zip(Words(attributes).skip(1)).any(|pair| pair == ("dev", "lo"))
}

/// One warning for each file that has such routes, with the route to put it at. Searching the
/// `sorted` entries costs a large table nothing for each line.
pub fn warnings(sorted: &[Entry]) -> impl Iterator<Item = (&Entry, Fault)> {
    // A default route that lacks its length matters most.
    let rank = |entry: &Entry| (!is_meant_as_default(entry.prefix()), entry.line);
    let mut files = BTreeMap::new();
    for space in SPACES {
        let from_start = &sorted[sorted.partition_point(|entry| entry.prefix() < space)..];
        for entry in from_start.iter().take_while(|entry| space.contains(&entry.prefix())) {
            let (shown, count) = files.entry(entry.file).or_insert((entry, 0));
            *shown = std::cmp::min_by_key(*shown, entry, |entry| rank(entry));
            *count += 1;
        }
    }
    files.into_values().map(|(shown, count)| (shown, never_matches(shown.prefix(), count)))
}

fn is_meant_as_default(prefix: IpNet) -> bool {
    prefix.addr().is_unspecified() && prefix.prefix_len() == prefix.max_prefix_len()
}

fn never_matches(prefix: IpNet, count: usize) -> Fault {
    let routes = match count {
        1 => format!("the route to {prefix}"),
        _ => format!("{count} routes in this file, such as the one to {prefix},"),
    };
    let hint = match count {
        _ if is_meant_as_default(prefix) => {
            format!("for every address, write {}/0 or `default`", prefix.addr())
        }
        1 => "remove it".into(),
        _ => "remove them".into(),
    };
    Fault::new(
        format!("{routes} can never match: martian, loopback and multicast addresses are not routed"),
        hint,
    )
}
