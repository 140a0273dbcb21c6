//! `[ports.N]`: the hosts that each port stands for.

use std::{net::IpAddr, ops::RangeInclusive};

use penstock_control::config::{Mistake, Value};
use penstock_packet::Mac;
use penstock_streams::Station;
use penstock_traffic::{Endpoint, Family};

use crate::{cannot_be, within};

/// A station for each of so many `ports`. A lone port has a second, for the far end.
pub fn read(root: Value, ports: usize) -> Result<Vec<Station>, Mistake> {
    let usual = |port| Station::new(Endpoint::for_port(port, Family::Ipv4).mac);
    let mut stations: Vec<_> = (0..ports.max(2)).map(usual).collect();
    for entry in root.entries_of("ports")? {
        let port = entry
            .key
            .parse()
            .ok()
            .filter(|&port: &usize| port < ports)
            .ok_or_else(|| no_port(entry, entry.key, ports))?;
        read_one(entry, &mut stations[port]).map_err(within(format!("port {port}")))?;
    }
    Ok(stations)
}

pub fn no_port(value: Value, port: &str, ports: usize) -> Mistake {
    let hint = format!("ports are numbered from 0 in the order of --port, and {ports} were given");
    value.mistake(format!("there is no port `{port}`"), hint)
}

fn read_one(entry: Value, station: &mut Station) -> Result<(), Mistake> {
    entry.allow_keys(&["mac", "addresses"])?;
    if let Some(value) = entry.get("mac") {
        let text = value.text("02:00:00:00:00:01")?;
        let mac = text.parse().ok().filter(|mac: &Mac| mac.is_station());
        station.mac =
            mac.ok_or_else(|| cannot_be(value, text, "write a unicast address such as 02:00:00:00:00:01"))?;
    }
    let addresses = entry.get("addresses").map(Value::one_or_more).unwrap_or_default();
    station.addresses = addresses.into_iter().map(range).collect::<Result<_, _>>()?;
    Ok(())
}

fn range(value: Value) -> Result<RangeInclusive<IpAddr>, Mistake> {
    let text = value.text("10.0.0.2")?;
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match [first, last].map(|ip| ip.trim().parse::<IpAddr>()) {
        [Ok(first), Ok(last)] if first <= last && first.is_ipv4() == last.is_ipv4() => Ok(first..=last),
        _ => Err(cannot_be(
            value,
            text,
            "write an address with no prefix length, or a range such as 10.0.0.2-10.0.0.99",
        )),
    }
}
