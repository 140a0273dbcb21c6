//! Sends all that one device receives out by its partner: `l2fwd DEVICE DEVICE [DEVICE DEVICE]...`
//!
//! Each pair has a core of its own.

#![forbid(unsafe_code)]

use std::time::Duration;

use penstock::{Error, Port, Runtime};

fn forward(runtime: &Runtime, mut pair: [Port; 2]) -> (usize, usize) {
    let (mut packets, mut sent, mut dropped) = (Vec::new(), 0, 0);
    while runtime.is_running() {
        let mut received = 0;
        for (from, to) in [(0, 1), (1, 0)] {
            received += pair[from].receive(&mut packets);
            sent += pair[to].send(&mut packets);
            // What the partner had no room for is still here, and clearing frees it.
            dropped += packets.len();
            packets.clear();
        }
        if received == 0 {
            Port::wait(&mut pair, Duration::from_millis(1));
        }
    }
    (sent, dropped)
}

fn main() -> Result<(), Error> {
    let devices: Vec<String> = std::env::args().skip(1).collect();
    if devices.is_empty() || devices.len() % 2 == 1 {
        return Err(Error::new("usage: l2fwd DEVICE DEVICE [DEVICE DEVICE]..."));
    }
    let (runtime, ports) = Runtime::builder().cores(devices.len() / 2).devices(&devices).start()?;
    if ports.iter().any(|port| port.queue() > 0) {
        return Err(Error::new("give each device one queue"));
    }
    runtime.stop_on_signals()?;

    let (mut ports, mut workers) = (ports.into_iter(), Vec::new());
    while let (Some(a), Some(b)) = (ports.next(), ports.next()) {
        workers.push(runtime.spawn(workers.len(), move |runtime| forward(runtime, [a, b]))?);
    }
    eprintln!("ready");
    for worker in workers {
        let (sent, dropped) = worker.join()?;
        println!("sent {sent}, dropped {dropped}");
    }
    Ok(())
}
