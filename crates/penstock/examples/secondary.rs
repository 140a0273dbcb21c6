//! A second process that meters the flows of a running one, in that one's own buffers.
//!
//! `secondary NAME` attaches to the device `shared:NAME` and sends every packet back. When either
//! process is stopped, it prints the busiest flows.

#![forbid(unsafe_code)]

use std::{cmp::Reverse, collections::HashMap, time::Duration};

use penstock::{Error, Packet, Port, Runtime};

const MOST_FLOWS: usize = 100_000;

fn main() -> Result<(), Error> {
    let name = std::env::args().nth(1).ok_or(Error::new("usage: secondary NAME"))?;
    let (runtime, mut ports) = Runtime::builder().attach(&name)?;
    runtime.stop_on_signals()?;

    let (mut bytes, mut packets) = (HashMap::new(), Vec::new());
    while runtime.is_running() && ports[0].is_up() {
        let mut received = 0;
        for port in &mut ports {
            received += port.receive(&mut packets);
            for packet in Packet::prefetched(&mut packets) {
                let fits = |flow: &_| bytes.len() < MOST_FLOWS || bytes.contains_key(flow);
                if let Some(flow) = packet.flow().filter(fits) {
                    *bytes.entry(flow).or_insert(0) += packet.len();
                }
            }
            while !packets.is_empty() && runtime.is_running() && port.is_up() {
                port.send(&mut packets);
            }
            packets.clear();
        }
        if received == 0 {
            Port::wait(&mut ports, Duration::from_millis(100));
        }
    }

    let mut flows = Vec::from_iter(bytes);
    flows.sort_by_key(|&(_, bytes)| Reverse(bytes));
    flows.iter().take(10).for_each(|(flow, bytes)| println!("{bytes} bytes: {flow}"));
    Ok(())
}
