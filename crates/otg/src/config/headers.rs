//! The API's headers and fields, as the generator's own.

use penstock_streams::{Field, Header, Kind, Pattern};

use super::patterns;
use crate::{Refusal, node::Node};

/// A VLAN's `tpid` that leaves the choice to the generator.
const ANY_TPID: u128 = 0xffff;

pub fn read(packet: &Node) -> Result<Vec<Header>, Refusal> {
    let mut headers = Vec::<Header>::new();
    for item in packet.items()? {
        let (name, node) = item.choice("ethernet")?;
        let header = match name {
            "custom" => {
                let bytes = node.only(&["bytes"])?.get("bytes");
                Header::raw(bytes.text()?).ok_or_else(|| bytes.invalid("it must be pairs of hex digits"))?
            }
            "gtpv1" => with_fields(Kind::Gtpu, &node)?,
            "icmp" | "icmpv6" => match node.choice("echo")? {
                ("echo", echo) => with_fields(if name == "icmp" { Kind::Icmp } else { Kind::Icmpv6 }, &echo)?,
                (_, other) => return Err(other.unsupported()),
            },
            _ => {
                let is_it = |kind: &Kind| {
                    kind.name() == name && !matches!(kind, Kind::Geneve | Kind::Gtpu | Kind::Raw)
                };
                with_fields(Kind::ALL.into_iter().find(is_it).ok_or_else(|| node.unsupported())?, &node)?
            }
        };
        // A tag's type lies in the header before it.
        if let (Kind::Vlan, Some(before)) = (header.kind, headers.last_mut())
            && let Some(field) = before.kind.field("ether_type")
        {
            let tpid =
                patterns::read(&node.get("tpid"), field)?.filter(|tpid| *tpid != Pattern::fixed(ANY_TPID));
            before.fields.extend(tpid.map(|tpid| (field, tpid)));
        }
        headers.push(header);
    }
    if headers.is_empty() {
        headers.push(Header::new(Kind::Ethernet));
    }
    for index in 0..headers.len() {
        // The model's defaults are zero, but for the port that names a tunnel.
        let is_tunnel = headers.get(index + 1).is_some_and(|next| next.kind != Kind::Raw);
        let zeroes: &[_] = match headers[index].kind {
            Kind::Udp if is_tunnel => &["src_port"],
            Kind::Udp | Kind::Tcp => &["src_port", "dst_port", "flags", "window"],
            _ => &[],
        };
        zeroes.iter().for_each(|name| headers[index].default_to(name, 0));
    }
    Ok(headers)
}

fn with_fields(kind: Kind, node: &Node) -> Result<Header, Refusal> {
    let (mut header, mut members) = (Header::new(kind), node.members()?);
    while let Some((name, member)) = members.pop() {
        match (kind, name) {
            (Kind::Vlan, "tpid") => {}
            (Kind::Ipv4, "priority") => match member.choice("dscp")? {
                ("dscp" | "tos", parts) => members.extend(parts.members()?),
                raw => members.push(raw),
            },
            _ => {
                let field = field(kind, name).ok_or_else(|| member.unsupported())?;
                match member.choice(if field.name == "checksum" { "generated" } else { "value" })? {
                    ("generated", how) if field.name == "checksum" => {
                        header.has_bad_checksum = how.one_of(&["good", "bad"])? == "bad";
                    }
                    _ => {
                        header.fields.extend(patterns::read(&member, field)?.map(|pattern| (field, pattern)))
                    }
                }
            }
        }
    }
    Ok(header)
}

fn field(kind: Kind, name: &str) -> Option<Field> {
    use Kind::*;
    const TCP_FLAGS: [&str; 9] =
        ["ecn_ns", "ecn_cwr", "ecn_echo", "ctl_urg", "ctl_ack", "ctl_psh", "ctl_rst", "ctl_syn", "ctl_fin"];
    const SERVICE_BITS: [&str; 5] = ["delay", "throughput", "reliability", "monetary", "unused"];
    let bits = |at, bits| Some(Field::number("", at, bits));
    let flag = |names: &[&str], first: usize| bits(first + names.iter().position(|flag| *flag == name)?, 1);
    kind.field(match (kind, name) {
        (Vlan, "cfi") => "dei",
        (Mpls, "bottom_of_stack") => "bottom",
        (Mpls | Ipv4, "time_to_live") => "ttl",
        (Ipv4, "total_length") | (Ipv6, "payload_length") | (Gtpu, "message_length") => "length",
        (Ipv4, "identification") | (Icmp | Icmpv6, "identifier") => "id",
        (Ipv4, "header_checksum") => "checksum",
        (Ipv4, "phb") => "dscp",
        (Ipv4, "raw") => return bits(8, 8),
        (Ipv4, "precedence") => return bits(8, 3),
        (Ipv4, "reserved") => return bits(48, 1),
        (Ipv4, _) if SERVICE_BITS.contains(&name) => return flag(&SERVICE_BITS, 11),
        (Ipv6, "traffic_class") => return bits(4, 8),
        (Tcp, "seq_num") | (Icmp | Icmpv6, "sequence_number") => "seq",
        (Tcp, "ack_num") => "ack",
        (Tcp, "data_offset") => "header_length",
        (Tcp, _) if TCP_FLAGS.contains(&name) => return flag(&TCP_FLAGS, 103),
        (Icmp | Icmpv6, "type") => "icmp_type",
        (Vxlan, "reserved0") => return bits(8, 24),
        (Vxlan, "reserved1") => return bits(56, 8),
        (Gre, "protocol") => "ether_type",
        (Gre, "version") => return bits(13, 3),
        (Gtpu, "version") => return bits(0, 3),
        (Gtpu, "protocol_type") => return bits(3, 1),
        _ => name,
    })
}
