//! One VRF's neighbours.
//!
//! Workers learn and ask by themselves, under a lock that the ordinary packet never takes and that
//! is held for one entry at a time. Each change is written through to the neighbour's next hop.

mod entry;
mod table;

use std::{
    net::IpAddr,
    sync::{
        Arc, Mutex,
        atomic::{
            AtomicU64,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
};

use entry::Entry;
pub use entry::{Evidence, NeighborState};
use penstock_packet::Mac;
use penstock_runtime::{Doorbell, Time};
use table::{Record, Table};

use super::{
    interface::{Interface, is_link_local},
    next_hops::{Action, NextHops, Rewrite},
};
use crate::{PortIndex, VrfSettings, locked};

/// An address on a port's link.
pub type Station = (PortIndex, IpAddr);

/// The most hosts on one link that are being asked, or have just failed to answer. It bounds the questions that
/// a scan of a subnet draws (RFC 6583). Gateways are asked whatever their number.
const MOST_SILENT: usize = 1024;
/// The most entries handled under the lock at a time.
const AT_A_TIME: usize = 256;

/// A neighbour as `show neighbors` lists it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct NeighborEntry {
    pub address: IpAddr,
    pub port: PortIndex,
    pub mac: Option<Mac>,
    pub state: NeighborState,
}

/// What a packet for a neighbour is to do.
pub enum Answer {
    Known(Mac),
    Pending,
    Failed,
    NoRoom,
}

/// A request for a station's address, to send to `mac` or else to the whole link.
pub struct Question {
    pub station: Station,
    pub mac: Option<Mac>,
}

pub struct Neighbors {
    table: Mutex<Table>,
    most_learned: usize,
    /// How many times a station has stopped being asked for the first time.
    settled: AtomicU64,
    next_deadline: AtomicU64,
    interfaces: Arc<[Interface]>,
    next_hops: Arc<NextHops>,
    upkeep: Arc<Doorbell>,
}

impl Neighbors {
    pub fn new(
        vrf: &VrfSettings,
        interfaces: Arc<[Interface]>,
        next_hops: Arc<NextHops>,
        upkeep: Arc<Doorbell>,
    ) -> Self {
        let mut table = Table::default();
        for neighbor in &vrf.neighbors {
            table.put(
                (neighbor.port, neighbor.address),
                Record { entry: Entry::permanent(neighbor.mac), ..Record::default() },
            );
        }
        let (settled, next_deadline) = (AtomicU64::new(0), AtomicU64::new(u64::MAX));
        Self {
            table: table.into(),
            most_learned: vrf.max_neighbors,
            settled,
            next_deadline,
            interfaces,
            next_hops,
            upkeep,
        }
    }

    /// Takes over the addresses that `before` has learned, on the ports that `renumber` keeps.
    pub fn take_over(&self, before: &Self, renumber: impl Fn(PortIndex) -> Option<PortIndex>) {
        let learned =
            before.records().filter(|(_, record)| record.is_learned() && record.entry.mac.is_some());
        for ((port, address), Record { entry, .. }) in learned {
            let (mut table, Some(port)) = (locked(&self.table), renumber(port)) else { continue };
            let known = table.get((port, address));
            if known.entry.state == NeighborState::Idle && table.learned < self.most_learned {
                self.put(&mut table, (port, address), Record { entry, ..known });
            }
        }
    }

    /// Says what to do with a packet for `station`, and what to ask it.
    pub fn resolve(&self, station: Station, now: Time) -> (Answer, Option<Question>) {
        let mut table = locked(&self.table);
        let old = table.get(station);
        if old == Record::default()
            && (table.learned >= self.most_learned || table.silent_on(station.0) >= MOST_SILENT)
        {
            return (Answer::NoRoom, None);
        }
        let entry = old.entry.used(now);
        let wants_route = entry.mac.is_some() && !is_link_local(station.1);
        self.put(&mut table, station, Record { entry, wants_route, ..old });
        let unknown = if entry.state == NeighborState::Failed { Answer::Failed } else { Answer::Pending };
        (
            entry.mac.map_or(unknown, Answer::Known),
            (entry != old.entry).then_some(Question { station, mac: entry.mac }),
        )
    }

    /// Notes what a message says of `station`, and says whether that is one we keep.
    pub fn hear(&self, station: Station, mac: Option<Mac>, evidence: Evidence, now: Time) -> bool {
        let mut table = locked(&self.table);
        let old = table.get(station);
        // Half the table is kept for those that we need, however many others ask for us.
        let is_kept = old != Record::default()
            || (matches!(evidence, Evidence::Asked) && table.learned < self.most_learned / 2);
        if is_kept {
            self.put(&mut table, station, Record { entry: old.entry.heard(mac, evidence, now), ..old });
        }
        is_kept
    }

    /// Moves on some of those whose deadlines have passed, and gives what to ask them.
    pub fn pass_time(&self, now: Time) -> Vec<Question> {
        let mut questions = Vec::new();
        if self.next_deadline.load(Relaxed) <= now.0 {
            let mut table = locked(&self.table);
            for _ in 0..AT_A_TIME {
                let Some((then, station)) = table.first_deadline().filter(|&(then, _)| then <= now) else {
                    break;
                };
                let old = table.get(station);
                let entry = old.entry.timed_out(then);
                self.put(
                    &mut table,
                    station,
                    Record { entry, wants_route: old.wants_route && entry.trusted_mac().is_some(), ..old },
                );
                questions.extend(entry.is_being_asked().then_some(Question { station, mac: entry.mac }));
            }
        }
        questions
    }

    /// Forgets what was learned on the ports that `is_gone` picks.
    pub fn forget(&self, is_gone: impl Fn(PortIndex) -> bool) {
        for (station, _) in
            self.records().filter(|(station, record)| record.is_learned() && is_gone(station.0))
        {
            let mut table = locked(&self.table);
            let hop = table.get(station).hop;
            self.put(&mut table, station, Record { hop, ..Record::default() });
        }
    }

    /// Has `station` keep the next hop `hop` up to date, or no longer any.
    pub fn bind(&self, station: Station, hop: Option<u32>) {
        let mut table = locked(&self.table);
        let old = table.get(station);
        self.put(&mut table, station, Record { hop, ..old });
    }

    /// Has the next packet for `station` ask again for a route of its own.
    pub fn lose_route(&self, station: Station) {
        let mut table = locked(&self.table);
        let old = table.get(station);
        self.put(&mut table, station, Record { wants_route: false, ..old });
    }

    /// A station that has come to want a route of its own, or has lost its address, and which of these.
    pub fn take_news(&self) -> Option<(Station, bool)> {
        let mut table = locked(&self.table);
        let station = table.news.pop_first()?;
        Some((station, table.get(station).entry.mac.is_some()))
    }

    pub fn station_of(&self, hop: u32) -> Option<Station> {
        locked(&self.table).by_hop.get(&hop).copied()
    }

    pub fn mac_of(&self, station: Station) -> Option<Mac> {
        locked(&self.table).get(station).entry.mac
    }

    pub fn state_of(&self, station: Station) -> NeighborState {
        locked(&self.table).get(station).entry.state
    }

    pub fn settled(&self) -> u64 {
        self.settled.load(Acquire)
    }

    pub fn entries(&self) -> Vec<NeighborEntry> {
        let entry = |((port, address), Record { entry, .. })| NeighborEntry {
            address,
            port,
            mac: entry.mac,
            state: entry.state,
        };
        self.records().map(entry).collect()
    }

    /// Copies of all, in order, taken a few at a time.
    fn records(&self) -> impl Iterator<Item = (Station, Record)> {
        let after = |last| Some(locked(&self.table).after(last, AT_A_TIME)).filter(|some| !some.is_empty());
        std::iter::successors(after(None), move |some| after(some.last().map(|(last, _)| *last))).flatten()
    }

    fn put(&self, table: &mut Table, station @ (port, _): Station, new: Record) {
        let old = table.put(station, new);
        if old == new {
            return;
        }
        // Ahead of the next hop, so that a worker which has used that looks at what it holds.
        if old.entry.state == NeighborState::Incomplete && new.entry.state != NeighborState::Incomplete {
            self.settled.fetch_add(1, Release);
        }
        if let Some(hop) = new.hop {
            let rewrite = new.entry.trusted_mac().map(|mac| Rewrite::new(port, &self.interfaces[port], mac));
            self.next_hops.set(
                hop,
                Action::Neighbor { port: port as u16, is_silent: new.entry.is_silent() },
                rewrite,
            );
        }
        self.next_deadline.store(table.first_deadline().map_or(u64::MAX, |(time, _)| time.0), Relaxed);
        let has_gone = new.hop.is_some() && old.entry.mac.is_some() && new.entry.mac.is_none();
        if (has_gone || (new.wants_route && !old.wants_route))
            && table.news.insert(station)
            && table.news.len() == 1
        {
            self.upkeep.ring();
        }
    }
}
