//! Three cores joined by rings: one receives, one filters, and one sends. `pipeline FROM TO RULE...`
//!
//! A packet that matches a rule, such as `udp from any to any port 53`, is dropped. A step that finds the next
//! ring full waits, so packets are lost only at the device that receives them, and their order holds.

#![forbid(unsafe_code)]

use std::thread::yield_now;

use penstock::{Error, Packet, Runtime, ring, tables::RuleTable};

const BATCH: usize = 256;

/// Has `take` fill a batch whenever `give` has emptied the last, and says how many packets were given.
fn step(
    runtime: &Runtime,
    mut take: impl FnMut(&mut Vec<Packet>),
    mut give: impl FnMut(&mut Vec<Packet>) -> usize,
) -> usize {
    let (mut packets, mut total) = (Vec::new(), 0);
    while runtime.is_running() {
        if packets.is_empty() {
            take(&mut packets);
        }
        match give(&mut packets) {
            // On a small machine the steps share CPUs.
            0 => yield_now(),
            given => total += given,
        }
    }
    total
}

fn main() -> Result<(), Error> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [from, to, rules @ ..] = &arguments[..] else {
        return Err(Error::new("usage: pipeline FROM TO RULE..."));
    };
    let rules = RuleTable::new(rules)?;
    let (runtime, ports) = Runtime::builder().cores(3).devices([from, to]).start()?;
    let [mut from, mut to] = ports.try_into().map_err(|_| Error::new("give each device one queue"))?;
    let (mut received, mut to_filter) = ring::spsc(8 * BATCH)?;
    let (mut passed, mut to_send) = ring::spsc(8 * BATCH)?;
    runtime.stop_on_signals()?;

    let receiver = runtime.spawn(0, move |runtime| {
        step(runtime, |packets| _ = from.receive(packets), |packets| received.push_some(packets))
    })?;
    let filter = runtime.spawn(1, move |runtime| {
        let take = |packets: &mut Vec<Packet>| {
            to_filter.pop_some(packets, BATCH);
            packets.retain(|packet| packet.flow().is_none_or(|flow| rules.get(&flow).is_none()));
        };
        step(runtime, take, |packets| passed.push_some(packets))
    })?;
    let sender = runtime.spawn(2, move |runtime| {
        step(runtime, |packets| _ = to_send.pop_some(packets, BATCH), |packets| to.send(packets))
    })?;
    eprintln!("ready");
    println!("received {}, passed {}, sent {}", receiver.join()?, filter.join()?, sender.join()?);
    Ok(())
}
