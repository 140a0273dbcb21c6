//! The part of a rule that picks packets: `PROTOCOL from ADDRESS [port PORTS] to ADDRESS [port PORTS]`.

use std::{
    fmt::{self, Display, Formatter},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    ops::RangeInclusive,
};

use ipnet::IpNet;
use penstock_packet::{
    flow::{Addresses, Masked, has_ports},
    protocol,
};
use penstock_tables::classifier::Rule;

use super::{Fault, addresses, words::Words};

const FORM: &str = "write PROTOCOL from ADDRESS to ADDRESS, as in udp from 10.0.0.0/8 to any port 53";
const PROTOCOLS: &[(&str, Option<u8>)] = &[
    ("ip", None),
    ("tcp", Some(protocol::TCP)),
    ("udp", Some(protocol::UDP)),
    ("sctp", Some(protocol::SCTP)),
    ("icmp", Some(protocol::ICMP)),
    ("icmpv6", Some(protocol::ICMPV6)),
    ("gre", Some(protocol::GRE)),
    ("esp", Some(protocol::ESP)),
];

/// The packets that a rule is about.
pub struct Selector<P> {
    pub protocol: Option<u8>,
    pub addresses: Addresses,
    /// Source and destination, if given.
    pub ports: [Option<P>; 2],
}

impl<P> Selector<P> {
    /// Leaves in `words` whatever follows.
    pub fn read(words: &mut Words, read_ports: impl Fn(&str) -> Result<P, Fault>) -> Result<Self, Fault> {
        let protocol = read_protocol(words.next())?;
        let mut read_end = |keyword| {
            match words.next() {
                Some(word) if word == keyword => {}
                Some(word) => {
                    return Err(Fault::new(format!("`{word}` stands where `{keyword}` should"), FORM));
                }
                None => return Err(Fault::new(format!("the rule has no `{keyword}`"), FORM)),
            }
            let address = read_address(words.value(keyword)?)?;
            let ports = words.skip_if("port").then(|| read_ports(words.value("port")?)).transpose()?;
            Ok((address, ports))
        };
        let ((from, from_ports), (to, to_ports)) = (read_end("from")?, read_end("to")?);
        if (from_ports.is_some() || to_ports.is_some()) && !protocol.is_some_and(has_ports) {
            let hint = "name one of them as the protocol, or remove `port`";
            return Err(Fault::new("only tcp, udp and sctp have ports", hint));
        }
        Ok(Self { protocol, addresses: join(from, to)?, ports: [from_ports, to_ports] })
    }
}

impl<P: Display> Display for Selector<P> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let protocol = protocol_name(self.protocol);
        let mut ends = match self.addresses {
            Addresses::Any => ["any"; 2].map(String::from),
            Addresses::V4(ends) => ends
                .map(|end| write_address(Ipv4Addr::from(end.value).into(), Ipv4Addr::from(end.mask).into())),
            Addresses::V6(ends) => ends
                .map(|end| write_address(Ipv6Addr::from(end.value).into(), Ipv6Addr::from(end.mask).into())),
        };
        // One address is enough to give the family.
        if let Some(end) = ends.iter_mut().find(|end| end.ends_with("/0")) {
            *end = "any".into();
        }
        for (end, ports) in ends.iter_mut().zip(&self.ports) {
            ports.iter().for_each(|ports| *end += &format!(" port {ports}"));
        }
        write!(out, "{protocol} from {} to {}", ends[0], ends[1])
    }
}

/// A rule that is all of `text`, with no action.
pub fn read_selector(text: &str) -> Result<Rule, Fault> {
    let mut words = Words(text);
    let Selector { protocol, addresses, ports } = Selector::read(&mut words, read_port_range)?;
    match words.next() {
        Some(word) => Err(Fault::new(format!("`{word}` comes after the end of the rule"), FORM)),
        None => Ok(Rule { addresses, protocol, ports: ports.map(|range| range.unwrap_or(Rule::ANY_PORT)) }),
    }
}

/// The rule as a file has it.
pub fn write_rule(rule: &Rule) -> String {
    let ports = rule.ports.each_ref().map(|range| (*range != Rule::ANY_PORT).then(|| write_range(range)));
    Selector { protocol: rule.protocol, addresses: rule.addresses, ports }.to_string()
}

fn read_protocol(word: Option<&str>) -> Result<Option<u8>, Fault> {
    let word =
        word.filter(|&word| word != "from").ok_or_else(|| Fault::new("the rule has no protocol", FORM))?;
    match PROTOCOLS.iter().find(|(name, _)| *name == word) {
        Some(&(_, number)) => Ok(number),
        None if word.starts_with(|first: char| first.is_ascii_digit()) => {
            word.parse().map(Some).map_err(|_| {
                Fault::new(format!("`{word}` is not a protocol"), "use a name, or a number from 0 to 255")
            })
        }
        None if ["ipv4", "ipv6", "any"].contains(&word) => Err(Fault::new(
            format!("`{word}` is not a protocol"),
            "write `ip`; the addresses give the family",
        )),
        None => Err(Fault::unknown("protocol", word, PROTOCOLS.iter().map(|(name, _)| *name))),
    }
}

/// An address and its mask, from a host, a prefix or `ADDRESS/MASK`. `None` is `any`.
fn read_address(text: &str) -> Result<Option<[IpAddr; 2]>, Fault> {
    if text == "any" {
        return Ok(None);
    }
    let with_mask =
        text.split_once('/').and_then(|(address, mask)| Some([address.parse().ok()?, mask.parse().ok()?]));
    let [address, mask] = match with_mask {
        Some(pair) => pair,
        None => addresses::prefix(text).map(|prefix| [prefix.addr(), prefix.netmask()])?,
    };
    let masked: IpAddr = match (address, mask) {
        (IpAddr::V4(address), IpAddr::V4(mask)) => (address & mask).into(),
        (IpAddr::V6(address), IpAddr::V6(mask)) => (address & mask).into(),
        _ => return Err(Fault::new(format!("`{text}` has a mask of the other family"), "write both alike")),
    };
    if masked != address {
        let inverse = match mask {
            IpAddr::V4(mask) => IpAddr::V4(!mask),
            IpAddr::V6(mask) => IpAddr::V6(!mask),
        };
        let hint = match IpNet::with_netmask(address, inverse) {
            Ok(meant) if with_mask.is_some() => {
                format!("a wildcard mask is the other way round: write {}", meant.trunc())
            }
            _ => format!("write {}, or {address} for the one host", write_address(masked, mask)),
        };
        return Err(Fault::new(format!("`{text}` has bits set outside its mask"), hint));
    }
    Ok(Some([address, mask]))
}

fn write_address(address: IpAddr, mask: IpAddr) -> String {
    match IpNet::with_netmask(address, mask) {
        Ok(host) if host == IpNet::from(address) => address.to_string(),
        Ok(prefix) => prefix.to_string(),
        Err(_) => format!("{address}/{mask}"),
    }
}

fn join(from: Option<[IpAddr; 2]>, to: Option<[IpAddr; 2]>) -> Result<Addresses, Fault> {
    let ipv4 = |end: Option<[IpAddr; 2]>| match end {
        None => Some(Masked::default()),
        Some([IpAddr::V4(address), IpAddr::V4(mask)]) => Some(Masked::new(address.to_bits(), mask.to_bits())),
        Some(_) => None,
    };
    let ipv6 = |end: Option<[IpAddr; 2]>| match end {
        None => Some(Masked::default()),
        Some([IpAddr::V6(address), IpAddr::V6(mask)]) => Some(Masked::new(address.to_bits(), mask.to_bits())),
        Some(_) => None,
    };
    match (ipv4(from).zip(ipv4(to)), ipv6(from).zip(ipv6(to))) {
        (Some(_), Some(_)) => Ok(Addresses::Any),
        (Some(ends), None) => Ok(Addresses::V4(ends.into())),
        (None, Some(ends)) => Ok(Addresses::V6(ends.into())),
        (None, None) => {
            Err(Fault::new("the two addresses are of different families", "write a rule for each"))
        }
    }
}

/// `PORT` or `FIRST-LAST`.
pub fn read_port_range(text: &str) -> Result<RangeInclusive<u16>, Fault> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range: Option<RangeInclusive<u16>> =
        first.parse().ok().zip(last.parse().ok()).map(|(first, last)| first..=last);
    range.filter(|range| !range.is_empty()).ok_or_else(|| {
        let hint = "use a number from 0 to 65535, or a range from low to high such as 1024-2047";
        Fault::new(format!("`port` cannot be `{text}`"), hint)
    })
}

/// As [`read_port_range`] takes it.
pub fn write_range(range: &RangeInclusive<u16>) -> String {
    match (range.start(), range.end()) {
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("{first}-{last}"),
    }
}

/// Its name in a rule, or else its number.
pub fn protocol_name(protocol: Option<u8>) -> String {
    let name = PROTOCOLS.iter().find(|(_, number)| *number == protocol);
    name.map_or_else(|| protocol.unwrap_or_default().to_string(), |(name, _)| (*name).into())
}
