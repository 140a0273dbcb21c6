//! One worker's handling of the packets that are not ordinary, and its fragments that came early.

use std::{collections::VecDeque, time::Duration};

use penstock_runtime::{DropReason, Packet, Time};

use super::{
    MARKS, Nat, TRANSLATED, Way,
    fragments::{Datagram, PATIENCE},
    reasons::LONE_FRAGMENT,
    translate::{Verdict, datagram},
};
use crate::{
    marks::{CARRIED, DIRECTED, UNUSUAL},
    stage::{Edge, Scope},
};

/// One more pushes out the oldest. Few, so that a flood cannot slow other packets (RFC 4787 REQ-14).
const MOST_HELD: usize = 256;
const MOST_HELD_BYTES: usize = 1 << 20;
/// How soon a first fragment that another worker got is noticed.
const RECHECK: Duration = Duration::from_millis(1);

struct Held {
    name: (Way, Datagram),
    frame: Vec<u8>,
    port_and_marks: (u16, u16),
    /// Where it goes once it is translated.
    next: Edge,
    deadline: Time,
}

/// Oldest first.
#[derive(Default)]
pub struct SlowPath {
    held: VecDeque<Held>,
    bytes: usize,
}

impl SlowPath {
    /// The edge for the IPv4 packet at `position`, which is `next` if it goes on.
    pub fn handle(
        &mut self,
        nat: &Nat,
        way: Way,
        (position, packet): (usize, &mut Packet),
        next: Edge,
        scope: &mut Scope,
    ) -> Edge {
        let name = |packet: &Packet| (way, datagram(&packet.window()[super::IP..]));
        let before = name(packet);
        match pass(nat, way, packet, scope) {
            Ok((Verdict::Early, _)) => {
                let frame = scope.context.buffers.pool().to_vec(packet);
                let port_and_marks = (packet.port, packet.marks & (CARRIED | DIRECTED | UNUSUAL));
                self.hold(
                    Held {
                        name: before,
                        frame,
                        port_and_marks,
                        next,
                        deadline: scope.context.now + PATIENCE,
                    },
                    scope,
                )
            }
            Ok((_, is_first)) => {
                if is_first {
                    self.let_go(nat, position + 1, scope, |held| held.name == before);
                }
                next
            }
            Err(reason) => scope.drop(reason),
        }
    }

    fn hold(&mut self, held: Held, scope: &mut Scope) -> Edge {
        self.bytes += held.frame.len();
        self.held.push_back(held);
        let edge = scope.hold();
        while self.held.len() > MOST_HELD || self.bytes > MOST_HELD_BYTES {
            self.drop_oldest(scope);
        }
        scope.set_timer(scope.context.now + RECHECK);
        edge
    }

    fn drop_oldest(&mut self, scope: &mut Scope) {
        if let Some(held) = self.held.pop_front() {
            self.bytes -= held.frame.len();
            scope.release();
            scope.drop(LONE_FRAGMENT);
        }
    }

    fn let_go(&mut self, nat: &Nat, position: usize, scope: &mut Scope, is_ready: impl Fn(&Held) -> bool) {
        self.held.retain(|held| {
            if !is_ready(held) {
                return true;
            }
            self.bytes -= held.frame.len();
            scope.release();
            let Some(mut packet) = scope.context.buffers.packet_from(&[&held.frame]) else {
                scope.drop(DropReason::NO_BUFFER);
                return false;
            };
            (packet.port, packet.marks) = held.port_and_marks;
            let edge = match pass(nat, held.name.0, &mut packet, scope) {
                Ok((Verdict::Early, _)) => scope.drop(LONE_FRAGMENT),
                Ok(_) => held.next,
                Err(reason) => scope.drop(reason),
            };
            scope.pass_on(position, edge, Some(packet));
            false
        });
    }

    pub fn on_timer(&mut self, nat: &Nat, scope: &mut Scope) -> Option<Time> {
        let now = scope.context.now;
        self.let_go(nat, 0, scope, |held| {
            nat.shared.datagrams.get(held.name.0 as u8, held.name.1, now).is_some()
        });
        while self.held.front().is_some_and(|held| held.deadline <= now) {
            self.drop_oldest(scope);
        }
        (!self.held.is_empty()).then(|| now + RECHECK)
    }

    pub fn retire(&mut self, nat: &Nat, scope: &mut Scope) {
        self.on_timer(nat, scope);
        (0..self.held.len()).for_each(|_| self.drop_oldest(scope));
    }
}

fn pass(nat: &Nat, way: Way, packet: &mut Packet, scope: &Scope) -> Result<(Verdict, bool), DropReason> {
    let outcome = nat.translate(way, packet, scope.context.buffers.pool(), scope.context.now)?;
    if outcome.0 == Verdict::Translated {
        packet.marks = packet.marks & !MARKS | if way == Way::Out { 0 } else { TRANSLATED };
    }
    Ok(outcome)
}
