//! A TCP transaction (RFC 9293). It has one segment in flight, and its mark is its first sequence number.
//!
//! A segment counts as received once it is acknowledged, since the server side keeps no record of it.

use bytemuck::Zeroable;

use super::{Millis, Session, Turn};
use crate::frame::{ACK, Body, FIN, PSH, RST, SYN, Segment, WINDOW};

/// The wait before the first retransmission, which doubles with each.
const TIMEOUT: Millis = 200;
const RETRANSMISSIONS: u8 = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Zeroable)]
#[repr(u8)]
enum Phase {
    Closed = 0,
    Opening,
    Talking,
    Closing,
    /// As TIME-WAIT, until the session's next turn.
    Done,
}

/// What has been seen of the answer to the segment in flight.
const ACKED: u8 = 1;
const PEER_FIN: u8 = 2;
const BARE_ACK: u8 = 4;

#[derive(Clone, Copy, Zeroable)]
pub struct Connection {
    /// The server's next sequence number.
    peer_next: u32,
    sent_at: Millis,
    /// The bytes of the reply that are still to come.
    owed: u16,
    phase: Phase,
    /// The requests sent.
    round: u8,
    retransmissions: u8,
    seen: u8,
}

const _: () = assert!(size_of::<Connection>() == 12);

impl Turn<'_> {
    #[inline(always)]
    fn send(&mut self, segment: Segment) {
        self.path.tcp(segment, self.outbox.add(self.mark));
    }
}

impl Connection {
    /// The sequence number after all that it has sent.
    #[inline(always)]
    fn next(&self, turn: &Turn) -> u32 {
        let data = u32::from(self.round) * u32::from(turn.shared.payload);
        turn.mark.wrapping_add(1 + data + u32::from(self.phase >= Phase::Closing))
    }

    /// Sends the segment that it waits to have answered.
    #[inline(always)]
    fn transmit(&mut self, turn: &mut Turn) {
        let (next, len) = (self.next(turn), turn.shared.payload);
        self.sent_at = turn.shared.now;
        turn.send(match self.phase {
            Phase::Opening => Segment { mss: turn.shared.mss, ..Segment::new(SYN, turn.mark, 0) },
            Phase::Talking => {
                Segment { len, ..Segment::new(PSH | ACK, next.wrapping_sub(len.into()), self.peer_next) }
            }
            _ => Segment::new(FIN | ACK, next.wrapping_sub(1), self.peer_next),
        });
    }

    /// Goes on to the next request, or to the close.
    #[inline(always)]
    fn advance(&mut self, turn: &mut Turn) {
        if self.round < turn.shared.rounds {
            (self.phase, self.round, self.owed) = (Phase::Talking, self.round + 1, turn.shared.payload);
        } else {
            self.phase = Phase::Closing;
        }
        turn.shared.packets.received += 2;
        (self.retransmissions, self.seen) = (0, self.seen & PEER_FIN);
        self.transmit(turn);
    }

    /// Sends a bare acknowledgement, which `is_due` if every transaction has it.
    #[inline(always)]
    fn acknowledge(&self, is_due: bool, turn: &mut Turn) {
        *if is_due { &mut turn.shared.due_acks } else { &mut turn.shared.extra_acks } += 1;
        turn.send(Segment::new(ACK, self.next(turn), self.peer_next));
    }

    /// Says whether `flag` is news.
    #[inline(always)]
    fn see(&mut self, flag: u8) -> bool {
        let seen = self.seen;
        self.seen |= flag;
        seen & flag == 0
    }

    fn close(&mut self, turn: &mut Turn) {
        self.phase = Phase::Closed;
        turn.shared.open -= 1;
    }

    #[inline(always)]
    fn establish(&mut self, segment: &Segment, turn: &mut Turn) {
        self.peer_next = segment.seq.wrapping_add(1);
        turn.shared.transactions.established += 1;
        if turn.shared.rounds == 0 {
            self.acknowledge(true, turn);
        } else if segment.mss < turn.shared.payload {
            (self.phase, turn.shared.small_mss) = (Phase::Talking, Some(segment.mss));
            return self.abort(turn);
        }
        self.advance(turn);
    }

    /// Takes a segment of an established connection, which is no reset.
    #[inline(always)]
    fn proceed(&mut self, segment: &Segment, turn: &mut Turn) {
        let (is_bare, acks_all) =
            (segment.len == 0 && !segment.has(SYN | FIN), segment.ack == self.next(turn));
        // A retransmission may have new bytes behind the old.
        let old = self.peer_next.wrapping_sub(segment.seq);
        let is_news = !segment.has(SYN)
            && self.seen & PEER_FIN == 0
            && old < u32::from(segment.len) + u32::from(segment.has(FIN));
        let has_ended = is_news && segment.has(FIN);
        if is_news {
            let new = segment.len - old as u16;
            self.peer_next = self.peer_next.wrapping_add(u32::from(new) + u32::from(has_ended));
            self.owed = self.owed.saturating_sub(new);
        } else if !is_bare {
            turn.shared.packets.surplus += u64::from(old as i32 > 0);
            return self.acknowledge(false, turn);
        }
        let is_answered = self.phase == Phase::Talking && self.owed == 0 && acks_all;
        if has_ended && self.phase == Phase::Talking && !(is_answered && self.round == turn.shared.rounds) {
            turn.shared.transactions.reset += 1;
            return self.abort(turn);
        }
        if self.phase >= Phase::Closing && acks_all {
            turn.shared.packets.received += u64::from(self.see(ACKED));
            if is_bare && turn.shared.is_paired {
                let packets = &mut turn.shared.packets;
                *if self.see(BARE_ACK) { &mut packets.received } else { &mut packets.surplus } += 1;
            }
        } else if acks_all {
            self.see(ACKED);
        }
        if has_ended {
            self.see(PEER_FIN);
            turn.shared.packets.received += 1;
        }
        if is_answered {
            self.advance(turn);
        } else if is_news {
            self.acknowledge(has_ended, turn);
        }
        if self.phase == Phase::Closing && self.seen & (ACKED | PEER_FIN) == ACKED | PEER_FIN {
            self.phase = Phase::Done;
            turn.shared.transactions.completed += 1;
            turn.shared.open -= 1;
        }
    }
}

impl Session for Connection {
    #[inline(always)]
    fn is_open(&self) -> bool {
        !matches!(self.phase, Phase::Closed | Phase::Done)
    }

    fn last_sent(&self) -> Millis {
        self.sent_at
    }

    #[inline(always)]
    fn start(turn: &mut Turn) -> Self {
        let mut connection = Self { phase: Phase::Opening, ..Self::zeroed() };
        connection.transmit(turn);
        connection
    }

    #[inline(always)]
    fn take(&mut self, body: &Body, turn: &mut Turn) -> bool {
        let Body::Tcp(segment) = body else { return false };
        let first = turn.mark.wrapping_add(1);
        let acks_ours =
            segment.has(ACK) && segment.ack.wrapping_sub(first) <= self.next(turn).wrapping_sub(first);
        let distance = (segment.seq.wrapping_sub(self.peer_next) as i32).unsigned_abs();
        // RFC 5961 §3.2: a reset must be exact.
        let is_exact = if self.phase == Phase::Opening { acks_ours } else { distance == 0 };
        match self.phase {
            _ if segment.has(RST) && is_exact && self.is_open() => {
                turn.shared.transactions.reset += 1;
                self.close(turn);
            }
            _ if segment.has(RST) => return false,
            Phase::Opening if acks_ours && segment.has(SYN) => self.establish(segment, turn),
            Phase::Opening if acks_ours => return false,
            // The far end has a connection that this end has not.
            Phase::Closed | Phase::Opening => {
                if let Some(refusal) = segment.refusal() {
                    turn.send(refusal);
                }
                return false;
            }
            _ if acks_ours && distance <= WINDOW.into() => self.proceed(segment, turn),
            _ => return false,
        }
        true
    }

    fn wake(&mut self, turn: &mut Turn) -> bool {
        let is_acked = self.seen & ACKED != 0;
        let only_waits = match self.phase {
            // Where connections are what is counted, a second SYN would hide the loss of the first.
            Phase::Opening => turn.shared.rounds == 0,
            Phase::Talking => is_acked,
            // A server with no state makes its FIN again only when it gets ours again.
            _ => false,
        };
        // Another's server may just be slow.
        let is_patient = only_waits || (is_acked && !turn.shared.is_paired);
        let timeout = TIMEOUT << if is_patient { RETRANSMISSIONS } else { self.retransmissions };
        if turn.shared.now.wrapping_sub(self.sent_at) < timeout {
            return true;
        } else if only_waits || self.retransmissions == RETRANSMISSIONS {
            self.abort(turn);
            return false;
        }
        self.retransmissions += 1;
        turn.shared.retransmitted += 1;
        self.transmit(turn);
        true
    }

    fn abort(&mut self, turn: &mut Turn) {
        if self.phase != Phase::Opening {
            turn.send(Segment::new(RST | ACK, self.next(turn), self.peer_next));
        }
        self.close(turn);
    }
}
