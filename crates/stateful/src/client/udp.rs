//! A UDP transaction. Its requests leave together, and none is sent again.

use bytemuck::Zeroable;
use penstock_packet::field;

use super::{Millis, Session, Turn};
use crate::frame::{Body, Datagram, ECHOED};

/// Where a request has its session's number, its transaction's mark, and its own number.
const SESSION_AT: usize = 0;
const MARK_AT: usize = 4;
const ROUND_AT: usize = 8;

#[derive(Clone, Copy, Zeroable)]
pub struct Exchange {
    sent_at: Millis,
    /// A bit for each request that is not known to have arrived, and for each reply that has not.
    unheard: u8,
    unanswered: u8,
}

/// The bit of the request that `body` is or answers, if that is of this `turn`.
#[inline(always)]
fn bit_of(body: &Body, turn: &Turn) -> Option<u8> {
    let Body::Udp(Datagram { start, len }) = body else { return None };
    let is_ours = field(start, MARK_AT) == turn.mark.to_be_bytes() && *len == turn.shared.payload;
    (is_ours && start[ROUND_AT] < turn.shared.rounds).then(|| 1 << start[ROUND_AT])
}

/// Clears `bit`, and says whether it was set.
#[inline(always)]
fn clear(bits: &mut u8, bit: u8) -> bool {
    std::mem::replace(bits, *bits & !bit) & bit != 0
}

impl Session for Exchange {
    #[inline(always)]
    fn is_open(&self) -> bool {
        self.unanswered != 0
    }

    fn last_sent(&self) -> Millis {
        self.sent_at
    }

    #[inline(always)]
    fn start(turn: &mut Turn) -> Self {
        let mut request = Datagram { start: [0; ECHOED], len: turn.shared.payload };
        request.start[SESSION_AT..][..4].copy_from_slice(&turn.number.to_be_bytes());
        request.start[MARK_AT..][..4].copy_from_slice(&turn.mark.to_be_bytes());
        for round in 0..turn.shared.rounds {
            request.start[ROUND_AT] = round;
            turn.path.udp(&request, turn.outbox.add(turn.mark));
        }
        let all = (1 << turn.shared.rounds) - 1;
        Self { sent_at: turn.shared.now, unheard: all, unanswered: all }
    }

    #[inline(always)]
    fn take(&mut self, body: &Body, turn: &mut Turn) -> bool {
        let Some(bit) = bit_of(body, turn) else { return false };
        let (shared, had_none) = (&mut *turn.shared, self.unanswered.count_ones());
        if !clear(&mut self.unanswered, bit) {
            shared.packets.surplus += 1;
            return true;
        }
        shared.packets.received += 1 + u64::from(clear(&mut self.unheard, bit));
        shared.transactions.established += u64::from(had_none == shared.rounds.into());
        if self.unanswered == 0 {
            shared.transactions.completed += 1;
            shared.open -= 1;
        }
        true
    }

    fn wake(&mut self, _: &mut Turn) -> bool {
        false
    }

    fn abort(&mut self, turn: &mut Turn) {
        turn.shared.open -= 1;
    }

    #[inline(always)]
    fn named_in(body: &Body) -> Option<u32> {
        let Body::Udp(datagram) = body else { return None };
        Some(u32::from_be_bytes(field(&datagram.start, SESSION_AT)))
    }

    #[inline(always)]
    fn heard(&mut self, body: &Body, turn: &mut Turn) -> bool {
        let Some(bit) = bit_of(body, turn) else { return false };
        // A second copy shows in its reply.
        turn.shared.packets.received += u64::from(clear(&mut self.unheard, bit));
        true
    }
}
