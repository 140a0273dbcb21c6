//! A route as ip-route(8) writes it: `[TYPE] PREFIX ATTRIBUTE...`.

use std::net::IpAddr;

use ipnet::IpNet;
use penstock_dataplane::Hop;

use crate::config::{
    Fault, addresses,
    words::{Words, set_once, split_word},
};

/// What `ip route show` prints that has no bearing on a forwarded packet: with a value, and without.
const IGNORED_PAIRS: &[&str] = &[
    "proto", "protocol", "scope", "expires", "nhid", "realm", "realms", "error", "advmss", "hoplimit",
    "initcwnd", "initrwnd", "congctl", "quickack", "window",
];
const IGNORED_FLAGS: &[&str] =
    &["linkdown", "offload", "trap", "rt_offload", "rt_trap", "rt_offload_failed", "notify"];
/// These do have a bearing, so to ignore them would be to forward wrongly.
const UNSUPPORTED: &[&str] = &["from", "tos", "dsfield", "encap", "mtu", "vrf", "dead"];
const UNSUPPORTED_TYPES: &[&str] = &["local", "broadcast", "multicast", "anycast", "throw", "nat"];
const FORM: &str =
    "write PREFIX via ADDRESS, PREFIX dev PORT, or blackhole, unreachable or prohibit and then PREFIX";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Unicast,
    Blackhole,
    Unreachable,
    Prohibit,
}

impl Kind {
    pub const COUNT: usize = 4;

    fn named(word: &str) -> Option<Self> {
        match word {
            "unicast" => Some(Self::Unicast),
            "blackhole" => Some(Self::Blackhole),
            "unreachable" => Some(Self::Unreachable),
            "prohibit" => Some(Self::Prohibit),
            _ => None,
        }
    }
}

/// Splits a route into its type, its prefix (`None` for `default`) and the text of its attributes.
pub fn split(route: &str) -> Result<(Kind, Option<IpNet>, &str), Fault> {
    let (first, rest) = split_word(route);
    let (kind, (word, attributes)) = match Kind::named(first) {
        Some(kind) => (kind, split_word(rest)),
        None => (Kind::Unicast, (first, rest)),
    };
    if word == "default" {
        return Ok((kind, None, attributes));
    }
    let prefix = addresses::prefix(word).map_err(|fault| explain_start(word).unwrap_or(fault))?;
    if prefix.addr() != prefix.network() {
        let hint = format!(
            "write {} for the subnet, or {} for the one host",
            prefix.trunc(),
            IpNet::from(prefix.addr())
        );
        return Err(Fault::new(format!("{prefix} has host bits set"), hint));
    }
    Ok((kind, Some(prefix), attributes))
}

/// What is wrong with a word that stands where the prefix should, unless it is a try at one.
#[cold]
fn explain_start(word: &str) -> Option<Fault> {
    Some(match word {
        "" | "via" | "dev" => Fault::new("the route has no prefix", FORM),
        "nexthop" => Fault::new("`nexthop` follows no route", "put the prefix on the line before it"),
        "ip" | "route" | "add" => {
            Fault::new("this is a command, not a route", "keep only what follows `ip route add`")
        }
        _ if UNSUPPORTED_TYPES.contains(&word) => {
            Fault::new(format!("`{word}` routes are not supported"), "remove it")
        }
        _ if word.chars().all(char::is_alphabetic) => {
            Fault::unknown("prefix or type", word, ["default", "blackhole", "unreachable", "prohibit"])
        }
        _ => return None,
    })
}

/// What follows the prefix.
#[derive(Default)]
pub struct Attributes<'a> {
    pub hops: Vec<WrittenHop<'a>>,
    pub metric: Option<u32>,
    /// It has an attribute that only an IPv6 route can.
    pub is_marked_ipv6: bool,
}

#[derive(Default, PartialEq)]
pub struct WrittenHop<'a> {
    pub via: Option<IpAddr>,
    /// `via inet` or `via inet6`, which lets the gateway's family differ from the route's.
    pub names_family: bool,
    pub dev: Option<&'a str>,
    pub weight: Option<u16>,
    pub onlink: bool,
}

impl<'a> Attributes<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Fault> {
        let (mut all, mut hop, mut is_multipath) = (Self::default(), WrittenHop::default(), false);
        let mut words = Words(text);
        while let Some(word) = words.next() {
            match word {
                "nexthop" if is_multipath => all.hops.push(std::mem::take(&mut hop)),
                "nexthop" if hop == WrittenHop::default() => is_multipath = true,
                "nexthop" => {
                    return Err(Fault::new(
                        "the first hop has no `nexthop`",
                        "put `nexthop` before each hop",
                    ));
                }
                "via" => hop.read_via(&mut words)?,
                "dev" => set_once(&mut hop.dev, word, words.value(word)?)?,
                "weight" => set_once(&mut hop.weight, word, words.number(word, 1..=Hop::MOST_WEIGHT)?)?,
                "onlink" => hop.onlink = true,
                "metric" => set_once(&mut all.metric, word, words.number(word, 0..=u32::MAX)?)?,
                "src" => all.is_marked_ipv6 |= words.value(word)?.contains(':'),
                "pref" => all.is_marked_ipv6 |= words.value(word).map(|_| true)?,
                "table" if matches!(words.value(word)?, "main" | "254") => {}
                _ if IGNORED_PAIRS.contains(&word) => _ = words.value(word)?,
                _ if IGNORED_FLAGS.contains(&word) => {}
                // `ip -oneline` prints this in place of a line break.
                "\\" => {}
                _ => return Err(explain_attribute(word)),
            }
        }
        if is_multipath || hop != WrittenHop::default() {
            all.hops.push(hop);
        }
        Ok(all)
    }
}

impl WrittenHop<'_> {
    fn read_via(&mut self, words: &mut Words) -> Result<(), Fault> {
        let first = words.value("via")?;
        self.names_family = matches!(first, "inet" | "inet6");
        let gateway = addresses::station(if self.names_family { words.value(first)? } else { first })?;
        if self.names_family && first != family_word(gateway.is_ipv6()) {
            let hint = format!("write via {} {gateway}", family_word(gateway.is_ipv6()));
            return Err(Fault::new(format!("{gateway} is not an `{first}` address"), hint));
        }
        set_once(&mut self.via, "via", gateway)
    }
}

pub fn family_word(is_ipv6: bool) -> &'static str {
    if is_ipv6 { "inet6" } else { "inet" }
}

pub fn leads_nowhere() -> Fault {
    Fault::new("the route has a hop with neither `via` nor `dev`, or no hop", FORM)
}

fn explain_attribute(word: &str) -> Fault {
    match word {
        "table" => Fault::new("there is no table but `main`", "remove the route, or its `table`"),
        _ if UNSUPPORTED.contains(&word) => {
            Fault::new(format!("`{word}` is not supported"), "remove it, or the route")
        }
        _ if Kind::named(word).is_some() => {
            Fault::new(format!("`{word}` comes after the prefix"), format!("write {word} PREFIX"))
        }
        _ if word.parse::<IpAddr>().is_ok() => Fault::new(
            format!("no keyword comes before {word}"),
            "write a gateway after `via`, and a mask as /LENGTH",
        ),
        _ => Fault::unknown("word", word, ["via", "dev", "nexthop", "weight", "onlink", "metric"]),
    }
}
