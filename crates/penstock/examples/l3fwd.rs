//! An IPv4 router on one core: `l3fwd ROUTES DEVICE...`
//!
//! A line of ROUTES is `PREFIX PORT GATEWAY-MAC OWN-MAC`, where PORT counts the devices from 0. It checks
//! headers and counts hops, but has no ARP, ICMP or fragmentation, and drops what would need them.

#![forbid(unsafe_code)]

use std::{collections::HashMap, net::Ipv4Addr};

use penstock::{Error, Packet, Port, Runtime, ipv4, tables::PrefixReader, tables::PrefixTable};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Hop {
    port: usize,
    macs: [u8; 12],
}

fn parse_route(line: &str) -> Option<(Ipv4Addr, u8, Hop)> {
    let [prefix, port, gateway, own] = Vec::from_iter(line.split_whitespace())[..] else { return None };
    let (address, len) = prefix.split_once('/')?;
    let bytes = gateway.split(':').chain(own.split(':')).map(|byte| u8::from_str_radix(byte, 16).ok());
    let macs = bytes.collect::<Option<Vec<_>>>()?.try_into().ok()?;
    Some((address.parse().ok()?, len.parse().ok()?, Hop { port: port.parse().ok()?, macs }))
}

/// A prefix's value is the place of its hop. Few different values keep the table small.
fn read_routes(path: &str, ports: usize) -> Result<(PrefixTable<Ipv4Addr>, Vec<Hop>), Error> {
    let text = std::fs::read_to_string(path).map_err(|error| Error::new(format!("{path}: {error}")))?;
    let (mut prefixes, mut hops, mut places) = (Vec::new(), Vec::new(), HashMap::new());
    for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        let route = parse_route(line).filter(|(.., hop)| hop.port < ports);
        let mistake = || Error::new(format!("{path}:{number}: write PREFIX PORT GATEWAY-MAC OWN-MAC"));
        let (address, len, hop) = route.ok_or_else(mistake)?;
        let place = *places.entry(hop).or_insert(hops.len());
        hops.extend((place == hops.len()).then_some(hop));
        prefixes.push((address, len, place as u32));
    }
    Ok((PrefixTable::new(prefixes)?, hops))
}

fn route(runtime: &Runtime, mut ports: Vec<Port>, mut table: PrefixReader<Ipv4Addr>, hops: &[Hop]) {
    let (mut packets, mut addresses, mut found) = (Vec::new(), Vec::new(), Vec::new());
    let mut outputs = Vec::from_iter(ports.iter().map(|_| Vec::new()));
    let (mut received, mut sent) = (0, 0);
    while runtime.is_running() {
        for input in 0..ports.len() {
            received += ports[input].receive(&mut packets);
            // A pass over the batch for each step lets the waits for memory overlap.
            addresses.clear();
            let checked = Packet::prefetched(&mut packets).map(|it| ipv4::destination(it.bytes(), it.len()));
            addresses.extend(checked.map(|address| address.unwrap_or(Ipv4Addr::UNSPECIFIED)));
            table.look_up(&addresses, &mut found);
            for ((mut packet, place), address) in packets.drain(..).zip(&found).zip(&addresses) {
                let frame = packet.bytes_mut();
                if let Some(place) = place.filter(|_| !address.is_unspecified() && ipv4::count_hop(frame)) {
                    let hop = &hops[place as usize];
                    frame[..12].copy_from_slice(&hop.macs);
                    outputs[hop.port].push(packet);
                }
            }
            for (port, output) in ports.iter_mut().zip(&mut outputs).filter(|(_, it)| !it.is_empty()) {
                sent += port.send(output);
                output.clear();
            }
        }
    }
    println!("sent {sent}, dropped {}", received - sent);
}

fn main() -> Result<(), Error> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [routes, devices @ ..] = &arguments[..] else {
        return Err(Error::new("usage: l3fwd ROUTES DEVICE..."));
    };
    let (table, hops) = read_routes(routes, devices.len())?;
    let (runtime, ports) = Runtime::builder().devices(devices).start()?;
    if ports.iter().any(|port| port.queue() > 0) {
        return Err(Error::new("give each device one queue"));
    }
    runtime.stop_on_signals()?;
    let reader = table.reader();
    let worker = runtime.spawn(0, move |runtime| route(runtime, ports, reader, &hops))?;
    eprintln!("ready");
    worker.join()
}
