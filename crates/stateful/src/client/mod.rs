//! The client side: a table of sessions, which take turns to hold a transaction.

mod tcp;
mod udp;

use std::collections::VecDeque;

use bytemuck::Zeroable;
use penstock_packet::Mac;
use penstock_ports::PortError;
use penstock_runtime::{BATCH, memory::HugeSlice};
pub use tcp::Connection;
pub use udp::Exchange;

use crate::{
    Ignored, Packets, Scenario, Transactions,
    frame::{Body, MacWord, Path},
    link::Outbox,
    scramble::scramble,
};

/// Milliseconds, which wrap round. They stand still while the generator is off its CPU.
pub type Millis = u16;
/// A session whose turn has come again is waited for, until it has been silent for so long.
const PATIENCE: Millis = 10;
/// How often a slow transaction is looked at.
const RECHECK: Millis = 25;

/// The state of one session. All zeroes is one that was never used.
pub trait Session: Zeroable + Copy {
    /// Whether a transaction is under way.
    fn is_open(&self) -> bool;
    fn last_sent(&self) -> Millis;
    fn start(turn: &mut Turn) -> Self;
    /// Says whether `body` was of its transaction.
    fn take(&mut self, body: &Body, turn: &mut Turn) -> bool;
    /// Looks at an open transaction's timer, and says whether that still runs.
    fn wake(&mut self, turn: &mut Turn) -> bool;
    /// Gives up an open transaction.
    fn abort(&mut self, turn: &mut Turn);
    /// The number of the session that sent `body`, if that tells.
    fn named_in(_body: &Body) -> Option<u32> {
        None
    }
    /// Notes that the server side has `body`. Says whether that was of its transaction.
    fn heard(&mut self, _body: &Body, _turn: &mut Turn) -> bool {
        true
    }
}

/// What all sessions share.
#[derive(Default)]
pub struct Shared {
    rounds: u8,
    payload: u16,
    mss: u16,
    /// Whether the server side is ours, so that every packet of a transaction is known beforehand.
    is_paired: bool,
    pub now: Millis,
    pub transactions: Transactions,
    pub packets: Packets,
    /// Transactions under way.
    pub open: u64,
    pub retransmitted: u64,
    /// Bare acknowledgements sent: those that every transaction has, and others.
    pub due_acks: u64,
    pub extra_acks: u64,
    /// A server's MSS that a request does not fit in.
    pub small_mss: Option<u16>,
}

/// What a session is lent, to act.
pub struct Turn<'a> {
    number: u32,
    /// Differs for each session, lap and trial.
    mark: u32,
    path: Path,
    outbox: &'a mut Outbox,
    shared: &'a mut Shared,
}

pub struct Client<S: Session> {
    scenario: Scenario,
    macs: [MacWord; 2],
    key: u64,
    sessions: HugeSlice<S>,
    /// The session that is next, and the times that all have been gone round.
    next: u32,
    lap: u32,
    /// Transactions before this one have ended, or are among the `slow`.
    watched: u64,
    /// Transactions, each with when it was last looked at.
    slow: VecDeque<(u64, Millis)>,
    pub shared: Shared,
}

impl<S: Session> Client<S> {
    pub fn new(scenario: &Scenario, next_hop: Mac, asked: u64, is_paired: bool) -> Result<Self, PortError> {
        let mut sessions = HugeSlice::zeroed(asked.clamp(1, scenario.sessions.into()) as usize)
            .map_err(|error| PortError::Failed(format!("no memory for the sessions: {error}")))?;
        // Page faults would hold up the trial.
        sessions.iter_mut().step_by(256).for_each(|session| *session = std::hint::black_box(S::zeroed()));
        let (rounds, payload, mss) = (scenario.kind.rounds(), scenario.payload() as u16, scenario.mss());
        Ok(Self {
            scenario: *scenario,
            macs: [scenario.client.mac.into(), next_hop.into()],
            key: fastrand::u64(..),
            sessions,
            next: 0,
            lap: 0,
            watched: 0,
            slow: VecDeque::new(),
            shared: Shared { rounds, payload, mss, is_paired, ..Shared::default() },
        })
    }

    /// A session, and the turn of its latest transaction.
    #[inline(always)]
    fn turn<'a>(&'a mut self, number: u32, outbox: &'a mut Outbox) -> (&'a mut S, Turn<'a>) {
        let Scenario { client, server, servers, service, .. } = self.scenario;
        let (host, port) = (number / Scenario::SESSIONS_A_HOST, number % Scenario::SESSIONS_A_HOST);
        let far_host = if host < servers { host } else { host % servers };
        let path = Path {
            macs: self.macs,
            ips: [client.ip.to_bits() + host, server.ip.to_bits() + far_host],
            ports: [Scenario::FIRST_PORT + port as u16, service],
        };
        let lap = self.lap.wrapping_sub((number >= self.next).into());
        let mark = scramble(self.key, u64::from(lap) << 32 | u64::from(number));
        (&mut self.sessions[number as usize], Turn { number, mark, path, outbox, shared: &mut self.shared })
    }

    /// Starts `count` transactions, or those before a session that is still busy.
    pub fn start(&mut self, count: u64, outbox: &mut Outbox) {
        for _ in 0..count {
            if self.next == self.scenario.sessions {
                (self.next, self.lap) = (0, self.lap.wrapping_add(1));
            }
            let number = self.next;
            if self.sessions[number as usize].is_open() {
                let (session, mut turn) = self.turn(number, outbox);
                if turn.shared.now.wrapping_sub(session.last_sent()) <= PATIENCE {
                    return;
                }
                session.abort(&mut turn);
            }
            self.next += 1;
            let (session, mut turn) = self.turn(number, outbox);
            *session = S::start(&mut turn);
            self.shared.transactions.started += 1;
            self.shared.open += 1;
        }
    }

    /// Takes a packet that came to the client's port.
    #[inline(always)]
    pub fn take(&mut self, path: &Path, body: &Body, outbox: &mut Outbox, ignored: &mut Ignored) {
        let host = path.ips[1].wrapping_sub(self.scenario.client.ip.to_bits());
        let port = u32::from(path.ports[1].wrapping_sub(Scenario::FIRST_PORT));
        let number = u64::from(host) * u64::from(Scenario::SESSIONS_A_HOST) + u64::from(port);
        if port >= Scenario::SESSIONS_A_HOST || number >= self.scenario.sessions.into() {
            return ignored.foreign += 1;
        } else if number >= self.sessions.len() as u64 {
            return ignored.stray += 1;
        }
        let (session, mut turn) = self.turn(number as u32, outbox);
        if (path.ips[0], path.ports[0]) != (turn.path.ips[1], turn.path.ports[1]) {
            ignored.foreign += 1;
        } else if !session.take(body, &mut turn) {
            ignored.stray += 1;
        }
    }

    /// Is told of a packet that came to the server's port. Says false if it is known to be a stray.
    #[inline(always)]
    pub fn heard(&mut self, body: &Body, outbox: &mut Outbox) -> bool {
        S::named_in(body).is_none_or(|number| {
            (number as usize) < self.sessions.len() && {
                let (session, mut turn) = self.turn(number, outbox);
                session.heard(body, &mut turn)
            }
        })
    }

    /// Runs some timers. Transactions start in order, so one cursor passes over all that end in time.
    pub fn watch(&mut self, outbox: &mut Outbox) {
        let (now, started) = (self.shared.now, self.shared.transactions.started);
        let sessions = u64::from(self.scenario.sessions);
        self.watched = self.watched.max(started.saturating_sub(sessions));
        let pending = (started - self.watched).min(4 * BATCH as u64) as usize;
        for session in self.sessions[(self.watched % sessions) as usize..].iter().take(pending) {
            if session.is_open() && now.wrapping_sub(session.last_sent()) < RECHECK {
                break;
            } else if session.is_open() {
                self.slow.push_back((self.watched, now));
            }
            self.watched += 1;
        }
        for _ in 0..BATCH {
            let Some((transaction, _)) = self.slow.pop_front_if(|(_, at)| now.wrapping_sub(*at) >= RECHECK)
            else {
                break;
            };
            let (session, mut turn) = self.turn((transaction % sessions) as u32, outbox);
            if transaction + sessions >= started && session.is_open() && session.wake(&mut turn) {
                self.slow.push_back((transaction, now));
            }
        }
    }
}
