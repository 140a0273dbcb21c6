//! What is known of one neighbour, and how that changes (RFC 4861 §7.3, for ARP too).
//!
//! The fast path does not note which neighbours it uses. A stale one is taken off it instead, so
//! that the next packet for it comes here and has it probed. One that is not used is never asked.

use std::time::Duration;

use penstock_packet::Mac;
use penstock_runtime::Time;

const TRIES: u8 = 3;
const BETWEEN_TRIES: Duration = Duration::from_secs(1);
const REACHABLE_FOR: Duration = Duration::from_secs(30);
const STALE_FOR: Duration = Duration::from_secs(300);
/// How long packets for one that did not answer are refused, before it is asked again.
const FAILED_FOR: Duration = Duration::from_secs(3);

/// How sure the router is of a neighbour's address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NeighborState {
    /// A gateway that no packet has needed lately.
    #[default]
    Idle,
    /// It is being asked.
    Incomplete,
    /// It has answered lately.
    Reachable,
    /// Its address is known, and will be checked when it is next used.
    Stale,
    /// That check is under way. Packets are sent meanwhile.
    Probe,
    /// It did not answer.
    Failed,
    /// The configuration gives its address.
    Permanent,
}

use NeighborState::*;

/// What a message shows of the station that it names.
#[derive(Clone, Copy)]
pub enum Evidence {
    /// It asked for our address, so is likely to be sent to soon.
    Asked,
    /// It gave its own.
    Told { was_asked: bool, overrides: bool },
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Entry {
    pub state: NeighborState,
    pub mac: Option<Mac>,
    pub deadline: Option<Time>,
    tries: u8,
}

impl Entry {
    pub fn permanent(mac: Mac) -> Self {
        Self { state: Permanent, mac: Some(mac), ..Self::default() }
    }

    fn enter(state: NeighborState, mac: Option<Mac>, now: Time) -> Self {
        let life = match state {
            Incomplete | Probe => Some(BETWEEN_TRIES),
            Reachable => Some(REACHABLE_FOR),
            Stale => Some(STALE_FOR),
            Failed => Some(FAILED_FOR),
            Idle | Permanent => None,
        };
        Self { state, mac, deadline: life.map(|life| now + life), tries: 1 }
    }

    pub fn is_being_asked(self) -> bool {
        matches!(self.state, Incomplete | Probe)
    }

    pub fn is_silent(self) -> bool {
        matches!(self.state, Incomplete | Failed)
    }

    /// The address that the fast path may use.
    pub fn trusted_mac(self) -> Option<Mac> {
        self.mac.filter(|_| self.state != Stale)
    }

    /// After a packet has needed it.
    pub fn used(self, now: Time) -> Self {
        match self.state {
            Idle => Self::enter(Incomplete, None, now),
            Stale => Self::enter(Probe, self.mac, now),
            _ => self,
        }
    }

    /// After its deadline, which is `then`.
    pub fn timed_out(self, then: Time) -> Self {
        match self.state {
            Incomplete | Probe if self.tries < TRIES => {
                Self { tries: self.tries + 1, ..Self::enter(self.state, self.mac, then) }
            }
            Incomplete => Self::enter(Failed, None, then),
            Reachable => Self::enter(Stale, self.mac, then),
            // One that no longer answers at its old address may have another.
            _ => Self::default(),
        }
    }

    /// After a message that gave `mac` as its address, or gave none (RFC 4861 §7.2.3, §7.2.5).
    pub fn heard(self, mac: Option<Mac>, evidence: Evidence, now: Time) -> Self {
        let (was_asked, overrides) = match evidence {
            Evidence::Asked => (false, true),
            Evidence::Told { was_asked, overrides } => (was_asked, overrides),
        };
        let differs = mac.is_some() && mac != self.mac;
        match self.state {
            Permanent => self,
            _ if mac.or(self.mac).is_none() => self,
            Reachable if differs && !overrides => Self::enter(Stale, self.mac, now),
            Stale | Probe if differs && !overrides => self,
            _ if was_asked => Self::enter(Reachable, mac.or(self.mac), now),
            _ if differs => Self::enter(Stale, mac, now),
            _ => self,
        }
    }
}
