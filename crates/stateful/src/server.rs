//! The server side. It answers each byte with a byte, and needs no state to do so.
//!
//! Its sequence numbers run a fixed *lead* ahead of the client's, which follows from the addresses and a
//! key. So a segment shows by itself whether it is of a connection, and where its reply belongs. What
//! the client acknowledges is also what the server is sure to have had, and the server acknowledges
//! nothing beyond a gap after that. A lost reply is thus made again when the client retransmits.

use penstock_packet::udp;

use crate::{
    Ignored, Scenario, Served,
    frame::{ACK, Body, FIN, PSH, Path, RST, SYN, Segment, TCP_LEN, WINDOW},
    hosts::Hosts,
    link::Outbox,
    scramble::scramble,
};

pub struct Server {
    hosts: Hosts,
    service: u16,
    mss: u16,
    key: u64,
    /// Segments that do nothing but acknowledge all that was sent.
    pub bare_acks: u64,
    pub served: Served,
}

impl Server {
    pub fn new(scenario: &Scenario, mss: u16) -> Self {
        Self {
            hosts: scenario.server_hosts(),
            service: scenario.service,
            mss,
            key: fastrand::u64(..),
            bare_acks: 0,
            served: Served::default(),
        }
    }

    /// Whether a packet is for it. A datagram is not if its reply would be too long for a frame.
    #[inline(always)]
    pub fn listens_to(&self, path: &Path, body: &Body) -> bool {
        let room = self.mss + (TCP_LEN - udp::HEADER_LEN) as u16;
        path.ports[1] == self.service
            && self.hosts.place(path.ips[1]).is_some()
            && !matches!(body, Body::Udp(datagram) if datagram.len > room)
    }

    /// Answers a packet that it [`listens_to`](Self::listens_to).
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
        self.served.requests += u64::from(segment.len > 0);
        self.served.closed += u64::from(segment.has(FIN));
        if gap < 0 && gap + len <= 0 {
            // A probe, or all is answered already. The client would not read an acknowledgement in old bytes.
            send(Segment::new(ACK, segment.ack, ack));
            return true;
        }
        let mut left = segment.len;
        while left > 0 {
            let len = left.min(self.mss);
            send(Segment { len, ..Segment::new(PSH | ACK, seq, ack) });
            (seq, left) = (seq.wrapping_add(len.into()), left - len);
        }
        if segment.has(FIN) {
            // As from a stack, whose application closes a moment later.
            send(Segment::new(ACK, seq, ack));
            send(Segment::new(FIN | ACK, seq, ack));
        }
        self.bare_acks += u64::from(len == 0 && gap == 0);
        true
    }
}
