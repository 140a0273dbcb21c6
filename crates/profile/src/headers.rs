//! A stream's `headers`, `size` and `track`.

use std::net::IpAddr;

use penstock_control::config::{Mistake, Value};
use penstock_streams::{Field, Flaw, Header, Kind, Size, Station, Template, Tracking};
use penstock_traffic::{Endpoint, Family, SizeSpec};

use crate::{cannot_be, chosen, derive, parsed, patterns, within};

const EXAMPLE: &str = "[\"ethernet\", \"ipv4\", { type = \"udp\", dst_port = 53 }]";

/// One end of a stream: its port's number, and the hosts there.
pub type End<'a> = (usize, &'a Station);

pub fn template(entry: Value, ends: [End; 2], usual_size: &SizeSpec, seed: u64) -> Result<Template, Mistake> {
    let list = entry.require("headers", EXAMPLE)?;
    let (values, mut headers) = (list.one_or_more(), Vec::new());
    for (index, &value) in values.iter().enumerate() {
        let mut header = header(value, derive(seed, &index.to_string()))?;
        if index == 0
            && entry.get("next_hop").is_some()
            && (header.kind != Kind::Ethernet || header.get("dst").is_some())
        {
            return Err(
                value.mistake("`next_hop` needs an ethernet header with no `dst`", "remove one of them")
            );
        }
        for (name, end) in ["src", "dst"].into_iter().zip(ends) {
            address(header.kind, end).inspect(|&address| header.default_to(name, address));
        }
        headers.push(header);
    }
    let size =
        entry.get("size").map_or_else(|| Ok(Size::Mix(usual_size.clone())), |value| size(value, seed))?;
    let choices = [("full", Tracking::Full), ("count", Tracking::Count), ("none", Tracking::None)];
    let tracking = entry.get("track").map_or(Ok(Tracking::Full), |value| chosen(value, &choices))?;
    Template::new(&headers, &size, tracking).map_err(|Flaw { header, message }| match header {
        Some(index) => (values.get(index).unwrap_or(&list)).mistake(
            format!("`headers`: {message}"),
            format!("list them from the outermost, as in {EXAMPLE}"),
        ),
        None => entry.get("size").unwrap_or(entry).mistake(
            format!("`size`: {message}"),
            "change the size; the stamp takes 12 bytes, or 4 with track = \"count\", or 0 with \"none\"",
        ),
    })
}

/// A name alone, or a table of its `type` and fields.
fn header(value: Value, seed: u64) -> Result<Header, Mistake> {
    let named = if value.is_table() { value.require("type", "\"ipv4\"")? } else { value };
    let kind = chosen(named, &Kind::ALL.map(|kind| (kind.name(), kind)))?;
    fields(value, kind, seed).map_err(within(kind))
}

fn fields(value: Value, kind: Kind, seed: u64) -> Result<Header, Mistake> {
    let names = kind.fields().map(|field| field.name).chain((kind == Kind::Raw).then_some("hex"));
    if value.is_table() {
        value.allow_keys(&Vec::from_iter(names.chain(["type"])))?;
    }
    if kind == Kind::Raw {
        let hex = value.require("hex", "\"00 01 ab\"")?;
        let text = hex.text("00 01 ab")?;
        return Header::raw(text)
            .ok_or_else(|| cannot_be(hex, text, "write pairs of hex digits, such as 00 01 ab"));
    }
    let mut header = Header::new(kind);
    for (member, field) in value.members().filter_map(|member| Some((member, kind.field(member.key)?))) {
        if field.name == "checksum" && member.text("").is_ok_and(|text| text == "bad") {
            header.has_bad_checksum = true;
        } else {
            header.fields.push((field, patterns::read(member, field, derive(seed, field.name))?));
        }
    }
    Ok(header)
}

/// What a header of this kind calls that end, unless it is told.
fn address(kind: Kind, (port, station): End) -> Option<u128> {
    let family = match kind {
        Kind::Ethernet => return Some(Field::mac_value(station.mac)),
        Kind::Ipv4 => Family::Ipv4,
        Kind::Ipv6 => Family::Ipv6,
        _ => return None,
    };
    let usual = Endpoint::for_port(port, family).ip;
    let own = station.addresses.iter().map(|range| *range.start()).find(|ip| ip.is_ipv4() == usual.is_ipv4());
    Some(match own.unwrap_or(usual) {
        IpAddr::V4(ip) => ip.to_bits().into(),
        IpAddr::V6(ip) => ip.to_bits(),
    })
}

fn size(value: Value, seed: u64) -> Result<Size, Mistake> {
    const SIZES: &str = "64, \"imix\", \"64:7,594:4,1518:1\" or \"64-1518\"";
    let text = value.text_or_number(SIZES)?;
    match text.split_once('-').map(|(least, most)| (least.trim().parse(), most.trim().parse())) {
        Some((Ok(least), Ok(most))) => Ok(Size::Range { least, most, step: 1, shuffled_by: Some(seed) }),
        _ => parsed(value, SIZES).map(Size::Mix),
    }
}
