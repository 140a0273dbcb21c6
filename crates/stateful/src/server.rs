//! The server side. It answers each byte with a byte, and needs no state to do so.
//!
//! Its sequence numbers run a fixed *lead* ahead of the client's, which follows from the addresses and a
//! key. So a segment shows by itself whether it is of a connection, and where its reply belongs. What
//! the client acknowledges is also what the server is sure to have had, and the server acknowledges
//! nothing beyond a gap after that. A lost reply is thus made again when the client retransmits.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use penstock_packet::ethernet::FCS_LEN;
use penstock_ports::PortError;
use penstock_traffic::{Generator, Parts};

use crate::{
    Ignored, Scenario, Served,
    frame::{ACK, Body, FIN, PSH, Path, RST, SYN, Segment, WINDOW, scramble},
    link::{Link, Outbox},
    scenario::Hosts,
};

pub struct Server {
    hosts: Hosts,
    service: u16,
    mss: u16,
    key: u64,
    /// Segments that do nothing but acknowledge all that was sent.
    pub bare_acks: u64,
    served: Served,
}

impl Server {
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            hosts: scenario.server_hosts(),
            service: scenario.service,
            mss: scenario.mss(),
            key: fastrand::u64(..),
            bare_acks: 0,
            served: Served::default(),
        }
    }

    #[inline(always)]
    pub fn listens_on(&self, path: &Path) -> bool {
        path.ports[1] == self.service && self.hosts.place(path.ips[1]).is_some()
    }

    /// Answers a packet that it [`listens_on`](Self::listens_on).
    #[inline(always)]
    pub fn answer(&mut self, path: &Path, body: &Body, outbox: &mut Outbox, ignored: &mut Ignored) {
        let ends = u64::from(path.ips[0]) << 32 | u64::from(path.port_word());
        let (lead, back) =
            (scramble(self.key.wrapping_mul(u64::from(path.ips[1]) * 2 + 1), ends), path.reversed());
        match body {
            Body::Udp(datagram) => {
                self.served.requests += 1;
                back.udp(datagram, outbox.add(lead));
            }
            Body::Tcp(segment) => {
                let is_known = self.segment(
                    segment,
                    lead,
                    #[inline(always)]
                    |reply| back.tcp(reply, outbox.add(lead)),
                );
                ignored.stray += u64::from(!is_known);
            }
        }
    }

    #[inline(always)]
    fn segment(&mut self, segment: &Segment, lead: u32, mut send: impl FnMut(Segment)) -> bool {
        let mut seq = segment.seq.wrapping_add(lead);
        if segment.has(RST) {
            self.served.reset += 1;
            return true;
        } else if segment.flags & (SYN | ACK) == SYN {
            self.served.opened += 1;
            send(Segment { mss: self.mss, ..Segment::new(SYN | ACK, seq, segment.seq.wrapping_add(1)) });
            return true;
        }
        // The replies to earlier bytes that the client has yet to acknowledge.
        let gap = seq.wrapping_sub(segment.ack) as i32;
        if segment.flags & (SYN | ACK) != ACK || gap.unsigned_abs() > u32::from(WINDOW) + 1 {
            segment.refusal().map(send);
            return false;
        }
        let len = i32::from(segment.len) + i32::from(segment.has(FIN));
        let beyond = if gap > 0 { 0 } else { (gap + len).max(0) };
        let ack = segment.ack.wrapping_sub(lead).wrapping_add_signed(beyond);
        let mut left = segment.len;
        self.served.requests += u64::from(left > 0);
        while left > 0 {
            let len = left.min(self.mss);
            send(Segment { len, ..Segment::new(PSH | ACK, seq, ack) });
            (seq, left) = (seq.wrapping_add(len.into()), left - len);
        }
        if segment.has(FIN) {
            self.served.closed += 1;
            // As from a stack, whose application closes a moment later.
            send(Segment::new(ACK, seq, ack));
            send(Segment::new(FIN | ACK, seq, ack));
        } else if len == 0 && gap < 0 {
            // A keep-alive probe.
            send(Segment::new(ACK, segment.ack, ack));
        }
        self.bare_acks += u64::from(len == 0 && gap == 0);
        true
    }
}

impl Scenario {
    /// Runs only the server side, on port 0, for `duration` or until `stop`. It answers both TCP and UDP.
    pub fn serve(
        &self,
        generator: &mut Generator,
        duration: Option<Duration>,
        stop: &AtomicBool,
    ) -> Result<Served, PortError> {
        self.check()?;
        let Parts { ports, context, timeline, .. } = generator.lend();
        let queues = ports.into_iter().next().ok_or(PortError::BadInput("the server needs a port".into()))?;
        let (mut link, mut server) = (Link::new(0, queues, self.server_hosts(), false), Server::new(self));
        let start = timeline.now();
        let end = start + duration.unwrap_or(Duration::MAX);
        context.now = start;
        while context.now < end && !stop.load(Relaxed) {
            let count = link.receive(context, |path, body, outbox, ignored| match server.listens_on(path) {
                true => server.answer(path, body, outbox, ignored),
                false => ignored.foreign += 1,
            });
            link.flush(context, self.size - FCS_LEN)?;
            if count == 0 {
                timeline.idle(end);
            }
            context.now = timeline.now();
        }
        link.finish()?;
        let seconds = context.now.min(end).since(start).as_secs_f64();
        Ok(Served { seconds, sent: link.sent, ignored: link.ignored, ..server.served })
    }
}
