//! Finds the next hop's MAC address.

use std::{
    net::Ipv4Addr,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use penstock_packet::Mac;
use penstock_ports::PortError;
use penstock_runtime::Context;
use penstock_traffic::Timeline;

use super::{Link, arp::Message};
use crate::frame;

const ARP_TRIES: u32 = 30;
const ARP_GAP: Duration = Duration::from_millis(100);

impl Link<'_> {
    /// The MAC address of `ip`. The `far` side answers meanwhile, as the address may be its own.
    pub fn resolve(
        &mut self,
        ip: Ipv4Addr,
        mut far: Option<&mut Self>,
        context: &mut Context,
        timeline: &mut dyn Timeline,
        stop: &AtomicBool,
    ) -> Result<Mac, PortError> {
        self.sought = (ip.to_bits(), None);
        for _ in 0..ARP_TRIES {
            *self.outbox.add(0) = Message::request(self.hosts, ip.to_bits());
            let until = timeline.now() + ARP_GAP;
            while timeline.now() < until {
                for link in [Some(&mut *self), far.as_deref_mut()].into_iter().flatten() {
                    link.receive(context, |_, _, _, ignored| ignored.stray += 1);
                    link.flush(context, frame::SHORTEST)?;
                }
                if let Some(mac) = self.sought.1 {
                    return Ok(mac);
                } else if stop.load(Relaxed) {
                    return Err(PortError::Failed("interrupted".into()));
                }
                timeline.idle(until);
            }
        }
        Err(PortError::Failed(format!("the next hop {ip} does not answer ARP on port {}", self.number)))
    }
}
